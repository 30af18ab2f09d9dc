"""`check`."""

import click

from wgslfuse.cli.options import (
    Machine,
    Selection,
    cases_to_run,
    input_option,
    json_option,
    machine_options,
    print_json,
    selection_options,
)
from wgslfuse.cli.weights import say_what_is_seeded
from wgslfuse.plan.outcome import succeeded
from wgslfuse.support.errors import InputError


@click.command()
@selection_options
@input_option
@machine_options
@json_option
def check(selection: Selection, inputs: tuple[str, ...], machine: Machine, as_json: bool) -> None:
    """Run fused, unfused and hand-written plans against the reference, with no timing."""
    from wgslfuse.bench.check.checking import check_case
    from wgslfuse.bench.results.outcomes import Results
    from wgslfuse.bench.results.writing import as_document
    from wgslfuse.cli.array_files import read_inputs
    from wgslfuse.frontend.arguments import cases_fitting
    from wgslfuse.report.results import print_check
    from wgslfuse.report.style import make_console, with_progress

    given = read_inputs(inputs)
    if inputs:
        specs, selected = zip(*selection.cases(), strict=True)
        if (count := len(set(specs))) > 1:
            raise InputError(f"--input is for one spec, not {count}", hint="name its file")
        if not given:
            raise InputError(f"{inputs[0]} holds no array")
        cases = [(specs[0], case) for case in cases_fitting(specs[0], selected, given)]
        say_what_is_seeded(cases)
    else:
        cases = cases_to_run(selection, machine)
    device, target = machine.device(), machine.target()
    found = [
        check_case(device, target, spec, case, given)
        for spec, case in with_progress(cases, (case for _, case in cases))
    ]
    results = Results(device.adapter, target, device.pipelines.stats(), found)
    print_check(make_console(stderr=as_json), results)
    if as_json:
        print_json(as_document(results))
    if not succeeded(found):
        raise SystemExit(1)
