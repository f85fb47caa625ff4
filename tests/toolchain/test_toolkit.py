"""The finder, on made-up installations. tests/cli/test_install.py runs real ones."""

import os
import sys
from pathlib import Path

import pytest

from ado.doctor import examine
from ado.system.errors import InputError
from ado.toolchain import toolkit

CACHED = (toolkit.find_toolkit, toolkit.cupy_wheels, toolkit.release_of)


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site")])
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(toolkit, "_USUAL_PLACES", ())
    monkeypatch.setattr(toolkit, "driver_major", lambda: None)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    for function in CACHED:
        function.cache_clear()
    yield
    for function in CACHED:
        function.cache_clear()


def write(path, text=""):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def program(path, release):
    write(path, f"#!/bin/sh\necho 'Cuda compilation tools, release 0, V{release}'").chmod(0o755)
    return Path(path).absolute()


def wheel(name, version, *files):
    write(f"site/{name.replace('-', '_')}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}")
    for file in files:
        write(f"site/{file}")


def cuda_12_wheels():
    wheel("nvidia-cuda-nvrtc-cu12", "12.4.127", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    wheel("nvidia-cuda-runtime-cu12", "12.4.127", "nvidia/cuda_runtime/include/cuda_fp16.h")
    program("site/nvidia/cuda_nvcc/bin/ptxas", "12.9.86")


def pytorchs_cuda_13_wheels(release="13.0.88"):
    wheel("nvidia-cuda-nvrtc", release, "nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cu13/include/cuda_fp16.h")


def cuda_13_toolkit(monkeypatch):
    write("cuda/include/cuda_runtime_api.h", "#define CUDART_VERSION  13000")
    for header in ("cuda_fp16.h", "crt/mma.h", "cccl/cuda/std/version", "nv/target"):
        write(f"cuda/include/{header}")
    program("cuda/bin/ptxas", "13.0.88")
    monkeypatch.setenv("PATH", str(program("cuda/bin/nvcc", "13.0.88").parent))


@pytest.mark.parametrize(
    ("cupy", "driver", "release", "ptxas"),
    [
        (12, None, "12.4.127", "12.9.86"),
        (12, 13, "12.4.127", "12.9.86"),
        (13, 13, "13.0.88", "13.0.88"),
        (13, None, "13.0.88", "13.0.88"),
        (13, 12, "12.4.127", "12.9.86"),
    ],
)
def test_the_driver_chooses_among_nvrtcs_and_then_cupy(monkeypatch, cupy, driver, release, ptxas):
    cuda_12_wheels(), pytorchs_cuda_13_wheels(), cuda_13_toolkit(monkeypatch)
    wheel(f"cupy-cuda{cupy}x", "14.2.0", "cupy/__init__.py")
    monkeypatch.setattr(toolkit, "driver_major", lambda: driver)
    found = toolkit.find_toolkit()
    assert (found.release, toolkit.release_of(found.ptxas)) == (release, ptxas)
    assert all(("cuda_runtime" in folder.parts) == (found.major == 12) for folder in found.include_dirs)
    assert toolkit.cupy_wheels() == {f"cupy-cuda{cupy}x": "14.2.0"}


def test_a_toolkit_completes_the_wheels_of_its_version(monkeypatch, tmp_path):
    pytorchs_cuda_13_wheels(), cuda_13_toolkit(monkeypatch)
    found = toolkit.find_toolkit()
    folders = ["site/nvidia/cu13/include", "cuda/include", "cuda/include/cccl"]
    assert found.include_dirs == [tmp_path / folder for folder in folders]
    assert found.lacking == []
    before = found.fingerprint()
    write("cuda/include/crt/mma.h", "// upgraded")
    assert found.fingerprint() != before


def test_a_ptxas_that_is_older_than_nvrtc_is_not_taken(monkeypatch):
    pytorchs_cuda_13_wheels("13.2.86"), cuda_13_toolkit(monkeypatch)
    assert toolkit.find_toolkit().lacking == ["ptxas"]


@pytest.mark.parametrize(
    ("variable", "folder"),
    [("CUDA_HOME", "lib64"), ("CUDA_PATH", "extras/CUPTI/lib64"), ("CONDA_PREFIX", "targets/sbsa-linux/lib")],
)
def test_cupti_is_of_the_version_asked_for(monkeypatch, variable, folder):
    older = write("site/nvidia/cuda_cupti/lib/libcupti.so.12")
    assert toolkit.cupti_library(13) is None
    newer = write(f"root/{folder}/libcupti.so.13")
    monkeypatch.setenv(variable, "root")
    assert (toolkit.cupti_library(12), toolkit.cupti_library(13)) == (older, newer)


def test_a_toolkits_nvrtc_is_named_by_its_file(monkeypatch):
    write("cuda/lib64/libnvrtc.so.12.6.85").with_name("libnvrtc.so.12").symlink_to("libnvrtc.so.12.6.85")
    monkeypatch.setenv("CUDA_HOME", "cuda")
    assert (toolkit.find_toolkit().release, toolkit.find_toolkit().wheel) == ("12.6.85", None)


def test_the_nvcc_on_path_is_taken_unless_the_driver_is_too_old(monkeypatch):
    cuda_12_wheels()
    newer, older = program("path/nvcc", "13.0.88"), program("cuda/bin/nvcc", "12.6.85")
    monkeypatch.setenv("CUDA_HOME", "cuda")
    assert toolkit.find_nvcc() == newer
    monkeypatch.setattr(toolkit, "driver_major", lambda: 12)
    assert toolkit.find_nvcc() == older


def test_a_wrapper_on_path_comes_before_the_toolkits_own_ncu(monkeypatch):
    wrapper, own = program("path/ncu", "1"), program("cuda/bin/ncu", "1")
    inner = [program(f"cuda/nsight-compute-2025.{minor}/ncu", "1") for minor in (10, 9)]
    monkeypatch.setenv("PATH", os.pathsep.join([str(wrapper.parent), str(own.parent)]))
    monkeypatch.setenv("CUDA_HOME", "cuda")
    assert toolkit.programs("ncu") == [wrapper, own, *inner]


def test_an_nvrtc_that_is_missing_or_too_new_for_the_driver_is_named(monkeypatch):
    with pytest.raises(InputError, match="needs NVRTC, which was not found"):
        toolkit.find_toolkit()
    pytorchs_cuda_13_wheels()
    monkeypatch.setattr(toolkit, "driver_major", lambda: 12)
    with pytest.raises(InputError, match=r"driver runs CUDA 12 at most, and NVRTC is 13\.0\.88"):
        toolkit.load_for_cupy()


def test_doctor_names_two_cupys(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for major in (12, 13):
        wheel(f"cupy-cuda{major}x", "14.2.0", "cupy/__init__.py")
    (check,) = (check for check in examine() if check.name == "cupy")
    assert check.status == "broken" and "cupy-cuda12x 14.2.0 and cupy-cuda13x 14.2.0" in check.detail
