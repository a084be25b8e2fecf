"""Small fits for test_devices.py: `on_devices.py FILE DEVICES [PORT PROCESS]`."""

import sys
import warnings

import jax
import numpy as np

import pp_stonet as ps
import pp_stonet.api.fit
from pp_stonet.runtime import loops

file, devices, *distributed = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", int(devices))
if distributed:
    address = f"127.0.0.1:{distributed[0]}"
    jax.distributed.initialize(address, 2, int(distributed[1]), coordinator_bind_address=address)

messages, lower = [], loops._lower


def noting_messages(*arguments):
    lowered = lower(*arguments)
    messages.append("all-reduce" in lowered.code.executable().as_text())
    return lowered


loops._lower = noting_messages
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
y = 2 * X[:, 0] - X[:, 1] + rng.normal(size=300)
warnings.simplefilter("ignore")
trainer = ps.trainers.HMC(steps=200)
options = {"hidden": (2,), "family": "gaussian", "penalty": 0.002, "chains": 2, "draws": 20}
fit = ps.fit(X, y, trainer=trainer, sampler="langevin", progress=False, **options)
options |= {"hidden": (), "penalty": 0.0, "draws": 200, "trainer": trainer, "progress": False}
summed = messages.copy()
refusal, exact = "", {}
if distributed:
    shard = slice(int(distributed[1]), 200, 2)
    try:
        ps.fit(X[shard], y[shard], **options)
    except ValueError as error:
        refusal = str(error)
else:
    # These send messages at every leapfrog step, and between processes each takes milliseconds.
    for sampler in ("nuts", "hmc"):
        own = ps.fit(X[:100], y[:100], sampler=sampler, **options)
        exact[sampler] = own.predict_draws(X[:20], of="mean")
np.savez(
    file,
    estimate=fit.to_arviz()["sparse_estimates"]["f_w1"].values,
    mean=fit.predict_draws(X[:20], of="mean").values,
    summed_over_devices=summed,
    refusal=refusal,
    **exact,
)
