"""The commands, on a spec with weights."""

import json
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from tests.helpers.harness import fresh_process
from tests.helpers.models import SUMMER, Summer, rows, summer_weights, write_summer
from wgslfuse.bench.check import checking
from wgslfuse.frontend.weights import StoredWeights
from wgslfuse.report import style
from wgslfuse.support import progress

WEB = "--target", "web", "--no-compile"
WEIGHTS = "--weights", "w.safetensors"
BUILT = Path("kernels/web/summer")
TINY = "--size", "tiny", "--dtype", "f32"
LAYERS = """inputs: {x: [8]}
ops:
- repeat: 3
  weights: {w: [8, 8]}
  ops:
  - linear: w
  - h = _ * 1.25
"""


@pytest.fixture
def summer(cli):
    return write_summer()


def cases_of(result):
    return json.loads(result.stdout)["cases"]


@pytest.mark.no_device
def test_build_writes_the_weights_once_for_all_real_sizes(cli, summer):
    result = cli("build", summer, *WEB, *WEIGHTS, "--dtype", "f16", "--quiet")
    assert result.output == "2 cases built in kernels/web\n"
    assert sorted(path.name for path in BUILT.iterdir()) == [
        *("run-f16", "step-f16", "weights-f16.safetensors")
    ]
    for folder in BUILT.glob("*-f16"):
        manifest = json.loads((folder / "manifest.json").read_text())
        file = folder / manifest["weights"]["file"]
        with safe_open(file, "numpy") as saved:
            assert saved.metadata() == {"wgslfuse_layout": manifest["weights"]["layout"]}
        names = {buffer["name"] for buffer in manifest["buffers"] if buffer["role"] == "weight"}
        assert manifest["format"] == 2 and names == set(load_file(file)) == {"a.0+b.0", "a.1+b.1"}
    assert (load_file(file)["a.1+b.1"] == np.vstack([*summer_weights().values()][2:])).all()
    assert file.stat().st_mode == (folder / "manifest.json").stat().st_mode


@pytest.mark.no_device
def test_the_stored_weights_do_not_depend_on_size_features_or_fusion(cli, summer):
    files = set()
    for options in (["--size", "step"], ["--size", "run", "--feature", "shader-f16", "--unfused"]):
        cli("build", summer, *WEB, *WEIGHTS, "--dtype", "f16", *options)
        files.add((BUILT / "weights-f16.safetensors").read_bytes())
    assert len(files) == 1


@pytest.mark.no_device
def test_build_with_no_checkpoint_says_so(cli, summer):
    [line] = cli("build", summer, *WEB, "--quiet").output.splitlines()
    assert line.startswith("6 cases built") and "no checkpoint for summer" in line
    assert not list(BUILT.glob("*.safetensors"))
    assert "weights" not in json.loads((BUILT / "tiny-f32/manifest.json").read_text())


@pytest.mark.no_device
def test_build_check_sees_other_weights(cli, summer):
    cli("build", summer, *WEB, *WEIGHTS)
    cli("build", summer, *WEB, *WEIGHTS, "--check")
    save_file({name: -values for name, values in summer_weights().items()}, "w.safetensors")
    result = cli("build", summer, *WEB, *WEIGHTS, "--check", code=1)
    assert "stale or missing: kernels/web/summer/weights-f16.safetensors" in result.output


@pytest.mark.slow
@pytest.mark.no_device
def test_bf16_is_read_and_written_by_a_process_that_has_not_met_it(cli, summer):
    halves = {name: w.astype(ml_dtypes.bfloat16) for name, w in summer_weights().items()}
    save_file(halves, "halves.safetensors")
    summer.write_text(SUMMER.replace("from: a.weight", "from: a.weight, dtype: bf16"))
    for options in (["--weights", "halves.safetensors"], [*WEIGHTS, "--check"]):
        done = fresh_process("-X", "importtime", "-m", "wgslfuse", "build", summer, *WEB, *options)
        assert done.returncode == 0 and "ml_dtypes" in done.stderr
    assert (
        load_file(BUILT / "weights-f32.safetensors")["a.1"] == halves["layers.1.a.weight"]
    ).all()
    done = fresh_process("-X", "importtime", "-m", "wgslfuse", "build", summer, *WEB)
    assert done.returncode == 0 and "ml_dtypes" not in done.stderr


