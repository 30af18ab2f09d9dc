"""Look-ups, searches, windows, norms and views against PyTorch, over their options.

Both the kernels and the reference are compared. CI takes a seeded sample of each op's options.
"""

import itertools
import random

import numpy as np
import pytest

from tests.helpers.harness import graph_of, spec_of
from tests.helpers.random_specs import EXAMPLES
from wgslfuse.graph.reference import evaluate
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.quantization import SCHEMES, dequantize, quantize
from wgslfuse.support.errors import SpecError

pytestmark = [pytest.mark.slow, pytest.mark.torch]

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x": RANDOM.normal(size=(2, 6, 7, 10)).astype(np.float32),
    "c": RANDOM.uniform(0.5, 2, (4, 6)).astype(np.float32),
    "w": RANDOM.normal(size=(6, 6, 3)).astype(np.float32),
    "i": RANDOM.integers(0, 2, (2, 3, 4, 5), np.int32),
    "n": RANDOM.integers(-99, 99, (5, 9), np.int32),
}
AXES, FLAGS = [0, 1, 2, -1], [False, True]
WINDOW = {"k": [1, 2, 3, [2, 5]], "s": [None, 1, 2, [3, 2]], "p": [0, 1], "ceil": FLAGS}
SIZES = [[1, 1], [3, 4], [7, 10], [14, 20], [9, 23], [20, 7]]
FACTORS = [2, 3, 0.5, 1.5, [0.75, 2.5], 1.3]

# Here; in PyTorch, if that differs; and the options.
SWEEPS = {
    "index": ("x[{key}]", None, {"key": ["i", ":, i[0]", "..., i - 2", "1, :, i[0, 0], 2:"]}),
    "embedding": ("embedding(i, c)", None, {}),
    "index_select": ("index_select(x, {a}, i[0, 0, 0])", None, {"a": AXES}),
    "gather": ("gather(x, {a}, i)", "gather(x, {a}, i.long())", {"a": AXES}),
    "arange": ("arange({b}) + n[0, 0]", None, {"b": ["5", "-3, 8, 4", "9, 1, -3", "0, 1, 0.3"]}),
    "tensor": ("tensor({d}) * n[0, 0]", None, {"d": [[1, 2], [[0.5], [3]], 7]}),
    "cast": (
        "cast(x * 20, '{t}')",
        "(x * 20).to(TYPES['{t}'])",
        {"t": ["f16", "bf16", "i32", "i8", "bool"]},
    ),
    "divide": ("{a} {o} {b}", None, {"a": ["n", "c"], "o": ["//", "%"], "b": [7, -4, 0.375]}),
    "bits": (
        "{e}",
        None,
        {"e": ["n & n[0]", "n | 5", "n ^ n[0]", "~n", "n << 3", "n >> i[0, 0, 0, 0]"]},
    ),
    "argmax": (
        "{f}(i, {a}, {k})",
        None,
        {"f": ["argmax", "argmin"], "a": [None, *AXES], "k": FLAGS},
    ),
    "topk": ("topk(x, {k})[{part}]", None, {"k": [1, 4, 10], "part": [0, 1]}),
    "cumsum": ("cumsum({v}, {a})", None, {"v": ["x", "i"], "a": AXES}),
    "max_pool2d": ("max_pool2d(x, {k}, {s}, {p}, {d}, {ceil})", None, {**WINDOW, "d": [1, 2]}),
    "avg_pool2d": ("avg_pool2d(x, {k}, {s}, {p}, {ceil}, {c})", None, {**WINDOW, "c": FLAGS}),
    "conv1d": (
        "conv1d(x[:, :, 0], w[:, :6 // {g}], c[0], {s}, {p!r}, {d}, {g})",
        None,
        {"s": [1, 2], "p": [0, 2, "same", "valid"], "d": [1, 3], "g": [1, 2, 6]},
    ),
    "pad": (
        "pad(x[0], {p}, '{m}')",
        None,
        {
            "p": [[1, 2], [0, 9], [3, 0, 2, 6], [-1, 2, 1, -3], [10, 0]],
            "m": ["constant", "reflect", "replicate"],
        },
    ),
    "pad with a value": ("pad({v}, [1, 0, 0, 2], value=3)", None, {"v": ["x", "n"]}),
    "nearest": ("interpolate({v}, scale_factor={f})", None, {"v": ["x", "x[0]"], "f": FACTORS}),
    "nearest to a size": ("interpolate(x, {s})", None, {"s": SIZES}),
    "bilinear": (
        "interpolate(x, {how}, mode='bilinear', align_corners={a})",
        None,
        {
            "how": [*(f"size={s}" for s in SIZES), *(f"scale_factor={f}" for f in FACTORS)],
            "a": FLAGS,
        },
    ),
    "bilinear to the same size": ("interpolate(x, scale_factor=1.05, mode='bilinear')", None, {}),
    "batch_norm": (
        "batch_norm({v}, c[0], c[1]{affine}, eps={e})",
        None,
        {"v": ["x", "c"], "affine": ["", ", c[2]", ", c[2], c[3]"], "e": [1e-5, 0.5]},
    ),
    "group_norm": (
        "group_norm(x, {g}{affine}, eps={e})",
        None,
        {"g": [1, 2, 6], "affine": ["", ", c[2], c[3]"], "e": [1e-5, 0.5]},
    ),
    "split": ("split(x, {s}, 3)[-1]", None, {"s": [1, 3, 10, 12, [4, 6], [4, 5]]}),
    "chunk": ("chunk(x, {n}, {a})[-1]", None, {"n": [1, 2, 4, 9], "a": AXES}),
    "flatten": ("flatten(x, {a}, {b})", None, {"a": AXES, "b": AXES}),
    "squeeze": ("squeeze(x[:1, :, :1]{a})", None, {"a": ["", ", 0", ", 1", ", [0, -2]"]}),
    "unsqueeze": ("unsqueeze(x, {a})", None, {"a": [0, 2, 4, -1, -5]}),
    "expand": ("expand(c[:1], {s})", "c[:1].expand({s})", {"s": [[3, 6], [2, 5, -1], [3, 5]]}),
    "flip": ("flip(x, {a})", None, {"a": [[0], [-1], [1, 3], [0, 1, 2, 3]]}),
    "triangles": (
        "{f}({v}, {d})",
        None,
        {"f": ["tril", "triu"], "v": ["x", "n"], "d": [0, 2, -3, 99]},
    ),
}


