"""The tables of `bench` and `check`."""

import warnings
from collections import Counter

from rich.console import Console
from rich.table import Table
from rich.text import Text

from wgslfuse.bench.results.outcomes import CaseResult, Results, ShaderResult
from wgslfuse.bench.timing.sampling import Measurement, times_the_floor
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.outcome import with_shaders
from wgslfuse.report.sheets import Sheet
from wgslfuse.report.style import (
    counted,
    make_table,
    print_reasons,
    show_bytes,
    show_speedup,
    show_time,
    status_text,
    three_figures,
)
from wgslfuse.report.sweeps import best_choices, marked
from wgslfuse.runtime.engines import TENSOR_CORE_ENGINE

_BENCH_COLUMNS = ["fused", "unfused", "speedup", "kernels", "GB/s", "of copy", "floor"]
_CHECK_COLUMNS = ["fused error", "unfused error", "rounding error", "dispatches"]
_SHADER_COLUMNS = ["time", "over fused", "over unfused", "GB/s", "of copy"]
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
        _shader_table(results.cases, results.copy_gbps),
        _arithmetic_table(results.cases),
        _kernel_table(results.cases, results.copy_gbps),
    ):
        if extra.rows:
            console.print()
            console.print(extra)
    if _forgoes_tensor_cores(results):
        hint = f"--engine {TENSOR_CORE_ENGINE} can use tensor cores for these f16 products."
        console.print(f"\n{hint}", soft_wrap=True)
    print_reasons(console, results.cases)
    _warn(results.cases)


def bench_sheets(results: Results) -> list[Sheet]:
    cases, copy_gbps = results.cases, results.copy_gbps
    if not copy_gbps:
        return []
    rows = [[result.name, *map(str, _bench_cells(result, copy_gbps))] for result in cases]
    notes = [f"{r.name} {r.status}: {r.reason}" for r in with_shaders(cases) if r.reason]
    notes += _warnings(cases)
    sheets = [Sheet(str(results.adapter), ["case"], _BENCH_COLUMNS, rows, notes)]
    if shader_rows := [list(map(str, row)) for row in _shader_rows(cases, copy_gbps)]:
        sheets.append(Sheet("Hand-written shaders", ["shader"], _SHADER_COLUMNS, shader_rows))
    return sheets


def print_check(console: Console, results: Results) -> None:
    print_heading(console, results)
    console.print()
    table = make_table(["case", "status"], _CHECK_COLUMNS)
    for result in results.cases:
        plans = result.plans.values()
        errors = [f"{plan.max_error:.1e}" for plan in plans]
        rounding = " vs ".join(f"{plan.rounding_error:.1e}" for plan in plans)
        figures = [*errors, rounding, _dispatches(result)] if len(plans) == 2 else []
        table.add_row(str(result.case), status_text(result), *figures)
    console.print(table)
    table = make_table(["hand-written shader", "status"], ["error"])
    for shader in (shader for result in results.cases for shader in result.shaders.values()):
        error = f"{shader.figures.max_error:.1e}" if shader.figures else ""
        table.add_row(shader.name, status_text(shader), error)
    if table.rows:
        console.print()
        console.print(table)
    print_reasons(console, results.cases)
    _warn(results.cases)


def print_heading(console: Console, results: Results) -> None:
    details = f", target {results.target.name}, f16: {results.target.f16_form}"
    if tuned := sum(plan.tuned_kernels for case in results.cases for plan in case.plans.values()):
        details += f", {counted(tuned, 'kernel')} tuned"
    console.print(Text.assemble((str(results.adapter), "bold"), details), soft_wrap=True)


def _forgoes_tensor_cores(results: Results) -> bool:
    plans = (r.plans.get("fused") for r in results.cases if r.case.dtype is DType.F16)
    has_tiles = any(plan and plan.measured and plan.tile_flops for plan in plans)
    adapter = results.adapter
    return has_tiles and not adapter.is_software and adapter.engine.name != TENSOR_CORE_ENGINE


def _warn(cases: list[CaseResult]) -> None:
    for warning in _warnings(cases):
        warnings.warn(warning, stacklevel=2)


