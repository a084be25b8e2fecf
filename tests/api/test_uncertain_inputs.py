"""`missing="model"` and `measured=`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import pp_stonet as ps
from pp_stonet.api.kfold import fold_request
from pp_stonet.cli import main
from pp_stonet.encoding.changes import Cases
from pp_stonet.encoding.encodings import Number
from pp_stonet.encoding.scores import Score
from pp_stonet.results.verdict import judge
from pp_stonet.runtime.rows import DRAWN
from pp_stonet.spec.default_family import choose_family
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.reading import Reading
from pp_stonet.spec.request import Request
from tests.nuts import nuts_draws
from tests.unfitted import specified

FORMULA = "y ~ dose * age + sex"


def simulated(rows, seed):
    """The table as seen, and as it truly is. Cells are missing more often where y is large."""
    rng = np.random.default_rng(seed)
    age, noise, error = rng.standard_normal((3, rows))
    dose, sex = 0.6 * age + rng.normal(0, 0.8, rows), rng.choice(["f", "m"], rows)
    y = dose - 0.5 * age + 0.4 * dose * age + (sex == "m") + 0.6 * noise
    true = pd.DataFrame({"dose": 5 + dose, "age": 40 + 10 * age, "sex": sex, "y": y})
    se = rng.choice([0.0, 0.4, 0.7], rows)
    seen = true.assign(dose=true["dose"] + se * error, dose_se=se)
    for name, share in (("age", 0.5), ("sex", 0.2)):
        seen[name] = seen[name].mask(rng.random(rows) < share * (y > 0.5))
    return seen.set_axis(range(100, 100 + rows)), true.set_axis(range(100, 100 + rows))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uncertain")
    simulated(500, 0)[0].to_csv(folder / "table.csv", index=False)
    flags = ["--formula", FORMULA, "--missing", "model", "--measured", "dose", "dose_se"]
    flags += ["--chains", "2", "--draws", "400", "--quiet", "--out", str(folder / "fit.nc")]
    assert not main(["fit", str(folder / "table.csv"), *flags])
    return ps.load(folder / "fit.nc")


def by_hand(w, se, age, male, y):
    """The generating model, with unknown parameters. The missing levels are summed out."""
    b = numpyro.sample("b", dist.Normal(0, 5).expand([5]))
    m = numpyro.sample("m", dist.Normal(0, 5).expand([3]))
    sd = numpyro.sample("sd", dist.HalfNormal(2).expand([3]))
    z = numpyro.sample("z", dist.Normal(0, 1).expand([2, len(y)]))
    a = jnp.where(np.isnan(age), m[0] + sd[0] * z[0], np.nan_to_num(age))
    numpyro.sample("a", dist.Normal(m[0], sd[0]).mask(~np.isnan(age)), obs=a)
    numpyro.sample("x", dist.Normal(m[1] + m[2] * a, sd[1]), obs=(x := w + se * z[1]))
    mean = b[0] + b[1] * x + b[2] * a + b[3] * x * a
    each = jnp.stack([dist.Normal(mean + k * b[4], sd[2]).log_prob(y) for k in (0, 1)])
    numpyro.factor("y", jax.nn.logsumexp(each, 0, b=np.stack([male != 1, male != 0])))


@pytest.mark.slow
def test_coefficients_slopes_and_contrasts_are_those_of_the_generating_model(saved):
    seen = simulated(500, 0)[0]
    columns = seen["dose"] - 5, seen["dose_se"], (seen["age"] - 40) / 10
    columns += seen["sex"].map({"f": 0, "m": 1}), seen["y"]
    drawn = nuts_draws(partial(by_hand, *(x.to_numpy(float) for x in columns)), {}, 300, 700)
    b, m, sd = (drawn[name][0] for name in ("b", "m", "sd"))
    table = saved.coefficients()[["mean", "sd"]]
    found = [table.loc["dose:age"] * 10, table.loc["sex[m]"], table.loc["sigma"]]
    for own in (saved.slope("dose", draws=True), saved.contrast("dose", 4, 5, draws=True)):
        found.append((float(own.mean()), float(own.std())))
    average = b[:, 1] + b[:, 3] * m[:, 0]
    for (mean, spread), exact in zip(
        found, [b[:, 3], b[:, 4], sd[:, 2], average, average], strict=True
    ):
        assert abs(mean - exact.mean()) < 0.5 * exact.std()
        assert spread == pytest.approx(exact.std(), rel=0.25)


@pytest.mark.slow
def test_imputed_cells_cover_the_true_ones(saved):
    seen, true = (x.reset_index(drop=True) for x in simulated(500, 0))
    cells = saved.imputed()
    assert set(cells.index) == set(seen.isna().stack().loc[lambda x: x].index)
    ages, sexes = (cells.xs(name, level="input") for name in ("age", "sex"))
    inside = true["age"][ages.index].between(ages["lower"], ages["upper"])
    assert inside.mean() == pytest.approx(0.9, abs=0.07)
    right = sexes["level"] == true["sex"][sexes.index]
    assert right.mean() == pytest.approx(sexes["probability"].mean(), abs=0.15)
    assert "missing at random" in " ".join(saved.summary().split())
    assert saved.to_arviz()["constant_data"]["numeric_inputs"].isnull().sum() == len(ages)


@pytest.mark.slow
def test_predictions_allow_for_each_new_rows_error_and_gaps(saved):
    new = simulated(1500, 1)[1].assign(dose_se=np.resize([0.0, 0.7], 1500))
    new["dose"] += new["dose_se"] * np.random.default_rng(2).standard_normal(1500)
    new["age"] = new["age"].mask(np.arange(1500) % 3 == 0)
    ends = saved.predict(new)
    kinds = [new["dose_se"], new["age"].isna()]
    covered = new["y"].between(ends["lower"], ends["upper"]).groupby(kinds).mean()
    np.testing.assert_allclose(covered, 0.9, atol=0.055)
    widths = (ends["upper"] - ends["lower"]).groupby(kinds).mean()
    assert widths[0, False] < 0.9 * min(widths[0.7, False], widths[0, True])
    assert saved.log_likelihood(new[:5]).attrs["monte_carlo_error"] < 0.2
    with pytest.raises(ValueError, match="no standard error column 'dose_se'"):
        saved.predict(new.drop(columns="dose_se"))


def test_scores_give_tied_values_their_shares_and_others_back_unchanged():
    rng, encoding = np.random.default_rng(0), Number(name="x", centre=0.0, scale=1.0)
    smooth = Score.of_incomplete(encoding, amounts := rng.lognormal(size=2000))
    middle = np.quantile(amounts, [0.1, 0.5, 0.9])
    np.testing.assert_allclose(smooth.at(smooth.of(middle)), middle, rtol=0.02)
    for seen in (amounts * (rng.random(2000) < 0.5), rng.poisson(0.7, 2000).astype(float)):
        drawn = Score.of_incomplete(encoding, seen).at(rng.standard_normal(20_000))
        assert drawn.min() == 0
        assert np.mean(drawn == 0) == pytest.approx(np.mean(seen == 0), abs=0.015)


@pytest.mark.slow
def test_gaps_are_named_as_a_cause_of_a_skewed_pit(saved):
    figures = saved.diagnostics | {"misfits": ["shape"], "pit_distance": 0.06}

    def blames_gaps(table, **options):
        remedies = specified(table, target="y", **options)[0].remedies
        return sum("Gaps that depend" in text for text in judge(figures, remedies)["cautions"])

    assert blames_gaps(TABLE, **GAPS) == 1
    assert not blames_gaps(TABLE.dropna(), measured={"dose": 0.3})
    figures |= {"misfits": [], "high_pareto_k": 0.5}
    assert not blames_gaps(TABLE, **GAPS)


def test_a_logarithm_of_a_skewed_input_is_that_of_its_true_value():
    x = np.exp(1.2 * np.random.default_rng(0).standard_normal(250))
    table = pd.DataFrame({"x": x, "se": np.resize([0, 1e-4], 250), "y": np.log(x) + x % 0.1})
    description, rows = specified(table, formula="y ~ log(x)", measured={"x": "se"})
    program = description.program(rows)
    values = {"coefficients_0": np.array([0, 0.4], "f"), "sigma": np.zeros((), "f")}
    found = jax.jit(lambda: program.run(values, rows).response.mean)()
    expected = (np.log(x) - np.log(x).mean()) / np.log(x).std()
    np.testing.assert_allclose(found[::2], expected[::2], atol=1e-5)
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_a_fold_reads_and_models_the_columns_as_the_whole_table_does():
    table = TABLE.assign(sex=TABLE["sex"].map({"f": 1, "m": 2}))
    reading = Reading(Request(data=table, target="y", categorical=["sex"], **GAPS))
    complete = np.flatnonzero(table.notna().all(axis=1))
    fold = specify(fold_request(reading, choose_family(reading), complete))[0]
    assert fold.uncertain.names == ["age", "sex"]
    assert fold.inputs.encodings[2].levels == ("1", "2")


def test_a_contrast_takes_values_as_the_table_wrote_them_and_moves_no_other_cell():
    table = TABLE.assign(age=TABLE["age"].map("{:.1f} kg".format, na_action="ignore"))
    description, rows = specified(table, target="y", **GAPS)
    changed = description.changes().to(Cases(rows, table), "age", "45 kg")
    own = description.inputs.encodings[1]
    np.testing.assert_allclose(changed.pop("X")[:, 1] * own.scale + own.centre, 45, rtol=1e-6)
    assert list(changed) == [DRAWN]
    np.testing.assert_array_equal(changed[DRAWN], rows[DRAWN] * [0, 1])


TABLE = simulated(60, 0)[0]
GAPS = {"missing": "model"}


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"missing": "impute"}, "missing=.impute. is unknown"),
        ({}, {"measured": {"dose": -0.1}}, r"measured\['dose'\] must be .* 0 or more"),
        ({}, {"measured": {"dosse": 0.1}}, "no measured column 'dosse'"),
        ({}, {"measured": {"sex": 0.1}}, "'sex' holds levels"),
        ({}, {"measured": {"y": 0.1}}, "'y', which is not an input"),
        ({}, {"measured": {"dose": 5}}, "'dose', 5, is as large as"),
        ({"dose_se": -TABLE["dose_se"]}, {"measured": {"dose": "dose_se"}}, "'dose_se' has '-0"),
        ({"age": TABLE["age"][:6]}, GAPS, "'age' has only . values"),
        ({}, GAPS | {"draws": 0}, "needs chains"),
        ({}, GAPS | {"weights": np.full(60, 1.5), "sampler": "nuts"}, "small whole numbers"),
        ({}, {"treatment": "dose", "sampler": "langevin"}, 'missing="indicator"'),
        ({}, {"noise": 0.3, "weights": np.ones(60)}, "weights cannot be used"),
        ({}, GAPS | {"treatment": "sex"}, "without a treatment"),
        ({}, {"noise": "learn", "trainer": "iro"}, "cannot learn the noise"),
        ({}, {"noise": "learn", "hidden": ()}, "needs a network with a hidden layer"),
    ],
)
def test_bad_arguments_are_named(changes, options, message):
    with pytest.raises(ValueError, match=message):
        ps.fit(TABLE.assign(**changes), "y", progress=False, **options)


def test_a_computation_from_several_columns_is_refused():
    with pytest.raises(ValueError, match="several columns.*'age'"):
        ps.fit(TABLE, formula="y ~ I(dose / age)", **GAPS)


def test_notes_name_the_option_and_weak_evidence():
    assert 'missing="model"' in specified(TABLE, "y")[0].notes[-1]
    assert not specified(TABLE.dropna(), "y")[0].notes
    few = TABLE.assign(age=TABLE["age"][:25])
    options = GAPS | {"measured": {"dose": 0.9 * TABLE["dose"].std()}}
    first, second = specified(few, "y", **options)[0].data_cautions
    assert "reliability of 'dose'" in first
    assert "'age' is missing in" in second
