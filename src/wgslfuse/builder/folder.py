"""The folder that holds one case's built files."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from wgslfuse.core.errors import InputError
from wgslfuse.core.files import write_text
from wgslfuse.core.manifest import MANIFEST_FILE, plan_files
from wgslfuse.core.plan import Plan

SHADERS_FOLDER = "shaders"


def case_folder(out: Path, plan: Plan) -> Path:
    return out / plan.target / plan.case.spec / f"{plan.case.size}-{plan.case.dtype}"


def shader_folder(folder: Path, name: str) -> Path:
    """A hand-written shader has a manifest of its own, below its case's `folder`."""
    return folder / SHADERS_FOLDER / name


def leftover_shaders(folder: Path, kept: Iterable[str]) -> list[Path]:
    """The folders that earlier builds wrote for other hand-written shaders."""
    wanted = [path for path in (shader_folder(folder, name) for name in kept) if path.exists()]
    return [
        path
        for path in sorted((folder / SHADERS_FOLDER).glob("*"))
        if not path.is_symlink()
        and _listed_shaders(path) == {f"{path.name}.wgsl"}
        and not any(map(path.samefile, wanted))  # Some file systems ignore letter case.
    ]


def remove_plan(folder: Path) -> None:
    """Its manifest and shaders, and then the folder and its parent if nothing else is in them."""
    _remove(folder, [MANIFEST_FILE, *_listed_shaders(folder)])
    with suppress(OSError):
        folder.rmdir()
        folder.parent.rmdir()


def stale_files(folder: Path, plan: Plan) -> list[str]:
    return differing_files(folder, plan_files(plan))


def differing_files(folder: Path, files: Mapping[str, str]) -> list[str]:
    """Those of `files`, name to text, that are missing from `folder` or differ."""
    return [name for name, text in files.items() if _read(folder / name) != text.encode()]


def write_plan(folder: Path, plan: Plan) -> None:
    """Writes what differs, and removes the earlier build's shaders that this one has no use for."""
    files, stale = plan_files(plan), stale_files(folder, plan)
    if not stale:
        return
    # The old manifest goes first and the new one comes last, so that whenever this is cut short,
    # no manifest stands beside another build's shaders.
    _remove(folder, [MANIFEST_FILE, *(_listed_shaders(folder) - files.keys())])
    for name, text in files.items():
        if name in stale or name == MANIFEST_FILE:
            write_text(folder / name, text)


def _remove(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        try:
            (folder / name).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"cannot write in {folder}: {error.strerror}") from None


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def _listed_shaders(folder: Path) -> set[str]:
    """Only files of this folder count, whatever a damaged manifest names."""
    try:
        dispatches = json.loads(_read(folder / MANIFEST_FILE) or b"")["dispatches"]
        listed = {dispatch["file"] for dispatch in dispatches}
    except (ValueError, KeyError, TypeError):
        return set()
    return {path.name for path in folder.glob("*.wgsl")} & listed
