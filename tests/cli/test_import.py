import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import wgslfuse
from tests.helpers.harness import ROOT
from tests.helpers.onnx_models import model_of, seeded
from wgslfuse.frontend.onnx.ops import FAMILIES, TRANSLATIONS
from wgslfuse.frontend.onnx.translation import direct

AFFINE = "(float[batch, 4] x) => (float[] y) { p = MatMul(x, w) s = Add(p, b) y = Relu(s) }"
W, B = seeded(4, 3), seeded(3)
DYNAMIC = ("--out", "out", "--dynamic", "batch=8")


def save(graph=AFFINE, path="model.onnx", **options):
    onnx.save(model_of(graph, w=W, b=B, **options), path)
    return path


def save_apart(folder, w_in="./m.data", offset=7):
    """`w` lies in one file, after some other bytes, and `b` in a second."""
    folder.mkdir()
    (folder / "sub").mkdir()
    (folder / "m.data").write_bytes(b"x" * 7 + W.tobytes() + b"more")
    (folder / "sub" / "b.bin").write_bytes(B.tobytes())
    model = model_of(AFFINE, w=W, b=B)
    places = [(w_in, offset, W.nbytes), ("sub/b.bin",)]
    for tensor, place in zip(model.graph.initializer, places, strict=True):
        onnx.external_data_helper.set_external_data(tensor, *place)
        tensor.ClearField("raw_data")
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def check_affine(spec):
    x = seeded(3, 4)
    np.testing.assert_allclose(
        wgslfuse.Model(spec)({"x": x})["y"], np.maximum(x @ W + B, 0), atol=1e-5
    )


def refusal(cli, *arguments):
    message = cli("import", *arguments, code=2).stderr
    assert not Path("out").exists()
    return message


def test_other_commands_take_what_it_writes(cli):
    assert (
        "Wrote out/model.yaml and out/model.safetensors" in cli("import", save(), *DYNAMIC).stdout
    )
    check_affine("out/model.yaml")
    cli("check", "out/model.yaml", "--dtype", "f16")
    cli("build", "out", "--target", "web", "--no-compile")
    assert Path("kernels/web/model/weights-f16.safetensors").exists()


def test_a_sum_over_a_dynamic_batch_takes_one_row_or_three(cli):
    graph = '(float["batch", 2] x) => (float[] y) { y = ReduceSum<keepdims = 0>(x, axes) }'
    cli("import", save(graph, axes=np.int64([0])), *DYNAMIC)
    spec = wgslfuse.load("out/model.yaml")
    assert wgslfuse.run(spec, {"x": [[1, 2]]})["y"].tolist() == [1, 2]
    assert wgslfuse.run(spec, {"x": [[1, 2], [3, 4], [5, 6]]})["y"].tolist() == [9, 12]


def test_weights_in_other_files_are_found_from_any_folder(cli, tmp_path):
    Path("m.data").write_bytes(bytes(100))
    cli("import", save_apart(tmp_path / "elsewhere"), *DYNAMIC)
    check_affine("out/m.yaml")


@pytest.mark.posix
def test_a_hub_s_cache_may_link_to_the_model_and_its_data(cli, tmp_path):
    blobs = save_apart(tmp_path / "blobs").parent
    Path("snapshot").mkdir()
    for name in ("m.onnx", "m.data", "sub"):
        Path("snapshot", name).symlink_to(blobs / name)
    cli("import", "snapshot/m.onnx", *DYNAMIC)
    check_affine("out/m.yaml")


@pytest.mark.no_device
@pytest.mark.parametrize("way", ["up", "absolute", pytest.param("link", marks=pytest.mark.posix)])
def test_no_weight_is_read_from_outside_the_model_s_folder(cli, tmp_path, way):
    (secret := tmp_path / "secret").write_bytes(bytes(100))
    location = {"up": "../secret", "absolute": str(secret), "link": "link"}[way]
    model = save_apart(tmp_path / "model", location)
    if way == "link":
        (model.parent / "link").symlink_to(secret)
    assert f"'{location}', which is outside the model's folder" in refusal(cli, model, *DYNAMIC)


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"w_in": "gone.data"}, "the tensor 'w' is in 'gone.data', which is missing"),
        ({"offset": 40}, "up to byte 88, and that file has 59"),
    ],
)
def test_a_missing_or_short_data_file_is_named(cli, tmp_path, place, message):
    assert message in refusal(cli, save_apart(tmp_path / "model", **place), *DYNAMIC)


