"""The spec that an import writes: its named ops, its names, its pins and its size."""

import numpy as np
import onnx
import pytest
import yaml

from tests.helpers.harness import program_of
from tests.helpers.onnx_models import Imported, cosine, model_of, seeded

NUMBERS = {
    "one": 1, "two": 2, "three": 3, "half": 0.5, "eps": 1e-12, "root2": 2**0.5, "inverse": 2**-0.5,
    "cubic": 0.044715, "k": (2 / np.pi) ** 0.5, "zero": 0, "wrong": 0.71,
}  # fmt: skip
CONSTANTS = {name: np.float32(value) for name, value in NUMBERS.items()}
CONSTANTS |= {"gain": seeded(8), "bias": seeded(8, seed=1), "w": seeded(8, 8)}
CONSTANTS |= {"rows": np.int64([-1, 8]), "back": np.int64([2, 3, 8])}

CENTRED = "m = ReduceMean<axes = [-1]>(x) c = Sub(x, m)"
ROOT = "v = ReduceMean<axes = [-1]>(s) e = Add(v, eps) r = Sqrt(e)"
IDIOMS = {
    "layer_norm(x, gain, bias, eps=1e-12)": [
        f"{CENTRED} s = Pow(c, two) {ROOT} n = Div(c, r) g = Mul(n, gain) y = Add(g, bias)",
        f"""{CENTRED} s = Mul(c, c) {ROOT} i = Reciprocal(r) n = Mul(i, c) g = Mul(gain, n)
        y = Add(bias, g)""",
    ],
    "rms_norm(x, gain, eps=1e-12)": [
        f"s = Pow(x, two) {ROOT} i = Div(one, r) n = Mul(x, i) y = Mul(gain, n)"
    ],
    "gelu(x)": [
        "d = Div(x, root2) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)",
        "d = Mul(x, inverse) e = Erf(d) a = Add(one, e) h = Mul(half, x) y = Mul(h, a)",
        "d = Div(x, root2) e = Erf(d) a = Add(e, one) h = Mul(half, a) y = Mul(x, h)",
    ],
    "gelu(x, approximate=tanh)": [
        """p = Pow(x, three) c = Mul(p, cubic) s = Add(x, c) u = Mul(s, k) t = Tanh(u)
        a = Add(t, one) h = Mul(x, half) y = Mul(h, a)"""
    ],
    "silu(x)": ["s = Sigmoid(x) y = Mul(x, s)"],
    "linear(x, w, bias)": [
        "p = MatMul(x, w) y = Add(bias, p)",
        "t = Transpose(w) p = MatMul(x, t) y = Add(p, bias)",
        "f = Reshape(x, rows) g = Gemm(f, w, bias) y = Reshape(g, back)",
    ],
}
NEAR_MISSES = [
    "d = Mul(x, wrong) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)",
    "d = Div(x, root2) e = Erf(d) a = Add(e, two) m = Mul(x, a) y = Mul(m, half)",
    f"m = ReduceMean<axes = [1]>(x) c = Sub(x, m) s = Pow(c, two) {ROOT} y = Div(c, r)",
    f"{CENTRED} s = Pow(x, two) {ROOT} y = Div(c, r)",
    f"{CENTRED} s = Pow(c, two) {ROOT} n = Div(c, r) b = Add(n, bias) y = Mul(b, gain)",
]


def on_rows(body, folder):
    return Imported(
        model_of(f"(float[2, 3, 8] x) => (float[] y) {{ {body} }}", **CONSTANTS), folder
    )


@pytest.mark.parametrize(
    ("named", "body"), [(k, b) for k, bodies in IDIOMS.items() for b in bodies]
)
def test_what_is_spelled_out_becomes_the_named_op(named, body, tmp_path):
    imported = on_rows(body, tmp_path)
    assert imported.steps == [f"y = {named}"]
    imported.check(x=seeded(2, 3, 8))


@pytest.mark.parametrize("body", NEAR_MISSES)
def test_what_only_looks_like_an_idiom_keeps_its_meaning(body, tmp_path):
    on_rows(body, tmp_path).check(x=seeded(2, 3, 8))


MASKS = {
    "added": "f = Cast<to = 1>(m) n = Sub(one, f) b = Mul(n, low) h = Add(s, b)",
    "chosen": "c = Cast<to = 9>(m) h = Where(c, s, low)",
    "chosen, then added": "c = Cast<to = 9>(m) b = Where(c, zero, low) h = Add(s, b)",
}


