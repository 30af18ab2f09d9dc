"""Specs that are refused, and where the error points."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.harness import plan_of
from wgslfuse import SpecError
from wgslfuse.frontend.yaml.reader import parse_spec

pytestmark = pytest.mark.no_device

HEAD = "inputs: {x: [n, 4], bias: [3]}\nsizes: {n: 2}\nops:\n"


def error_of(text):
    with pytest.raises(SpecError) as caught:
        parse_spec(text)
    return caught.value


def assert_points_at(text, word, cause):
    error = error_of(text)
    location = error.location
    assert location.text == text.split("\n")[location.line - 1]
    assert location.text[location.column - 1 :].startswith(word), error
    assert cause in str(error)


def test_the_whole_message():
    assert str(error_of(HEAD + "  - y = 2 * gleu(x)")) == (
        "spec.yaml:4:13: unknown op 'gleu'\n"
        "  4 |   - y = 2 * gleu(x)\n"
        "    |             ^^^^\n"
        "  did you mean 'gelu'?"
    )


@pytest.mark.parametrize(
    ("step", "word", "cause"),
    [
        ("sigmiod", "sigmiod", "did you mean 'sigmoid'?"),
        ("addd: x", "addd", "did you mean 'add'?"),
        ("add: bais", "bais", "did you mean 'bias'?"),
        ("add: bias", "add", "shapes [2, 4] and [3] do not broadcast"),
        ("y = 1 + x * bias", "x * bias", "shapes [2, 4] and [3] do not broadcast"),
        ('"größe = x + bais"', "bais", "unknown name"),
        ("y = x +\n    2 * bais", "bais", "unknown name"),
        ("add", "add", "missing argument 'y' of add(x, y)"),
        ("relu: x", "x", "too many arguments"),
        ("elu: {alhpa: 1}", "alhpa", "did you mean 'alpha'?"),
        ("elu(x, 1, alpha=2)", "alpha", "given twice"),
        ("gelu: {approximate: tahn}", "tahn", "did you mean 'tanh'?"),
        ("add: [[1, 2]]", "[1, 2]", "must be a tensor"),
        ("{add: x, mul: x}", "mul", "a step holds one op"),
        ("y = x[1: 3]", "y", "put the step in quotes"),
        ("add:bias", "add", "a space after the ':'"),
        ("y = (x + 1", "(", "never closed"),
        ("y = x ^ 2", "x", "a power is written **"),
        ("y = x << 2", "x", "takes integers"),
        ("y = x / 0", "x", "division by zero"),
        ("y = x + sqrt(-1)", "sqrt", "not a number"),
        ("y = 0 < x < 1", "0", "cannot be chained"),
        ("y = x + relu", "relu", "is an op, not a value"),
        ("y = x.relu()", "x", "write relu(...)"),
        ("sum: {axis: 2}", "sum", "axis 2 is out of range for the shape [2, 4]"),
        ("sum: [0, 1]", "1", "'keepdims' must be true or false"),
        ("sum(x, [1, -1])", "sum", "named twice"),
        ("sum(x, 0.5)", "0.5", "must be an axis"),
        ("var(x[0, :1])", "var", "correction must be less"),
        ("layer_norm: bias", "layer_norm", "do not broadcast"),
        ("matvec: bias", "matvec", "cannot multiply [2, 4] by [3]"),
        ("reshape: [3, -1]", "reshape", "cannot reshape [2, 4] to [3, -1]"),
        ("permute: [0, 0]", "permute", "each axis"),
        ("concat: x", "concat", "write concat([_, other], axis)"),
        ("concat([x, bias])", "concat", "cannot join [2, 4] and [3]"),
        ("y = x[2]", "x", "index 2 is out of range"),
        ("y = x[0, 0, 0]", "x", "too many indices"),
        ("y = x[::-1]", "x", "must be positive"),
        ("y = x[1:1]", "x", "empty"),
        ("y = x[True]", "True", "cannot be True"),
        ("y = x[bias]", "bias", "an index must be an integer"),
        ("n = x", "n", "'n' is a dim"),
        ("inf = x", "inf", "reserved"),
        ("a = b = x", "a", "one name"),
        ("y = " + "-" * 200 + "x", "-", "too deep"),
        ("y = __import__('os').getcwd()", "__import__", "not supported"),
        ("y = eval('1')", "eval", "unknown op"),
    ],
)
def test_bad_steps(step, word, cause):
    assert_points_at(f"{HEAD}  - {step}", word, cause)


@pytest.mark.parametrize(
    ("text", "word", "cause"),
    [
        ("", "", "empty"),
        ("- relu", "-", "must be a mapping"),
        ("inputs: {x: [1]}", "inputs", "under `ops`"),
        ("inputs:\n\tx: [1]", "\t", "tab"),
        ("inputs: {x: [1}", "}", "invalid YAML"),
        ("inputs: {x: [1], x: [2]}", "x: [2]", "repeated"),
        ("inptus: {x: [1]}", "inptus", "did you mean 'inputs'?"),
        ("ops: relu\n---\nops: neg", "ops: neg", "second document"),
        ("a: &a [*a]", "*a", "no anchor '&a' ends before"),
        ("ops: relu\ninputs: {x: [rows]}", "rows", "unknown dim 'rows'"),
        ("inputs: {x: [1]}\nops: [y = add(x, 1)]", "(", "put it in quotes"),
        ("i\0n\0", "\0", "save the file as UTF-8"),
        ("ops: relu\ninputs: {x: [n]}\nsizes: {n: 0}", "0", "at least 1"),
        ("ops: relu\ninputs: {x: []}\nsizes: {\xb5: 1, \u03bc: 2}", "\u03bc", "repeated"),
        ("ops: relu\ninputs: {x: []}\nsizes: {É: {}, e\u0301: {}}", "e\u0301", "letter case"),
        ("ops: relu\ninputs: {x: [0]}", "0", "at least 1"),
        ("ops: relu\ninputs: {x: [2.5]}", "2.5", "whole number"),
        ("ops: relu\ninputs: {x: [010]}", "010", "leading zeros"),
        ("ops: relu\ninputs: {x: }", "x", "no shape"),
        ("ops: relu\ninputs: {my-x: [1]}", "my-x", "not a valid name"),
        ("ops: relu\ninputs: {lambda: [1]}", "lambda", "reserved"),
        ("ops: relu\ninputs: {x: {shape: [1], rnage: [0, 1]}}", "rnage", "did you mean 'range'?"),
        ("ops: relu\ninputs: {x: {shape: [1], range: [1, 0]}}", "[1, 0]", "[low, high]"),
        ("ops: relu\ninputs: {x: [n]}\nsizes: {a: {n: 1}, b: {}}", "n]", "at size 'b'"),
        ("ops: relu\ninputs: {x: [n]}\nsizes: {../a: {n: 1}}", "../a", "folder's name"),
        ("ops: relu\ninputs: {x: [n]}\nsizes: {a: {n: 1}, n: 2}", "n: 2", "either labels"),
        (HEAD + "- relu\nname: ../up", "../up", "folder's name"),
        (HEAD + "- relu\ndtypes: [f61]", "f61", "did you mean 'f16'?"),
        (HEAD + "- relu\ntolerance: -1", "-1", "not negative"),
        (HEAD + "- total = x\noutputs: [totl]", "totl", "did you mean 'total'?"),
        (HEAD + "- y = x\noutputs: [y, y]", "y]", "repeated"),
    ],
)
def test_bad_documents(text, word, cause):
    assert_points_at(text, word, cause)


PIECES = [*"xn_10é", "2.5", "1e999", "inf", "bias", "relu", "gelu", "clamp", "where", "None"]
PIECES += ["sum", "var", "softmax", "reshape", "permute", "concat", "matvec", "axis", "all"]
PIECES += [*"+-*/%@<=,:()[]{}'\"#&!.~\\ ", "**", "//", "...", "\n", "\n  - ", ": ", "\nname: "]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_plan_or_a_spec_error(text):
    with suppress(SpecError):
        assert plan_of(parse_spec(f"{HEAD}  - {text}")).dispatches


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("x @ w", "cannot multiply [1, 4, 5, 5] by [6, 4, 3, 3]"),
        ("x @ 2", "cannot multiply [1, 4, 5, 5] by []"),
        ("w @ w[:4]", "do not broadcast"),
        ("linear(x, w)", "a weight of [out, in]"),
        ("linear(b, b[None], b)", "[6] does not fit the result, [1]"),
        ("conv2d(b, w)", "conv2d takes [n, in, h, w]"),
        ("conv2d(x, w, groups=2)", "its second extent must be 2"),
        ("conv2d(x, w, groups=3)", "do not divide into 3 groups"),
        ("conv2d(x, w, groups=0)", "do not divide into 0 groups"),
        ("conv2d(x, w, b[:4])", "the bias must be [6], not [4]"),
        ("conv2d(x, w, stride=0)", "'stride' must be a number or [h, w]"),
        ("conv2d(x, w, dilation=[1, 1, 1])", "'dilation' must be a number or [h, w]"),
        ("conv2d(x, w, dilation=3)", "the kernel spans 7, the padded image only 5"),
        ("conv2d(x, w, padding=-1)", "not negative"),
        ("conv2d(x, w, padding=[1, 1, 1])", "[top, left, bottom, right]"),
        ("conv2d(x, w, padding=1e9)", "pixels at most"),
        ("conv2d(x, w, padding='full')", "expected one of: same, valid"),
        ("conv2d(x, w, padding=sme)", "did you mean 'same'?"),
        ("conv2d(x, w, padding=same, stride=2)", "needs a stride of 1"),
    ],
)
def test_contractions_that_do_not_fit(step, cause):
    head = "inputs: {x: [1, 4, 5, 5], w: [6, 4, 3, 3], b: [6]}\nops:\n"
    error = error_of(f"{head}  - {step}\n")
    assert cause in str(error) and error.location.line == 3