@pytest.mark.no_device
def test_a_file_that_is_cut_anywhere_is_named(cli):
    whole = Path(save()).read_bytes()
    for length in range(0, len(whole) - len(b"B\x07\n\x03own\x10\x01"), 3):
        Path("cut.onnx").write_bytes(whole[:length])
        assert "cut.onnx is not a whole ONNX model" in refusal(cli, "cut.onnx", *DYNAMIC)


@pytest.mark.no_device
def test_a_name_that_is_no_text_is_damage(cli):
    Path("bad.onnx").write_bytes(Path(save()).read_bytes().replace(b"Relu", b"R\xfflu"))
    assert "bad.onnx is not a whole ONNX model" in refusal(cli, "bad.onnx", *DYNAMIC)


@pytest.mark.no_device
def test_one_error_lists_all_that_is_not_supported(cli):
    graph = """(float[1, 1, 4, 4] x) => (float[] y) {
        [first] a = Atan(x) [second] b = Atan(a) c = own.Thing(b) dead = Acos(x)
        [resize] d = Resize<antialias = 1, mode = "linear">(c, , w) y = Relu<made_up = 2>(d) }"""
    assert refusal(cli, save(graph, opset=18), "--out", "out").splitlines()[1:] == [
        "  Atan (2 nodes, first 'first')",
        "  own.Thing (1 node, first 'c')",
        "  Resize with antialias=1 (1 node, first 'resize')",
        "  Relu with made_up=2 (1 node, first 'y')",
    ]


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(float[4] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }", "'shape' is computed at"),
        ("(float[4] x) => (float[] y) { y = Add(x, b) }", "Add: shapes [4] and [3] do not broad"),
        ("(float[4] x, int64[4] n) => (float[] y) { y = Add(x, n) }", "Add: it is not valid ONNX"),
        ("(int64[4, 4] x) => (float[] y) { y = MatMul(x, x) }", "MatMul: it takes floats only"),
        ("(uint32[4] x) => (float[] y) { y = Abs(x) }", "'x': the type uint32 is not supported"),
        ("(float[4] x) => (float[] y) { y = Relu(z) z = Relu(x) }", "'z' is read before anything"),
        ("(float[4] x) => (float[] y) { y = Flatten<axis = 7>(x) }", "axis 7 is out of range"),
        ("(float[4] x) => (float[] y) <int64[2] i = {0, 4}> { y = Gather(x, i) }", "out of range"),
        ("(float[4] x) => (float[] y) <float[1] s = {0}> { y = Resize(x, , s) }", "be above 0"),
        (AFFINE, "these dims have no value: batch (axis 0 of 'x')"),
        ("(float[2, ?] x) => (float[] y) { y = Relu(x) }", "--dim x_1=1 or --dynamic x_1=8"),
    ],
)
def test_what_cannot_be_imported_is_named(cli, graph, message):
    assert message in refusal(cli, save(graph), "--out", "out")


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dim", "bach=1"], "did you mean 'batch'?"),
        (["--dim", "batch=0"], "'batch' must be at least 1"),
        (["--dynamic", "batch"], "expected NAME=[LEAST:]MOST"),
        (["--dynamic", "batch=4:2"], "'batch' would go from 4 to 2"),
        (["--dynamic", "batch=4", "--dim", "batch=5"], "from 1 to 4, and be 5"),
    ],
)
def test_bad_dims_are_named(cli, options, message):
    assert message in refusal(cli, save(), "--out", "out", *options)


@pytest.mark.no_device
def test_an_old_opset_is_named(cli):
    assert "has opset 9, and import takes 11 and later" in refusal(cli, save(opset=9), *DYNAMIC)


@pytest.mark.no_device
def test_dim_fixes_an_axis_or_says_what_to_tune_a_dynamic_one_for(cli):
    cli("import", save(), "--out", "fixed", "--dim", "batch=5")
    assert "x: [5, 4]" in Path("fixed/model.yaml").read_text()
    cli("import", save(), "--out", "both", "--dim", "batch=5", "--dynamic", "batch=2:9")
    assert wgslfuse.load("both/model.yaml").sizes == {
        "usual": {"batch": 5},
        "largest": {"batch": 9},
    }


