"""Effects, interactions and the formula of fitted models, in the user's units."""

import re

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import pp_stonet as ps
from pp_stonet.explain import formula as formulas
from pp_stonet.explain.effects import effect_table, interaction_table
from pp_stonet.explain.formula import formula
from pp_stonet.explain.network import Network, sparse_network
from pp_stonet.results.fit import model_of

WORTH = {"p": 0.0, "q": 2.0, "r": -1.0, "(missing)": 3.0}


@pytest.fixture(scope="module")
def curved():
    """y = a b + c^2 + a level's worth, in awkward units and with missing cells."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 400))
    c, kind = rng.integers(-3, 4, 400) / 2, rng.choice(list(WORTH), 400)
    lost = rng.random(400) < 0.1
    y = a * b + np.where(lost, 1, c**2) + pd.Series(kind).map(WORTH) + rng.normal(0, 0.1, 400)
    table = pd.DataFrame(
        {
            "a": 1.7e9 + 100 * a,
            "b": b / 1000,
            "c": np.where(lost, np.nan, c),
            "kind": np.where(kind == "(missing)", None, kind),
            "y": 1e6 + 10 * y,
        }
    )
    options = {"hidden": (10,), "activation": "mixed", "family": "gaussian", "penalty": 0.003}
    return ps.fit(table, "y", chains=1, draws=0, progress=False, **options), table


def read(text, table):
    """A printed formula's value, worked out with nothing but the text."""
    names = {name: table[name] for name in table} | {
        "tanh": np.tanh,
        "silu": lambda x: x / (1 + np.exp(-x)),
        "raw": table,
    }
    first, *notes = text.split("\n")
    for note in notes:
        name, value = re.fullmatch(r"where a missing (\w+) counts as (.+)", note).groups()
        names[name] = table[name].fillna(float(value))
    code = re.sub(r"\[(\w+) = ('\w+')\]", r"(raw.\1 == \2)", first.partition(" = ")[2])
    code = re.sub(r"\[(\w+) is missing\]", r"raw.\1.isna()", code)
    return eval(code.replace("·", "*").replace("−", "-"), names).to_numpy(float)


def test_a_linear_effect_and_its_band_are_those_of_least_squares(linear):
    fit, table, _ = linear
    X = np.column_stack([table[["a", "b", "c"]], table["colour"] == "red"])
    X = X - X.mean(axis=0)
    slope, squares = np.linalg.lstsq(X, table["price"] - table["price"].mean())[:2]
    se = np.sqrt(squares / (len(X) - 5) * np.linalg.inv(X.T @ X).diagonal())
    effect = effect_table(model_of(fit), "b", level=0.8)
    assert list(effect.columns) == ["mean", "lower", "upper"]
    assert effect.index[[0, -1]].tolist() == pytest.approx(table["b"].agg(["min", "max"]).tolist())
    away = effect.index.to_numpy() - table["b"].mean()
    assert effect["mean"].to_numpy() / away == pytest.approx(slope[1], abs=0.3 * se[1])
    width = (effect["upper"] - effect["lower"]).to_numpy() / np.abs(away)
    assert width == pytest.approx(2 * 1.2816 * se[1], rel=0.2)
    colour = effect_table(model_of(fit), "colour")["mean"]
    assert colour["red"] - colour["blue"] == pytest.approx(slope[3], abs=0.3 * se[3])
    assert effect_table(model_of(fit), "a", "colour").abs().max(axis=None) < 1e-3


def test_effects_are_at_the_users_values_and_levels(curved):
    fitted = model_of(curved[0])
    effect = effect_table(fitted, "c")
    assert list(effect.columns) == ["mean"]
    assert effect.index.tolist() == [-1.5, -1, -0.5, 0, 0.5, 1, 1.5]
    truth = 10 * (effect.index.to_numpy() ** 2 - (curved[1]["c"] ** 2).mean())
    assert effect["mean"].to_numpy() == pytest.approx(truth, abs=1.5)
    kind = effect_table(fitted, "kind")["mean"]
    assert ((kind - kind["p"]) / 10).to_dict() == pytest.approx(WORTH, abs=0.15)


