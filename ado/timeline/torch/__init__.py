"""The traces of the PyTorch profiler."""
