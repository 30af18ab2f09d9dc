"""`wgslfuse.Model`, and `run` on a spec with weights."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import spec_of
from tests.helpers.models import SUMMER, Summer, rows, summer_spec, summer_weights, write_summer
from wgslfuse import InputError, Model
from wgslfuse.runtime import replay


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.fixture
def model():
    return Model(summer_spec(), summer_weights())


@pytest.mark.parametrize("_", [0, pytest.param("dawn", marks=[pytest.mark.dawn, pytest.mark.slow])])
@pytest.mark.each_back_end
def test_calls_at_every_size_share_weights_and_state(model, _):
    twin = Summer()
    for past, count in [(0, 1), (1, 1), (2, 1), (3, 1), (4, 4), (2, 2), (0, 8), (7, 1), (7, 1)]:
        x = rows(count, past)
        assert_close(model({"x": x}, dims={"past": past})["y"], twin(x, past))
    assert list(model.state) == ["seen.0", "seen.1"]
    assert_close(model.state["seen.1"], twin.seen[1])
    model.state["seen.1"][:] = 0
    assert model.state["seen.1"].any()
    model.reset()
    assert not any(values.any() for values in model.state.values())
    y = model({"x": x}, dims={"past": 7}, params={"gain": 3})["y"]
    assert_close(y, 3 * Summer()(x, 7))


def test_results_stay_as_they_were_after_later_calls(model):
    results = [model({"x": rows(1, seed)}, dims={"past": 0})["y"] for seed in range(4)]
    assert_close(results, [Summer()(rows(1, seed), 0) for seed in range(4)])


def test_tensors_go_in_and_come_out(model):
    twin, x = Summer(), wgslfuse.to_device(rows(2))
    first = model({"x": x}, dims={"past": 0})["y"]
    second = model({"x": first}, dims={"past": 2})["y"]
    assert isinstance(second, wgslfuse.Tensor)
    assert_close(first.numpy(), expected := twin(rows(2), 0))
    assert_close(second.numpy(), twin(expected, 2))
    assert (x.numpy() == rows(2)).all()


def test_a_call_uploads_only_its_inputs(model, monkeypatch):
    written, queue = [], type(wgslfuse.to_device([1]).device.queue)

    def write_buffer(self, buffer, offset, data, real=queue.write_buffer):
        written.append((buffer.label, memoryview(data).nbytes))
        real(self, buffer, offset, data)

    monkeypatch.setattr(queue, "write_buffer", write_buffer)
    model({"x": rows(3)}, dims={"past": 0})
    assert written == [("x", 96), ("uniform.0", 12)]


@pytest.mark.parametrize(
    ("count", "past", "size"), [(1, 0, "step"), (1, 7, "step"), (5, 3, "run"), (8, 0, "run")]
)
def test_the_inputs_shapes_choose_the_size_before_other_dims_do(
    model, monkeypatch, count, past, size
):
    monkeypatch.setattr(replay.Replay, "run", lambda self, *_: self._plan.case.size)
    assert model({"x": rows(count)}, dims={"past": past}) == size


@pytest.mark.parametrize(
    ("inputs", "keywords", "words"),
    [
        ({"x": rows(3)}, {"dims": {"past": 6}}, r"past \+ t <= limit"),
        ({"x": rows(9)}, {"dims": {"past": 0}}, "'t' is 9, and must be from 1 to 8"),
        ({"x": rows(1)}, {"dims": {"past": -1}}, "'past' is -1"),
        ({"x": rows(1)}, {"dims": {"past": 1.5}}, "must be a whole number"),
        ({"x": rows(1)}, {"dims": {"past": 0, "pats": 0}}, "no dim 'pats'"),
        ({"x": rows(1)}, {}, "needs the dim 'past'"),
        ({"x": rows(1)[:, :4]}, {"dims": {"past": 0}}, "no size of summer has d = 4"),
        ({"x": rows(1)}, {"dims": {"past": 0}, "params": {"gian": 1}}, "no param 'gian'"),
        ({"x": rows(1), "seen.0": rows(8)}, {"dims": {"past": 0}}, r"no input 'seen\.0'"),
        ({}, {"dims": {"past": 0}}, "needs a value for 'x'"),
        ({"x": "text"}, {"dims": {"past": 0}}, "must hold real numbers"),
    ],
)
def test_a_refused_call_leaves_the_state(model, inputs, keywords, words):
    twin = Summer()
    for past in range(2):
        model({"x": rows(1)}, dims={"past": past}), twin(rows(1), past)
    with pytest.raises(InputError, match=words):
        model(inputs, **keywords)
    assert_close(list(model.state.values()), twin.seen)
    assert_close(model({"x": rows(1)}, dims={"past": 2})["y"], twin(rows(1), 2))


def test_threads_take_turns():
    spec = spec_of(
        {"x": [4]}, "count = count + w", "x + count", state={"count": []}, weights={"w": []}
    )
    model = Model(spec, {"w": 1})
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: model({"x": np.zeros(4)})["out"][0], range(40))
    assert sorted(counts) == list(range(1, 41))


def test_fixed_dims_choose_among_sizes():
    spec = spec_of({"x": ["n"]}, "x * w / n", weights={"w": []}, sizes={"n": [2, 4]})
    model = Model(spec, {"w": 8})
    assert [model({"x": np.ones(n)})["out"][0] for n in (4, 2)] == [2, 4]


def test_a_spec_of_state_alone_needs_no_weights():
    model = Model(spec_of({"x": [2]}, "total = total + x", state={"total": [2]}))
    assert [model({"x": [1, 2]}) for _ in range(3)] == [{}] * 3
    assert model.state["total"].tolist() == [3, 6]


def test_the_checkpoint_is_found_from_the_spec_s_folder(tmp_path):
    path = write_summer(tmp_path)
    with pytest.raises(InputError, match="no checkpoint to load them from"):
        Model(path)
    path.write_text(SUMMER + "checkpoint: w.safetensors")
    y = Model(str(path), dtype="f16")({"x": rows(1)}, dims={"past": 0})["y"]
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, Summer()(rows(1), 0), atol=5e-3)


@pytest.mark.no_device
def test_sizes_whose_weights_differ_are_refused():
    spec = spec_of({"x": ["d"]}, "x * w", weights={"w": ["d"]}, sizes={"d": [2, 4]})
    with pytest.raises(InputError, match="'2' and '4' cannot share weights"):
        Model(spec, {})


@pytest.mark.parametrize("fuse", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_run_takes_weights_and_the_state_of_rounds(fuse):
    twin, spec, keywords = Summer(), summer_spec(), {"weights": summer_weights(), "fuse": fuse}
    first = wgslfuse.run(spec, {"x": rows(1)}, dims={"past": 0}, **keywords)
    state = {name: first[name] for name in ("seen.0", "seen.1")}
    second = wgslfuse.run(spec, {"x": rows(1, 1), **state}, dims={"past": 1}, **keywords)
    assert_close([first["y"], second["y"]], [twin(rows(1), 0), twin(rows(1, 1), 1)])
    for wrong, words in [({"seen.0": rows(2)}, "must have"), ({"seen.2": rows(8)}, "no input")]:
        with pytest.raises(InputError, match=words):
            wgslfuse.run(spec, {"x": rows(1), **wrong}, **keywords)


@pytest.mark.parametrize("keys", [{"outputs": {"y": "f32"}}, {"temporaries": {"h": "f32"}}])
def test_joined_products_keep_what_is_pinned_to_f32(keys):
    steps = "h = transpose(linear(x, a)) + 1", "y = h / 4 - transpose(linear(x, b))"
    spec = spec_of({"x": [16, 32]}, *steps, weights={"a": [8, 32], "b": [8, 32]}, **keys)
    weights = {"a": np.full((8, 32), 64), "b": np.full((8, 32), 16)}
    assert (wgslfuse.Model(spec, weights, "f16")({"x": np.full((16, 32), 64)})["y"] == 0.25).all()


def test_inputs_must_be_a_mapping(model):
    for call in (model, lambda x: wgslfuse.run(spec_of({"x": [8]}, "relu"), x)):
        with pytest.raises(wgslfuse.InputError, match="maps names to arrays, and is no ndarray"):
            call(rows(1))
