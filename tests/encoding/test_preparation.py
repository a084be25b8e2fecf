import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pp_stonet.encoding.preparation import prepare
from pp_stonet.io import limits
from pp_stonet.io.frames import as_frame, find_columns
from pp_stonet.saved import from_json, to_json

pytestmark = pytest.mark.filterwarnings("error")

N = 24


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size": rng.normal(size=N),
            "town": ["Ayr", "Bath", "Cork", "Cork"] * (N // 4),
            "y": rng.normal(size=N),
        }
    )


def standard(values):
    values = np.asarray(values, dtype=float)
    return (values - values.mean()) / values.std()


def test_the_encoded_table(table):
    prepared = prepare(table, " Y ")
    assert prepared.inputs.columns == ("size", "town[Ayr]", "town[Bath]", "town[Cork]")
    assert prepared.inputs.owner == (0, 1, 1, 1)
    assert_allclose(prepared.inputs.per_unit, [1 / table["size"].std(ddof=0), *[np.nan] * 3])
    assert_allclose(prepared.X[:, 0], standard(table["size"]), rtol=1e-6)
    assert_array_equal(prepared.X[0, 1:], [0.75, -0.25, -0.5])
    assert_allclose(prepared.y, standard(table["y"]), rtol=1e-6)
    assert (prepared.X.dtype, prepared.y.dtype) == (np.float32, np.float32)
    assert (prepared.target.name, prepared.groups, prepared.notes) == ("y", None, ())


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e6, 1e9), (1e-6, 0), (100, 1.7e9), (1e200, 0), (1e-200, 0)]
)
def test_units_do_not_matter(table, scale, shift):
    clean = prepare(table, "y")
    moved = prepare(table.assign(**{c: table[c] * scale + shift for c in ("size", "y")}), "y")
    assert_allclose(moved.X, clean.X, atol=1e-6)
    assert_allclose(moved.y, clean.y, atol=1e-6)
    assert moved.target.scale / scale == pytest.approx(clean.target.scale)
    assert (moved.target.centre - shift) / scale == pytest.approx(clean.target.centre)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.convert_dtypes(),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t.astype(object),
        lambda t: t.astype(object).where(t.notna(), pd.NA),
        lambda t: t.astype({"town": "category"}),
        lambda t: t.to_dict("list"),
        lambda t: t.to_dict("records"),
        pl.from_pandas,
        lambda t: pl.from_pandas(t).lazy(),
        lambda t: pl.from_pandas(t).cast({"town": pl.Categorical}),
        lambda t: pl.from_pandas(t).cast({"town": pl.Enum(["Ayr", "Bath", "Cork"])}),
    ],
)
def test_containers_and_nullable_types_do_not_matter(table, convert):
    table["flag"] = [True, False, None] * (N // 3)
    table["when"] = pd.date_range("2020-01-01", periods=N, freq="7D")
    table.loc[2, ["size", "town", "when"]] = None
    clean, other = prepare(table, "y"), prepare(convert(table), "y")
    assert other.inputs.columns == clean.inputs.columns
    assert_allclose(other.X, clean.X, atol=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.asarray,
        lambda y: y.to_numpy()[:, None],
        lambda y: y.to_frame(),
        lambda y: y.sample(frac=1, random_state=1),
        lambda y: pl.Series(y.to_numpy()),
    ],
)
def test_responses_may_come_beside_the_table(table, convert):
    prepared = prepare(table.drop(columns="y"), convert(table["y"]))
    assert_allclose(prepared.y, standard(table["y"]), rtol=1e-6)
    assert prepared.target.name == "y"


@pytest.mark.parametrize("convert", [np.asarray, as_frame, lambda X: X.tolist()])
def test_an_array_has_no_index_to_align_with(table, convert):
    table = table.sample(frac=1, random_state=1)
    prepared = prepare(convert(table[["size", "town"]].to_numpy()), table["y"], categorical=[1])
    assert prepared.inputs.names == ("x0", "x1")
    assert_allclose(prepared.y, standard(table["y"]), rtol=1e-6)


