"""The package's own `.wgsl` files, expanded.

A file of helpers takes two more directives than the preprocessor knows:

    #helper name              starts a declaration, which is written only if it is used
    #uses name ...            the other helpers that it names
"""

from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from wgslfuse.compiler.wgsl.expr import Expr, as_expr, uses_of
from wgslfuse.compiler.wgsl.preprocessor import expand_own
from wgslfuse.support.traversal import reachable
from wgslfuse.symbolic.index import Index

Helpers = Mapping[str, Expr]
"""Declarations by name, in the order in which they are written."""


def render(template: Path, **values: object) -> Expr:
    """It uses whatever the values that it substitutes use."""
    exprs = {name: as_expr(v) for name, v in values.items() if isinstance(v, Expr | Index)}
    lines, substituted = expand_own(template, values | {n: e.text for n, e in exprs.items()})
    uses = uses_of(exprs[name] for name in substituted & exprs.keys())
    return Expr("\n".join(lines).strip("\n"), uses)


@lru_cache(maxsize=1024)
def helpers_in(template: Path, **values: Hashable) -> Helpers:
    """What stands before the first one only describes the file."""
    sections: dict[str, tuple[list[str], set[str]]] = {}
    lines: list[str] = []
    uses: set[str] = set()
    for line in expand_own(template, values, kept=("helper", "uses"))[0]:
        match line.split():
            case ["#helper", name]:
                lines, uses = sections[name] = [], set()
            case ["#uses", *names]:
                uses.update(names)
            case _:
                lines.append(line)
    return {
        name: Expr("\n".join(lines).strip("\n"), frozenset(uses))
        for name, (lines, uses) in sections.items()
    }


def merged(tables: Iterable[Helpers]) -> Helpers:
    """A module has one namespace, for the helpers of its family and of every storage type."""
    helpers: dict[str, Expr] = {}
    for table in tables:
        for name, helper in table.items():
            first = helpers.setdefault(name, helper)
            assert first == helper, f"two different helpers are named '{name}'"
    return helpers


def reached(helpers: Helpers, users: Iterable[Expr]) -> list[Expr]:
    """The helpers that `users` use, and those that they use in turn."""
    found = set(reachable(uses_of(users), lambda n: helpers[n].uses if n in helpers else ()))
    return [helper for name, helper in helpers.items() if name in found]
