"""wgslfuse inside another program: its device, its caches, its environment."""

import gc
import weakref

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import SPECS, fresh_process, spec_of
from wgslfuse import InputError, to_device
from wgslfuse.api import plans
from wgslfuse.plan.target import Limit
from wgslfuse.runtime.device import adopt_device, open_device

SIZED = spec_of({"x": ["n"]}, "x * 3", sizes={"a": {"n": 4}, "b": {"n": 8}, "vast": {"n": 1 << 31}})


@pytest.fixture(scope="module")
def own():
    """A caller's device: no optional feature, and few bindings."""
    limits = {"maxStorageBuffersPerShaderStage": 4, "maxStorageBufferBindingSize": 1 << 20}
    return open_device().adapter.handle.request_device_sync(required_limits=limits)


@pytest.fixture
def generated(monkeypatch):
    """Grows each time that code is written for a spec."""
    cases, compile_graph = [], plans.compile_graph

    def counted(graph, case, *arguments, **keywords):
        cases.append(case)
        return compile_graph(graph, case, *arguments, **keywords)

    monkeypatch.setattr(plans, "compile_graph", counted)
    return cases


def test_importing_changes_no_variable_and_opens_no_device():
    done = fresh_process(
        "-c",
        "import os, sys; before = dict(os.environ)\n"
        "from wgslfuse import ops; assert 'wgpu' not in sys.modules\n"
        "from wgslfuse import *; import numpy\n"
        f"load({str(SPECS / 'bias_gelu.yaml')!r})\n"
        "assert 'relu(x)' in fuse(ops.relu, adapter='vulkan').to_yaml(numpy.ones(2))\n"
        "assert 'wgpu.backends.wgpu_native' not in sys.modules and os.environ == before",
    )
    assert done.returncode == 0, done.stderr


def test_a_devices_own_features_and_limits_decide_the_code(own):
    target = adopt_device(own).adapter.target
    assert (target.features, target.limits[Limit.STORAGE_BUFFERS]) == (frozenset(), 4)
    wgslfuse.clear_cache(device=own)
    shared = wgslfuse.cache_stats()
    total = wgslfuse.fuse(lambda *terms: sum(terms), device=own)
    assert total(*(np.full(3, i, np.float16) for i in range(5))).tolist() == [10] * 3
    assert wgslfuse.cache_stats(device=own).misses == 2
    assert wgslfuse.cache_stats() == shared
    with pytest.raises(wgslfuse.WgslfuseError, match=Limit.BINDING_SIZE):
        to_device(np.zeros(1 << 19, np.float32), device=own)


def test_tensors_choose_the_device_and_cannot_mix_two(own, device):
    x = to_device([1, 2, 3, 4], device=own)
    result = wgslfuse.run(SIZED, {"x": x})["out"]
    assert (result.device, result.numpy().tolist()) == (own, [3, 6, 9, 12])
    assert to_device(x, device=device.gpu.handle).device is to_device(1).device
    with pytest.raises(InputError, match="another device"):
        wgslfuse.fuse(lambda a, b: a + b)(x, to_device(1))
    with pytest.raises(InputError, match="'x' is f32 on the device, and must be f16"):
        wgslfuse.run(SIZED, {"x": x}, "f16")


def test_a_callers_device_is_not_kept_open(device):
    handle = device.adapter.handle.request_device_sync()
    wgslfuse.run(SIZED, {"x": np.ones(4)}, device=handle)
    watched = weakref.ref(handle)
    del handle
    gc.collect()
    assert watched() is None


def test_warming_then_reading_and_clearing_the_figures(own, generated):
    spec = spec_of({"x": ["n"]}, "x * 3", sizes=SIZED.sizes, dtypes=["f32"])
    wgslfuse.clear_cache(device=own)
    with pytest.warns(UserWarning, match=f"vast/f32 is not warmed: .*{Limit.BINDING_SIZE}"):
        stats = wgslfuse.warm([spec], device=own)
    assert (stats.misses, stats.pipelines, stats.compile_ms > 0) == (2, 2, True)
    wgslfuse.reset_cache_stats(device=own)
    generated.clear()
    for n in (4, 8):
        assert wgslfuse.run(spec, {"x": np.ones(n)}, device=own)["out"].tolist() == [3] * n
    stats = wgslfuse.cache_stats(device=own)
    assert (stats.hits, stats.misses, stats.pipelines, stats.compile_ms) == (2, 0, 2, 0)
    assert not generated
    wgslfuse.clear_cache(device=own)
    assert wgslfuse.cache_stats(device=own) == wgslfuse.CacheStats()


def test_warming_takes_paths_labels_and_dims(generated, bias_gelu):
    wgslfuse.warm([bias_gelu, SIZED], "f16", ["a", {"rows": 1, "n": 12}])
    assert [(case.spec, case.dtype, case.dims) for case in generated] == [
        ("bias_gelu", "f16", {"rows": 1, "cols": 1024}),
        ("spec", "f16", {"n": 4}),
        ("spec", "f16", {"n": 12}),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"specs": [3]}, "expected a Spec or a path"),
        ({"specs": "gone.yaml"}, "no such file"),
        ({"dtypes": "f64"}, "unknown dtype"),
        ({"sizes": "vats"}, "did you mean 'vast'"),
        ({"sizes": {"m": 1}}, "no spec has the dim 'm'"),
        ({"sizes": {"n": 0}}, "the dim 'n' is 0"),
        ({"sizes": {"n": 2.5}}, "'n' is 2.5, and must be a whole number"),
        ({"device": "vulkan"}, "(?s)expected a wgpu.GPUDevice.*adapter="),
        ({"device": object(), "adapter": "vulkan"}, "not both"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(InputError, match=cause):
        wgslfuse.warm(**{"specs": SIZED, **options})


def test_other_params_and_dynamic_dims_write_and_compile_nothing(generated):
    spec = spec_of(
        {"x": ["n"]}, "x * gain + n", sizes={"n": [4, 300]}, dynamic=["n"], params={"gain": 1}
    )
    wgslfuse.warm(spec, "f32")
    wgslfuse.reset_cache_stats()
    # Not read until all are submitted: each run must have had its own values.
    results = {
        (n, gain): wgslfuse.run(spec, {"x": to_device(np.ones(n))}, params={"gain": gain})["out"]
        for n, gain in [(1, 2), (7, 2), (7, -1), (300, 0.5)]
    }
    for (n, gain), result in results.items():
        assert result.numpy().tolist() == [gain + n] * n
    assert (len(generated), wgslfuse.cache_stats().misses) == (1, 0)


def test_a_changed_tuning_file_is_read_again(tmp_path, generated):
    file = tmp_path / "tuning.json"
    file.write_text("")
    for _ in range(2):
        wgslfuse.run(SIZED, {"x": np.ones(4)}, tuning=file)
    assert len(generated) == 1
    file.write_text("{")
    with pytest.warns(UserWarning, match="not valid JSON"):
        wgslfuse.run(SIZED, {"x": np.ones(4)}, tuning=file)
