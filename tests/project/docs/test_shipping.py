"""The examples of docs/shipping.md that need no browser. test_browser.py runs the others."""

import json
import math
import re
import shlex
from pathlib import Path

import numpy as np

from tests.helpers.harness import ROOT, fresh_process

PAGE = (ROOT / "docs" / "shipping.md").read_text("utf-8")


def example(language):
    [text] = re.findall(f"(?s)```{language}\n(.*?)```", PAGE)
    return text


def build_the_example(cli):
    Path("scaled_gelu.yaml").write_text(example("yaml"))
    cli(*shlex.split(example("sh"))[1:])


def test_the_wgpu_example_runs_a_manifest_without_wgslfuse(cli, tmp_path):
    build_the_example(cli)
    folder = tmp_path / "kernels/web/scaled_gelu/batch-f16"
    script = example("python") + (
        "import sys\n"
        "assert 'wgslfuse' not in sys.modules\n"
        "x = np.arange(1200).reshape(300, 4) / 100\n"
        "print(run(sys.argv[1], {'x': x, 'bias': -1}, rows=300, gain=3)['out'].tolist())\n"
        f"print(evaluate([{example('json')}] * 2, {{'rows': 257}}))"
    )
    done = fresh_process("-c", script, folder, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    printed, dynamic, rule = done.stdout.splitlines()
    assert printed.count("0.841") == 4  # gelu(1)
    shifted = np.arange(1200).reshape(300, 4) / 100 - 1
    expected = 1.5 * shifted * (1 + np.vectorize(math.erf)(shifted / math.sqrt(2)))
    np.testing.assert_allclose(json.loads(dynamic), expected, rtol=2e-3, atol=2e-3)
    assert rule == "[2, 2]"
