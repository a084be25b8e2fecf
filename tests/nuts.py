"""NumPyro's NUTS, as an independent truth."""

import jax
from numpyro.infer import MCMC, NUTS


def nuts_draws(model, arguments, warmup, draws, **options):
    """One chain (1, draw, ...) of each site. In one piece it compiles several times faster."""

    @jax.jit
    def run(key):
        kernel = NUTS(model, **options)
        mcmc = MCMC(kernel, num_warmup=warmup, num_samples=draws, progress_bar=False)
        mcmc.run(key, **arguments)
        return mcmc.get_samples(group_by_chain=True)

    return jax.device_get(run(jax.random.key(0)))
