import csv
from pathlib import Path

import pytest
from support.cli import ado
from support.ncu_reports import as_csv, launch, long_rows, sample, wide_rows, write
from support.store import read, tags

from ado.tracking.publisher import Publisher

MANY = [launch("small", duration="1"), launch("big", duration="50"), launch("big", grid=8, duration="9")] * 2


def report(name, launches):
    return write(as_csv(wide_rows(launches)), name)


def artifact(run, path):
    content = read(run["run_id"], path)
    return content and list(csv.reader(content.decode().splitlines()))


def test_a_run_for_each_kernel_and_shape_under_one_parent():
    runs = ado("import", report("app.raw.csv", MANY), "--json").runs
    assert [(run["kernel"], run["params"]["grid"]) for run in runs] == [
        ("small", "64x1x1"),
        ("big", "64x1x1"),
        ("big", "8x1x1"),
    ]
    assert {(run["runner"], run["variant"], run["origins"]["profile.time_us"]) for run in runs} == {
        ("ncu", "app", "measured")
    }
    assert len({tags(run["run_id"])["mlflow.parentRunId"] for run in runs}) == 1
    assert [(row[0], row[-1]) for row in artifact(runs[1], "ncu/launches.csv")[1:]] == [
        ("1", "50.0"),
        ("4", "50.0"),
    ]
    assert ["dram__bytes_read.sum", "Mbyte", "400.25"] in artifact(runs[1], "ncu/metrics.csv")
    assert artifact(runs[1], "report/app.raw.csv") is None


def test_top_keeps_the_most_time_and_lists_the_rest():
    result = ado("import", report("app.csv", MANY), "--top", "1", "--keep-report", "--json")
    (run,) = result.runs
    assert run["metrics"]["profile.total_us"] == 100
    assert "2 more kernels and shapes, with 17% of the time" in result.err
    assert len(artifact(run, "ncu/others.csv")) == 1 + 4
    assert artifact(run, "report/app.csv")[0][0] == "ID"


@pytest.mark.parametrize(("pattern", "count"), [("big", 2), ("^sm.ll$", 1)])
def test_kernel_filters_by_text_or_pattern(pattern, count):
    assert len(ado("import", report("app.csv", MANY), "--kernel", pattern, "--json").runs) == count


def test_reports_of_differently_named_kernels_chain_into_an_audit():
    before = report("v1.csv", [launch("naive", duration="100")] * 3)
    after = write(as_csv(long_rows([launch("tiled", grid=16, duration="40")])), "v2.csv")
    first, second = ado("import", before, after, "--audit", "mine", "--note", "tile it", "--json").runs
    assert (first["decision"], second["decision"], second["iteration"]) == ("baseline", "kept", 1)
    assert (second["previous_run_id"], second["hypothesis"]) == (first["run_id"], "tile it")
    assert second["comparison"]["speedup"] == 2.5


def test_a_fused_kernel_is_judged_against_the_sequence_that_it_replaces():
    files = report("two.csv", MANY[:2]), report("one.csv", [launch("fused", duration="17")])
    assert "--sequence" in ado("import", *files, "--audit", "fuse").refusal
    _, fused = ado("import", *files, "--audit", "fuse", "--sequence", "--json").runs
    assert (fused["iteration"], fused["comparison"]["speedup"]) == (1, 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["good.csv", "cut.csv"], "cut.csv, line 8: the file is cut off"),
        (["good.csv", "absent.csv"], "absent.csv: no such file"),
        (["good.csv", "--kernel", "smal1"], "did you mean 'small'?"),
        (["good.csv", "--kernel", "(["], "unknown kernel"),
        (["one.csv", "hopper.csv", "--audit", "a"], "device"),
        (["good.csv", "--top", "0"], "positive number"),
        (["good.csv", "--window", "1:2"], "with a unit"),
        (["good.csv", "--window", "2s:1s"], "ends before it starts"),
        (["good.csv", "--audit", " "], "needs a name"),
        ([], "at least one file"),
    ],
)
def test_a_refusal_is_one_line_and_logs_nothing(arguments, cause):
    write(report("good.csv", MANY).read_bytes()[:-9], "cut.csv")
    write(report("one.csv", MANY[:1]).read_text().replace('"8.0"', '"9.0"'), "hopper.csv")
    result = ado("import", *arguments)
    assert cause in result.refusal
    assert result.err.count("\n") == 1
    assert not Path("mlruns").exists()


def test_a_counter_that_moved_while_time_did_not(nsight):
    result = ado(
        "compare", sample(nsight, "addConstDouble3"), sample(nsight, "addConstDouble"), "--json"
    ).json
    expectation = result["expectation"]
    assert (result["verdict"], expectation["finding"]) == ("same", "uncoalesced")
    assert (expectation["counter_moved"], expectation["time_moved"]) == (True, False)


def test_repeating_an_interrupted_import_adds_only_the_rest(monkeypatch):
    files = [report(f"v{time}.csv", [launch("k", duration=str(time))]) for time in (9, 5, 2)]
    real = Publisher.save

    def interrupted(publisher, record, *rest, **more):
        if record.variant == "v2":
            raise KeyboardInterrupt
        real(publisher, record, *rest, **more)

    with monkeypatch.context() as patch:
        patch.setattr(Publisher, "save", interrupted)
        assert ado("import", *files, "--audit", "a").status == 130
    runs = ado("import", *files, "--audit", "a", "--json").runs
    assert [(run["variant"], run["iteration"]) for run in runs] == [("v9", 0), ("v5", 1), ("v2", 2)]
    assert ado("import", *files, "--audit", "a", "--json").runs == ado("history", "a", "--json").runs == runs


def test_a_kernel_whose_name_is_a_formula_stays_text():
    launches = [launch("=big()", duration="50"), launch("=1+1", duration="1")]
    (run,) = ado("import", report("app.csv", launches), "--top", "1", "--json").runs
    assert artifact(run, "ncu/others.csv")[1][1] == "'=1+1"
    assert artifact(run, "ncu/launches.csv")[1][1].startswith("'=big")
