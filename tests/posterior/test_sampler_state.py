"""Chains that release 2 saved go on from their last state, once its arrays are renamed."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import pp_stonet as ps
from pp_stonet.formats.sampler_state import sampler_state_from_2
from pp_stonet.posterior.chains import Chains, extend_chains
from pp_stonet.results.fit import model_of

SAVED = Path(__file__).parents[1] / "results" / "saved"
# The log density of each chain's next draw, when release 2 extended the fit.
NEXT_LP = {
    "formula": [-87.8760, -79.8018],
    "treatment": [-88.2381, -100.3547],
    "uncertain": [-182.7695, -187.2874],
    "large_table": [-17946.47, -17960.65],
}


def saved_group(name, group):
    """The arrays as they are in the file, whatever loading would make of them."""
    with xr.open_dataset(SAVED / f"{name}_2.nc", group=group, engine="h5netcdf") as dataset:
        return {key: array.values for key, array in dataset.data_vars.items()}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")  # the chains are too short to be trusted
@pytest.mark.parametrize("name", [name for name in NEXT_LP if (SAVED / f"{name}_2.nc").exists()])
def test_the_chains_take_the_draw_that_release_2_would_have_taken(name):
    fitted = model_of(ps.load(SAVED / f"{name}_2.nc"))
    figures = fitted.record.diagnostics
    chains = Chains(
        draws=saved_group(name, "unconstrained_posterior"),
        stats=saved_group(name, "sample_stats"),
        sampler=figures["sampler"],
        restarts=0,
        failed=0,
        warmup=figures["warmup"],
        state=sampler_state_from_2(figures["sampler"], saved_group(name, "sampler_state")),
    )
    longer = extend_chains(fitted.program, fitted.rows, chains, draws=1, seed=0, progress=False)
    assert longer.state.keys() == chains.state.keys()
    np.testing.assert_allclose(longer.stats["lp"][:, -1], NEXT_LP[name], rtol=1e-5, atol=0.01)


def test_only_whole_parts_of_a_path_are_renamed_and_never_a_site():
    names = {
        "shared.i": "global_chain.warmup.i",
        "shared.z.energy": "global_chain.z.energy",
        "z.step_size": "z.step_size",
        "mass.i": "row_adaptation.mass.i",
        "following.shared.centre": "interweaving.chain.adaptation.centre",
        "following.variance": "interweaving.noise_variance",
    }
    state = {name: np.full(2, number) for number, name in enumerate(names)}
    renamed = sampler_state_from_2("hmc", state)
    assert list(renamed) == list(names.values())
    assert all(renamed[new] is state[old] for old, new in names.items())


def test_other_kernels_keep_their_names():
    state = {"i": np.zeros(2), "energy": np.ones(2)}
    assert sampler_state_from_2("nuts", state).keys() == state.keys()
