"""`check`."""

import click

from wgslfuse.cli.options import (
    Machine,
    Selection,
    cases_to_run,
    json_option,
    machine_options,
    print_json,
    selection_options,
)
from wgslfuse.plan.outcome import succeeded


@click.command()
@selection_options
@machine_options
@json_option
def check(selection: Selection, machine: Machine, as_json: bool) -> None:
    """Run fused, unfused and hand-written plans against the reference, with no timing."""
    from wgslfuse.bench.check.checking import check_case
    from wgslfuse.bench.results.outcomes import Results
    from wgslfuse.bench.results.writing import as_document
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
        print_json(as_document(results))
    if not succeeded(found):
        raise SystemExit(1)