@pytest.mark.no_device
@pytest.mark.parametrize("name", ["model.yaml", "model.safetensors"])
def test_a_file_is_replaced_only_by_force(cli, name):
    Path("out").mkdir()
    (mine := Path("out", name)).write_text("mine")
    assert f"{name} exists already" in cli("import", save(), *DYNAMIC, code=2).stderr
    assert list(Path("out").iterdir()) == [mine] and mine.read_text() == "mine"
    cli("import", save(), *DYNAMIC, "--force")
    assert mine.read_bytes() != b"mine"


@pytest.mark.no_device
@pytest.mark.parametrize(("kept", "blocked"), [("yaml", "safetensors"), ("safetensors", "yaml")])
def test_neither_file_is_replaced_unless_both_can_be(cli, kept, blocked):
    Path(f"out/model.{blocked}").mkdir(parents=True)
    (mine := Path(f"out/model.{kept}")).write_text("mine")
    assert "it is a folder" in cli("import", save(), *DYNAMIC, "--force", code=2).stderr
    assert mine.read_text() == "mine"


@pytest.mark.no_device
def test_not_even_force_replaces_the_model_s_own_data(cli, tmp_path):
    model = save_apart(tmp_path / "model", "m.safetensors")
    data = (model.parent / "m.data").rename(model.with_suffix(".safetensors"))
    before = data.read_bytes()
    result = cli("import", model, "--out", model.parent, "--dim", "batch=1", "--force", code=2)
    assert "is part of the model" in result.stderr and data.read_bytes() == before


@pytest.mark.posix
@pytest.mark.parametrize("stem", ["a: b #c", "~", "v1.2 größe", "null"])
def test_the_file_s_name_stays_text(cli, stem):
    cli("import", Path(save(path=f"{stem}.onnx")).absolute(), *DYNAMIC)
    check_affine(Path("out", f"{stem}.yaml"))


def test_check_prints_the_error(cli):
    printed = cli("import", save(), *DYNAMIC, "--check").stdout
    rows = re.findall(r"model/(\w+)/(f\d\d) +batch=(\d) +ok +(\S+)", printed)
    assert [row[:3] for row in rows] == [
        (size, dtype, batch)
        for size, batch in [("usual", "1"), ("other", "3")]
        for dtype in ("f32", "f16")
    ]
    assert float(rows[2][3]) < 1e-6 < float(rows[3][3]) < 1e-2


def test_check_fails_on_a_wrong_translation(cli, monkeypatch):
    monkeypatch.setitem(TRANSLATIONS, "Relu", direct("Relu", "silu"))
    document = json.loads(cli("import", save(), *DYNAMIC, "--check", "--json", code=1).stdout)
    assert document["cases"][0]["status"] == "wrong" and document["cases"][0]["max_error"] > 0.01


def test_a_mask_in_an_output_does_not_hide_its_errors(cli, monkeypatch):
    monkeypatch.setitem(TRANSLATIONS, "Relu", direct("Relu", "neg"))
    graph = "(float16[8] x, bool[8] c) => (float16[] y) { r = Relu(x) y = Where(c, r, low) }"
    result = cli("import", save(graph, low=np.float16(-1e4)), "--out", "out", "--check", code=1)
    assert "the cosine is below 0.999" in result.stdout


def test_check_only_warns_of_what_f16_loses(cli):
    graph = "(float[64] x) => (float[] y) { y = Mul(x, huge) }"
    result = cli("import", save(graph, huge=np.float32(1e9)), "--out", "out", "--check")
    assert "model/default/f16: the cosine is below 0.999" in result.stderr


@pytest.mark.no_device
def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    model = save()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "wgslfuse.bench.check.onnx_runtime", raising=False)
    assert 'pip install "wgslfuse[onnx]"' in refusal(cli, model, *DYNAMIC, "--check")


@pytest.mark.no_device
def test_the_manual_lists_the_table_of_ops():
    page = (ROOT / "docs" / "import.md").read_text("utf-8")
    rows = [
        f"| {k} | `{' '.join(sorted(t.name for t in family))}` |" for k, family in FAMILIES.items()
    ]
    assert "\n".join(["|---|---|", *rows, "\n"]) in page
