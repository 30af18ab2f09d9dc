"""What a trace records. Few of these need a device."""

import inspect
import math
import operator
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import SPECS, first_case, plan_of, spec_for
from wgslfuse import TraceError, ops
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.frontend.tracing.functions import op_function
from wgslfuse.frontend.tracing.stub import STUB, stub_text
from wgslfuse.frontend.tracing.trace import trace
from wgslfuse.frontend.tracing.trees import Arguments
from wgslfuse.frontend.yaml.reader import parse_spec
from wgslfuse.graph.formulas import infix
from wgslfuse.graph.nodes import Several
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.params import REQUIRED, Kind
from wgslfuse.plan.plan import Case
from wgslfuse.plan.source import code_key
from wgslfuse.plan.target import WEB

X = np.arange(24, dtype=np.float32).reshape(4, 6)
Y = X[::-1] / 4


def traced(function, **arrays):
    return trace(lambda values: function(**values), Arguments(arrays), None)


def structure(graph):
    """All of a Graph but its names."""
    ids = {item.node: (position, item.dtype) for position, item in enumerate(graph.inputs)}
    for node in graph.nodes():
        if node.op:
            ids[node] = node.op_name, dict(node.attrs), [ids[x] for x in node.operands], node.shape
        elif node.constant is not None:
            ids[node] = node.constant.hex()
    return [(ids[output.node], output.dtype) for output in graph.outputs]


def structure_of(spec):
    return structure(spec.graph(first_case(spec, spec.dtypes[0])))


def assert_like_a_spec(expression, python=None, **arrays):
    """The same Graph from tracing, from a spec, and from the trace written as a spec."""
    function = eval(f"lambda {', '.join(arrays)}: {python or expression}", vars(ops) | globals())
    expected = structure_of(spec_for(arrays, f"result = {expression}"))
    assert structure(traced(function, **arrays).graph) == expected
    assert structure_of(parse_spec(wgslfuse.fuse(function).to_yaml(**arrays))) == expected


SAMPLE_RANKS = {"conv1d": 3, "conv2d": 4, "max_pool2d": 3, "avg_pool2d": 3, "interpolate": 3}
SAMPLE_ARGUMENTS = {
    **{name: "argmax(x), 3" for name in OPS if name.startswith("bitwise")},
    **dict.fromkeys(["index_select", "gather"], "x, 1, argmax(x, 0, True)"),
    **dict.fromkeys(["max_pool2d", "avg_pool2d"], "x, 2"),
    **dict.fromkeys(["expand", "pad"], "x, [2, 2]"),
    "bitwise_not": "x > 0",
    "cast": "x, 'f32'",
    "arange": "4",
    "tensor": "[1, 2.0]",
    "batch_norm": "x, x[0], x[1]",
    "interpolate": "x, size=3",
    "embedding": "argmax(x), x",
    "split": "x, 1",
}


@pytest.mark.parametrize("name", OPS)
def test_every_op_traces_with_its_signature(name):
    op, function = OPS[name], getattr(ops, name)
    assert list(inspect.signature(function).parameters) == [param.name for param in op.params]
    assert (function.__name__, op.summary in function.__doc__) == (name, True)
    samples = {
        Kind.TENSOR: "x",
        Kind.TENSORS: "[x, x]",
        Kind.SHAPE: "[-1]",
        Kind.INTEGERS: "[1, 0]",
        Kind.INTEGER: "1",
    }
    needed = [param for param in op.params if param.default is REQUIRED]
    required = SAMPLE_ARGUMENTS.get(name) or ", ".join(samples[param.kind] for param in needed)
    x = np.ones((2,) * SAMPLE_RANKS.get(name, 2), np.float32)
    call, part = f"{name}({required})", "[0]" * isinstance(op, Several)
    assert_like_a_spec(call + part, x=x)
    shown = inspect.signature(function).parameters.values()
    optional = (p for p in shown if p.default is not p.empty and f"{p.name}=" not in call)
    defaults = "".join(f", {p.name}={p.default!r}" for p in optional).replace("inf", "math.inf")
    assert_like_a_spec(call + part, f"{call[:-1]}{defaults}){part}", x=x)


