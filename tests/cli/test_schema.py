"""`schema`: real files are valid, and bad ones are not."""

import copy
import json
import re
import shlex
from functools import cache
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft7Validator

from tests.helpers.handwritten import SHADER, changed, write_spec
from tests.helpers.harness import ROOT, SPECS
from tests.helpers.models import write_summer
from wgslfuse.cli import main
from wgslfuse.frontend.yaml import bindings, reader, shaders
from wgslfuse.graph.ops import OPS
from wgslfuse.support.errors import SpecError

DROPPED = object()
MANIFEST = ROOT / "kernels/web/decode_attention/small-f32/manifest.json"
RESULTS = ROOT / "tests/fixtures/results-format-1.json"
TUNING = ROOT / "tests/fixtures/release-0.1.0/tuning.json"


@cache
def schema(kind):
    printed = json.loads(CliRunner().invoke(main, ["schema", kind]).stdout)
    Draft7Validator.check_schema(printed)
    return printed


def with_no_other_keys(part):
    if isinstance(part, list):
        return list(map(with_no_other_keys, part))
    if not isinstance(part, dict):
        return part
    closing = {"additionalProperties": False} if part.get("type") == "object" else {}
    return closing | {key: with_no_other_keys(value) for key, value in part.items()}


def assert_described(kind, document):
    """Valid, and with no key that the schema leaves out."""
    Draft7Validator(with_no_other_keys(schema(kind))).validate(document)


def is_valid(kind, document):
    return Draft7Validator(schema(kind)).is_valid(document)


def edited(document, path, value):
    *parents, last = (int(key) if key.lstrip("-").isdigit() else key for key in path.split("."))
    holder = document = copy.deepcopy(document)
    for key in parents:
        holder = holder[key]
    if value is DROPPED:
        del holder[last]
    else:
        holder[last] = value
    return document


def test_every_real_spec_is_valid():
    files = [
        p for name in ("specs", "examples", "benchmarks") for p in ROOT.glob(f"{name}/**/*.yaml")
    ]
    texts = [file.read_text("utf-8") for file in files]
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        blocks = re.findall("(?s)```ya?ml\n(.*?)```", page.read_text("utf-8"))
        texts += [block for block in blocks if re.search("(?m)^ops:", block)]
    specs = list(map(yaml.safe_load, texts))
    assert {key for spec in specs for key in spec} >= {"shaders", "dynamic", "params", "outputs"}
    for spec in specs:
        assert_described("spec", spec)


def test_the_spec_schema_has_the_readers_keys_and_the_tables_ops():
    keys = schema("spec")["properties"]
    assert set(keys) == set(reader._KEYS)
    assert all(key["description"] for key in keys.values())
    shader = keys["shaders"]["anyOf"][0]["additionalProperties"]
    assert set(shader["properties"]) == {*shaders._DISPATCH_KEYS, "dispatches"}
    by_name = shader["properties"]["bindings"]["anyOf"][0]["additionalProperties"]
    assert set(by_name["anyOf"][1]["properties"]) == set(bindings._KEYS)

    *alone, with_arguments, _ = schema("spec")["definitions"]["step"]["anyOf"]
    words = {entry["const"] for entry in alone}
    assert {"relu", "softmax", "layer_norm"} <= words and "add" not in words
    assert set(with_arguments["properties"]) == OPS.keys() - {
        "concat",
        "stack",
        "arange",
        "tensor",
        "topk",
        "split",
        "chunk",
    }
    for name, entry in with_arguments["properties"].items():
        assert OPS[name].signature in entry["description"]
        assert set(entry["anyOf"][0]["properties"]) == {p.name for p in OPS[name].params[1:]}


@pytest.mark.parametrize(
    ("line", "is_good"),
    [
        ("ops: relu", True),
        ("ops: [{relu: }, {clamp: [null, 1]}, {sum: [0, true]}, {reshape: [1, -1]}]", True),
        ("ops: [{sum: {axis: all, keepdims: true}}, {gelu: {approximate: tanh}}]", True),
        ("inputs: {x: 4, y: [], z: '(2, 3)'}", True),
        ("outputs: [x]\nsizes:\ntolerance: 1e-3", True),
        ("outputs: {x: }\nsizes: {n: [1, 2], m: 2 * 3}\ndynamic: n", True),
        ("weights: {w: {shape: [4], from: a.b}}\ncheckpoint: w\nops: [add: w]", True),
        ("functions: {'f(a, b)': [a + b, relu]}\nops: ['f(x, x)']", True),
        ("ops: [{repeat: 2, index: i, from: 'l.{i}.', weights: {w: [4]}, ops: [add: w]}]", True),
        ("ops: [{repeat: 2}]", False),
        ("ops: [{repeat: 2, ops: [relu], inputs: {y: [4]}}]", False),
        ("functions: {f: [relu]}", False),
        ("inputs: {x: {shape: [4], from: a}}", False),
        ("opps: [relu]", False),
        ("ops: []", False),
        ("ops: [{rleu: 1}]", False),
        ("ops: [{relu: 1}]", False),
        ("ops: [{add: 1, mul: 2}]", False),
        ("ops: [{leaky_relu: {alpah: 1}}]", False),
        ("ops: [{gelu: {approximate: fast}}]", False),
        ("ops: [{sum: {keepdims: 3}}]", False),
        ("ops: [{scale: {}}]", False),
        ("inputs: {}", False),
        ("inputs: {x: [0]}", False),
        ("inputs: {x: {dtype: f32}}", False),
        ("inputs: {x: {shape: [4], range: [1]}}", False),
        ("dtypes: [f64]", False),
        ("sizes: {small: {n: 1}, m: 2}", False),
        ("params: {lr: }", False),
        ("tolerance: -1", False),
        ("shaders: {mine: {file: mine.wgsl, bindings: [x, out]}}", False),
    ],
)
@pytest.mark.filterwarnings("ignore:.*nothing uses")
def test_the_spec_schema_and_the_reader_agree(line, is_good):
    spec = {"inputs": {"x": [4]}, "ops": ["relu"]} | yaml.safe_load(line)
    assert is_valid("spec", spec) == is_good
    if is_good:
        reader.parse_spec(json.dumps(spec))
    else:
        with pytest.raises(SpecError):
            reader.parse_spec(json.dumps(spec))


