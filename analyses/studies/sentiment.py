"""A sentiment classifier from the Hugging Face hub, calibrated on SST-2's development sentences.

It is scored on SST-2's test sentences and on product, film and restaurant reviews, which come from
another domain. Extracting features needs torch and transformers; once they are cached it does not.
"""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

import pp_stonet as ps
from analyses import harness
from analyses.papers import calibrators
from analyses.papers.table2 import QUICK
from pp_stonet.report.accuracy import reliability_figure
from pp_stonet.report.style import save_figure

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
FITTED, TESTED = "sst2_dev", ("sst2_test", "review_sentences")


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="holds NAME.csv.gz, with sentence and label")
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "pp-stonet")
    arguments = parser.parse_args(argv)
    quick = arguments.quick
    if not quick and arguments.data is None:
        parser.error("--data is needed, except with --quick")
    folder = harness.out_folder(arguments)

    @cache
    def network() -> ps.pretrained.Network:
        return ps.pretrained.from_huggingface(arguments.model)

    @cache
    def extracted(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features, logits and labels of one set of sentences."""
        if quick:
            return _made_up(len(name))
        table = pd.read_csv(arguments.data / f"{name}.csv.gz", keep_default_na=False)
        texts = table["sentence"]
        digest = hashlib.sha256("\n".join([arguments.model, *texts]).encode()).hexdigest()
        file = arguments.cache / f"sentiment-{digest[:16]}.npz"
        if not file.exists():
            # Sentences of like length share a batch, which halves the work spent on padding.
            order = np.argsort(texts.str.len().to_numpy(), kind="stable")
            features, logits = network().extract(texts.iloc[order])
            back = np.argsort(order)
            arguments.cache.mkdir(parents=True, exist_ok=True)
            np.savez(file.with_suffix(".partial.npz"), features=features[back], logits=logits[back])
            file.with_suffix(".partial.npz").replace(file)
        with np.load(file) as saved:
            return saved["features"], saved["logits"], table["label"].to_numpy()

    @cache
    def fitted(with_features: bool) -> ps.Fit:
        features, logits, labels = extracted(FITTED)
        options = {"progress": False, **(QUICK if quick else {})}
        return ps.post_stonet(features if with_features else None, labels, logits, **options)

    def run(model: str, test: str) -> pd.DataFrame:
        features, logits, labels = extracted(test)
        named = {
            "network": softmax(logits.astype(float), axis=1),
            "temperature": calibrators.temperature_scaling(*extracted(FITTED)[1:])(logits),
            "post-StoNet": calibrators.probabilities_of(
                fitted(True).predict(features, base=logits)
            ),
        }
        save_figure(reliability_figure(named, labels), folder / f"sentiment_{test}.png")
        if not quick:
            alone = fitted(False).predict(None, base=logits)
            named["post-StoNet, logits alone"] = calibrators.probabilities_of(alone)
        return calibrators.score_table(named, labels)

    cases = [{"model": "made up" if quick else arguments.model, "test": name} for name in TESTED]
    table = harness.run_cases(folder / "sentiment.csv", cases, run)
    print(table.drop(columns="model").to_string(index=False, float_format="{:.4f}".format))


def _made_up(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(300, 4))
    logits = features[:, :2]
    return features, 3 * logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


if __name__ == "__main__":
    main()
