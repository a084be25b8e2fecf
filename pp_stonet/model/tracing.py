"""Turn a model function into a `Program`, refusing models that our algorithms would get wrong."""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import Unit, biject_to, constraints
from numpyro.util import is_prng_key

from pp_stonet.model.distributions import from_standard, innermost
from pp_stonet.model.program import HANDLERS, NUMBERS, Program, Recorder, Site, log_density
from pp_stonet.model.shared_scales import SharedScales
from pp_stonet.model.sites import UNBOUNDED
from pp_stonet.runtime.compiled import require_own_process
from pp_stonet.runtime.rows import Rows, count_rows, without_weights

# Two batch sizes: a site whose first axis follows them belongs to the rows.
_PROBES = (2, 3)
_FEW_ROWS = 512


def build_program(
    model: Callable[..., Any], rows: Rows, fixed: Mapping[str, Any], target: str
) -> Program:
    """Find the sites and blocks of `model`, by tracing it on two small batches."""
    require_own_process()
    (small, small_derived, *_), (large, derived, recorder, computation) = (
        _shapes(model, without_weights(rows), fixed, size) for size in _PROBES
    )
    if f"{target}_observed" in large and f"{target}_unobserved" in large:
        raise ValueError(
            f"{target!r} has an obs_mask, which makes a latent variable of every response. Mask "
            f"its distribution instead: numpyro.sample({target!r}, fn.mask(known), obs={target}), "
            "with known among the rows and True by default."
        )
    if target not in large or not large[target]["observed"]:
        observed = [name for name, site in large.items() if site["observed"]]
        raise ValueError(
            f"target={target!r} is not an observed site of the model (those are {observed}). "
            f"Write numpyro.sample({target!r}, ..., obs={target})."
        )
    blocks = tuple(run.net.layout for run in recorder.passes.values())
    if small.keys() != large.keys():
        raise ValueError("The model's sites change with the rows. Put the rows in one plate.")
    sites, scopes = [], {path.weight: block.scope for block in blocks for path in block.paths}
    for name, site in large.items():
        shape, other = site["shape"], small[name]["shape"]
        per_row = shape != other
        if per_row and ((other[0], shape[0]) != _PROBES or shape[1:] != other[1:]):
            raise ValueError(
                f"Site {name!r} has shape {shape} on {_PROBES[1]} rows. "
                "Make the row its first axis, and give it no other axis that grows with the rows."
            )
        if site["observed"] and not per_row:
            raise ValueError(
                f"Observed site {name!r} has no row axis. Give it one value for each row."
            )
        if not site["observed"]:
            own = shape[1:] if per_row else shape
            scope = scopes.get(name, "")
            site["factors"] = tuple(x._replace(site=scope + x.site) for x in site["factors"])
            traits = "role", "held", "positive", "separable", "factors", "most", "standard"
            described = {trait: site[trait] for trait in (*traits, "replaceable", "shares")}
            sites.append(Site(name, own, per_row, **described))
    fingerprint = _fingerprint({**fixed, NUMBERS: None}), computation
    shared = tuple(name for name, shape in derived.items() if shape == small_derived[name])
    by_row = (
        *(name for name, shape in derived.items() if name not in shared and shape[0] == _PROBES[1]),
        *(site.name for site in sites if site.per_row and site.role is None),
        *(
            n
            for n, site in large.items()
            if site["observed"] and not site["factor"] and n != target
        ),
    )
    linear = tuple((k, x.output) for k, x in recorder.linear.items() if x.output is not None)
    return Program(
        model=model,
        fixed=dict(fixed),
        fingerprint=fingerprint,
        target=target,
        sites=tuple(sites),
        blocks=blocks,
        derived=shared,
        by_row=by_row,
        called_once=recorder.calls == len(blocks),
        linear=linear,
        two_parts=large[target]["gated"],
        columns=recorder.total.shape[1] if linear else 0,
        totals_first_block=recorder.totals_first_block,
        few_rows=count_rows(rows) <= _FEW_ROWS,
        digest=_fingerprint(fixed.get(NUMBERS)),
    )


