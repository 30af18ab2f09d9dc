"""Calls of fused functions, and tensors that stay on the device."""

import copy
import gc
import json
import pickle
import runpy
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import wgslfuse
from tests.helpers.harness import ROOT
from wgslfuse import InputError, from_buffer, ops, to_device
from wgslfuse.api import fused
from wgslfuse.runtime import pool, transfers

X = np.arange(24, dtype=np.float32).reshape(4, 6)
Y = X[::-1] / 4


@wgslfuse.fuse
def step(x):
    return x + 1


def counting(function):
    """A fused function, and a list that grows with each trace."""
    traces = []

    def counted(x, y, gain=1):
        traces.append(gain)
        return function(x, y, gain)

    return wgslfuse.fuse(counted), traces


def test_later_calls_hit_the_cache():
    function, traces = counting(lambda x, y, gain: x * gain - y)
    assert np.array_equal(function(X, Y), X - Y)
    wgslfuse.reset_cache_stats()
    for result in (function(Y, X), function(Y, X, 1), function(y=X, gain=1, x=Y)):
        assert np.array_equal(result, Y - X)
    stats = wgslfuse.cache_stats()
    assert (len(traces), stats.hits, stats.misses) == (1, 3, 0)
    assert not function(X, X).any()
    assert np.array_equal(function(X, Y), X - Y)
    assert np.array_equal(function(X, Y, 2), 2 * X - Y)
    for rate in (3, 4):
        assert np.array_equal(function(X, Y, np.array(rate)), rate * X - Y)
    assert len(traces) == 4


def test_traces_are_bounded(monkeypatch):
    monkeypatch.setattr(fused, "MAX_TRACES", 2)
    function, traces = counting(lambda x, y, gain: x - y)
    for gain in "abacab":
        function(X, Y, gain)
    assert traces == list("abcb")


@pytest.mark.parametrize(
    ("array", "dtype", "stored"),
    [
        (X.astype(np.float16), None, np.float16),
        (X.astype(np.float64), "f16", np.float16),
        (X.astype(np.float16), np.float32, np.float32),
        (X.astype(np.uint8), None, np.float32),
        (np.asfortranarray(X, ">f4"), None, np.float32),
    ],
)
def test_dtypes(array, dtype, stored):
    for result in (
        wgslfuse.fuse(dtype=dtype)(lambda x: x + 1)(array),
        step(to_device(array, dtype)).numpy(),
    ):
        assert result.dtype == stored
        assert np.array_equal(result, X + 1)


def test_captured_arrays_are_copied_when_traced():
    weight, resident = Y.copy(), to_device(X)

    class Layer:
        @wgslfuse.fuse
        def forward(self, x):
            return (weight - x) + (weight.T @ x)[0] + resident + step(weight)

    def expected(weight):
        return (weight - X) + (weight.T @ X)[0] + X + weight + 1

    layer = Layer()
    assert np.array_equal(layer.forward(X), expected(Y))
    weight += 1
    assert np.array_equal(layer.forward(X), expected(Y))
    Layer.forward.cache_clear()
    assert np.array_equal(layer.forward(X), expected(Y + 1))


def test_an_array_that_changes_during_a_trace_is_captured_again():
    def function(x):
        scratch = np.zeros(6)
        for value in (1, 10):
            scratch[:] = value
            x = x + scratch
        return x

    assert np.array_equal(wgslfuse.fuse(function)(X), X + 11)


def test_threads_trace_side_by_side_and_share_the_pool():
    meeting = threading.Barrier(2, timeout=60)

    @wgslfuse.fuse
    def function(x, sign):
        x = step(x)
        meeting.wait()
        return x + sign

    def work(number):
        x = to_device(X * number)
        for _ in range(20):
            x = function(x, 1 if number % 2 else -2)
        return x.numpy()

    with ThreadPoolExecutor(4) as threads:
        for number, result in enumerate(threads.map(work, range(4))):
            assert np.array_equal(result, X * number + (40 if number % 2 else -20))


def test_a_loop_on_the_device_copies_and_makes_nothing(device, monkeypatch):
    function = wgslfuse.fuse(lambda x, y: ops.transpose(ops.softmax(x) + y))
    expected = start = X[:, :4] / 8
    x, y = to_device(start), to_device(Y[:, :4])
    for _ in range(4):
        x = function(x, y)
    with monkeypatch.context() as patch:
        handle = device.gpu.handle
        for owner, name in [(handle, "create_buffer"), (handle, "create_bind_group")]:
            patch.setattr(owner, name, None)
        for name in ("write_buffer", "read_buffer"):
            patch.setattr(handle.queue, name, None)
        for _ in range(6):
            x = function(x, y)
    for _ in range(10):
        expected = (np.exp(expected) / np.exp(expected).sum(-1, keepdims=True) + Y[:, :4]).T
    np.testing.assert_allclose(np.asarray(x), expected, rtol=1e-4)


