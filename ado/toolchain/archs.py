"""Architectures by name: sm_80, and sm_90a or sm_100f for features that later ones lack."""

from ado.hardware.architectures import capability


def runs_on(needed: str, device: str) -> bool:
    """Whether code written for `needed` can be built for the device."""
    if needed.endswith("a"):
        return capability(device) == capability(needed)
    if needed.endswith("f") and capability(device) // 10 != capability(needed) // 10:
        return False
    return capability(device) >= capability(needed)


def build_arch(needed: str | None, device: str) -> str:
    """The device's own architecture, with the suffix that unlocks the features asked for."""
    suffix = needed[-1] if needed and needed.endswith(("a", "f")) else ""
    return f"sm_{capability(device)}{suffix}"
