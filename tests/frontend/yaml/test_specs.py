"""Specs that are read, and what they mean."""

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import graph_of, plan_of, spec_of
from wgslfuse.frontend.yaml.reader import parse_spec
from wgslfuse.graph.reference import evaluate

CLEAN = """\
inputs:
  x: [rows, 8]
  bias: [8]
sizes:
  small: {rows: 1000}
ops:
  - add: bias
  - leaky_relu: {alpha: 0.001}
"""


def value_of(*steps):
    text = "inputs: {x: [2], y: [2]}\nsizes: {d: 7}\nops:\n" + "".join(f"- {s}\n" for s in steps)
    inputs = {"x": np.float32([-1, 2]), "y": np.float32([3, 4])}
    [out] = evaluate(graph_of(parse_spec(text)), inputs).values()
    return out.tolist()


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["relu"], [0, 2]),
        (["relu:"], [0, 2]),
        (["add: y"], [2, 6]),
        (["add: 2 * d"], [13, 16]),
        (["clamp: [0, 1]"], [0, 1]),
        (["clamp: [null, 1]"], [-1, 1]),
        (["clamp: {min: -.inf, max: 1e0}"], [-1, 1]),
        (["maximum: -inf"], [-1, 2]),
        (["h = x * y", "neg", "h + 2 * _"], [3, -8]),
        (["y", "neg"], [-3, -4]),
        (["x = x + 1", "x = x * x"], [0, 9]),
        (["relu = y", "x", "relu", "_ + relu"], [3, 6]),
        (["tanh = y", "gelu(x * 0, approximate=tanh) + tanh"], [3, 4]),
        (["reshape: [2, 1]", "permute: [1, 0]"], [[-1, 2]]),
        (["reshape: -1", "sum: {axis: 0, keepdims: true}"], [1]),
        (["-x ** 2"], [-1, -4]),
        (["x + d // 2 + d % 4"], [5, 8]),
        (["(x > 0) + (y == 3) * 2"], [2, 1]),
    ],
    ids=str,
)
def test_steps(steps, expected):
    assert value_of(*steps) == expected


def test_output_names():
    def names(*steps, **keys):
        return [output.name for output in graph_of(spec_of({"x": [1]}, *steps, **keys)).outputs]

    assert names("y = x", "relu") == ["out"]
    assert names("relu", "y = _") == ["y"]
    assert names("a = x", "b = x", outputs=["b", "a"]) == ["b", "a"]


def test_sizes():
    sweep = spec_of({"x": ["rows", "2 * cols"]}, "relu", sizes={"rows": [1, 256], "cols": 4096})
    assert list(sweep.sizes) == ["1x4096", "256x4096"]
    assert graph_of(sweep).inputs[0].node.shape == (1, 8192)
    assert spec_of({"x": []}, "relu").sizes == {"default": {}}


def test_defaults_and_keys(tmp_path):
    (tmp_path / "stem.yml").write_text(CLEAN)
    spec = wgslfuse.load(tmp_path / "stem.yml")
    assert (spec.name, spec.dtypes, spec.tolerance) == ("stem", ("f32", "f16"), None)
    spec = parse_spec(CLEAN + "name: other\ndtype: half\ntolerance: 1e-3\ndescription: |\n a\n b")
    assert (spec.name, spec.dtypes, spec.tolerance) == ("other", ("f16",), 0.001)
    assert spec.description == "a b"
    joined = "\U0001f468\u200d\U0001f527"
    assert parse_spec(f"{CLEAN}description: {joined}").description == joined


def test_names_that_yaml_would_take_for_booleans():
    spec = parse_spec("inputs: {on: [1], no: [1]}\nops: [yes = on + no]\noutputs: yes")
    assert [buffer.name for buffer in plan_of(spec).buffers] == ["on", "no", "yes"]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"---\n# größe\n{CLEAN}...\n".encode(),
        CLEAN.replace("1000", "1_000").replace("0.001", "1e-3").encode(),
        CLEAN.replace("1000", "'1000'").replace("leaky_relu", "LeakyReLU").encode(),
        CLEAN.replace("[rows, 8]", "(rows, 8)").replace("[8]", "8").encode(),
        CLEAN.replace("{rows: 1000}", "{<<: {rows: 5}, rows: 1000}").encode(),
        CLEAN.replace("8]\n ", "&n 8]\n ").replace("[8]", "[*n]").encode(),
        CLEAN.replace(": ", ":\xa0").encode(),
        f"```yaml\n{CLEAN}```\n".encode(),
        f"\ufeff{CLEAN}".encode("utf-16-be"),
        (CLEAN + "# größe\n" * 5000).replace("\n", "\r\n").encode("utf-16"),
        ("inputs: {x: (rows, 8), bias: (8,)}\n" + CLEAN[CLEAN.index("sizes") :]).encode(),
        CLEAN.replace("[rows, 8]", "{shape: (rows, 8)}").encode(),
        CLEAN.replace("alpha: 0.001", "negative_slope: '1e-3'").encode(),
    ],
    ids=range(16),
)
def test_other_ways_to_save_or_type_it_give_the_same_plan(tmp_path, data):
    (tmp_path / "spec.yaml").write_bytes(data)
    assert plan_of(wgslfuse.load(tmp_path / "spec.yaml")) == plan_of(parse_spec(CLEAN))


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("ops: ReLU", "ops: [relu]"),
        ("ops: LayerNorm", "ops: [layer_norm]"),
        ("ops: layernorm(x, eps=1e-5)", "ops: [layer_norm]"),
        ("ops: sum(x, dim=1, keepdim=True)", "ops: [sum: {axis: 1, keepdims: true}]"),
    ],
)
def test_other_spellings_of_ops(typed, clean):
    head = "inputs: {x: [4, 8]}\n"
    assert plan_of(parse_spec(head + typed)) == plan_of(parse_spec(head + clean))


@pytest.mark.parametrize("word", ["float16", "fp16", "half", "FP16"])
def test_other_spellings_of_a_dtype(word):
    assert parse_spec(f"{CLEAN}dtype: {word}").dtypes == ("f16",)


def test_names_in_any_script():
    spec = parse_spec("inputs: {größe: [行], µ: []}\nsizes: {行: 2}\nops: [和 = größe + µ]")
    assert wgslfuse.run(spec, {"größe": [1, 2], "µ": 3})["和"].tolist() == [4, 5]
