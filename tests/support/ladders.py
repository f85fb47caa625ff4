"""Sizes that no tile, warp or vector divides, for the built-in kernels."""

from support.jobs import builtin_spec

LEAST = {
    "gemm": {"m": 1, "n": 1, "k": 1},
    "avg_matvec": {"n": 1, "l": 1, "m": 1},
    "cosine": {"n": 1, "d": 1},
    "resample": {"batch": 1, "steps": 1, "targets": 1, "features": 1},
    "transpose": {"n": 1},
    "reduce": {"n": 1},
    "elementwise": {"n": 1},
    "softmax": {"m": 1, "n": 1},
    "attention": {"heads": 1, "n": 1},
}
# Then its edge sizes: an odd one, and a ragged one that still takes the aligned, wide paths.
AWKWARD = {kernel: [least, *builtin_spec(kernel).edge_sizes] for kernel, least in LEAST.items()}

# A step, a size and params, for paths that its defaults do not take at those sizes.
CORNERS = [
    ("gemm", "warp_tiled", {"m": 131, "n": 132, "k": 20}, {}),  # the first tiles begin before k does
    ("gemm", "persistent", {"m": 2200, "n": 264, "k": 8}, {}),  # a whole band, and a part of one
    ("avg_matvec", "overlapped", {"n": 67, "l": 70, "m": 4}, {}),
    ("avg_matvec", "overlapped", {"n": 2, "l": 3, "m": 1028}, {}),  # nothing is left past the cut
    ("resample", "persistent", AWKWARD["resample"][2], {"BLOCKS": 3}),
    ("resample", "tma", {"batch": 2, "steps": 300, "targets": 41, "features": 136}, {}),
    ("resample", "double_buffered", AWKWARD["resample"][2], {"TURNS": 7}),
    ("resample", "specialized", AWKWARD["resample"][2], {"TURNS": 7}),
    ("softmax", "cluster", {"m": 2, "n": 40_008}, {}),
    ("softmax", "st_async", {"m": 2, "n": 40_008}, {}),
]

# These reach the CPU variants' second block, chunk or panel, and their streaming stores.
LARGE = {
    "gemm": [{"m": 401, "n": 323, "k": 530}],
    "transpose": [{"n": 1040}, {"n": 1027}],
    "reduce": [{"n": 600_011}],
}
