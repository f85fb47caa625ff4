import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.traces import (
    findings_of,
    no_pictures,
    record_of,
    records_of,
    timeline_metrics,
    torch_event,
    write_torch,
)

from ado.system.errors import InputError

pytestmark = pytest.mark.usefixtures(no_pictures.__name__)

EPOCH = 1_700_000_000_000_000


def events(start=EPOCH):
    return [
        torch_event("user_annotation", "ProfilerStep#1", start, 50, pid=99),
        torch_event("cuda_runtime", "cudaLaunchKernel", start + 5, 3, pid=99, correlation=1),
        torch_event("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", start + 10, 20, device=0, bytes=200_000),
        torch_event("kernel", "gemm", start + 40, 0.125, device=0, correlation=1, grid=[1, 1, 1]),
        torch_event("gpu_user_annotation", "ProfilerStep#1", start + 10, 500),
        torch_event("cuda_sync", "Stream Sync", start + 10, 500, device=0),
    ]


def essentials(record):
    metrics = timeline_metrics(record)
    return metrics["kernel_us"], metrics["busy_us"], metrics["span_us"], metrics["h2d.gbps"]


ESSENTIALS = (0.125, 20.125, 30.125, 10)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a100-alexnet", {"kernel_count": 79, "kernel_us": 10692, "memcpy_count": 16, "memcpy_us": 55503}),
        ("mi250-rocm", {"kernel_count": 14, "kernel_us": 110.9}),
        (
            "nccl-128-ranks-sampled-rank0",
            {"kernel_count": 1154, "kernel_us": 606519, "busy_us": 547656, "span_us": 1222847},
        ),
        (
            "nccl-128-ranks-sampled-rank1",
            {"kernel_count": 1104, "kernel_us": 651026, "busy_us": 580050, "span_us": 1231186},
        ),
    ],
)
def test_real_traces_give_their_known_values(samples, name, expected):
    metrics = timeline_metrics(record_of(samples / "torch" / f"{name}.json.gz"))
    assert {name: round(metrics[name], 1) for name in expected} == expected


def test_real_ranks_make_one_run(samples):
    record = record_of(*sorted((samples / "torch").glob("nccl-*"), reverse=True))
    gpus = [(gpu["label"], gpu["busy_us"], gpu["span_us"]) for gpu in record.profile.details["gpus"]]
    assert gpus == [("rank 0", 547656, 1222847), ("rank 1", 580050, 1231186)]
    assert "rank 1" in findings_of(record)["rank_imbalance"].fix
    assert record.variant == "nccl-128-ranks-sampled"


def test_times_are_microseconds_and_annotations_on_the_gpu_are_not_work():
    record = record_of(write_torch("t.json", events(), displayTimeUnit="ns"))
    assert essentials(record) == ESSENTIALS
    assert timeline_metrics(record_of("t.json", nvtx="ProfilerStep"))["kernel_count"] == 1


def test_the_categories_and_ids_of_old_versions():
    old = {
        "kernel": "Kernel",
        "gpu_memcpy": "Memcpy",
        "cuda_runtime": "Runtime",
        "user_annotation": "Operator",
    }
    changed = [
        e | {"cat": old.get(e["cat"], e["cat"]), "pid": str(e["pid"]), "tid": "stream 7"} for e in events()
    ]
    Path("list.json").write_text(json.dumps(changed), "utf-16")
    assert essentials(record_of("list.json")) == ESSENTIALS


def test_a_kernel_without_a_category_is_known_by_its_grid():
    changed = events()
    del changed[3]["cat"]
    assert essentials(record_of(write_torch("t.json", changed))) == ESSENTIALS


def test_an_event_that_was_not_timed_does_not_stretch_the_trace():
    record = record_of(
        write_torch("t.json", [*events(4 * 10**12), torch_event("kernel", "lost", 0, 0, device=0)])
    )
    assert essentials(record) == ESSENTIALS
    assert "1 of 3" in record.profile.warnings[0]


@pytest.mark.parametrize(
    "fault",
    [
        b'{"ph": "X", "cat": "cpu_op", "name": "C:\\users\\x.py", "ts": 1700000000000001, "dur": 1}',
        b'{"ph": "X", "cat": "python_function", "name": "f("a")\n(1): \xff", "pid": 1}',
        b'{"ph": "i", "args": {"Process Group Description": , "rate": inf, "size": N/A}}',
        b'{"ph": "X", "cat": "cpu_op", "name": "bad \xc3 byte", "args": {"a": 1,}}',
    ],
)
def test_the_profilers_own_invalid_json_is_repaired(fault):
    path = write_torch("t.json", events())
    path.write_bytes(path.read_bytes().replace(b'"traceEvents": [', b'"traceEvents": [' + fault + b", "))
    record = record_of(path)
    assert essentials(record) == ESSENTIALS
    assert "repaired" in record.profile.notes[0]


def test_only_ranks_of_one_job_are_merged():
    def rank(name, number, start=EPOCH):
        return write_torch(name, events(start), distributedInfo={"rank": number, "world_size": 2})

    paths = [rank("a0", 0), rank("a1", 1), rank("b0", 0), rank("c1", 1, EPOCH + 3600 * 10**6)]
    assert [timeline_metrics(record)["gpus"] for record in records_of(*paths)] == [2, 1, 1]


def test_ranks_are_aligned_by_their_base_times():
    paths = [
        write_torch(
            f"r{n}", events(10**9 - 1000 * n), distributedInfo={"rank": n}, baseTimeNanoseconds=10**6 * n
        )
        for n in range(2)
    ]
    assert timeline_metrics(record_of(*paths))["span_us"] == 30.125


def test_a_jobs_recording_lasts_from_its_first_ranks_start_to_its_last_ranks_end():
    paths = [write_torch(f"r{n}", events(EPOCH + 200 * n), distributedInfo={"rank": n}) for n in range(2)]
    assert timeline_metrics(record_of(*paths))["capture_us"] == 250


def test_a_trace_of_the_cpu_alone_says_so():
    assert "no kernels" in record_of(write_torch("t.json", events()[:1])).diagnosis.summary


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"traceEvents": events()})[:-30], "cut off"),
        (
            json.dumps({"traceEvents": [torch_event("blink", "paint", 0, 1)]}),
            "not one of the PyTorch profiler",
        ),
        ('{"traceEvents": 5}', "not a PyTorch profiler trace"),
        ('{"ph": ' + "[" * 100_000, "not a PyTorch profiler trace"),
    ],
    ids=["cut", "browser", "shape", "deep"],
)
def test_a_bad_trace_names_its_fault(text, message):
    Path("t.json").write_text(text)
    with pytest.raises(InputError, match=message):
        record_of("t.json")


values = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.text(max_size=3), st.just([]), st.just({})
)


@settings(max_examples=150, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_value_in_any_field_gives_a_run_or_a_clear_error(data):
    changed, header = events(), {"baseTimeNanoseconds": 0, "distributedInfo": {"rank": 0}}
    holders = [header, header["distributedInfo"], *changed, *(event["args"] for event in changed[1:4])]
    holder = holders[data.draw(st.integers(0, len(holders) - 1))]
    holder[data.draw(st.sampled_from(list(holder)))] = data.draw(values)
    paths = (
        write_torch("0.json", changed, **header),
        write_torch("1.json", events(), distributedInfo={"rank": 1}),
    )
    with suppress(InputError):
        assert all(record.diagnosis.summary for record in records_of(*paths))
