"""Dense multiply-adds on the plain pipes, with the reuse of a matrix product."""

from ado.analysis.load import Load, total
from ado.analysis.rules import traffic
from ado.analysis.rules.advice import Advice
from ado.hardware.architectures import WARP
from ado.model.vocabulary import metric
from ado.system.units import format_number

_MATRIX_INTENSITY = 16.0  # FLOPs per byte: a product of 96 x 96 float matrices has this much
_MATRIX_SHARE = 0.15  # of the instructions are multiply-adds, in even the plainest product
_TRANSCENDENTAL = 0.25  # special functions this busy, relative to the multiply-adds, mean something else
_FRAGMENT_LOADS = 0.25  # of those for fp32: half the bytes, each used for twice the outputs
_TARGETS = {"fp32": "tensor_fp16", "fp16": "tensor_fp16", "fp64": "tensor_fp64"}


def check(load: Load) -> Advice | None:
    pipe = max(_TARGETS, key=lambda name: load.total(metric(f"flops.{name}")))
    flops, plain, tensor = load.total(metric(f"flops.{pipe}")), load.rate(pipe), load.rate(_TARGETS[pipe])
    data = load.value("work.footprint_bytes") or load.value("dram.bytes")
    instructions = load.value("instructions.warp")
    if not (flops and plain and tensor and data and instructions) or load.units.get("tensor") != 0:
        return None
    share = min(1.0, flops / (4 if pipe == "fp16" else 2) / WARP / instructions)
    if tensor <= plain or flops / data < _MATRIX_INTENSITY or share < _MATRIX_SHARE:
        return None
    if load.units.get("xu", 0.0) > _TRANSCENDENTAL * load.units.get(pipe, 0.0):
        return None
    # Fragments also need fewer shared loads. Operands that come straight from global memory gain nothing.
    saved = 1 - _FRAGMENT_LOADS * (2 if pipe != "fp32" else 1)
    scales = traffic.without_requests(load, saved * load.total("shared.requests"))
    scales["l1"] = traffic.remaining(traffic.l1_passes(load), saved * load.total("shared.wavefronts"))
    scales["issue"] = max(0.0, scales["issue"] - share * (1 - plain / tensor))
    types = "fp64 fragments" if pipe == "fp64" else "fp16, bf16 or tf32 inputs and fp32 sums"
    return Advice(
        "tensor_cores_idle",
        load.gain(scales | {pipe: plain / tensor}),
        evidence=f"The tensor cores are idle while {pipe} does {format_number(flops / data)} FLOPs per byte, "
        f"and their roof is {format_number(tensor / plain)} times as high",
        fix=f"If this is a matrix product or a convolution, use wmma, mma.sync or a library, with {types}.",
        counter=metric(f"flops.{pipe}"),
        location=load.hottest_line(lambda line: total(line, metric(f"flops.{pipe}"))),
        moves_roof=True,
    )
