"""Architectures, devices and their peaks."""