@pytest.mark.no_device
def test_a_checkpoint_that_does_not_fit_writes_nothing(cli, summer):
    save_file({"layers.0.a.weight": np.ones((8, 8))}, "w.safetensors")
    assert "does not fit 3 of" in cli("build", summer, *WEB, *WEIGHTS, code=2).output
    assert not Path("kernels").exists()


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ("w: {shape: [8, 8], from: 'layers.{n - 1}.a.weight'}", "'1' and '2' cannot share weights"),
        ("__metadata__: {shape: [8, 8], from: layers.0.a.weight}", "rename that weight"),
    ],
)
def test_weights_that_one_file_cannot_hold_are_refused(cli, summer, weights, words):
    head, name = "inputs: {x: [8]}\nsizes: {n: [1, 2]}", weights.partition(":")[0]
    summer.write_text(f"{head}\nweights:\n  {weights}\nops: x * {name}")
    assert words in cli("build", summer, *WEB, *WEIGHTS, code=2).output
    assert not Path("kernels/web/summer").exists()


@pytest.mark.no_device
def test_a_test_size_says_that_it_takes_no_checkpoint(cli, summer):
    output = cli("build", summer, *WEB, *WEIGHTS, *TINY, "--quiet").output
    assert "with no weights for the test size summer/tiny" in output
    assert (
        "nope: no such file"
        in cli("build", summer, *WEB, "--weights", "nope", *TINY, code=2).output
    )


@pytest.mark.no_device
def test_no_command_overwrites_its_checkpoint(cli, summer):
    BUILT.mkdir(parents=True)
    before = Path("w.safetensors").read_bytes()
    (own := BUILT / "weights-f32.safetensors").write_bytes(before)
    assert "also reads" in cli("build", summer, *WEB, "--weights", own, code=2).output
    assert "an input of" in cli("run", summer, "--weights", BUILT, "--out", own, code=2).output
    assert own.read_bytes() == before


@pytest.mark.no_device
def test_a_tensor_past_the_default_binding_is_named(cli):
    Path("s.yaml").write_text(
        "inputs: {x: [8192]}\nweights: {big: [6000, 8192]}\nops: [{linear: big}]"
    )
    result = cli("build", "s.yaml", *WEB)
    assert (
        result.stderr.count("warning") == 1 and "s in f32: 'big' takes 196,608,000" in result.stderr
    )
    manifest = json.loads(Path("kernels/web/s/default-f32/manifest.json").read_text())
    assert manifest["required_limits"] == {"maxStorageBufferBindingSize": 196_608_000}


@pytest.mark.no_device
def test_weights_are_for_one_model(cli, summer, bias_gelu):
    assert "there are 0" in cli("build", bias_gelu, *WEB, *WEIGHTS, code=2).output


@pytest.mark.no_device
def test_explain_groups_equal_kernels(cli):
    Path("s.yaml").write_text(LAYERS.replace("repeat: 3", "repeat: 20"))
    result = cli("explain", "s.yaml", "--target", "web", "-k", "f32", "--json", "--summary")
    first, others = cases_of(result)[0]["groups"]
    assert (first["count"], others["count"]) == (1, 19)
    assert (first["time_share"], others["time_share"]) == pytest.approx((0.05, 0.95), abs=1e-3)
    assert result.stderr.count("linear_mul") == 2


def test_check_seeds_weights_or_reads_them_and_then_leaves_test_sizes_out(cli, summer):
    assert "No checkpoint for summer" in cli("check", summer, *TINY).stderr
    read = cli("check", summer, *WEIGHTS, "--dtype", "f32", "--size", "all", "--json")
    assert "No checkpoint" not in read.stderr
    assert [case["size"] for case in cases_of(read)] == ["step", "run"]
    save_file({name: w * np.nan for name, w in summer_weights().items()}, "w.safetensors")
    assert "seeded at the test size summer/tiny" in cli("check", summer, *WEIGHTS, *TINY).stderr
    assert "not finite" in cli("check", summer, *WEIGHTS, "-k", "step/f32", code=1).output


def mutate(monkeypatch, position, old, new):
    """Makes one dispatch of the fused plan wrong."""

    def compile_graph(*arguments, fused=True, real=checking.compile_graph):
        program = real(*arguments, fused=fused)
        kernels = list(program.kernels)
        if fused:
            dispatch = kernels[position].dispatch
            assert old in dispatch.source
            wrong = replace(dispatch, source=dispatch.source.replace(old, new))
            kernels[position] = replace(kernels[position], dispatch=wrong)
        return replace(program, kernels=tuple(kernels))

    monkeypatch.setattr(checking, "compile_graph", compile_graph)


