# @package _global_
# An audit of every built-in kernel, with all its steps, at the sizes meant for a GPU.
audits: [gemm, avg_matvec, cosine, resample, transpose, reduce, elementwise, softmax, attention]
full_size: true
all: true
