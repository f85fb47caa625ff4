import pytest

from ado.model.expr import evaluate, evaluate_count
from ado.model.resolve import resize, resolve
from ado.model.spec import KernelSpec
from ado.system.errors import InputError
from ado.system.units import format_metric, format_number


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("cdiv(n, BLOCK)", 8),
        ("2 * n ** 2", 2_000_000),
        ("n // 3 + n % 3", 334),
        ("1 << 10", 1024),
        ("min(n, BLOCK) if n > 5 else 0", 128),
        ("32 <= BLOCK <= 1024 and not n % 7 == 0", True),
        ("T == 'half'", True),
    ],
)
def test_arithmetic(text, value):
    assert evaluate(text, {"n": 1000, "BLOCK": 128, "T": "half"}) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("BLOK * 2", "did you mean 'BLOCK'"),
        ("cdev(n, 2)", "did you mean 'cdiv'"),
        ("cdiv(n", "quote an expression"),
        ("n / 0", "division by zero"),
        ("9 ** 9 ** 9", "too large"),
        ("1 << 10 ** 9", "too large"),
        ("'a' * 10 ** 9", "text, not a number"),
        ("__import__('os')", "unknown function"),
        ("n.__class__", "not arithmetic"),
        ("[n][0]", "not arithmetic"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        evaluate(text, {"n": 1000, "BLOCK": 128})


def test_counts_may_be_written_as_floats_if_they_are_whole():
    assert evaluate_count(1e6, {}) == evaluate_count("1e6", {}) == 1_000_000
    for bad in (0, -1, 2.5, True, float("inf"), "n / 3"):
        with pytest.raises(InputError, match="whole number"):
            evaluate_count(bad, {"n": 10})


def test_numbers_have_three_digits():
    assert [format_number(v) for v in (0.99996, 9.996, 12.34, 1234.5, 7)] == [
        "1.00",
        "10.0",
        "12.3",
        "1,234",
        "7",
    ]
    assert format_metric("model.time_us", 1500.0) == "1.50 ms"
    assert format_metric("time.cv", 0.051) == "5.10%"


@pytest.mark.parametrize(
    ("written", "at_8", "at_12"),
    [
        ("n", 8, 12),
        ("cdiv(n, TILE) * ROWS", 16, 36),
        ("n / 4", 2, 3),
        ("1 / n", 1 / 8, 1 / 12),
        *(
            (text, text, text)
            for text in ("float", "TILE * 2", "x[n]", "n * T", "n > 4 ? 1 : 2", "f(n)", "n | 1")
        ),
    ],
)
def test_a_param_follows_the_sizes_and_other_text_stays_a_macro(written, at_8, at_12):
    config = {
        "name": "k",
        "size": {"n": 8},
        "params": {"TILE": 4, "T": "float", "ROWS": "n", "P": written},
        "args": {"x": {"dtype": "float32", "shape": ["ROWS"], "inout": True}},
        "variants": {"a": {"cpu": "k.py:f"}},
    }
    job = resolve(KernelSpec.model_validate(config), "a", "cpu")
    assert repr([own.params["P"] for own in (job, resize(job, {"n": 12}))]) == repr([at_8, at_12])
