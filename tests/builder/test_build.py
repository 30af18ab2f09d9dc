import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.harness import SPECS, fresh_process

FOLDER = Path("kernels/web/bias_gelu/small-f16")
SMALL_WEB = ("--target", "web", "--size", "small", "--dtype", "f16")


def files_under(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def test_the_manifest(cli, bias_gelu):
    cli("build", bias_gelu, *SMALL_WEB)
    f16 = {"dtype": "f16"}
    assert json.loads((FOLDER / "manifest.json").read_text()) == {
        "format": 1,
        "spec": "bias_gelu",
        "size": "small",
        "dtype": "f16",
        "target": "web",
        "dims": {"rows": 256, "cols": 1024},
        "required_features": [],
        "required_limits": {},
        "buffers": [
            {"name": "x", "role": "input", **f16, "shape": [256, 1024], "bytes": 524288},
            {"name": "bias", "role": "input", **f16, "shape": [1024], "bytes": 2048},
            {"name": "out", "role": "output", **f16, "shape": [256, 1024], "bytes": 524288},
        ],
        "dispatches": [
            {
                "file": "add_gelu.wgsl",
                "entry_point": "main",
                "workgroups": [128, 1, 1],
                "workgroup_size": [256, 1, 1],
                "workgroup_bytes": 0,
                "bytes_moved": 1050624,
                "bindings": [
                    {"buffer": "x", "access": "read"},
                    {"buffer": "bias", "access": "read"},
                    {"buffer": "out", "access": "read_write"},
                ],
            }
        ],
    }


def run_built_files(handle, folder, inputs):
    """What a user's own program would do, with nothing of wgslfuse's."""
    manifest = json.loads((folder / "manifest.json").read_text())
    usage = "STORAGE|COPY_SRC|COPY_DST"
    buffers = {
        b["name"]: handle.create_buffer(size=b["bytes"], usage=usage) for b in manifest["buffers"]
    }
    for name, values in inputs.items():
        handle.queue.write_buffer(buffers[name], 0, values)
    encoder = handle.create_command_encoder()
    compute = encoder.begin_compute_pass()
    for dispatch in manifest["dispatches"] * 2:
        module = handle.create_shader_module(code=(folder / dispatch["file"]).read_text())
        stage = {"module": module, "entry_point": dispatch["entry_point"]}
        pipeline = handle.create_compute_pipeline(layout="auto", compute=stage)
        entries = [
            {"binding": slot, "resource": {"buffer": buffers[binding["buffer"]]}}
            for slot, binding in enumerate(dispatch["bindings"])
        ]
        layout = pipeline.get_bind_group_layout(0)
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, handle.create_bind_group(layout=layout, entries=entries))
        compute.dispatch_workgroups(*dispatch["workgroups"])
    compute.end()
    handle.queue.submit([encoder.finish()])
    return {name: handle.queue.read_buffer(buffer) for name, buffer in buffers.items()}


@pytest.mark.parametrize("flags", [(), ("--unfused",)], ids=["fused", "unfused"])
@pytest.mark.parametrize("target", ["native", "web"])
def test_the_files_alone_are_enough_to_run(cli, device, target, flags):
    Path("s.yaml").write_text("inputs: {p: [6], g: [6], idle: [1]}\nops: [p = p - 2 * g]")
    cli("build", "s.yaml", "--target", target, *flags)
    inputs = {"p": np.arange(6, dtype=np.float16), "g": np.ones(6, np.float16)}
    with device.gpu.using() as handle:
        found = run_built_files(handle, Path(f"kernels/{target}/s/default-f16"), inputs)
    assert np.frombuffer(found["p.out"], np.float16)[:6].tolist() == [-2, -1, 0, 1, 2, 3]


@pytest.mark.shader_f16
def test_native_f16_uses_the_feature_and_says_so(cli, bias_gelu):
    cli("build", bias_gelu, "--size", "small", "--no-compile")
    for dtype, features in (("f16", ["shader-f16"]), ("f32", [])):
        folder = Path(f"kernels/native/bias_gelu/small-{dtype}")
        assert json.loads((folder / "manifest.json").read_text())["required_features"] == features
        assert ("enable f16;" in (folder / "add_gelu.wgsl").read_text()) == bool(features)


def test_a_large_web_build_names_the_limit_that_it_raises(cli, bias_gelu):
    cli("build", bias_gelu, "--target", "web", "-k", "large/f32")
    manifest = json.loads(Path("kernels/web/bias_gelu/large-f32/manifest.json").read_text())
    assert manifest["required_limits"] == {"maxStorageBufferBindingSize": 256 << 20}


def test_a_case_past_the_limits_is_skipped_and_all_skipped_fails(cli):
    Path("s.yaml").write_text("inputs: {x: [n]}\nsizes: {n: [8, 2147483648]}\nops: [relu]")
    cases = json.loads(cli("build", "s.yaml", "--dtype", "f32", "--json").stdout)["cases"]
    assert [case["status"] for case in cases] == ["ok", "skipped"]
    assert "maxStorageBufferBindingSize" in cases[1]["reason"]
    cli("build", "s.yaml", "-k", "2147483648/f32", code=1)


def test_check_writes_nothing_and_fails_on_any_difference(cli, bias_gelu):
    cli("build", bias_gelu, *SMALL_WEB, "--check", code=1)
    assert not Path("kernels").exists()
    cli("build", bias_gelu, *SMALL_WEB)
    cli("build", bias_gelu, *SMALL_WEB, "--check")
    (FOLDER / "add_gelu.wgsl").write_text("edited")
    assert "add_gelu.wgsl" in cli("build", bias_gelu, *SMALL_WEB, "--check", code=1).stdout
    assert (FOLDER / "add_gelu.wgsl").read_text() == "edited"


