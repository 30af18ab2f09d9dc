"""Every example in the manual really runs."""

import importlib
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from click.testing import CliRunner

from tests.helpers.harness import ROOT
from tests.helpers.onnx_models import model_of, seeded
from wgslfuse.cli import main
from wgslfuse.frontend.yaml.discovery import load_specs
from wgslfuse.frontend.yaml.reader import parse_spec

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
RUN_ELSEWHERE = {
    "architecture.md": "project/docs/test_architecture.py",
    "extending.md": "graph/test_elementwise.py",
    "handwritten.md": "handwritten/test_commands.py",
    "install.md": "project/docs/test_install.py",
    "models.md": "project/docs/test_models_page.py",
    "python.md": "project/docs/test_python.py",
    "shipping.md": "project/docs/test_shipping.py",
}
RUN_BY_CI = ("make test", "pip install")

# The commands are run as printed, but on this in place of each real spec, and with short budgets.
STAND_IN = """
inputs: {x: [rows, cols], bias: [cols]}
sizes: {%s}
ops: [x + bias]
"""
STAND_INS = {
    "specs/bias_gelu.yaml": ["small", "large"],
    "specs/add_rms_norm.yaml": ["large"],
    "specs/matmul_gelu.yaml": ["large"],
    "benchmarks/linear_rows.yaml": ["1", "4", "16"],
    "benchmarks/ops/q4_rows.yaml": ["one"],
    "benchmarks/ops/q8_row.yaml": ["default"],
    "examples/models/minilm.yaml": ["query"],
    "examples/models/resnet18.yaml": ["one"],
}
DECODER_STAND_IN = """
inputs: {ids: {shape: [t], dtype: i32}}
weights: {table: [8, 8]}
dynamic: {t: [1, 256], past: [0, 511]}
sizes: {decode: {t: 1, past: 256}}
ops: ["next = argmax(table[ids][-1] + past)"]
"""
BRIEFLY = {"budget": 0, "calls": 5, "same": 1, "slower": 0, "layers": 1, "steps": 2, "repeats": 1}
BRIEFLY |= {"cases": 3, "mib": 0.01, "tokens": 2}


def blocks(page, language):
    return re.findall(f"(?ms)^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"))


def pages_with(language):
    return [page for page in PAGES if page not in RUN_ELSEWHERE and blocks(page, language)]


def commands_in(block):
    for line in block.splitlines():
        if line.startswith("make bench"):
            recipe = subprocess.check_output(["make", "-sn", "bench"], cwd=ROOT, text=True)
            yield from map(shlex.split, re.findall(r"(?m)^\.venv/bin/(wgslfuse .*)", recipe))
        elif not line.startswith(RUN_BY_CI):
            words = shlex.split(line, comments=True)
            yield [str(w) for word in words for w in (Path().glob(word) if "*" in word else [word])]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WGSLFUSE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr("gate.SPECS", tmp_path / "specs")
    monkeypatch.setattr("gate.NAMES", ["bias_gelu"])
    monkeypatch.setattr("peers._PATHS", (tmp_path / "specs",))
    monkeypatch.setattr("peers._RACE_SECONDS", 0)
    for name, labels in STAND_INS.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        sizes = ", ".join(f"{label}: {{rows: 2, cols: 8}}" for label in labels)
        Path(name).write_text(STAND_IN % sizes)
    Path("examples/models/smollm2.yaml").write_text(DECODER_STAND_IN)
    graph = "(float[batch, 8] x) => (float[batch, 8] y) { y = MatMul(x, w) }"
    onnx.save(model_of(graph, w=seeded(8, 8)), "model.onnx")
    np.save("x.npy", np.ones((2, 8)))
    np.save("bias.npy", np.ones(8))


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, marks=[pytest.mark.dawn] * (p == "engines.md")) for p in pages_with("sh")],
)
@pytest.mark.slow
def test_commands(project, page):
    for program, *arguments in (c for block in blocks(page, "sh") for c in commands_in(block)):
        command = main
        if program != "wgslfuse":
            command = importlib.import_module(Path(arguments.pop(0)).stem).main
        arguments = arguments[: arguments.index(">")] if ">" in arguments else arguments
        defaults = {**BRIEFLY, "bench": BRIEFLY}
        result = CliRunner().invoke(
            command, arguments, catch_exceptions=False, default_map=defaults
        )
        assert result.exit_code == 0 and result.stdout, (arguments, result.output)


@pytest.mark.parametrize("page", pages_with("yaml"))
@pytest.mark.slow
def test_yaml(f32, page):
    action = yaml.safe_load((ROOT / ".github/actions/bench-gate/action.yml").read_text())
    for text in blocks(page, "yaml"):
        if jobs := yaml.safe_load(text).get("jobs"):  # test_action.py runs the action itself.
            assert jobs["gate"]["steps"][-1]["with"].keys() <= action["inputs"].keys()
        else:
            program = f32.check(parse_spec(text))
            merges = [cut for cut in program.fusion.cuts.values() if cut.code == "split-keys"]
            assert len(program.plan.dispatches) == 1 + len(merges)


@pytest.mark.parametrize("page", PAGES)
def test_no_example_is_of_a_kind_that_nothing_runs(page):
    if page in RUN_ELSEWHERE:
        assert page in (ROOT / "tests" / RUN_ELSEWHERE[page]).read_text("utf-8")
    else:
        fences = re.findall(r"(?m)^```(\w*)", PAGES[page].read_text("utf-8"))
        assert set(fences[::2]) <= {"sh", "yaml", "text"}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = PAGES[page].read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", text):
        target = PAGES[page].parent / (path or page)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_benchmark_specs_load():
    assert len(load_specs([ROOT / "benchmarks"])) == 29
