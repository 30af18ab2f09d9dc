"""`init`. project/docs/test_install.py compiles and checks its spec."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

import wgslfuse
from wgslfuse.support.errors import InputError


def files():
    return {path.as_posix() for path in Path().rglob("*") if path.is_file()}


def next_steps(result):
    return [shlex.split(line, comments=True) for line in result.stdout.splitlines()[1:]]


def test_commands_with_no_path_take_the_starter(cli):
    steps = next_steps(cli("init"))
    assert steps == [["wgslfuse", command] for command in ("build", "check", "bench")]
    cases = json.loads(cli("build", "--no-compile", "--json").stdout)["cases"]
    assert [(case["spec"], case["status"]) for case in cases] == [("starter", "ok")] * 4


def test_the_keys_that_are_commented_out_work(cli):
    cli("init")
    file = Path("specs/starter.yaml")
    file.write_text(re.sub(r"(?m)^# (\w+: \[)", r"\1", file.read_text()))
    cli("build", "--target", "web", "--no-compile", "-k", "small/f32")
    manifest = json.loads(Path("kernels/web/starter/small-f32/manifest.json").read_text())
    buffers = {buffer["role"]: buffer for buffer in manifest["buffers"]}
    assert buffers["output"]["name"] == "h"
    assert [field["name"] for field in buffers["uniform"]["fields"]] == ["rows"]


@pytest.mark.parametrize(
    ("path", "written"),
    [
        ("a/b/gelu.yaml", "a/b/gelu.yaml"),
        ("größe.YML", "größe.YML"),
        ("it's $HOME #1.yaml", "it's $HOME #1.yaml"),
        ("-x.yaml", "-x.yaml"),
        ("models", "models/starter.yaml"),
        ("v1.2/", "v1.2/starter.yaml"),
        (".", "starter.yaml"),
    ],
)
def test_a_path_is_a_file_or_a_folder_and_is_quoted_in_the_next_steps(cli, path, written):
    _, _, argument = next_steps(cli("init", "--", path))[0]
    assert files() == {written}
    assert Path(argument) == Path(written) and not argument.startswith("-")
    assert wgslfuse.load(argument).name == Path(written).stem


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("mine.yaml", "mine.yaml exists already"),
        ("link.yaml", "link.yaml exists already"),
        ("mine.yaml/new.yaml", "mine.yaml: it is not a folder"),
        ("mine.yaml/a/new.yaml", "Not a directory"),
        ("new.json", "ends in .yaml or .yml"),
        ("a/b:c.yaml", "'b:c' cannot be one"),
    ],
)
def test_a_refusal_changes_nothing(cli, path, message):
    Path("mine.yaml").write_text("mine")
    Path("link.yaml").symlink_to("absent")
    assert message in cli("init", path, code=2).stderr
    assert {path.name for path in Path().iterdir()} == {"mine.yaml", "link.yaml"}
    assert Path("mine.yaml").read_text() == "mine"


def test_a_failed_write_leaves_no_file_in_the_way(cli, monkeypatch):
    def fail(*_):
        raise InputError("the disk is full")

    monkeypatch.setattr(sys.modules["wgslfuse.cli.init"], "write_text", fail)
    assert "the disk is full" in cli("init", code=2).stderr
    assert not files()
