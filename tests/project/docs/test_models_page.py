"""docs/models.md, followed from its checkpoint to its page."""

import re
import shlex
from pathlib import Path

import pytest

from tests.helpers.chromium import open_page
from tests.helpers.harness import ROOT

PAGE = (ROOT / "docs" / "models.md").read_text("utf-8")
SHOWN = """
    const output = document.querySelector("output");
    while (!output.value) await new Promise((resolve) => setTimeout(resolve, 10));
    return [output.value.split(" ").map(Number), document.querySelector("progress").value];
"""


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.browser
def test_the_page_shows_what_pytorch_computes(cli, tmp_path, capsys):
    saving, spec, commands, running, html = re.findall(r"(?ms)^```\w+\n(.*?)^```", PAGE)
    exec(saving, names := {})
    Path("net.yaml").write_text(spec)
    for line in commands.splitlines():
        cli(*shlex.split(line)[1:])
    exec(running, names)
    assert capsys.readouterr().out == "True\n"
    Path("net.html").write_text(html)
    with open_page(tmp_path) as page:
        page.open("net.html")
        shown, progress = page.run(SHOWN)
    assert shown == pytest.approx(names["net"](names["x"])[0].tolist(), abs=1e-4)
    assert progress == 1