def test_the_targets_own_column_is_no_input(table):
    assert prepare(table, table["y"]).inputs.names == ("size", "town")


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([1, 5, 10], True),
        (["1", "5", "10"], None),
        (["None", "mild", "severe"][::-1], None),
        ([False, True], None),
        ([-1, 1], None),
        ([0.5, 2.0], None),
    ],
)
def test_labels_come_back_as_given(table, labels, classes):
    y = labels * (N // len(labels))
    prepared = prepare(table, y, classes=classes)
    target = from_json(to_json(prepared.target))
    assert [repr(target.classes[code]) for code in prepared.y] == [repr(label) for label in y]
    assert_array_equal(target.transform(y), prepared.y)
    assert (prepared.y.dtype, target.centre, target.scale) == (np.int32, 0, 1)


def test_what_makes_a_target_classes(table):
    table["y"] = [1, 5, 10] * (N // 3)
    assert prepare(table, "y").target.classes is None
    assert prepare(table, "y", categorical="y").target.classes == (1, 5, 10)
    assert prepare(table, table["y"] > 1, classes=False).target.centre == pytest.approx(2 / 3)
    ordered = pd.Categorical(["low", "high"] * (N // 2), ["low", "mid", "high"], ordered=True)
    assert prepare(table, ordered).target.classes == ("low", "high")


def test_a_class_with_one_row_is_kept_with_a_note(table):
    prepared = prepare(table, ["a"] * (N - 1) + ["b"])
    assert np.bincount(prepared.y).tolist() == [N - 1, 1]
    assert "Classes with one row" in prepared.notes[0]


@pytest.mark.parametrize(
    ("y", "classes"),
    [([1, None, 0], (0, 1)), (["a", "NA", "b"], ("a", "b")), (["a", "?", "b"], ("a", "b"))],
)
def test_rows_without_a_target_are_dropped_and_counted(table, y, classes):
    table.index = table.index + 100
    prepared = prepare(table, y * (N // 3))
    assert prepared.index.tolist() == [100 + i for i in range(N) if i % 3 != 1]
    assert repr(prepared.target.classes) == repr(classes)
    assert prepared.notes == ("Dropped 8 rows without a target.",)
    assert_allclose(prepared.X[:, 0], standard(table["size"][prepared.index]), rtol=1e-6)


def test_groups(table):
    table.loc[table["town"] == "Bath", "y"] = np.nan
    by_name, by_value = (prepare(table, "y", groups=g) for g in ("town", list(table["town"])))
    assert by_name.groups.tolist() == by_value.groups.tolist() == [0, 1, 1] * (N // 4)
    assert (by_name.inputs.names, by_value.inputs.names) == (("size",), ("size", "town"))


def test_the_smallest_table(table):
    assert prepare(table["size"][:10].to_numpy(), table["y"][:10]).X.shape == (10, 1)


def with_cell(table, column, value):
    table = table.astype({column: object})
    table.loc[0, "y"], table.loc[4, column] = None, value
    return table


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: prepare(t, None), "No target.*'size', 'town', 'y'"),
        (lambda t: prepare(t, "sise"), "no target column 'sise'. Did you mean 'size'"),
        (lambda t: prepare(t, "y", drop=["nope"]), "no drop column 'nope'"),
        (lambda t: prepare(t, "y", drop="y"), "cannot also be named in drop"),
        (lambda t: prepare(t, "y", drop=["size", "town"]), "no usable input"),
        (lambda t: prepare(t, "y", categorical="y", classes=False), "needs numbers"),
        (lambda t: prepare(t[:9], "y"), "9 rows.*at least 10"),
        (lambda t: prepare(t.assign(y=np.nan), "y"), "0 rows"),
        (lambda t: prepare(t.assign(y="a"), "y"), "'y' is constant"),
        (lambda t: prepare(t.assign(y=pd.date_range("2020", periods=N)), "y"), "holds dates"),
        (lambda t: prepare(t, "y", classes=True), "different class in every row"),
        (lambda t: prepare(t, "town", classes=False), "'town' has 'Ayr' in data row 1"),
        (lambda t: prepare(with_cell(t, "size", np.inf), "y"), "'size' has 'inf' in data row 5"),
        (lambda t: prepare(with_cell(t, "y", -np.inf), "y"), "'y' has '-inf' in data row 5"),
        (lambda t: prepare(with_cell(t, "size", "oops"), "y"), "'size' has 'oops' in data row 5"),
        (lambda t: prepare(with_cell(t, "y", "oops"), "y"), "'y' has 'oops' in data row 5"),
        (lambda t: prepare(with_cell(t, "town", None), "y", groups="town"), "row 5.*a group"),
        (lambda t: prepare(t, [1.0, 2.0]), "24 rows.*2 values"),
        (lambda t: prepare(t, "y", weights=np.ones((N, 2))), r"not shape \(24, 2\)"),
        (lambda t: prepare(t[2:], t["y"][1:-1]), "other labels"),
        (lambda t: prepare(t.set_axis(["a", "a", "y"], axis=1), "y"), "named 'a'"),
        (lambda t: prepare([[1, 2], [3]], [1, 2]), "different lengths"),
        (lambda t: prepare(np.ones((N, 2, 2)), t["y"]), r"shape \(24, 2, 2\)"),
    ],
)
def test_bad_values_are_named(table, call, message):
    with pytest.raises(ValueError, match=message):
        call(table)


def test_bad_types_are_named(table):
    with pytest.raises(TypeError, match="not NoneType"):
        prepare(None, "y")
    with pytest.raises(TypeError, match="'tags' holds lists"):
        prepare(table.assign(tags=[[1]] * N), "y")
    with pytest.raises(TypeError, match="'z' holds complex"):
        prepare(table.assign(z=1j), "y")


@pytest.mark.parametrize(
    ("limit", "value", "target", "message"),
    [
        ("MAX_ROWS", 20, "y", "24 rows"),
        ("MAX_COLUMNS", 3, "y", "encoded table has 4 columns"),
        ("MAX_CELLS", 80, "y", "encoded table has 96 cells"),
        ("MAX_LEVELS", 2, "y", "'town' has 3 levels"),
        ("MAX_CLASSES", 2, "town", "'town' has 3 classes"),
    ],
)
def test_limits(table, monkeypatch, limit, value, target, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ValueError, match=message):
        prepare(table, target)


def test_a_vast_array_is_refused_before_it_is_copied():
    with pytest.raises(ValueError, match="limit"):
        as_frame(np.broadcast_to(0.0, (10**7, 10**5)))


def test_an_exact_name_wins_and_a_tie_is_refused():
    frame = pd.DataFrame(columns=["ph", "pH", "Size "])
    assert [find_columns(frame, [name], "target")[0] for name in ("pH", "size")] == ["pH", "Size "]
    with pytest.raises(ValueError, match="'ph', 'pH'"):
        find_columns(frame, ["PH"], "target")


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (["a", "b"], ["a", "c"], "'c' in data row 2.*'a', 'b'"),
        (["a", "b"], ["a", None], "no value in data row 2"),
        ([1.0, 2.0, 4.0], [1, np.nan], "no value in data row 2"),
        ([1.0, 2.0, 4.0], [1, np.inf], "'inf' in data row 2"),
        ([1.0, 2.0, 4.0], [1, 1e300], "data row 2.*too far"),
    ],
)
def test_new_responses_are_checked(table, training, new, message):
    target = prepare(table, training * (N // len(training))).target
    with pytest.raises(ValueError, match=message):
        target.transform(new)
