import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.helpers.harness import plan_of, spec_of
from wgslfuse.plan.plan import Binding
from wgslfuse.plan.target import Limit
from wgslfuse.runtime.executor import run_plan
from wgslfuse.runtime.lru import Lru
from wgslfuse.runtime.pipelines import PipelineCache
from wgslfuse.support.errors import CompileError, LimitError

pytestmark = pytest.mark.each_back_end


def kernel(step, names="ab", dtype="f32"):
    return plan_of(spec_of({name: [8] for name in names}, step), dtype).dispatches[0]


@pytest.fixture
def cache(device):
    return PipelineCache(device.gpu, capacity=2)


def test_names_are_not_in_the_key(cache):
    first, was_held = cache.get(kernel("y = a - b"))
    assert not was_held
    assert cache.get(kernel("z = p - q", "pq")) == (first, True)
    assert first.handle.label == "sub.wgsl"


@pytest.mark.parametrize(
    "other",
    [kernel("b - a * 1000015"), kernel("a - b * 1000016"), kernel("a - b * 1000015", dtype="f16")],
    ids=["wiring", "constant", "dtype"],
)
def test_what_changes_the_code_is_in_the_key(cache, other):
    cache.get(kernel("a - b * 1000015"))
    assert not cache.get(other)[1]


def test_evicts_the_least_recently_used_and_counts(cache):
    add, sub, mul = kernel("a + b"), kernel("a - b"), kernel("a * b")
    results = [cache.get(dispatch) for dispatch in (add, sub, add, mul, add, sub)]
    assert [held for _, held in results] == [False, False, True, False, True, False]
    stats = cache.stats()
    assert (stats.requests, stats.hits, stats.misses, stats.evictions) == (6, 2, 4, 2)
    assert (stats.hit_rate, stats.pipelines) == (pytest.approx(1 / 3), 2)
    assert stats.source_bytes == len(add.source) + len(sub.source)
    compile_ms = sum(pipeline.compile_ms for pipeline, held in results if not held)
    assert stats.compile_ms == pytest.approx(compile_ms)
    assert stats.mean_compile_ms == pytest.approx(compile_ms / 4)


def test_threads_compile_each_kernel_once(device):
    cache = PipelineCache(device.gpu)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(cache.get, [kernel(f"a + b * {i % 3}") for i in range(24)]))
    assert len({id(pipeline) for pipeline, _ in results}) == 3
    assert (cache.stats().misses, cache.stats().hits) == (3, 21)


def test_one_slow_creation_does_not_hold_up_another():
    table, meeting = Lru(4), threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        arrivals = pool.map(lambda key: table.get(key, meeting.wait)[0], "ab")
    assert sorted(arrivals) == [0, 1]


def test_a_failed_compile_is_reported_and_not_kept(cache):
    broken = kernel("a + b")
    broken = replace(broken, source=broken.source.replace("v0 + v1", "v0 + nothing"))
    for _ in range(2):
        with pytest.raises(CompileError, match=r"(?s)add\.wgsl does not compile.*nothing"):
            cache.get(broken)
    assert (cache.stats().pipelines, cache.stats().hits) == (0, 0)


@pytest.mark.parametrize(
    ("limit", "change"),
    [
        (Limit.WORKGROUP_X, lambda n: {"workgroup_size": (n, 1, 1)}),
        (Limit.INVOCATIONS, lambda n: {"workgroup_size": (n // 2 + 1, 2, 1)}),
        (Limit.WORKGROUP_BYTES, lambda n: {"workgroup_bytes": n}),
        (Limit.WORKGROUPS, lambda n: {"workgroups": (1, n, 1)}),
        (Limit.STORAGE_BUFFERS, lambda n: {"bindings": (Binding("a", "read"),) * n}),
    ],
)
def test_limits_are_checked_before_wgpu_sees_the_kernel(device, cache, limit, change):
    past_it = replace(kernel("a + b"), **change(device.adapter.target.limits[limit] + 1))
    with pytest.raises(LimitError, match=limit):
        cache.get(past_it)
    assert cache.stats().requests == 0


def test_buffer_sizes_are_checked_before_allocating(device):
    with pytest.raises(LimitError, match=f"'x' needs {Limit.BINDING_SIZE} of 8,589,934,592"):
        run_plan(device, plan_of(spec_of({"x": [1 << 31]}, "relu")), {})
