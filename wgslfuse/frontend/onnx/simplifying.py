"""Rules that take out what an exporter adds: chains of views, and arithmetic that does nothing."""

from wgslfuse.frontend.onnx.matching import axes_of, counted, swaps_last_two, unexpanded
from wgslfuse.frontend.onnx.rewriting import Rule
from wgslfuse.frontend.onnx.terms import Term, number, op
from wgslfuse.frontend.onnx.values import shortest
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.symbolic.dynamic import always_le

_NEUTRAL = {"add": 0, "mul": 1, "sub": 0, "div": 1, "pow": 1, "bitwise_or": 0}
_COMMUTING = ("add", "mul", "bitwise_or")


def _shorter_views(term: Term) -> Term | None:
    match term:
        case Term("reshape" | "expand" | "index", [x]) if x.shape == term.shape:
            return x
        case Term("concat", [x]):
            return x
        case Term("pad", [x, *_]) if not any(term.arguments["pad"]):
            return x
        case Term("reshape", [Term("reshape", [x])]):
            return op("reshape", x, term.shape)
        case Term("expand", [Term("expand", [x])]):
            return x
        case Term("reshape" | "index", [Term("expand", [x])]) if not x.shape:
            return x
        case Term("permute" | "transpose", [x]) if axes_of(term) == [*range(term.rank)]:
            return x
        case Term("permute" | "transpose", [Term("permute" | "transpose", [x]) as inner]):
            return op("permute", x, [axes_of(inner)[axis] for axis in axes_of(term)])
        case Term("permute", [x]) if swaps_last_two(term):
            return op("transpose", x)
        case Term("reshape", [Term("transpose", [x]) as inner]):
            if swaps_last_two(inner) and inner.shape[-2:] == term.shape[-2:]:
                return op("transpose", op("reshape", x, (*term.shape[:-2], *x.shape[-2:])))
    return None


def _unstacked(term: Term) -> Term | None:
    """`GatherND` takes apart the indices that an exporter has just stacked."""
    match term, term.arguments.get("key"):
        case Term("index", [Term("concat", pieces) as joined]), [dots, int(place)] if dots is ...:
            if joined.shape[-1] == len(pieces) and all(p.shape[-1] == 1 for p in pieces):
                return op("reshape", pieces[place], term.shape)
    return None


def _slices_for_positions(term: Term) -> Term | None:
    """`table[positions[:, :t]]`, where those are 0, 1, 2 and so on, is `table[:t]`."""
    if term.op != "index":
        return None
    x, (*before, pick) = term.arguments["x"], term.arguments["key"]
    if isinstance(pick, Term) and (count := counted(pick)):
        return op("reshape", x[(*before, slice(count))], term.shape)
    if isinstance(pick, slice) and pick == slice(pick.stop) and (count := counted(x)):
        is_within = term.node.size == pick.stop and always_le(pick.stop, count)
        if is_within and all(earlier == slice(None) for earlier in before):
            return op("reshape", op("arange", pick.stop), term.shape)
    return None


def _expanding_last(term: Term) -> Term | None:
    """Elementwise ops broadcast by themselves, so most `expand`s then go."""
    is_filled = term.op == "cast" and term.node.is_logical and unexpanded(term).constant is not None
    return (
        term.reading(unexpanded)
        if isinstance(term.node.op, Elementwise) and not is_filled
        else None
    )


def _less_arithmetic(term: Term) -> Term | None:
    match term:
        case Term(name, [_, *_]) if name != "cast" and term.constant is not None:
            if term.node.is_weak:
                return number(int(term.constant))
            return number(shortest(term.constant)) if abs(term.constant) <= F32_MAX else None
        case Term("cast", [x]) if x.constant is not None and term.arguments["dtype"] == "f32":
            return number(x.constant)
        case Term(name, [x, y]) if name in _NEUTRAL and y.constant == _NEUTRAL[name]:
            return x
        case Term(name, [x, y]) if name in _COMMUTING and x.constant == _NEUTRAL[name]:
            return y
        case Term("bitwise_and", [x, y]) if term.node.is_logical and 1 in (x.constant, y.constant):
            return y if x.constant == 1 else x
        case Term("where", [condition, a, b]) if condition.constant is not None:
            return a if condition.constant else b
        case Term("remainder", [x, y]) if (count := counted(x)) and y.node.whole is not None:
            return x if always_le(count, y.node.whole) else None
        case Term("where", [Term("bitwise_not", [condition]), a, b]) if condition.node.is_logical:
            return op("where", condition, b, a)
        case Term("max" | "min", [x]) if unexpanded(x).constant is not None:
            return unexpanded(x)
        case Term("ge", [x, y]) if y.constant == 0 and counted(x):
            return op("cast", 1, "bool")
        case Term("bitwise_not", [Term("eq", [x, y])]):
            return op("ne", x, y)
        case Term("mul", [x, y]) if x is y:
            return op("square", x)
        case Term("pow", [x, y]) if y.constant in (2, 0.5, -0.5):
            return op({2: "square", 0.5: "sqrt", -0.5: "rsqrt"}[y.constant], x)
        case Term("div", [x, y]) if x.constant == 1:
            return op("reciprocal", y)
        case Term("reciprocal", [Term("sqrt", [x])]):
            return op("rsqrt", x)
    return None


RULES: tuple[Rule, ...] = (
    _shorter_views,
    _unstacked,
    _slices_for_positions,
    _expanding_last,
    _less_arithmetic,
)
