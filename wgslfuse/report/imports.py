"""How an imported model agrees with ONNX Runtime."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from wgslfuse.report.style import STATUS_STYLES, make_table, print_reasons

if TYPE_CHECKING:
    from wgslfuse.bench.check.onnx_runtime import Agreement


def print_agreements(console: Console, results: Sequence[Agreement]) -> None:
    table = make_table(["case", "dims", "status"], ["max_error", "cosine"])
    for result in results:
        table.add_row(
            str(result.case),
            ", ".join(f"{name}={value}" for name, value in result.case.dims.items()),
            Text(result.status, STATUS_STYLES[result.status]),
            "" if result.max_error is None else f"{result.max_error:.1e}",
            "" if result.cosine is None else f"{result.cosine:.6f}",
        )
    console.print("Against ONNX Runtime on the CPU, on seeded inputs:\n")
    console.print(table)
    print_reasons(console, results)
