from pathlib import Path

import pytest
from support import fake_gpu
from support.fake_gpu import A100, H100
from support.jobs import cuda_job

from ado.measure.cuda import query
from ado.measure.cuda.query import has_nvidia_device
from ado.model.resolve import resize
from ado.system.errors import InputError


def test_a_known_gpu_gets_its_published_roofs_and_its_own_memory(monkeypatch, cuda_runner):
    fake_gpu.install(monkeypatch, [A100])
    runner = cuda_runner()
    assert (runner.device.name, runner.device.tflops["fp32"]) == ("a100", 19.5)
    assert runner.device.memory_bytes == A100["totalGlobalMem"]
    assert runner.versions().items() >= {"cuda": "12.8", "driver": "570.86"}.items()
    assert runner.versions()["nvrtc"].replace(".", "").isdigit()


def test_an_unknown_gpu_is_described_from_what_it_reports(monkeypatch, cuda_runner):
    fake_gpu.install(monkeypatch, [H100])
    device = cuda_runner().device
    assert (device.name, device.gpu.arch, device.gpu.sms) == ("h100_nvl", "sm_90", 132)
    assert (device.gbps["dram"], device.gpu.pcie_gbps) == pytest.approx((2039, 31.5), rel=1e-3)


def test_a_gpu_newer_than_the_compiler_is_named(monkeypatch, cuda_runner):
    fake_gpu.install(monkeypatch, [A100 | {"major": 19}])
    with pytest.raises(InputError, match=r"cannot compile for sm_190; it knows .*sm_120"):
        cuda_runner().measure(cuda_job())


def test_a_device_or_index_that_is_not_there_is_refused(monkeypatch, cuda_runner):
    fake_gpu.install(monkeypatch, [A100])
    with pytest.raises(InputError, match=r"device=h100 is not this GPU.*runner=emulator"):
        cuda_runner(device="h100")
    with pytest.raises(InputError, match=r"runner\.gpu=1 is not among the visible GPUs: 0 \(NVIDIA A100"):
        cuda_runner(gpu=1)


def test_a_bad_size_is_refused_before_any_call(monkeypatch, cuda_runner):
    gpu = fake_gpu.install(monkeypatch, [A100 | {"totalGlobalMem": 1 << 30}])
    runner = cuda_runner()
    runner.admit(cuda_job())
    with pytest.raises(InputError, match=r"needs 2\.40 GB of memory on the NVIDIA A100"):
        runner.admit(resize(cuda_job(), {"n": 10**8}))
    with pytest.raises(InputError, match=r"^ncu: .*'nn'; did you mean 'n'"):
        cuda_runner(ncu={"size": {"nn": 8}}).admit(cuda_job())
    assert gpu.calls == []


@pytest.mark.parametrize(
    ("state", "visible", "message"),
    [
        (
            {"error": 803, "nvml_error": "version mismatch"},
            None,
            "driver does not work.*803.*version mismatch",
        ),
        ({"error": 35, "cuda_version": 11040}, None, "supports only CUDA 11.4"),
        ({}, "", "CUDA_VISIBLE_DEVICES='' leaves none visible"),
        ({}, "7", "CUDA_VISIBLE_DEVICES='7' leaves none visible"),
    ],
)
def test_cuda_that_does_not_start_is_explained(monkeypatch, cuda_runner, state, visible, message):
    fake_gpu.install(monkeypatch, **state)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(InputError, match=message):
        cuda_runner()


def test_a_gpu_with_no_driver_is_told_from_no_gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(query, "has_nvidia_device", lambda: True)
    assert "libcuda.so.1" in query._cause(RuntimeError(), 0, "not found")


@pytest.mark.skipif(has_nvidia_device(), reason="this machine has a GPU")
def test_the_real_cupy_with_no_gpu_gives_one_clear_line(monkeypatch, cuda_runner):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(InputError, match=r"^the cuda runner needs .*GPU.*runner=emulator"):
        cuda_runner()


@pytest.mark.parametrize(
    ("files", "present"),
    [
        ({}, False),
        ({"dev/nvidia3": ""}, True),
        ({"usr/lib/wsl/lib/libcuda.so.1": ""}, True),
        ({"sys/bus/pci/devices/0/vendor": "0x10de\n", "sys/bus/pci/devices/0/class": "0x030200\n"}, True),
        ({"sys/bus/pci/devices/0/vendor": "0x10de\n", "sys/bus/pci/devices/0/class": "0x060400\n"}, False),
        ({"sys/bus/pci/devices/0/vendor": "0x1002\n", "sys/bus/pci/devices/0/class": "0x030000\n"}, False),
    ],
)
def test_presence_needs_no_driver(monkeypatch, files, present):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    assert has_nvidia_device(Path.cwd()) is present
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not has_nvidia_device(Path.cwd())
