"""The names under which the chains' last state of format 2 is read."""

from pp_stonet.formats.sampler_state import new_names


def test_only_whole_parts_of_a_path_are_renamed_and_never_a_site():
    names = {
        "shared.i": "global_chain.warmup.i",
        "shared.z.energy": "global_chain.z.energy",
        "z.step_size": "z.step_size",
        "mass.i": "row_adaptation.mass.i",
        "following.shared.centre": "interweaving.chain.adaptation.centre",
        "following.variance": "interweaving.noise_variance",
    }
    assert new_names("hmc", names.keys()) == names


def test_other_kernels_keep_their_names():
    assert new_names("nuts", ["i", "energy"]) == {"i": "i", "energy": "energy"}
