"""What it costs to set a dim at run time: each spec races a copy of itself with one made dynamic.

python benchmarks/dynamic.py specs/ -k gelu --size large
"""

from contextlib import closing
from dataclasses import replace

import click

from wgslfuse.bench.check.checking import check_program
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.bench.timing.rig import Rig
from wgslfuse.cli.options import (
    Machine,
    Selection,
    budget_option,
    cases_to_run,
    machine_options,
    selection_options,
)
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.plan.plan import Case
from wgslfuse.plan.target import Target


def race(rig: Rig, target: Target, spec: Spec, case: Case, dim: str) -> list[float]:
    """Microseconds with `dim` fixed, and with it dynamic."""
    largest = max(dims[dim] for dims in spec.sizes.values())
    graphs = [replace(spec, dynamic=dynamic).graph(case) for dynamic in ({}, {dim: largest})]
    fixed, dynamic = (compile_graph(graph, case, target) for graph in graphs)
    inputs = generate_inputs(graphs[0])
    for deviation in check_program(rig.device, dynamic, inputs, spec.tolerance):
        if deviation.is_wrong:
            raise click.ClickException(f"{case} is wrong with {dim} dynamic: {deviation}")
    with rig.load([fixed.plan], inputs) as [first], rig.load([dynamic.plan], inputs) as [second]:
        timings = rig.race([first.bind(fixed.plan), second.bind(dynamic.plan)])
    return [timing.median_us for timing in timings]


@click.command(help=__doc__)
@selection_options
@machine_options
@click.option("--dim", help="The dim to make dynamic. By default, each size's first.")
@budget_option(2, "For each case.")
def main(selection: Selection, machine: Machine, dim: str | None, budget: float) -> None:
    click.echo(f"{machine.device().adapter}\n{'case':32}{'dim':8}  fixed µs  dynamic µs    cost")
    with closing(Rig(machine.device(), budget)) as rig:
        for spec, case in cases_to_run(selection, machine):
            name = dim or next(iter(case.dims))
            fixed, dynamic = race(rig, machine.target(), spec, case, name)
            click.echo(
                f"{case!s:32}{name:8}{fixed:10.2f}{dynamic:12.2f}{dynamic / fixed - 1:+8.1%}"
            )


if __name__ == "__main__":
    main()
