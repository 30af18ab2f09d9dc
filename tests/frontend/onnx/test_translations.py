"""What ONNX's own node tests leave out: dynamic dims, older opsets, and the forms of exporters."""

import numpy as np
import pytest

from tests.helpers.onnx_models import Imported, model_of, seeded
from wgslfuse.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::wgslfuse.SpecWarning")


def ints(*values):
    return np.array(values, np.int64)


CONSTANTS = {
    "zero": np.int64(0), "one": np.int64(1), "two": np.int64(2), "last": np.int64(-1),
    "at0": ints(0), "at1": ints(1), "at2": ints(2), "end": ints(-1), "far": ints(2**63 - 1),
    "before": ints(-(2**63)), "half": np.float32(0.5), "at4": ints(4),
}  # fmt: skip

ON_DYNAMIC_DIMS = {
    "sum of rows": "y = ReduceSum<keepdims = 0>(x, at0)",
    "last row": "y = Gather<axis = 1>(x, last)",
    "last row, counted": """
        s = Shape(x) t = Gather(s, one) i = Sub(t, one) y = Gather<axis = 1>(x, i)""",
    "to the end": "y = Slice(x, end, far, at1)",
    "backwards": "y = Slice(x, end, before, at1, end)",
    "every other": "y = Slice(x, at0, far, at1, at2)",
    "flattened by a product": """
        s = Shape<end = 2>(x) n = ReduceProd(s) to = Concat<axis = 0>(n, end) y = Reshape(x, to)""",
    "kept by a zero": "to = Concat<axis = 0>(at0, end) y = Reshape(x, to)",
    "divided by its length": "s = Shape(x) t = Gather(s, one) f = Cast<to = 1>(t) y = Div(x, f)",
    "by half its length": """
        s = Shape(x) t = Gather(s, one) f = Cast<to = 1>(t) h = Mul(f, half) y = Mul(x, h)""",
    "compared at run time": """
        s = Shape(x) t = Gather(s, one) c = Equal(t, one) n = Neg(x) y = Where(c, x, n)""",
    "equal to its least": """
        t = Shape<start = 1, end = 2>(x) c = Equal(at1, t) n = Neg(x) y = Where(c, x, n)""",
    "equal to its most": "t = Shape<end = 1>(x) c = Equal(t, at4) n = Neg(x) y = Where(c, x, n)",
    "the last peak": "i = ArgMax<axis = 1, select_last_index = 1>(x) y = Cast<to = 1>(i)",
    "backwards from before it": "z = Slice(x, before, before, at2, end) y = Concat<axis = 2>(z, x)",
    "einsum that broadcasts": """
        a = Slice(x, at0, at1, at1) b = Slice(x, at0, at1, at2)
        y = Einsum<equation = "btd,btd->b">(a, b)""",
    "positions": """
        s = Shape(x) t = Gather(s, one) r = Range(zero, t, one) f = Cast<to = 1>(r)
        u = Unsqueeze(f, at1) y = Add(x, u)""",
    "its shape": "s = Shape(x) y = Cast<to = 1>(s)",
    "tiled": "to = Concat<axis = 0>(at1, at2, at1) y = Tile(x, to)",
    "halves": "a, b = Split<axis = 2>(x) y = Mul(a, b)",
    "with an empty part": "e = Slice(x, far, far, at2) y = Concat<axis = 2>(x, e)",
    "a triangle": "t = Transpose<perm = [0, 2, 1]>(x) p = MatMul(x, t) y = Trilu<upper = 0>(p)",
    "einsum": 'y = Einsum<equation = "btd,bsd->bst">(x, x)',
    "a branch that shapes decide": """
        s = Shape(x) d = Gather(s, two) c = Equal(d, one)
        y = If(c) <then_branch = a() => (float[] r) { r = Neg(x) },
                   else_branch = b() => (float[] r) { r = Relu(x) }>""",
}


@pytest.mark.parametrize("name", ON_DYNAMIC_DIMS)
def test_one_import_serves_every_batch_and_length(name, tmp_path):
    graph = f"(float[batch, t, 4] x) => (float[] y) {{ {ON_DYNAMIC_DIMS[name]} }}"
    imported = Imported(model_of(graph, **CONSTANTS), tmp_path, batch=4, t=8)
    for shape in [(1, 1, 4), (3, 5, 4)]:
        imported.check(x=seeded(*shape))


def test_softmax_before_opset_13_takes_all_the_later_axes(tmp_path):
    graph = "(float[2, 3, 4] x) => (float[] y) { y = Softmax(x) }"
    imported = Imported(model_of(graph, opset=11), tmp_path)
    imported.check(x=(x := seeded(2, 3, 4)))
    assert imported.run({"x": x})["y"].sum((1, 2)) == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("int64", "y = Div(a, b)", [-3, -3, 3, 50]),
        ("int64", "y = Mod(a, b)", [1, -1, -1, 0]),
        ("int64", "y = Mod<fmod = 1>(a, b)", [-1, 1, -1, 0]),
        ("int8", "y = Mul(a, b)", [-14, -14, 14, -56]),
        ("int64", "p = Mul(a, b) y = Cast<to = 2>(p)", [242, 242, 14, 200]),
    ],
)
def test_integers_round_and_wrap_as_in_onnx(kind, body, expected, tmp_path):
    imported = Imported(
        model_of(f"({kind}[4] a, {kind}[4] b) => (float[] y) {{ {body} }}"), tmp_path
    )
    outputs = imported.run({"a": ints(-7, 7, -7, 100), "b": ints(2, -2, -2, 2)})
    assert outputs["y"].tolist() == expected


