from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import spec_of

pytestmark = pytest.mark.each_back_end

SCALED = spec_of({"x": ["n"], "y": ["n"]}, "x * k + y", sizes={"n": 4, "k": 3})


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize(("dtype", "stored"), [(None, np.float32), ("f16", np.float16)])
def test_load_and_run(bias_gelu, fuse, dtype, stored):
    inputs = {"x": [[-30, -1, 30]], "bias": np.ones(3)}
    outputs = wgslfuse.run(wgslfuse.load(bias_gelu), inputs, dtype=dtype, fuse=fuse, params={})
    assert outputs["out"].dtype == stored
    assert outputs["out"].tolist() == [[0, 0, 31]]


def test_load_raises_spec_error(tmp_path):
    with pytest.raises(wgslfuse.SpecError, match="cannot read"):
        wgslfuse.load(tmp_path / "gone.yaml")


def test_dims_come_from_arrays_then_dims_then_the_first_size():
    inputs = {"x": [1], "y": [1]}
    assert wgslfuse.run(SCALED, inputs)["out"].tolist() == [4]
    for five in (5, 5.0, np.int64(5)):
        assert wgslfuse.run(SCALED, inputs, dims={"k": five})["out"].tolist() == [6]


def test_a_dim_is_solved_from_arithmetic():
    spec = spec_of({"x": ["2 * d + 1"]}, "x + d", sizes={"d": 100})
    assert wgslfuse.run(spec, {"x": np.zeros(7)})["out"][0] == 3
    with pytest.raises(wgslfuse.InputError, match=r"shape \[6\]"):
        wgslfuse.run(spec, {"x": np.zeros(6)})


def test_the_default_dtype_is_one_that_the_spec_has():
    spec = spec_of({"x": []}, "neg", dtypes=["f16"])
    assert wgslfuse.run(spec, {"x": 2})["out"].dtype == np.float16
    with pytest.raises(wgslfuse.InputError, match="no dtype f32"):
        wgslfuse.run(spec, {"x": 2}, "f32")


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        ({"x": [1]}, {}, "needs a value for 'y'"),
        ({"x": [1], "y": [1], "xx": [1]}, {}, "no input 'xx'"),
        ({"x": [1], "y": [1, 2]}, {}, r"'y' has shape \[2\], but \[n\] is \[1\]"),
        ({"x": [[1]], "y": [1]}, {}, "axes"),
        ({"x": [], "y": []}, {}, "empty"),
        ({"x": [1j], "y": [1]}, {}, "real numbers"),
        ({"x": [1], "y": [1]}, {"dims": {"m": 1}}, "no dim 'm'"),
        ({"x": [1], "y": [1]}, {"dims": {"k": 2.5}}, "'k' is 2.5, and must be a whole number"),
        ({"x": [1], "y": [1]}, {"dims": {"k": np.nan}}, "'k' is nan, and must be a whole number"),
        ({"x": [1], "y": [1]}, {"dims": {"k": "3"}}, "'k' is '3', and must be a whole number"),
        ({"x": [1], "y": [1]}, {"params": {"lr": 1}}, "no param 'lr'"),
    ],
)
def test_bad_arguments(inputs, options, cause):
    with pytest.raises(wgslfuse.InputError, match=cause):
        wgslfuse.run(SCALED, inputs, **options)


def test_inputs_beyond_f16_saturate_with_a_warning():
    with pytest.warns(UserWarning, match="do not fit f16"):
        outputs = wgslfuse.run(SCALED, {"x": [0], "y": [-1e9]}, "f16")
    assert outputs["out"].tolist() == [-65504]


def test_runs_from_several_threads():
    def run(value):
        return wgslfuse.run(SCALED, {"x": [value] * (value % 3 + 1), "y": [1] * (value % 3 + 1)})

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, range(24)))
    assert [outputs["out"][0] for outputs in results] == [3 * i + 1 for i in range(24)]
