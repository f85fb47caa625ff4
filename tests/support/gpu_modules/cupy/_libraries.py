"""What ado reaches through ctypes: a few calls of the driver, and CUPTI's activity records."""

import ctypes
import struct

from ado.emulator import TensorMap
from cupy import _machine
from cupy._cublaslt import CublasLt

_RECORD_BYTES = 112
_KERNEL = 10
_names = {}


class Driver:
    def cuDriverGetVersion(self, version):
        version._obj.value = _machine.state().get("cuda_version", 12080)

    def cuStreamSetAttribute(self, stream, attribute, value):
        assert (attribute, value) == (1, bytes(64))

    def cuCtxResetPersistingL2Cache(self):
        _machine.log("reset persisting")

    def cuTensorMapEncodeTiled(self, made, kind, rank, address, shape, strides, box, steps, *options):
        interleave, swizzle, promotion, fill = options
        assert made.value % 64 == address.value % 16 == interleave == 0
        assert steps[:rank] == [1] * rank
        element = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16")[kind]
        axes = tuple(shape[:rank]), tuple(strides[: rank - 1]), tuple(box[:rank])
        _machine.log("tensor map", address.value, element, *axes, swizzle, promotion, fill)
        tensor_map = TensorMap(address.value, element, *axes, swizzle and 16 << swizzle, bool(fill))
        ctypes.memmove(made, tensor_map.encode(), 128)
        return 0


class Cupti:
    def cuptiActivityRegisterCallbacks(self, request, complete):
        self.request, self.complete = request, complete
        return _machine.state().get("cupti_error", 0)

    def cuptiGetResultString(self, status, text):
        text._obj.value = b"CUPTI_ERROR_NOT_SUPPORTED"

    def cuptiActivityEnable(self, kind):
        _machine.tracing.add(kind)

    def cuptiActivityDisable(self, kind):
        _machine.tracing.discard(kind)

    def cuptiActivityFlushAll(self, flag):
        address, size, most = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
        self.request(*map(ctypes.byref, (address, size, most)))
        records = b"".join(_record(*activity) for activity in _machine.activities)
        _machine.activities.clear()
        assert len(records) <= size.value
        ctypes.memmove(address, records, len(records))
        self.complete(None, 0, address, size, len(records))

    def cuptiActivityGetNextRecord(self, buffer, used, record):
        record._obj.value = record._obj.value + _RECORD_BYTES if record._obj.value else buffer.value
        return record._obj.value >= buffer.value + used.value


def _record(name, order, start_us, end_us):
    times = [round(1e3 * time) + 1 for time in (start_us, end_us)]
    if isinstance(name, int):
        return struct.pack("I12x2Q12xI64x", name, *times, order)
    text = _names.setdefault(name, ctypes.create_string_buffer(name.encode()))
    return struct.pack("I12x2Q60xI8xQ", _KERNEL, *times, order, ctypes.addressof(text))


def install():
    class Library(ctypes.CDLL):
        def __new__(cls, name, *args, **options):
            fakes = {"libcuda.so.1": Driver, "libcupti": Cupti, "libcublasLt.so.12": CublasLt}
            fake = next((fake for part, fake in fakes.items() if part in str(name)), None)
            return fake() if fake else super().__new__(cls)

    ctypes.CDLL = Library
