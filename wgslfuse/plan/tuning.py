"""Tuning files: the kernel settings that won on each adapter."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from wgslfuse.support import settings
from wgslfuse.support.errors import InputError, printable
from wgslfuse.support.files import locked, user_path, write_text
from wgslfuse.support.stored_json import Stored

FORMAT = 1

Settings = Mapping[str, int]


@dataclass(frozen=True)
class Winner:
    kernel: str
    """Where it was found, for people."""
    settings: Settings
    code: str
    """The hash of the WGSL that was checked and timed. No other code is ever used in its name."""
    speedup: float


@dataclass(frozen=True)
class Tuning:
    """One adapter's winners, by kernel key."""

    path: Path
    winners: Mapping[str, Winner]


class NotATuningFileError(InputError):
    """Ignored by readers. A user's file is never overwritten."""


def find_tuning(given: str | PathLike[str] | None, cache_dir: Path | None = None) -> Path:
    """The file to read. One that a user names must exist."""
    if given is None:
        return settings.tuning_file(cache_dir)
    if not (path := user_path(Path(given))).exists():
        raise InputError(f"there is no {path}", hint="`wgslfuse tune --tuning FILE` makes one")
    return path


def load_tuning(path: Path, adapter: str) -> Tuning:
    """What cannot be used is left out, with a warning: tuning is never needed to be right."""
    try:
        entries = _read(path, adapter)["adapters"][adapter]
    except NotATuningFileError as error:
        warnings.warn(f"{error.message}, so it is ignored", stacklevel=2)
        entries = {}
    winners = {}
    for key, entry in entries.items():
        if winner := _as_winner(entry):
            winners[key] = winner
        else:
            fault = f"{path}: the entry '{printable(key)}' is damaged"
            warnings.warn(f"{fault}, so it is ignored", stacklevel=2)
    return Tuning(path, winners)


def save_winners(path: Path, adapter: str, winners: Mapping[str, Winner | None]) -> int:
    """Gives how many the adapter now has. `None` removes an entry, and its damaged ones go too.

    All else in the file stays, as it is at this moment.
    """
    with locked(path):
        document = _read(path, adapter)
        entries = document["adapters"][adapter]
        entries |= {key: winner and asdict(winner) for key, winner in winners.items()}
        document["adapters"][adapter] = {key: e for key, e in entries.items() if _as_winner(e)}
        write_text(path, json.dumps(document, indent=2, sort_keys=True) + "\n")
    return len(document["adapters"][adapter])


def _as_winner(entry: object) -> Winner | None:
    match entry:
        case {
            "kernel": str(kernel),
            "settings": dict(values),
            "code": str(code),
            "speedup": int(speedup) | float(speedup),
        }:
            return Winner(kernel, values, code, speedup)
    return None


def _read(path: Path, adapter: str) -> dict[str, Any]:
    """The whole document, in which `adapter` is sure to have its table."""
    try:
        document = Stored.read(path, default={"format": FORMAT, "adapters": {}}).value
    except InputError as error:
        raise NotATuningFileError(error.message) from None
    match document:
        case {"format": int(version), "adapters": _} if version > FORMAT:
            raise NotATuningFileError(f"{path} is from a newer wgslfuse")
        case dict({"format": int(), "adapters": dict(adapters)}):
            if not isinstance(adapters.setdefault(adapter, {}), dict):
                raise NotATuningFileError(f"{path} is damaged under '{adapter}'")
            return document
    raise NotATuningFileError(f"{path} is not a tuning file")
