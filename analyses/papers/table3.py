"""Table 3: 90% intervals for a trained regression network, by post-StoNet and split conformal.

The protocol is Appendix G.4's: 40% of the rows train a 1000-100 tanh network with Adam, 40%
calibrate, and 20% test. The paper has 20 splits and more epochs; --paper-epochs restores those.
Each run gives two bases. "last" is the paper's, the network at its last epoch. "early" is the epoch
with the least error on a tenth of the calibration rows, which are then not used to calibrate it.
"""

import hashlib
import math
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

import pp_stonet as ps
from analyses import harness
from analyses.papers import calibrators

LEVEL, BATCH, WIDTHS = 0.9, 50, (1000, 100)
# For each table: our splits and epochs, and the paper's epochs.
TABLES = {
    "wine_red": (3, 1000, 5000),
    "power": (2, 400, 5000),
    "protein": (1, 300, 1000),
    "year": (1, 10, 200),
}
QUICK = {"hidden": (), "penalty": 0.001, "chains": 2, "draws": 50}
_ADAM = optax.adam(1e-3)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="holds NAME.csv.gz, with the target last")
    parser.add_argument("--tables", nargs="+", choices=TABLES, help="default: all that are there")
    parser.add_argument("--splits", nargs="+", type=int, help="the seeds of the splits")
    parser.add_argument("--epochs", type=int, help="of the base network")
    parser.add_argument("--paper-epochs", action="store_true", help="5000, 5000, 1000 and 200")
    parser.add_argument("--forms", nargs="+", choices=["residual", "paper"], default=["residual"])
    parser.add_argument("--bases", nargs="+", choices=["last", "early"], default=["last", "early"])
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "pp-stonet")
    arguments = parser.parse_args(argv)
    quick = arguments.quick
    if not quick and arguments.data is None:
        parser.error("--data is needed, except with --quick")
    folder = harness.out_folder(arguments)
    cache = Path(tempfile.mkdtemp()) if quick else arguments.cache

    def run(table: str, split: int, epochs: int, base: str, form: str) -> pd.DataFrame:
        values = _made_up() if quick else _read(arguments.data, table)
        order = np.random.default_rng(split).permutation(len(values))
        test, calibration, train = np.split(order, [len(order) // 5, 3 * len(order) // 5])
        stop = calibration[: len(calibration) // 10]
        networks = cached_networks(values, train, stop, epochs, (8, 4) if quick else WIDTHS, cache)
        features, predictions = networks[f"{base}_features"], networks[f"{base}_predictions"]
        rows, y = calibration[len(stop) :] if base == "early" else calibration, values[:, -1]
        found = {
            "split conformal": calibrators.split_conformal(
                predictions[rows], y[rows], predictions[test], LEVEL
            )
        }
        options = {"seed": split, "progress": False, **(QUICK if quick else {})}
        if form == "paper":
            fit = ps.post_stonet(features[rows], y[rows], form=form, seed=split, progress=False)
            found["eve"] = fit.predict(features[test], LEVEL, method="eve")
        else:
            fit = ps.post_stonet(features[rows], y[rows], predictions[rows], **options)
            for method in ("posterior", "eve"):
                found[method] = fit.predict(
                    features[test], LEVEL, method=method, base=predictions[test]
                )
        return pd.DataFrame([{"method": name, **_scores(x, y[test])} for name, x in found.items()])

    cases = list(_cases(arguments))
    if not cases:
        parser.error(f"{arguments.data} holds none of {[f'{name}.csv.gz' for name in TABLES]}")
    results = harness.run_cases(folder / "table3.csv", cases, run)
    by = ["table", "epochs", "base", "form", "method"]
    print(harness.mean_and_se(results, by, ["coverage", "length", "interval_score", "rmse"]))


def cached_networks(
    values: np.ndarray,
    train: np.ndarray,
    stop: np.ndarray,
    epochs: int,
    widths: tuple[int, ...],
    cache: Path,
) -> dict[str, np.ndarray]:
    """Every row's features and prediction under the last and the early-stopped network."""
    digest = hashlib.sha256(values.tobytes() + train.tobytes() + repr((epochs, widths)).encode())
    file = cache / f"table3-{digest.hexdigest()[:16]}.npz"
    if not file.exists():
        centre, scale = values[train].mean(axis=0), values[train].std(axis=0)
        scaled = ((values - centre) / np.where(scale > 0, scale, 1)).astype(np.float32)
        arrays = {}
        for base, layers in _train(scaled, train, stop, epochs, widths).items():
            blocks = np.array_split(scaled[:, :-1], math.ceil(len(scaled) / 20_000))
            features, output = zip(*(_forward(layers, block) for block in blocks), strict=True)
            arrays[f"{base}_features"] = np.concatenate(features)
            arrays[f"{base}_predictions"] = centre[-1] + scale[-1] * np.concatenate(output)
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(file.with_suffix(".partial.npz"), **arrays)
        file.with_suffix(".partial.npz").replace(file)
    with np.load(file) as saved:
        return dict(saved)


def _train(
    scaled: np.ndarray, train: np.ndarray, stop: np.ndarray, epochs: int, widths: tuple[int, ...]
) -> dict[str, Any]:
    rng = np.random.default_rng(train[:4])
    sizes = (scaled.shape[1] - 1, *widths, 1)
    # PyTorch's default start, which the paper's networks will have had.
    layers = [
        [(rng.uniform(-1, 1, shape) / math.sqrt(m)).astype(np.float32) for shape in ((m, n), (n,))]
        for m, n in zip(sizes, sizes[1:], strict=False)
    ]
    state, data = (layers, _ADAM.init(layers)), jnp.asarray(scaled)
    least, best, best_epoch = np.inf, layers, 0
    for epoch in range(1, epochs + 1):
        order = rng.permutation(train)[: len(train) // BATCH * BATCH]
        state, error = _epoch(state, data, order.reshape(-1, BATCH), stop)
        if error < least:
            least, best, best_epoch = float(error), state[0], epoch
    print(f"The base network was best at epoch {best_epoch} of {epochs}", file=sys.stderr)
    return {"last": state[0], "early": best}


def _forward(layers: Any, X: Any) -> tuple[Any, Any]:
    for weight, bias in layers[:-1]:
        X = jnp.tanh(X @ weight + bias)
    return X, (X @ layers[-1][0] + layers[-1][1])[:, 0]


def _error(layers: Any, rows: Any) -> Any:
    return ((_forward(layers, rows[:, :-1])[1] - rows[:, -1]) ** 2).mean()


def _step(data: Any, state: Any, index: Any) -> tuple[Any, None]:
    update, moments = _ADAM.update(jax.grad(_error)(state[0], data[index]), state[1])
    return (optax.apply_updates(state[0], update), moments), None


@jax.jit
def _epoch(state: Any, data: Any, batches: Any, stop: Any) -> tuple[Any, Any]:
    state = jax.lax.scan(partial(_step, data), state, batches)[0]
    return state, _error(state[0], data[stop])


def _cases(arguments: Any) -> Iterator[dict[str, Any]]:
    if arguments.quick:
        yield {"table": "made up", "split": 0, "epochs": 5, "base": "early", "form": "residual"}
        return
    there = [name for name in TABLES if (arguments.data / f"{name}.csv.gz").exists()]
    for table in arguments.tables or there:
        splits, ours, papers = TABLES[table]
        epochs = arguments.epochs or (papers if arguments.paper_epochs else ours)
        for split in arguments.splits or range(splits):
            case = {"table": table, "split": split, "epochs": epochs}
            for base in arguments.bases:
                yield from ({**case, "base": base, "form": form} for form in arguments.forms)


def _read(folder: Path, table: str) -> np.ndarray:
    return pd.read_csv(folder / f"{table}.csv.gz").to_numpy(float)


def _made_up() -> np.ndarray:
    values = np.random.default_rng(0).normal(size=(600, 4))
    values[:, -1] += np.tanh(values[:, 0]) + values[:, 1]
    return values


def _scores(intervals: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    return {
        "coverage": harness.coverage(intervals, y),
        "length": harness.width(intervals),
        "interval_score": harness.interval_score(intervals, y, LEVEL),
        "rmse": harness.rmse(intervals, y),
    }


if __name__ == "__main__":
    main()
