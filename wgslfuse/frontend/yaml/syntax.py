"""Steps and expressions as syntax trees. Python's parser reads them; Python never runs them."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Container
from dataclasses import dataclass

from wgslfuse.frontend.yaml.document import (
    Blame,
    Entry,
    Fields,
    Items,
    Scalar,
    Span,
    as_list,
    is_blank,
)
from wgslfuse.graph.nodes import Op
from wgslfuse.graph.ops import find_op, is_op
from wgslfuse.graph.params import Kind

MAX_EXPRESSION_LENGTH = 20_000

# Each is as long as what it replaces, so that columns stay true.
_YAML_SPELLINGS = {".inf": "inf ", "+.inf": "+ inf", "-.inf": "- inf"}
_TYPOGRAPHY = str.maketrans("\n\r\t\u2212", "   -")


@dataclass(frozen=True)
class Expression:
    tree: ast.expr | ast.keyword
    scalar: Scalar

    def at(self, tree: ast.expr | ast.keyword) -> Expression:
        return Expression(tree, self.scalar)

    @property
    def span(self) -> Span:
        return self.scalar.part(*self._bounds())

    @property
    def text(self) -> str:
        start, end = self._bounds()
        return "None" if is_blank(self.scalar) else _python_text(self.scalar)[start:end]

    def _bounds(self) -> list[int]:
        encoded = _python_text(self.scalar).encode()  # The parser counts in UTF-8 bytes.
        offsets = self.tree.col_offset, self.tree.end_col_offset
        return [len(encoded[:at].decode()) for at in offsets]


@dataclass(frozen=True)
class ListArgument:
    """A YAML list of expressions."""

    items: tuple[Argument, ...]
    span: Span

    @property
    def text(self) -> str:
        return f"[{', '.join(item.text for item in self.items)}]"


Argument = Expression | ListArgument


@dataclass(frozen=True)
class ChainStep:
    """An op on the running value."""

    op: Op
    span: Span
    positional: tuple[Argument, ...] = ()
    keywords: tuple[tuple[Scalar, Argument], ...] = ()
    word: str | None = None
    """The step as it was typed, if that is the op's name alone."""


@dataclass(frozen=True)
class FunctionStep:
    """One of the spec's functions, on the running value."""

    name: Scalar
    positional: tuple[Argument, ...] = ()
    keywords: tuple[tuple[Scalar, Argument], ...] = ()


@dataclass(frozen=True)
class ExpressionStep:
    value: Expression
    target: Expression | None = None


Step = ChainStep | FunctionStep | ExpressionStep


def parse_step(entry: Entry, functions: Container[str] = ()) -> Step:
    """A function hides an op of the same name, so that no new op can break a spec."""
    if isinstance(entry, Fields):
        return _chain_step(entry, functions)
    if isinstance(entry, Items) or is_blank(entry):
        raise entry.span.error(
            "a step is an op's name, `op: arguments`, or `name = expression`",
        )
    if entry.text in functions:
        return FunctionStep(entry)
    if is_op(entry.text):
        return ChainStep(find_op(entry.text), entry.span, word=entry.text)
    match _parse(entry):
        case ast.Expr(value):
            return ExpressionStep(Expression(value, entry))
        case ast.Assign([ast.Name() | ast.Subscript() | ast.Tuple() | ast.List() as target], value):
            return ExpressionStep(Expression(value, entry), Expression(target, entry))
        case ast.AugAssign(ast.Name() | ast.Subscript() as target, symbol, value) as statement:
            updated = ast.copy_location(ast.BinOp(target, symbol, value), statement)
            return ExpressionStep(Expression(updated, entry), Expression(target, entry))
        case ast.AnnAssign(ast.Name(name)) if is_op(name):
            raise entry.span.error(f"YAML needs a space after the ':' of '{name}:'")
    raise entry.span.error("a step assigns one expression to one name, as in `y = x + 1`")


def parse_argument(entry: Entry) -> Argument:
    if isinstance(entry, Fields):
        raise entry.span.error("expected a value or a list, not a mapping")
    if isinstance(entry, Items):
        return ListArgument(tuple(map(parse_argument, entry.items)), entry.span)
    statement = _parse(Scalar(entry.span, "None") if is_blank(entry) else entry)
    if not isinstance(statement, ast.Expr):
        raise entry.span.error("expected a value", "write a keyword argument as `{name: value}`")
    return Expression(statement.value, entry)


def parse_list(entry: Entry) -> tuple[Argument, ...]:
    """The items of `[a, b]`, `(a, b)` or `a, b`. One value is a list of one."""
    argument = parse_argument(entry)
    if isinstance(argument, ListArgument):
        return argument.items
    if isinstance(argument.tree, ast.List | ast.Tuple):
        return tuple(map(argument.at, argument.tree.elts))
    return (argument,)


def _chain_step(entry: Fields, functions: Container[str]) -> ChainStep | FunctionStep:
    if not entry.pairs:
        raise entry.span.error("this step names no op")
    (key, value), *others = entry.pairs
    if re.search(r"[=(\[]", key.text):
        raise entry.span.error(
            "YAML read this step as a mapping, because of its ': '", "put the step in quotes"
        )
    op = None if key.text in functions else _chained_op(key)
    if others:
        raise others[0][0].span.error(
            f"a step holds one op, and this one has '{key.text}' already",
            f"start a new step with '- ', or indent arguments further than '{key.text}'",
        )
    if isinstance(value, Fields):
        keywords = tuple((name, parse_argument(item)) for name, item in value.pairs)
        return ChainStep(op, key.span, (), keywords) if op else FunctionStep(key, (), keywords)
    if not op:
        return FunctionStep(key, parse_list(value) if as_list(value) else ())
    # As for `reshape` and `pad`, a list is one argument where the first takes a list of extents.
    if op.params[-1].kind is Kind.INTEGERS or any(p.kind is Kind.SHAPE for p in op.params[1:2]):
        return ChainStep(op, key.span, (parse_argument(value),))
    return ChainStep(op, key.span, parse_list(value) if as_list(value) else ())


def _chained_op(key: Scalar) -> Op:
    with Blame(key):
        op = find_op(key.text)
    if op.params[0].kind is Kind.TENSORS:
        raise key.span.error(f"{op.name} takes a list", f"write {op.name}([_, other], axis)")
    if op.params[0].kind is not Kind.TENSOR:
        raise key.span.error(f"{op.name} takes no tensor", f"write name = {op.name}(...)")
    return op


def _python_text(scalar: Scalar) -> str:
    return _YAML_SPELLINGS.get(scalar.text.lower(), scalar.text).translate(_TYPOGRAPHY)


def _parse(scalar: Scalar) -> ast.stmt:
    if len(scalar.text) > MAX_EXPRESSION_LENGTH:
        message = f"an expression may have at most {MAX_EXPRESSION_LENGTH:,} characters"
        raise scalar.span.error(message, "split it into steps")
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(_python_text(scalar)).body
    except SyntaxError as error:
        at = min(max((error.offset or 1) - 1, 0), len(scalar.text) - 1)
        is_cut = scalar.span.source.startswith(",", scalar.span.end)
        hint = "YAML ended it at the comma: put it in quotes" if is_cut else None
        message = f"cannot read this expression: {error.msg}"
        raise scalar.part(at, at + 1).error(message, hint) from None
    except (RecursionError, MemoryError):
        raise scalar.span.error("this expression is too deep", "split it into steps") from None
    except ValueError as error:
        raise scalar.span.error(f"cannot read this expression: {error}") from None
    if len(statements) != 1:
        raise scalar.span.error("expected one expression")
    return statements[0]
