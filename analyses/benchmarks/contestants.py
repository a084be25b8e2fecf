"""Our default fit and the peers behind one interface: tables in, the target's units out.

The target is a table's last column. `distribution` gives each test row's log predictive density
and draws (draw, row), or None for a method that has only intervals.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import norm

from analyses.peers.encoding import fit_encoder

US = "stonet"
_DRAWS = 1000  # about as many as our default fit has, so that the CRPS is equally noisy for all
_MIXED_ROWS = 400
_CHUNK_ROWS = 500  # bde holds every layer of 8,000 networks for each row


def read(folder: Path, table: str, method: str) -> pd.DataFrame:
    """We get the file as it is. The peers get what a careful analyst would make of it."""
    file = folder / f"{table}.csv.gz"
    if not file.is_file():
        raise SystemExit(f"There is no {file}. Check --data and --tables.")
    # In ames, `NA` and `None` are levels that mean "has none".
    frame = pd.read_csv(file, keep_default_na=False, na_values=[""])
    if method == US:
        from pp_stonet.io.files import read_table

        ours = read_table(file)
        if len(ours) != len(frame):
            raise SystemExit(f"{file} has title or empty rows, which shift the split. Remove them.")
        return ours
    if table == "ames":
        return frame.drop(columns=["Order", "PID"]).astype({"MS SubClass": str})
    return frame


def verdict(diagnostics: dict[str, Any]) -> dict[str, Any]:
    """A fit's median R-hat of the predictions, and its verdict in one word."""
    word = "caution" if diagnostics["cautions"] else "trusted"
    return {
        "rhat": diagnostics["rhat_predictions"],
        "verdict": word if diagnostics["trusted"] else "untrusted",
    }


class Ours:
    def __init__(self, train: pd.DataFrame, level: float, **options: Any) -> None:
        import pp_stonet as ps

        self.level = level
        self.fit = ps.fit(train, train.columns[-1], progress=False, **options)
        self.notes = verdict(self.fit.diagnostics)

    def intervals(self, inputs: pd.DataFrame) -> pd.DataFrame:
        return self.fit.predict(inputs, self.level)

    def mixing(self, inputs: pd.DataFrame) -> dict[str, float]:
        """The median R-hat and bulk ESS of the mean, over evenly spaced held-out rows."""
        import arviz_stats as azs

        means = self.fit.predict_draws(inputs[:: 1 + len(inputs) // _MIXED_ROWS], of="mean")
        found = {"held_out_rhat": azs.rhat(means), "held_out_ess": azs.ess(means)}
        return {name: float(x.median()) for name, x in found.items()} | {"draws": len(means.draw)}

    def distribution(self, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        log_densities = self.fit.log_likelihood(test).values.reshape(-1, len(test))
        draws = self.fit.predict_draws(test.iloc[:, :-1]).values.reshape(-1, len(test))
        return _log_mean(log_densities), draws


class Peer:
    def __init__(self, kind: type, train: pd.DataFrame, level: float, seed: int = 0) -> None:
        inputs, y = train.iloc[:, :-1], train.iloc[:, -1].to_numpy(float)
        self.encoder, self.centre, self.scale = fit_encoder(inputs), y.mean(), y.std()
        self.model = kind(
            self.encoder.transform(inputs), (y - self.centre) / self.scale, level, seed
        )
        self.notes: dict[str, Any] = {}

    def intervals(self, inputs: pd.DataFrame) -> pd.DataFrame:
        parts = _chunks(self.encoder.transform(inputs))
        found = np.hstack([np.array(self.model.intervals(X), float) for X in parts])
        columns = ["mean", "lower", "upper"]
        return pd.DataFrame(self.centre + self.scale * found.T, inputs.index, columns)

    def distribution(self, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
        if not hasattr(self.model, "normals"):
            return None
        rng = np.random.default_rng(0)
        inputs, responses = self.encoder.transform(test.iloc[:, :-1]), test.iloc[:, -1].to_numpy()
        log_densities, draws = [], []
        for X, y in zip(_chunks(inputs), _chunks(responses), strict=True):
            means, sds = self.model.normals(X)
            means, sds = self.centre + self.scale * means, self.scale * sds
            log_densities.append(_log_mean(norm.logpdf(y, means, sds)))
            chosen = rng.integers(len(means), size=_DRAWS)
            draws.append(rng.normal(means[chosen], sds[chosen]))
        return np.hstack(log_densities), np.hstack(draws)


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[i : i + _CHUNK_ROWS] for i in range(0, len(rows), _CHUNK_ROWS)]


def _log_mean(logs: np.ndarray) -> np.ndarray:
    return logsumexp(np.asarray(logs, float), axis=0) - np.log(len(logs))
