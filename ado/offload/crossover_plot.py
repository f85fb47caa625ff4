"""The predicted break-even batch beside the one that a sweep found."""

import numpy as np
from matplotlib.ticker import FuncFormatter, NullFormatter

from ado.offload.crossover import Crossing
from ado.offload.estimate import Estimate
from ado.report.figure import GREY, PALETTE, new_figure, to_png
from ado.system.text import shorten
from ado.system.units import format_number, format_time


def crossover_plot(crossing: Crossing, estimate: Estimate, title: str) -> bytes:
    batches, *times = zip(*crossing.samples, strict=True)
    figure = new_figure(10, 5)
    axes = figure.subplots()
    kernel = "modelled by the emulator" if crossing.is_modelled else "measured"
    labels = ("CPU, measured", f"GPU call: kernel {kernel},\nlaunch and transfers declared")
    smooth = np.geomspace(batches[0], batches[-1], 100)
    predicted = [pair for batch in smooth if (pair := estimate.times_us(batch))]
    for side, name in enumerate(("CPU", "GPU call")):
        face = "white" if side and crossing.is_modelled else PALETTE[side]
        axes.plot(batches, times[side], "o-", color=PALETTE[side], markerfacecolor=face, label=labels[side])
        if predicted:
            line = [pair[side] for pair in predicted]
            axes.plot(smooth, line, "--", color=PALETTE[side], linewidth=1, label=f"{name}, predicted")
    unseen = f"below {batches[0]:,}" if crossing.always_ahead else f"not up to {batches[-1]:,}"
    for name, batch, style, colour, otherwise in (
        ("predicted", estimate.break_even, "--", GREY, "never"),
        ("found", crossing.batch, "-", "black", unseen),
    ):
        label = f"break-even, {name}: {format_number(batch) if batch else otherwise}"
        if batch:
            axes.axvline(batch, linestyle=style, color=colour, linewidth=1, label=label)
        else:
            axes.plot([], [], " ", label=label)
    axes.set(xscale="log", yscale="log", xlabel="items in a call", ylabel="time of a call")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_time(int(value) or value)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="#eeeeee")
    axes.set_title(shorten(title, 70), loc="left", fontsize=11)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return to_png(figure)
