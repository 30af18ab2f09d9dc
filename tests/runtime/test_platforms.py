"""Platforms that are not here, as Targets, clocks and names."""

import re
import sys
from dataclasses import replace
from math import prod
from pathlib import Path
from types import SimpleNamespace

import pytest

import wgslfuse
from tests.helpers.handwritten import SHADER, SOURCE, write_spec
from tests.helpers.harness import ROOT, SPECS, Harness, plan_of, spec_of
from wgslfuse.bench.check.checking import check_case
from wgslfuse.builder import folder
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.plan.target import DEFAULT_LIMITS, WEB, Limit
from wgslfuse.runtime import adapters
from wgslfuse.runtime.timing import Timestamps, granularity

WIDE = {Limit.INVOCATIONS: 1024, Limit.WORKGROUP_X: 1024, Limit.STORAGE_BUFFERS: 31}
SUITE = [*sorted(SPECS.glob("*.yaml")), *sorted((ROOT / "benchmarks" / "field").glob("*.yaml"))]


def target_on(backend, device):
    limits = {limit.lower(): value for limit, value in {**DEFAULT_LIMITS, **WIDE}.items()}
    handle = SimpleNamespace(info={"backend_type": backend}, limits=limits, features=set())
    return adapters._target(device.adapter.engine, handle, handle)


def widest(target, paths):
    """The most threads of any kernel, or of the tuner's first choices."""
    counts = []
    for spec in map(wgslfuse.load, paths):
        case = spec.case(list(spec.sizes)[-1], spec.dtypes[-1])
        program = compile_graph(spec.graph(case), case, target)
        counts += [prod(dispatch.workgroup_size) for dispatch in program.plan.dispatches]
        counts += [getattr(c, "threads", 0) for w in program.writers for c in w.candidates]
    return max(counts)


def test_metal_keeps_to_256_threads_though_it_offers_more(device):
    assert widest(target_on("Vulkan", device), [SPECS / "vocab_log_softmax.yaml"]) > 256
    assert widest(target_on("Metal", device), SUITE) == 256


def test_a_device_of_128_threads_gets_kernels_that_fit_and_are_right(device):
    narrow = replace(WEB, limits={**DEFAULT_LIMITS, Limit.INVOCATIONS: 128, Limit.WORKGROUP_X: 128})
    assert widest(narrow, SUITE) == 128
    spec = spec_of({"a": [130, 70], "b": [70, 4100]}, "a @ b", "softmax")
    Harness(device, "f32", narrow).check(spec, [True])


def test_metal_s_29_slots_hold_the_uniform_buffer_too(device, tmp_path, monkeypatch):
    names, metal = [f"x{i}" for i in range(60)], target_on("Metal", device)
    spec = spec_of(
        dict.fromkeys(names, (8,)), " + ".join(f"k * {n}" for n in names), params={"k": 2}
    )
    assert max(len(d.bindings) for d in plan_of(spec, target=metal).dispatches) == 29

    monkeypatch.chdir(tmp_path)
    more = "".join(f"@group(0) @binding({i}) var<storage> x{i}: f32;\n" for i in range(2, 30))
    spec = wgslfuse.load(write_spec(more + SOURCE, bindings=["x", "out", *"x" * 28]))
    result = check_case(device, metal, spec, spec.case("small", spec.dtypes[0]))
    assert "binds 30 buffers; the adapter has 29 slots" in result.shaders["mine"].reason


@pytest.mark.parametrize(
    ("begin", "end"),
    [(0, 0), (0, 5000), (5000, 0), (1000, 2000), (1500, 2500), (4000, 3000), (3000, 3_000_000)],
    ids=[
        "zeros",
        "no begin",
        "no end",
        "stale",
        "overlapping",
        "backwards",
        "longer than the wait",
    ],
)
def test_an_impossible_timestamp_is_no_sample(begin, end):
    timestamps = Timestamps(1e-9)
    assert timestamps.seconds(1000, 2000, 1e-3) == pytest.approx(1e-6)
    assert timestamps.seconds(begin, end, 1e-3) == 0
    assert timestamps.seconds(4_000_000, 4_002_000, 1e-3) == pytest.approx(2e-6)


def test_one_wild_timestamp_does_not_refuse_all_that_follow():
    timestamps = Timestamps(1e-9)
    times = [timestamps.seconds(*pair, 1e-3) for pair in [(1, 1 << 63), (10, 20), (30, 40)]]
    assert times[0] == 0 and times[-1] == pytest.approx(1e-8)


def test_a_clock_that_mostly_stands_still_shows_its_step():
    readings = iter([0, 0, 0, 0.0156] * 200)
    assert granularity(readings.__next__) == 0.0156


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"name": "aux"}, "aux"),
        ({"name": "Con.v2"}, "Con.v2"),
        ({"sizes": {"com1.a": {"n": 4}}}, "com1.a-f32"),
        ({"shaders": {"NUL": SHADER}}, "NUL"),
    ],
)
def test_a_folder_that_windows_cannot_have(cli, monkeypatch, keys, name):
    build = ["build", write_spec(spec=keys), "--target", "web", "--no-compile", "--dtype", "f32"]
    cause = f"on Windows, '{name}' names a device"
    monkeypatch.setattr(folder, "sys", SimpleNamespace(platform="win32"))
    assert f"error: {cause}" in cli(*build, code=2).stderr and not list(Path().rglob("*.json"))
    if sys.platform != "win32":
        monkeypatch.setattr(folder, "sys", sys)
        assert cli(*build).stderr.count(f"warning: {cause}") == 1


def test_names_that_only_start_like_a_device_are_fine(cli):
    spec = write_spec(spec={"name": "conv", "sizes": {"aux": {"n": 4}}})
    assert "Windows" not in cli("build", spec, "--target", "web", "--no-compile").stderr


@pytest.mark.no_device
def test_generated_code_takes_no_signed_remainder():
    """NVIDIA's acts as unsigned through wgpu, and llvmpipe would hide that."""
    for spec in map(wgslfuse.load, SUITE):
        for dispatch in plan_of(spec).dispatches:
            code = re.sub("//.*", "", dispatch.source)
            # Both sides of a `%` have one type. These are a u32 and a dynamic dim.
            assert not re.search(r"% (?!\(*(\d+u|dim\d+\(\)))", code), dispatch.file
