"""Warnings for a spec that loads, but cannot mean what was typed. They never change its meaning."""

import ast
import re
import warnings
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from wgslfuse.frontend.call_slips import Given, WrittenCall, can_slip, find_slip
from wgslfuse.frontend.yaml.blocks import Block, Repeat
from wgslfuse.frontend.yaml.declarations import InputDeclaration
from wgslfuse.frontend.yaml.document import Entry, Items, Scalar, Span, as_list
from wgslfuse.frontend.yaml.scope import RUNNING_VALUE, identifier
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.frontend.yaml.syntax import (
    Argument,
    ChainStep,
    Expression,
    ExpressionStep,
    FunctionStep,
    ListArgument,
    Step,
)
from wgslfuse.frontend.yaml.tally import Applied
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.uniforms import Field
from wgslfuse.support.errors import SpecWarning, abridged, annotated

MAX_WARNINGS = 10

_QUOTED = re.compile(r"""(?:[&!]\S*\s+)*["'|>]""")
_LIST_ITEM = re.compile(r" *- (?:\w+ *= *(?P<value>[^=]))?")
_DECIMAL_COMMA = re.compile(r"(?<![\w.])(\d+),(\d+)\Z")
_DIGITS = re.compile(r"\d*")


@dataclass(frozen=True)
class _Doubt:
    span: Span
    message: str
    hint: str


def warn_of_slips(spec: Spec, fields: dict[str, Entry], calls: Sequence[Applied]) -> None:
    """`calls` are those that the spec makes at one of its sizes."""
    dims = {identifier(dim) for size in spec.sizes.values() for dim in size}
    steps = as_list(fields["ops"])
    doubts = chain(
        *(_joined_lines(entry) for key, entry in fields.items() if key != "description"),
        _misread_calls(calls, dims),
        _unused_steps(spec),
        _commas_after_zero(steps),
    )
    shown = dict.fromkeys(islice(doubts, MAX_WARNINGS))
    for doubt in sorted(shown, key=lambda doubt: doubt.span.start):
        text = annotated(abridged(doubt.message), doubt.span.location(), abridged(doubt.hint))
        warnings.warn(text, SpecWarning, stacklevel=2)
    if next(doubts, None):
        text = f"{spec.origin.file}: there are more warnings than these"
        warnings.warn(text, SpecWarning, stacklevel=2)


def _joined_lines(entry: Entry) -> Iterator[_Doubt]:
    """A list's next item, if it is indented too far, is more text of the item above."""
    for span in dict.fromkeys(scalar.span for scalar in _scalars(entry)):  # Aliases repeat them.
        first, *others = span.source[span.start : span.end].split("\n")
        if not others or _QUOTED.match(first):
            continue
        line_start = span.source.rfind("\n", 0, span.start) + 1
        above = span.source[line_start : span.start] + first
        # Another operator that leads a line shows that the break is meant.
        if not (item := _LIST_ITEM.match(above)) or any(map(_leads_with_operator, others)):
            continue
        at, depth = span.start + len(first) + 1, _depth(above)
        for line in others:
            indent = len(line) - len(line.lstrip())
            is_aligned = item["value"] and indent >= item.start("value")
            if line.startswith("- ", indent) and not depth and not is_aligned:
                yield _Doubt(
                    Span(span.file, span.source, at + indent, at + len(line)),
                    "this line is indented further than its list, so it is subtracted from "
                    "the line above",
                    "line its '-' up with the one above; or to subtract, end that line with '-'",
                )
            at, depth = at + len(line) + 1, depth + _depth(line)


def _scalars(entry: Entry) -> Iterator[Scalar]:
    if isinstance(entry, Scalar):
        yield entry
        return
    for inner in entry.items if isinstance(entry, Items) else (value for _, value in entry.pairs):
        yield from _scalars(inner)


def _leads_with_operator(line: str) -> bool:
    return line.lstrip().startswith(("+", "*", "/", "@"))


