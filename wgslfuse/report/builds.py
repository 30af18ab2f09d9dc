"""The output of `build` and `explain`."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from wgslfuse.builder.building import BuiltCase, BuiltKernel
from wgslfuse.compiler.explanation import KernelExplanation, KernelGroup
from wgslfuse.plan.plan import Plan
from wgslfuse.report.style import (
    counted,
    make_table,
    print_reasons,
    show_bytes,
    show_time,
    status_text,
)
from wgslfuse.runtime.cache_stats import CacheStats


def print_build(console: Console, cases: Sequence[BuiltCase], cache: CacheStats) -> None:
    table = make_table(["case", "status", "kernel"], ["source", "compile"])
    for built in (part for case in cases for part in (case, *case.shaders.values())):
        rows = [(k.file, show_bytes(k.source_bytes), _compile_time(k)) for k in built.kernels]
        table.add_row(built.name, status_text(built), *(rows[0] if rows else ()))
        for row in rows[1:]:
            table.add_row("", "", *row)
    console.print(table)
    print_reasons(console, cases)
    if cache.requests:
        console.print(
            f"\nPipeline cache: {counted(cache.requests, 'request')}, {cache.hits:,} hit "
            f"({cache.hit_rate:.0%}), {cache.misses:,} missed, {cache.evictions:,} evicted; "
            f"holds {show_bytes(cache.source_bytes)} of source.\n"
            f"Compiled in {show_time(cache.compile_ms * 1e3)}, "
            f"{show_time(cache.mean_compile_ms * 1e3)} a kernel."
        )


def print_costs(console: Console, plan: Plan, other: Plan | None, fused: bool) -> None:
    other_name = "unfused" if fused else "fused"
    summary = f": {_cost(plan)} ({other_name}: {_cost(other) if other else 'too large'})"
    console.print(Text.assemble((str(plan.case), "bold"), summary), soft_wrap=True)


def print_summary(console: Console, groups: Sequence[KernelGroup]) -> None:
    table = make_table(["kernel"], ["count", "each moves", "share of the time, estimated"])
    for group in groups:
        kernel = group.kernel
        figures = f"{group.count:,}", show_bytes(kernel.bytes), f"{group.time_share:.1%}"
        table.add_row(kernel.file.removesuffix(".wgsl"), *figures)
    console.print()
    console.print(table)
    console.print()


def print_explanation(console: Console, kernels: Sequence[KernelExplanation]) -> None:
    for kernel in kernels:
        grid = " x ".join(f"{count:,}" for count in kernel.workgroups if count > 1) or "1"
        table = make_table(["", ""])
        table.show_header, table.box = False, None
        table.add_row("  ops", ", ".join(kernel.ops) or "a copy")
        table.add_row("  schedule", kernel.schedule)
        table.add_row("  workgroups", f"{grid}, of {kernel.threads} threads")
        table.add_row("  reads", ", ".join(kernel.reads) or "nothing")
        table.add_row("  writes", ", ".join(kernel.writes))
        table.add_row("  moves", show_bytes(kernel.bytes))
        for access in kernel.slow:
            table.add_row("  slow", access)
        if kernel.apart:
            table.add_row("  apart", f"from the kernel before, since {kernel.apart}")
        for cut in kernel.cuts:
            table.add_row("  cut at", cut)
        console.print(Text(f"\n{kernel.file}", "cyan"))
        console.print(table)
    console.print()


def _cost(plan: Plan) -> str:
    return f"{counted(len(plan.dispatches), 'kernel')}, {show_bytes(plan.bytes_moved)} moved"


def _compile_time(kernel: BuiltKernel) -> str:
    if kernel.compile_ms is None:
        return "-"
    return "cached" if kernel.cached else show_time(kernel.compile_ms * 1e3)
