import pytest

from ado.model.kernel_names import base_name, distinct_names, short_name


@pytest.mark.parametrize(
    ("name", "base", "short"),
    [
        ("ampere_sgemm_128x32_nn", "ampere_sgemm_128x32_nn", "ampere_sgemm_128x32_nn"),
        ("scale(float *, int)", "scale", "scale"),
        ("void at::<unnamed>::fill<(int)4, at::Op<float>>(int, T2)", "fill", "fill<4, Op<float>>"),
        ("std::enable_if<!T7, void>::type internal::gemvx::kernel<int>(T13)", "kernel", "gemvx::kernel<int>"),
        ("void (anonymous namespace)::tile<16>(float*)", "tile", "tile<16>"),
        ("CUDA graph 2", "CUDA graph 2", "CUDA graph 2"),
    ],
)
def test_names(name, base, short):
    assert (base_name(name), short_name(name)) == (base, short)


def test_a_long_name_keeps_what_tells_it_apart():
    assert short_name("cutlass_" + "x" * 100 + "_tn_align8", 24) == "cutlass_xxx…xx_tn_align8"
    assert short_name("k<" + "int, " * 50 + "int>()", 10) == "k<int, in…"


def test_names_that_would_read_alike_show_where_they_differ():
    names = [f"void each<128, Wrapper<Binary<float, float, {op}<float>>>>(int)" for op in ("AddOp", "MulOp")]
    assert distinct_names([*names, "solve"], 20) == ["each<…AddOp<float>>…", "each<…MulOp<float>>…", "solve"]