def _shapes(
    model: Callable[..., Any], rows: Rows, fixed: Mapping[str, Any], size: int
) -> tuple[dict[str, dict[str, Any]], dict[str, Any], Recorder, Hashable]:
    """The sample sites, the deterministic ones' shapes, the blocks, and the computation's digest.

    The digest changes when a global that the model reads does, so stale code is never reused.
    """
    found: dict[str, dict[str, Any]] = {}
    derived: dict[str, tuple[int, ...]] = {}
    recorder = Recorder()

    def describe(batch: Rows, numbers: Rows) -> list[Any]:
        feasible = handlers.substitute(substitute_fn=_feasible)
        with HANDLERS, handlers.trace() as trace, handlers.seed(rng_seed=0), feasible, recorder:
            model(**batch, **{**fixed, **numbers})
        for name, site in trace.items():
            if site["type"] == "param":
                raise ValueError(f"{name!r} is a numpyro.param. Give it a prior with sample().")
            if site["type"] == "deterministic":
                derived[name] = jnp.shape(site["value"])
            if site["type"] != "sample":
                continue
            if site["is_observed"]:
                shape = jnp.shape(site["fn"].log_prob(site["value"]))
            elif site["fn"].support.is_discrete:
                raise ValueError(
                    f"Site {name!r} is a discrete latent variable, which HMC cannot sample. "
                    "Sum it out, for example with dist.MixtureSameFamily."
                )
            else:
                shape = jnp.shape(biject_to(site["fn"].support).inv(site["value"]))
            found[name] = {
                "shape": shape,
                "observed": site["is_observed"],
                "factor": isinstance(site["fn"], Unit),
                "gated": hasattr(site["fn"], "gate"),
                "separable": len(innermost(site["fn"]).event_shape) < len(site["fn"].shape()),
                "role": site["infer"].get("stonet"),
                "held": site["infer"].get("hold") is not None,
                "factors": site["infer"].get("factors", ()),
                "most": site["infer"].get("most", UNBOUNDED),
                "replaceable": site["infer"].get("replaceable", True),
                "standard": not site["is_observed"] and _is_standard(site["fn"], shape),
                "shares": isinstance(site["fn"], SharedScales),
                "positive": _is_positive(site["fn"].support),
            }
        return [log_density(site) for site in trace.values() if site["type"] == "sample"]

    batch = {name: value[[0] * size] for name, value in rows.items()}
    traced = jax.make_jaxpr(describe)(batch, {k: x for k, x in fixed.items() if k == NUMBERS})
    constants = [np.asarray(value) for value in traced.consts if not is_prng_key(value)]
    digest = hashlib.sha256(str(traced.jaxpr).encode()).hexdigest(), _fingerprint(constants)
    return found, derived, recorder, digest


def _is_standard(fn: Any, shape: tuple[int, ...]) -> bool:
    return shape[:1] in [(x,) for x in _PROBES] and from_standard(fn, jnp.zeros(shape)) is not None


def _is_positive(support: Any) -> bool:
    base = getattr(support, "base_constraint", support)
    return isinstance(base, type(constraints.positive) | type(constraints.nonnegative))


def _feasible(site: dict[str, Any]) -> Any:
    """A point in a latent site's support, which an improper prior could not draw."""
    if site["type"] != "sample" or site["is_observed"] or site["fn"].support.is_discrete:
        return None
    transform = biject_to(site["fn"].support)
    shape = site["kwargs"]["sample_shape"] + transform.inverse_shape(site["fn"].shape())
    return transform(jnp.zeros(shape))


def _fingerprint(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return tuple((key, _fingerprint(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(_fingerprint(item) for item in value)
    if isinstance(value, np.ndarray | jax.Array):
        array = np.ascontiguousarray(value)
        return array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).hexdigest()
    if not isinstance(value, Hashable):
        raise TypeError(
            f"fixed holds a {type(value).__name__}. Pass numbers, texts, lists or NumPy arrays."
        )
    return value
