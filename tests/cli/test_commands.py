import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.harness import SPECS, fresh_process
from wgslfuse.bench import benchmark
from wgslfuse.graph.ops import OPS

SMALL = "inputs: {x: [n], b: [1]}\nsizes: {a: {n: 4096}, b: {n: 8192}}\nops: [add: b, exp]\n"


@pytest.fixture
def small(cli):
    Path("small.yaml").write_text(SMALL)
    return "small.yaml"


def cases_of(result):
    return [f"{c['spec']}/{c['size']}/{c['dtype']}" for c in json.loads(result.stdout)["cases"]]


def test_help_and_import_load_nothing_heavy():
    script = (
        "import os, sys; before = dict(os.environ); from wgslfuse.cli import main\n"
        "main(['--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'wgpu', 'rich', 'yaml'} & set(sys.modules)\n"
        "assert before == os.environ"
    )
    done = fresh_process("-c", script)
    assert done.returncode == 0, done.stderr
    assert "bench" in done.stdout


def test_bench_document(cli, small):
    options = "--size", "a", "--dtype", "f16", "--budget", "0", "--kernels"
    result = cli("bench", small, *options, "--json", "--save", "out/run.json")
    document = json.loads(result.stdout)
    assert document == json.loads(Path("out/run.json").read_text())
    assert document["format"] == 1
    assert set(document["adapter"]) == {"device", "backend", "type", "driver"}
    assert document["timer"] in ("timestamp", "wall")
    assert {"hits", "misses", "evictions", "compile_ms"} <= set(document["cache"])
    [case] = document["cases"]
    fused, unfused = case["fused"], case["unfused"]
    assert (case["status"], fused["dispatches"], unfused["dispatches"]) == ("ok", 1, 2)
    assert (fused["bytes"], unfused["bytes"]) == (2 * 8192 + 2, 4 * 8192 + 2)
    assert case["speedup"] == unfused["median_us"] / fused["median_us"]
    assert [kernel["file"] for kernel in unfused["kernels"]] == ["1_add.wgsl", "2_exp.wgsl"]
    assert "speedup" in result.stderr


def test_dispatches_that_share_a_file_are_each_timed(cli, small, monkeypatch):
    def sharing(rig, plan, inputs, real=benchmark._each_kernel):
        dispatches = tuple(replace(dispatch, file="same.wgsl") for dispatch in plan.dispatches)
        return real(rig, replace(plan, dispatches=dispatches), inputs)

    monkeypatch.setattr(benchmark, "_each_kernel", sharing)
    result = cli("bench", small, "-k", "a/f16", "--budget", "0", "--kernels", "--json")
    kernels = json.loads(result.stdout)["cases"][0]["unfused"]["kernels"]
    assert [(k["file"], k["bytes"]) for k in kernels] == [
        ("same.wgsl", 16386),
        ("same.wgsl", 16384),
    ]


def test_a_plan_that_moves_needless_bytes_is_shown_against_its_floor(cli):
    Path("s.yaml").write_text("inputs: {x: [64, 64], y: [99]}\nops: ['flip(softmax(x), 0) + y[0]']")
    result = cli("bench", "s.yaml", "--dtype", "f32", "--budget", "0", "--json", "--save", "r.json")
    document = json.loads(result.stdout)
    [case] = document["cases"]
    assert (case["floor_bytes"], case["fused"]["bytes"]) == (2 * 16384 + 4, 4 * 16384 + 4)
    floor_us = case["floor_bytes"] / document["copy_gbps"] / 1e3
    for table in (result.stderr, cli("report", "r.json").stdout):
        assert "floor" in table and f"{case['fused']['median_us'] / floor_us:.2f}x" in table


def test_bench_table_is_plain_and_fits(cli, device):
    Path("[bold]name.yaml").write_text(SMALL)
    output = cli("bench", ".", "--size", "a", "--budget", "0").stdout
    assert str(device.adapter) in output
    assert f"f16: {device.adapter.target.f16_form}" in output
    assert "[bold]name/a/f16" in output
    assert "\x1b" not in output
    assert max(map(len, output.splitlines())) <= 100


def test_a_wrong_result_is_never_shown_with_a_speedup(cli):
    Path("s.yaml").write_text("inputs: {x: [4096]}\nops: [sin(exp(x) * 1e5)]\ndtype: f32")
    result = cli("bench", "s.yaml", "--json", code=1)
    [case] = json.loads(result.stdout)["cases"]
    assert case["status"] == "wrong"
    assert "max_error" in case["reason"]
    assert "set `range` or `tolerance`" in case["reason"]
    assert "speedup" not in case
    assert "median_us" not in case["fused"]
    Path("s.yaml").write_text(Path("s.yaml").read_text() + "\ntolerance: 10")
    cli("check", "s.yaml")


def test_a_reference_that_is_not_finite_asks_for_a_range(cli):
    Path("s.yaml").write_text("inputs: {x: [64]}\nops: [log]")
    assert "set `range`" in cli("check", "s.yaml", code=1).stdout
    Path("s.yaml").write_text("inputs: {x: {shape: [64], range: [1, 2]}}\nops: [log]")
    cli("check", "s.yaml")


