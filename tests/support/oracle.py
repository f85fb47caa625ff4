"""Small kernels that a GPU and the emulator both run, and what the GPU answered.

With a Hopper GPU, `python tests/support/oracle.py` records oracle.json anew.
Every wait here is bounded. Floats are small multiples of a power of two, so that sums are exact, but for
the cases with a tolerance.
"""

import hashlib
import itertools
import json
import math
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np

from ado import emulator
from ado.system.files import cache_dir, write_atomically
from ado.toolchain.build import build
from ado.toolchain.program import BuildRequest

ANSWERS = Path(__file__).with_suffix(".json")
DTYPES = {
    "u8": np.uint8, "s8": np.int8, "u16": np.uint16, "u32": np.uint32, "s32": np.int32, "u64": np.uint64,
    "s64": np.int64, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "tf32": np.float32,
    "f64": np.float64, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
}  # fmt: skip
SHARED = 32768
PROLOGUE = f"""
    __shared__ __align__(1024) uint4 memory[{SHARED // 16}];
    __shared__ u64 barrier;
    u32 tile = at(memory), bar = at(&barrier);
    for (int i = t; i < {SHARED // 16}; i += blockDim.x) memory[i] = ((const uint4*)in)[i];
    if (t == 0) INIT(bar, 1);
    PROXY_FENCE;
    CLUSTER_SYNC;
"""
DUMP = f"""
    CLUSTER_SYNC;
    for (int i = t; i < {SHARED // 16}; i += blockDim.x)
        ((uint4*)out)[blockIdx.x * {SHARED // 16} + i] = memory[i];
"""


@dataclass(frozen=True)
class Case:
    """The body of a kernel of `in`, `data`, `out`, a tensor map of `data` or `out`, and the numbers `p`."""

    body: str
    kind: str = "u32"  # of the three buffers' elements
    numbers: tuple[int, ...] = ()
    tensor: dict = field(default_factory=dict)
    maps_output: bool = False
    cluster: tuple[int, ...] = (1, 1, 1)
    grid: tuple[int, ...] = (1, 1, 1)
    threads: int = 128
    answer: str = "u8"  # how to read `out`
    tolerance: float = 0.0  # as a share of the answer's largest value

    @property
    def source(self):
        shape = ", ".join(map(str, self.cluster))
        bounds = f"__cluster_dims__({shape}) __launch_bounds__({self.threads}, 1)"
        parameters = "const char* in, const char* data, char* out, MAP map, const u64* p"
        return f"{bounds} KERNEL({parameters}) {{{self.body}}}\n"