def test_check_names_the_first_step_that_differs(cli, monkeypatch):
    Path("s.yaml").write_text(LAYERS)
    mutate(monkeypatch, 1, "1.25", "1.251")
    [case] = cases_of(cli("check", "s.yaml", "--dtype", "f32", "--json", code=1))
    assert case["reason"].startswith(
        "fused: 'h' in step 2 of round 1, on line 7, from 2_linear_mul"
    )
    assert ";" not in case["reason"]


def test_check_sees_a_wrong_write_to_state(cli, monkeypatch):
    Path("s.yaml").write_text(LAYERS + "  - seen[2:4] = h[:2] * 1.75\n  state: {seen: [8]}")
    mutate(monkeypatch, -1, "1.75", "1.5")
    assert "the write in step 3 of round" in cli("check", "s.yaml", "-k", "f32", code=1).output


def test_a_wrong_fold_shows_from_end_to_end(cli, monkeypatch):
    def scaled(self, name, real=StoredWeights.__getitem__):
        return real(self, name) * np.float32(1.1)

    monkeypatch.setattr(StoredWeights, "__getitem__", scaled)
    Path("s.yaml").write_text(LAYERS)
    [case] = cases_of(cli("check", "s.yaml", "--dtype", "f32", "--json"))
    assert case["fused"]["max_error"] < 1e-5 and case["fused"]["rounding_error"] > 0.1
    assert "rounding_error" in case["warnings"][0]


def test_a_value_that_saturates_between_layers_is_named(cli):
    text = "inputs: {x: [40, 32]}\nweights: {a: [32, 32], b: [32, 32]}\n"
    Path("s.yaml").write_text(text + "ops: ['h = linear(x, a) * 1e6', 'linear(h, b) / 1e6']")
    options = "check", "s.yaml", "--dtype", "f16", "--target", "web"
    assert "add `temporaries: {h: f32}`" in " ".join(cli(*options, code=1).stdout.split())


def test_run_writes_outputs_and_the_state_of_each_round(cli, summer):
    np.save("x.npy", rows(1))
    cli("run", summer, *WEIGHTS, "--input", "x=x.npy", "--dim", "past=0", "--out", "out.npz")
    twin = Summer()
    np.testing.assert_allclose(np.load("out.npz")["y"], twin(rows(1), 0), atol=1e-5)
    np.testing.assert_allclose(np.load("out.npz")["seen.1"], twin.seen[1], atol=1e-5)


def test_bench_times_equal_kernels_once_and_shows_its_progress(cli, monkeypatch):
    seen = []
    monkeypatch.setattr(style, "reporting_to", lambda _: progress.reporting_to(seen.append))
    Path("s.yaml").write_text(LAYERS)
    result = cli("bench", "s.yaml", "--dtype", "f32", "--budget", "0", "--kernels", "--json")
    kernels = cases_of(result)[0]["fused"]["kernels"]
    assert len(kernels) == 3 and kernels[1] == kernels[2]
    [row] = (line.split() for line in result.stderr.splitlines() if "2_linear_mul" in line)
    share = 2 * kernels[1]["median_us"] / sum(kernel["median_us"] for kernel in kernels)
    assert row[:2] == ["2_linear_mul", "2"] and f"{share:.0%}" in row
    assert {"loading tensor 1 of 4", "checking kernel 3 of 3", "timing kernel 6 of 6"} <= set(seen)


@pytest.mark.slow
def test_tune_checks_each_candidate_in_every_layer_s_place(cli, summer):
    result = cli("tune", summer, *TINY, "--tuning", "t.json", "--budget", "8", "--json")
    [case] = cases_of(result)
    assert case["status"] == "ok" and case["fused"]["tried"] and not case["fused"]["rejected"]


@pytest.mark.slow
def test_the_gate_races_a_model(cli, summer):
    cli("bench", summer, *TINY, "--budget", "0", "--save", "old.json")
    options = "bench", summer, *TINY, "--against", "old.json", "--json"
    assert json.loads(cli(*options).stdout)["gate"]["cases"][0]["verdict"] == "unchanged"
    summer.write_text(SUMMER.replace("x * gain", "x * gain + 1"))
    result = cli(*options, "--threshold", "1000%")
    [finding] = json.loads(result.stdout)["gate"]["cases"]
    assert finding["verdict"] in ("no slower", "faster") and finding["ratios"]
