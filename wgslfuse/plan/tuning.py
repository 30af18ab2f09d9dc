"""Tuning files: the kernel settings that won on each adapter."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from msgspec import ValidationError, convert, to_builtins

from wgslfuse.support import settings
from wgslfuse.support.errors import InputError, printable
from wgslfuse.support.files import locked, user_path, write_text
from wgslfuse.support.models import Record, about
from wgslfuse.support.stored_json import read_json

FORMAT = 1

Table = TypeVar("Table")


class Winner(Record, frozen=True):
    """The settings that won for one kernel."""

    kernel: Annotated[str, about("Where it was found, for people.")]
    settings: Annotated[Mapping[str, Any], about("By name. They only pick among the candidates.")]
    code: Annotated[
        str,
        about(
            "The SHA-256 of the WGSL that was checked and timed, without its comments. "
            "No other code is ever used in its name."
        ),
    ]
    speedup: Annotated[float, about("What it gained on the plan where it was found, for people.")]


class TuningFile(Record, Generic[Table], frozen=True):
    """The kernel settings that won on each adapter."""

    format: Annotated[int, about("Refuse one that you do not know.", const=FORMAT)]
    adapters: Annotated[
        dict[str, Table],
        about(
            "'<device> on <backend>' to kernel key to winner. "
            "The key is a hash of the kernel's ops, wiring, shapes and dtypes."
        ),
    ]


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
        _, entries = _read(path, adapter)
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
        document, entries = _read(path, adapter)
        entries |= to_builtins(dict(winners))
        for key in [key for key, entry in entries.items() if not _as_winner(entry)]:
            del entries[key]
        write_text(path, json.dumps(document, indent=2, sort_keys=True) + "\n")
    return len(entries)


def _as_winner(entry: object) -> Winner | None:
    try:
        return convert(entry, Winner)
    except (ValidationError, UnicodeError):
        return None


def _read(path: Path, adapter: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The document as it is stored, and within it the adapter's entries, none of them checked."""
    try:
        document = read_json(path, default=to_builtins(TuningFile(FORMAT, {})))
        match document:
            case {"format": int(version), "adapters": _} if version > FORMAT:
                raise InputError(f"{path} is from a newer wgslfuse")
        convert(document, TuningFile[Any])
    except InputError as error:
        raise NotATuningFileError(error.message) from None
    except (ValidationError, UnicodeError) as error:
        raise NotATuningFileError(f"{path} is not a tuning file: {error}") from None
    if not isinstance(entries := document["adapters"].setdefault(adapter, {}), dict):
        raise NotATuningFileError(f"{path} is damaged under '{adapter}'")
    return document, entries
