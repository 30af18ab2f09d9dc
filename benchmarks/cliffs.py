"""Hunts for cliffs: times seeded memory-bound graphs, and lists those furthest from their floor.

The floor is each input read once and each output written once, at the rate of a copy.

python benchmarks/cliffs.py --seed 7
"""

from contextlib import closing
from dataclasses import dataclass

import click
from cliff_cases import Drawn, draw_cases

from wgslfuse.bench.check.checking import check_program
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.bench.timing.rig import Rig
from wgslfuse.bench.timing.sampling import times_the_floor
from wgslfuse.cli.options import Machine, budget_option, machine_options
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.plan.target import Target

NEAR, FAR = 2, 5
"""Times the floor."""


@dataclass(frozen=True)
class Timed:
    drawn: Drawn
    dispatches: int
    median_us: float
    vs_floor: float


def time_case(rig: Rig, target: Target, drawn: Drawn) -> Timed:
    graph = drawn.spec.graph(drawn.case)
    program, inputs = compile_graph(graph, drawn.case, target), generate_inputs(graph)
    for deviation in check_program(rig.device, program, inputs):
        if deviation.is_wrong:
            raise click.ClickException(f"{drawn} is wrong: {deviation}")
    plan = program.plan
    with rig.load([plan], inputs) as [loaded]:
        [timing] = rig.race([loaded.bind(plan)])
    vs_floor = times_the_floor(timing.median_us, program.floor_bytes, rig.copy_gbps)
    return Timed(drawn, len(plan.dispatches), timing.median_us, vs_floor)


@click.command(help=__doc__)
@machine_options
@click.option("--seed", default=0, show_default=True)
@click.option("--cases", type=click.IntRange(1), default=60, show_default=True)
@click.option(
    "--mib",
    type=click.FloatRange(0.001),
    default=64,
    show_default=True,
    help="The least size of a case's first input.",
)
@click.option("--worst", type=click.IntRange(0), default=15, show_default=True, help="To list.")
@budget_option(0.3, "For each case.")
def main(machine: Machine, seed: int, cases: int, mib: float, worst: int, budget: float) -> None:
    with closing(Rig(machine.device(), budget)) as rig:
        click.echo(f"{machine.device().adapter}: a copy moves {rig.copy_gbps:,.0f} GB/s.")
        drawn_cases = draw_cases(seed, cases, int(mib * 2**20))
        timed = [time_case(rig, machine.target(), drawn) for drawn in drawn_cases]
    timed.sort(key=lambda case: -case.vs_floor)
    click.echo(f"  vs floor{'µs':>10}  kernels  {'kind':19}case")
    for case in timed[:worst]:
        figures = f"{case.vs_floor:10.2f}{case.median_us:10.1f}{case.dispatches:9}"
        click.echo(f"{figures}  {case.drawn.kind:19}{case.drawn}")
    near = sum(case.vs_floor <= NEAR for case in timed)
    far = sum(case.vs_floor > FAR for case in timed)
    click.echo(f"{near} of {cases} within {NEAR} times their floor; {far} beyond {FAR}.")


if __name__ == "__main__":
    main()
