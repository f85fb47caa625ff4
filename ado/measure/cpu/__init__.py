"""Time Python functions on this machine."""
