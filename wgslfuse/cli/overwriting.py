"""Keeps a command from writing over a spec, a shader, or a file that it reads."""

import re
from collections.abc import Iterable
from enum import Enum
from pathlib import Path

from wgslfuse.support.errors import InputError

_BYTES_READ = 1 << 20


class FileKind(Enum):
    TUNING = "a tuning file"
    RESULTS = "results"
    PAGE = "a page"
    ARCHIVE = "a .npz file"
    MODULE = "the ES module"
    SPEC = "a spec"
    SHADER = "a shader"
    OTHER = "another kind of file"


# The first that matches decides, and then a file's name does: a spec may be too broken to match.
_CONTENTS = {
    FileKind.TUNING: rb'\s*{\s*(?:"format": *\d+,\s*)?"adapters"',
    FileKind.RESULTS: rb'\s*{\s*"format"',
    FileKind.PAGE: rb"(?i)\s*<(?:!doctype )?html",
    FileKind.ARCHIVE: rb"PK[\3\5]",
    FileKind.SPEC: rb"""(?s)(?=.*\binputs?["']? *:).*\bops["']? *:""",
    FileKind.SHADER: rb"(?ms).*^[ \t]*(?:@compute|@group\(|fn \w+\(|#include|#define)",
}
_SUFFIXES = {".yaml": FileKind.SPEC, ".yml": FileKind.SPEC, ".wgsl": FileKind.SHADER}


def check_destination(option: str, path: Path, kind: FileKind, inputs: Iterable[Path]) -> None:
    """`option` may write `kind` at `path` unless that would lose a spec, a shader or an input."""
    if not path.is_file() or not (content := _start_of(path)).strip():
        return
    if (found := _kind_of(path, content)) is kind:
        return
    if found in (FileKind.SPEC, FileKind.SHADER):
        what = found.value
    elif any(other.exists() and path.samefile(other) for other in inputs):
        what = "an input of this command"
    else:
        return
    raise InputError(
        f"{option} would overwrite {path}, which is {what}",
        hint=f"the word after {option} says where to write: name another place",
    )


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_BYTES_READ).replace(b"\0", b"")  # So that UTF-16 reads as ASCII.


def _kind_of(path: Path, content: bytes) -> FileKind:
    by_content = (kind for kind, pattern in _CONTENTS.items() if re.match(pattern, content))
    by_name = (_SUFFIXES.get(name.suffix.lower()) for name in (path, path.resolve()))
    return next(by_content, None) or next(filter(None, by_name), FileKind.OTHER)