@pytest.mark.parametrize("low", [-10000, np.finfo(np.float32).min])
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.crossed
def test_masked_attention_is_one_kernel_and_right_in_f16(mask, low, tmp_path):
    graph = f"""(float[3, 2, t, 8] q, float[3, 2, t, 8] keys, float[3, 2, t, 8] v,
        int64[3, 1, 1, t] m) => (float[] y) {{
        turned = Transpose<perm = [0, 1, 3, 2]>(keys) p = MatMul(q, turned) s = Div(p, three)
        {MASKS[mask]} a = Softmax<axis = -1>(h) y = MatMul(a, v) }}"""
    imported = Imported(model_of(graph, low=np.float32(low), **CONSTANTS), tmp_path, t=16)
    [kernel] = program_of(imported.spec, "f16").kernels
    assert "attention" in kernel.schedule
    inputs = {name: seeded(3, 2, 7, 8, seed=i) for i, name in enumerate(["q", "keys", "v"])}
    lengths = np.reshape([7, 3, 0], (3, 1, 1, 1))
    inputs["m"] = np.int64(np.arange(7) < lengths)
    imported.check(2e-3 if low == -10000 else 1e-4, **inputs)  # f32 steps by 1e-3 at -10000.
    assert cosine(imported.run(inputs, "f16")["y"], imported.expected(inputs)["y"]) > 0.9999


@pytest.mark.parametrize(
    ("call", "step"),
    [
        ("Attention(q, k, k)", "attention(q, k, k)"),
        ("Attention<is_causal = 1>(q, k, k)", "attention(q, k, k, causal=true)"),
        ("Attention(q, k, k, mask)", "attention(q, k, k, mask)"),
        ("Attention(q, k, k, bias)", "attention(q, k, k, bias=bias)"),
    ],
)
def test_onnx_s_own_attention_is_the_named_op(call, step, tmp_path):
    inputs = "float[1, 4, t, 8] q, float[1, 2, t, 8] k, bool[t, t] mask, float[t, t] bias"
    imported = Imported(model_of(f"({inputs}) => (float[] y) {{ y = {call} }}", 23), tmp_path, t=9)
    assert imported.steps == [f"y = {step}"]
    imported.check(
        q=seeded(1, 4, 5, 8), k=seeded(1, 2, 5, 8), mask=seeded(5, 5) > -1, bias=seeded(5, 5)
    )


@pytest.mark.no_device
def test_a_model_of_halves_may_take_its_softmax_in_f32(tmp_path):
    graph = """(float16[5, 8] x) => (float16[] y) {
        k = Transpose(x) s = MatMul(x, k) f = Cast<to = 1>(s) a = Softmax(f) h = Cast<to = 10>(a)
        y = MatMul(h, x) }"""
    assert Imported(model_of(graph), tmp_path).steps == ["y = attention(x, x, x, scale=1.0)"]


COUNTS = "r = Range(first, n, second) rows = Unsqueeze(r, at1)"
TRIANGLES = {
    f"{COUNTS} c = LessOrEqual(r, rows) b = Where(c, zero, none) h = Add(s, b)": True,
    f"{COUNTS} c = Greater(r, rows) h = Where(c, low, s)": True,
    """to = Concat<axis = 0>(t, t) f = Expand(one, to) l = Trilu<upper = 0>(f) c = Equal(l, zero)
        b = Where(c, none, zero) h = Add(s, b)""": True,
    "to = Concat<axis = 0>(t, t) c = Slice(lower, starts, to) h = Where(c, s, low)": True,
    "to = Concat<axis = 0>(t, t) c = Slice(upper, starts, to) h = Where(c, s, none)": False,
    f"{COUNTS} c = GreaterOrEqual(r, rows) h = Where(c, s, none)": False,
    f"{COUNTS} c = Less(r, rows) h = Where(c, s, low)": False,
    f"{COUNTS} c = Greater(r, rows) h = Where(c, zero, s)": False,
}


@pytest.mark.parametrize("mask", TRIANGLES, ids=range(len(TRIANGLES)))
def test_only_a_plain_triangle_becomes_causal(mask, tmp_path):
    graph = f"""(float[t, 8] x) => (float[] y) {{
        t = Shape<end = 1>(x) n = Squeeze(t) keys = Transpose(x) s = MatMul(x, keys)
        {mask} a = Softmax(h) y = MatMul(a, x) }}"""
    constants = {"first": np.int64(0), "second": np.int64(1), "at1": np.int64([1])}
    constants |= {
        "lower": (lower := np.tri(9, dtype=bool)),
        "upper": lower.T,
        "starts": np.int64([0, 0]),
    }
    constants |= {"none": np.float32(-np.inf), "low": np.finfo(np.float32).min}
    constants |= {name: CONSTANTS[name] for name in ("zero", "one")}
    imported = Imported(model_of(graph, **constants), tmp_path, t=9)
    assert (imported.steps == ["y = attention(x, x, x, causal=true, scale=1.0)"]) == TRIANGLES[mask]
    imported.check(x=seeded(6, 8) / 2)


