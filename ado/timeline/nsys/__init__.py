"""Nsight Systems: run it, and read its databases and tables."""
