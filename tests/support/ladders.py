"""Sizes that no tile, warp or vector divides, for the built-in kernels."""

# For each kernel: the least size, an odd one, and a ragged one that still takes the aligned, wide paths.
AWKWARD = {
    "gemm": [{"m": 1, "n": 1, "k": 1}, {"m": 67, "n": 35, "k": 45}, {"m": 70, "n": 72, "k": 136}],
    "avg_matvec": [{"n": 1, "l": 1, "m": 1}, {"n": 67, "l": 70, "m": 37}, {"n": 2, "l": 523, "m": 68}],
    "cosine": [{"n": 1, "d": 1}, {"n": 259, "d": 71}, {"n": 35, "d": 780}],
    "resample": [
        {"batch": 1, "steps": 1, "targets": 1, "features": 1},
        {"batch": 3, "steps": 300, "targets": 41, "features": 13},
        {"batch": 7, "steps": 5, "targets": 141, "features": 24},
    ],
    "transpose": [{"n": 1}, {"n": 67}, {"n": 80}],
    "reduce": [{"n": 1}, {"n": 1003}, {"n": 20_002}],
    "elementwise": [{"n": 1}, {"n": 1003}, {"n": 260}],
    "softmax": [{"m": 1, "n": 1}, {"m": 3, "n": 1003}, {"m": 3, "n": 4104}],
    "attention": [{"heads": 1, "n": 1}, {"heads": 2, "n": 135}],
}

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
