import pytest

from ado.analysis.roofline import Placement, add_roofline
from ado.model.profile import Profile, Roofs


def test_share_of_the_compute_roof():
    placement = Placement(flops=500e9, bytes=1e6, time_us=12e3, peak_tflops=312, peak_gbps=2000)
    assert (placement.binding, round(placement.pct_of_roof)) == ("compute", 13)
    assert placement.floor_us == pytest.approx(1600, rel=0.01)
    assert placement.headroom == pytest.approx(7.49, rel=0.01)


def test_share_of_the_memory_roof():
    placement = Placement(flops=1e9, bytes=4e9, time_us=12e3, peak_tflops=312, peak_gbps=2000)
    assert (placement.binding, round(placement.pct_of_roof), placement.intensity) == ("memory", 17, 0.25)


def test_ridges():
    assert Placement(1, 1, 1, peak_tflops=19.5, peak_gbps=2000).ridge == 9.75
    assert round(Placement(1, 1, 1, peak_tflops=13, peak_gbps=360).ridge) == 36


def profile_with(time_name, origin, time_us):
    profile = Profile(roofs=Roofs(tflops={"fp32": 10}, gbps={"dram": 1000, "l2": 4000}), precision="fp32")
    profile.metrics.put(time_name, time_us, origin)
    profile.metrics.put("work.flops", 1e6, "declared")
    profile.metrics.put("work.bytes", 8e6, "declared")
    return profile


def test_a_modelled_time_gives_only_modelled_rates():
    profile = profile_with("time_us", "modelled", 16)
    add_roofline(profile)
    assert profile.metrics.get("model.roofline.pct_of_roof") == 50
    assert {"roofline.pct_of_roof", "compute.tflops"}.isdisjoint(profile.metrics.values)
    assert "measured" not in profile.metrics.origins.values()


def test_a_result_above_the_roof_is_flagged_unless_a_cache_explains_it():
    cold, hot = profile_with("time.p50_us", "measured", 4), profile_with("time.p50_us", "measured", 4)
    hot.details["resident_in"] = "l2"
    add_roofline(cold)
    add_roofline(hot)
    assert "200% of the memory roof" in cold.warnings[0]
    assert (hot.warnings, hot.metrics.get("roofline.pct_of_roof")) == ([], 50)