def _depth(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def _misread_calls(calls: Sequence[Applied], dims: Container[str]) -> Iterator[_Doubt]:
    for applied in (applied for applied in calls if can_slip(applied.op)):
        written = dict(zip(applied.values, (*applied.positional, *applied.keywords), strict=True))
        given = [(name, _given(written[name], applied.values[name], dims)) for name in written]
        count = len(applied.positional)
        call = WrittenCall(applied.op, [value for _, value in given[:count]], dict(given[count:]))
        if (slip := find_slip(call)) and (culprit := written[slip.param]):
            yield _Doubt(culprit.span, slip.message(call), slip.hint)


def _given(argument: Argument | None, value: object, dims: Container[str]) -> Given:
    text = argument.text if argument else RUNNING_VALUE
    match argument, value:
        case Expression(ast.Constant(int(literal) | float(literal))), _:
            return Given(text, number=literal)
        case _, Node() as node:
            number = node.constant if node.whole is None else node.whole
            default = node.uniform.value if isinstance(node.uniform, Field) else None
            return Given(text, node.shape, number, identifier(text) in dims, default)
        case _, str(word) if word.lower() in ("true", "false"):
            return Given(text, number=word.lower() == "true")
    return Given(text)


def _unused_steps(spec: Spec) -> Iterator[_Doubt]:
    outputs = {identifier(output.name.text) for output in spec.outputs or ()}
    blocks = [(spec.body, outputs | ({RUNNING_VALUE} if spec.outputs is None else set()))]
    blocks += [(function.body, {RUNNING_VALUE}) for function in spec.functions.values()]
    for body, wanted in blocks:
        state = _state_among(spec.inputs) if body is spec.body else set()
        for block, position in reversed(list(_unread(body, wanted, state))):
            step, entries = block.steps[position], block.entries
            pair, span = entries[max(position - 1, 0) : position + 2], entries[position].span
            if doubt := next(filter(None, map(_decimal_comma, pair, pair[1:])), None):
                yield doubt
            elif name := _target(step):
                or_list = f", or list '{name}' under `outputs`" if body is spec.body else ""
                hint = f"use it in a later step{or_list}"
                yield _Doubt(span, f"nothing uses this value of '{name}'", hint)
            else:
                hint = f"to go on from it, write {RUNNING_VALUE} in the next step"
                if position == len(entries) - 1:
                    hint = (
                        f"to store it, add the step `y = {RUNNING_VALUE}` "
                        "and list y under `outputs`"
                    )
                yield _Doubt(span, "nothing uses this step's value", hint)


def _state_among(tensors: Iterable[InputDeclaration]) -> set[str]:
    return {identifier(item.name.text) for item in tensors if item.role == "state"}


def _unread(block: Block, wanted: set[str], state: set[str]) -> Iterator[tuple[Block, int]]:
    """The steps whose value nothing names, the last first. The graph would miss numbers.

    `wanted` are the names that are read after the block. It leaves those that are read from before.
    """
    for position, step in reversed(list(enumerate(block.steps))):
        if isinstance(step, Repeat):
            wanted.update(_names_read(step))  # By the next round.
            yield from _unread(step.body, set(wanted), state | _state_among(step.tensors))
            continue
        target = step.target if isinstance(step, ExpressionStep) else None
        names = {RUNNING_VALUE, *(_names_read(target) if target else ())}
        if names & state:  # A write is a result, and may read names in its index.
            wanted |= names - {RUNNING_VALUE}
        else:
            if wanted.isdisjoint(names):
                yield block, position
            wanted -= names
        wanted.update(_names_read(step))


def _target(step: Step | Repeat) -> str | None:
    match step:
        case ExpressionStep(target=Expression(ast.Name(name))) if name != RUNNING_VALUE:
            return name
    return None


def _names_read(part: Step | Repeat | Argument) -> Iterator[str]:
    match part:
        case ChainStep() | FunctionStep():
            word = part.word if isinstance(part, ChainStep) else None
            yield from (RUNNING_VALUE, word or RUNNING_VALUE)
            for argument in (*part.positional, *(argument for _, argument in part.keywords)):
                yield from _names_read(argument)
        case Repeat(count, body):
            targets = [s.target for s in body.steps if isinstance(s, ExpressionStep) and s.target]
            indices = (target for target in targets if isinstance(target.tree, ast.Subscript))
            for inner in chain([count], body.steps, indices):
                yield from _names_read(inner)
        case ExpressionStep(value):
            yield from _names_read(value)
        case ListArgument(items):
            yield from chain.from_iterable(map(_names_read, items))
        case Expression(tree):
            yield from (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


def _commas_after_zero(entries: Sequence[Entry]) -> Iterator[_Doubt]:
    """`_ * 0,5 + _` uses both of its steps, but no step is meant to end in a bare 0."""
    for doubt in filter(None, map(_decimal_comma, entries, entries[1:])):
        if doubt.span.source.startswith("0,", doubt.span.start):
            yield doubt


def _decimal_comma(before: Entry, after: Entry) -> _Doubt | None:
    """In `[x * 1,5]`, YAML ends the first step at the comma."""
    span = before.span
    digits = _DIGITS.match(span.source, after.span.start)
    assert digits
    if not (number := _DECIMAL_COMMA.search(span.source, span.start, digits.end())):
        return None
    return _Doubt(
        Span(span.file, span.source, *number.span()),
        "this comma ends one step and starts another",
        f"did you mean {number[1]}.{number[2]}?",
    )
