"""`bench`."""

import click

from wgslfuse.bench.shard import Shard
from wgslfuse.cli.gate_options import GATE_SECONDS, Gating, gate_options
from wgslfuse.cli.options import (
    Machine,
    Selection,
    budget_option,
    cases_to_run,
    json_option,
    machine_options,
    print_json,
    selection_options,
)
from wgslfuse.cli.overwriting import FileKind, check_destination
from wgslfuse.plan.outcome import succeeded
from wgslfuse.support.files import user_path

CASE_SECONDS = 1.0


@click.command()
@selection_options
@click.option("--kernels", is_flag=True, help="Also time each kernel of both plans alone.")
@budget_option(
    CASE_SECONDS,
    f"How long to time a case that does not settle. With --against, how long to race them all: "
    f"then {GATE_SECONDS:g} by default.",
)
@click.option(
    "--save",
    type=click.Path(readable=False),
    metavar="FILE|FOLDER/",
    help="Write the results there, as JSON.",
)
@gate_options
@click.option("--shard", "shard_text", default="1/1", metavar="I/N", help="One of N parts.")
@machine_options
@json_option
def bench(
    selection: Selection,
    machine: Machine,
    gating: Gating,
    kernels: bool,
    budget: float,
    save: str | None,
    shard_text: str,
    as_json: bool,
) -> None:
    """Check, then time fused against unfused, or gate on a saved run."""
    from msgspec.structs import replace

    from wgslfuse.bench.results.writing import as_document
    from wgslfuse.bench.suite import Suite
    from wgslfuse.report.runs import show_run
    from wgslfuse.report.style import make_console, with_progress

    shard = Shard.parse(shard_text)
    if save:
        inputs = [*selection.files, machine.tuning_path]
        check_destination("--save", user_path(save), FileKind.RESULTS, inputs)
    gate = gating.gate(selection, shard, budget, save)
    cases = [pair for pair in cases_to_run(selection, machine) if shard.holds(pair[1])]
    suite = Suite(machine.device(), machine.target(), shard, save)
    results, pending = suite.results, with_progress(cases, (case for _, case in cases))
    if gate and not (save or as_json or kernels):  # The gate needs no times, and no one reads them.
        suite.check(pending)
    else:
        suite.time(pending, min(budget, CASE_SECONDS) if gate else budget, kernels)

    document, verdict = as_document(results), None
    if gate:
        with make_console(stderr=True).status("Racing changed plans against the baseline"):
            verdict = gate.judge(results, selection.specs, machine.cache_dir)
        document = replace(document, gate=verdict.to_entry())
    show_run(make_console(stderr=as_json), results, verdict, selection.specs)
    if as_json:
        print_json(document)
    if suite.file:
        suite.file.save(document)
        click.echo(f"Saved to {suite.file.path}", err=True)
    if code := verdict.exit_code if verdict else int(bool(cases) and not succeeded(results.cases)):
        raise SystemExit(code)
