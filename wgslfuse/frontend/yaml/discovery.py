"""Finds and loads the specs that a command is to work on."""

from collections.abc import Sequence
from pathlib import Path

from wgslfuse.frontend.yaml.fields import folded
from wgslfuse.frontend.yaml.reader import load_spec
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.support.errors import InputError, SpecError, suggest

_SUFFIXES = (".yaml", ".yml")
_PACKAGE = Path(__file__).parents[2]


def default_folder() -> Path:
    """`specs/` here if there is one; else the examples, from the wheel or the source tree."""
    candidates = (Path("specs"), _PACKAGE / "specs", _PACKAGE.parent / "specs")
    return next((folder for folder in candidates if folder.is_dir()), candidates[0])


def load_specs(paths: Sequence[Path]) -> list[Spec]:
    """Every spec under `paths`. If several are bad, one error reports them all."""
    files = {file.resolve(): file for path in paths or [default_folder()] for file in _files(path)}
    specs: dict[str, Spec] = {}
    errors: list[SpecError] = []
    for file in files.values():
        try:
            spec = load_spec(file)
        except SpecError as error:
            errors.append(error)
            continue
        first = specs.setdefault(folded(spec.name), spec)
        if first is not spec:
            message = f"the name '{spec.name}' is taken by {first.origin.file}"
            errors.append(spec.origin.error(message, "give one of them another `name`"))
    if len(errors) > 1:
        raise SpecError("\n\n".join([f"{len(errors)} specs have errors", *map(str, errors)]))
    if errors:
        raise errors[0]
    return list(specs.values())


def _files(path: Path) -> list[Path]:
    if not path.exists():
        nearby = [str(other) for other in path.parent.glob("*")]
        close = suggest(str(path), nearby) or ""
        raise InputError(
            f"{path}: no such file or folder", hint=close if close.startswith("did") else None
        )
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not files:
        raise InputError(f"{path}: this folder holds no .yaml or .yml file")
    return files