def test_live_results_are_never_written():
    results = [to_device(X)]
    for _ in range(6):
        step(step(results[-1]))
        results.append(copy.copy(copy.deepcopy(step(results[-1]))))
    buffer = step(results[-1]).buffer
    others = [step(results[0]) for _ in range(8)]
    wgslfuse.clear_cache()
    assert [tensor.numpy()[0, 0] for tensor in results + others] == [*range(7), *[1] * 8]
    assert np.array_equal(from_buffer(buffer, X.shape), X + 7)
    assert np.array_equal(step(results[2]), X + 3)


def test_memory_from_a_collected_cycle_is_used_again(device):
    device.pool.clear()
    cycle = [to_device(X)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert device.pool.idle_bytes >= X.nbytes
    assert np.array_equal(to_device(Y), Y)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_what_an_earlier_tensor_left_in_the_padding_is_harmless(dtype):
    to_device(np.full(8, np.nan), dtype)
    assert wgslfuse.fuse(lambda x: ops.sum(x))(to_device(np.ones(5), dtype)).numpy() == 5


@pytest.mark.parametrize(("bound", "value"), [("BYTES", 2 * X.nbytes), ("BLOCKS", 2)])
def test_dropped_memory_is_pooled_up_to_a_bound_and_then_freed(device, monkeypatch, bound, value):
    monkeypatch.setattr(pool, f"MAX_IDLE_{bound}", value)
    device.pool.clear()
    x = to_device(X)
    tensors = [step(x) for _ in range(5)]
    buffers = [weakref.ref(tensor._block.buffer) for tensor in tensors]
    shown = weakref.ref(tensors[0].buffer)
    del tensors
    assert (sum(ref() is not None for ref in buffers), shown()) == (2, None)
    assert device.pool.idle_bytes == 2 * X.nbytes
    device.pool.clear()
    assert not any(ref() for ref in buffers)


def test_transfers_in_pieces(monkeypatch):
    monkeypatch.setattr(transfers, "PIECE_BYTES", 16)
    array = np.arange(21, dtype=np.float16)
    assert np.array_equal(to_device(array), array)


def test_a_tensor_as_a_python_value():
    x = to_device(X)
    assert (x.shape, x.dtype, x.wait()) == ((4, 6), "f32", x)
    assert to_device(x) is x
    assert to_device(x, "f16").numpy().dtype == np.float16
    assert (bool(to_device(0)), bool(to_device(2))) == (False, True)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(x)
    with pytest.raises(InputError, match="empty"):
        to_device([])


def test_a_callers_buffer_is_read_in_place(device):
    handle = device.gpu.handle
    buffer = handle.create_buffer(size=256 + X.nbytes, usage="STORAGE|COPY_DST")
    x = from_buffer(buffer, X.shape, offset=256)
    for values in (X, Y):
        handle.queue.write_buffer(buffer, 256, np.ascontiguousarray(values))
        assert np.array_equal(step(x), values + 1)
    with pytest.raises(InputError, match="COPY_SRC"):
        x.numpy()


def test_a_destroyed_buffer_is_an_error_and_no_crash():
    x = to_device(X)
    step(x).wait()
    x.buffer.destroy()
    for use in (step, np.asarray):
        with pytest.raises(wgslfuse.WgslfuseError, match="destroyed"):
            use(x)


@pytest.mark.parametrize(
    ("made", "shape", "offset", "cause"),
    [
        ({"usage": "COPY_DST"}, [4], 0, "STORAGE"),
        ({"mapped_at_creation": True}, [4], 0, "mapped"),
        ({}, [5], 0, "needs 32 bytes"),
        ({}, [4], 256, "needs 16 bytes from offset 256"),
        ({}, [1], 4, "multiple of"),
        ({}, [0], 0, "empty"),
        ({}, [1.5], 0, "whole numbers"),
    ],
)
def test_bad_buffers(device, made, shape, offset, cause):
    buffer = device.gpu.handle.create_buffer(**{"size": 20, "usage": "STORAGE", **made})
    with pytest.raises(InputError, match=cause):
        from_buffer(buffer, shape, offset=offset)


def test_the_benchmark_runs():
    main = runpy.run_path(str(ROOT / "benchmarks" / "traced_call.py"))["main"]
    result = CliRunner().invoke(main, "--rows 2 --cols 8 --calls 4 --json", catch_exceptions=False)
    assert [entry["kernels"] for entry in json.loads(result.stdout)["results"]] == [1, 1, 3]
