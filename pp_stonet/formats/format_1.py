"""From format 1 to format 2: the layout of the JSON, and diagnostics that are not ArviZ's."""

from typing import Any

import xarray as xr

from pp_stonet.spec.fitted_model import OWN_GROUP, Record

_OF_THE_FAMILY = "pit_distance", "zeros_observed", "zeros_expected", "dispersion_ratio", "loo_ece"


def to_format_2(tree: xr.DataTree, about: dict[str, Any]) -> dict[str, Any]:
    saved, arguments, figures = about["codec"], about["fixed"], about["diagnostics"]
    if saved["kind"] == "table" and (repeated := arguments.pop("repeated")):
        arguments["value_effects"] = repeated
    if saved["kind"] == "model":
        saved |= {"model": None, "signature": tree[OWN_GROUP].dataset["signature"].values}
        del tree[OWN_GROUP]["signature"]
    for target in (saved["target"], *saved["target"].get("parts", ())):
        target["support"] = target.pop("reads", None)
    if "conformal" in tree.children and saved["kind"] == "table":
        tree["conformal"] = tree["conformal"].to_dataset().rename(rows_doubt="rows_extrapolation")
    if "chains" in figures:  # they stay as they were computed; those that were not are None
        new = "ess_tail_predictions", "mcse_predictions", "relative_efficiency", "high_pareto_k"
        figures |= dict.fromkeys((*new, "max_pareto_k", "constant", "converged", "warmup"))
        figures |= dict.fromkeys(("rhat_worst_tenth", "ess_worst_tenth", "max_rhat", "min_ess"))
        figures |= dict.fromkeys(("mcse_ends", "mcse_ends_worst_tenth", *_OF_THE_FAMILY))
    saved |= {name: about[name] for name in ("groups", "dims", "notes")}
    saved |= {"arguments": arguments, "grouped": figures["group_correlation"] is not None}
    return {"description": saved, **{name: about[name] for name in Record._fields}}