def test_the_stub_is_the_tables():
    assert STUB.read_text("utf-8") == stub_text(), "run python -m wgslfuse.frontend.tracing.stub"
    assert sorted(OPS) == ops.__all__


def test_a_new_record_needs_nothing_else_to_trace():
    cube = Elementwise(
        "cube", OPS["neg"].params, "x ** 3", lambda x: x**3, infix("{x} * {x} * {x}")
    )
    assert np.array_equal(wgslfuse.fuse(op_function(cube))(X), X**3)


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "**", "<", "<=", ">", ">=", "==", "!="])
def test_operators(symbol):
    assert_like_a_spec(f"x {symbol} y", x=X, y=Y)
    assert_like_a_spec(f"x {symbol} -2", f"x {symbol} np.int64(-2)", x=X)
    if symbol in "+ - * / **":  # Python turns a reflected comparison round.
        assert_like_a_spec(f"(-2) {symbol} x", x=X)
    assert_like_a_spec(f"0.5 {symbol} x", f"np.float32(0.5) {symbol} x", x=X)


@pytest.mark.parametrize(
    ("expression", "python"),
    [
        ("-x + abs(+y)", "-x + operator.abs(+y)"),
        ("x @ transpose(y)", "x @ y.mT"),
        ("permute(x[None], [2, 1, 0])", "x[None].T"),
        ("x[0]", "x[0].T"),
        ("x[1:, ::2] * x[-1, None, :-3]", None),
        ("x[..., 1:5:3]", "x[..., np.int32(1):5:3]"),
        ("x[...]", "x[()]"),
        ("x * 4 / 24 + 2", "x * len(x) / x.size + x.ndim"),
        ("reshape(x, [6, 4])", "reshape(x, np.array(x.shape[::-1]))"),
        ("sum(x, 1, keepdims=true)", "sum(x, dim=1, keepdim=np.True_)"),
        ("var(x, [0, 1], correction=0)", "var(x, range(2), correction=0)"),
        ("gelu(x, approximate=tanh)", "gelu(x, 'tanh')"),
        ("clamp(x, max=y)", "clamp(x, None, y)"),
        ("layer_norm(x, eps=1e-7)", None),
        ("where(x, -inf, -0.0) * sqrt(2)", "where(x, -math.inf, -0.0) * sqrt(2)"),
        ("div(x, 0) * inf", "x / 0 * 10**400"),
        ("exp(x)", "np.exp(x)"),
        (
            "conv2d(x[None], y[None, None], padding=same, dilation=[1, 2])",
            "conv2d(x[None], y[None, None], padding='same', dilation=(1, 2))",
        ),
    ],
)
def test_expressions(expression, python):
    assert_like_a_spec(expression, python, x=X, y=Y)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_a_trace_gives_a_specs_kernels(dtype):
    spec = wgslfuse.load(SPECS / "add_rms_norm.yaml")
    graph = spec.graph(first_case(spec, dtype))
    x, r, w = (np.zeros(item.node.shape, item.dtype.numpy) for item in graph.inputs)

    @wgslfuse.fuse
    def add_rms_norm(x, r, w):
        h = x + r
        return h, ops.rms_norm(h, w)

    made = traced(add_rms_norm, x=x, r=r, w=w)
    plans = [
        plan_of(spec, dtype),
        compile_graph(made.graph, Case("other", "traced", made.dtype), WEB).plan,
        plan_of(parse_spec(add_rms_norm.to_yaml(x, r, w)), dtype),
    ]
    assert len({tuple(code_key(d.source) for d in plan.dispatches) for plan in plans}) == 1