@pytest.mark.parametrize(("width", "scale"), [(13, 1.2), (9, 0.6), (10, 0.7)])
@pytest.mark.parametrize("transform", ["asymmetric", "half_pixel"])
def test_nearest_pixels_are_found_in_f32(width, scale, transform, tmp_path):
    attributes = f'nearest_mode = "floor", coordinate_transformation_mode = "{transform}"'
    graph = f"(float[1, 1, {width}] x) => (float[] y) {{ y = Resize<{attributes}>(x, , scales) }}"
    Imported(model_of(graph, scales=np.float32([1, 1, scale])), tmp_path).check(
        x=seeded(1, 1, width)
    )


def test_huge_values_do_not_overflow_inside_an_op(tmp_path):
    graph = "(float[3] x) => (float[] a, float[] b) { a = Asinh(x) b = Acosh(x) }"
    Imported(model_of(graph), tmp_path).check(x=np.float32([1.5, 1e8, 1e30]))


def test_a_constant_byte_wraps_too(tmp_path):
    graph = "(uint8[1] x) => (uint8[] y) { n = BitwiseNot(two) y = Min(x, n) }"
    Imported(model_of(graph, 18, two=np.uint8(2)), tmp_path).check(x=np.uint8([255]))


def test_a_bound_beyond_i32_clips_nothing(tmp_path):
    graph = "(int64[2] x) => (int64[] y) { c = Clip(x, zero, most) y = Pow(c, at2) }"
    Imported(model_of(graph, most=np.int64(2**63 - 1), **CONSTANTS), tmp_path).check(x=ints(-3, 4))


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("t = Shape<end = 1>(x) a = Sub(at1, t) y = Slice(x, a, far, at1)", "from either end"),
        ("y = Slice(x, at1, far, at0)", "--dynamic t=2:8"),
        (
            """t = Shape<end = 1>(x) u = Unsqueeze(x, at0) s = Concat<axis = 0>(at1, t, t, at2)
            y = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">(
            u, , , s)""",
            "cannot be dynamic",
        ),
    ],
)
def test_what_is_right_for_only_some_dims_is_refused(body, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Imported(
            model_of(f"(float[t, 9, 4] x) => (float[] y) {{ {body} }}", **CONSTANTS), tmp_path, t=8
        )


def test_an_id_beyond_i32_is_an_error_at_run_time(tmp_path):
    graph = "(int64[2] ids) => (float[] y) { y = Gather(table, ids) }"
    imported = Imported(model_of(graph, table=seeded(5, 4)), tmp_path)
    with pytest.raises(InputError, match=r"input 'ids' has 4294967297 at \[1\]"):
        imported.run({"ids": ints(0, 2**32 + 1)})


def test_a_model_s_own_functions_are_written_out(tmp_path):
    functions = """
        <domain: "own", opset_import: ["" : 17]>
        Leak<slope>(x, low) => (y) { l = LeakyRelu<alpha: float = @slope>(x) y = Clip(l, low) }"""
    graph = "(float[6] x) => (float[] y) { a = own.Leak<slope = 0.5>(x) y = own.Leak(a, low) }"
    model = model_of(graph, functions=functions, low=np.float32(-0.02))
    actual = Imported(model, tmp_path).run({"x": np.float32([-8, -2, 0, 1, 2, 3])})["y"]
    assert actual == pytest.approx([-0.02, -0.01, 0, 1, 2, 3])


def test_an_output_may_be_an_input_a_constant_or_another_output(tmp_path):
    graph = """(float[3] x, float[3] unused) => (float[] x, float[] a, float[] b, float[] w) {
        a = Relu(x) b = Identity(a) }"""
    Imported(model_of(graph, w=seeded(3)), tmp_path).check(x=seeded(3, seed=1), unused=seeded(3))


def test_axes_that_must_be_equal_become_one_dim(tmp_path):
    graph = "(float[?, 4] a, float[?, 4] b) => (float[] y) { y = Add(a, b) }"
    with pytest.warns(UserWarning, match="b_0 must equal a_0"):
        imported = Imported(model_of(graph), tmp_path, a_0=4, b_0=4)
    assert imported.spec.dynamic == {"a_0": 4}
    imported.check(a=seeded(3, 4), b=seeded(3, 4, seed=1))


@pytest.mark.filterwarnings("ignore:total must equal")
@pytest.mark.parametrize(("label", "more"), [("past + t", {}), ("total", {"total": 8})])
def test_an_axis_may_be_the_sum_of_others(label, more, tmp_path):
    graph = f"""(float[past] old, float[t] new, float["{label}"] mask) => (float[] y) {{
        all = Concat<axis = 0>(old, new) y = Mul(all, mask) }}"""
    imported = Imported(model_of(graph), tmp_path, past=6, t=2, **more)
    imported.check(old=seeded(3), new=seeded(2), mask=seeded(5))


def test_a_length_past_the_table_of_positions_is_refused_at_run_time(tmp_path):
    graph = """(float[1, t, 4] x) => (float[] y) {
        s = Shape(x) t = Gather(s, one) r = Range(zero, t, one) p = Gather(table, r)
        y = Add(x, p) }"""
    model = model_of(graph, table=seeded(6, 4), **CONSTANTS)
    with pytest.warns(UserWarning, match="no size 'largest', since t <= 6 must hold"):
        imported = Imported(model, tmp_path, dims={"t": 4}, t=9)
    assert list(imported.spec.sizes) == ["usual"]
    imported.check(x=seeded(1, 6, 4))
    with pytest.raises(InputError, match="t <= 6 must hold"):
        imported.run({"x": seeded(1, 7, 4)})
