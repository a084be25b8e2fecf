"""The time that we need to equal the interval score of the peers that also sample a posterior."""

from pathlib import Path

import pandas as pd

from analyses import harness
from analyses.benchmarks import comparison, contestants
from analyses.benchmarks.regression import LEVEL

_PEERS = ["bde", "nuts_bnn"]
# Chains and draws; the last are the defaults.
_EFFORTS = (1, 100), (2, 100), (4, 100), (4, 250)


def equal_score(data: Path, results: Path, quick: bool, table: str) -> pd.DataFrame:
    """For each effort of ours and each peer: the ratios of scores and of processor times.

    All times leave compilation out.
    """
    scores, times = (
        comparison.gather(results / "benchmark", f"{kind}_*.csv", [(table, 0)])
        for kind in ("scores", "compiled")
    )
    if times.empty or not times["method"].isin(_PEERS).any():
        raise SystemExit(
            f"First run analyses.benchmarks.regression --compiled --methods {' '.join(_PEERS)}."
        )
    scores, times = scores.set_index("method"), times.set_index("method")
    train, test = harness.split(contestants.read(data, table, contestants.US), 0)
    found = []
    for chains, draws in _EFFORTS[: 1 if quick else None]:
        seconds: dict[str, float] = {}
        for _ in range(2):
            with harness.timed(seconds, "fit"):
                ours = contestants.Ours(train, LEVEL, chains=chains, draws=draws)
        score = harness.interval_score(ours.intervals(test), test.iloc[:, -1], LEVEL)
        found += [
            {
                "peer": peer,
                "chains": chains,
                "draws": draws,
                "score_over_peer": score / scores["interval_score"][peer],
                "peer_time_over_ours": times["fit_cpu"][peer] / seconds["fit_cpu"],
            }
            for peer in times.index.intersection(_PEERS)
        ]
    return pd.DataFrame(found)
