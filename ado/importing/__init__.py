"""Profilers' files and other stores as runs, and `ado profile`."""