def _warnings(cases: list[CaseResult]) -> list[str]:
    return [f"{result.name}: {warning}" for result in cases for warning in result.warnings]


def _bench_cells(result: CaseResult, copy_gbps: float) -> list[str | Text]:
    if result.speedup is None:
        return [status_text(result)]
    fused, unfused = (plan.measured for plan in result.plans.values())
    assert fused and unfused
    rates = *_rates(fused, copy_gbps), _vs_floor(fused, result, copy_gbps)
    return [_time(fused), _time(unfused), _speedup(fused, unfused), _dispatches(result), *rates]


def _shader_table(cases: list[CaseResult], copy_gbps: float) -> Table:
    table = make_table(["hand-written shader"], _SHADER_COLUMNS)
    for row in _shader_rows(cases, copy_gbps):
        table.add_row(*row)
    return table


def _shader_rows(cases: list[CaseResult], copy_gbps: float) -> list[list[str | Text]]:
    times = {
        (result.name, name): shader.figures.measured.timing.median_us
        for result in cases
        for name, shader in result.shaders.items()
        if shader.figures and shader.figures.measured
    }
    best = best_choices(times)
    return [
        [marked(shader.name, best), *_shader_cells(shader, result, copy_gbps)]
        for result in cases
        for shader in result.shaders.values()
    ]


def _shader_cells(shader: ShaderResult, result: CaseResult, copy_gbps: float) -> list[str | Text]:
    if not (shader.figures and (measured := shader.figures.measured)):
        return [status_text(shader)]
    rivals = [plan.measured for plan in result.plans.values() if plan.measured]
    return [_time(measured), *(_speedup(measured, r) for r in rivals), *_rates(measured, copy_gbps)]


def _speedup(measured: Measurement, rival: Measurement) -> Text:
    ratio = rival.timing.median_us / measured.timing.median_us
    return Text(show_speedup(ratio), "bold green" if ratio >= 1 else "yellow")


def _arithmetic_table(cases: list[CaseResult]) -> Table:
    table = make_table(["case with tiles"], ["GFLOP/s"])
    for result in cases:
        shaders = {shader.name: shader.figures for shader in result.shaders.values()}
        for name, plan in {result.name: result.plans.get("fused"), **shaders}.items():
            if plan and plan.measured and plan.tile_flops:
                rate = plan.tile_flops / plan.measured.timing.median_us / 1e3
                table.add_row(name, three_figures(rate))
    return table


def _kernel_table(cases: list[CaseResult], copy_gbps: float) -> Table:
    """Dispatches that run one shader share a row. Their share is of all the times alone."""
    figures = ["count", "time", "share", "moves", "GB/s", "of copy"]
    table = make_table(["case", "plan", "kernel"], figures)
    for result in cases:
        case = str(result.case)
        for name, plan in result.plans.items():
            total = sum(kernel.timing.median_us for _, kernel in plan.kernels)
            for (file, kernel), count in Counter(plan.kernels).items():
                share = f"{count * kernel.timing.median_us / total:.0%}"
                cells = f"{count:,}", _time(kernel), share, show_bytes(kernel.bytes)
                stem = file.removesuffix(".wgsl")
                table.add_row(case, name, stem, *cells, *_rates(kernel, copy_gbps))
                case = name = ""
    return table


def _time(measured: Measurement) -> Text:
    spread = measured.timing.spread
    shown = f"±{spread:.1%}" if spread < 0.0995 else f"±{spread:.0%}"
    return Text.assemble(show_time(measured.timing.median_us), (f" {shown:>5}", "dim"))


def _rates(measured: Measurement, copy_gbps: float) -> tuple[str, str]:
    return three_figures(measured.gbps), f"{measured.gbps / copy_gbps:.0%}"


def _vs_floor(measured: Measurement, result: CaseResult, copy_gbps: float) -> str:
    assert result.floor_bytes
    return show_speedup(times_the_floor(measured.timing.median_us, result.floor_bytes, copy_gbps))


def _dispatches(result: CaseResult) -> str:
    return " vs ".join(str(plan.dispatches) for plan in result.plans.values())
