import io

import numpy as np
import pandas as pd
import pytest

import pp_stonet as ps
from pp_stonet.cli import main
from pp_stonet.cli.output import write_csv

LINEAR = ["--target", "price", "--family", "gaussian", "--hidden"]


@pytest.fixture
def table(linear, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    linear[1].to_csv("table.csv", index=False)
    return "table.csv"


def test_fit_then_predict(linear, table, capsys):
    assert main(["fit", table, *LINEAR, "--penalty", "0", "--chains", "2", "--out", "f.nc"]) == 0
    output = capsys.readouterr()
    assert "3 of 4 inputs: a, b, colour" in output.out
    assert "sampling" in output.err
    assert "sampling" not in output.out

    assert (
        main(["predict", "f.nc", table, "--method", "eve", "--of", "mean", "--out", "p.csv"]) == 0
    )
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.startswith("pp-stonet: warning: Eve's law under-covers")
    with pytest.warns(UserWarning, match="under-covers"):
        expected = linear[0].predict(linear[1], method="eve", of="mean")
    np.testing.assert_allclose(pd.read_csv("p.csv"), expected, rtol=1e-6)


def test_path(table, capsys, tmp_path):
    assert main(["path", table, *LINEAR, "--penalties", "5", "0.001", "--plot", "p.svg"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col="penalty")
    assert found["gradient[a]"].tolist() == pytest.approx([0, 30], abs=3)
    assert "colour" in (tmp_path / "p.svg").read_text()


def test_path_scores_the_given_rows(linear, table, capsys):
    new = linear[2]
    new.assign(price=new["price"] + 100).to_csv("shifted.csv", index=False)
    assert main(["path", table, *LINEAR, "--penalties", "5", "0.001", "--test", "shifted.csv"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert found["rmse"].iloc[-1] == pytest.approx(100, abs=5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "table.csv", "--target", "cost", "--out", "f.nc"], "'cost'"),
        (["fit", "absent.csv", "--target", "price", "--out", "f.nc"], "absent.csv"),
        (["fit", "table.csv", "--target", "price", "--out", "no/f.nc"], "folder does not exist"),
        (["fit", "table.csv", "--target", "price", "--out", "table.csv"], "overwrite an input"),
        (["predict", "table.csv", "table.csv"], "not a saved fit"),
        (["path", "table.csv", "--target", "price", "--plot", "p.doc"], ".png"),
        (["path", "table.csv", *LINEAR, "--plot", "p.png", "--out", "./p.png"], "same file"),
        (["calibrate", "a.npz", "--level", "0.99999999"], "at most 0.9999"),
    ],
)
def test_bad_input_prints_one_line_and_gives_2(table, capsys, arguments, message):
    assert main(arguments) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert message in output.err
    assert output.err.count("\n") == 1


def test_csv_is_not_written_under_another_formats_name(table, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["predict", "f.nc", table, "--out", "p.xlsx"])
    assert "End it in .csv" in capsys.readouterr().err


def test_a_fit_that_cannot_be_trusted_says_so_at_prediction(linear, refit_linear, table, capsys):
    with pytest.warns(UserWarning, match="too few draws"):
        refit_linear(linear[1], draws=10).save("short.nc")
    assert main(["predict", "short.nc", table]) == 0
    assert "warning: This fit cannot be trusted" in capsys.readouterr().err


def test_labels_stay_text_in_a_spreadsheet(capsys):
    write_csv(pd.DataFrame({"label": ["=1+1", "-5", "@a", "b"], "x": [-1.5, 0, 0, 0]}), None)
    assert capsys.readouterr().out.split() == [
        "label,x",
        "'=1+1,-1.5",
        "-5,0.0",
        "'@a,0.0",
        "b,0.0",
    ]


@pytest.mark.slow
def test_the_demo(tmp_path, capsys, monkeypatch):
    # A linear fit keeps this quick; the CI script runs the real demo from a wheel.
    fit, quick = ps.fit, {"hidden": (), "family": "gaussian", "penalty": 0.002, "chains": 2}
    monkeypatch.setattr(ps, "fit", lambda *args, **options: fit(*args, **options, **quick))
    assert main(["demo", "--plot", str(tmp_path / "demo.png"), "--quiet"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "bmi" in next(line for line in lines if line.startswith("Selected"))
    covered = [int(line.split("cover ")[1][:2]) for line in lines if "mean width" in line]
    assert covered == pytest.approx([90, 90], abs=8)
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_a_key_is_carried_through_as_it_is_written(linear, tmp_path, capsys):
    linear[0].save(fit := tmp_path / "fit.nc")
    (new := tmp_path / "new.csv").write_text(
        "id,a,b,c,colour\n007,0,5000,0,red\n,,,,\n=9,1,-1,0,red\n"
    )
    assert main(["predict", str(fit), str(new), "--keep", "ID", "--na-values", "-1"]) == 0
    out, error = capsys.readouterr()
    assert [line.partition(",")[0] for line in out.splitlines()] == ["id", "007", "'=9"]
    assert "counting from the header: 2" in error
    assert "'b' has 1 missing cell" in error
