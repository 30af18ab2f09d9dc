"""Equal kernels: written once, shipped once, and tuned under one key."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.harness import plan_of, program_of, spec_of
from wgslfuse.compiler.passes.generate import KernelWriter
from wgslfuse.compiler.wgsl.storage import LOADERS
from wgslfuse.plan.dtypes import WRITTEN_DTYPES

LAYERS = {"a": [8, 8], "b": [8, 8], "c": [8, 8], "x": [8]}
STEPS = ["x", *(f"relu(matvec({weight}, _))" for weight in "abc")]


@pytest.mark.no_device
def test_equal_work_is_written_once(monkeypatch):
    written = []

    def write(writer, settings, real=KernelWriter.write):
        written.append(writer.file)
        return real(writer, settings)

    monkeypatch.setattr(KernelWriter, "write", write)
    assert len(plan_of(spec_of(LAYERS, *STEPS), fused=False).dispatches) == 6
    assert written == ["1_matvec.wgsl", "2_relu.wgsl"]


def test_dispatches_that_share_code_keep_their_own_buffers(f32):
    *weights, x = (
        np.random.default_rng(i).integers(-2, 3, s) for i, s in enumerate(LAYERS.values())
    )
    arrays, expected = dict(zip(LAYERS, [*weights, x], strict=True)), x
    for weight in weights:
        expected = np.maximum(weight @ expected, 0)
    assert expected.any()
    np.testing.assert_array_equal(f32.run(arrays, *STEPS, fused=False), expected)


def test_work_that_differs_only_in_a_number_is_not_shared(f32):
    steps = "a = 2", "b = 3", "c = p", "d = q", "e = x * 2", "f = x * 3"
    keys = {"outputs": list("abcdef"), "params": {"p": 4, "q": 5}}
    outputs = f32.run({"x": 7}, *steps, fused=False, **keys)
    assert [float(value) for value in outputs.values()] == [2, 3, 4, 5, 14, 21]


@pytest.mark.no_device
def test_a_build_holds_one_file_for_each_shader(cli):
    """The two relus differ in shape, and not in code."""
    Path("s.yaml").write_text("inputs: {x: [4, 8]}\nops: [relu, reshape: [32], relu, exp, relu]")
    built = cli("build", "s.yaml", "--target", "web", "--no-compile", "--unfused", "--json")
    folder = Path("kernels/web/s/default-f32")
    dispatches = json.loads((folder / "manifest.json").read_text())["dispatches"]
    relu, exp = "1_relu.wgsl", "3_exp.wgsl"
    assert [dispatch["file"] for dispatch in dispatches] == [relu, relu, exp, relu]
    assert {path.name for path in folder.glob("*.wgsl")} == {relu, exp}
    assert (folder / relu).read_text().startswith("// 3 dispatches run this.")
    assert [k["file"] for k in json.loads(built.stdout)["cases"][0]["kernels"]] == [relu, exp]


@pytest.mark.no_device
def test_other_settings_go_to_every_dispatch_that_does_the_same_work():
    program = program_of(spec_of({"x": [8]}, "exp", "tanh", "exp", "tanh"), fused=False)
    writer = program.writers[0]
    plan = program.with_kernel(0, writer.write(writer.candidates[1])).plan
    assert [d.file for d in plan.dispatches] == ["1_exp.wgsl", "2_tanh.wgsl"] * 2
    assert [d.workgroup_size[0] for d in plan.dispatches] == [128, 256] * 2
    assert [d.bindings for d in plan.dispatches] == [d.bindings for d in program.plan.dispatches]


def test_bench_times_each_dispatch_of_a_shared_file(cli):
    Path("s.yaml").write_text("inputs: {x: [8]}\nops: [neg, neg]\ndtype: f32")
    [case] = json.loads(cli("bench", "s.yaml", "--budget", "0", "--kernels", "--json").stdout)[
        "cases"
    ]
    assert [kernel["file"] for kernel in case["unfused"]["kernels"]] == ["1_neg.wgsl"] * 2


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("step", "key"),
    [
        ("x[::2, 1] * gain + n", "de91caad8054d2da03c2656f"),
        ("softmax(x)", "a29beb95140ff244f50be70c"),
        ("relu(x @ w)", "6467b4f67abf557f2312fb11"),
        ("w[:3, :] @ transpose(w)", "fc4ab8259711ae1a3cac0e75"),
        ("conv2d(image, filter, padding=1)", "0bc638425f36aedff2a521ac"),
    ],
)
def test_tuning_keys_are_those_of_release_0_1_0(step, key):
    inputs = {"x": ["n", 24], "w": [24, 20], "image": [1, 3, 8, 8], "filter": [8, 3, 3, 3]}
    spec = spec_of(inputs, step, sizes={"n": 40}, dynamic=["n"], params={"gain": 1})
    assert [writer.key for writer in program_of(spec).writers] == [key]


@pytest.mark.no_device
def test_every_storage_type_has_a_loader():
    assert LOADERS.keys() == set(WRITTEN_DTYPES)
