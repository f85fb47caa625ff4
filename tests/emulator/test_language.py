"""What CUDA C++ compiles to: control flow, calls, variables, libdevice and the runtime's functions."""

import math

import numpy as np
import pytest
from support.emulation import HEADER, attempt, compile_cuda, launch, marked_line, run

from ado.emulator import FaultKind, Memory, Module

BUILDS = pytest.mark.parametrize("flags", [(), ("-G",)], ids=["optimized", "debug"])

CONTROL_FLOW = """
__global__ void k(int* out) {
    int t = threadIdx.x, total = 0;
    for (int i = 0; i < t % 13; ++i) {
        if (i % 3 == t % 3) continue;
        for (int j = i; j < 9; ++j) {
            if (j * t % 11 == 7) goto done;
            if (j + i > 12) break;
            switch ((j + t) % 6) { case 0: total += 5; case 1: total ^= j; break; case 4: total *= 3; }
        }
    }
done:
    out[t] = total;
    out[70 + t] = __activemask();
}"""


def control_flow(t):
    total = 0
    for i in (i for i in range(t % 13) if i % 3 != t % 3):
        for j in range(i, 9):
            if j * t % 11 == 7:
                return total
            if j + i > 12:
                break
            total = {0: (total + 5) ^ j, 1: total ^ j, 4: total * 3}.get((j + t) % 6, total)
    return total


@BUILDS
def test_divergent_loops_compute_each_thread_and_reconverge(flags):
    out = np.zeros(140, np.int32)
    run(CONTROL_FLOW, 1, 70, out, flags=flags)
    assert out[:70].tolist() == [control_flow(t) for t in range(70)]
    assert out[70:].tolist() == [-1] * 64 + [0b111111] * 6


def test_a_loop_with_two_entries_and_a_branch_table():
    ptx = """.entry k(.param .u64 out) {
        .reg .pred p; .reg .b32 t, n, odd; .reg .b64 at;
        mov.u32 t, %tid.x; mov.u32 n, 0; and.b32 odd, t, 1;
        table: .branchtargets tens, ones;
        brx.idx odd, table;
      tens: add.u32 n, n, 10;
      ones: add.u32 n, n, 1; setp.lt.u32 p, n, t; @p bra tens;
        ld.param.u64 at, [out]; mad.wide.u32 at, t, 4, at; st.global.u32 [at], n;
    }"""
    out = np.zeros(32, np.int32)
    assert launch(HEADER + ptx, "k", 1, 32, out).complete
    assert out.tolist() == [next(n for n in range(1 if t % 2 else 11, 99, 11) if n >= t) for t in range(32)]


CALLS = """
struct Record { char tag; double weight; short codes[3]; };
struct Shape { __device__ virtual int area() const = 0; };
struct Square : Shape { int side; __device__ int area() const override { return side * side; } };
struct Line : Shape { __device__ int area() const override { return 0; } };
__device__ __noinline__ Record bump(Record r, int i) { r.codes[i % 3] += i; r.weight *= 2; return r; }
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int odd(int n, int* count);
__device__ __noinline__ int even(int n, int* count) {
    int own = 0; int r = n ? odd(n - 1, &own) : 1; *count = own + 1; return r;
}
__device__ __noinline__ int odd(int n, int* count) {
    int own = 0; int r = n ? even(n - 1, &own) : 0; *count = own + 2; return r;
}
__device__ int twice(int x) { return 2 * x; }
__device__ int negated(int x) { return -x; }
__device__ int (*table[2])(int) = {twice, negated};
__device__ __noinline__ int area(const Shape* shape) { return shape->area(); }
__global__ void k(int (*out)[32], Record record) {
    int t = threadIdx.x, count;
    Record bumped = bump(record, t);
    out[0][t] = bumped.codes[t % 3] + bumped.tag + int(bumped.weight);
    out[1][t] = fibonacci(t % 12);
    out[2][t] = even(t, &count);
    out[3][t] = count;
    out[4][t] = table[t & 1](t);
    Square square; square.side = t; Line line;
    out[5][t] = area(t % 3 ? (Shape*)&square : &line);
    out[6][t] = record.codes[t % 3];
}"""


@BUILDS
def test_calls_recursion_pointers_to_functions_and_structs_by_value(flags):
    layout = np.dtype([("tag", "i1"), ("weight", "f8"), ("codes", "i2", 3)], align=True)
    out, t = np.zeros((7, 32), np.int32), np.arange(32)
    run(CALLS, 1, 32, out, np.array((-3, 2.5, (10, 20, -30)), layout).tobytes(), flags=flags)
    codes, fibonacci = np.array([10, 20, -30])[t % 3], np.array([0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89])
    expected = [
        codes + t + 2,
        fibonacci[t % 12],
        t % 2 == 0,
        t + 1 + (t + 1) // 2,
        np.where(t % 2, -t, 2 * t),
    ]
    np.testing.assert_array_equal(out, [*expected, t * t * (t % 3 != 0), codes])


VARIABLES = """
__constant__ float weights[4] = {0.5f, -1.0f};
__device__ int numbers[4] = {1, 2, 3};
__device__ int* second = &numbers[1];
struct __attribute__((packed)) Packed { char c; int* p; };
__device__ Packed packed = {1, numbers + 2};
__device__ unsigned launches;
__device__ __noinline__ int read(const int* p) { return *p; }
__global__ void k(float* out) {
    __shared__ int near[32];
    int t = threadIdx.x, own[8];
    for (int i = 0; i < 8; ++i) own[i] = i * t;
    near[t] = 100 + t;
    out[t] = weights[t % 4] + *second + *packed.p;
    out[32 + t] = read(t % 3 == 0 ? &near[t] : t % 3 == 1 ? &own[t % 8] : numbers);
    atomicAdd(&launches, t == 0);
}"""


