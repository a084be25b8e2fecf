"""A Metropolis step for the true values that groups have, where HMC cannot move them.

Each group's cells get a proposal from their prior, as in `cells.py`. A group's many rows would
reject any change in their predictor, so its effect moves too, by as much as cancels that change.
The shift is antisymmetric and does not depend on the effect. So the proposal is its own inverse,
with a Jacobian of 1, and is accepted by the ratio of the likelihood times the effect's prior.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.ops import segment_max, segment_min, segment_sum

from pp_stonet.model.cells import STEPPED
from pp_stonet.model.linear import Linear
from pp_stonet.model.program import Program, Run
from pp_stonet.model.true_inputs import OWNER, group_site
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import Values


def has_sites(program: Program) -> bool:
    """Whether groups have true values, stepped or not."""
    return any(site.name == group_site(0) for site in program.global_sites)


def stepped_sites(program: Program) -> list[str]:
    return [site.name for site in program.global_sites if site.role == STEPPED]


def moved(rng_key: Array, target: Target, site: str, z: Values) -> Values:
    """The site's new cells and the new group effects, given all sites `z`."""
    proposal_key, accept_key = jax.random.split(rng_key)
    owner, count = target.rows[OWNER.format(site)][:, 0], len(z[site])
    current = target.run(z)
    proposal = {site: current.prior(site).sample(proposal_key)}

    parts = [x for x in current.linear.values() if x.group is not None and x.output == 0]
    without_effects = z | {x.site: jnp.zeros_like(z[x.site]) for x in parts}
    before, after = target.run(without_effects), target.run(without_effects | proposal)
    owners, log_ratio, free = {site: jnp.arange(count)}, jnp.zeros(count), jnp.array(True)
    for part in sorted(parts, key=lambda x: len(z[x.site])):
        assert part.group is not None
        effects = z[part.site]
        least, most = (f(owner, part.group, len(effects)) for f in (segment_min, segment_max))
        nested = (least >= most).all()  # only then is an effect one group's alone
        shift = jnp.where(nested & free, _cancelling(part, before, after, len(effects)), 0)
        proposal[part.site], owners[part.site] = effects.at[:, 0].add(shift), jnp.maximum(most, 0)
        log_ratio += segment_sum(-shift * (effects[:, 0] + shift / 2), owners[part.site], count)
        free &= ~nested

    gain = target.run(z | proposal).log_likelihood - current.log_likelihood
    log_ratio += segment_sum(target.weight * gain, owner, count)
    accepted = jnp.log(jax.random.uniform(accept_key, (count,))) < log_ratio
    return {k: jnp.where(accepted[owners[k], None], x, z[k]) for k, x in proposal.items()}


def _cancelling(part: Linear, before: Run, after: Run, count: int) -> Array:
    """The change in each group's first effect that best cancels that of the mean's predictor."""
    assert part.group is not None
    design = (before.linear[part.site].design + after.linear[part.site].design)[:, 0] / 2
    squares = segment_sum(design**2, part.group, count)
    products = segment_sum(design * (before.total - after.total)[:, 0], part.group, count)
    return jnp.where(squares > 0, products / squares, 0)
