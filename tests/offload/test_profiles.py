import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.traces import no_pictures, record_of, records_of

from ado.offload.stacks import read_shares
from ado.system.errors import InputError
from ado.system.userfile import UserFile

pytestmark = pytest.mark.usefixtures(no_pictures.__name__)

FOLDED = """main (app.py:3);search (app.py:10);dot (blas.py:5) 40
main (app.py:3);search (app.py:11);dot (blas.py:6) 20
main (app.py:4);walk (app.py:20);walk (app.py:20) 25
main (app.py:5);dot (tiny.py:1) 15
"""
FRAMES = {"frames": [{"name": "main"}, {"name": "ns::dot(float*)"}]}
SAMPLED = {"type": "sampled", "unit": "milliseconds", "samples": [[0], [0, 1], [0, 1]], "weights": [4, 1, 5]}
EVENTS = [("O", 0, 0), ("O", 1, 1), ("C", 1, 7), ("C", 0, 10)]
EVENTED = {"type": "evented", "unit": "milliseconds"}
EVENTED["events"] = [dict(zip(("type", "frame", "at"), event, strict=True)) for event in EVENTS]
HYBRID = """the program says 5 things
 Performance counter stats for './app' (5 runs):

          1.250,50 msec task-clock:u              #    0,999 CPUs utilized   ( +-  0,10% )
     3.000.000.000      cpu_core/cycles:u/        #    2,399 GHz             (99,50%)
     1.000.000.000      cpu_atom/cycles/u
     2.000.000.000      cpu_core/instructions:u/
   <not counted>        cpu_atom/instructions:u/                             (0,00%)
             1.234      cache-misses:u            #   50,00% of all cache refs
             2.468      cache-references:u
        68.443.205      cpu_atom/TOPDOWN_BE_BOUND.ALL/ #      2,2 %  tma_memory_bound
     1.866.177.110      cpu_core/TOPDOWN.SLOTS/   #     10,2 %  tma_core_bound
                                                  #     60,0 %  tma_memory_bound       (99,55%)

             1,251 +- 0,002 seconds time elapsed  ( +-  0,16% )
"""


def written(text):
    Path("profile").write_text(text if isinstance(text, str) else json.dumps(text))
    return "profile"


def shares_of(text, thread=None):
    return read_shares(UserFile(written(text)), thread)


def share(shares, name):
    return shares.share_of(shares.named(name))


def test_lines_of_a_function_add_up_and_recursion_counts_once():
    shares = shares_of(FOLDED)
    expected = {"main": 1, "search": 0.6, "walk": 0.25, "dot": 0.75, "blas.py:dot": 0.6}
    assert {name: share(shares, name) for name in expected} == expected
    assert record_of("profile").profile.details["tables"]["Functions"][0] == {
        "function": "dot (blas.py)", "own": "60.0%", "with callees": "60.0%",
    }  # fmt: skip
    with pytest.raises(InputError, match="did you mean 'search'"):
        shares.named("serch")


def test_py_spys_processes_and_threads_are_not_functions():
    text = (
        'process 7:"python a.py";thread (0x1);main (a.py:1) 3\nprocess 7:"python a.py";thread (0x2) 1\n 4\n'
    )
    assert {frame.name: own for frame, own in shares_of(text).inclusive.items()} == {
        "main": 3 / 8,
        "(no stack)": 5 / 8,
    }
    assert shares_of(text, "0x1").total == 3


@pytest.mark.parametrize("profile", [SAMPLED, EVENTED], ids=["sampled", "evented"])
def test_speedscope(profile):
    shares = shares_of({"shared": FRAMES, "profiles": [profile]})
    assert (shares.total, share(shares, "dot")) == (10_000, 0.6)


