import gzip
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.traces import H2D, Trace, findings_of, no_pictures, record_of, timeline_metrics

from ado.system.errors import InputError

pytestmark = pytest.mark.usefixtures(no_pictures.__name__)


@pytest.mark.parametrize(
    ("name", "kernels", "top", "times", "device"),
    [
        (
            "a4000-densenet-many-kernels",
            (4716, 44448.5),
            ("ampere_sgemm_128x32_nn", 23.0),
            (44961, 49127),
            "A4000",
        ),
        (
            "gp100-miniweather-old-export",
            (2596, 60323.0),
            ("compute_tendencies_z_334_gpu", 40.5),
            (61886, 275161),
            "GP100",
        ),
    ],
)
def test_real_exports_give_their_known_values(samples, name, kernels, top, times, device):
    record = record_of(samples / "nsys" / f"{name}.sqlite")
    metrics = timeline_metrics(record)
    assert (metrics["kernel_count"], round(metrics["kernel_us"], 1)) == kernels
    assert (record.profile.launches[0].name, round(metrics["top_kernel_pct"], 1)) == top
    assert (round(metrics["busy_us"]), round(metrics["span_us"])) == times
    assert device in record.device


def test_miniweather_is_bound_by_the_host_and_densenet_is_not(samples):
    miniweather = record_of(samples / "nsys" / "gp100-miniweather-old-export.sqlite")
    assert (miniweather.diagnosis.bound, next(iter(findings_of(miniweather)))) == ("host", "idle_gaps")
    densenet = record_of(samples / "nsys" / "a4000-densenet-many-kernels.sqlite")
    assert densenet.diagnosis.bound != "host"
    assert "idle_gaps" not in findings_of(densenet)


def test_two_gpus_with_nccl(samples):
    metrics = timeline_metrics(record_of(samples / "nsys" / "two-gpu-nccl-trimmed.sqlite"))
    assert (metrics["kernel_count"], round(metrics["kernel_us"], 1)) == (4010, 535200.7)
    assert (metrics["gpus"], metrics["nccl_count"]) == (2, 66)


def test_ranks_that_each_call_their_gpu_0_are_told_apart():
    trace = Trace().kernel("a", 0, 100, pid=11).kernel("a", 0, 100, pid=12)
    trace.add("TARGET_INFO_GPU", id=0, name="Intel UHD Graphics", computeMajor=0, computeMinor=0)
    for pid, gpu in ((11, 1), (12, 2)):
        trace.add("TARGET_INFO_CUDA_DEVICE", gpuId=gpu, cudaId=0, pid=pid)
        trace.add("TARGET_INFO_GPU", id=gpu, name="NVIDIA H100", computeMajor=9, computeMinor=0)
    record = trace.record()
    assert [gpu["label"] for gpu in record.profile.details["gpus"]] == ["GPU 1", "GPU 2"]
    assert record.device == "NVIDIA H100"


def test_another_vendors_adapter_is_not_taken_for_the_gpu():
    trace = Trace().kernel("a", 0, 100)
    trace.add("TARGET_INFO_GPU", id=0, name="Intel UHD Graphics", computeMajor=0, cuDevice=0)
    assert (
        trace.add("TARGET_INFO_GPU", id=1, name="RTX 3060", computeMajor=8, cuDevice=0).record().device
        == "RTX 3060"
    )


def test_an_export_of_2020_names_its_gpu_in_another_table():
    assert (
        Trace().kernel("a", 0, 9).add("TARGET_INFO_CUDA_GPU", deviceId=0, name="V100").record().device
        == "V100"
    )


def test_two_processes_may_use_the_same_correlation_ids():
    trace = Trace().range("step", 0, 10, pid=1).kernel("ours", 20, 30, pid=1, launched=5)
    record = trace.kernel("theirs", 40, 50, pid=2, launched=5).record(nvtx="step")
    assert [launch.name for launch in record.profile.launches] == ["ours"]


def test_a_graph_traced_as_a_whole_is_busy_time_and_not_idle():
    record = Trace().kernel("a", 0, 100).graph(100, 900).kernel("a", 900, 1000).record()
    metrics = timeline_metrics(record)
    assert (metrics["busy_us"], metrics["kernel_us"], metrics["graph_us"]) == (1000, 200, 800)
    assert "--cuda-graph-trace=node" in record.profile.warnings[0]


def test_events_with_impossible_times_are_left_out_with_a_warning():
    record = Trace().kernel("a", 500, 600).kernel("untimed", 0, 0).kernel("unfinished", 700, 0).record()
    assert timeline_metrics(record)["span_us"] == 100
    assert "2 of 3" in record.profile.warnings[0]


def test_lost_events_are_reported():
    trace = (
        Trace()
        .kernel("a", 0, 9)
        .add("DIAGNOSTIC_EVENT", text="Not all CUDA events might have been collected.")
    )
    assert "Not all CUDA events" in trace.record().profile.warnings[0]


def test_any_path_or_compression_gives_the_same_and_writes_nothing():
    folder = Path("mes données #1?%20")
    folder.mkdir()
    path = Trace().kernel("a", 0, 100).write(folder / "trace.db")
    Path(folder / "trace.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert record_of(path).profile == record_of(folder / "trace.gz").profile
    assert sorted(child.name for child in folder.iterdir()) == ["trace.db", "trace.gz"]


@pytest.mark.parametrize(("table", "message"), [("invoices", "not an export"), ("StringTable", "nvprof")])
def test_a_foreign_database_is_refused(table, message):
    with closing(sqlite3.connect("other.db")) as db:
        db.execute(f"CREATE TABLE {table} (id)")
    with pytest.raises(InputError, match=message):
        record_of("other.db")


@pytest.mark.parametrize("kept", [0.0001, 0.3, 0.999])
def test_a_cut_off_database_is_refused(samples, kept):
    path = Path(shutil.copyfile(samples / "nsys" / "gp100-miniweather-old-export.sqlite", "cut.sqlite"))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="cut off or damaged"):
        record_of(path)


cells = st.one_of(
    st.none(), st.integers(-(2**63), 2**63 - 1), st.integers(0, 9), st.floats(), st.text(max_size=3)
)


@settings(max_examples=120, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_value_in_any_column_gives_a_run_or_a_clear_error(data):
    trace = Trace().kernel("a", 10, 20, launched=1).kernel("ncclKernel", 200, 300, gpu=1).copy(H2D, 30, 40, 8)
    trace.range("step", 0, 50).graph(100, 110).add("TARGET_INFO_GPU", id=0, name="T4", computeMajor=7)
    rows = [row for table in trace.tables.values() for row in table]
    for _ in range(2):
        row = rows[data.draw(st.integers(0, len(rows) - 1))]
        row[data.draw(st.sampled_from(list(row)))] = data.draw(cells)
    with suppress(InputError):
        metrics = timeline_metrics(trace.record())
        assert 0 <= metrics["busy_us"] <= metrics.get("span_us", 0)