def test_the_manuals_example_names_the_schema_that_it_saves(cli):
    page = (ROOT / "docs/schemas.md").read_text("utf-8")
    command, spec = re.findall("(?s)```\\w+\n(.*?)```", page)
    _, *arguments, _, file = shlex.split(command)
    assert spec.startswith(f"# yaml-language-server: $schema={file}\n")
    assert json.loads(cli(*arguments).stdout) == schema("spec")
    assert "'shader' is not one of" in cli("schema", "shader", code=2).stderr


def test_every_built_manifest_is_valid(cli):
    in_place = {"ops": ["x = maximum(x, floor)"], "params": {"floor": "-inf"}, "shaders": None}
    specs = write_spec(spec=in_place), ROOT / "examples/plain_matmul.yaml", SPECS / "bias_gelu.yaml"
    cli("build", *specs, write_summer(), "--weights", "w.safetensors", "--no-compile")
    cli("build", specs[-1], "--target", "web", "--unfused", "-k", "large/f32", "--no-compile")
    files = [*Path().rglob("manifest.json"), *ROOT.glob("kernels/web/*/small-*/manifest.json")]
    assert any("shaders" in file.parts for file in files) and MANIFEST in files
    for file in files:
        assert_described("manifest", json.loads(file.read_bytes()))


def test_real_and_stored_results_are_valid(cli):
    Path("wrong.wgsl").write_text(changed("* 2", "* 3"))
    two = {"mine": SHADER, "wrong": SHADER | {"file": "wrong.wgsl"}}
    write_spec(spec={"shaders": two})
    Path("sized.yaml").write_text(
        "inputs: {x: [n]}\nsizes: {n: [64, 2147483648]}\ndynamic: n\nparams: {k: 2}\nops: [mul: k]"
    )
    options = ".", "--dtype", "f32", "--size", "all", "--json"
    timing = "--budget", "0", "--kernels"
    documents = [
        json.loads(cli(*arguments, *options, code=1).stdout)
        for arguments in (
            ["check"],
            ["bench", *timing, "--save", "old.json"],
            ["bench", *timing, "--against", "old.json"],
        )
    ]
    assert {case["status"] for case in documents[1]["cases"]} == {"ok", "skipped", "wrong"}
    assert "shaders" in documents[2]["gate"]["cases"][-1]
    for document in (*documents, json.loads(RESULTS.read_bytes())):
        assert_described("results", document)


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("manifest", "format", 3),
        ("manifest", "dispatches", []),
        ("manifest", "buffers.0.role", "scratch"),
        ("manifest", "buffers.0.bytes", 20),
        ("manifest", "buffers.1.bytes_rule", DROPPED),
        ("manifest", "buffers.1.bytes_rule", {"op": "pow", "args": [1, 2]}),
        ("manifest", "buffers.1.shape_rule.0", {"op": "add", "args": [1, {"op": "min"}]}),
        ("manifest", "buffers.-1.fields", DROPPED),
        ("manifest", "buffers.-1.fields.0.max", DROPPED),
        ("manifest", "buffers.-1.fields.0.value", "NaN"),
        ("manifest", "dispatches.0.workgroups", [1, 1]),
        ("manifest", "dispatches.0.bindings.0.access", "write"),
        ("results", "adapter", DROPPED),
        ("results", "timer", "sundial"),
        ("results", "cases.0.status", "wrong"),
        ("results", "cases.0.fused", DROPPED),
        ("results", "cases.0.fused.median_us", "fast"),
        ("results", "cases.0.plan.dispatches.0.shader", DROPPED),
        ("results", "cases.0.shaders", {"mine": {"status": "error"}}),
        ("results", "cases.0.fused", None),
        ("tuning", "format", 2),
        ("tuning", "adapters", {"A on Vulkan": {"key": {"settings": {}}}}),
    ],
)
def test_a_damaged_file_is_not_valid_and_an_unknown_key_is(kind, path, value):
    files = {"manifest": MANIFEST, "results": RESULTS, "tuning": TUNING}
    document = json.loads(files[kind].read_bytes())
    assert is_valid(kind, document | {"later": 1})
    assert not is_valid(kind, edited(document, path, value))
