import csv

import pytest

from ado.config.devices import load_catalog, load_device
from ado.hardware.architectures import architecture
from ado.hardware.device import Gpu, describe_gpu, recognise

NAMES = ["v100", "t4", "a100", "a100_40gb", "h100", "h100_pcie", "rtx3060", "rtx4090", "rtx_a4500"]


def described(title, arch, sms, clock_mhz, memory_clock_mhz, bus_bits):
    gpu = Gpu(arch=arch, sms=sms, clock_mhz=clock_mhz)
    return describe_gpu(
        title, gpu, memory_clock_mhz=memory_clock_mhz, bus_bits=bus_bits, memory_bytes=1, l2_bytes=1
    )


def test_the_catalog_holds_the_nine_devices():
    assert sorted(device.name for device in load_catalog()) == sorted(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_a_config_agrees_with_its_architecture(name):
    device = load_device(name)
    derived = describe_gpu(
        device.title, device.gpu, memory_clock_mhz=1, bus_bits=1, memory_bytes=1, l2_bytes=1
    )
    assert device.tflops.keys() == derived.tflops.keys()
    for precision, peak in device.tflops.items():
        # The H100's tensor roofs are published for a lower clock.
        slack = 0.08 if name.startswith("h100") and precision.startswith("tensor") else 0.01
        assert peak == pytest.approx(derived.tflops[precision], rel=slack), precision
    assert device.gbps["dram"] < device.gbps["l2"] < device.gbps["l1"]
    assert device.gbps["l1"] == pytest.approx(derived.gbps["l1"], rel=0.001)


@pytest.mark.parametrize(
    ("report", "name"),
    [
        ("a100-low-occupancy-divergent", "a100_40gb"),
        ("v100-openacc-miniweather", "v100"),
        ("a40-tensor-core-local-memory", None),
        ("rtx5070ti-smem-tiny-grid", None),
    ],
)
def test_facts_agree_with_what_real_gpus_report(samples, report, name):
    with (samples / "ncu" / f"{report}.raw.csv").open() as file:
        row = list(csv.DictReader(file))[-1]

    def attribute(key):
        return int(float(row[f"device__attribute_{key}"].replace(",", "")))

    arch = f"sm_{attribute('compute_capability_major')}{attribute('compute_capability_minor')}"
    facts = architecture(arch)
    assert facts.max_warps == attribute("max_warps_per_multiprocessor")
    assert facts.max_blocks == attribute("max_blocks_per_multiprocessor")
    assert facts.shared_bytes == attribute("max_shared_memory_per_multiprocessor")
    assert facts.max_shared_per_block == attribute("max_shared_memory_per_block_optin")
    clocks = attribute("clock_rate") / 1e3, attribute("memory_clock_rate") / 1e3
    title, sms = row["device__attribute_display_name"], attribute("multiprocessor_count")
    device = described(title, arch, sms, *clocks, attribute("global_memory_bus_width"))
    known = recognise(device, load_catalog())
    assert (known and known.name) == name
    if known:
        assert known.cache_bytes == attribute("l2_cache_size")
        assert known.gbps == pytest.approx(device.gbps, rel=0.01)


def test_a_professional_twin_is_not_taken_for_the_geforce():
    hardware = ("sm_89", 128, 2520, 10501, 384)
    assert recognise(described("NVIDIA GeForce RTX 4090", *hardware), load_catalog()).name == "rtx4090"
    assert recognise(described("NVIDIA RTX 5880", *hardware), load_catalog()) is None


def test_an_unlisted_architecture_takes_the_nearest_older_one():
    assert architecture("sm_121") is architecture("sm_120")
    assert architecture("sm_90a") is architecture("sm_90")
