"""The plugin that fails unlisted skips, on a small project of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

@pytest.fixture
def card():
    pytest.skip("no card")

def test_passes(): pass
@pytest.mark.xfail
def test_expected_failure(): raise ValueError
@pytest.mark.parametrize("k", [1, 2])
def test_listed(card, k): pass
def test_listed_for_another_reason(): pytest.skip("no time")
def test_by_fixture(card): pass
@pytest.mark.skipif(True, reason="no card")
def test_by_mark(): pass
def test_by_import(): pytest.importorskip("no_such_module")
"""
WHOLE = "import pytest\npytest.skip('no card', allow_module_level=True)\n"
FILES = {
    "pytest.ini": "",
    "tests/test_some.py": TESTS,
    "tests/test_whole.py": WHOLE,
    "tests/test_whole_listed.py": WHOLE,
    "tests/skips.toml": '"*::test_listed*" = "no card"\n"tests/test_whole_listed.py" = "no card"\n',
}


@pytest.fixture
def run_pytest(tmp_path):
    (tmp_path / "tests").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "pytest", "--continue-on-collection-errors", *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])},
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize("workers", ["0", "2"])
def test_only_the_unlisted_skips_fail(run_pytest, workers):
    done = run_pytest("-p", "tests.listed_skips", "--numprocesses", workers)
    assert done.returncode == 1
    assert set(re.findall(r"Unlisted skip: tests/(\S+) was", done.stdout)) == {
        "test_some.py::test_listed_for_another_reason",
        "test_some.py::test_by_fixture",
        "test_some.py::test_by_mark",
        "test_some.py::test_by_import",
        "test_whole.py",
    }
    assert "1 passed, 3 skipped, 1 xfailed" in done.stdout


def test_a_module_skipped_whole_is_enough_to_fail_a_run_with_workers(run_pytest):
    done = run_pytest("-p", "tests.listed_skips", "--numprocesses", "2", "-k", "test_passes")
    assert done.returncode == 1
    assert "1 passed, 1 skipped, 1 error" in done.stdout


def test_without_the_plugin_any_skip_is_allowed(run_pytest):
    assert run_pytest().returncode == 0
