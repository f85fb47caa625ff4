"""cuBLASLt's product with a fused bias and relu, as ctypes reaches it."""

import numpy as np

from cupy import _machine

_DTYPES = {0: np.dtype("float32"), 2: np.dtype("float16")}
_COMPUTE_32F, _EPILOGUE, _BIAS_POINTER, _RELU_BIAS = 68, 7, 8, 6


class CublasLt:
    def __init__(self):
        self.objects = []

    def _create(self, handle, *arguments):
        self.objects.append({"made with": [getattr(value, "value", value) for value in arguments]})
        handle._obj.value = len(self.objects)

    def _set(self, handle, attribute, value, size):
        self.objects[handle.value - 1][attribute] = value._obj.value

    def __getattr__(self, name):
        actions = {"Create": self._create, "SetAttribute": self._set, "Destroy": id}
        (action,) = (action for ending, action in actions.items() if name.endswith(ending))
        return action

    def cublasLtMatmulAlgoGetHeuristic(self, *arguments):
        arguments[-1]._obj.value = 1

    def cublasLtMatmul(self, _, operation, alpha, a, a_as, b, b_as, beta, c, c_as, d, d_as, *rest):
        settings = self.objects[operation.value - 1]
        assert (settings["made with"], settings[_EPILOGUE]) == ([_COMPUTE_32F, 0], _RELU_BIAS)
        assert (alpha._obj.value, beta._obj.value) == (1, 0)
        bias_at = settings[_BIAS_POINTER]

        def work(queue, forced):
            left, right, result = map(self._column_major, (a, b, d), (a_as, b_as, d_as))
            bias = _machine.bytes_at(bias_at, 4 * len(result)).view(np.float32)
            result[...] = np.maximum(left.astype(np.float32) @ right.astype(np.float32) + bias[:, None], 0)
            return _machine.KERNEL_US

        _machine.streams[rest[-1].value or 0].add(work, "gemm")

    def _column_major(self, address, layout):
        kind, rows, columns, leading = self.objects[layout.value - 1]["made with"]
        assert leading >= rows
        raw = _machine.bytes_at(address.value, columns * leading * _DTYPES[kind].itemsize)
        return raw.view(_DTYPES[kind]).reshape(columns, leading).T[:rows]
