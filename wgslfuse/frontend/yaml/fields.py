"""Checks that several parts of a spec share."""

import keyword
import re
import unicodedata
from collections.abc import Mapping, Sequence

from wgslfuse.frontend.yaml.document import Entry, Scalar, as_pairs, is_blank
from wgslfuse.frontend.yaml.scope import RESERVED_NAMES, identifier
from wgslfuse.support.errors import printable, suggest

MAX_LABEL_BYTES = 200

_UNSAFE_IN_A_PATH = re.compile(r'[/\\:*?"<>|]|^\.|\.$')


def known_fields(
    entry: Entry, what: str, keys: Sequence[str], synonyms: Mapping[str, str]
) -> dict[str, Entry]:
    fields: dict[str, Entry] = {}
    for key, value in as_pairs(entry, what):
        name = synonyms.get(key.text, key.text)
        if name not in keys:
            raise key.span.error(f"unknown key '{key.text}' in {what}", suggest(key.text, keys))
        if name in fields:
            raise key.span.error(f"`{name}` is given twice")
        fields[name] = value
    return fields


def refuse_blank(key: Scalar, entry: Entry) -> None:
    if is_blank(entry):
        raise key.span.error(f"'{key.text}' has no value yet")


def is_a_folder_name(text: str) -> bool:
    fits = text.isprintable() and 0 < len(text.encode()) <= MAX_LABEL_BYTES
    return fits and not _UNSAFE_IN_A_PATH.search(text)


def folder_name(scalar: Scalar, what: str) -> str:
    if not is_a_folder_name(text := scalar.text):
        raise scalar.span.error(
            f"{what} becomes a folder's name, and '{printable(text[:60])}' cannot be one",
            f"use up to {MAX_LABEL_BYTES} letters, digits, '_' and '-'",
        )
    return text


def folded(name: str) -> str:
    """What some file systems see: they ignore letter case, and how an accent is encoded."""
    return unicodedata.normalize("NFD", name).casefold()


def refuse_repeats(names: Sequence[Scalar]) -> None:
    seen = set()
    for name in names:
        if identifier(name.text) in seen:
            raise name.span.error(f"'{name.text}' is repeated")
        seen.add(identifier(name.text))


def valid_name(scalar: Scalar) -> Scalar:
    if not scalar.text.isidentifier():
        raise scalar.span.error(
            f"'{printable(scalar.text)}' is not a valid name",
            "use letters, digits and _, and do not start with a digit",
        )
    if keyword.iskeyword(scalar.text) or scalar.text in RESERVED_NAMES:
        raise scalar.span.error(f"'{scalar.text}' is reserved", f"try '{scalar.text}_'")
    return scalar
