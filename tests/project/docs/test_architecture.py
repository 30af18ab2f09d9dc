"""The worked example of docs/architecture.md is what the compiler does."""

import re
import shlex
from pathlib import Path

import pytest

from tests.helpers.harness import ROOT, program_of
from wgslfuse.compiler.pipeline import FUSION_PASSES
from wgslfuse.frontend.yaml.reader import parse_spec

pytestmark = pytest.mark.no_device

PAGE = (ROOT / "docs" / "architecture.md").read_text("utf-8")


def blocks(language):
    return re.findall(f"(?ms)^```{language}\n(.*?)^```", PAGE)


def test_the_command_prints_the_reason_and_the_code(cli):
    Path("example.yaml").write_text(*blocks("yaml"))
    printed = cli(*shlex.split(*blocks("sh"))[1:]).stdout
    for shown in (blocks("text")[-1].strip(), *blocks("wgsl")[0].split("\n\n")):
        assert shown in printed


def test_the_groups_hold_the_primitives_that_it_lists():
    groups = program_of(parse_spec(*blocks("yaml")), "f16").fusion.groups
    for group in groups:
        names = [f"`{node.op_name}`" for node in group.nodes if node.op_name != "reshape"]
        assert f"| {', '.join(names)} |" in PAGE


def test_it_has_a_section_for_each_pass():
    passes = [*(run.__name__ for run in FUSION_PASSES), "fence", "allocate", "generate"]
    assert re.findall(r"(?m)^### \d+\. `(\w+)`", PAGE) == passes
