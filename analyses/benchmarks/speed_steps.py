"""Our inner loops beside their baselines. Rivals take turns, and the best time counts."""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import pp_stonet as ps
from analyses import harness
from analyses.peers.selection import lassonet_for
from analyses.simulated import simulate
from pp_stonet.encoding.preparation import prepare
from pp_stonet.runtime.compiled import Compiled
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.request import Request
from pp_stonet.train import loop
from pp_stonet.train.base import Job
from pp_stonet.train.impute import LEAPFROG_STEPS

# The layers' sizes, the rows in a batch, and the steps that are timed.
NETWORKS = {
    "20-32-16-1": ((20, 32, 16, 1), 100, 3000),
    "20-500-100-1": ((20, 500, 100, 1), 100, 300),
    "54-1000-500-1": ((54, 1000, 500, 1), 200, 100),
}
# One at the latents, one for each leapfrog step, and one for the weights.
_PASSES = LEAPFROG_STEPS + 2


def best_times(jobs: dict[str, Callable[[], Any]], turns: int = 3) -> dict[str, float]:
    """Seconds on the clock. A further turn comes first, and compiles."""
    times = np.empty((turns + 1, len(jobs)))
    for turn in times:
        for k, job in enumerate(jobs.values()):
            start = time.perf_counter()
            jax.block_until_ready(job())
            turn[k] = time.perf_counter() - start
    return dict(zip(jobs, times[1:].min(axis=0), strict=True))


def steps(quick: bool, network: str) -> dict[str, float]:
    """Microseconds for one step of a single run, with all that the trainer does around it."""
    sizes, batch, count = NETWORKS[network]
    count = 100 if quick else count
    model = {"family": "gaussian", "hidden": sizes[1:-1], "prior": "laplace", "noise": 0.001}
    table = simulate(9, 0, 1000, sizes[0])[0]
    description, data = specify(Request(data=table, target="y", **model))
    rows, one = data.rows, [Job(0.001, np.arange(1000), (0,))]
    sghmc = ps.trainers.SGHMC(batch=batch, epochs=count * batch // 1000)
    hmc = ps.trainers.HMC(batch=batch, steps=count)
    program = description.program(rows)
    plan = loop.Plan(program.row_sites, None, count, batch, hmc.rate)
    rng = np.random.default_rng(0)
    layers = [
        (rng.normal(0, a**-0.5, (a, b)).astype("f4"), np.zeros(b, "f4"))
        for a, b in zip(sizes, sizes[1:], strict=False)
    ]
    index = rng.integers(1000, size=(count, batch))
    jobs = {
        "sghmc": partial(sghmc.descend, program, rows, one, None),
        "hmc": partial(loop.train, program, rows, one, plan, None),
        "adam": partial(Compiled(_adam, 0), layers, rows["X"], rows["y"], index),
        "normals": partial(Compiled(_normals, 2), count, (batch, sum(sizes[1:-1]))),
    }
    if find_spec("torch"):
        from analyses.peers.torch_sghmc import StoNet

        jobs["torch"] = lambda: StoNet(sizes).train(rows["X"], rows["y"], count, batch)
    found = {name: 1e6 * t / count for name, t in best_times(jobs, 1 if quick else 2).items()}
    return found | {
        "torch_over_sghmc": found.get("torch", np.nan) / found["sghmc"],
        "hmc_over_limit": found["hmc"] / (_PASSES * found["adam"] + found["normals"]),
        "hmc_over_allowance": found["hmc"] / (1.5 * _PASSES * found["adam"] + found["normals"]),
    }


def path(quick: bool, model: int) -> dict[str, float]:
    """Seconds for a default path on one of the paper's models, ours and LassoNet's."""
    table = simulate(model, 0)[0]
    options = {"hidden": (4,), "penalties": [0.01]} if quick else {}
    start = time.perf_counter()
    ps.path(table, "y", progress=False, **options)
    found = {"first_call": time.perf_counter() - start}
    found |= best_times(
        {"ours": lambda: ps.path(table, "y", progress=False, **options).gradient.shape}, 1
    )
    if find_spec("lassonet") and not quick:
        import torch

        data, threads = prepare(table, "y"), torch.get_num_threads()
        peer = lassonet_for(data, 0).set_params(lambda_start="auto", path_multiplier=1.02)
        torch.set_num_threads(threads)
        start = time.perf_counter()
        found["lassonet_points"] = len(peer.path(data.X, data.y))
        found["lassonet"] = time.perf_counter() - start
    return found | {"lassonet_over_ours": found.get("lassonet", np.nan) / found["ours"]}


def pruned(quick: bool, width: int) -> dict[str, float]:
    """Seconds for Eve's law on 20,000 rows, from a wide network and from a narrow one."""
    table = simulate(8, 0, 1000 if quick else 20_000)[0]
    options = {"penalty": 0.01, "chains": 1, "draws": 0, "progress": False}
    fits = {
        name: ps.fit(table[:500], "y", hidden=(units,), family="gaussian", **options)
        for name, units in {"wide": width, "narrow": harness.QUICK_FIT["hidden"][0]}.items()
    }
    found = best_times(
        {k: lambda fit=fit: len(fit.predict(table, method="eve")) for k, fit in fits.items()}
    )
    units = {f"{k}_units_left": fit.edges().query("layer == 2").shape[0] for k, fit in fits.items()}
    return found | units | {"wide_over_narrow": found["wide"] / found["narrow"]}


def _adam(layers: Any, X: jax.Array, y: jax.Array, index: jax.Array) -> Any:
    """The limit: Adam on the same network, with no latents and no penalty."""
    optimiser = optax.adam(0.001)

    def loss(layers: Any, rows: jax.Array) -> jax.Array:
        value = X[rows]
        for depth, (weight, bias) in enumerate(layers):
            value = (jnp.tanh(value) if depth else value) @ weight + bias
        return jnp.mean((value[:, 0] - y[rows]) ** 2)

    def step(state: Any, rows: jax.Array) -> Any:
        update, moments = optimiser.update(jax.grad(loss)(state[0], rows), state[1])
        return (optax.apply_updates(state[0], update), moments), None

    return jax.lax.scan(step, (layers, optimiser.init(layers)), index)[0]


def _normals(count: int, shape: tuple[int, int]) -> jax.Array:
    def add(total: jax.Array, key: jax.Array) -> Any:
        return total + jax.random.normal(key, shape), None

    return jax.lax.scan(add, jnp.zeros(shape), jax.random.split(jax.random.key(0), count))[0]
