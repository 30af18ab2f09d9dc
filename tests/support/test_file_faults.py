"""Ctrl-C, a full disk, a killed process, writers at once, and a cache that cannot be used."""

import errno
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.helpers.harness import fresh_process
from wgslfuse.bench.results.file import ResultsFile
from wgslfuse.bench.results.origin import Origin
from wgslfuse.bench.shard import Shard
from wgslfuse.builder.building import Builder
from wgslfuse.frontend.yaml.reader import parse_spec
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import WEB
from wgslfuse.plan.tuning import Winner, load_tuning, save_winners
from wgslfuse.runtime import driver_cache
from wgslfuse.support.errors import InputError
from wgslfuse.support.files import write_text

FAULTS = [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")]
CASE = Path("web/spec/default-f32")
# All have a shader of the same name with other code in it, and each has one of its own.
OLD = "inputs: {x: [8]}\nops: [scale: 2, exp]"
NEW = "inputs: {x: [8]}\nops: [scale: 3, sin]"
NEXT = "inputs: {x: [8]}\nops: [scale: 4, cos]"


def build(out, text):
    spec = parse_spec(text)
    built = Builder(WEB, out, fused=False).build(spec, spec.case("default", DType.F32))
    assert built.status == "ok"
    return out


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def visible(files):
    return {path: data for path, data in files.items() if "/." not in path.as_posix()}


@pytest.fixture
def builds(tmp_path):
    """What each spec leaves in an empty folder."""
    return {
        text: contents(build(tmp_path / f"clean{i}", text))
        for i, text in enumerate((OLD, NEW, NEXT))
    }


@pytest.fixture
def before_each_change(monkeypatch):
    """Runs `work`, and calls `hook` before each thing that it does to the disk."""

    def run(work, hook):
        is_in_hook = threading.Lock()

        def hooked(real):
            def change(*arguments, **keywords):
                if is_in_hook.acquire(blocking=False):
                    try:
                        hook()
                    finally:
                        is_in_hook.release()
                return real(*arguments, **keywords)

            return change

        with monkeypatch.context() as patch:
            for name in ("replace", "unlink", "rmdir", "fsync"):
                patch.setattr(os, name, hooked(getattr(os, name)))
            patch.setattr(Path, "write_bytes", hooked(Path.write_bytes))
            work()

    return run


def failing_at(step, fault):
    steps = count()

    def hook():
        if next(steps) == step:
            raise fault

    return hook


def test_a_build_killed_at_any_point_mixes_nothing_and_the_next_clears_up(
    tmp_path, builds, before_each_change
):
    out, remains = tmp_path / "out", []
    build(out, OLD)
    before_each_change(
        lambda: build(out, NEW),
        lambda: remains.append(shutil.copytree(out, tmp_path / f"killed{len(remains)}")),
    )
    has_manifest = [(left / CASE / "manifest.json").exists() for left in remains]
    assert set(has_manifest) == {True, False}
    for left, is_whole in zip(remains, has_manifest, strict=True):
        assert not is_whole or visible(contents(left)) in (builds[OLD], builds[NEW])
        assert contents(build(shutil.copytree(left, left.with_suffix(".2")), NEW)) == builds[NEW]
        assert contents(build(left, NEXT)) == builds[NEXT]


@pytest.mark.parametrize("fault", FAULTS, ids=["ctrl-c", "full disk"])
def test_a_build_that_is_cut_short_leaves_one_whole_build_or_none(
    tmp_path, builds, before_each_change, fault
):
    found = []
    for step in range(8):
        out = shutil.copytree(tmp_path / "clean0", tmp_path / f"out{step}")
        with pytest.raises((KeyboardInterrupt, InputError)):
            before_each_change(lambda out=out: build(out, NEW), failing_at(step + 1, fault))
        found.append(contents(out))
    nothing = {path: data for path, data in builds[OLD].items() if not data}
    # The old build stands until all four files of the stage are written.
    assert found == [builds[OLD]] * 5 + [nothing] * 3


def test_two_builds_at_once_take_turns(tmp_path, builds, before_each_change):
    out, rivals = tmp_path / "out", []
    build(out, OLD)
    with ThreadPoolExecutor(1) as pool:

        def start_a_rival_midway():
            if not rivals and not (out / CASE / "manifest.json").exists():
                rivals.append(pool.submit(build, out, NEXT))
                with pytest.raises(TimeoutError):
                    rivals[0].result(timeout=0.3)

        before_each_change(lambda: build(out, NEW), start_a_rival_midway)
    assert rivals[0].result() and contents(out) == builds[NEXT]


@pytest.mark.parametrize("fault", FAULTS, ids=["ctrl-c", "full disk"])
def test_a_write_that_is_cut_short_keeps_the_old_file(tmp_path, before_each_change, fault):
    write_text(file := tmp_path / "run.json", "old")
    with pytest.raises((KeyboardInterrupt, InputError)):
        before_each_change(lambda: write_text(file, "new"), failing_at(1, fault))
    assert contents(tmp_path) == {Path("run.json"): b"old"}


def test_a_write_killed_at_any_point_keeps_a_whole_file_and_the_next_clears_up(
    tmp_path, before_each_change
):
    out, remains = tmp_path / "out", []
    write_text(out / "run.json", "old")
    before_each_change(
        lambda: write_text(out / "run.json", "new"),
        lambda: remains.append(shutil.copytree(out, tmp_path / f"killed{len(remains)}")),
    )
    assert {(left / "run.json").read_text() for left in remains} == {"old", "new"}
    for left in remains:
        write_text(left / "run.json", "next")
        assert contents(left) == {Path("run.json"): b"next"}


def test_two_tunes_at_once_keep_the_winners_of_both(tmp_path):
    file, keys = tmp_path / "tuning.json", [f"kernel {i}" for i in range(12)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda key: save_winners(file, "A", {key: Winner(key, {}, "", 2)}), keys))
    assert load_tuning(file, "A").winners.keys() == set(keys)
    assert list(tmp_path.iterdir()) == [file]