def tile_cases():
    def copy(rank, instruction, operands, after):
        corner = ", ".join(f"%{3 + axis}" for axis in range(rank))
        values = ", ".join(f'"r"(int(p[{2 + axis}]))' for axis in range(rank))
        text = f"{instruction.replace('#', str(rank))} {operands.replace('#', f'[%1, {{{corner}}}]')};"
        return f'RUN("{text}", "r"(tile + u32(p[0])), "l"(&map), "r"(bar), {values}); {after}'

    def load(rank, extra="", operand="", issuer="true"):
        form = f"cp.async.bulk.tensor.#d.shared::cluster.global.tile.mbarrier::complete_tx::bytes{extra}"
        start = copy(rank, form, f"[%0], #, [%2]{operand}", "")
        first = f"EXPECT(bar, u32(p[1])); if ({issuer}) {start}"
        return f"{PROLOGUE} if (t == 0) {{ {first} }} BOUNDED_WAIT(bar, 0); {DUMP}"

    def store(rank, operation=""):
        form = (
            f"cp{'.reduce' * bool(operation)}.async.bulk.tensor.#d.global.shared::cta{operation}.bulk_group"
        )
        return f"{PROLOGUE} if (t == 0) {{ {copy(rank, form, '#, [%0]', 'STORES_DONE;')} }}"

    def case(body, kind, shape, box, corner, offset=0, padding=0, **more):
        size, tensor = (
            np.dtype(DTYPES[kind]).itemsize,
            {key: more.pop(key, 0) for key in ("swizzle", "nan_fill")},
        )
        strides = tuple(
            size * (shape[0] + padding) * math.prod(shape[1:axis]) for axis in range(1, len(shape))
        )
        tensor |= {"element": kind, "shape": shape, "strides": strides, "box": box}
        numbers = (offset, size * math.prod(box), *corner)
        return Case(body, kind, numbers, tensor, maps_output="bulk_group" in body, **more)

    shape, box = (24, 5, 4, 3, 3), (8, 3, 2, 2, 2)
    for rank in range(1, 6):
        for name, corner in {"inside": (8, 1, 1, 0, 1), "edge": (20, 3, 3, 2, 2)}.items():
            yield f"tile load {rank}d {name}", case(load(rank), "u32", shape[:rank], box[:rank], corner)
            yield f"tile store {rank}d {name}", case(store(rank), "u32", shape[:rank], box[:rank], corner)
        yield (
            f"tile load {rank}d before",
            case(load(rank), "u32", shape[:rank], box[:rank], (-4, -1, -1, 0, -1)),
        )
        yield (
            f"tile add {rank}d",
            case(store(rank, ".add"), "u32", shape[:rank], box[:rank], (20, 1, 1, 2, 0)),
        )
    for swizzle, offset in itertools.product((32, 64, 128), (0, 384)):
        for name, width in {"": swizzle // 2, " narrow": 8}.items():
            for way, body in {"load": load(2), "store": store(2)}.items():
                form = case(body, "u16", (80, 30), (width, 20), (24, 12), offset, swizzle=swizzle)
                yield f"tile {way} swizzle {swizzle} at {offset}{name}", form
    yield "tile load 3d swizzled", case(load(3), "u8", (128, 6, 9), (64, 5, 3), (96, 2, 1), swizzle=64)
    yield "tile load ragged row", case(load(2), "u8", (37, 9), (32, 4), (16, 7), padding=11)
    yield "tile store ragged row", case(store(2), "u8", (37, 9), (32, 4), (16, 7), padding=11)
    yield "tile store ragged 1d", case(store(1), "f32", (37,), (32,), (16,))
    for kind in ("f16", "bf16", "f32", "f64"):
        yield f"tile load nan {kind}", case(load(2), kind, (24, 5), (16, 4), (16, 3), nan_fill=True)
    for kind, operations in REDUCTIONS.items():
        for operation in operations:
            yield f"tile {operation} {kind}", case(store(2, f".{operation}"), kind, (24, 5), (16, 4), (16, 0))
    body = load(2, ".multicast::cluster", ", 0xF", "own_rank() == 1")
    clusters = {"cluster": (4, 1, 1), "grid": (4, 1, 1)}
    yield "tile multicast", case(body, "u16", (80, 30), (64, 20), (24, 12), swizzle=128, **clusters)


REDUCTIONS = {
    "u32": ("add", "min", "max", "inc", "dec", "and", "or", "xor"),
    "s32": ("min", "max"),
    "u64": ("add", "max"),
    "s64": ("min",),
    "f16": ("add", "min", "max"),
    "bf16": ("add", "max"),
    "f32": ("add",),
}


def bulk_cases():
    def first(code):
        return f"{PROLOGUE} if (t == 0) {{ {code} }}"

    def pair(code, size):
        other = "u32 peer = own_rank() ^ 1, there = in_block(tile, peer), their_bar = in_block(bar, peer);"
        body = f"{PROLOGUE} {other} if (t == 0) EXPECT(bar, {size}); {code} BOUNDED_WAIT(bar, 0); {DUMP}"
        return Case(body, cluster=(2, 1, 1), grid=(2, 1, 1))

    wait = f"BOUNDED_WAIT(bar, 0); {DUMP}"
    yield "bulk load", Case(first("EXPECT(bar, 1040); LOAD(tile + 48, data + 16, 1040, bar);") + wait)
    counts = """RUN("mbarrier.expect_tx.shared.b64 [%0], 96;", "r"(bar)); LOAD(tile, data, 64, bar);
        RUN("mbarrier.complete_tx.relaxed.cta.shared.b64 [%0], 32;", "r"(bar)); ARRIVE(bar);
        RUN("cp.async.bulk.prefetch.L2.global [%0], 256;", "l"(data));"""
    yield "bulk load counted apart", Case(first(counts) + wait)
    yield "bulk store", Case(first("STORE(out + 32, tile + 16, 2064); STORES_DONE;"))
    for kind, operations in (REDUCTIONS | {"f64": ("add",)}).items():
        for name in operations:
            suffix = (
                "b32"
                if name in ("and", "or", "xor")
                else f"noftz.{kind}"
                if name == "add" and "16" in kind
                else kind
            )
            form = f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{name}.{suffix} [%0], [%1], 512;"
            yield (
                f"bulk {name} {kind}",
                Case(first(f'RUN("{form}", "l"(out), "r"(tile)); STORES_DONE;'), kind),
            )
    yield (
        "bulk multicast",
        pair("if (t == 0) MULTICAST(tile + 256 * peer, data + 512 * peer, 256, bar, 3);", 512),
    )
    yield "bulk to a peer", pair("if (t == 0) SEND(there + 4096, tile + 64 * peer, 1024, their_bar);", 1024)
    form = 'cp.reduce.async.bulk.shared::cluster.shared::cta" COUNTED ".add.u32 [%0], [%1], 256, [%2];'
    operands = '"r"(there + 4096), "r"(tile + 64 * peer), "r"(their_bar)'
    yield "bulk add to a peer", pair(f'if (t == 0) RUN("{form}", {operands});', 256)
    for name, form, size in (
        ("st.async", 'st.async.weak.shared::cluster" COUNTED ".b32 [%0], %1', 4),
        ("st.async.v4", 'st.async.weak.shared::cluster" COUNTED ".v4.b32 [%0], {%1, 1, %1, 3}', 16),
        ("red.async", 'red.async.relaxed.cluster.shared::cluster" COUNTED ".max.u32 [%0], %1', 4),
    ):
        operands = f'"r"(there + {size} * t), "r"(t * 0x1234567 + peer), "r"(their_bar)'
        yield name, pair(f'RUN("{form}, [%2];", {operands});', 128 * size)


def cluster_cases():
    names = [
        f"{name}.{axis}"
        for name in ("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid")
        for axis in "xyz"
    ]
    reads = "".join(
        f'asm("mov.u32 %0, %%{name};" : "=r"(row[{index}]));'
        for index, name in enumerate((*names, "cluster_ctarank", "cluster_nctarank"))
    )
    row = "u32* row = (u32*)out + 16 * (blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z));"
    yield "cluster registers", Case(f"{row} if (t == 0) {{ {reads} }}", cluster=(2, 2, 2), grid=(4, 6, 2))
    remote = """auto cluster = cooperative_groups::this_cluster();
        u32 rank = cluster.block_rank(), *own = (u32*)memory;
        u32* next = cluster.map_shared_rank(own, (rank + 1) % 4);
        next[t] = next[200 + t] * 3 + rank + 16 * cluster.query_shared_rank(next);
        next[400 + t] = __isShared(next) + 2 * __isClusterShared(next) + 4 * __isClusterShared(in);
        atomicAdd(cluster.map_shared_rank(own, t % 4) + 600 + t % 3, t * rank);
        RUN("red.shared::cluster.max.u32 [%0], %1;",
            "r"(in_block(tile + 4000, 3 - rank)), "r"(u32(t) << 25));"""
    yield "distributed shared memory", Case(PROLOGUE + remote + DUMP, cluster=(4, 1, 1), grid=(4, 1, 1))
    elect = r"""u32 leader, chosen;
        asm volatile("{.reg .pred p; elect.sync %0|p, -1; selp.u32 %1, 1, 0, p;}"
            : "=r"(leader), "=r"(chosen));
        if (t < 128) RUN("setmaxnreg.dec.sync.aligned.u32 40;");
        else RUN("setmaxnreg.inc.sync.aligned.u32 232;");
        ((u32*)out)[t] = 2 * leader + chosen;"""
    yield "elect and setmaxnreg", Case(elect, threads=384)


def descriptor(start, leading, stride, swizzle, base=0):
    return (
        start >> 4 | leading << 12 | stride << 28 | base << 49 | {0: 0, 128: 1, 64: 2, 32: 3}[swizzle] << 62
    )


def wgmma(n, d, a, b, registers=False, scales="1, 1", transposes="0, 0", extra=""):
    """Two products: the first drops the accumulators unless p[2] is set, and the second is 32 bytes on."""
    count, bits = n // (4 if d == "f16" else 2), 8 * np.dtype(DTYPES[a]).itemsize
    sums = ", ".join(f"%{index}" for index in range(count))
    first = "{" + ", ".join(f"%{count + 3 + index}" for index in range(4)) + "}" if registers else f"%{count}"
    last = "" if d == "s32" else f", {scales}" + (f", {transposes[3 * registers :]}" if bits == 16 else "")
    form = f"wgmma.mma_async.sync.aligned.m64n{n}k{256 // bits}{extra}.{d}.{a}.{b}"
    form += f" {{{sums}}}, {first}, %{count + 1}, p{last};"
    outputs = ", ".join(f'"+r"(d[{index}])' for index in range(count))
    fragments = ", ".join(f'"r"(a.{part})' for part in "xyzw")
    start = "0x3C004000" if d == "f16" else "__float_as_uint(i + t)" if d == "f32" else "0x7FFFF000 - t"
    return f"""{PROLOGUE}
        u32 d[{count}];
        uint4 a = ((const uint4*)data)[t];
        for (int i = 0; i < {count}; ++i) d[i] = {start};
        for (int i = 0; i < {count}; ++i) PIN(d[i]);
        u64 base = (tile & 0x3FFFF) >> 4, left = p[0] + base, right = p[1] + base;
        u32 keep = p[2];
        MMA_FENCE;
        #pragma unroll
        for (int step = 0; step < 2; ++step)
            asm volatile("{{.reg .pred p; setp.ne.u32 p, %{count + 2}, 0; {form}}}" : {outputs}
                : "l"(left + 2 * step), "l"(right + 2 * step), "r"(keep | step), {fragments} : "memory");
        MMA_COMMIT; MMA_WAIT(0);
        for (int i = 0; i < {count}; ++i) PIN(d[i]);
        for (int i = 0; i < {count}; ++i) ((u32*)out)[i * blockDim.x + t] = d[i];"""


def wgmma_cases():
    def tiles(swizzle, leading=128, stride=None, keep=0, start=0, base=0):
        stride = stride or 8 * (swizzle or 32)
        return *(descriptor(at + start, leading, stride, swizzle, base) for at in (0, 9216)), keep

    for swizzle in (0, 32, 64, 128):
        body = wgmma(24, "f32", "f16", "f16")
        yield f"wgmma swizzle {swizzle}", Case(body, "f16", tiles(swizzle))
        yield f"wgmma swizzle {swizzle} spread", Case(body, "f16", tiles(swizzle, 512, 2048))
        for base in (0, 3):
            yield (
                f"wgmma swizzle {swizzle} at 384 base {base}",
                Case(body, "f16", tiles(swizzle, start=384, base=base)),
            )
        for transposes in ("1, 0", "0, 1", "1, 1"):
            body = wgmma(136, "f32", "bf16", "bf16", transposes=transposes)
            yield (
                f"wgmma swizzle {swizzle} transposed {transposes}",
                Case(body, "bf16", tiles(swizzle, 2048, 1024)),
            )
    forms = [("f32", kind, kind) for kind in ("f16", "bf16", "tf32")] + [
        ("f16", "f16", "f16"),
        ("f16", "e4m3", "e4m3"),
    ]
    forms += [("f32", a, b) for a, b in itertools.product(("e4m3", "e5m2"), repeat=2)]
    forms += [("s32", a, b) for a, b in itertools.product(("s8", "u8"), repeat=2)]
    for (d, a, b), registers in itertools.product(forms, (False, True)):
        name, body = f"wgmma {d}.{a}.{b}" + " from registers" * registers, wgmma(16, d, a, b, registers)
        yield name, Case(body, "fp8" if a.startswith("e") else a, tiles(128, keep=1))
    yield "wgmma satfinite", Case(wgmma(16, "s32", "s8", "s8", extra=".satfinite"), "s8", tiles(64, keep=1))
    for scales in ("-1, 1", "1, -1", "-1, -1"):
        yield (
            f"wgmma scales {scales}",
            Case(wgmma(8, "f32", "f16", "f16", scales=scales), "f16", tiles(32, keep=1)),
        )
    yield (
        "wgmma widest, two warpgroups",
        Case(wgmma(256, "f32", "f16", "f16", True, transposes="0, 1"), "f16", tiles(128, 2048), threads=256),
    )
    for kind, tolerance in {"f16": 1e-5, "bf16": 1e-5, "tf32": 1e-5, "e4m3": 1e-3}.items():
        body = wgmma(16, "f32", kind, kind)
        yield f"wgmma rounding {kind}", Case(body, kind, tiles(128), answer="f32", tolerance=tolerance)


def older_cases():
    def each(kind, *expressions, **more):
        name = {"u32": "u32", "f32": "float"}[kind]
        inputs = f"const {name}* v = (const {name}*)in; {name} a = v[t], b = v[128 + t], c = v[256 + t];"
        stores = "".join(f"(({name}*)out)[{128 * i} + t] = {text};" for i, text in enumerate(expressions))
        return Case(inputs + stores, kind, **more)

    yield "integers", each(
        "u32", "a * b + c", "__umulhi(a, b)", "__mulhi(a, b)", "a / (b >> 20 | 1)",
        "int(a) % int(b >> 9 | 1)", "__byte_perm(a, b, c)", "__funnelshift_l(a, b, c)",
        "__brev(a) ^ __clz(b) ^ __popc(c)", "__dp4a(a, b, c)", "__vaddus4(a, b)",
        "__sad(a, b, c)", "int(a) >> (b & 31)",
    )  # fmt: skip
    yield "warp", each(
        "u32", "__shfl_up_sync(~0u, a, 3, 16)", "__shfl_xor_sync(~0u, a, 21)", "__shfl_sync(~0u, a, b, 8)",
        "__ballot_sync(~0u, a & 1)", "__match_any_sync(~0u, a & 3)", "__reduce_add_sync(~0u, a)",
    )  # fmt: skip
    yield "floats", each(
        "f32", "__fdiv_rn(a, 0.3f)", "__fsqrt_rz(fabsf(b))", "__fmaf_rd(a, 0.7f, c)", "rintf(a * 0.3f)",
        "__half2float(__float2half(a * 0.37f))", "__bfloat162float(__float2bfloat16(b * 0.37f))",
        "float(1.0 / (a + 0.1))",
    )  # fmt: skip
    yield (
        "functions",
        each("f32", "__expf(a)", "sinf(b)", "tanhf(c)", "__log2f(a * a + 1)", answer="f32", tolerance=1e-5),
    )
    yield "division by the largest floats", each("f32", "__fdividef(a * 1e38f, 1e38f + 1e37f * fabsf(b))")
    product = f"""{PROLOGUE} u32 a[4], b[2]; float d[4] = {{1, 2, 3, 4}};
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{%0, %1, %2, %3}}, [%4];"
            : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(tile + 48 * t));
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {{%0, %1}}, [%2];"
            : "=r"(b[0]), "=r"(b[1]) : "r"(tile + 16 * t));
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
            " {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
        RUN("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {{%1, %2, %3, %4}};",
            "r"(tile + 8192 + 16 * t), "r"(__float_as_uint(d[0])), "r"(__float_as_uint(d[1])),
            "r"(__float_as_uint(d[2])), "r"(__float_as_uint(d[3])));
        RUN("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;",
            "r"(tile + 16384 + 16 * t), "l"(data + 16 * t), "r"(t % 17));
        {DUMP}"""
    yield "ldmatrix, mma, stmatrix and cp.async", Case(product, "f16")


CASES = dict(itertools.chain(tile_cases(), bulk_cases(), cluster_cases(), wgmma_cases(), older_cases()))
_SOURCES = {
    source: f"k{number}" for number, source in enumerate(dict.fromkeys(c.source for c in CASES.values()))
}


@cache
def program():
    code = "".join(f"#include <{name}.h>\n" for name in ("cooperative_groups", "cuda_bf16", "cuda_fp16"))
    code += Path(__file__).with_name("hopper.cuh").read_text().replace("#pragma once", "")
    code += "".join(
        f'extern "C" __global__ void {source.replace("KERNEL", name)}' for source, name in _SOURCES.items()
    )
    source = cache_dir("tests") / f"{hashlib.sha256(code.encode()).hexdigest()[:16]}.cu"
    write_atomically(source, code.encode())
    return build(BuildRequest(source, "sm_90a", entries=()))


def buffers(name):
    """`in`, `data`, `out` and `p`. The bits come from a hash, as NumPy's generators may change."""
    case, count = CASES[name], 6 * SHARED
    bits = np.frombuffer(hashlib.shake_128(name.encode()).digest(8 * count), np.uint64)
    if case.kind == "fp8":  # Small in both formats: from 0.5 to 2, or to 3.
        values = np.array([0x38, 0x3C, 0x40, 0xB8, 0xBC, 0xC0], np.uint8)[bits % 6]
    elif case.kind[0] in "us":
        values = bits.view(DTYPES[case.kind])
    else:
        values = (bits % 20001 / 7000 - 1.4 if case.tolerance else bits % 17 / 4 - 2).astype(
            DTYPES[case.kind]
        )
    raw = values.view(np.uint8)[:count].copy()
    out = np.zeros(4 * SHARED, np.uint8) if case.tolerance else raw[2 * SHARED :]
    return (
        raw[:SHARED],
        raw[SHARED : 2 * SHARED],
        out,
        np.array([n % 2**64 for n in (*case.numbers, 0)], np.uint64),
    )


def _arguments(case, addresses, encode):
    tensor = case.tensor and emulator.TensorMap(addresses[1 + case.maps_output], **case.tensor)
    pointers = [np.uint64(address) for address in addresses]
    return [
        *pointers[:3],
        np.frombuffer(encode(tensor) if tensor else bytes(128), "V128").copy(),
        pointers[3],
    ]


@cache
def _module():
    return emulator.Module(program().ptx, emulator.Memory())


def on_emulator(name):
    case, arrays, module = CASES[name], buffers(name), _module()
    addresses = [module.memory.map(array) for array in arrays]
    arguments = _arguments(case, addresses, emulator.TensorMap.encode)
    result = module.kernel(_SOURCES[case.source]).launch(case.grid, case.threads, arguments)
    for address in addresses:
        module.memory.unmap(address)
    assert result.complete, str(result.fault)
    return arrays[2].view(DTYPES[case.answer])


@cache
def _gpu_module():
    import cupy

    return cupy.RawModule(path=str(program().cubin_path))


def on_gpu(name):
    import cupy

    from ado.measure.cuda.driver import encode_tiled

    case, arrays = CASES[name], [cupy.asarray(array) for array in buffers(name)]
    arguments = _arguments(case, [array.data.ptr for array in arrays], encode_tiled)
    _gpu_module().get_function(_SOURCES[case.source])(case.grid, (case.threads,), tuple(arguments))
    return arrays[2].get().view(DTYPES[case.answer])


def digest(name, answer):
    """A hash, or for sums that may differ in their last bits, a sample of them."""
    if CASES[name].tolerance:
        return [float(f"{value:.8g}") for value in answer[np.flatnonzero(answer)[-1] :: -29]]
    return hashlib.sha256(answer.tobytes()).hexdigest()[:16]


def record():
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(digest(name, on_gpu(name)))}" for name in CASES)
    ANSWERS.write_text(f'{{"card": {json.dumps(card)}, "answers": {{\n{rows}\n}}}}\n')


if __name__ == "__main__":
    record()
