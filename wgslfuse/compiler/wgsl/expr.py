"""Pieces of WGSL that know what they use, so that finished text is never read back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from string import Formatter

from wgslfuse.symbolic.dynamic import Extent, as_u32, is_dynamic
from wgslfuse.symbolic.index import Index

UNIFORMS = "uniforms"
"""The variable that holds dynamic dims and params."""


@dataclass(frozen=True, slots=True)
class Expr:
    """An expression, or whole lines. Combine them with `wgsl`, and not in an f-string."""

    text: str
    uses: frozenset[str] = frozenset()
    """The helpers, uniforms and `var`s that the text names."""


Piece = Expr | Index | Extent | str
"""A whole number stands for a u32, and a `str` for itself."""


def as_expr(piece: Piece) -> Expr:
    if isinstance(piece, Expr):
        return piece
    if isinstance(piece, str):
        return Expr(piece)
    if isinstance(piece, Index):
        return _reading(piece.wgsl, piece.reads_dims)
    return _reading(as_u32(piece), is_dynamic(piece))


def bracketed(extent: Extent) -> Expr:
    """Fit to stand beside any operator."""
    return _reading(as_u32(extent, bracketed=True), is_dynamic(extent))


def wgsl(template: str, *pieces: Piece) -> Expr:
    """`template`, with a piece in place of each `{}`."""
    exprs = list(map(as_expr, pieces))
    return Expr(template.format(*(expr.text for expr in exprs)), uses_of(exprs))


def filled(template: str, pieces: Mapping[str, Piece]) -> Expr:
    """`template`, with a piece in place of each `{name}`. It need not name them all."""
    exprs = {name: as_expr(pieces[name]) for name in _fields(template)}
    texts = {name: expr.text for name, expr in exprs.items()}
    return Expr(template.format_map(texts), uses_of(exprs.values()))


def joined(separator: str, pieces: Iterable[Piece]) -> Expr:
    exprs = list(map(as_expr, pieces))
    return Expr(separator.join(expr.text for expr in exprs), uses_of(exprs))


def named(name: str) -> Expr:
    """A helper, or a `var`."""
    return Expr(name, frozenset([name]))


def call(helper: str, *arguments: Piece) -> Expr:
    return wgsl("{}({})", named(helper), joined(", ", arguments))


def uses_of(exprs: Iterable[Expr]) -> frozenset[str]:
    return frozenset[str]().union(*(expr.uses for expr in exprs))


def _reading(text: str, reads_dims: bool) -> Expr:
    return Expr(text, frozenset([UNIFORMS])) if reads_dims else Expr(text)


@cache
def _fields(template: str) -> frozenset[str]:
    return frozenset(name for _, name, _, _ in Formatter().parse(template) if name)
