"""Nsight Compute: read its reports in every form, and drive it."""
