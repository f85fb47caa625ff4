"""Whether the machine has an NVIDIA GPU, told without its driver, which may be the broken part."""

import os
from contextlib import suppress
from pathlib import Path

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"


def has_nvidia_device(root: Path = Path("/")) -> bool:
    if all_hidden():
        return False
    # Under WSL the GPU is on no PCI bus of Linux's, and Jetson's is on none at all.
    marks = ("dev/nvidia[0-9]*", "usr/lib/wsl/lib/libcuda.so*", "dev/nvgpu")
    if any(any(root.glob(pattern)) for pattern in marks):
        return True
    for device in root.glob("sys/bus/pci/devices/*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            if vendor == _NVIDIA and kind.startswith(_DISPLAY_CLASS):
                return True
    return False


def all_hidden() -> bool:
    """The usual ways, Slurm's among them, to say that a job has no GPU."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1", "NoDevFiles")
