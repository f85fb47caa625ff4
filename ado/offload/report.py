"""An offload estimate in words and rows."""

from collections.abc import Callable, Mapping

from ado.offload.crossover import Crossing
from ado.offload.estimate import Estimate
from ado.offload.spec import Candidate
from ado.system.units import format_number, format_speedup, format_time

_MISSING = (
    "Too little is known: give `flops` and `bytes`, or `cpu_us` and `gpu_us`, or `bound`, or `speedup`."
)


def verdict(found: Estimate, candidate: Candidate) -> str:
    if found.verdict == "never" and found.cpu_us and found.transfer_us >= found.cpu_us:
        return (
            "Never, while the data crosses PCIe on each call: that alone takes "
            f"{format_time(found.transfer_us)} an item, and the CPU does the work in "
            f"{format_time(found.cpu_us)}. Only data that stays on the GPU could change that."
        )
    if found.speedup is None:
        return _MISSING
    if found.verdict == "never":
        return f"Never: at any batch, the GPU has at most {format_speedup(found.speedup)} the CPU's speed."
    opening = {
        "offload": "Worth offloading",
        "marginal": "Too small a part to matter much",
        "batch_first": "Batch first",
    }
    text = f"{opening[found.verdict]}: {format_speedup(found.speedup)}"
    if found.cpu_us:
        text += f" at a batch of {candidate.batch:,g}" if candidate.batch else " at large batches"
    text += f", which gives the whole run {format_speedup(found.end_to_end)}." if found.end_to_end else "."
    if found.break_even is not None:
        text += f" It breaks even at {_items(found.break_even)} items a call;"
        text += f" use {found.practical_batch:,} or more."
    if found.ceiling and found.bound:
        text += f" It is {found.bound}-bound,"
        text += f" and the rooflines cap the speedup at {format_speedup(found.ceiling)}."
    return text


def ranking_rows(estimates: Mapping[str, Estimate]) -> list[dict[str, str]]:
    def cell(value: float | None, show: Callable[[float], str]) -> str:
        return "" if value is None else show(value)

    rows = [
        {
            "candidate": name,
            "share": cell(found.share, "{:.1%}".format),
            "bound": found.bound or "",
            "ceiling": cell(found.ceiling, format_speedup),
            "speedup": cell(found.speedup, format_speedup),
            "break-even": "never" if found.verdict == "never" else cell(found.break_even, _items),
            "practical batch": cell(found.practical_batch, format_number),
            "whole run": cell(found.end_to_end, format_speedup),
            "score": cell(found.score, "{:.2f}".format),
            "verdict": found.verdict,
        }
        for name, found in estimates.items()
    ]
    return [{key: text for key, text in row.items() if any(other[key] for other in rows)} for row in rows]


def crossing_story(crossing: Crossing, found: Estimate) -> str:
    if not crossing.samples:
        return "No batch ran on both sides, so the prediction was not checked."
    first, last = crossing.samples[0], crossing.samples[-1]
    predicted = "never" if found.break_even is None else f"{_items(found.break_even)} items"
    if crossing.batch is not None:
        seen = f"{_items(crossing.batch)} items"
    else:
        seen = f"below {first.batch:,}" if crossing.always_ahead else f"not up to {last.batch:,}"
    kernel = "modelled by the emulator" if crossing.is_modelled else "measured"
    story = (
        f"Break-even predicted: {predicted}; found: {seen}. The CPU's times are measured; the GPU's "
        f"kernel is {kernel}, and its launch and transfer costs are declared."
    )
    if crossing.is_disturbed:
        story += " The CPU's times are erratic, so run this again on a quiet machine."
    elif found.cpu_us and (fixed := first.cpu_us - first.batch * found.cpu_us) > 0.2 * found.call_us:
        story += f" A call on the CPU costs about {format_time(fixed)} too, which the prediction leaves out."
    return story


def crossing_rows(crossing: Crossing, found: Estimate) -> list[dict[str, str]]:
    gpu = "GPU call (modelled)" if crossing.is_modelled else "GPU call (kernel measured)"
    rows = []
    for batch, cpu_us, gpu_us in crossing.samples:
        row = {"batch": f"{batch:,}", "CPU (measured)": format_time(cpu_us), gpu: format_time(gpu_us)}
        row["speedup"] = format_speedup(cpu_us / gpu_us)
        if times := found.times_us(batch):
            row["predicted speedup"] = format_speedup(times[0] / times[1])
        rows.append(row)
    return rows


def _items(count: float) -> str:
    return f"{count:,.1f}" if count < 100 else f"{count:,.0f}"
