"""The time of a default post-StoNet on simulated features, imports and compilation included."""

import json
import time

import numpy as np

import pp_stonet as ps
from analyses import harness


def main(argv: list[str] | None = None) -> None:
    arguments = harness.parser_for(__doc__).parse_args(argv)
    rows, width = (200, 8) if arguments.quick else (5000, 768)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(rows, width))
    logits = features @ rng.normal(0, 6 / width**0.5, (width, 10))
    labels = (logits / 2 + rng.gumbel(size=logits.shape)).argmax(axis=1)
    start = time.perf_counter()
    ps.post_stonet(features, labels, base=logits, progress=False)
    text = json.dumps(
        {"rows": rows, "features": width, "seconds": round(time.perf_counter() - start)}
    )
    (harness.out_folder(arguments) / "post_speed.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