def test_variables_keep_their_initializers_and_values_and_generic_pointers_reach_every_space():
    ptx, symbol = compile_cuda(VARIABLES)
    memory, out, t = Memory(), np.zeros((2, 32), np.float32), np.arange(32)
    module = Module(ptx, memory)
    memory.view(module.variable("weights")).view(np.float32)[3] = 7
    for _ in range(2):
        assert module.kernel(symbol).launch(1, 32, [np.uint64(memory.map(out))]).complete
    np.testing.assert_array_equal(out[0], np.array([0.5, -1, 0, 7])[t % 4] + 5)
    np.testing.assert_array_equal(out[1], np.choose(t % 3, [100 + t, t % 8 * t, 1]))
    assert memory.view(module.variable("launches")).view(np.uint32)[0] == 2


FUNCTIONS = {
    "sin(x * x * x * x * x * x)": lambda x: np.sin(x * x * x * x * x * x),
    "cos(x)": np.cos,
    "exp(-x)": lambda x: np.exp(-x),
    "log(x)": np.log,
    "tanh(x)": np.tanh,
    "pow(x, T(1.5))": lambda x: x**1.5,
    "atan2(x, T(2))": lambda x: np.arctan2(x, 2),
    "erf(x)": np.vectorize(math.erf),
    "cbrt(x)": np.cbrt,
    "rsqrt(x)": lambda x: x**-0.5,
    "fmod(x, T(0.75))": lambda x: np.fmod(x, 0.75),
    "tgamma(x / 4)": lambda x: np.vectorize(math.gamma)(x / 4),
    "round(x)": lambda x: np.floor(x + 0.5),
}


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_libdevice(name, dtype):
    body = "".join(f"out[{row} * 64 + threadIdx.x] = {call};\n" for row, call in enumerate(FUNCTIONS))
    code = f"typedef {name} T;\n__global__ void k(T* in, T* out) {{ T x = in[threadIdx.x];\n{body}}}"
    x, out = np.geomspace(0.01, 70, 64).astype(dtype), np.zeros((len(FUNCTIONS), 64), dtype)
    run(code, 1, 64, x, out)
    for actual, (call, reference) in zip(out, FUNCTIONS.items(), strict=True):
        np.testing.assert_allclose(actual, reference(x), rtol=12 * np.finfo(dtype).eps, err_msg=call)


def test_half_precision_intrinsics():
    code = """#include <cuda_fp16.h>
    #include <cuda_bf16.h>
    template <class Pair> __device__ Pair mix(Pair a, Pair b) {
        return __hfma2(h2exp(__hneg2(a)), __hgt2(a, b), __h2div(h2sqrt(a), __hmax2(b, __lowhigh2highlow(b))));
    }
    __global__ void k(float2* a, float2* b, float2* out) {
        int t = threadIdx.x;
        out[t] = __half22float2(mix(__float22half2_rn(a[t]), __float22half2_rn(b[t])));
        out[32 + t] = __bfloat1622float2(mix(__float22bfloat162_rn(a[t]), __float22bfloat162_rn(b[t])));
    }"""
    a, b = (np.random.default_rng(0).integers(1, 32, (2, 32, 2)) / 8).astype(np.float32)
    out = np.zeros((2, 32, 2), np.float32)
    run(code, 1, 32, a, b, out)
    expected = np.exp(-a) * (a > b) + np.sqrt(a) / b.max(1, keepdims=True)
    np.testing.assert_allclose(out[0], expected, rtol=2e-3)
    np.testing.assert_allclose(out[1], expected, rtol=2e-2)


def test_printf():
    code = r"""__global__ void k() {
        if (threadIdx.x < 2)
            printf("%d|%5.2f|%-3s|%c|%llx|%u|100%%\n",
                   -(int)blockIdx.x, threadIdx.x / 4.f, "é", 'x', 1ull << 40, -1);
    }"""
    rest = "|é |x|10000000000|4294967295|100%"
    assert run(code, 2, 64).output.splitlines() == [f"{-b}| 0.{q:02}{rest}" for b in (0, 1) for q in (0, 25)]


def test_printf_follows_c_where_python_differs():
    code = r"""__global__ void k(float zero) {
        printf("%#o|%#x|%.0d|%05.3d|%+u|%05f|%.2a|%*d|%.*f|%hhd",
               8, 0, 0, 7, 7u, 1 / zero, 1.0, -3, 1, -1, .5, 255);
    }"""
    assert run(code, 1, 1, 0.0).output == "010|0||  007|7|  inf|0x1.00p+0|1  |0.500000|-1"


def test_malloc_and_use_after_free():
    code = """__global__ void k(int* out, int late) {
        volatile int* p = (int*)malloc(8);
        p[1] = threadIdx.x;
        if (late) free((void*)p);
        out[threadIdx.x] = p[1];  // here
        if (!late) free((void*)p);
    }"""
    out = np.zeros(40, np.int32)
    run(code, 1, 40, out, 0)
    assert out.tolist() == list(range(40))
    fault = attempt(code, 1, 40, out, 1).fault
    assert (fault.kind, fault.line) == (FaultKind.OUT_OF_BOUNDS, marked_line(code))
