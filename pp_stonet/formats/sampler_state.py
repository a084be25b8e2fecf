"""Rename the arrays of the chains' last state, from format 2 to format 3. No value changes.

An array's name is its path in the kernel's state, joined by dots. Each table below maps a path of
format 2 to today's, and with it all paths under it. Paths that it leaves out stay as they are.
"""

from collections.abc import Collection, Mapping

_HMC = {
    "i": "warmup.i",
    "num_warmup": "warmup.num_warmup",
    "position": "kernel.position",
    "momentum": "kernel.momentum",
    "step_size": "adaptation.step_size",
    "moments.gradient": "adaptation.moments.squared_gradient",
    "moments.scale": "adaptation.moments.squared_scale",
    "centre": "adaptation.centre",
    "potential_energy": "stats.potential_energy",
    "energy": "stats.energy",
    "accept_prob": "stats.accept_prob",
    "num_steps": "stats.num_steps",
    "diverging": "stats.diverging",
}
_INNER_HMC = _HMC | {"z": "z", "rng_key": "rng_key"}
_HMC_WITH_ROW_LATENTS = {
    "step_size": "row_adaptation.step_size",
    "mass": "row_adaptation.mass",
    "accept_prob": "row_accept_prob",
    "following.variance": "interweaving.noise_variance",
    **{f"shared.{old}": f"global_chain.{new}" for old, new in _INNER_HMC.items()},
    **{f"following.shared.{old}": f"interweaving.chain.{new}" for old, new in _INNER_HMC.items()},
}
_LANGEVIN = {
    "i": "warmup.i",
    "num_warmup": "warmup.num_warmup",
    "motion.position": "kernel.position",
    "motion.momentum": "kernel.momentum",
    "motion.square": "preconditioner.mean_square",
    "products": "preconditioner.products",
    "basis": "preconditioner.basis",
    "anchor": "checkpoint.position",
    "potential_energy": "checkpoint.potential_energy",
    "energy_spread": "checkpoint.energy_spread",
    "temperature": "stats.temperature",
    "step_size": "stats.step_size",
}


def can_go_on(sampler: str, shapes: Mapping[str, tuple[int, ...]], rows: int) -> bool:
    """Whether the state means what it did, given the shapes of the model's sites.

    On up to 512 rows, format 3 whitens a skip path with an output layer of 81 to 160 regressors.
    The chains of such a fit must warm up again, from their last draws.
    """
    for name in (name for name in shapes if name.endswith("_wskip")):
        stem = name.removesuffix("skip")
        depth = sum(f"{stem}{layer}" in shapes for layer in range(len(shapes)))
        regressors = shapes[name][0] + shapes[f"{stem}{depth}"][0]
        if sampler == "hmc" and rows <= 512 and 80 < regressors <= 160:
            return False
    return True


def new_names(sampler: str, names: Collection[str]) -> dict[str, str]:
    """Today's name for each of format 2. Those of NUTS, or of a user's kernel, stay."""
    if sampler == "hmc":
        paths = _HMC_WITH_ROW_LATENTS if "shared.i" in names else _HMC
    elif sampler == "langevin":
        paths = _LANGEVIN
    else:
        paths = {}
    return {name: _renamed(name, paths) for name in names}


def _renamed(name: str, paths: dict[str, str]) -> str:
    for old, new in paths.items():
        if name == old or name.startswith(f"{old}."):
            return new + name.removeprefix(old)
    return name
