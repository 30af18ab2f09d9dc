"""Too little memory, a lost device, and memory that must hold steady."""

import gc
import json
import re
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import wgpu

import wgslfuse
from tests.helpers.harness import fresh_process, graph_of, plan_of, spec_of
from wgslfuse.bench import benchmark
from wgslfuse.bench.check import accuracy
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.bench.check.footprint import reference_bytes
from wgslfuse.bench.results.reading import read_run
from wgslfuse.graph.reference import evaluate
from wgslfuse.plan.dtypes import DType
from wgslfuse.runtime import device as devices
from wgslfuse.runtime.executor import run_plan
from wgslfuse.support import host_memory
from wgslfuse.support.errors import LimitError
from wgslfuse.support.host_memory import SPARE_BYTES, Room

MB = 1 << 20
SIZED = "inputs: {x: [n]}\nsizes: {n: [64, 30000000, 128]}\nops: [exp]\ndtype: f32"
TRIPLE = spec_of({"x": ["n"]}, "x * 3", sizes={"n": 4})
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="of Linux's limits")


@pytest.fixture
def free(monkeypatch):
    """Sets how many bytes seem to be free."""

    def fake(size):
        monkeypatch.setattr(host_memory, "rooms", lambda: [Room(size + SPARE_BYTES, "in a test")])

    return fake


def statuses(document):
    return [case["status"] for case in json.loads(document)["cases"]]


def test_a_case_past_the_free_memory_is_skipped_with_both_figures(cli, free):
    Path("s.yaml").write_text(SIZED)
    free(100_000_000)
    result = cli("bench", "s.yaml", "--budget", "0", "--size", "all", "--json")
    assert statuses(result.stdout) == ["ok", "skipped", "ok"]
    assert result.stderr.count("bytes of memory; 100,000,000 are free in a test") == 1
    assert re.search(r"skipped: checking it needs 720,\d{3},\d{3} bytes", result.stderr)


def test_the_python_api_refuses_what_does_not_fit(free):
    outer = spec_of({"a": [4096, 1], "b": [2048]}, "a * b")
    free(20 * MB)
    with pytest.raises(LimitError, match=r"needs [0-9,]+ bytes of memory; 20,971,520 are free"):
        wgslfuse.run(outer, {"a": np.ones((4096, 1)), "b": np.ones(2048)})


@linux_only
@pytest.mark.slow
def test_a_case_past_ulimit_is_skipped(tmp_path):
    (tmp_path / "s.yaml").write_text(SIZED)
    script = (
        "import psutil; from wgslfuse.cli import main\n"
        "from wgslfuse.runtime.device import open_device; open_device()\n"
        "me = psutil.Process(); most = me.memory_info().vms + (400 << 20)\n"
        "me.rlimit(psutil.RLIMIT_AS, (most, most))\n"
        "main('check s.yaml --size all --json'.split())"
    )
    done = fresh_process("-c", script, cwd=tmp_path)
    assert statuses(done.stdout) == ["ok", "skipped", "ok"], done.stderr
    assert "are free under ulimit -v" in done.stderr


