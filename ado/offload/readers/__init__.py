"""Profiles of CPU programs: sampled stacks and `perf stat`."""
