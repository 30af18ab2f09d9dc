"""Measures the gate: how often it cries wolf, and how often it catches a true slowdown.

Each trial edits the plan in a saved baseline, then runs the real command against it.
"""

import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import click

from wgslfuse.report.style import make_console, make_table

Document = dict[str, Any]

SPECS = Path(__file__).parent.parent / "specs"
NAMES = ["bias_gelu", "masked_softmax", "chain8", "add_layer_norm", "matvec_relu"]
SLOWDOWN = 0.2


def rename(baseline: Document) -> None:
    """Other text, at the same cost."""
    for key, source in baseline["shaders"].items():
        baseline["shaders"][key] = re.sub(r"\bv(\d+)", r"value\1", source)


def lighten(baseline: Document) -> None:
    """With fewer workgroups in the baseline, today's plan does up to 20% more work than it."""
    for dispatch in baseline["cases"][0]["plan"]["dispatches"]:
        dispatch["workgroups"][0] = math.ceil(dispatch["workgroups"][0] / (1 + SLOWDOWN))


def bench(name: str, *options: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "wgslfuse", "bench", SPECS / f"{name}.yaml", *options]
    command += ["--size", "small", "--dtype", "f32", "--json"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3):
        raise click.ClickException(done.stderr)
    return done


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def trial(name: str, saved: str, edit: Callable[[Document], None]) -> Document:
    baseline = json.loads(saved)
    edit(baseline)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "baseline.json"
        path.write_text(json.dumps(baseline))
        started = time.perf_counter()
        [finding] = json.loads(bench(name, "--against", path).stdout)["gate"]["cases"]
    if not finding["ratios"]:
        raise click.ClickException(f"{name} was never raced: it is {finding['verdict']}")
    return {**finding, "seconds": time.perf_counter() - started}


@click.command(help=__doc__)
@click.option("--same", default=50, show_default=True, help="Runs on shaders of the same cost.")
@click.option("--slower", default=20, show_default=True, help="Runs on a true slowdown.")
def main(same: int, slower: int) -> None:
    baselines = {name: bench(name).stdout for name in NAMES}
    table = make_table(["change", "busy cores", "verdicts"], ["measured", "processes", "seconds"])
    for label, edit, runs in (("same cost", rename, same), ("20% more work", lighten, slower)):
        for busy, count in enumerate((runs - runs // 2, runs // 2)):
            found = []
            with busy_cores(busy):
                for name in islice(cycle(NAMES), count):
                    found.append(trial(name, baselines[name], edit))
                    click.echo(f"{label}, {busy} busy: {json.dumps(found[-1])}", err=True)
            if found:
                table.add_row(label, str(busy), *_summary(found))
    console, adapter = make_console(), json.loads(baselines[NAMES[0]])["adapter"]
    console.print(f"{adapter['device']} on {adapter['backend']}. The figures are medians.\n")
    console.print(table)


def _summary(found: list[Document]) -> list[str]:
    verdicts = Counter(finding["verdict"] for finding in found)
    return [
        ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()),
        f"{statistics.median(finding['ratio'] for finding in found) - 1:+.1%}",
        f"{statistics.median(len(finding['ratios']) for finding in found):g}",
        f"{statistics.median(finding['seconds'] for finding in found):.0f}",
    ]


if __name__ == "__main__":
    main()
