"""The JSON that wgslfuse stores. Reading it says just where it is damaged."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from wgslfuse.support.errors import InputError, printable

T = TypeVar("T")
Choice = TypeVar("Choice", bound=str)

_LARGEST = 1 << 62


def as_json_text(document: object) -> str:
    return json.dumps(document, indent=2, allow_nan=False, default=str) + "\n"


@dataclass(frozen=True)
class Stored:
    """A value in a document. Each accessor gives it as one type, or raises InputError."""

    value: object
    file: Path
    where: str = ""

    @classmethod
    def read(cls, path: Path, default: object = None) -> "Stored":
        """With a `default`, a file that is blank or does not exist yet holds that."""
        try:
            content = path.read_bytes()
            return cls(json.loads(content) if content.strip() or not default else default, path)
        except OSError as error:
            if default and isinstance(error, FileNotFoundError | NotADirectoryError):
                return cls(default, path)
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}") from None

    def damaged(self, fault: str) -> InputError:
        return InputError(f"{self.file} is damaged: {printable(self.where) or 'it'} {fault}")

    @cached_property
    def fields(self) -> dict[str, "Stored"]:
        if not isinstance(self.value, dict):
            raise self.damaged("must be an object")
        prefix = self.where and f"{self.where}."
        return {key: Stored(value, self.file, prefix + key) for key, value in self.value.items()}

    def __getitem__(self, key: str) -> "Stored":
        if (found := self.fields.get(key)) is None:
            raise self.damaged(f"has no '{printable(key)}'")
        return found

    def optional(self, key: str, read: Callable[["Stored"], T]) -> T | None:
        found = self.fields.get(key)
        return None if found is None or found.value is None else read(found)

    def items(self) -> list["Stored"]:
        if not isinstance(self.value, list):
            raise self.damaged("must be a list")
        return [Stored(item, self.file, f"{self.where}[{i}]") for i, item in enumerate(self.value)]

    def source(self) -> str:
        if not isinstance(self.value, str):
            raise self.damaged("must be text")
        return self.value.encode(errors="replace").decode()

    def text(self) -> str:
        """On one line, and safe to print."""
        return printable(self.source())

    def one_of(self, choices: Iterable[Choice]) -> Choice:
        for choice in (choices := list(choices)):
            if choice == self.value:
                return choice
        raise self.damaged(f"must be {' or '.join(choices)}")

    def count(self, least: int = 0) -> int:
        if type(self.value) is not int or not least <= self.value < _LARGEST:
            raise self.damaged(f"must be a whole number, at least {least}")
        return self.value

    def counts(self) -> tuple[int, ...]:
        return tuple(item.count(1) for item in self.items())

    def number(self) -> float:
        value = self.value
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not 0 <= value < _LARGEST
        ):
            raise self.damaged("must be a number, and not negative")
        return float(value)

    def positive(self) -> float:
        if math.isclose(value := self.number(), 0, abs_tol=1 / _LARGEST):
            raise self.damaged("must be above 0")
        return value
