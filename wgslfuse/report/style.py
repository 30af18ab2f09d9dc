"""The console, and the look that every table shares."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypeVar

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Column, Table
from rich.text import Text

from wgslfuse.plan.outcome import Outcome, with_shaders
from wgslfuse.support import settings
from wgslfuse.support.progress import reporting_to

T = TypeVar("T")

WIDTH = 100

STATUS_STYLES = {
    **dict.fromkeys(("ok", "no slower", "faster"), "green"),
    **dict.fromkeys(("skipped", "newly skipped", "inconclusive", "no baseline"), "yellow"),
    **dict.fromkeys(("wrong", "error", "regression"), "bold red"),
}


def make_console(*, stderr: bool = False) -> Console:
    """With markup off, so that a user's text is never read as styles."""
    stream = sys.stderr if stderr else sys.stdout
    plain = settings.plain_output() or not stream.isatty()
    return Console(
        stderr=stderr,
        width=None if stream.isatty() else WIDTH,
        color_system=None if plain else "auto",
        force_terminal=False if plain else None,
        markup=False,
        emoji=False,
        highlight=False,
    )


def make_table(left: Sequence[str], right: Sequence[str] = ()) -> Table:
    """A table of text columns, which fold when they must, and then columns of figures."""

    def column(header: str, justify: Literal["left", "right"]) -> Column:
        return Column(header, justify=justify, overflow="fold", no_wrap=justify == "right")

    return Table(
        *(column(header, "left") for header in left),
        *(column(header, "right") for header in right),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )


def with_progress(items: Sequence[T], labels: Iterable[object]) -> Iterator[T]:
    """`items`, under a progress bar on stderr if that is a terminal."""
    console = make_console(stderr=True)
    text = TextColumn("{task.description}  {task.fields[detail]}", markup=False)
    with Progress(
        BarColumn(),
        MofNCompleteColumn(),
        text,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("", total=len(items), detail="")
        for item, label in zip(items, labels, strict=True):
            bar.update(task, description=str(label), detail="")
            with reporting_to(lambda detail: bar.update(task, detail=detail)):
                yield item
            bar.advance(task)


def status_text(outcome: Outcome) -> Text:
    return Text(outcome.status, STATUS_STYLES[outcome.status])


def print_reasons(console: Console, outcomes: Sequence[Outcome]) -> None:
    for outcome in with_shaders(outcomes):
        if outcome.reason:
            line = Text.assemble(f"{outcome.name} ", status_text(outcome), f": {outcome.reason}")
            console.print(line, soft_wrap=True)
        if outcome.location:
            console.print(outcome.location.excerpt(), soft_wrap=True)


def show_time(microseconds: float) -> str:
    return _scaled(microseconds, ("µs", "ms", "s"), 1000)


def show_speedup(ratio: float) -> str:
    """A plain shader can be a hundred times slower than a tuned one."""
    return f"{ratio:.{2 if ratio >= 0.0995 else 3}f}x"


def show_bytes(count: int) -> str:
    return f"{count} B" if count < 1024 else _scaled(count / 1024, ("KiB", "MiB", "GiB"), 1024)


def three_figures(value: float) -> str:
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _scaled(value: float, units: Sequence[str], step: int) -> str:
    for unit in units[:-1]:
        if value < step - 0.5:
            return f"{three_figures(value)} {unit}"
        value /= step
    return f"{three_figures(value)} {units[-1]}"
