"""The errors that a user is meant to read, each with its exit code."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

_EXCERPT_WIDTH = 88
_JOINERS = "\u200c\u200d"  # Emoji and Persian words hold them.
_LONGEST_MESSAGE = 400
_MAX_CHOICES_LISTED = 12
# difflib takes quadratic time for each choice.
_MAX_CHOICES_COMPARED = 1000
_LONGEST_WORD_COMPARED = 100


@dataclass(frozen=True)
class Location:
    """A span of one line in a file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    text: str
    width: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, with carets under the span."""
        start = max(0, self.column - _EXCERPT_WIDTH + 20) if len(self.text) > _EXCERPT_WIDTH else 0
        shown = printable(self.text[start : start + _EXCERPT_WIDTH])
        indent = self.column - 1 - start
        carets = "^" * max(1, min(self.width, len(shown) - indent))
        gutter = " " * len(str(self.line))
        return f"  {self.line} | {shown}\n  {gutter} | {' ' * indent}{carets}"


class WgslfuseError(Exception):
    """The base of every error that wgslfuse raises on purpose."""

    exit_code = 1

    def __init__(
        self, message: str, location: Location | None = None, hint: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.location = location
        self.hint = hint

    def __str__(self) -> str:
        return annotated(self.message, self.location, self.hint)


class InputError(WgslfuseError):
    """An argument, array or file that cannot be used."""

    exit_code = 2


class SpecError(InputError):
    """A spec that cannot be read, or that describes no valid computation."""


class AdapterError(WgslfuseError):
    """No adapter could be opened, or it failed while running."""


class CompileError(WgslfuseError):
    """A shader that the preprocessor or the adapter refused."""


class LimitError(WgslfuseError):
    """A case that needs more than the adapter has."""


class SpecWarning(UserWarning):
    """A spec or a traced call that is valid, but is unlikely to mean what was typed."""


def annotated(message: str, location: Location | None = None, hint: str | None = None) -> str:
    text = f"{location}: {message}\n{location.excerpt()}" if location else message
    return f"{text}\n  {hint}" if hint else text


def suggest(word: str, choices: Iterable[str]) -> str | None:
    """A "did you mean" for `word`, or the choices themselves if they are few and none is close."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    rivals = list(by_lowercase)[-_MAX_CHOICES_COMPARED:] * (len(word) <= _LONGEST_WORD_COMPARED)
    if close := difflib.get_close_matches(word.lower(), rivals, n=1):
        return f"did you mean '{by_lowercase[close[0]]}'?"
    if 0 < len(by_lowercase) <= _MAX_CHOICES_LISTED:
        return f"expected one of: {', '.join(by_lowercase.values())}"
    return None


def printable(text: str) -> str:
    """`text` on one line, with nothing that a terminal or a WGSL comment would act on."""
    return "".join(char if char.isprintable() or char in _JOINERS else " " for char in text)


def abridged(text: str) -> str:
    """`printable(text)`, less its middle if a user's words have made it too long to read."""
    half = _LONGEST_MESSAGE // 2
    return printable(text if len(text) <= _LONGEST_MESSAGE else f"{text[:half]}...{text[-half:]}")
