"""The GitHub action's script, on a scratch repository."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.helpers.harness import ROOT
from wgslfuse.bench.results.reading import read_run

ACTION = ROOT / ".github" / "actions" / "bench-gate"
SPEC = "inputs: {x: [64, 64], y: [64, 64]}\nops: [%s]\n"


@pytest.fixture
def repository(tmp_path):
    """Commits a spec, and gives that commit."""
    root = tmp_path / "a repo"
    (root / "my specs").mkdir(parents=True)

    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=root, text=True).strip()

    def commit(step):
        if step:
            (root / "my specs" / "one.yaml").write_text(SPEC % step)
        git("add", "--all")
        git("commit", "--quiet", "--allow-empty", "--message", "A change")
        return git("rev-parse", "HEAD")

    git("init", "--quiet")
    return commit


@pytest.fixture
def action(tmp_path):
    def run(base):
        environment = {
            "GATE_BASE": base,
            "GATE_SPECS": "my specs",
            "GATE_OPTIONS": "--dtype f32 --budget 0",
            "GATE_STRICT": "true",
            "GATE_OUT": str(tmp_path / "out"),
            "GATE_COMMAND": str(Path(sys.executable).with_name("wgslfuse")),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
            "GITHUB_WORKSPACE": str(tmp_path / "a repo"),
        }
        command, root = ["bash", ACTION / "gate.sh"], tmp_path / "a repo"
        return subprocess.run(
            command, cwd=root, env=os.environ | environment, capture_output=True, text=True
        )

    return run


def test_gates_the_head_on_the_base_and_reports_even_so(repository, action, tmp_path):
    base, head = repository("relu"), repository("relu(x + y)")
    done = action(base)
    assert done.returncode == 3, done.stderr
    assert "::error file=my specs/one.yaml," in done.stdout
    assert (tmp_path / "summary.md").read_text().count("###") == 1
    runs = [read_run(path) for path in sorted((tmp_path / "out").glob("*.json"))]
    assert [(run.commit, run.document.dirty) for run in runs] == [(base, False), (head, False)]
    assert "History" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_change_that_adds_the_first_spec_passes(repository, action):
    base, _ = repository(None), repository("relu")
    done = action(base)
    assert done.returncode == 0 and "nothing to race yet" in done.stdout


def test_a_base_that_was_not_fetched_says_how_to_get_it(repository, action):
    repository("relu")
    done = action("0" * 40)
    assert done.returncode == 2 and "fetch-depth: 0" in done.stderr


def test_every_input_reaches_the_script_as_data():
    definition = yaml.safe_load((ACTION / "action.yml").read_text())
    step, script = definition["runs"]["steps"][0], (ACTION / "gate.sh").read_text()
    assert "${{" not in step["run"]
    assert all(f"inputs.{name} " in str(step["env"]) for name in definition["inputs"])
    assert all(name in script for name in step["env"])
