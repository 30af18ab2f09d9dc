"""Writes terms as a spec's steps. What is read once goes inside its reader, while lines fit."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from wgslfuse.frontend.onnx.names import Names, scope_of, shortened
from wgslfuse.frontend.onnx.terms import Term
from wgslfuse.frontend.yaml.scope import OPERATORS
from wgslfuse.graph.nodes import in_order
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.params import REQUIRED, Kind, Param
from wgslfuse.symbolic.dynamic import Dynamic

_WIDTH = 100
"""Of an expression, with each name counted as `_NAME`."""
_NAME = ast.Name("n" * 12)
_SYMBOLS = {name: symbol for symbol, name in OPERATORS.items()}
_UNARY = {"neg": ast.USub, "bitwise_not": ast.Invert}


def write_steps(
    outputs: Mapping[str, Term],
    tensors: Mapping[Term, str],
    origins: Mapping[Term, str],
    names: Names,
) -> list[str]:
    """`tensors` has the names of the inputs and the weights."""
    terms = in_order(outputs.values())
    stepped = _with_steps(terms, {*tensors, *outputs.values()})
    named = {term: name for name, term in reversed(list(outputs.items()))} | dict(tensors)
    unnamed = [term for term in terms if term in stepped and term not in named]
    paths = [scope_of(main := _main_part(term, stepped), origins) or (main.op,) for term in unnamed]
    named |= zip(unnamed, map(names.like, shortened(paths, least=1)), strict=True)
    writer = _Writer({term: ast.Name(name) for term, name in named.items()})
    steps = [f"{named[t]} = {writer.text(t)}" for t in terms if t in named and t not in tensors]
    aliases = [f"{name} = {named[t]}" for name, t in outputs.items() if named[t] != name]
    return steps + aliases or [f"{name} = {name}" for name in outputs]


def _with_steps(terms: Sequence[Term], named: set[Term]) -> set[Term]:
    reads = Counter(operand for term in terms for operand in term.operands)
    shared = {t for t in terms if reads[t] > 1 and t.op != "number" and t.constant is None}
    writer = _Writer(dict.fromkeys(named | shared, _NAME))
    for term in terms:
        width = _WIDTH * (2 if _only_wraps(term) else 1)
        inner = (x for x in dict.fromkeys(term.operands) if x not in writer.names)
        for operand in sorted(inner, key=writer.length, reverse=True):
            if writer.length(term) > width and writer.length(operand) > 2 * len(_NAME.id):
                writer.names[operand] = _NAME
    return set(writer.names)


def _only_wraps(term: Term) -> bool:
    """As a view or an activation does. Such an op stays in its operand's step for longer."""
    return len(term.operands) == 1 and bool(term.node.op and term.node.op.is_pointwise)


def _main_part(term: Term, stepped: set[Term]) -> Term:
    """What a step is named after: the last op in it that has weights."""
    own = [*(part for part in in_order(term.operands, stepped) if part not in stepped), term]
    weighted = (p for p in reversed(own) if any(x.op == "weight" for x in p.operands))
    return next(weighted, term)


class _Writer:
    def __init__(self, names: dict[Term, ast.Name]) -> None:
        self.names = names

    def text(self, term: Term) -> str:
        return "" if term.op in ("input", "weight") else ast.unparse(self._expression(term))

    def length(self, term: Term) -> int:
        return len(self.text(term))

    def _value(self, value: object) -> ast.expr:
        match value:
            case Term():
                return self.names.get(value) or self._expression(value)
            case tuple():
                return ast.List(list(map(self._value, value)))
            case slice():
                ends = value.start, value.stop, value.step
                return ast.Slice(*(None if end is None else self._value(end) for end in ends))
            case bool() | str():
                return ast.Name(str(value).lower())
            case int() | float() if value < 0:
                return ast.UnaryOp(ast.USub(), self._value(-value))
            case Dynamic():
                return ast.parse(str(value), mode="eval").body
        return ast.Name("..." if value is ... else repr(value))

    def _expression(self, term: Term) -> ast.expr:
        name, arguments = term.op, term.arguments
        if name == "number":
            return self._value(arguments["value"])
        if key := arguments["key"] if name == "index" else _new_axes(term):
            picks = list(map(self._value, key))
            return ast.Subscript(
                self._value(arguments["x"]), ast.Tuple(picks) if picks[1:] else picks[0]
            )
        if name in _UNARY:
            return ast.UnaryOp(_UNARY[name](), self._value(term.operands[0]))
        if (symbol := _SYMBOLS.get(name)) and not _is_a_slip_as_an_operator(term):
            (left, right), operator = map(self._value, term.operands), symbol()
            if isinstance(operator, ast.cmpop):
                return ast.Compare(left, [operator], [right])
            assert isinstance(operator, ast.operator)
            return ast.BinOp(left, operator, right)
        call = ast.Call(ast.Name(name), [], [])
        for place, param in enumerate(OPS[name].params):
            if (value := arguments.get(param.name)) is None:
                continue
            if place == len(call.args) and _needs_no_keyword(param, value):
                call.args.append(self._value(value))
            else:
                call.keywords.append(ast.keyword(param.name, self._value(value)))
        return call if term.part is None else ast.Subscript(call, self._value(term.part))


def _needs_no_keyword(param: Param, value: object) -> bool:
    is_a_tensor = isinstance(value, Term) and bool(value.shape)
    is_plain = param.name in ("axis", "stop") or (param.kind is Kind.TENSOR and is_a_tensor)
    return param.default is REQUIRED or is_plain


def _is_a_slip_as_an_operator(term: Term) -> bool:
    """A spec refuses `x / 0` and `2 ^ 10`, and takes the same as calls."""
    divides = term.op in ("div", "floor_divide", "remainder")
    return term.op == "bitwise_xor" or (divides and term.operands[1].constant == 0)


def _new_axes(term: Term) -> tuple[slice | None, ...]:
    """The key for `x[:, None]`, if it is a reshape that does no more."""
    if term.op != "reshape" or term.rank <= (x := term.operands[0]).rank:
        return ()
    left = list(x.shape)

    def picks() -> Iterator[slice | None]:
        for extent in term.shape:
            yield slice(None) if left[:1] == [extent] and left.pop(0) else None

    key = list(picks())
    while key and key[-1] is not None:
        key.pop()
    return () if left else tuple(key)