@pytest.mark.no_device
def test_weights_are_pinned_where_f16_would_spoil_them(tmp_path):
    graph = """(float[4] x) => (float[] y) {
        a = Mul(x, rates) s = Sin(a) m = Add(s, mask) t = Mul(m, tiny) y = Mul(t, gain) }"""
    weights = {"rates": seeded(4), "mask": np.float32([0, -1e9, 0, 0]), "tiny": seeded(4) * 1e-7}
    imported = Imported(model_of(graph, gain=seeded(4), **weights), tmp_path)
    declared = yaml.safe_load(imported.text)["weights"]
    assert declared == {"gain": [4], **{name: {"shape": [4], "dtype": "f32"} for name in weights}}


@pytest.mark.no_device
def test_seeded_ids_stay_in_their_table_and_masks_are_0_or_1(tmp_path):
    graph = """(int64[4] ids, int64[4] live) => (float[] y) {
        e = Gather(table, ids) f = Cast<to = 1>(live) y = Mul(e, f) }"""
    declared = yaml.safe_load(Imported(model_of(graph, table=seeded(7, 4)), tmp_path).text)[
        "inputs"
    ]
    assert [item["range"] for item in declared.values()] == [[0, 7], [0, 2]]


def chain(names, weight_names):
    """Each value is read twice, so that each has a step."""
    nodes, weights = [], []
    for source, result, weight in zip(names, names[1:], weight_names, strict=False):
        nodes.append(onnx.helper.make_node("Sum", [source, source, weight], [result]))
        weights.append(onnx.numpy_helper.from_array(seeded(2, seed=len(weights)), weight))
    ends = ([onnx.helper.make_tensor_value_info(n, 1, [2])] for n in (names[0], names[-1]))
    model = model_of("() => () {}")
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, "chain", *ends, weights))
    return model


@pytest.mark.no_device
def test_names_are_short_and_the_model_s_own(tmp_path):
    paths = [f"encoder.layer.{i}.{part}.dense" for i in (0, 1) for part in ("attention", "output")]
    values = [f"/{path.replace('.dense', '/dense')}/Add_output_0" for path in paths]
    weights = [*(f"{path}.bias" for path in paths[:3]), "onnx::Add_77"]
    imported = Imported(chain(["input.1", *values], weights), tmp_path)
    assert list(imported.result.weights) == [
        *("layer0_attention_dense_bias", "layer0_output_dense_bias"),
        *("layer1_dense_bias", "layer1_dense_weight"),
    ]
    assert imported.result.inputs == {"input.1": "input_1"}
    assert imported.steps[0].startswith("layer0_attention_dense = input_1 + input_1 + ")


HOSTILE = [
    *("a: b", "x = y", "'\"", "line\nbreak", "../../up", "{i}", "#", "*a", "- ", "1", "_", "inf"),
    *("lambda", "None", "null", "on", "relu", "ﬁ", "fi", "größe", "名前", "__metadata__"),
    "a" * 300,
]  # fmt: skip


@pytest.mark.parametrize("turn", range(0, len(HOSTILE), 8))
def test_names_stay_text(turn, tmp_path):
    names = HOSTILE[turn:] + HOSTILE[:turn]
    imported = Imported(chain(names[::2], names[1::2]), tmp_path)
    imported.check(**{names[0]: seeded(2)})


@pytest.mark.no_device
@pytest.mark.parametrize("name", HOSTILE)
def test_an_input_or_a_dim_may_have_any_name(name, tmp_path):
    model = chain([name, "y"], ["w"])
    model.graph.input[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(1, [f"{name}!", 2]))
    imported = Imported(model, tmp_path, **{f"{name}!": 3})
    assert [item.name.text for item in imported.spec.inputs] == [imported.result.inputs[name], "w"]
    assert list(imported.spec.dynamic.values()) == [3]


@pytest.mark.no_device
@pytest.mark.slow
def test_thousands_of_nodes_fit_the_limits_on_specs(tmp_path):
    layer = "a{n} = MatMul(x{n}, w) b{n} = Relu(a{n}) c{n} = Neg(b{n}) x{next} = Tanh(c{n})"
    body = " ".join(layer.format(n=n, next=n + 1) for n in range(1500))
    graph = f"(float[batch, 8] x0) => (float[] x1500) {{ {body} }}"
    imported = Imported(model_of(graph, w=seeded(8, 8)), tmp_path, batch=4)
    assert len(imported.steps) < 1500 and max(map(len, imported.steps)) < 250
