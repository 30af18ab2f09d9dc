"""Reading weights from safetensors files and mappings."""

import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.helpers.harness import graph_of, spec_of
from wgslfuse import InputError
from wgslfuse.bench.check.data import seeded_weight
from wgslfuse.frontend.checkpoints import open_checkpoint
from wgslfuse.frontend.weights import weights_from
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.quantization import quantize

pytestmark = pytest.mark.no_device

W = np.arange(-32, 32, dtype=np.float32).reshape(2, 32) / 4
B = np.array([0.5, -3], np.float32)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loaded(source, case="f32", **pins):
    weights = {"w": {"shape": [2, 32], "from": "fc.weight", **pins}, "b": [2]}
    graph = graph_of(spec_of({"x": [32]}, "linear(x, w, b)", weights=weights), case)
    return dict(weights_from(open_checkpoint(source), graph))


@pytest.mark.parametrize("saved", [np.float32, np.float16, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_each_kind_of_float_is_converted(saved, dtype):
    tensors = {"fc.weight": W.astype(saved), "b": B.astype(saved), "unused": np.arange(3)}
    save_file(tensors, "m.safetensors")
    for source in ("m.safetensors", Path(), tensors):
        weights = loaded(source, dtype)
        assert weights["w"].dtype == DType(dtype).numpy
        assert (weights["w"] == W).all() and (weights["b"] == B).all()


def test_shards_are_found_beside_other_files():
    save_file({"fc.weight": W}, "model-00001-of-00002.safetensors")
    save_file({"b": B}, "model-00002-of-00002.SafeTensors")
    for other in ("._model-00001-of-00002.safetensors", "config.json", "pytorch_model.bin"):
        Path(other).write_text("no tensors")
    assert (loaded(".")["b"] == B).all()
    save_file({"b": B}, "copy.safetensors")
    with pytest.raises(InputError, match=r"'b' is in both copy\.safetensors and model-00002"):
        loaded(".")


def test_an_index_says_which_files_are_shards():
    save_file({"fc.weight": W}, "1.safetensors")
    save_file({"fc.weight": -W, "b": -B}, "consolidated.safetensors")
    index = Path("model.safetensors.index.json")
    index.write_text('{"weight_map": {"fc.weight": "1.safetensors", "b": "2.safetensors"}}')
    with pytest.raises(InputError, match=r"names the shard 2\.safetensors, which is not beside"):
        loaded(".")
    save_file({"b": B}, "2.safetensors")
    assert (loaded(".")["w"] == W).all() and (loaded(index)["b"] == B).all()
    index.write_text("{}")
    with pytest.raises(InputError, match="cannot read the index"):
        loaded(".")


def test_a_mapping_has_one_naming_throughout():
    weights = {"a": {"shape": [2], "from": "b"}, "b": {"shape": [2], "from": "c"}}
    graph = graph_of(spec_of({"x": [2]}, "x * a - b", weights=weights))
    for mapping in ({"a": B, "b": -B}, {"b": B, "c": -B}):
        found = weights_from(open_checkpoint(mapping), graph)
        assert (found["a"] == B).all() and (found["b"] == -B).all()


def test_integers_in_a_file_are_not_taken_for_floats():
    save_file({"fc.weight": (W * 4).astype(np.int8), "b": B}, "m.safetensors")
    assert (loaded("m.safetensors", dtype="i8")["w"] == W * 4).all()
    for dtype in ("f16", "q8"):
        with pytest.raises(InputError, match=f"is I8, which is not read as {dtype}"):
            loaded("m.safetensors", dtype=dtype)


def test_a_mapping_may_use_the_spec_s_names_and_lists():
    assert (loaded({"w": W.tolist(), "b": B})["w"] == W).all()


def test_weights_are_quantised_or_held_to_their_integers():
    weights, (codes, scales) = loaded({"w": W, "b": B}, dtype="q4"), quantize(W, DType.Q4)
    assert (weights["w"] == codes).all() and (weights["w.scales"] == scales).all()
    whole = (W * 4).astype(np.int64)
    assert (loaded({"w": whole, "b": B}, dtype="i8")["w"] == whole).all()
    with pytest.raises(InputError, match=r"weight 'fc\.weight' has -32 at \[0, 0\], and u8"):
        loaded({"w": whole, "b": B}, dtype="u8")


def test_a_missing_tensor_is_named_with_the_nearest():
    save_file({"fc.weights": W, "fc.bias": B, "b": B, "z": B, "zz": B}, "m.safetensors")
    with pytest.raises(InputError) as caught:
        loaded("m.safetensors")
    assert str(caught.value).startswith(
        "m.safetensors: the weight 'w' needs 'fc.weight' of [2, 32], which is missing; "
        "the nearest names are 'fc.weights' [2, 32], 'fc.bias' [2], "
    )


def test_every_misfit_is_reported_at_once():
    with pytest.raises(InputError) as caught:
        loaded({"fc.weight": W.T})
    heading, transposed, missing = str(caught.value).splitlines()
    assert "2 of the spec's weights" in heading and "'b' of [2], which is missing" in missing
    assert "'fc.weight' of [2, 32], and that is [32, 2]" in transposed


class Explosive:
    def __reduce__(self):
        return Path.touch, (Path("exploded"),)


@pytest.mark.parametrize("source", ["pytorch_model.bin", "."])
def test_pickles_are_never_read(source):
    Path("pytorch_model.bin").write_bytes(pickle.dumps(Explosive()))
    with pytest.raises(InputError, match="pickles are never read"):
        loaded(source)
    assert not Path("exploded").exists()


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_file_that_is_cut_short_is_named(kept):
    save_file({"fc.weight": W, "b": B}, file := Path("m.safetensors"))
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"m\.safetensors is not a whole \.safetensors file"):
        loaded(file)


@pytest.mark.parametrize(
    ("source", "words"),
    [("nowhere", "no such file"), (".", "holds no .safetensors"), (3, "a path or a mapping")],
)
def test_what_is_no_checkpoint(source, words):
    with pytest.raises(InputError, match=words):
        loaded(source)


def test_a_dtype_that_is_not_read_is_named():
    save_file({"fc.weight": W.astype(ml_dtypes.float8_e4m3fn), "b": B}, "m.safetensors")
    with pytest.raises(InputError, match=r"'fc\.weight' is F8_E4M3"):
        loaded("m.safetensors")


def test_a_weight_that_f16_cannot_hold_is_warned_of():
    with pytest.warns(UserWarning, match="weight 'b': 1 values do not fit f16"):
        assert loaded({"w": W, "b": [0.5, 1e6]}, "f16")["b"][1] == 65504


def test_seeded_weights_keep_a_layer_s_scale():
    weights = {"w": [64, 16, 5, 5], "g": [4096], "r": {"shape": [64, 64], "range": [3, 4]}}
    spec = spec_of({"x": [1]}, "x * sum(w) * sum(g) * sum(r)", weights=weights)
    w, g, r = map(seeded_weight, graph_of(spec).as_written.weights)
    assert abs(w.mean()) < 1e-3 and w.std() == pytest.approx(1 / 20, rel=0.02)
    assert (g.min(), g.max(), r.min(), r.max()) == pytest.approx((0.5, 1.5, 3, 4), abs=0.01)
