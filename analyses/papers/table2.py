"""Table 2: calibration of CIFAR networks, by post-StoNet and by three kinds of scaling.

A file with validation rows of its own is fitted on those and scored on its test rows. A file with
test rows only is split in halves at random.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

import pp_stonet as ps
from analyses import harness
from analyses.papers import calibrators
from pp_stonet.report.accuracy import reliability_figure
from pp_stonet.report.style import save_figure

# Each file, and its number of splits. On a file's own split, further ones change only the seed.
NETWORKS = {
    "cifar10_resnet56_features": 10,
    "cifar10_resnet110_logits": 1,
    "cifar10_densenet121_logits": 1,
    "cifar10_wrn26_10_logits": 1,
    "cifar100_resnet110_logits": 1,
}
QUICK = {"hidden": (), "penalty": 0.001, "chains": 2, "draws": 50}
SCALINGS = {
    "temperature": calibrators.temperature_scaling,
    "vector": calibrators.vector_scaling,
    "matrix": calibrators.matrix_scaling,
}


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="holds NAME.npz for each network")
    parser.add_argument("--networks", nargs="+", default=list(NETWORKS), metavar="NAME")
    parser.add_argument("--splits", nargs="+", type=int, help="the seeds of the splits")
    parser.add_argument(
        "--forms",
        nargs="+",
        choices=["residual", "paper"],
        default=["residual"],
        help="the paper's form runs on the files that have features",
    )
    arguments = parser.parse_args(argv)
    quick = arguments.quick
    if not quick and arguments.data is None:
        parser.error("--data is needed, except with --quick")
    folder = harness.out_folder(arguments)

    def run(network: str, split: int, form: str) -> pd.DataFrame:
        val, test = _parts(_made_up() if quick else _read(arguments.data, network), split)
        options = {"seed": split, "progress": False}
        if form == "paper":
            fit = ps.post_stonet(val["features"], val["labels"], form=form, **options)
            found = calibrators.probabilities_of(fit.predict(test["features"], method="eve"))
            return calibrators.score_table({"paper's post-StoNet": found}, test["labels"])
        named = {"network": softmax(test["logits"].astype(float), axis=1)}
        for name, scaling in SCALINGS.items():
            named[name] = scaling(val["logits"], val["labels"])(test["logits"])
        options |= QUICK if quick else {}
        fit = ps.post_stonet(val.get("features"), val["labels"], val["logits"], **options)
        predictions = fit.predict(test.get("features"), base=test["logits"])
        named["post-StoNet"] = calibrators.probabilities_of(predictions)
        if split == 0:
            shown = {name: named[name] for name in ("network", "temperature", "post-StoNet")}
            save_figure(reliability_figure(shown, test["labels"]), folder / f"table2_{network}.png")
        scores = calibrators.score_table(named, test["labels"])
        rhat = fit.diagnostics["rhat_predictions"]
        return scores.assign(rhat=np.where(scores["method"] == "post-StoNet", rhat, np.nan))

    cases = [
        {"network": network, "split": split, "form": form}
        for network in (["made_up"] if quick else arguments.networks)
        for form in arguments.forms
        if form == "residual" or network.endswith("features")
        for split in arguments.splits or range(NETWORKS.get(network, 1))
    ]
    table = harness.run_cases(folder / "table2.csv", cases, run)
    columns = ["accuracy", "log_loss", "brier", "ece", "ece_floor"]
    print(harness.mean_and_se(table, ["network", "method"], columns))


def _read(folder: Path, network: str) -> dict[str, np.ndarray]:
    with np.load(folder / f"{network}.npz") as file:
        return dict(file)


def _parts(arrays: dict[str, np.ndarray], split: int) -> list[dict[str, Any]]:
    val, test = (
        {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}
        for prefix in ("val_", "test_")
    )
    if val:
        return [val, test]
    halves = np.array_split(np.random.default_rng(split).permutation(len(test["labels"])), 2)
    return [{name: x[half] for name, x in test.items()} for half in halves]


def _made_up() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    features = rng.normal(size=(600, 4))
    logits = features @ rng.normal(size=(4, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return {"test_features": features, "test_logits": 3 * logits, "test_labels": labels}


if __name__ == "__main__":
    main()
