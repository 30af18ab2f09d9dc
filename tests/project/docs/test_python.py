"""The examples of the Python manual run in order, and print what their comments say."""

import re

import wgslfuse
from tests.helpers.harness import ROOT

PAGE = (ROOT / "docs" / "python.md").read_text("utf-8")


def test_the_examples(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    code, names = "\n".join(re.findall(r"(?s)```python\n(.*?)```", PAGE)), {}
    exec(code, names)
    assert capsys.readouterr().out.splitlines() == re.findall(r"(?m)^print.*  # (.*)$", code)
    assert re.findall(r"(?s)```yaml\n(.*?)```", PAGE) == [names["text"]]


def test_every_public_name_exists_and_is_in_the_manual():
    for name in wgslfuse.__all__:
        assert getattr(wgslfuse, name).__doc__
        assert f"`{name}`" in PAGE
