"""`bench`, and its gate."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from wgslfuse.cli.options import (
    Machine,
    Selection,
    as_json_text,
    budget_option,
    cases_to_run,
    json_option,
    machine_options,
    print_json,
    selection_options,
)
from wgslfuse.core import settings
from wgslfuse.core.errors import InputError
from wgslfuse.core.files import user_path, write_text
from wgslfuse.core.outcome import succeeded, with_shaders
from wgslfuse.core.shard import Shard

if TYPE_CHECKING:
    from wgslfuse.bench.results import CaseResult, Results
    from wgslfuse.core.plan import Case
    from wgslfuse.frontend.spec import Spec
    from wgslfuse.gate.gating import Gate
    from wgslfuse.gate.verdicts import GateResult

CASE_SECONDS = 1.0
GATE_SECONDS = 300.0


def _read_threshold(_: click.Context, __: click.Parameter, text: str) -> float:
    """Always a percentage. A bare 0.05 may have been meant either way, so it is refused."""
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 < percent < math.inf:
        raise click.BadParameter(f"expected a percentage above 0, such as 5%, not '{text}'")
    if percent < 1 and "%" not in text:
        raise click.BadParameter(f"write {percent * 100:g}% or {percent:g}%, whichever you mean")
    return percent / 100


@click.command()
@selection_options
@click.option("--kernels", is_flag=True, help="Also time each kernel of both plans alone.")
@budget_option(
    CASE_SECONDS,
    f"How long to time a case that does not settle. With --against, how long to race them all: "
    f"then {GATE_SECONDS:g} by default.",
)
@click.option("--save", metavar="FILE|FOLDER/", help="Write the results there, as JSON.")
@click.option(
    "--against",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Race the plans of this saved run, and exit 3 on a regression.",
)
@click.option(
    "--threshold",
    default="5%",
    show_default=True,
    callback=_read_threshold,
    metavar="PERCENT",
    help="The slowdown that is a regression.",
)
@click.option("--strict", is_flag=True, help="An inconclusive race is a regression too.")
@click.option("--shard", "shard_text", default="1/1", metavar="I/N", help="One of N parts.")
@machine_options
@json_option
def bench(
    selection: Selection,
    machine: Machine,
    kernels: bool,
    budget: float,
    save: str | None,
    against: Path | None,
    threshold: float,
    strict: bool,
    shard_text: str,
    as_json: bool,
) -> None:
    """Check, then time fused against unfused, or gate on a saved run."""
    from wgslfuse.bench.results import Results
    from wgslfuse.bench.saved import read_run
    from wgslfuse.bench.saving import Origin, file_for
    from wgslfuse.gate.gating import Gate

    shard, gate = Shard.parse(shard_text), None
    if against:
        baseline = read_run(user_path(against))
        if save and user_path(save).resolve() == baseline.path.resolve():
            raise InputError("--save would overwrite the baseline", hint="name another file")
        gate_budget = budget if _is_given("budget") else GATE_SECONDS
        is_removed = partial(_is_removed, selection, shard)
        gate = Gate(baseline, threshold, strict, gate_budget, is_removed, shard.count > 1)
        budget = min(budget, CASE_SECONDS)
    elif strict or _is_given("threshold"):
        raise InputError("--threshold and --strict need --against")

    cases = [pair for pair in cases_to_run(selection, machine) if shard.holds(pair[1])]
    device, origin = machine.device(), Origin.now(shard)
    results = Results(device.adapter, machine.target(), device.pipelines.stats(), [], origin=origin)
    file = file_for(save, str(device.adapter), origin) if save else None

    def keep_progress() -> None:
        if file and (file.is_file() or not file.exists()):  # A pipe takes only the whole run.
            write_text(file, as_json_text({**results.to_json(), "partial": True}))

    # The gate needs no times of its own, so it takes them only if someone is to read them.
    is_timed = bool(not gate or save or as_json or kernels)
    _measure(machine, cases, results, budget if is_timed else None, kernels, keep_progress)
    verdict = _judge(gate, machine, [spec for spec, _ in cases], results.cases) if gate else None

    document = {**results.to_json(), **({"gate": verdict.to_json()} if verdict else {})}
    _show(results, verdict, {str(case): spec for spec, case in cases}, as_json)
    if as_json:
        print_json(document)
    if file:
        write_text(file, as_json_text(document))
        click.echo(f"Saved to {file}", err=True)
    if code := verdict.exit_code if verdict else int(bool(cases) and not succeeded(results.cases)):
        raise SystemExit(code)


def _is_given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is not ParameterSource.DEFAULT


def _is_removed(selection: Selection, shard: Shard, case: Case) -> bool:
    return shard.holds(case) and selection.admits(case) and not selection.defines(case)


def _measure(
    machine: Machine,
    cases: list[tuple[Spec, Case]],
    results: Results,
    budget: float | None,
    each_kernel: bool,
    after_each: Callable[[], None],
) -> None:
    """Adds to `results`. With no budget, cases are only checked."""
    from wgslfuse.bench.benchmark import bench_case
    from wgslfuse.bench.checking import check_case
    from wgslfuse.bench.rig import Rig
    from wgslfuse.report.style import with_progress

    device = machine.device()
    with ExitStack() as stack:
        measure: Callable[..., CaseResult] = partial(check_case, device)
        if budget is not None:
            rig = stack.enter_context(closing(Rig(device, budget)))
            results.timer, results.copy_gbps = rig.timer.clock, rig.copy_gbps
            measure = partial(bench_case, rig, each_kernel=each_kernel)
        for spec, case in with_progress(cases, (case for _, case in cases)):
            results.cases.append(measure(results.target, spec, case))
            results.cache = device.pipelines.stats()
            after_each()


def _judge(gate: Gate, machine: Machine, specs: list[Spec], found: list[CaseResult]) -> GateResult:
    from wgslfuse.gate.racing import in_a_worker
    from wgslfuse.report.style import make_console

    adapter = machine.device().adapter
    observe = partial(in_a_worker, str(adapter), machine.cache_dir)
    with make_console(stderr=True).status("Racing changed plans against the baseline"):
        return gate.judge(list(zip(specs, found, strict=True)), adapter, observe)


def _show(results: Results, gate: GateResult | None, specs: dict[str, Spec], as_json: bool) -> None:
    from wgslfuse.report.gate import gate_sheet
    from wgslfuse.report.github import annotation, append_summary
    from wgslfuse.report.results import bench_sheets, print_bench, print_heading
    from wgslfuse.report.sheets import print_sheet
    from wgslfuse.report.style import make_console

    console, summary = make_console(stderr=as_json), settings.github_summary()
    (print_bench if results.timer else print_heading)(console, results)
    if gate:
        console.print()
        print_sheet(console, gate_sheet(gate))
    if not summary:
        return
    for sheet in [gate_sheet(gate)] if gate else bench_sheets(results):
        append_summary(summary, sheet)
    places = {outcome.name: outcome.location for outcome in with_shaders(results.cases)}
    for finding in filter(gate.exit_code_of, gate.findings) if gate else ():
        spec, place = specs[str(finding.case)], places[finding.name]
        files = {"": spec.origin.file, **{s.name: str(s.file) for s in spec.shaders}}
        file, line = (place.file, place.line) if place else (files[finding.shader], 1)
        title = f"{finding.name}: {finding.verdict}"
        click.echo(annotation(file, title, finding.reason, line), err=as_json)