def test_the_product_ranks_first_and_has_its_shape(curved):
    fitted = model_of(curved[0])
    ranking = interaction_table(fitted)["strength"]
    assert ranking.index[0] == ("a", "b")
    assert ranking.iloc[0] == pytest.approx(10, rel=0.2)
    assert ranking.iloc[1] < 1.5
    pair = effect_table(fitted, ("b", "a"), points=9)["mean"].unstack().iloc[1:-1, 1:-1]
    truth = 10 * np.outer(pair.index * 1000, (pair.columns - 1.7e9) / 100)
    assert np.sqrt(np.mean((pair.to_numpy() - truth) ** 2)) < 0.25 * truth.std()


def test_the_printed_formula_gives_the_predictions(curved, monkeypatch):
    fit, table = curved
    monkeypatch.setattr(formulas, "MOST_WEIGHTS", 100)
    found = formula(model_of(fit))
    assert re.match(r"y = .*tanh\(", found)
    predicted = fit.predict(table, method="eve")["mean"].to_numpy()
    assert found.evaluate(table).to_numpy() == pytest.approx(predicted, abs=1e-3)
    assert read(found, table) == pytest.approx(predicted, abs=0.005 * table["y"].std())
    assert "one start" in repr(found)


def test_starts_agree_on_a_convex_problem(linear):
    found = formula(model_of(linear[0]), 1)
    slopes = {name: float(w) for w, name in re.findall(r"([\d.]+)·(\w)", found)}
    assert [slopes["a"], slopes["b"]] == pytest.approx([30, 0.02], rel=0.1)
    assert found.agreement[:3] == (2, 2, 2)
    assert found.agreement.gap < 0.05 * found.agreement.spread


def test_wiring_ignores_the_order_of_units_and_nothing_else(curved):
    network = sparse_network(model_of(curved[0]), 0)
    (weight, bias), (outgoing, last) = network.layers
    order = np.roll(np.arange(10), 2)
    moved = [(weight[:, order], bias[order]), (outgoing[order], last)]
    assert Network(network.block, moved).wiring() == network.wiring()
    cut = weight * (np.abs(weight) < np.abs(weight).max())
    assert Network(network.block, [(cut, bias), (outgoing, last)]).wiring() != network.wiring()


def test_bad_requests_name_the_remedy(linear, monkeypatch):
    fitted = model_of(linear[0])
    for arguments, message in [
        (("price",), "input='price' is not an input.*'a', 'b'"),
        (("a", "a"), "Leave other out"),
        ((("a", "b"), "c"), "one input or a pair"),
        (("a", None, 90), "use 0.9"),
        (("a", "b", 0.9, 500), "fewer points"),
    ]:
        with pytest.raises(ValueError, match=message):
            effect_table(fitted, *arguments)
    with pytest.raises(ValueError, match="start must be below 2"):
        formula(fitted, 2)
    monkeypatch.setattr(formulas, "MOST_WEIGHTS", 2)
    with pytest.raises(ValueError, match="has 4 weights.*edges"):
        formula(fitted)


def two_blocks(X, y=None):
    first, second = ps.stonet("f", ["dose", "age"], ()), ps.stonet("g", ["age"], ())
    with numpyro.plate("row", len(X)):
        inner = first(X)
        numpyro.sample("y", dist.Poisson(jnp.exp(inner + 0 * second(inner[:, None]))), obs=y)


def test_in_a_users_model_effects_are_on_the_blocks_output(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    rows = {"X": X, "y": rng.poisson(np.exp(2 + 0.5 * X[:, 0]))}
    fit = ps.fit_model(two_blocks, rows, penalty=0.001, chains=1, draws=0, progress=False)
    effect = effect_table(model_of(fit), "dose")["mean"]
    assert np.polyfit(effect.index, effect, 1)[0] == pytest.approx(0.5, abs=0.08)
    with pytest.raises(ValueError, match="block 'g' depend on the model's parameters"):
        effect_table(model_of(fit), "g.age")
    fit.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for reason in ("Calibration was not checked", "gives no intervals", "several blocks"):
        assert reason in page
    assert 'alt="The effect of dose"' in page
