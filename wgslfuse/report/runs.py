"""All that `bench` shows of a run: on the console, and on GitHub."""

from collections.abc import Iterable

from rich.console import Console

from wgslfuse.bench.results.outcomes import Results
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.gate.verdicts import GateResult
from wgslfuse.report.gate import gate_sheet
from wgslfuse.report.github import annotations, append_summary
from wgslfuse.report.results import bench_sheets, print_bench, print_heading
from wgslfuse.report.sheets import print_sheet
from wgslfuse.support import settings


def show_run(
    console: Console, results: Results, gate: GateResult | None, specs: Iterable[Spec]
) -> None:
    (print_bench if results.timer else print_heading)(console, results)
    if gate:
        console.print()
        print_sheet(console, gate_sheet(gate))
    if summary := settings.github_summary():
        for sheet in [gate_sheet(gate)] if gate else bench_sheets(results):
            append_summary(summary, sheet)
        for line in annotations(results, gate, {spec.name: spec for spec in specs}) if gate else ():
            console.out(line)