def test_a_written_spec_gives_the_same_results_whatever_the_names():
    @wgslfuse.fuse
    def function(inf, _, t1, out, more):
        """Colons: and 'quotes' # stay text."""
        h = inf * _ - t1 + out * more["a b\n"] + more[0]
        return h, h, inf, ops.sum(h)

    arrays = [X, Y, X.astype(np.float16), Y[0], np.array(3), X[:, :1]]
    arguments = *arrays[:4], {"a b\n": arrays[4], 0: arrays[5]}
    spec = parse_spec(function.to_yaml(*arguments))
    assert spec.description == "Colons: and 'quotes' # stay text."
    inputs = {item.name.text: array for item, array in zip(spec.inputs, arrays, strict=True)}
    results = function(*arguments)
    assert np.array_equal(results[0], X * Y - X + Y[0] * 3 + X[:, :1])
    for ran, called in zip(wgslfuse.run(spec, inputs).values(), results, strict=True):
        assert np.array_equal(ran, called)


def test_a_spec_cannot_hold_a_captured_array():
    with pytest.raises(TraceError, match="pass that array as an argument"):
        wgslfuse.fuse(lambda x: x + Y).to_yaml(X)


def test_an_array_passed_twice_is_one_input():
    assert len(traced(operator_add, a=X, b=X).graph.inputs) == 1
    assert len(traced(operator_add, a=X, b=X.copy()).graph.inputs) == 2
    assert len(traced(lambda x: x * Y + Y, x=X).graph.inputs) == 2


def operator_add(a, b):
    return a + b


@dataclass
class Options:
    gain: object


def test_what_a_key_tells_apart():
    scalars = [1, True, 1.0, np.float32(1), np.int32(1), "1", None, 0.0, -0.0, math.nan]
    scalars += [np.float32(0), np.float32(-0.0), np.float32("nan"), slice(1), slice(2)]
    arrays = [X, X.copy(), X.T, X.astype(np.float16), X.astype(np.int32), np.array(1.0)]
    nested = [(1,), [1], (True,), {"a": 1}, {"b": 1}, [X], Options(0.0), Options(-0.0), ((), 1)]
    values = [*scalars, *arrays, *nested]
    assert len({Arguments({"x": X, "y": value}).key for value in values}) == len(values)
    first, second = ({"x": X + i, "y": [float("nan"), Options(Y + i)]} for i in range(2))
    assert Arguments(first).key == Arguments(second).key


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (X.astype(np.float16), Y.astype(">f2"), "f16"),
        (X.astype(np.float16), Y, "f32"),
        (X.astype(np.float16), Y > 0, "f16"),
        (X.astype(np.float16), np.array(0.1), "f16"),
        (X.astype(np.float64), Y.astype(np.int8), "f32"),
        (X.astype(int), Y > 0, "f32"),
    ],
)
def test_the_dtype_of_results(x, y, expected):
    assert traced(operator_add, a=x, b=y).graph.outputs[0].dtype == expected


def assign(x):
    x[0] = 1


