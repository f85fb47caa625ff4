"""Processes, locks, users' files, errors and units."""
