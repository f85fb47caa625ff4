"""Floating-point instructions, bit for bit: against NumPy, and exact fractions for directed rounding."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support.emulation import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
ROUNDINGS = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
INTEGERS = {
    "s8": np.int8,
    "u16": np.uint16,
    "s32": np.int32,
    "u32": np.uint32,
    "s64": np.int64,
    "u64": np.uint64,
}


def samples(name, arity):
    """Every combination of edge values, then random bit patterns, then random numbers of like size."""
    dtype, random = np.dtype(DTYPES[name]), np.random.default_rng(11)
    info = ml_dtypes.finfo(dtype)
    edges = [
        0.0,
        -0.0,
        1 + float(info.eps),
        -2.5,
        info.max,
        -info.tiny,
        info.smallest_subnormal,
        np.inf,
        np.nan,
    ]
    return [
        np.concatenate(
            [
                np.array(column, np.float64).astype(dtype),
                np.frombuffer(random.bytes(150 * dtype.itemsize), dtype),
                random.normal(0, 4, 150).astype(dtype),
            ]
        )
        for column in zip(*itertools.product(edges, repeat=arity), strict=True)
    ]


def assert_same(actual, expected, message=""):
    """The same numbers, with the same signs of zero; any NaN will do."""
    actual, expected = (np.asarray(values).astype(np.float64) for values in (actual, expected))
    np.testing.assert_array_equal(actual, expected, err_msg=message)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]), message)


def rounded(exact, dtype, mode):
    """A nonzero fraction, rounded to the format."""
    info, size = ml_dtypes.finfo(dtype), abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result, sign = abs(ROUNDINGS[mode](exact / unit) * unit), 1 if exact > 0 else -1
    if result > float(info.max):
        return sign * (math.inf if mode in ("rn", "rp" if sign > 0 else "rm") else float(info.max))
    return math.copysign(float(result), sign)


def check_exactly(ptx, dtype, mode, function, *inputs):
    """Compares wherever the inputs are finite and the exact result is not zero."""
    actual, checked = evaluate(ptx, dtype, *inputs).astype(np.float64), 0
    for got, *values in zip(actual, *(array.astype(object) for array in inputs), strict=True):
        values = [value if isinstance(value, int) else float(value) for value in values]
        if all(map(math.isfinite, values)) and (exact := function(*map(Fraction, values))):
            expected, checked = rounded(exact, dtype, mode), checked + 1
            assert (got, np.signbit(got)) == (expected, np.signbit(expected)), (ptx, values)
    assert checked > 100


EXACT = {
    "add": (2, lambda a, b: a + b),
    "sub": (2, lambda a, b: a - b),
    "mul": (2, lambda a, b: a * b),
    "fma": (3, lambda a, b, c: a * b + c),
    "div": (2, lambda a, b: b and a / b),
    "rcp": (1, lambda a: a and 1 / a),
}


@pytest.mark.parametrize("name", DTYPES)
def test_arithmetic_matches_numpy_on_special_values(name):
    a, b = samples(name, 2)
    cases = {"add.rn": a + b, "sub.rn": a - b, "mul.rn": a * b}
    for opcode, expected in (cases | ({"div.rn": a / b} if a.itemsize > 2 else {})).items():
        assert_same(evaluate(f"{opcode}.{name} d, a, b", a.dtype, a, b), expected, opcode)
    assert_same(evaluate(f"neg.{name} d, a", a.dtype, a), -a)
    assert_same(evaluate(f"abs.{name} d, a", a.dtype, a), abs(a))


@pytest.mark.parametrize("mode", ROUNDINGS)
@pytest.mark.parametrize("name", ["f32", "f64"])
def test_arithmetic_in_every_rounding_mode(name, mode):
    for opcode, (arity, function) in EXACT.items():
        ptx = f"{opcode}.{mode}.{name} d, {', '.join('abc'[:arity])}"
        check_exactly(ptx, DTYPES[name], mode, function, *samples(name, arity))
    assert np.float64(1) + np.float64(1e-30) == 1 == np.float64(1) - np.float64(1e-30), (
        "the host's mode changed"
    )


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_square_roots_bracket_the_true_root(name):
    (a,) = samples(name, 1)
    assert_same(evaluate(f"sqrt.rn.{name} d, a", a.dtype, a), np.sqrt(a))
    a = a[np.isfinite(a) & (a > 0)]
    down, up = (evaluate(f"sqrt.{mode}.{name} d, a", a.dtype, a) for mode in ("rm", "rp"))
    assert (up <= np.nextafter(down, np.inf)).all()
    for low, square, high in zip(down.tolist(), a.tolist(), up.tolist(), strict=True):
        assert Fraction(low) ** 2 <= Fraction(square) <= Fraction(high) ** 2


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_half_fma_rounds_once_and_in_both_halves(name):
    inputs = [array[:1028] for array in samples(name, 3)]
    # 1.5 × (1 + eps) is a tie, which the tiny addend must break.
    for array, value in zip(
        inputs,
        (1.5, 1 + float(ml_dtypes.finfo(DTYPES[name]).eps), -6e-8 if name == "f16" else -1e-30),
        strict=True,
    ):
        array[-1] = value
    check_exactly(f"fma.rn.{name} d, a, b, c", DTYPES[name], "rn", EXACT["fma"][1], *inputs)
    scalar = evaluate(f"fma.rn.{name} d, a, b, c", DTYPES[name], *inputs)
    paired = evaluate(f"fma.rn.{name}x2 d, a, b, c", np.uint32, *(array.view(np.uint32) for array in inputs))
    assert_same(paired.view(DTYPES[name]), scalar)


def test_flushing_and_saturation():
    def flush(x):
        return np.where(abs(x) < np.finfo(np.float32).tiny, np.copysign(np.float32(0), x), x)

    a, b = samples("f32", 2)
    assert_same(evaluate("mul.ftz.f32 d, a, b", a.dtype, a, b), flush(flush(a) * flush(b)))
    assert_same(evaluate("add.sat.f32 d, a, b", a.dtype, a, b), np.where(a + b > 0, np.minimum(a + b, 1), 0))
    assert_same(evaluate("cvt.ftz.f32.f32 d, a", a.dtype, a), flush(a))
    assert_same(evaluate("copysign.f32 d, a, b", a.dtype, a, b), np.copysign(b, a))


@pytest.mark.parametrize("name", DTYPES)
def test_extremes_and_comparisons_with_nan(name):
    a, b = samples(name, 2)
    x, y = a.astype(np.float64) + 0.0, b.astype(np.float64) + 0.0  # Adding quietens signalling NaNs.
    for opcode, expected in {"min": np.fmin(x, y), "max": np.fmax(x, y), "max.NaN": np.maximum(x, y)}.items():
        actual = evaluate(f"{opcode}.{name} d, a, b", a.dtype, a, b)
        np.testing.assert_array_equal(actual.astype(np.float64), expected, opcode)
    zeros = np.array([0.0, -0.0], a.dtype)
    assert_same(evaluate(f"min.{name} d, a, b", a.dtype, zeros, zeros[::-1]), [-0.0, -0.0])
    unordered = np.isnan(x) | np.isnan(y)
    outcomes = {
        "eq": x == y,
        "ne": (x != y) & ~unordered,
        "lt": x < y,
        "le": x <= y,
        "gt": x > y,
        "ge": x >= y,
    }
    outcomes |= {f"{key}u": holds | unordered for key, holds in outcomes.items()} | {"nan": unordered}
    for key, expected in outcomes.items():
        actual = evaluate(f"setp.{key}.{name} p, a, b; selp.u32 d, 1, 0, p", np.uint32, a, b)
        np.testing.assert_array_equal(actual, expected, key)


def test_classes_of_numbers():
    (a,) = samples("f32", 1)
    subnormal = (a != 0) & (abs(a) < np.finfo(np.float32).tiny)
    for key, expected in {
        "finite": np.isfinite(a),
        "notanumber": np.isnan(a),
        "subnormal": subnormal,
    }.items():
        np.testing.assert_array_equal(
            evaluate(f"testp.{key}.f32 p, a; selp.u32 d, 1, 0, p", np.uint32, a), expected
        )


def test_approximate_functions():
    (a,) = samples("f32", 1)
    functions = {
        "sin": np.sin,
        "cos": np.cos,
        "lg2": np.log2,
        "ex2": np.exp2,
        "tanh": np.tanh,
        "rsqrt": lambda x: 1 / np.sqrt(x),
    }
    for opcode, function in functions.items():
        expected = function(a.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(evaluate(f"{opcode}.approx.f32 d, a", a.dtype, a), expected, rtol=2e-7)


@pytest.mark.parametrize(("target", "origin"), list(itertools.permutations(DTYPES, 2)))
def test_conversions_between_floats(target, origin):
    (a,) = samples(origin, 1)
    for mode in ROUNDINGS:
        check_exactly(f"cvt.{mode}.{target}.{origin} d, a", DTYPES[target], mode, lambda x: x, a)
    special = a[~np.isfinite(a) | (a == 0)]
    assert_same(evaluate(f"cvt.rz.{target}.{origin} d, a", DTYPES[target], special), special)


@pytest.mark.parametrize("target", DTYPES)
def test_conversions_from_integers(target):
    random = np.random.default_rng(3)
    spread = random.integers(-(2**63), 2**63, 200) >> random.integers(0, 64, 200)
    # 2**60 + 2**36 + 1 is a hair above an fp32 tie, and rounds wrongly by way of float64.
    edges = [-1, 2**24 + 1, 2**53 + 1, 2**60 + 2**36 + 1, -(2**60) - 2**36 - 1, -(2**63), 2**63 - 1]
    for (origin, dtype), mode in itertools.product(INTEGERS.items(), ROUNDINGS):
        ptx, a = f"cvt.{mode}.{target}.{origin} d, a", np.array([*edges, *spread]).astype(dtype)
        check_exactly(ptx, DTYPES[target], mode, lambda x: x, a)
    assert_same(evaluate(f"cvt.rm.{target}.s32 d, a", DTYPES[target], np.zeros(1, np.int32)), [0.0])


@pytest.mark.parametrize("origin", DTYPES)
def test_conversions_to_integers_saturate(origin):
    extra = np.array([0.5, 1.5, -0.5, 2.0**31, -(2.0**31), 2.0**63, 1.5 * 2.0**63, 2.0**64, -np.inf])
    a = np.concatenate([samples(origin, 1)[0], extra.astype(DTYPES[origin])])
    a = a[~np.isnan(a)]
    values = a.astype(np.float64)
    for mode, function in ROUNDINGS.items():
        whole = [function(x) for x in values.clip(-1e30, 1e30).tolist()]
        for target, dtype in INTEGERS.items():
            expected = [max(np.iinfo(dtype).min, min(x, np.iinfo(dtype).max)) for x in whole]
            assert evaluate(f"cvt.{mode}i.{target}.{origin} d, a", dtype, a).tolist() == expected
        integral = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}[mode](values)
        assert_same(evaluate(f"cvt.{mode}i.{origin}.{origin} d, a", a.dtype, a), integral)


def test_nan_converts_to_zero_or_the_top_bit():
    single, double = np.array([np.nan], np.float32), np.array([np.nan])
    assert evaluate("cvt.rzi.s32.f32 d, a", np.int32, single)[0] == 0
    assert evaluate("cvt.rzi.s32.f64 d, a", np.int32, double)[0] == -(2**31)
    assert evaluate("cvt.rzi.u64.f32 d, a", np.uint64, single)[0] == 2**63


@pytest.mark.parametrize(
    ("name", "dtype"), [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)]
)
def test_fp8_pairs(name, dtype):
    a, b = samples("f32", 2)
    largest = float(ml_dtypes.finfo(dtype).max)
    packed = evaluate(f"cvt.rn.satfinite.{name}x2.f32 d, a, b", np.uint16, a, b)
    assert_same(packed.view(dtype), np.stack([b, a], 1).ravel().clip(-largest, largest).astype(dtype))
    every = np.arange(256, dtype=np.uint8)
    widened = evaluate(f"cvt.rn.f16x2.{name}x2 d, a", np.uint32, every.view(np.uint16))
    assert_same(widened.view(np.float16), every.view(dtype))


def test_packed_halves_and_tf32():
    a, b = samples("f32", 2)
    packed = evaluate("cvt.rn.relu.bf16x2.f32 d, a, b", np.uint32, a, b).view(ml_dtypes.bfloat16)
    both = np.stack([b, a], 1).ravel()
    assert_same(packed, np.where(both <= 0, 0, both).astype(ml_dtypes.bfloat16))
    a = a[np.isfinite(a)]
    away = (a.view(np.uint32) + 0x1000) & 0xFFFFE000
    np.testing.assert_array_equal(evaluate("cvt.rna.tf32.f32 d, a", np.uint32, a), away)


def test_an_approximate_quotient_is_zero_for_the_largest_divisors():
    a, b = np.float32([3e38, 3e38, np.inf, -6]), np.float32([2.0**127, 2.0**126, 2.0**127, 3])
    np.testing.assert_array_equal(
        evaluate("div.approx.f32 d, a, b", np.float32, a, b), [0, a[1] / b[1], np.nan, -2]
    )
