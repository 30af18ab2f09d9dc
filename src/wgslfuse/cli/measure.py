"""`check` and `bench`."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wgslfuse.cli.options import (
    Machine,
    Selection,
    as_json_text,
    budget_option,
    json_option,
    machine_options,
    print_json,
    selection_options,
)
from wgslfuse.core.outcome import succeeded

if TYPE_CHECKING:
    from wgslfuse.core.plan import Case
    from wgslfuse.frontend.spec import Spec


@click.command()
@selection_options
@machine_options
@json_option
def check(selection: Selection, machine: Machine, as_json: bool) -> None:
    """Run fused and unfused plans against the reference, with no timing."""
    from wgslfuse.bench.checking import check_case
    from wgslfuse.bench.results import Results
    from wgslfuse.report.results import print_check
    from wgslfuse.report.style import make_console, with_progress

    cases = cases_to_run(selection, machine)
    device, target = machine.device(), machine.target()
    found = [
        check_case(device, target, spec, case)
        for spec, case in with_progress(cases, (case for _, case in cases))
    ]
    results = Results(device.adapter, target, device.pipelines.stats(), found)
    print_check(make_console(stderr=as_json), results)
    if as_json:
        print_json(results.to_json())
    if not succeeded(found):
        raise SystemExit(1)


@click.command()
@selection_options
@click.option("--kernels", is_flag=True, help="Also time each kernel of both plans alone.")
@budget_option(1.0, "How long to time a case that does not settle.")
@click.option(
    "--save",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write the results to this file, as JSON.",
)
@machine_options
@json_option
def bench(
    selection: Selection,
    machine: Machine,
    kernels: bool,
    budget: float,
    save: Path | None,
    as_json: bool,
) -> None:
    """Check, then time fused against unfused."""
    from wgslfuse.bench.benchmark import bench_case
    from wgslfuse.bench.results import Results
    from wgslfuse.bench.rig import Rig
    from wgslfuse.core.files import write_text
    from wgslfuse.report.results import print_bench
    from wgslfuse.report.style import make_console, with_progress

    cases = cases_to_run(selection, machine)
    device, target = machine.device(), machine.target()
    with closing(Rig(device, budget)) as rig:
        found = [
            bench_case(rig, target, spec, case, each_kernel=kernels)
            for spec, case in with_progress(cases, (case for _, case in cases))
        ]
    cache = device.pipelines.stats()
    results = Results(device.adapter, target, cache, found, rig.timer.clock, rig.copy_gbps)
    print_bench(make_console(stderr=as_json), results)
    if as_json:
        print_json(results.to_json())
    if save:
        write_text(save, as_json_text(results.to_json()))
    if not succeeded(found):
        raise SystemExit(1)


def cases_to_run(selection: Selection, machine: Machine) -> list[tuple[Spec, Case]]:
    """A software adapter is slow, so it takes each spec's first size unless told otherwise."""
    cases = selection.cases()
    if selection.sizes or not machine.device().adapter.is_software:
        return cases
    first_size = {case.spec: case.size for _, case in reversed(cases)}
    kept = [(spec, case) for spec, case in cases if case.size == first_size[case.spec]]
    if len(kept) < len(cases):
        click.echo(
            "Software adapter: taking each spec's first size. --size all takes every one.", err=True
        )
    return kept
