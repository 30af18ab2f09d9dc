"""`import`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wgslfuse.cli.options import (
    PATH,
    Machine,
    assignments,
    json_option,
    machine_options,
    print_json,
)
from wgslfuse.support.errors import InputError, printable
from wgslfuse.support.files import real_path, replacing, user_path

if TYPE_CHECKING:
    from wgslfuse.frontend.onnx.importing import Imported
    from wgslfuse.frontend.yaml.spec import Spec


def _bounds(text: str) -> tuple[int, int]:
    least, colon, most = text.rpartition(":")
    return int(least) if colon else 1, int(most)


@click.command("import")
@click.argument("path", metavar="MODEL.onnx", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder to write to.")
@assignments("dim", int, "INTEGER", "Fixes an open axis; or of a dynamic one, what to tune for.")
@assignments("dynamic", _bounds, "[LEAST:]MOST", "Leaves an open axis to be set at run time.")
@click.option("--check", is_flag=True, help="Compare the result with ONNX Runtime's, on the CPU.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
@machine_options
@json_option
def import_onnx(
    path: Path,
    out: Path,
    dims: dict[str, int],
    dynamics: dict[str, tuple[int, int]],
    check: bool,
    force: bool,
    machine: Machine,
    as_json: bool,
) -> None:
    """Turn an ONNX model into a spec and a checkpoint."""
    with _needing_the_extra():
        from wgslfuse.frontend.onnx.dims import DimChoices
        from wgslfuse.frontend.onnx.importing import import_model

        if check:
            from wgslfuse.bench.check.onnx_runtime import compare_with_onnx_runtime
    from wgslfuse.frontend.checkpoints import SUFFIX
    from wgslfuse.report.imports import print_agreements
    from wgslfuse.report.style import make_console

    path, out = user_path(path), user_path(out)
    files = out / f"{path.stem}.yaml", out / f"{path.stem}{SUFFIX}"
    if out.exists() and not out.is_dir():
        raise InputError(f"cannot write in {out}: it is not a folder")
    if not force and (existing := [file for file in files if file.exists()]):
        raise InputError(f"{existing[0]} exists already", hint="--force replaces it")
    imported = import_model(path, DimChoices(dims, dynamics))
    spec = _write(imported, *files)

    click.echo(f"Wrote {' and '.join(map(click.format_filename, files))}", err=as_json)
    for name, own in {**imported.inputs, **imported.outputs}.items():
        if own != name:
            click.echo(f"  '{printable(name)}' is called {own} there", err=as_json)
    results = []
    if check:
        results = list(
            compare_with_onnx_runtime(imported, spec, machine.device(), machine.target())
        )
        print_agreements(make_console(stderr=as_json), results)
    if as_json:
        names = {"inputs": imported.inputs, "outputs": imported.outputs}
        cases = [result.to_json() for result in results]
        print_json({"spec": files[0], "checkpoint": files[1], **names, "cases": cases})
    if any(r.has_failed for r in results) or (
        check and all(r.status == "skipped" for r in results)
    ):
        raise SystemExit(1)


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        hint = 'pip install "wgslfuse[onnx]"'
        raise InputError(f"import needs the package {error.name}", hint=hint) from None


def _write(imported: Imported, spec_file: Path, checkpoint: Path) -> Spec:
    from wgslfuse.builder.weights_file import save_tensors
    from wgslfuse.frontend.yaml.reader import load_spec, parse_spec

    _refuse_own_files(imported, [spec_file, checkpoint])
    parse_spec(imported.text, spec_file.stem)  # One that is past a limit must leave nothing.
    with replacing(spec_file) as draft:  # So that neither is replaced unless both are written.
        draft.write(imported.text.encode())
        draft.flush()
        save_tensors(checkpoint, imported.weights)
    return load_spec(spec_file)


def _refuse_own_files(imported: Imported, files: Sequence[Path]) -> None:
    own = {real_path(imported.model.path), *imported.model.data_files}
    if clashing := [file for file in files if real_path(file) in own]:
        raise InputError(
            f"{clashing[0]} is part of the model", hint="name another folder with --out"
        )
