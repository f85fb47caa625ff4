"""Which physical GPU an event of an export ran on."""

import numpy as np

from ado.timeline.model import TracedGpu
from ado.timeline.nsys.sqlite import Database

_PID_MASK = 0xFFFFFF


def identify_gpus(
    db: Database, processes: np.ndarray, devices: np.ndarray
) -> tuple[list[TracedGpu], np.ndarray]:
    """The GPUs in use, and each event's index among them.

    A device id is its process's own: under CUDA_VISIBLE_DEVICES, every rank calls its GPU 0.
    """
    keys, inverse = np.unique((processes & _PID_MASK) << 24 | (devices & _PID_MASK), return_inverse=True)
    pairs = [divmod(key, 1 << 24) for key in keys.tolist()]
    physical = {
        (pid, device): gpu
        for pid, device, gpu in db.rows("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId")
        if gpu is not None
    }
    mapped = all(pair in physical for pair in pairs)
    ids = [physical[pair] if mapped else pair[1] for pair in pairs]
    device_of = {gpu: device for gpu, (_, device) in zip(ids, pairs, strict=True)}
    # Labels are the program's own numbers, unless those collide.
    labels = device_of if len(set(device_of.values())) == len(device_of) else {gpu: gpu for gpu in device_of}
    order = sorted(labels, key=labels.__getitem__)
    gpus = [TracedGpu(f"GPU {labels[gpu]}", *_describe(db, gpu, mapped)) for gpu in order]
    return gpus, np.array([order.index(gpu) for gpu in ids], int)[inverse]


def _describe(db: Database, gpu: int, physical: bool) -> tuple[str | None, str | None]:
    """The name and architecture. The list can hold other vendors' adapters, which have no CUDA version."""
    columns = (
        "id|deviceId", "cuDevice", "name",
        "computeMajor|computeCapabilityMajor", "computeMinor|computeCapabilityMinor",
    )  # fmt: skip
    listed = [
        row for table in ("TARGET_INFO_GPU", "TARGET_INFO_CUDA_GPU") for row in db.rows(table, *columns)
    ]
    ours = [row for row in listed if row[2] and row[3] != 0]
    by_cuda_id = [] if physical else [row for row in ours if row[1] == gpu]
    by_id = [row for row in ours if row[0] == gpu]
    all_alike = ours if len({row[2] for row in ours}) == 1 else []
    for _, _, name, major, minor in by_cuda_id or by_id or all_alike:
        return str(name), f"sm_{major}{minor or 0}" if major else None
    return None, None