def test_two_runs_that_begin_together_save_to_two_files(tmp_path):
    origin = Origin(datetime.now(UTC), None, False, Shard())
    files = [ResultsFile(str(tmp_path), "A", origin) for _ in range(2)]
    for number, file in [*enumerate(files)] * 2:
        file.save({"run": number})
    assert sorted(json.loads(path.read_text())["run"] for path in tmp_path.iterdir()) == [0, 1]


@pytest.mark.slow
def test_a_damaged_cache_only_costs_time(tmp_path):
    (spec := tmp_path / "s.yaml").write_text("inputs: {x: [64]}\nops: [exp]\ndtype: f32")

    def check(cache):
        done = fresh_process("-m", "wgslfuse", "check", spec, "--cache-dir", cache)
        assert done.returncode == 0, done.stderr

    check(cache := tmp_path / "cache")
    cached = [path for path in cache.rglob("*") if path.is_file()]
    assert cached
    for number, path in enumerate(cached):
        data = path.read_bytes()
        half = len(data) // 2
        path.write_bytes(data[:half] + (data[half:][::-1] if number % 2 else b""))
    (cache / "wgslfuse-tuning.json").write_bytes(b"\xff{")
    check(cache)


@pytest.mark.parametrize("fault", ["full", "unwritable"])
def test_a_cache_that_cannot_be_written_is_turned_off(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(os, "environ", {})
    if fault == "full":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4096))
    else:
        (tmp_path / "cache").write_text("Not even root can make a folder in a file.")
    driver_cache.place(tmp_path / "cache")
    assert os.environ == {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}


def test_clear_leaves_all_that_is_not_a_placed_cache(cli, tmp_path, monkeypatch):
    for variable in ("MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH"):
        monkeypatch.delenv(variable, raising=False)
    for name in ("notes.txt", "wgslfuse-tuning.json", "mesa_shader_cache/index", "mine/file"):
        write_text(tmp_path / name, "mine")
    Path("wgslfuse-nvidia").symlink_to("mine")
    before = contents(tmp_path)
    write_text(tmp_path / "wgslfuse-mesa" / "ab" / "cdef", "compiled")
    Path("wgslfuse-mesa/link").symlink_to("../mine")
    assert "Removed 1 file" in cli("cache", "clear", "--cache-dir", ".").stdout
    assert contents(tmp_path) == before
