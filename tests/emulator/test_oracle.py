"""The emulator gives the answers that a GPU gave."""

import json

import numpy as np
import pytest
from support.oracle import ANSWERS, CASES, digest, on_emulator, on_gpu

from ado.measure.cuda.query import has_nvidia_device


def assert_agree(name, ours, theirs):
    if tolerance := CASES[name].tolerance:
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())
    else:
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", CASES)
def test_the_emulator_gives_the_stored_answer(name):
    assert_agree(name, digest(name, on_emulator(name)), json.loads(ANSWERS.read_text())["answers"][name])


@pytest.mark.gpu
@pytest.mark.skipif(not has_nvidia_device(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("name", CASES)
def test_the_emulator_agrees_with_this_gpu(name):
    import cupy

    if cupy.cuda.Device().compute_capability != "90":
        pytest.skip("needs a Hopper GPU")
    ours = on_emulator(name)  # First, as it would find a wait that never ends.
    assert_agree(name, ours, on_gpu(name))
