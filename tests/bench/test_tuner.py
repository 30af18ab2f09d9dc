"""The tuner and its files. Shaders really run; only the times are scripted."""

import json
from contextlib import closing
from dataclasses import asdict, replace
from itertools import count

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import first_case, program_of, spec_of
from wgslfuse.bench.timing.rig import Loaded, Rig
from wgslfuse.bench.timing.sampling import Timing
from wgslfuse.bench.tuner import Tuner, beats
from wgslfuse.compiler.passes.generate import KernelWriter
from wgslfuse.plan.tuning import Tuning, Winner, load_tuning, save_winners

SPEC = "inputs: {x: [40, 64]}\nops: [relu]\n"
RELU = spec_of({"x": [40, 64]}, "relu")


@pytest.fixture
def times(monkeypatch):
    """Workgroup size → microseconds. Any other size takes 100."""
    table = {}

    def race(_, plans):
        if not table or not all(hasattr(plan, "threads") for plan in plans):
            return [Timing((100.0,))] * len(plans)
        return [Timing((table.get(plan.threads, 100.0),)) for plan in plans]

    def bind(loaded, plan, real=Loaded.bind):
        bound = real(loaded, plan)
        bound.threads = plan.dispatches[0].workgroup_size[0]
        return bound

    monkeypatch.setattr(Rig, "race", race)
    monkeypatch.setattr(Loaded, "bind", bind)
    return table


@pytest.fixture
def tune(device, times, tmp_path):
    def run(spec, stored=None, budget=1000, now=lambda: 0):
        with closing(Rig(device, 0)) as rig:
            tuning = Tuning(tmp_path, stored or {})
            tuner = Tuner(rig, device.adapter.target, tuning, 1, budget, now)
            return tuner.tune(spec, first_case(spec))

    return run


@pytest.fixture
def tuned(cli, times, tmp_path):
    """A spec, and the arguments under which 128 threads have won for it."""
    (tmp_path / "one.yaml").write_text(SPEC)
    times[128] = 50.0
    arguments = ["one.yaml", "--dtype", "f32", "--cache-dir", "cache"]
    output = cli("tune", *arguments).stdout
    assert "2.00x" in output and "threads=128" in output and "1 new" in output
    return arguments


def threads(cli, *arguments):
    result = cli("explain", *arguments, "--json")
    warnings = "".join(line for line in result.stderr.splitlines() if line.startswith("warning: "))
    return json.loads(result.stdout)["cases"][0]["kernels"][0]["threads"], warnings


@pytest.mark.parametrize(
    ("inputs", "step"),
    [
        ({"x": [72, 80]}, "relu(transpose(x))"),
        ({"x": [9, 700]}, "softmax"),
        ({"x": [130, 24]}, "sum(x, 0)"),
        ({"x": [2, 40000]}, "sum(x * x, 1)"),
        ({"x": [13, 20], "w": [20, 27]}, "x @ w"),
    ],
    ids=str,
)
@pytest.mark.slow
def test_every_candidate_of_every_family_is_right(f32, inputs, step):
    program = program_of(spec_of(inputs, step), target=f32.target)
    writer = program.writers[0]
    kernels = {kernel.code: kernel for kernel in map(writer.write, writer.candidates)}
    assert 3 < len(kernels) < 16
    for kernel in kernels.values():
        f32.check_program(program.with_kernel(0, kernel))


@pytest.mark.parametrize(
    ("challenger", "holder", "wins"),
    [
        ((90, 90, 90), (100, 100, 100), True),
        ((99, 99, 99), (100, 100, 100), False),
        ((90, 90, 90), (90, 100, 110), False),
        ((80, 90, 100), (100, 100, 100), False),
    ],
)
def test_a_candidate_must_win_by_more_than_the_noise(challenger, holder, wins):
    assert beats(Timing(challenger), Timing(holder)) is wins


def test_the_fastest_candidate_wins(tune, times):
    times |= {128: 80.0, 64: 40.0}
    result = tune(RELU)
    [winner] = result.verdicts.values()
    assert (winner.settings["threads"], winner.speedup) == (64, 2.5)
    for plan in result.plans.values():
        assert (plan.before_us, plan.after_us) == (100, 40)


def test_a_wrong_or_broken_candidate_never_wins(tune, times, monkeypatch):
    def write(writer, settings, real=KernelWriter.write):
        kernel = real(writer, settings)
        call = {128: "min(", 64: "nonsense("}.get(settings.threads, "max(")
        source = kernel.dispatch.source.replace("max(", call)
        return replace(kernel, dispatch=replace(kernel.dispatch, source=source))

    monkeypatch.setattr(KernelWriter, "write", write)
    times |= {128: 1.0, 64: 1.0}
    result = tune(RELU)
    assert not result.verdicts
    wrong, broken = result.plans["fused"].rejected
    assert "max_error" in wrong and "does not compile" in broken


def test_the_budget_ends_the_search_and_loses_no_stored_winner(tune, times):
    times[64] = 50.0
    hurried = tune(RELU, tune(RELU).verdicts, budget=7, now=count().__next__)
    figures = hurried.plans["fused"]
    assert (figures.tried, figures.after_us) == (1, 50) and figures.untried
    assert not hurried.verdicts
    assert tune(RELU, budget=0).reason == "the budget ran out"


