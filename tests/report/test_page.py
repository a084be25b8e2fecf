"""The report, its plots and its command."""

import base64
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import FancyArrowPatch
from scipy.special import softmax

import pp_stonet as ps
from pp_stonet import plots
from pp_stonet.cli import main
from pp_stonet.explain.effects import effect_table, interaction_table
from pp_stonet.explain.formula import formula
from pp_stonet.report import result_sections
from pp_stonet.report.calibration import check_calibration
from pp_stonet.report.checked_rows import CheckedRows, read_held_out
from pp_stonet.results.fit import model_of

NUMBER, LEVELS, DATE, TARGET = "$a_{ or $b", "<b>価格</b>", "=when/d", "</title><i>$k$"
CLASSES = ["$_$", "<script>document.title='ran'</script>", "_=1+1"]
SECTIONS = [
    "Verdict",
    "Estimates",
    "Calibration",
    "Predictions",
    "Importance",
    "Effects",
    "Interactions",
    "Network",
    "Diagnostics",
    "Columns",
    "Settings",
]
# These keep Chromium off the network. Playwright adds --headless and an empty profile.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    """A linear fit of three classes with awkward names, its rows, and its page by the command."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("page")
    table = pd.DataFrame(
        {
            NUMBER: rng.normal(size=600),
            LEVELS: rng.choice(["a/b", "$^$"], 600),
            DATE: pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=600), "D"),
        }
    )
    logits = np.column_stack([2 * table[NUMBER], 2 * (table[LEVELS] == "a/b"), np.zeros(600)])
    table[TARGET] = np.array(CLASSES)[(logits + rng.gumbel(size=(600, 3))).argmax(axis=1)]
    fit = ps.fit(table[:500], TARGET, hidden=(), penalty=0.001, chains=1, draws=0, progress=False)
    saved, test, page = (folder / name for name in ("fit.nc", "test.csv", "page.html"))
    fit.save(saved)
    table[500:].to_csv(test, index=False)
    assert main(["report", str(saved), "--out", str(page), "--test", str(test)]) == 0
    return fit, table, page


def test_effects_on_classes_are_of_probabilities(classes):
    fit, table, _ = classes
    effect, x = effect_table(model_of(fit), LEVELS), 2 * table[NUMBER][:500].to_numpy()
    with_, without = (softmax([x, 0 * x + shift, 0 * x], axis=0).mean(axis=1) for shift in (2, 0))
    change = (effect.loc["a/b"] - effect.loc["$^$"])[[f"mean[{c}]" for c in CLASSES]]
    assert change.to_numpy() == pytest.approx(with_ - without, abs=0.08)
    dates = effect_table(model_of(fit), DATE).index
    assert dates.isin(table[DATE]).all()
    # The softmax bends, but these log-odds are additive.
    assert interaction_table(model_of(fit))["strength"].max() < 1e-4
    logits = formula(model_of(fit)).evaluate(table[:5])
    with pytest.warns(UserWarning, match="under-covers"):
        predicted = fit.predict(table[:5], method="eve").filter(like="mean[")
    assert softmax(logits, axis=1) == pytest.approx(predicted.to_numpy(), abs=1e-4)


def test_names_stay_text_in_the_pictures(classes):
    page = classes[2].read_text(encoding="utf-8")
    texts = {
        text.strip()
        for source in re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
        for text in ElementTree.fromstring(base64.b64decode(source)).itertext()
    }
    assert {NUMBER, LEVELS, "$^$", "$_$", "_=1+1"} <= texts
    assert not re.search("<(script|b|i)>", page)