def accumulate(x):
    total = np.zeros(6)
    total += x


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x if x > 0 else -x, "(?s)cannot branch.*ops.where"),
        (lambda x: max(x, 0), "cannot branch"),
        (lambda x: 0 < x < 1, "cannot branch"),
        (float, "cannot make a Python number"),
        (math.exp, "cannot make a Python number"),
        (lambda x: [1, 2][x], "cannot make a Python number"),
        (list, "cannot iterate"),
        (lambda x: 1 in x, "cannot iterate"),
        (np.asarray, "cannot make a NumPy array"),
        (lambda x: Y[x], "cannot make a NumPy array"),
        (lambda x: np.where(x, 1, 0), "(?s)NumPy's where.*ops.where"),
        (np.arctan, "NumPy's arctan"),
        (assign, "cannot assign"),
        (accumulate, "in place"),
        (lambda x: x[[0, 1]], "with list"),
        (lambda x: x[True], "with bool"),
        (lambda x: x[:1.5], "with float"),
        (lambda x: x * math.nan, "NaN"),
        (lambda x: len(x[0, 0]), "no length"),
        (lambda x: None, "must return a tensor"),
        (lambda x: (x for _ in "ab"), "cannot return a generator"),
    ],
)
def test_misuse(function, cause):
    with pytest.raises(TraceError, match=cause):
        wgslfuse.fuse(lambda x: function(x)).to_yaml(X)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (operator_add, (X, X.T), r"\[4, 6\] and \[6, 4\] do not broadcast"),
        (operator_add, (X, X * 1j), "'b' must hold real numbers"),
        (operator_add, (X, X[:0]), "'b' is empty"),
        (operator_add, (X, np.ones([1] * 17)), "at most 16"),
        (operator_add, (X, {1}), "'b' holds a set"),
        (operator_add, ([1.0], 2), "needs an array"),
        (lambda x: ops.sum(x, axes=0), (X,), "did you mean 'axis'"),
        (lambda x: ops.sum(x, 0, axis=0), (X,), "given twice"),
        (lambda x: ops.relu(x, x), (X,), "too many arguments"),
        (lambda x: ops.add(x, "1"), (X,), "'y' must be a tensor or a number"),
        (lambda x: ops.sum(x, x), (X,), "'axis' must be"),
    ],
)
def test_bad_arguments(function, arguments, cause):
    with pytest.raises(wgslfuse.InputError, match=cause):
        wgslfuse.fuse(function)(*arguments)


def test_pythons_own_errors_stay():
    with pytest.raises(TypeError, match=r"operator_add\(\): missing .* 'b'"):
        wgslfuse.fuse(operator_add)(X)
    with pytest.raises(TypeError, match="unsupported operand"):
        wgslfuse.fuse(operator_add)(X, None)
    with pytest.raises(AttributeError, match=r"write ops\.sum"):
        wgslfuse.fuse(lambda x: x.sum())(X)


def test_a_traced_value_lasts_for_its_call_and_thread():
    leaked = []
    traced(lambda x: leaked.append(x) or x, x=X)
    [old] = leaked
    negate = wgslfuse.fuse(operator.neg)
    with ThreadPoolExecutor(1) as pool:
        for use in (
            lambda: old + 1,
            lambda: old[0],
            lambda: negate(old),
            lambda: traced(lambda x: x + old, x=X),
            lambda: traced(lambda x: negate(old), x=X),
            lambda: traced(lambda x: old, x=X),
            lambda: traced(lambda x: pool.submit(ops.relu, x).result(), x=X),
        ):
            with pytest.raises(TraceError, match="leaked"):
                use()
    with pytest.raises(TraceError, match="only while a function is traced"):
        ops.relu(X)


def test_nested_calls_are_inlined():
    @wgslfuse.fuse
    def power(x, n):
        return x if n == 1 else x * power(x, n=n - 1)

    assert structure(traced(lambda x: power(x + 1, 3), x=X).graph) == structure_of(
        spec_for({"x": X}, "h = x + 1", "h * (h * h)")
    )


@pytest.mark.parametrize("function", [operator.methodcaller("__neg__"), wgslfuse.fuse(ops.neg)])
def test_any_callable_can_be_fused(function):
    [step] = parse_spec(wgslfuse.fuse(function).to_yaml(X)).steps
    assert step.value.tree.func.id == "neg"


def test_trees_of_arguments_and_results():
    pair = namedtuple("pair", "low high")

    @wgslfuse.fuse
    def function(x, /, *rest, options, **named):
        low, high = x - rest[0][1], x * options.gain + named["self"]
        return {"pair": pair(low, high), "more": [Options(low), None, 7, ops.sqrt(4), Y]}

    result = function(X, (None, Y), options=Options(Y), self=1)
    assert np.array_equal(result["pair"].low, X - Y)
    assert np.array_equal(result["pair"].high, X * Y + 1)
    assert np.array_equal(result["more"][0].gain, X - Y)
    assert result["more"][1:4] == [None, 7, 2]
    assert np.array_equal(result["more"][4], Y)
