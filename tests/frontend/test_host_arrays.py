"""Arrays that would lose something on their way in, by each way in."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import spec_for
from wgslfuse import InputError
from wgslfuse.frontend.host_arrays import stored
from wgslfuse.plan.dtypes import DType

WAYS_IN = {
    "run": lambda x, dtype: wgslfuse.run(spec_for({"x": [0, 0]}, "x"), {"x": x}, dtype)["out"],
    "to_device": lambda x, dtype: wgslfuse.to_device(x, dtype).numpy(),
    "fuse": lambda x, dtype: wgslfuse.fuse(lambda x: x + 0, dtype=dtype)(x),
}
each_way_in = pytest.mark.parametrize("send", WAYS_IN.values(), ids=WAYS_IN)


class TorchTensor:
    """As much of one as NumPy sees."""

    def __init__(self, requires_grad):
        self.requires_grad = requires_grad

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        return np.array([1.0, 2.0])

    def detach(self):
        return TorchTensor(requires_grad=False)


@each_way_in
def test_whole_numbers_that_change_get_a_warning(send):
    with pytest.warns(UserWarning, match="('x'|the input): .*7633 becomes 7632; .* stored as f32"):
        assert send(np.array([5, 7633]), "f16").tolist() == [5, 7632]
    with warnings.catch_warnings(action="error"):
        assert send(np.array([5, 7633]), "f32").tolist() == [5, 7633]


def test_the_command_warns_of_whole_numbers(cli):
    Path("s.yaml").write_text("inputs: {ids: [3]}\nops: [neg]")
    np.save("ids.npy", [1, 7633, 2049])
    done = cli("run", "s.yaml", "--input", "ids=ids.npy", "--dtype", "f16", "--out", "y.npz")
    assert done.stderr == (
        "warning: input 'ids': f16 changes 2 of its whole numbers, and 7633 becomes 7632; "
        "it is exact up to 2,048, so have it stored as f32\n"
    )


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("values", "dtype", "example"),
    [
        (np.array([[0, 1], [-7633, 2]], ">i2").T, "f16", "-7633 becomes -7632"),
        (np.array([7633, np.inf, np.nan], np.float32), "f16", "7633 becomes 7632"),
        (np.array(2**24 + 1, np.int32), "f32", "16777217 becomes 16777216"),
        (np.array([2.0**24 + 1]), "f32", "16777217 becomes 16777216"),
        (np.array([2**53 + 1]), "f32", f"{2**53 + 1} becomes {2**53}"),
        (np.array([2**31 - 1], np.int32), "f32", f"{2**31 - 1} becomes {2**31}"),
        (np.array([2048, -2048, 7632]), "f16", None),
        (np.array([7633, 0.5]), "f16", None),
        (np.array([0, -1e30]), "f32", None),
        (np.array([True, False]), "f16", None),
    ],
)
def test_which_arrays_count_as_whole_numbers(values, dtype, example):
    with warnings.catch_warnings(record=True, action="always") as caught:
        stored("x", values, DType(dtype))
    assert [example in str(warning.message) for warning in caught] == [True] * bool(example)


@each_way_in
def test_a_mask_is_not_dropped(send):
    masked = np.ma.array([1.0, 2.0], mask=[False, True])
    with pytest.raises(InputError, match=r"(?s)masked elements.*array\.filled\(0\)"):
        send(masked, "f32")
    assert send(masked.filled(0), "f32").tolist() == [1, 0]
    assert send(np.ma.array([1.0, 2.0]), "f32").tolist() == [1, 2]


def test_a_mask_is_found_in_a_list_and_in_a_captured_array():
    masked = np.ma.array([1.0, 2.0], mask=[False, True])
    with pytest.raises(InputError, match="masked elements"):
        wgslfuse.to_device([[[3.0, 4.0], masked]])
    with pytest.raises(InputError, match="masked elements"):
        wgslfuse.fuse(lambda x: x + masked)(np.ones(2))


@each_way_in
def test_a_tensor_that_needs_gradients_is_refused(send):
    tensor = TorchTensor(requires_grad=True)
    with pytest.raises(InputError, match=r"(?s)needs gradients.*\.detach\(\)"):
        send(tensor, "f32")
    assert send(tensor.detach(), "f32").tolist() == [1, 2]