def test_the_page_in_a_browser(classes):
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page, requests, messages = browser.new_page(viewport={"width": 420, "height": 800}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(classes[2].as_uri())
        assert page.title() == f"{TARGET}: pp-stonet report"
        assert page.locator("h2").all_inner_texts() == SECTIONS
        assert {NUMBER, LEVELS, DATE} <= set(page.locator("#columns td").all_inner_texts())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= 7
        assert min(widths) > 200
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        assert [url for url in requests if not url.startswith("data:")] == [classes[2].as_uri()]
        assert not messages


def test_coverage_is_counted_and_held_out_rows_can_overturn_the_verdict(linear, tmp_path):
    fit, _, new = linear
    found = fit.predict(new, level=0.8)
    coverage = check_calibration(
        CheckedRows(model_of(fit), read_held_out(model_of(fit), new))
    ).coverage
    covered = new["price"].between(found["lower"], found["upper"]).mean()
    assert coverage.set_index("level")["covered"][0.8] == pytest.approx(covered)
    fit.report(tmp_path / "page.html", new.assign(price=new["price"] + 25))
    first = re.search(r"<p class=(.*)</p>", (tmp_path / "page.html").read_text(encoding="utf-8"))
    assert first[1].startswith('"problem">This fit cannot be trusted on such rows')


def test_training_rows_are_no_evidence(linear, tmp_path):
    fit, table, _ = linear
    with pytest.raises(ValueError, match="100% of the held-out rows are training rows"):
        fit.report(tmp_path / "page.html", test=table)


def test_the_command_writes_conformal_sets(classes, tmp_path):
    fit, table, _ = classes
    checked = fit.conformalize(table[500:])
    saved, new, out = (str(tmp_path / name) for name in ("fit.nc", "new.csv", "sets.csv"))
    checked.save(saved)
    table[:50].to_csv(new, index=False)
    assert main(["predict", saved, new, "--sets", "--level", "0.8", "--out", out]) == 0
    written = [
        {c for c in CLASSES if row[f"in_set[{c}]"]} for _, row in pd.read_csv(out).iterrows()
    ]
    assert written == checked.predict_set(table[:50], 0.8, "conformal").tolist()


def test_leave_one_out_is_that_of_least_squares(linear):
    fit, table, _ = linear
    X = np.column_stack([table[["a", "b", "c"]], table["colour"] == "red", np.ones(len(table))])
    hat = X @ np.linalg.pinv(X)
    residual = table["price"] - hat @ table["price"]
    studentised = residual / np.sqrt((residual**2).sum() / (len(X) - 5) * (1 - hat.diagonal()))
    expected = [(studentised.abs() < z).mean() for z in (0.677, 1.289, 1.658, 1.981)]
    found = check_calibration(CheckedRows(model_of(fit))).coverage["covered"]
    assert found.tolist() == pytest.approx(expected, abs=0.03)


def test_plots_show_the_fits_numbers(linear):
    fit = linear[0]
    axes = plots.importance(fit).axes[0]
    assert [text.get_text() for text in axes.get_yticklabels()] == ["a", "b", "colour", "c"]
    line = plots.effect(fit, "b").axes[0].lines[0]
    assert np.polyfit(*line.get_data(), 1)[0] == pytest.approx(-0.02, rel=0.15)
    axes = plots.network(fit).axes[0]
    edges = [patch for patch in axes.patches if isinstance(patch, FancyArrowPatch)]
    # The edges are drawn from the weakest to the strongest: c, red, then -b and +a.
    assert [edge.get_linestyle() for edge in edges][1:] == ["-", "--", "-"]
    assert len(plots.effect(fit, "colour", "a").axes) == 2
    assert len(plots.diagnostics(fit).axes) == 3


def test_a_failure_is_raised_and_leaves_the_old_page(linear, tmp_path, monkeypatch, capsys):
    fit, _, new = linear
    page = tmp_path / "page.html"
    page.write_text("old")
    with pytest.raises(ValueError, match="price"):
        fit.report(page, new.drop(columns="price"))

    def broken(*_):
        raise ValueError("a fault")

    monkeypatch.setattr(result_sections, "calibration", lambda *_: iter(()))
    monkeypatch.setattr(result_sections, "shown_predictions", broken)
    with pytest.raises(ValueError, match="a fault"):
        fit.report(page)
    assert main(["report", str(page), "--out", str(page)]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert page.read_text() == "old"