@linux_only
@pytest.mark.parametrize(
    ("line", "top", "names", "unlimited"),
    [
        ("0::/pod/job", "", ("max", "current", "inactive_file"), "max"),
        (
            "4:memory:/pod/job",
            "memory",
            ("limit_in_bytes", "usage_in_bytes", "total_inactive_file"),
            1 << 62,
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, line, top, names, unlimited):
    for group, limit in (("pod", 200 * MB), ("pod/job", unlimited)):
        (folder := tmp_path / top / group).mkdir(parents=True)
        (folder / f"memory.{names[0]}").write_text(f"{limit}\n")
        (folder / f"memory.{names[1]}").write_text(f"{60 * MB}\n")
        (folder / "memory.stat").write_text(f"anon 5\n{names[2]} {20 * MB}\n")
    (tmp_path / "self").write_text(f"1:cpu:/other\n{line}\n")
    monkeypatch.setattr(host_memory, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(host_memory, "CGROUPS", tmp_path)
    host_memory.check_host_memory(32 * MB, "it")
    with pytest.raises(LimitError, match=r"33,554,432 are free under .* limit \(209,715,200\)"):
        host_memory.check_host_memory(32 * MB + 1, "it")


@pytest.mark.parametrize(
    ("inputs", "steps"),
    [
        ({"x": [1, 1 << 19]}, ["gelu"]),
        ({"x": [1, 1 << 19]}, ["a = exp(x)", "b = sin(x)", "c = cos(x)", "softmax(a) * b + c"]),
        ({"x": [1024, 1024]}, ["softmax(x, axis=0)", "transpose", "sum"]),
        ({"a": [1024, 1], "b": [1024]}, ["var(a * b)"]),
        ({"x": [1, 8, 256, 256], "w": [8, 8, 3, 3]}, ["conv2d(x, w, padding=1)"]),
    ],
    ids=["one op", "many alive", "whole", "broadcast", "conv2d"],
)
def test_the_reference_takes_no_more_memory_than_is_foreseen(inputs, steps):
    graph = graph_of(spec_of(inputs, *steps))
    data = generate_inputs(graph)
    tracemalloc.start()
    evaluate(graph, data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak <= reference_bytes(graph) <= 5 * peak


def test_a_wrong_result_stays_wrong_with_no_memory_to_say_why(free, monkeypatch):
    graph, inputs = graph_of(TRIPLE), {"x": np.ones(4, np.float32)}
    reference = accuracy.Reference(graph, inputs, {}, DType.F32)
    monkeypatch.setattr(host_memory, "UNCHECKED_BYTES", 0)
    free(0)
    assert reference.compare({"out": inputs["x"]})[0].is_wrong


def test_an_adapter_that_is_out_of_memory_names_the_buffer(device, monkeypatch):
    def refuse(**_):
        raise wgpu.GPUOutOfMemoryError("Not enough memory left.")

    monkeypatch.setattr(device.gpu.handle, "create_buffer", refuse)
    with pytest.raises(LimitError, match="'x' needs 16 bytes; the adapter is out of memory"):
        run_plan(device, plan_of(TRIPLE), {})


@pytest.fixture
def doomed(monkeypatch):
    """A device of this test's own, which commands and calls take too."""
    monkeypatch.setattr(devices, "_opened", {})
    return devices.open_device()


@pytest.mark.parametrize("step", ["check_trial", "Measurement"])
def test_a_lost_device_is_reported_and_finished_cases_are_kept(cli, doomed, monkeypatch, step):
    real = getattr(benchmark, step)

    def destroying(*arguments):
        if Path("run.json").exists():
            doomed.gpu.handle.destroy()
        return real(*arguments)

    Path("s.yaml").write_text("inputs: {x: [n]}\nsizes: {n: [8, 16, 32]}\nops: [exp]\ndtype: f32")
    monkeypatch.setattr(benchmark, step, destroying)
    options = "--size", "all", "--budget", "0", "--kernels", "--json", "--save", "run.json"
    result = cli("bench", "s.yaml", *options, code=1)
    assert statuses(result.stdout) == ["ok", "error", "error"]
    assert result.stderr.count("error: the device was lost") == 2
    assert "x " in next(line for line in result.stderr.splitlines() if line.startswith("s/8/f32"))
    assert read_run(Path("run.json")).cases["s/8/f32"].speedup


def test_calls_on_a_lost_device_raise_and_then_a_new_one_is_opened(doomed):
    triple = wgslfuse.fuse(lambda x: x * 3, adapter=str(doomed.adapter))
    x = triple(wgslfuse.to_device([1, 2, 3, 4]))
    doomed.gpu.handle.destroy()
    for call in (
        lambda: triple(x),
        x.wait,
        x.numpy,
        doomed.gpu.flush,
        lambda: wgslfuse.run(TRIPLE, {"x": x}, fuse=False),
        lambda: wgslfuse.warm(TRIPLE, "f16", device=x.device),
    ):
        with pytest.raises(wgslfuse.WgslfuseError, match=r"^the device was lost"):
            call()
    assert triple(np.ones(4)).tolist() == [3] * 4


@pytest.mark.parametrize("way", ["run", "traced", "executor"])
@pytest.mark.slow
def test_many_runs_hold_no_more_than_a_few(device, way):
    x, triple, plan = np.ones(4, np.float32), wgslfuse.fuse(lambda x: x * 3), plan_of(TRIPLE)
    call = {
        "run": lambda: wgslfuse.run(TRIPLE, {"x": x}),
        "traced": lambda: triple(x),
        "executor": lambda: run_plan(device, plan, {"x": x}, poison=True),
    }[way]

    def alive_after(runs):
        for _ in range(runs):
            call()
        device.gpu.wait()
        gc.collect()
        counts = wgpu.diagnostics.wgpu_native_counts.get_dict()
        return len(gc.get_objects()), {kind: found["count"] for kind, found in counts.items()}

    (objects, handles), (later_objects, later_handles) = alive_after(5), alive_after(60)
    assert later_handles == handles and handles["Buffer"]
    assert later_objects - objects < 30
