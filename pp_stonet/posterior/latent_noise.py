"""A change of variables that all but integrates a block's latent noise out.

Given its noisy layers a network's weights can hardly move, though the data may say little of them.
To first order a row's output is f + g'z in its noise z. With the log likelihood expanded to a slope
s and a curvature c at f, and with k = 1 / sqrt(1 + c g'g), the posterior of z is that of

    z = zeta + g (s k^2 - c k^2 / (1 + k) g'zeta)

for a standard normal zeta. The global sites move with zeta fixed in place of z, so that z follows
them. The Jacobian is k. As in `output_layer.py`, the approximation decides only how well they mix.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.model.program import Program
from pp_stonet.posterior import output_layer
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import Values


def following_sites(program: Program) -> list[str]:
    """The layers' noise, if it reaches the response through one output that is whitened."""
    whitened = any(site.role == "bias" for site in output_layer.replaced_sites(program))
    if not whitened or program.blocks[0].outputs > 1 or program.two_parts:
        return []
    return [site.name for site in program.live_sites if site.role == "latent"]


class Linearised(NamedTuple):
    """Each is (row, 1), but for g, which is (row, unit) by site."""

    g: Values
    slope: Array
    curvature: Array

    @classmethod
    def at(cls, target: Target, centre: Array, z: Values) -> "Linearised":
        """`target` holds the noise at 0, and `centre` is as in `output_layer.restore`."""
        program = target.program

        def output(noise: Values) -> Array:
            return output_layer.output_of(program, target.run(z | noise)).sum()

        g = jax.grad(output)({name: target.latents[name] for name in following_sites(program)})
        called = target.run(z).passes[program.blocks[0].name]
        curvature, slope = output_layer.expansion(target._replace(variance=0.0), centre, z, called)
        return cls(g, slope, curvature)

    @property
    def variance(self) -> Array:
        """Of the output, from the noise."""
        return self._along(self.g)

    @property
    def k(self) -> Array:
        return jax.lax.rsqrt(1 + self.curvature * self.variance)

    def noise(self, zeta: Values) -> tuple[Values, Array]:
        """z, and each row's log Jacobian."""
        k = self.k
        shift = k**2 * (self.slope - self.curvature / (1 + k) * self._along(zeta))
        return self._moved(zeta, shift), jnp.log(k[:, 0])

    def zeta(self, noise: Values) -> Values:
        k = self.k
        centred = self._moved(noise, -self.slope * k**2)
        return self._moved(centred, self.curvature * k / (1 + k) * self._along(centred))

    def _along(self, x: Values) -> Array:
        return jnp.stack([(own * x[name]).sum(axis=1) for name, own in self.g.items()]).sum(0)[
            :, None
        ]

    def _moved(self, x: Values, shift: Array) -> Values:
        return {name: x[name] + shift * own for name, own in self.g.items()}