def test_winners_are_used_by_later_commands(cli, tuned, tmp_path):
    assert threads(cli, *tuned)[0] == 128
    assert threads(cli, *tuned, "--no-tuning")[0] == 256
    assert threads(cli, *tuned, "--target", "web")[0] == 256
    cli("build", *tuned)
    assert "@workgroup_size(128)" in next(tmp_path.rglob("relu.wgsl")).read_text()
    [case] = json.loads(cli("bench", *tuned, "--json").stdout)["cases"]
    assert (case["fused"]["median_us"], case["fused"]["tuned_kernels"]) == (50, 1)
    cli("cache", "clear", "--cache-dir", "cache")
    assert "wgslfuse-tuning.json" in cli("cache", "info", "--cache-dir", "cache").stdout


def test_a_winner_follows_the_work_and_not_its_names(cli, tuned, tmp_path):
    (tmp_path / "one.yaml").write_text("inputs: {other: [40, 64]}\nops: [y = relu(other)]\n")
    assert threads(cli, *tuned)[0] == 128
    (tmp_path / "one.yaml").write_text(SPEC.replace("40", "41"))
    assert threads(cli, *tuned)[0] == 256


def test_a_stored_winner_stays_until_it_is_beaten(cli, tuned, times):
    times[128] = 100.0
    assert "0 new, 0 dropped" in cli("tune", *tuned).stdout
    assert threads(cli, *tuned)[0] == 128
    times[128] = 110.0
    assert "0 new, 1 dropped" in cli("tune", *tuned).stdout
    assert threads(cli, *tuned)[0] == 256


@pytest.mark.parametrize("damage", [('"code": "', '"code": "0'), ('END": {', 'END": {"zz": 5,')])
def test_tuning_again_ends_the_warnings(cli, tuned, tmp_path, device, damage):
    path, backend = tmp_path / "cache" / "wgslfuse-tuning.json", device.adapter.backend
    path.write_text(path.read_text().replace(*(text.replace("END", backend) for text in damage)))
    assert "warning" in threads(cli, *tuned)[1]
    cli("tune", *tuned)
    assert threads(cli, *tuned) == (128, "")


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ('"code": "', '"code": "0', "is stale"),
        ('"threads": 128', '"threads": 0', "is stale"),
        ('"threads": 128', '"threads": "128); evil("', "is stale"),
        ('"settings"', '"setting"', "is damaged"),
        ('"format": 1', '"format": 2', "newer wgslfuse"),
        ('"adapters"', '"other"', "not a tuning file"),
        ("{", "<<<<<<< HEAD\n{", "not valid JSON"),
    ],
)
def test_what_is_stale_or_damaged_is_ignored_with_a_warning(
    cli, tuned, tmp_path, old, new, warning
):
    path = tmp_path / "cache" / "wgslfuse-tuning.json"
    path.write_text(path.read_text().replace(old, new, 1))
    found, messages = threads(cli, *tuned)
    assert found == 256
    assert messages.count("warning: ") == 1 and warning in messages
    np.save(tmp_path / "x.npy", np.ones((40, 64)))
    assert warning in cli("run", *tuned, "--input", "x=x.npy", "--out", "y.npz").stderr


def test_a_team_s_file_keeps_other_adapters_and_unknown_keys(cli, times, tmp_path):
    (tmp_path / "one.yaml").write_text(SPEC)
    theirs = {"format": 1, "note": "ours", "adapters": {"A": {"key": {"future": 1}}, "B": []}}
    (tmp_path / "team.json").write_text(json.dumps(theirs), "utf-16")
    arguments = ["one.yaml", "--dtype", "f32", "--tuning", "team.json"]
    assert "holds no winner for" in threads(cli, *arguments)[1]
    times[64] = 10.0
    assert json.loads(cli("tune", *arguments, "--json").stdout)["cases"][0]["fused"]["tried"] > 1
    document = json.loads((tmp_path / "team.json").read_text())
    assert document["note"] == "ours" and theirs["adapters"].items() < document["adapters"].items()
    assert threads(cli, *arguments)[0] == 64
    assert threads(cli, *arguments[:3])[0] == 256


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tune --tuning results.json", "not a tuning file"),
        ("tune --target web", "never tuned"),
        ("tune --no-tuning", "cannot take"),
        ("tune --budget nan", "not a number"),
        ("build --tuning absent.json", "there is no absent.json"),
        ("build --tuning results.json --no-tuning", "contradict"),
        ("build --tuning results.json --target web", "takes no --tuning"),
    ],
)
def test_bad_usage_loses_nothing(cli, tmp_path, arguments, message):
    (tmp_path / "results.json").write_text('{"format": 1, "cases": []}')
    assert message in cli(*arguments.split(), code=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"format": 1, "cases": []}']


def test_the_python_api_reads_tuning(device, tmp_path):
    [writer] = program_of(RELU, target=device.adapter.target).writers
    path, adapter = tmp_path / "tuning.json", str(device.adapter)
    stale = Winner("here", asdict(writer.candidates[1]), "0", 2.0)
    save_winners(path, adapter, {writer.key: stale})
    assert load_tuning(path, adapter).winners == {writer.key: stale}
    with pytest.warns(UserWarning, match="stale"):
        assert wgslfuse.run(RELU, {"x": np.ones((40, 64))}, tuning=path)["out"].min() == 1
    with pytest.raises(wgslfuse.InputError, match="there is no"):
        wgslfuse.run(RELU, {"x": np.ones((40, 64))}, tuning=tmp_path / "absent.json")


def test_tune_runs_on_real_times(cli, tmp_path):
    (tmp_path / "one.yaml").write_text(SPEC)
    result = cli("tune", "one.yaml", "--dtype", "f16", "--tuning", "t.json", "--json")
    [case] = json.loads(result.stdout)["cases"]
    assert case["status"] == "ok" and case["fused"]["before_us"] > 0
    assert case["fused"]["tried"] >= 2 and not case["fused"]["rejected"]