def calls():
    for name, (here, there, options) in SWEEPS.items():
        choices = list(itertools.product(*options.values()))
        for chosen in random.Random(name).sample(choices, min(len(choices), EXAMPLES // 3)):
            values = dict(zip(options, chosen, strict=True))
            call = here.format(**values)
            yield pytest.param(call, (there or here).format(**values), id=call)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("call", "in_pytorch"), list(calls()))
def test_it_gives_what_pytorch_does(f32, call, in_pytorch):
    import torch

    types = {"f16": torch.half, "bf16": torch.bfloat16, "i32": torch.int, "i8": torch.int8}
    names = vars(torch) | vars(torch.nn.functional) | {"TYPES": types | {"bool": torch.bool}}
    names |= {name: torch.from_numpy(array) for name, array in ARRAYS.items()}
    inputs = {
        name: {"shape": array.shape, "dtype": array.dtype.name} for name, array in ARRAYS.items()
    }
    try:
        expected = eval(in_pytorch, names).double().numpy()
    except (RuntimeError, ValueError, IndexError):
        with pytest.raises(SpecError):
            spec_of(inputs, call)
        return
    spec = spec_of(inputs, call)
    for found in (evaluate(graph_of(spec), ARRAYS), f32.run_spec(spec, ARRAYS)):
        assert found["out"].shape == expected.shape
        np.testing.assert_allclose(found["out"], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", [DType.Q4, DType.Q8])
def test_quantised_values_are_ggufs(f32, dtype):
    import gguf

    w = RANDOM.normal(size=(200, 96)) * 10.0 ** RANDOM.integers(-8, 5, (200, 1))
    w[0], w[1], w[2] = 0, np.tile([1, -1, 0.5], 32), np.arange(96) % 32 * 4 + 2.5
    w, kind = w.astype(np.float32), gguf.GGMLQuantizationType[f"{dtype.upper()}_0"]
    expected = gguf.dequantize(gguf.quantize(w, kind), kind)
    np.testing.assert_array_equal(dequantize(*quantize(w, dtype), SCHEMES[dtype].zero), expected)
    spec = spec_of({"w": {"shape": w.shape, "dtype": dtype}}, "out = w")
    np.testing.assert_array_equal(f32.run_spec(spec, {"w": w})["out"], expected)
