"""Plain NumPyro: NUTS on a Bayesian network with one tanh layer and normal priors."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, Predictive

from analyses.peers.mixtures import mixture_intervals

UNITS = 16
# Short chains and shallow trees, since every gradient reads all the rows.
CHAINS, WARMUP, DRAWS, TREE_DEPTH = 2, 150, 150, 7


def model(X, y=None):
    def normal(name, *shape):
        return numpyro.sample(name, dist.Normal().expand(shape).to_event())

    inputs = X.shape[1]
    hidden = jnp.tanh(X @ normal("w1", inputs, UNITS) / inputs**0.5 + normal("b1", UNITS))
    mean = numpyro.deterministic("mean", hidden @ normal("w2", UNITS) + normal("b2"))
    numpyro.sample("y", dist.Normal(mean, numpyro.sample("sigma", dist.HalfNormal())), obs=y)


class BayesianNetwork:
    def __init__(self, X, y, level, seed):
        self.level, self.seed = level, seed
        mcmc = MCMC(
            NUTS(model, max_tree_depth=TREE_DEPTH),
            num_warmup=WARMUP,
            num_samples=DRAWS,
            num_chains=CHAINS,
            chain_method="sequential",
            progress_bar=False,
        )
        mcmc.run(jax.random.key(seed), X, y)
        self.draws = jax.device_get(mcmc.get_samples())
        del self.draws["mean"]

    def normals(self, X):
        predictive = Predictive(model, self.draws, return_sites=["mean"], parallel=True)
        means = np.asarray(predictive(jax.random.key(self.seed), X)["mean"], float)
        return means, np.broadcast_to(self.draws["sigma"][:, None], means.shape)

    def intervals(self, X):
        return mixture_intervals(*self.normals(X), self.level)
