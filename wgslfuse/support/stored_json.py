"""The text of the JSON that wgslfuse writes and reads."""

import json
from pathlib import Path
from typing import Any

import msgspec

from wgslfuse.support.errors import InputError


def as_json_text(document: object) -> str:
    return json.dumps(document, indent=2, allow_nan=False, default=_as_builtins) + "\n"


def read_json(path: Path, default: object = None) -> Any:
    """In any UTF. With a `default`, a file that is blank or does not exist yet holds that."""
    try:
        content = path.read_bytes()
        return json.loads(content) if content.strip() or not default else default
    except OSError as error:
        if default and isinstance(error, FileNotFoundError | NotADirectoryError):
            return default
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def _as_builtins(value: object) -> object:
    return msgspec.to_builtins(value) if isinstance(value, msgspec.Struct) else str(value)
