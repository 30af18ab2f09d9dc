"""Reads lists of steps: a spec's own, those of a function, and those that are repeated."""

from __future__ import annotations

import ast
from collections.abc import Container
from dataclasses import dataclass

from wgslfuse.frontend.yaml.declarations import InputDeclaration, SourceName
from wgslfuse.frontend.yaml.document import (
    Entry,
    Fields,
    Scalar,
    as_list,
    as_pairs,
    as_scalar,
    is_blank,
)
from wgslfuse.frontend.yaml.fields import known_fields, refuse_repeats, valid_name
from wgslfuse.frontend.yaml.scope import identifier
from wgslfuse.frontend.yaml.syntax import Argument, Expression, Step, parse_argument, parse_step
from wgslfuse.frontend.yaml.tensors import read_source, read_tensors

REPEAT_KEYS = ("repeat", "ops", "index", "from", "weights", "state")

_SIGNATURE = "write its name and its parameters, as in `block(x, w):`"


@dataclass(frozen=True)
class Block:
    steps: tuple[Step | Repeat, ...]
    entries: tuple[Entry, ...]
    """Each step as it was typed."""


@dataclass(frozen=True)
class Repeat:
    """A step that runs its `body` in rounds, each with tensors of its own."""

    count: Argument
    body: Block
    tensors: tuple[InputDeclaration, ...]
    index: Scalar | None
    prefix: SourceName | None


@dataclass(frozen=True)
class Function:
    name: Scalar
    parameters: tuple[str, ...]
    body: Block

    @property
    def signature(self) -> str:
        return f"{self.name.text}({', '.join(self.parameters)})"


def read_block(entry: Entry, functions: Container[str]) -> Block:
    entries = as_list(entry)
    steps = (
        _repeat(e, functions) if _is_a_repeat(e) else parse_step(e, functions) for e in entries
    )
    return Block(tuple(steps), entries)


def read_functions(entry: Entry) -> dict[str, Function]:
    heads = [(*_signature(key), body) for key, body in as_pairs(entry, "`functions`")]
    refuse_repeats([name for name, _, _ in heads])
    names = {identifier(name.text) for name, _, _ in heads}
    functions = {}
    for name, parameters, body in heads:
        if not (block := read_block(body, names)).steps:
            raise name.span.error(f"the function '{name.text}' has no steps")
        if tensor := next(iter(declared_in(block)), None):
            hint = "declare it outside, and pass it as an argument"
            raise tensor.name.span.error(f"a function can have no {tensor.role} of its own", hint)
        functions[identifier(name.text)] = Function(name, parameters, block)
    return functions


def declared_in(block: Block) -> list[InputDeclaration]:
    """The weights and the state of all its rounds."""
    repeats = (step for step in block.steps if isinstance(step, Repeat))
    return [tensor for step in repeats for tensor in (*step.tensors, *declared_in(step.body))]


def _is_a_repeat(entry: Entry) -> bool:
    return isinstance(entry, Fields) and any(key.text in REPEAT_KEYS[:2] for key, _ in entry.pairs)


def _repeat(entry: Entry, functions: Container[str]) -> Repeat:
    fields = known_fields(entry, "a `repeat`", REPEAT_KEYS, {})
    fields = {key: value for key, value in fields.items() if not is_blank(value)}
    if "repeat" not in fields or not as_list(fields.get("ops", Scalar(entry.span, ""))):
        raise entry.span.error(
            "this step needs both `repeat`, a count, and `ops`, the steps to repeat",
            "to repeat a tensor's elements, use expand",
        )
    return Repeat(
        parse_argument(fields["repeat"]),
        read_block(fields["ops"], functions),
        read_tensors(fields),
        valid_name(as_scalar(fields["index"], "`index`")) if "index" in fields else None,
        read_source(fields["from"]) if "from" in fields else None,
    )


def _signature(key: Scalar) -> tuple[Scalar, tuple[str, ...]]:
    head = parse_argument(key)
    assert isinstance(head, Expression)
    match head.tree:
        case ast.Call(ast.Name() as name, parameters, []):
            parts = [head.at(part) for part in (name, *parameters)]
            name_, *names = (valid_name(Scalar(part.span, part.text)) for part in parts)
            refuse_repeats(names)
            return name_, tuple(identifier(parameter.text) for parameter in names)
    raise key.span.error("this is no function's heading", _SIGNATURE)
