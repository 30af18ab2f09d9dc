"""Every kernel family reads and writes every storage type, at lengths that share words."""

import numpy as np
import pytest

from tests.helpers.harness import manifest, plan_of, spec_of
from wgslfuse.plan.arrays import to_storage
from wgslfuse.plan.dtypes import DType

PLAIN = ["bf16", "i32", "u8", "i8", "bool", "u4"]
READERS = {
    "pointwise": "x * 0.5 + 1",
    "transposed": "transpose(x) + 1",
    "strided": "x[1:, 1::2] * 2",
    "rows": "sum(abs(x), 1)",
    "columns": "max(x, 0)",
    "softmax": "softmax(x / 64)",
    "matvec": "abs(x) @ abs(y[0])",
    "matmul": "abs(x) @ transpose(abs(y))",
    "attention": "attention(y, x / 64, abs(x)) + 1",
    "scan": "cumsum(abs(x), 1)",
    "topk": "topk(x, 5)[0]",
    "look-up": "x[arange(6, -1, -2)]",
}
WRITERS = {
    "pointwise": "x + 1",
    "rows": "max(x, 1)",
    "columns": "min(x, 0) + 20",
    "elements of rows": "x - min(x, 1, true)",
    "matmul": "round(y @ transpose(y) / 8)",
    "attention": "attention(y, y, x * 0 + 3.5)",
    "scan": "cumsum(x, 1) % 13",
    "scan across": "cumsum(x, 0) % 13",
    "topk": "topk(x, 3)[1]",
}


@pytest.mark.crossed
@pytest.mark.parametrize("step", READERS.values(), ids=READERS)
@pytest.mark.parametrize("dtype", [*PLAIN, "q4", "q8"])
def test_every_family_reads_it(form, dtype, step):
    cols = 96 if dtype.startswith("q") else 37
    inputs = {"x": {"shape": [19, cols], "dtype": dtype}, "y": [21, cols]}
    form.check(spec_of(inputs, step), [True])


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.products
@pytest.mark.parametrize("step", READERS.values(), ids=READERS)
@pytest.mark.parametrize("dtype", [*PLAIN, "q4", "q8"])
def test_every_family_reads_it_in_whole_words(form, dtype, step):
    form.check(spec_of({"x": {"shape": [40, 64], "dtype": dtype}, "y": [24, 64]}, step), [True])


@pytest.mark.crossed
@pytest.mark.parametrize("step", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("dtype", PLAIN)
@pytest.mark.parametrize("shape", [(19, 37), pytest.param((24, 40), marks=pytest.mark.slow)])
def test_every_family_writes_it(f32, dtype, step, shape):
    ints = {"shape": shape, "dtype": "i32", "range": [-20, 20]}
    inputs = {"x": ints, "y": {**ints, "range": [-3, 4]}}
    f32.check(spec_of(inputs, f"out = {step}", outputs={"out": dtype}), [True])


@pytest.mark.parametrize("dtype", PLAIN)
@pytest.mark.parametrize("size", [1, 7, 33, 2049])
def test_a_copy_keeps_every_value(f32, dtype, size):
    values = to_storage(np.random.default_rng(size).normal(0, 90, size), DType(dtype))
    spec = spec_of({"x": {"shape": [size], "dtype": dtype}}, "y = x", outputs={"y": dtype})
    [out] = f32.run_spec(spec, {"x": values}).values()
    assert out.dtype == DType(dtype).numpy
    np.testing.assert_array_equal(out, values)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("i32", [-(2**31), -200, -1, 0, 0, 15, 300, 2**31 - 1]),
        ("u8", [0, 0, 0, 0, 0, 15, 255, 255]),
        ("i8", [-128, -128, -1, 0, 0, 15, 127, 127]),
        ("u4", [0, 0, 0, 0, 0, 15, 15, 15]),
        ("bool", [1, 1, 1, 0, 1, 1, 1, 1]),
    ],
)
def test_a_store_and_a_cast_truncate_and_saturate(f32, dtype, expected):
    x = {"x": [-3e10, -200.5, -1.9, 0, 0.9, 15.99, 300, 3e10]}
    outputs = f32.run(x, "a = x", f"b = cast(x, {dtype})", outputs={"a": dtype, "b": None})
    assert outputs["a"].tolist() == outputs["b"].tolist() == expected
    assert outputs["b"].dtype == np.int32


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_a_cast_rounds_as_the_host_does(f32, dtype):
    random = np.random.default_rng(0)
    x = (random.normal(size=4096) * 2.0 ** random.integers(-28, 20, 4096)).astype(np.float32)
    x[:6] = 1 + 2.0**-8, 1 + 3 * 2.0**-8, 1 + 2.0**-11, 3.4e38, -np.inf, 65520
    out = f32.run({"x": x}, f"cast(x, {dtype})")
    np.testing.assert_array_equal(out, to_storage(x, DType(dtype)))


@pytest.mark.no_device
@pytest.mark.parametrize("dtype", [*PLAIN, "q4", "q8"])
def test_it_needs_format_2_and_no_feature(dtype):
    written = manifest(
        plan_of(spec_of({"x": {"shape": [4, 64], "dtype": dtype}}, "x * 0.5"), "f16")
    )
    assert (written["format"], written["required_features"]) == (2, [])


@pytest.mark.no_device
@pytest.mark.parametrize(("dtype", "codes", "size"), [("q4", "u4", 128), ("q8", "i8", 256)])
def test_a_quantised_tensor_is_two_buffers(dtype, codes, size):
    written = manifest(plan_of(spec_of({"w": {"shape": [4, 64], "dtype": dtype}}, "w + 1")))
    w, scales, _ = written["buffers"]
    assert (w["name"], w["dtype"], w["bytes"], w["quantized"]) == ("w", codes, size, dtype)
    assert (scales["name"], scales["dtype"], scales["shape"]) == ("w.scales", "f16", [4, 2])
