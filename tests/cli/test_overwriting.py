"""No command writes over a spec, a shader or its own input."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.handwritten import SOURCE, write_spec
from tests.helpers.harness import ROOT

SPEC = "inputs: {x: [4]}\nops: [neg]\ndtypes: [f32]\n"
TUNING = '{"format": 1, "adapters": {}}'
COMMANDS = {
    "bench": ("bench", "b.yaml", "--budget", "0", "--save"),
    "run": ("run", "b.yaml", "--input", "x=x.npy", "--out"),
    "report": ("report", "run.json", "--html"),
}
PRECIOUS = {
    "a.yaml": SPEC.encode(),
    "broken.YML": b"inptus: [",
    "spec.json": json.dumps({"ops": ["neg"], "inputs": {"x": [4]}}).encode(),
    "wide.txt": SPEC.encode("utf-16"),
    "mine.wgsl": b"// To do.",
    "common.inc": b"// Helpers.\nfn twice(x: f32) -> f32 { return x + x; }",
}
WEB = ("--target", "web", "--no-compile", "--dtype", "f32")


@pytest.fixture(autouse=True)
def project(cli):
    Path("b.yaml").write_text(SPEC)
    np.save("x.npy", np.arange(4.0))
    shutil.copy(next(ROOT.glob("tests/fixtures/release-0.1.0/**/results.json")), "run.json")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(cli, *arguments):
    before = contents()
    errors = cli(*arguments, code=2).stderr
    assert contents() == before
    return errors


@pytest.mark.no_device
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", PRECIOUS)
def test_specs_and_shaders_are_kept(cli, command, name):
    Path(name).write_bytes(PRECIOUS[name])
    what = "a shader" if name.endswith(("wgsl", "inc")) else "a spec"
    assert f"would overwrite {name}, which is {what}" in refused(cli, *COMMANDS[command], name)


@pytest.mark.no_device
def test_what_a_shader_includes_is_kept_whatever_it_holds(cli):
    Path("parts").mkdir()
    Path("parts/outer.txt").write_text('#if dtype == f16\n  #include "inner.txt"\n#endif')
    Path("parts/inner.txt").write_text("const N = 4;")
    spec = write_spec(f'#include "parts/outer.txt"\n#include "mine.wgsl"\n{SOURCE}')
    errors = refused(cli, "bench", spec, "--save", "parts/inner.txt")
    assert "which is an input of this command" in errors


@pytest.mark.no_device
def test_a_forgotten_file_name_after_save(cli):
    Path("a.yaml").write_text(SPEC)
    assert "--save would overwrite a.yaml" in refused(cli, "bench", "--save", "a.yaml", "b.yaml")


@pytest.mark.no_device
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(
    ("command", "file"),
    [("bench", "b.yaml"), ("run", "b.yaml"), ("run", "x.npy"), ("report", "run.json")],
)
def test_inputs_are_kept_under_any_name(cli, command, file, link):
    link(Path("alias"), file)
    for name in (file, "alias"):
        assert f"would overwrite {name}" in refused(cli, *COMMANDS[command], name)


@pytest.mark.no_device
@pytest.mark.parametrize("command", ["bench", "run"])
def test_the_tuning_file_is_an_input(cli, command):
    Path("t.json").write_text(TUNING)
    errors = refused(cli, *COMMANDS[command], "t.json", "--tuning", "t.json")
    assert "an input of this command" in errors


def test_tune_and_init_keep_a_spec(cli):
    assert "b.yaml is not valid JSON" in refused(cli, "tune", "b.yaml", "--tuning", "b.yaml")
    assert "exists already" in refused(cli, "init", "b.yaml")


@pytest.mark.parametrize("command", COMMANDS)
def test_an_empty_or_damaged_file_is_replaced_whatever_its_name(cli, command):
    (file := Path("new.yaml")).write_text("\n")
    cli(*COMMANDS[command], file)
    start = file.read_bytes()[:40]
    for name in (file, Path("other")):
        name.write_bytes(start if name == file else b"\xff garbage")
        cli(*COMMANDS[command], name)
        assert name.read_bytes()[:4] == start[:4] and name.stat().st_size > 100


def test_run_may_update_the_archive_that_it_read(cli):
    Path("step.yaml").write_text("inputs: {x: [2]}\nops: [x = x + 1]")
    np.savez("state.npz", x=[1.0, 2.0])
    cli("run", "step.yaml", "--input", "state.npz", "--out", "state.npz")
    with np.load("state.npz") as state:
        assert state["x"].tolist() == [2, 3]


@pytest.mark.no_device
@pytest.mark.parametrize("name", ["mul.wgsl", "shaders/mine/mine.wgsl", "shaders/old/old.wgsl"])
def test_build_keeps_a_shader_that_it_reads(cli, name):
    shader = {"file": "mine.wgsl", "bindings": ["x", "out"], "threads": ["n"]}
    cli("build", write_spec(spec={"shaders": {"mine": shader, "old": shader}}), *WEB)
    (file := Path("kernels/web/twice/small-f32", name)).write_text(SOURCE)
    errors = refused(cli, "build", "b.yaml", write_spec(file=str(file)), *WEB)
    assert f"would replace or remove {file}" in errors


@pytest.mark.no_device
def test_build_takes_a_shader_that_only_lies_beside_its_own(cli):
    cli("build", write_spec(), *WEB)
    (file := Path("kernels/web/twice/small-f32/kept.wgsl")).write_text(SOURCE)
    cli("build", write_spec(file=str(file)), *WEB)
    assert file.read_text() == SOURCE


@pytest.mark.no_device
def test_build_does_not_write_its_module_through_a_link_to_a_spec(cli):
    Path("kernels/web").mkdir(parents=True)
    Path("kernels/web/wgslfuse.js").symlink_to("../../b.yaml")
    assert "which is a spec" in refused(cli, "build", "b.yaml", *WEB)
