"""The `cuda` runner. Only workers touch the GPU, and only through `driver` and `monitor`."""
