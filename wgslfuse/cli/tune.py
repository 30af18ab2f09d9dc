"""`tune`."""

from contextlib import closing

import click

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
from wgslfuse.plan.outcome import succeeded
from wgslfuse.plan.target import WEB
from wgslfuse.support.errors import InputError

_RACE_SECONDS = 0.25


@click.command()
@selection_options
@budget_option(120.0, "How long to search, over all cases.")
@machine_options
@json_option
def tune(selection: Selection, machine: Machine, budget: float, as_json: bool) -> None:
    """Search kernel settings on this adapter, and keep the winners."""
    from wgslfuse.bench.timing.rig import Rig
    from wgslfuse.bench.tuner import Tuner
    from wgslfuse.plan.tuning import NotATuningFileError, load_tuning, save_winners
    from wgslfuse.report.style import counted, make_console, with_progress
    from wgslfuse.report.tuning import print_tuning

    if machine.target_name == WEB.name:
        raise InputError("--target web is the same on every machine, so it is never tuned")
    if machine.no_tuning:
        raise InputError("tune cannot take --no-tuning", hint="--tuning FILE keeps winners apart")
    cases = cases_to_run(selection, machine)
    path = machine.tuning_path
    device = machine.device()
    adapter = device.adapter
    try:
        kept = save_winners(path, str(adapter), {})  # Fail before the search, not after it.
    except NotATuningFileError as error:
        raise InputError(error.message, hint="mend or remove it, or name another file") from None

    found = []
    with closing(Rig(device, _RACE_SECONDS)) as rig:
        tuner = Tuner(rig, adapter.target, load_tuning(path, str(adapter)), len(cases), budget)
        for spec, case in with_progress(cases, (case for _, case in cases)):
            found.append(tuner.tune(spec, case))
            kept = save_winners(path, str(adapter), found[-1].verdicts)

    console = make_console(stderr=as_json)
    console.print(f"{adapter}\n", style="bold", soft_wrap=True)
    print_tuning(console, found)
    verdicts = [verdict for case in found for verdict in case.verdicts.values()]
    dropped = verdicts.count(None)
    news = f"{len(verdicts) - dropped} new, {dropped} dropped"
    console.print(f"{counted(kept, 'winner')} in {path}: {news}", soft_wrap=True)
    if as_json:
        entries = [case.to_json() for case in found]
        print_json({"adapter": adapter.to_json(), "tuning": path, "cases": entries})
    if not succeeded(found):
        raise SystemExit(1)