@pytest.mark.parametrize("name", ["wgslfuse.js", "wgslfuse.d.ts"])
def test_a_web_build_writes_the_module_and_check_sees_it(cli, bias_gelu, name):
    cli("build", bias_gelu, "--size", "small", "--no-compile")
    assert not list(Path("kernels").rglob(name))
    cli("build", bias_gelu, *SMALL_WEB)
    file = Path("kernels/web", name)
    written = file.read_text("utf-8")
    file.unlink()
    assert name in cli("build", bias_gelu, *SMALL_WEB, "--check", code=1).stdout
    file.write_text("edited")
    checked = cli("build", bias_gelu, *SMALL_WEB, "--check", "--json", code=1)
    assert (json.loads(checked.stdout)["stale"], file.read_text()) == ([name], "edited")
    cli("build", bias_gelu, *SMALL_WEB)
    assert file.read_text("utf-8") == written


def test_a_web_build_may_opt_into_features_that_this_adapter_lacks(cli, device):
    Path("s.yaml").write_text("inputs: {x: [4, 1024]}\nops: [softmax]\ndtype: f16")
    features = "--feature", "shader-f16", "--feature", "subgroups"
    result = cli("build", "s.yaml", "--target", "web", *features, "--json")
    folder = Path("kernels/web/s/default-f16")
    manifest = json.loads((folder / "manifest.json").read_text())
    assert (manifest["target"], manifest["required_limits"]) == ("web", {})
    assert manifest["required_features"] == ["shader-f16", "subgroups"]
    source = (folder / "softmax.wgsl").read_text()
    assert "enable f16;" in source and "enable subgroups;" in source

    has_both = device.adapter.target.features >= set(manifest["required_features"])
    [kernel] = json.loads(result.stdout)["cases"][0]["kernels"]
    assert (kernel["compile_ms"] is not None) == has_both
    assert ("nothing is compiled" in result.stderr) != has_both
    checked = cli("check", "s.yaml", "--target", "web", *features, code=0 if has_both else 1)
    assert ("lacks the feature" in checked.stdout) != has_both


def test_a_rebuild_removes_its_own_old_files_and_nothing_else(cli, bias_gelu):
    cli("build", bias_gelu, *SMALL_WEB, "--unfused")
    (FOLDER / "mine.wgsl").write_text("mine")
    outside = FOLDER.parent / "outside.wgsl"
    outside.write_text("mine")
    manifest = FOLDER / "manifest.json"
    edited = json.loads(manifest.read_text())
    edited["dispatches"].append({"file": "../outside.wgsl"})
    manifest.write_text(json.dumps(edited))
    cli("build", bias_gelu, *SMALL_WEB)
    assert set(map(str, files_under(FOLDER))) == {"add_gelu.wgsl", "manifest.json", "mine.wgsl"}
    assert outside.exists()


def test_an_unwritable_out_is_a_clear_error(cli, bias_gelu):
    Path("taken").write_text("a file")
    assert "cannot write" in cli("build", bias_gelu, *SMALL_WEB, "--out", "taken", code=2).stderr


@pytest.mark.slow
def test_web_builds_need_no_adapter_and_are_the_same_in_any_process(tmp_path):
    for seed in "12":
        arguments = "build", SPECS, "--target", "web", "--no-compile", "--out", tmp_path / seed
        done = fresh_process(
            "-m", "wgslfuse", *arguments, PYTHONHASHSEED=seed, WGSLFUSE_ADAPTER="none such"
        )
        assert done.returncode == 0, done.stderr
    assert files_under(tmp_path / "1") == files_under(tmp_path / "2") != {}


def test_build_fills_the_disk_cache_and_clear_empties_only_that(cli, tmp_path, bias_gelu):
    def command(*arguments, **environment):
        arguments = *arguments, "--json", "--cache-dir", tmp_path / "cache"
        return json.loads(fresh_process("-m", "wgslfuse", *arguments, **environment).stdout)

    def cached_bytes():
        return sum(driver["bytes"] for driver in command("cache", "info")["drivers"])

    command("devices")
    before = cached_bytes()
    built = command("build", bias_gelu, "--size", "small")
    assert (built["cache"]["misses"], built["cache"]["hits"]) == (2, 0)
    assert cached_bytes() > before

    theirs = tmp_path / "cache" / "theirs"
    theirs.mkdir()
    (theirs / "keep").write_text("keep")
    command("cache", "clear", MESA_SHADER_CACHE_DIR=theirs)
    command("cache", "clear")
    assert cached_bytes() == 0
    assert (theirs / "keep").exists()


@pytest.mark.no_device
def test_check_warns_of_folders_that_no_spec_builds(cli):
    def write(name, keys):
        Path(f"specs/{name}.yaml").write_text(f"inputs: {{x: [n]}}\nops: [neg]\n{keys}")

    def check(*options):
        return cli("build", "--target", "web", "--check", *options).stderr.partition("\n")[0]

    Path("specs").mkdir()
    write("kept", "sizes: {a-1: {n: 4}, b: {n: 8}}")
    write("gone", "sizes: {n: 4}")
    cli("build", "--target", "web", "--no-compile")
    Path("kernels/web/notes/old-f32").mkdir(parents=True)
    assert check() == check("--size", "b") == ""

    Path("specs/gone.yaml").unlink()
    write("kept", "sizes: {a-1: {n: 4}}\ndtypes: [f32]")
    before = files_under("kernels")
    assert check() == (
        "warning: none of these specs builds kernels/web/gone, "
        "kernels/web/kept/a-1-f16, kernels/web/kept/b-f16, kernels/web/kept/b-f32"
    )
    assert check("-k", "kept/a-1/f32") == ""
    assert files_under("kernels") == before
