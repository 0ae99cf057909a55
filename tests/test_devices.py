"""What can be known of the GPU's path without a GPU."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from napari_uqrecon.inference.devices import reduced_precision
from napari_uqrecon.io.errors import is_lack_of_memory
from napari_uqrecon.networks.layers import standardised
from scans import make_kspace, write_scan


def test_the_whole_path_stays_on_the_device_in_the_checked_type_and_comes_back_in_one_piece(tmp_path):
    scan = write_scan(tmp_path / "a.h5", make_kspace((3, 12, 64, 64)))
    program = [sys.executable, Path(__file__).with_name("fake_cuda.py"), scan]
    methods = json.loads(subprocess.run(program, check=True, stdout=subprocess.PIPE).stdout)
    assert len(methods) == 3
    for found in methods:
        assert found["convolved"] == ["torch.bfloat16"]
        for n_slices, sizes in found["transfers"].items():
            (images,) = [size for size in sizes if size >= 64 * 64]
            assert images >= int(n_slices) * found["n_maps"] * 64 * 64


def test_the_gpus_normalisation_is_instance_norm():
    features = torch.randn(2, 5, 9, 7, generator=torch.Generator().manual_seed(0)) * 3 + 10
    torch.testing.assert_close(standardised(features), torch.nn.functional.instance_norm(features))


def test_float32_is_not_rounded_to_tf32_and_the_users_setting_comes_back():
    with reduced_precision(torch.device("cpu"), False):
        with reduced_precision(torch.device("cpu"), False):
            pass
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("text", ["MPS backend out of memory (MPS allocated: 8 GB)", "cuFFT error: CUFFT_ALLOC_FAILED"])
def test_a_plain_error_can_be_a_lack_of_memory(text):
    assert (is_lack_of_memory(RuntimeError(text)), is_lack_of_memory(RuntimeError("shapes differ"))) == (True, False)
