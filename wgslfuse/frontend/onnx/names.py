"""Names that a spec allows, made from the model's own."""

import keyword
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from wgslfuse.frontend.onnx.terms import Term
from wgslfuse.frontend.yaml.scope import RESERVED_NAMES, identifier
from wgslfuse.graph.nodes import in_order

_LONGEST_NAME = 48
_ANONYMOUS = re.compile(r"(onnx::\w+_|val_|input\.|_v_)?\d*")
"""What exporters call a value that has no name of its own."""
_MADE_BY_A_NODE = re.compile(r"/[^/]*_output_\d+$")

Words = tuple[str, ...]


def is_allowed(name: str) -> bool:
    is_reserved = keyword.iskeyword(name) or name in RESERVED_NAMES
    return name.isidentifier() and identifier(name) == name and not is_reserved


class Names:
    """Gives each name out once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def keeping(self, names: Iterable[str]) -> dict[str, str]:
        """Each as it is, where a spec allows that."""
        names = list(dict.fromkeys(names))
        kept = set(filter(is_allowed, names)) - self._taken
        self._taken |= kept
        return {name: name if name in kept else self.like(name) for name in names}

    def like(self, text: str) -> str:
        spaced = "".join(c if f"_{c}".isidentifier() else " " for c in identifier(text))
        stem = identifier("_".join(spaced.split())[-_LONGEST_NAME:]).strip("_") or "x"
        stem = stem if stem.isidentifier() else f"x{stem}"
        stem = stem if is_allowed(stem) else f"{stem}_"
        choices = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        self._taken.add(name := next(name for name in choices if name not in self._taken))
        return name


def scope_of(term: Term, origins: Mapping[Term, str]) -> Words:
    """The part of the model that a term is in, as its weights or else its own name tell."""
    weights = (_words(x.arguments["name"]) for x in term.operands if x.op == "weight")
    return next((words[:-1] for words in weights if words[1:]), _words(origins.get(term, "")))


def name_weights(
    outputs: Iterable[Term], origins: Mapping[Term, str], names: Names
) -> dict[Term, str]:
    """One with no name of its own is named for the first op that reads it."""
    terms = in_order(outputs)
    paths = {term: _words(term.arguments["name"]) for term in terms if term.op == "weight"}
    for term in terms:
        for weight in (operand for operand in term.operands if paths.get(operand) == ()):
            role = "bias" if weight is term.arguments.get("bias") else "weight"
            paths[weight] = *(scope_of(term, origins) or [term.op]), role
    return dict(zip(paths, map(names.like, shortened([*paths.values()], least=2)), strict=True))


def shortened(paths: Sequence[Words], least: int) -> list[str]:
    """Each one's numbered words, and its last few: as many as tell it from the others."""

    def short(words: Words, kept: int) -> str:
        return "_".join([*(w for w in words[:-kept] if w[-1].isdigit()), *words[-kept:]])

    lengths = range(least, max(map(len, paths), default=0) + 1)
    counts = {kept: Counter(short(words, kept) for words in set(paths)) for kept in lengths}
    return [
        short(words, next((k for k in lengths if counts[k][short(words, k)] == 1), least))
        for words in paths
    ]


def _words(name: str) -> Words:
    """`/encoder/layer.0/LayerNorm/Add_output_0` gives encoder, layer0 and layer_norm."""
    if _ANONYMOUS.fullmatch(name):
        return ()
    path = re.sub(r"\.(?=\d+(?:[./]|$))", "", _MADE_BY_A_NODE.sub("", name))
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path).lower()
    return tuple(filter(None, re.split(r"[./:]", snake)))