def test_a_real_speedscope_file_leaves_out_the_threads_that_only_wait(samples):
    path = samples / "cpu" / "pyspy.speedscope.json"
    seconds = [sum(profile["weights"]) for profile in json.loads(path.read_text())["profiles"]]
    metrics = record_of(path).profile.metrics
    assert (metrics.get("cpu.threads"), metrics.get("cpu.sampled_us")) == (
        4,
        pytest.approx(1e6 * sum(seconds)),
    )
    counted = " ".join(read_shares(UserFile(path)).threads)
    assert [name in counted for name in ("MainThread", "_handle_tasks", "_handle_results")] == [
        True,
        False,
        False,
    ]
    assert share(read_shares(UserFile(path), "Thread-2"), "_handle_tasks") == pytest.approx(1)


def test_real_folded_stacks(samples):
    path = samples / "cpu" / "vertx-perf.folded"
    counts = [(line, int(line.rpartition(" ")[2])) for line in path.read_text().splitlines()]
    shares = read_shares(UserFile(path))
    assert shares.total == sum(count for _, count in counts)
    sending = sum(count for line, count in counts if ";tcp_sendmsg_[k]" in line)
    assert share(shares, "tcp_sendmsg") == sending / shares.total > 0


def test_real_perf_stat(samples):
    runs = records_of(samples / "cpu" / "perf-stat-topdown.txt")
    assert [round(run.profile.metrics.get("cpu.ipc"), 2) for run in runs] == [5.19, 2.14, 3.98]
    assert [run.diagnosis.bound for run in runs] == ["compute", "memory", "compute"]


def test_perf_stat_of_a_hybrid_cpu_with_decimal_commas():
    record = record_of(written(HYBRID))
    expected = {"ipc": 0.5, "cache_miss_pct": 50, "memory_bound_pct": 60, "elapsed_us": 1_251_000}
    expected["task_clock_us"] = 1_250_500
    assert {name: record.profile.metrics.get(f"cpu.{name}") for name in expected} == pytest.approx(expected)
    assert record.diagnosis.bound == "memory"


@pytest.mark.parametrize(("instructions", "bound"), [(400, "memory"), (3000, "compute")])
def test_perf_stat_as_csv_is_judged_by_its_instructions_per_cycle(instructions, bound):
    text = (
        f"# started on Monday\n\n1000,,cycles:u,5000,100.00,,\n{instructions},,instructions:u,5000,100.00,,\n"
    )
    assert [run.diagnosis.bound for run in records_of(written(text * 2))] == [bound, bound]


def test_perf_stat_without_counters_is_not_guessed():
    text = " Performance counter stats for 'a':\n 1.50 msec task-clock\n <not supported> cycles\n"
    assert record_of(written(text)).diagnosis.bound == "unknown"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FOLDED[:-8], "line 4: the file is cut off"),
        ("main;dot 0\n", "no samples"),
        (json.dumps({"shared": FRAMES, "profiles": [SAMPLED]})[:-9], "cut off"),
        ({"shared": FRAMES, "profiles": [SAMPLED | {"weights": [1]}]}, "3 samples but 1 weights"),
        ({"shared": {"frames": []}, "profiles": [SAMPLED]}, "has 0 frames"),
        ({"shared": FRAMES, "profiles": [SAMPLED | {"unit": "bytes"}]}, "count time"),
        (HYBRID[:200], "cut off"),
        ("name;age\nAda;36\nAlan;41\n", "not a report"),
        ("id,name,town,age,rooms\n1,Ada,London,36,4\n", "not a report"),
    ],
)
def test_a_bad_profile_names_its_fault(content, message):
    with pytest.raises(InputError, match=message):
        records_of(written(content))


@settings(max_examples=150, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([FOLDED, HYBRID, json.dumps({"shared": FRAMES, "profiles": [SAMPLED, EVENTED]})]),
    st.data(),
)
def test_any_edit_gives_a_run_or_a_clear_error(text, data):
    at, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 12))
    edited = text[:at] + data.draw(st.text('09,;.-e"#% \n()a', max_size=5)) + text[at + length :]
    with suppress(InputError):
        assert all(record.diagnosis.summary for record in records_of(written(edited)))