def test_a_software_adapter_takes_the_first_size_and_says_so(cli, small, device):
    result = cli("check", small, "--dtype", "f32", "--json")
    assert len(cases_of(result)) == (1 if device.adapter.is_software else 2)
    assert ("first size" in result.stderr) == device.adapter.is_software
    assert len(cases_of(cli("check", small, "--size", "all", "--json"))) == 4
    assert cases_of(cli("check", small, "-k", "b/f16", "--json")) == ["small/b/f16"]


@pytest.mark.slow
def test_with_no_path_it_takes_specs_or_else_the_examples(cli):
    def specs():
        return {case.split("/")[0] for case in cases_of(cli("explain", "--json"))}

    assert specs() == {path.stem for path in SPECS.iterdir()}
    Path("specs").mkdir()
    Path("specs/mine.yaml").write_text(SMALL)
    assert specs() == {"mine"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["smal.yaml"], "did you mean 'small.yaml'?"),
        (["small.yaml", "--size", "c"], "no spec has the size 'c'"),
        (["small.yaml", "--dtype", "f64"], "unknown dtype"),
        (["x" * 300], "too long"),
        (["small.yaml", "-k", "nothing"], "no case matches"),
        (["small.yaml", "--feature", "subgroups"], "--feature needs --target web"),
        (["small.yaml", "--target", "web", "--feature", "f64"], "'f64' is not one of"),
    ],
)
def test_bad_usage(cli, small, arguments, cause):
    assert cause in cli("check", *arguments, code=2).stderr


def test_every_bad_spec_in_a_folder_is_reported(cli, small):
    Path("a.yaml").write_text("inputs: {x: [1]}\nops: [rleu]")
    Path("twin.yaml").write_text(SMALL + "name: SMALL")
    errors = cli("build", ".", code=2).stderr
    assert "a.yaml:2:7: unknown op 'rleu'" in errors
    assert "twin.yaml:4:7: the name 'SMALL' is taken by small.yaml" in errors


def test_explain(cli, bias_gelu):
    output = cli("explain", bias_gelu, "-k", "small/f32", "--wgsl").stdout
    assert "1 kernel, 2.00 MiB moved (unfused: 2 kernels, 4.00 MiB moved)" in output
    assert "add, gelu" in output
    assert "@compute" in output
    assert "cut at" in cli("explain", bias_gelu, "--unfused").stdout


def test_ops_lists_the_table(cli):
    assert [op["name"] for op in json.loads(cli("ops", "--json").stdout)["ops"]] == list(OPS)
    assert "leaky_relu(x, alpha=0.01)" in cli("ops").stdout


def test_devices(cli, device):
    adapters = json.loads(cli("devices", "--json").stdout)["adapters"]
    assert [a["backend"] for a in adapters if a["selected"]] == [device.adapter.backend]
    assert device.adapter.backend in cli("devices").stdout
    assert "no adapter matches 'abacus'" in cli("devices", "--adapter", "abacus", code=1).stderr


def test_with_no_adapter_the_message_says_what_to_install():
    script = (
        "import wgpu.backends.wgpu_native.extras as e; e.set_instance_extras(['BrowserWebGPU'])"
    )
    done = fresh_process("-c", f"{script}; from wgslfuse.cli import main; main(['bench'])")
    assert done.returncode == 1
    assert "no WebGPU adapter was found" in done.stderr
    assert "driver" in done.stderr
    assert "Traceback" not in done.stderr


def test_run(cli):
    Path("s.yaml").write_text(
        "inputs: {x: [n, 2], b: [2]}\nsizes: {n: 9, k: 1}\nops: [file = x + b * k]"
    )
    np.save("x.npy", np.asfortranarray(np.arange(6, dtype=">i2").reshape(3, 2)))
    np.savez("rest.npz", b=[True, False])
    inputs = "--input", "x=x.npy", "--input", "rest.npz"
    cli("run", "s.yaml", *inputs, "--dim", "k=10", "--dtype", "f16", "--out", "y.npz")
    with np.load("y.npz") as outputs:
        assert outputs["file"].dtype == np.float16
        assert outputs["file"].tolist() == [[10, 1], [12, 3], [14, 5]]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("gone.npy", "cannot read gone.npy"),
        ("~nobody_here/x.npy", "cannot read"),
        ("small.yaml", "not a .npy or .npz file"),
        ("pickle.npy", "cannot read pickle.npy"),
        ("cut.npy", "cannot read cut.npy"),
    ],
)
def test_run_refuses_a_bad_file_and_keeps_the_old_output(cli, small, file, cause):
    np.save("pickle.npy", np.array([{}]), allow_pickle=True)
    np.save("cut.npy", np.ones(100))
    Path("cut.npy").write_bytes(Path("cut.npy").read_bytes()[:200])
    Path("y.npz").write_text("old")
    assert cause in cli("run", small, "--input", f"x={file}", "--out", "y.npz", code=2).stderr
    assert Path("y.npz").read_text() == "old"


@pytest.mark.slow
def test_names_that_the_locale_cannot_spell(tmp_path):
    (tmp_path / "s.yaml").write_text("name: größe\ninputs: {x: [4]}\nops: [relu]\n", "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": 0, "PYTHONUTF8": 0}
    explained, built = (
        fresh_process(
            "-m", "wgslfuse", *command, "s.yaml", "--target=web", cwd=tmp_path, **ascii_only
        )
        for command in (["explain"], ["build", "--no-compile"])
    )
    assert explained.returncode == 0 and "gr\\xf6\\xdfe/default/f32" in explained.stdout
    assert built.returncode == 2 and "PYTHONUTF8" in built.stderr
