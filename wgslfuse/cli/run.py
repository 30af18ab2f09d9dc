"""`run`."""

from pathlib import Path

import click

from wgslfuse.cli.options import (
    PATH,
    Machine,
    assignments,
    files_of,
    input_option,
    json_option,
    machine_options,
    print_json,
    unfused_option,
    weights_option,
)
from wgslfuse.cli.overwriting import FileKind, check_destination
from wgslfuse.cli.weights import with_checkpoint
from wgslfuse.symbolic.shapes import show_shape


@click.command()
@click.argument("spec_path", metavar="SPEC", type=click.Path(dir_okay=False, path_type=Path))
@input_option
@weights_option
@click.option("--out", type=PATH, required=True, help="The .npz file to write the outputs to.")
@click.option("--dtype", metavar="f32|f16", help="f32, unless the spec lacks it.")
@assignments("dim", int, "INTEGER", "A dim that the arrays do not settle.")
@assignments("param", float, "NUMBER", "A param, in place of its default.")
@unfused_option
@machine_options
@json_option
def run(
    spec_path: Path,
    inputs: tuple[str, ...],
    weights: Path | None,
    out: Path,
    dtype: str | None,
    dims: dict[str, int],
    params: dict[str, float],
    unfused: bool,
    machine: Machine,
    as_json: bool,
) -> None:
    """Run a spec on your own data."""
    from wgslfuse.cli.array_files import input_files, read_inputs, write_outputs
    from wgslfuse.compiler.pipeline import compile_graph
    from wgslfuse.frontend.arguments import bind_arguments
    from wgslfuse.frontend.weights import checkpoint_for, weights_from, with_weights
    from wgslfuse.frontend.yaml.reader import load_spec
    from wgslfuse.runtime.executor import run_plan

    [spec] = with_checkpoint([load_spec(spec_path)], weights)
    files = [*files_of(spec), *input_files(inputs), machine.tuning_path]
    check_destination("--out", out, FileKind.ARCHIVE, files)
    call = bind_arguments(spec, read_inputs(inputs), dtype, dims, params)
    arrays = with_weights(call.inputs, weights_from(checkpoint_for(spec), call.graph))
    program = compile_graph(call.graph, call.case, machine.target(), fused=not unfused)
    plan = program.plan.at(call.values)
    write_outputs(out, run_plan(machine.device(), plan, arrays))

    outputs = plan.results
    listed = ", ".join(f"{b.tensor}: {b.dtype}{show_shape(b.shape)}" for b in outputs)
    click.echo(f"Wrote {out} with {listed}", err=as_json)
    if as_json:
        entries = [{"name": b.tensor, "dtype": b.dtype, "shape": b.shape} for b in outputs]
        print_json({"out": out, "dims": plan.case.dims, "outputs": entries})
