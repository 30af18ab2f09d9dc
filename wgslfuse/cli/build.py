"""`build` and `explain`."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wgslfuse.cli.options import (
    PATH,
    Machine,
    Selection,
    json_option,
    machine_options,
    print_json,
    selection_options,
    unfused_option,
)
from wgslfuse.cli.overwriting import FileKind, check_destination
from wgslfuse.cli.weights import at_test_sizes, without_checkpoint
from wgslfuse.plan.outcome import Outcome, succeeded
from wgslfuse.plan.target import WEB, Target
from wgslfuse.support.errors import LimitError, annotated, printable

if TYPE_CHECKING:
    from wgslfuse.runtime.pipelines import PipelineCache

_MAX_FOLDERS_LISTED = 10


@click.command()
@selection_options
@click.option("--out", type=PATH, default="kernels", show_default=True, help="Where files go.")
@unfused_option
@click.option("--check", is_flag=True, help="Write nothing, and fail if the files differ.")
@click.option("--no-compile", is_flag=True, help="Only write. With --target web, needs no adapter.")
@click.option("--quiet", is_flag=True, help="Print one line, and any failures.")
@machine_options
@json_option
def build(
    selection: Selection,
    machine: Machine,
    out: Path,
    unfused: bool,
    check: bool,
    no_compile: bool,
    quiet: bool,
    as_json: bool,
) -> None:
    """Write WGSL and manifests, compile them, and warm the cache."""
    from wgslfuse.builder.building import Builder
    from wgslfuse.builder.web_module import MODULE_FILES, stale_module_files, write_module
    from wgslfuse.report.builds import print_build
    from wgslfuse.report.style import counted, make_console, print_reasons, with_progress
    from wgslfuse.runtime.cache_stats import CacheStats

    cases, target = selection.cases(), machine.target()
    pipelines = None if check or no_compile else _pipelines_for(target, machine)
    builder = Builder(target, out, pipelines, fused=not unfused, check_only=check)
    folder = out / target.name
    if check:
        _warn_of_removed_cases(selection, out, target)
    else:
        inputs = [*selection.files, machine.tuning_path]
        builder.check_spares(inputs, cases)
        for name in MODULE_FILES if target.name == WEB.name else ():
            check_destination("--out", folder / name, FileKind.MODULE, inputs)
    built = [builder.build(*pair) for pair in with_progress(cases, (case for _, case in cases))]
    cache = pipelines.stats() if pipelines else CacheStats()

    stale = []
    if target.name == WEB.name and check:
        stale = stale_module_files(folder)
    elif target.name == WEB.name:
        write_module(folder)

    console = make_console(stderr=as_json)
    if quiet:
        print_reasons(console, built)
    else:
        print_build(console, built, cache)
    done = counted(sum(case.status == "ok" for case in built), "case")
    line = f"{done} {'up to date' if check else 'built'} in {folder}"
    if names := without_checkpoint(cases):
        line += f", with no weights: there is no checkpoint for {names}. See --weights."
    elif names := at_test_sizes(cases):
        line += f", with no weights for the test size {names}"
    console.print(line, soft_wrap=True)
    if stale:
        console.print(f"stale or missing in {folder}: {', '.join(stale)}")
    if as_json:
        entries = [case.to_json() for case in built]
        document = {"target": target.name, "cache": asdict(cache), "cases": entries}
        print_json({**document, **({"stale": stale} if stale else {})})
    if stale or not succeeded(built):
        raise SystemExit(1)


def _warn_of_removed_cases(selection: Selection, out: Path, target: Target) -> None:
    """Only a warning, since several builds may share one `out`."""
    from wgslfuse.builder.folder import built_cases, case_folder

    names = {spec.name for spec in selection.specs}
    removed = set()
    for case in built_cases(out, target.name):
        if selection.admits(case) and not selection.defines(case):
            folder = case_folder(out, target.name, case)
            removed.add(str(folder if case.spec in names else folder.parent))
    if removed:
        listed = ", ".join(sorted(removed)[:_MAX_FOLDERS_LISTED])
        if len(removed) > _MAX_FOLDERS_LISTED:
            listed += f" and {len(removed) - _MAX_FOLDERS_LISTED:,} more"
        message = f"none of these specs builds {printable(listed)}"
        hint = "if its spec, size or dtype was removed, delete the folder"
        warnings.warn(annotated(message, hint=hint), stacklevel=2)


def _pipelines_for(target: Target, machine: Machine) -> PipelineCache | None:
    """None where the adapter lacks a feature: a web build is for other machines, so it goes on."""
    device = machine.device()
    own = device.adapter.target
    shapes = set(target.subgroup_matrices) - set(own.subgroup_matrices)
    if lacking := target.features - own.features or {f"subgroup-matrix={s}" for s in shapes}:
        warnings.warn(
            f"{device.adapter} lacks {' and '.join(sorted(lacking))}, so nothing is compiled",
            stacklevel=2,
        )
        return None
    return device.pipelines


@click.command()
@selection_options
@unfused_option
@click.option("--wgsl", is_flag=True, help="Print each kernel's source too.")
@click.option("--summary", is_flag=True, help="One line for each group of equal kernels.")
@machine_options
@json_option
def explain(
    selection: Selection, machine: Machine, unfused: bool, wgsl: bool, summary: bool, as_json: bool
) -> None:
    """Show which ops share a kernel, why each cut was made, and the bytes moved."""
    from wgslfuse.compiler import explanation
    from wgslfuse.compiler.pipeline import compile_graph
    from wgslfuse.report.builds import print_costs, print_explanation, print_summary
    from wgslfuse.report.style import make_console, print_reasons

    cases, target = selection.cases(), machine.target()
    console = make_console(stderr=as_json)
    outcomes, entries = [], []
    for spec, case in cases:
        outcomes.append(outcome := Outcome(case))
        kernels, groups = [], []
        with outcome.catching():
            graph = spec.graph(case)
            program = compile_graph(graph, case, target, fused=not unfused)
            other = None
            with suppress(LimitError):  # It is only there to compare with.
                other = compile_graph(graph, case, target, fused=unfused).plan
            kernels = explanation.explain(program)
            print_costs(console, program.plan, other, not unfused)
            if summary:
                groups = explanation.summarize(program, kernels)
                kernels = [group.kernel for group in groups]
                print_summary(console, groups)
            else:
                print_explanation(console, kernels)
        for kernel in kernels if wgsl else ():
            console.out(kernel.wgsl)
        key, parts = ("groups", groups) if summary else ("kernels", kernels)
        entries.append({**outcome.to_json(), key: list(map(asdict, parts))})
    print_reasons(console, outcomes)
    if as_json:
        print_json({"target": target.name, "cases": entries})
    if not succeeded(outcomes):
        raise SystemExit(1)
