"""The tables of `bench` and `check`."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from wgslfuse.bench.results import CaseResult, Measurement, Results
from wgslfuse.report.sheets import Sheet
from wgslfuse.report.style import (
    counted,
    make_table,
    print_reasons,
    show_bytes,
    show_time,
    status_text,
    three_figures,
)

_BENCH_COLUMNS = ["fused", "unfused", "speedup", "dispatches", "GB/s", "of copy"]
_CLOCKS = {"timestamp": "GPU timestamps", "wall": "the wall clock"}


def print_bench(console: Console, results: Results) -> None:
    assert results.timer and results.copy_gbps
    print_heading(console, results)
    rate = three_figures(results.copy_gbps)
    console.print(f"Timed by {_CLOCKS[results.timer]}. A WGSL copy moves {rate} GB/s.\n")
    table = make_table(["case"], _BENCH_COLUMNS)
    for result in results.cases:
        table.add_row(str(result.case), *_bench_cells(result, results.copy_gbps))
    console.print(table)
    for extra in (
        _arithmetic_table(results.cases),
        _kernel_table(results.cases, results.copy_gbps),
    ):
        if extra.rows:
            console.print()
            console.print(extra)
    print_reasons(console, results.cases)


def bench_sheet(results: Results) -> Sheet:
    assert results.copy_gbps
    rows = [[str(r.case), *map(str, _bench_cells(r, results.copy_gbps))] for r in results.cases]
    notes = [f"{r.case} {r.status}: {r.reason}" for r in results.cases if r.reason]
    return Sheet(str(results.adapter), ["case"], _BENCH_COLUMNS, rows, notes)


def print_check(console: Console, results: Results) -> None:
    print_heading(console, results)
    console.print()
    table = make_table(["case", "status"], ["fused error", "unfused error", "dispatches"])
    for result in results.cases:
        errors = [f"{plan.max_error:.1e}" for plan in result.plans.values()]
        figures = [*errors, _dispatches(result)] if len(errors) == 2 else []
        table.add_row(str(result.case), status_text(result), *figures)
    console.print(table)
    print_reasons(console, results.cases)


def print_heading(console: Console, results: Results) -> None:
    details = f", target {results.target.name}, f16: {results.target.f16_form}"
    if tuned := sum(plan.tuned_kernels for case in results.cases for plan in case.plans.values()):
        details += f", {counted(tuned, 'kernel')} tuned"
    console.print(Text.assemble((str(results.adapter), "bold"), details), soft_wrap=True)


def _bench_cells(result: CaseResult, copy_gbps: float) -> list[str | Text]:
    if result.speedup is None:
        return [status_text(result)]
    fused, unfused = (plan.measured for plan in result.plans.values())
    assert fused and unfused
    speedup = Text(f"{result.speedup:.2f}x", "bold green" if result.speedup >= 1 else "yellow")
    return [_time(fused), _time(unfused), speedup, _dispatches(result), *_rates(fused, copy_gbps)]


def _arithmetic_table(cases: list[CaseResult]) -> Table:
    table = make_table(["case with tiles"], ["fused GFLOP/s"])
    for result in cases:
        if (fused := result.plans.get("fused")) and fused.measured and fused.tile_flops:
            rate = fused.tile_flops / fused.measured.timing.median_us / 1e3
            table.add_row(str(result.case), three_figures(rate))
    return table


def _kernel_table(cases: list[CaseResult], copy_gbps: float) -> Table:
    table = make_table(["case", "plan", "kernel"], ["time", "moves", "GB/s", "of copy"])
    for result in cases:
        case = str(result.case)
        for name, plan in result.plans.items():
            for file, kernel in plan.kernels.items():
                figures = _time(kernel), show_bytes(kernel.bytes), *_rates(kernel, copy_gbps)
                table.add_row(case, name, file.removesuffix(".wgsl"), *figures)
                case = name = ""
    return table


def _time(measured: Measurement) -> Text:
    spread = measured.timing.spread
    shown = f"±{spread:.1%}" if spread < 0.0995 else f"±{spread:.0%}"
    return Text.assemble(show_time(measured.timing.median_us), (f" {shown:>5}", "dim"))


def _rates(measured: Measurement, copy_gbps: float) -> tuple[str, str]:
    return three_figures(measured.gbps), f"{measured.gbps / copy_gbps:.0%}"


def _dispatches(result: CaseResult) -> str:
    return " vs ".join(str(plan.dispatches) for plan in result.plans.values())
