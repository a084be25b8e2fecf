"""With `pytest -p tests.listed_skips`, every skip that is not in `tests/skips.toml` fails.

Each report is changed where it is made, so xdist's workers pass on an ordinary failure.
"""

import tomllib
from fnmatch import fnmatchcase

import pytest

LIST = "tests/skips.toml"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_unless_listed((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return fail_unless_listed((yield), collector.config)


def fail_unless_listed(report, config):
    if not report.skipped or hasattr(report, "wasxfail"):
        return report
    _path, _line, message = report.longrepr
    reason = message.removeprefix("Skipped: ")
    listed = tomllib.loads((config.rootpath / LIST).read_text(encoding="utf-8"))
    if reason not in [listed[pattern] for pattern in listed if fnmatchcase(report.nodeid, pattern)]:
        report.outcome = "failed"
        report.longrepr = (
            f"Unlisted skip: {report.nodeid} was skipped for {reason!r}. Make it run, or list it "
            f"with that reason in {LIST}."
        )
    return report
