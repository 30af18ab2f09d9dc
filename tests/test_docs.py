"""The specs and the Python in the manual really run."""

import re

import pytest
from support import ROOT

from wgslfuse.frontend.discovery import load_specs
from wgslfuse.frontend.reader import parse_spec


def examples(language):
    return [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
        for number, text in enumerate(
            re.findall(f"(?s)```{language}\n(.*?)```", page.read_text("utf-8"))
        )
    ]


@pytest.mark.parametrize("text", examples("yaml"))
def test_specs(f32, text):
    assert len(f32.check(parse_spec(text)).plan.dispatches) == 1


@pytest.mark.parametrize("text", examples("python"))
def test_python(text, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(text, {})
    assert "0.84" in capsys.readouterr().out  # gelu(1)


def test_the_benchmark_sweeps_load():
    assert len(load_specs([ROOT / "benchmarks"])) == 5
