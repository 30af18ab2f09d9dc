"""What a release wrote still opens, and what it offered is still there.

The release itself made each file in its fixture folder, so they are never edited:

    wgslfuse build --target web --no-compile --unfused -k f32
    wgslfuse bench --target web --budget 0 --save results.json
    wgslfuse tune --dtype f32 --tuning tuning.json
    python tests/helpers/public_surface.py > surface.txt
"""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft7Validator

from tests.helpers import public_surface
from tests.helpers.harness import ROOT
from wgslfuse.bench.results.reading import read_run
from wgslfuse.plan.tuning import Winner, load_tuning, save_winners
from wgslfuse.runtime.executor import run_plan
from wgslfuse.support.stored_json import as_json_text

RELEASE = ROOT / "tests" / "fixtures" / "release-0.1.0"
CASES = ["layers/small/f32", "step/256x256/f32", "step/256x256/f16"]


@pytest.fixture(autouse=True)
def released_project(cli, tmp_path):
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)


def read(path):
    return json.loads(Path(path).read_text("utf-8"))


def name_of(case):
    return f"{case['spec']}/{case['size']}/{case['dtype']}"


def test_public_names_arguments_and_flags_are_all_there():
    released = Path("surface.txt").read_text().splitlines()
    assert "wgslfuse bench --against takes a value" in released
    assert set(released) - set(public_surface.facts()) == set()


@pytest.mark.parametrize(
    ("kind", "pattern", "count"),
    [
        ("manifest", "kernels/web/*/*/manifest.json", 2),
        ("results", "results.json", 1),
        ("tuning", "tuning.json", 1),
    ],
)
def test_files_match_the_schemas(cli, kind, pattern, count):
    validator = Draft7Validator(json.loads(cli("schema", kind).stdout))
    errors = [list(validator.iter_errors(read(path))) for path in Path().glob(pattern)]
    assert errors == [[]] * count


def test_results_are_read_whole():
    document = read_run(Path("results.json")).document
    assert json.loads(as_json_text(document)) == read("results.json")


def test_report_gives_every_saved_figure(cli):
    printed = cli("report", "results.json", "--format", "csv", "--html", "page.html").stdout
    rows = {name_of(row): row for row in csv.DictReader(printed.splitlines())}
    assert rows.keys() == set(CASES)
    for case in read("results.json")["cases"]:
        row = rows[name_of(case)]
        assert row["description"] == case["description"]
        assert float(row["fused_us"]) == case["fused"]["median_us"]
        assert float(row["unfused_us"]) == case["unfused"]["median_us"]
        assert int(row["bytes"]) == case["fused"]["bytes"]
    for text in (cli("report", "results.json").stdout, Path("page.html").read_text("utf-8")):
        assert all(name in text for name in CASES)


def test_the_gate_pairs_every_case_with_its_saved_plan(cli):
    table = cli("bench", "--against", "results.json", "--target", "web", "--budget", "0").stdout
    # With no time for a race, a plan whose code has changed since is inconclusive.
    paired = re.findall(r"(?m)^(\S+) .*\b(?:unchanged|inconclusive)\b", table)
    assert set(paired) >= set(CASES), table


def test_a_saved_plan_still_runs(device):
    plan = read_run(Path("results.json")).cases["layers/small/f32"].plan
    shapes = {"x": 256, "first": (64, 256), "second": (64, 64)}
    random = np.random.default_rng(0)
    inputs = {name: random.integers(-3, 4, shape).astype("f4") for name, shape in shapes.items()}
    expected = inputs["second"] @ (inputs["first"] @ inputs["x"])
    np.testing.assert_array_equal(run_plan(device, plan, inputs, poison=True)["out"], expected)


def test_a_rebuild_replaces_the_old_files_and_no_others(cli):
    folder = Path("kernels/web/step/256x256-f32")
    (folder / "mine.wgsl").write_text("// Mine.")
    build = "build", "--target", "web", "--no-compile"
    cli(*build)
    cli(*build, "--check")
    (dispatch,) = read(folder / "manifest.json")["dispatches"]
    assert {path.name for path in folder.iterdir()} == {
        "manifest.json",
        "mine.wgsl",
        dispatch["file"],
    }


def test_tuning_is_read_whole_and_survives_another_adapters():
    ((adapter, entries),) = read("tuning.json")["adapters"].items()
    save_winners(Path("tuning.json"), "another on Metal", {})
    winners = load_tuning(Path("tuning.json"), adapter).winners
    assert len(winners) == 2 and winners == {key: Winner(**e) for key, e in entries.items()}


@pytest.mark.parametrize("plan", [[], ["--unfused"]])
def test_a_winner_still_finds_its_kernel(cli, device, plan):
    document = read("tuning.json")
    (entries,) = document["adapters"].values()
    moved = {**document, "adapters": {str(device.adapter): entries}}
    Path("tuning.json").write_text(json.dumps(moved))
    result = cli("explain", "specs/layers.yaml", "--tuning", "tuning.json", "--json", *plan)
    default = cli("explain", "specs/layers.yaml", "--no-tuning", "--json", *plan)
    # A winner is used only while its settings give the code that won. After that, users are told.
    is_stale = "the entry for layers/small/f32, 1_matvec.wgsl is stale" in result.stderr
    assert is_stale == (result.stdout == default.stdout)
