"""The folder that holds one case's built files.

New files are staged in a hidden folder inside it, so a full disk leaves the old build as it was.
Then the old manifest goes first and the new one comes last, so that no manifest ever stands beside
another build's shaders. In between, the stage holds both, and they say what to clear away.
"""

import json
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from wgslfuse.plan.dtypes import CASE_DTYPES
from wgslfuse.plan.manifest import MANIFEST_FILE, plan_files
from wgslfuse.plan.plan import Case, Plan
from wgslfuse.support.errors import InputError, SpecWarning
from wgslfuse.support.files import locked, writing

SHADERS_FOLDER = "shaders"

_STAGE = ".wgslfuse-stage"
_OLD_MANIFEST = "old-manifest.json"
_WINDOWS_DEVICE = re.compile(r"(?i)(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\..*)?")


def case_folder(out: Path, target: str, case: Case) -> Path:
    return out / target / case.spec / f"{case.size}-{case.dtype}"


def built_cases(out: Path, target: str) -> list[Case]:
    """Those that have a folder with a manifest."""
    return [
        Case(folder.parent.name, folder.name.removesuffix(f"-{dtype}"), dtype)
        for dtype in CASE_DTYPES
        for folder in (out / target).glob(f"*/*-{dtype}")
        if (folder / MANIFEST_FILE).is_file()
    ]


def shader_folder(folder: Path, name: str) -> Path:
    """A hand-written shader has a manifest of its own, below its case's `folder`."""
    return folder / SHADERS_FOLDER / name


def check_portable(folder: Path) -> None:
    """Elsewhere it is a warning, since Windows could not check such a build out."""
    for name in filter(_WINDOWS_DEVICE.fullmatch, folder.parts):
        message = f"on Windows, '{name}' names a device, and cannot be a folder's name"
        if sys.platform == "win32":
            raise InputError(message, hint="rename it in the spec")
        warnings.warn(message, SpecWarning, stacklevel=1)


def owning(folder: Path) -> AbstractContextManager[None]:
    """For all writing in a case's folder, or below it. Other builds wait."""
    return locked(folder / MANIFEST_FILE)


def leftover_shaders(folder: Path, kept: Iterable[str]) -> list[Path]:
    """The folders that earlier builds wrote for other hand-written shaders."""
    wanted = [path for path in (shader_folder(folder, name) for name in kept) if path.exists()]
    return [
        path
        for shader in sorted((folder / SHADERS_FOLDER).glob("*"))
        for path in (*sorted(shader.glob("*=*")), shader)  # A sweep has a folder for each choice.
        if not (shader.is_symlink() or path.is_symlink())
        and (f"{shader.name}.wgsl" in _listed_shaders(path) or (path / _STAGE).exists())
        and not any(map(path.samefile, wanted))  # Some file systems ignore letter case.
    ]


def stale_files(folder: Path, plan: Plan) -> list[str]:
    return differing_files(folder, plan_files(plan))


def files_at_stake(folder: Path, plan: Plan | None) -> list[Path]:
    """Those that writing `plan` would replace or remove. With no plan, that removing one would."""
    files = plan_files(plan) if plan else {}
    changed = differing_files(folder, files) if plan else [MANIFEST_FILE]
    unused = _listed_shaders(folder) - files.keys() if changed else ()
    return [folder / name for name in (*changed, *unused)]


def differing_files(folder: Path, files: Mapping[str, str]) -> list[str]:
    """Those of `files`, name to text, that are missing from `folder` or differ."""
    return [name for name, text in files.items() if _read(folder / name) != text.encode()]


def write_plan(folder: Path, plan: Plan) -> None:
    """Writes what differs, and removes the earlier build's shaders that this one has no use for."""
    files = plan_files(plan)
    with writing(folder):
        _clear_stage(folder)
        if stale := differing_files(folder, files):
            changed = {name: files[name] for name in files if name in (*stale, MANIFEST_FILE)}
            _swap(folder, changed, _listed_shaders(folder) - files.keys())


def remove_plan(folder: Path) -> None:
    """Its manifest and shaders, and then each folder that is left empty."""
    with writing(folder):
        _clear_stage(folder)
        _swap(folder, {}, _listed_shaders(folder))
    with suppress(OSError):
        os.removedirs(folder)


def _swap(folder: Path, files: Mapping[str, str], unused: Iterable[str]) -> None:
    """`files` end with the manifest."""
    stage = folder / _STAGE
    try:
        stage.mkdir(parents=True)
        (stage / _OLD_MANIFEST).write_bytes(_read(folder / MANIFEST_FILE) or b"")
        for name, text in files.items():
            (stage / name).write_bytes(text.encode())
        for name in (MANIFEST_FILE, *unused):
            (folder / name).unlink(missing_ok=True)
        for name in files:
            (stage / name).replace(folder / name)
    finally:
        _clear_stage(folder)


def _clear_stage(folder: Path) -> None:
    """If a swap was cut short with no manifest in place, the shaders of both builds go too."""
    if not (stage := folder / _STAGE).exists():
        return
    if not (folder / MANIFEST_FILE).exists():
        for manifest in (_OLD_MANIFEST, MANIFEST_FILE):
            for name in _listed_shaders(folder, f"{_STAGE}/{manifest}"):
                (folder / name).unlink()
    shutil.rmtree(stage)


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def _listed_shaders(folder: Path, manifest: str = MANIFEST_FILE) -> set[str]:
    """Only files of this folder count, whatever a damaged manifest names."""
    try:
        dispatches = json.loads(_read(folder / manifest) or b"")["dispatches"]
        listed = {dispatch["file"] for dispatch in dispatches}
    except (ValueError, KeyError, TypeError, RecursionError):
        return set()
    return {path.name for path in folder.glob("*.wgsl")} & listed
