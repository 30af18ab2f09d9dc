"""Specs that load with a warning, and those like them that load with none."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import ROOT, graph_of
from wgslfuse import SpecError, SpecWarning
from wgslfuse.frontend.yaml.discovery import load_specs
from wgslfuse.frontend.yaml.reader import parse_spec
from wgslfuse.frontend.yaml.slips import MAX_WARNINGS

HEAD = """\
inputs: {x: [rows, cols], w: [cols], b: [cols], image: [2, 4, 4], f: [2, 2, 1, 1]}
sizes: {rows: [2, 3], cols: 8}
params: {eps: 1e-5, gain: 2, tiny: 1e-6}
ops:
"""
X = np.arange(16.0).reshape(2, 8)


def warnings_of(text):
    with warnings.catch_warnings(record=True, action="always") as caught:
        parse_spec(text)
    assert all(warning.category is SpecWarning for warning in caught)
    return [str(warning.message) for warning in caught]


def assert_warns_at(text, word, cause):
    (warning,) = warnings_of(text)
    line, column = map(int, re.match(r"spec\.yaml:(\d+):(\d+): ", warning).groups())
    assert text.split("\n")[line - 1][column - 1 :].startswith(word), warning
    assert cause in warning


@pytest.mark.no_device
def test_the_whole_message():
    assert warnings_of(HEAD + "  - rms_norm: 1e-5") == [
        "spec.yaml:5:15: rms_norm reads 1e-5 as 'weight': eps comes later\n"
        "  5 |   - rms_norm: 1e-5\n"
        "    |               ^^^^\n"
        "  did you mean rms_norm(_, eps=1e-5)?"
    ]


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("step", "word", "likely"),
    [
        ("layer_norm: [cols]", "cols", "layer_norm(_)"),
        ("layer_norm: [rows, cols]", "rows", "layer_norm(_)"),
        ("layer_norm: [cols, 1e-6]", "cols", "layer_norm(_, eps=1e-6)"),
        ("layer_norm: 8", "8", "layer_norm(_)"),
        ("layer_norm(x, cols)", "cols", "layer_norm(x)"),
        ("layer_norm(x, -1)", "-1", "layer_norm(x)"),
        ("layer_norm(x[:, :4], cols // 2)", "cols // 2", "layer_norm(x[:, :4])"),
        ("layer_norm(x, cols, w, b)", "cols", "layer_norm(x, w, b)"),
        ("1 + RMSNorm(x, cols, eps=0.1)", "cols", "rms_norm(x, eps=0.1)"),
        ("rms_norm(x, cols, w)", "cols", "rms_norm(x, w)"),
        ("rms_norm(x, eps)", "eps", "rms_norm(x, eps=eps)"),
        ("layer_norm: [w, 1e-5]", "1e-5", "layer_norm(_, w, eps=1e-5)"),
        ("layer_norm: [null, 1e-5]", "1e-5", "layer_norm(_, None, eps=1e-5)"),
        ("layer_norm(x, w, tiny)", "tiny", "layer_norm(x, w, eps=tiny)"),
        ("layer_norm(x, w, b, -1)", "-1", "layer_norm(x, w, b)"),
        ("rms_norm(x, w, -1)", "-1", "rms_norm(x, w)"),
        ("softmax(x, True)", "True", "softmax(x)"),
        ("log_softmax: 1.0", "1.0", "log_softmax(_ / 1.0)"),
        ("clamp(x, 6, 0)", "6", "clamp(x, 0, 6)"),
        ("rms_norm(x, w, b)", "b)", "rms_norm(x, w) + b"),
        ("var(x, 1, False)", "False", "var(x, 1, correction=0)"),
        ("var: [[0, 1], false]", "false", "var(_, [0, 1], correction=0)"),
        ("var(x, 1, false)", "false", "var(x, 1, correction=0)"),
        ("var(x, False)", "False", "var(x, correction=0)"),
        ("var(x, True)", "True", "var(x, correction=1)"),
        ("var(x, 1, False, True)", "False", "var(x, 1, keepdims=True, correction=0)"),
        ("var(x, 1, True, False)", "True", "var(x, 1, keepdims=False, correction=1)"),
        ("sum(x, True)", "True", "sum(x, keepdims=True)"),
        ("argmax(x, True)", "True", "argmax(x, keepdims=True)"),
        ("argmin(x, False)", "False", "argmin(x, keepdims=False)"),
        ("max(x, 0.0)", "0.0", "maximum(x, 0.0)"),
        ("min: 1.0", "1.0", "minimum(_, 1.0)"),
        ("leaky_relu(x, True)", "True", "leaky_relu(x)"),
        ("conv2d(image, f, 2, 1)", "2", "conv2d(image, f, None, 2, 1)"),
        ("conv1d(image[0, :2], f[..., 0], 3)", "3", "conv1d(image[0, :2], f[..., 0], None, 3)"),
        ("attention(x, x, x, 0.125)", "0.125", "attention(x, x, x, scale=0.125)"),
        ("attention(x, x, x, True)", "True", "attention(x, x, x, causal=True)"),
    ],
)
def test_arguments_that_were_meant_for_another_signature(step, word, likely):
    assert_warns_at(f"{HEAD}  - {step}", word, f"did you mean {likely}?")
    assert warnings_of(f"{HEAD}  - {likely}") == []


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("steps", "word", "cause"),
    [
        ("  - linear: {weight: x, bias: True}", "True", "that adds 1"),
        ("  - conv1d(image[0, :2], f[..., 0], bias=True)", "True", "that adds 1"),
        ("  - layer_norm(x, cols)\ndynamic: [cols]", "cols", "normalized_shape"),
        ("  - layer_norm(x, False)", "False", "that multiplies by 0"),
        ("  [relu, _ * 0,5 + _]", "0,5", "did you mean 0.5?"),
        ("  [x * 1,5]", "1,5", "did you mean 1.5?"),
        ("  [scale: 0,25, relu]", "0,25", "did you mean 0.25?"),
        ("  [x * 0,5 + w]", "0,5", "did you mean 0.5?"),
        ("  [y = x * 1,5]\noutputs: [y]", "1,5", "did you mean 1.5?"),
        ("  [x * 1,5, x]", "1,5", "did you mean 1.5?"),
        ("  - x * 2\n    - x", "- x", "subtracted from the line above"),
        ("  - relu\n  - y = _ * 2\n\n      - w", "- w", "subtracted from the line above"),
        ("  - add: w\n      - b", "- b", "subtracted from the line above"),
        ("  - clamp:\n    - 6\n      - 1", "- 1", "subtracted from the line above"),
        ("  - relu\n  - x * 2", "relu", "write _ in the next step"),
        ("  - h = relu(x)\n  - y = x + 1", "h =", "nothing uses this value of 'h'"),
        ("  - h = x + 1\n  - h = x + 2\n  - exp(h)", "h = x + 1", "nothing uses this value of 'h'"),
        ("  - h = x + 1\n  - gelu\noutputs: [h]", "gelu", "list y under `outputs`"),
        ("  - a = x + 1\n  - c = a * 2\n  - x", "c =", "nothing uses this value of 'c'"),
    ],
)
def test_other_slips(steps, word, cause):
    assert_warns_at(HEAD + steps, word, cause)


@pytest.mark.no_device
@pytest.mark.parametrize(
    "steps",
    [
        "  - layer_norm: [w, b]",
        "  - layer_norm: [w, b, 1e-6]",
        "  - layer_norm: [1, 0, eps]",
        "  - layer_norm(x, 2, 0.5)",
        "  - layer_norm(x=x)",
        "  - rms_norm(x, sqrt(cols))",
        "  - rms_norm(x, gain)",
        "  - rms_norm(x, 1 + w, eps)",
        "  - rms_norm(x, weight=1e-5)",
        "  - rms_norm(x, 1e-4, eps=1e-6)",
        "  - var(x, -1, true)",
        "  - var(x, 1, False, 0)",
        "  - var(x, 1, False, correction=0)",
        "  - var(x, 1, keepdim=False)",
        "  - var(x, 0)",
        "  - max(x, 0)",
        "  - sum(x, 1, True)",
        "  - leaky_relu(x, 1)",
        "  - conv2d(image, f, 0, 2)",
        "  - conv2d(image, f, 1, 1, 0, 1, 1)",
        "  - conv2d(image, f, 1, 1, padding=1)",
        "  - linear(x, x, bias=False)",
        "  - clamp: [0,6]",
        "  [x * 2,3 * _]",
        "  [x * 2\n   - x]",
        "  - x * 2 -\n    x",
        "  - 'x * 2\n    - x'",
        "  - >\n    x * 2\n    - x",
        "  - relu(x * 2\n         - x)",
        "  - y = x * 2\n        - x",
        "  - x * 2\n    - x\n    + w",
        "  - x * 2\n  - -_",
        "  - relu\ndescription: one\n  - two",
        "  - half = cols // 2\n  - k = half + 1\n  - x[:, :k]",
        "  - h = relu(x)\n  - g = exp(x)\n  - h\n  - clamp: {max: g}",
        "  - µ = relu(x)\n  - y = exp(x)\noutputs: [µ, y]",
    ],
)
def test_what_is_meant_gets_no_warning(steps):
    assert warnings_of(HEAD + steps) == []


@pytest.mark.no_device
def test_a_shape_is_a_list_too():
    assert_warns_at("inputs:\n  x:\n    - 8\n      - 2\nops: [relu]", "- 2", "subtracted")


@pytest.mark.no_device
@pytest.mark.filterwarnings("error")
def test_the_examples_and_the_manual_get_no_warning():
    folders = [ROOT / name for name in ("specs", "benchmarks", "examples", "wgslfuse/cli")]
    assert all(load_specs([folder]) for folder in folders)
    pages = "".join(p.read_text("utf-8") for p in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```", pages)
    specs = [parse_spec(text) for text in blocks if "\nops:" in text and "shaders:" not in text]
    assert len(specs) > 5


@pytest.mark.no_device
def test_warnings_are_capped():
    *shown, last = warnings_of(HEAD + "  - x + 1\n" * 1000)
    assert [text.split(":")[1] for text in shown] == [str(5 + i) for i in range(MAX_WARNINGS)]
    assert last == "spec.yaml: there are more warnings than these"


@pytest.mark.no_device
def test_a_spec_with_an_error_gets_only_that():
    with warnings.catch_warnings(action="error"), pytest.raises(SpecError):
        parse_spec(HEAD + "  - rms_norm: 1e-5\n  - gleu(x)")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("[layer_norm: [cols]]", 8 * (X[:1] - 3.5).repeat(2, 0) / np.sqrt(5.25 + 1e-5)),
        ("[rms_norm: 1e-5]", 1e-5 * X / np.sqrt((X**2).mean(1, keepdims=True) + 1e-6)),
        ("['var(x, 1, False)']", [6, 6]),
        ("['var(x, False)']", [32] * 8),
        ("[x * 1,5]", 5),
        ("\n- x * 3\n  - x", 2 * X),
    ],
)
def test_the_meaning_stays(tmp_path, steps, expected):
    file = tmp_path / "s.yaml"
    file.write_text(f"inputs: {{x: [2, cols]}}\nsizes: {{cols: 8}}\nops: {steps}")
    with pytest.warns(SpecWarning, match="s.yaml:"):
        spec = wgslfuse.load(file)
    with warnings.catch_warnings(action="error", category=SpecWarning):
        assert graph_of(spec).outputs[0].node.shape == np.shape(expected)
        np.testing.assert_allclose(wgslfuse.run(spec, {"x": X})["out"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    "command",
    [
        "build --target web --no-compile",
        "explain --target web --json",
        "check",
        "bench --budget 0 -k 2/f32",
        "tune --budget 0.5 --tuning tuning.json -k 2/f32",
        "run --input x=x.npy --out y.npz",
    ],
)
def test_each_command_warns_once_and_succeeds(cli, command):
    Path("s.yaml").write_text("inputs: {x: [n, 8]}\nsizes: {n: [2, 3]}\nops: [rms_norm: 1e-5]")
    np.save("x.npy", X)
    assert cli(*command.split(), "s.yaml").stderr.count("warning: s.yaml:3:17: rms_norm") == 1
