import numpy as np
import numpyro
import numpyro.distributions as dist

from pp_stonet.model.tracing import build_program
from pp_stonet.posterior import chains
from pp_stonet.train.options import Options


def model(y=None):
    mean = numpyro.sample("mean", dist.Normal())
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Normal(mean), obs=y)


def test_superchains_start_from_dense_and_sparse_estimates_alike(monkeypatch):
    rows, starts = {"y": np.zeros(4, "f")}, []

    def recorded(program, estimate, *_):
        starts.append(float(estimate["mean"]))
        return estimate

    monkeypatch.setattr(chains, "chain_start", recorded)
    alternating = {"mean": np.arange(16, dtype="f") % 2}
    options = Options(chains=16, draws=10, progress=False)
    next(chains.sample_chains(build_program(model, rows, {}, "y"), rows, alternating, options))
    assert starts == [0, 1, 0, 1]
