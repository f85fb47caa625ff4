import io
from pathlib import Path

import pytest
from PIL import Image
from support.cli import ado
from support.traces import H2D, Trace, no_pictures  # noqa: F401

from ado.importing.files import read_files
from ado.model.reader import ImportOptions


def loop(gap, second="blur"):
    return (
        Trace().kernels("solve(float *)", 20, 0, 100, gap).kernel(second, 20 * (100 + gap), 20 * (110 + gap))
    )


def test_a_run_has_its_timeline_and_its_pareto_chart():
    trace = (
        Trace()
        .copy(H2D, 0, 50, 1000)
        .kernels("cost in $a_{", 20, 9000, 100)
        .kernel("nccl", 9000, 9500, gpu=1)
    )
    (imported,) = read_files([trace.write("$x^.sqlite")], ImportOptions())
    assert sorted(imported.files) == ["pareto.png", "timeline.png"]
    for picture in imported.files.values():
        assert len(Image.open(io.BytesIO(picture)).convert("RGB").getcolors(1 << 24)) > 10


@pytest.mark.usefixtures("no_pictures")
class TestCommands:
    def test_timelines_chain_into_an_audit(self):
        paths = [
            loop(gap).write(f"{name}.sqlite") for name, gap in (("first", 100), ("better", 1), ("worse", 300))
        ]
        first, better, worse = ado("import", *paths, "--audit", "app", "--json").runs
        assert [run["decision"] for run in (first, better, worse)] == ["baseline", "kept", "rejected"]
        assert worse["baseline_run_id"] == better["run_id"]
        expectation = better["comparison"]["expectation"]
        assert (expectation["finding"], expectation["counter_moved"]) == ("idle_gaps", True)

    def test_compare_goes_kernel_by_kernel(self):
        paths = loop(100).write("before.sqlite"), loop(1, "sharpen").write("after.sqlite")
        result = ado("compare", *paths, "--json").json
        assert (result["verdict"], result["speedup"]) == ("faster", pytest.approx(4200 / 2220))
        times = {
            c["kernel"]: (c["before"], c["after"])
            for c in result["changes"]
            if c["metric"] == "timeline.kernel_us"
        }
        assert (times["blur"], times["sharpen"]) == ((200, 0), (0, 200))

    def test_two_summaries_compare_by_their_kernel_time(self):
        for name, total in (("a.csv", 3000), ("b.csv", 1000)):
            Path(name).write_text(f"Time (%),Total Time (ns),Instances,Name\n100.0,{total},1,solve\n")
        result = ado("compare", "a.csv", "b.csv", "--json").json
        assert (result["metric"], result["speedup"]) == ("timeline.kernel_us", 3)

    def test_a_window_and_a_kernel_from_the_command_line(self):
        path = loop(100).write()
        (run,) = ado("import", path, "--window", "1ms:2ms", "--kernel", "solve", "--json").runs
        assert (run["metrics"]["timeline.kernel_count"], run["metrics"]["timeline.span_us"]) == (5, 1000)
        assert set(run["origins"].values()) == {"measured"}
        assert "did you mean 'solve'" in ado("import", path, "--kernel", "slove").refusal

    def test_a_bad_file_among_good_ones_leaves_no_run(self):
        Path("cut.sqlite").write_bytes(loop(1).write().read_bytes()[:5000])
        assert "cut.sqlite: the database is cut off" in ado("import", "trace.sqlite", "cut.sqlite").refusal
        assert not Path("mlruns").exists()
