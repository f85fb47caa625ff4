from cupy import _machine

CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8

_limits = {}  # of dynamic shared memory, by function


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA_ERROR {status}")
        self.status = status


def funcSetAttribute(f, attribute, value):
    _machine.log("attribute", attribute, value)
    if attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        _limits[f] = value


def funcGetAttribute(attribute, f):
    assert attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    return _limits[f]
