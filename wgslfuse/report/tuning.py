"""The table of `tune`."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from wgslfuse.bench.tuner import TunedCase, TunedPlan
from wgslfuse.report.style import counted, make_table, print_reasons, show_time, status_text


def print_tuning(console: Console, cases: Sequence[TunedCase]) -> None:
    table = make_table(["case", "plan"], ["tried", "before", "after", "speedup"])
    for result in cases:
        label = str(result.case)
        for name, plan in result.plans.items():
            table.add_row(label, name, *_figures(plan))
            label = ""
        if result.status != "ok":
            table.add_row(label, status_text(result))
    console.print(table)
    plans = [(result.case, *entry) for result in cases for entry in result.plans.items()]
    for case, name, plan in plans:
        for file, changes in plan.changes.items():
            settings = ", ".join(f"{key}={str(value).lower()}" for key, value in changes.items())
            console.print(f"{case}, {name} {file}: {settings}", style="dim", soft_wrap=True)
        for reason in plan.rejected:
            console.print(f"{case}, {name}: rejected {reason}", style="yellow", soft_wrap=True)
    print_reasons(console, cases)
    if untried := sum(plan.untried for *_, plan in plans):
        console.print(f"The budget left {counted(untried, 'candidate')} untried: raise --budget.")


def _figures(plan: TunedPlan) -> list[str | Text]:
    speedup = Text("default", "dim")
    if plan.changes:
        speedup = Text(f"{plan.before_us / plan.after_us:.2f}x", "bold green")
    return [str(plan.tried), show_time(plan.before_us), show_time(plan.after_us), speedup]
