"""Evaluates steps and expressions into Graph nodes."""

import ast
import math
import unicodedata
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy

from wgslfuse.frontend.yaml.document import Blame, Scalar, Span
from wgslfuse.frontend.yaml.first_ops import FIRST_OPS
from wgslfuse.frontend.yaml.syntax import (
    Argument,
    ChainStep,
    Expression,
    FunctionStep,
    ListArgument,
)
from wgslfuse.frontend.yaml.tally import Applied, Tally
from wgslfuse.graph.arguments import FIXED_AT_BUILD, apply_op, read_argument, results_of
from wgslfuse.graph.foreign import other_op_hint
from wgslfuse.graph.nodes import Node, Op, constant, number
from wgslfuse.graph.ops import call, find_op, is_op, suggest_op
from wgslfuse.graph.ops.lookups import index_into
from wgslfuse.graph.ops.slices import Subscript
from wgslfuse.graph.shape_rules import check_index
from wgslfuse.plan.uniforms import Field
from wgslfuse.support.errors import SpecError, suggest
from wgslfuse.symbolic.dynamic import (
    MAX_WRITTEN_WEIGHT,
    Dynamic,
    Extent,
    check_weight,
    upper_bound,
)
from wgslfuse.symbolic.shapes import Shape

RUNNING_VALUE = "_"
RESERVED_NAMES = (RUNNING_VALUE, "inf")
MAX_NESTING = 100
MAX_DECLARED_ELEMENTS = 1 << 64
"""Far past what runs, as such a case is only skipped. Thirty outer products would fill memory."""

_NESTING_OF_A_CALL = 3
OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}


def identifier(name: str) -> str:
    """`name` as Python's parser spells it, which folds look-alikes such as the two mu signs."""
    return unicodedata.normalize("NFKC", name)


def check_element_count(shape: Shape) -> None:
    if math.prod(map(upper_bound, shape)) > MAX_DECLARED_ELEMENTS:
        raise SpecError("a value may have at most 2**64 elements")


Callee = Callable[["Scope", Sequence[Node], Mapping[str, Node], Span], Node]
"""One of a spec's functions. It takes its caller, its arguments and the place of the call."""


class Scope:
    """The dims, params, functions and values that an expression can name."""

    def __init__(
        self,
        dims: Mapping[str, Extent | float],
        params: Iterable[Field] = (),
        functions: Mapping[str, Callee] | None = None,
        tally: Tally | None = None,
    ) -> None:
        self.tally = tally or Tally()
        self.values: dict[str, Node] = {}
        self._dims = {identifier(name): number(value) for name, value in dims.items()}
        self._params = {identifier(param.name): number(param) for param in params}
        self._functions = functions or {}
        self._names = ChainMap(self.values, self._params, self._dims)
        self._callers: tuple[str, ...] = ()
        self._nesting = 0

    def for_function(self, name: str, arguments: dict[str, Node]) -> "Scope":
        """It has values of its own, which may hide dims and params."""
        if name in self._callers:
            raise SpecError(f"'{name}' calls itself, and so would never end")
        if self._nesting >= MAX_NESTING:
            raise SpecError("functions call each other too deeply")
        inner = copy(self)
        inner.values, inner._names = arguments, ChainMap(arguments, self._params, self._dims)
        inner._callers, inner._nesting = (*self._callers, name), self._nesting + _NESTING_OF_A_CALL
        return inner

    @contextmanager
    def with_dim(self, name: Scalar, value: int) -> Iterator[None]:
        """The index of a round. In a function, it may hide that of a caller's round."""
        dim, outer = identifier(name.text), dict(self._dims)
        if dim in (self.values if self._callers else self._names):
            raise name.span.error(f"'{name.text}' names something else already")
        self._dims[dim] = number(value)
        yield
        del self._dims[dim]
        self._dims |= outer

    def bind(self, name: str, node: Node) -> None:
        for kind, names in (("dim", self._dims), ("param", self._params)):
            if identifier(name) in names and not self._callers:
                raise SpecError(f"'{name}' is a {kind}, so it cannot also name a tensor")
        self.values[identifier(name)] = node

    def lookup(self, name: str) -> Node:
        name = identifier(name)
        if found := self._names.get(name):
            return found
        if name == "inf":
            return constant(math.inf)
        hint = suggest(name, [known for known in self._names if known != RUNNING_VALUE])
        if name in self._functions or (self.values and is_op(name)):
            kind = "a function" if name in self._functions else "an op"
            raise SpecError(f"'{name}' is {kind}, not a value", hint=f"call it: {name}(...)")
        if self._callers and not (hint or "").startswith("did you"):
            hint = "a function sees no tensor but its own: pass it as an argument"
        if self.values or self._callers:
            raise SpecError(f"unknown name '{name}'", hint=hint)
        raise SpecError(f"unknown dim '{name}'", hint=hint or "give it a value under `sizes`")

    def tensor(self, argument: Argument) -> Node:
        value = self._evaluate(argument)
        if not isinstance(value, Node):
            is_a_call = isinstance(argument, Expression) and isinstance(argument.tree, ast.Call)
            hint = "this has several results: name them, as in `a, b = ...`" if is_a_call else None
            raise argument.span.error("expected a tensor or a number", hint)
        return value

    def tensors(self, argument: Argument) -> list[Node]:
        value = self._evaluate(argument)
        if not isinstance(value, list) or not all(isinstance(item, Node) for item in value):
            raise argument.span.error("expected several values, as topk, split and chunk give")
        return value

    def key(self, expression: Expression) -> list[Subscript | Node]:
        """What stands between brackets."""
        tree = expression.tree
        picks = tree.elts if isinstance(tree, ast.Tuple) else [tree]
        return [self._pick(expression.at(pick)) for pick in picks]

    def number(self, argument: Argument) -> float:
        value = self._evaluate(argument)
        if not isinstance(value, Node) or value.constant is None:
            varies = isinstance(value, Node) and value.is_number
            raise argument.span.error("expected a number", FIXED_AT_BUILD if varies else None)
        return value.constant

    def integer(self, argument: Argument) -> int:
        value = self.number(argument)
        if not value.is_integer():
            raise argument.span.error(f"expected a whole number, and this is {value:g}")
        return int(value)

    def extent(self, argument: Argument) -> Extent:
        """A whole number, which may be dynamic."""
        return self._as_extent(self._evaluate(argument), argument)

    def chain(self, step: ChainStep) -> Node:
        op = step.op
        if op.name not in FIRST_OPS and step.word and step.word in self.values:
            return self.values[step.word]
        arguments: dict[str, object] = {op.params[0].name: self.lookup(RUNNING_VALUE)}
        for position, argument in enumerate(step.positional, start=1):
            with Blame(argument):
                self._pass(arguments, op, position, argument)
        for key, argument in step.keywords:
            with Blame(key):
                self._pass(arguments, op, key.text, argument)
        keywords = [argument for _, argument in step.keywords]
        applied = Applied(op, [None, *step.positional], keywords, arguments)
        self.tally.calls.setdefault(id(step), applied)
        with Blame(step):
            return _bounded(apply_op(op, arguments))

    def chain_function(self, step: FunctionStep) -> Node:
        with Blame(step.name):
            positional = [self.lookup(RUNNING_VALUE), *map(self.tensor, step.positional)]
            keywords = {identifier(key.text): self.tensor(value) for key, value in step.keywords}
            return self._functions[step.name.text](self, positional, keywords, step.name.span)

    def bare_word(self, expression: Expression) -> Node:
        """A step of one word that is no op: a value to go on from, or else a misspelt op."""
        assert isinstance(expression.tree, ast.Name)
        word = expression.tree.id
        if word not in self.values:
            hint = suggest_op(word, [*self.values, *self._functions])
            raise expression.span.error(f"unknown op '{word}'", hint)
        return self.values[word]

    def _as_extent(self, value: object, argument: Argument) -> Extent:
        if isinstance(value, Node) and value.whole is not None:
            return value.whole
        if isinstance(value, Node) and value.is_number and value.constant is None:
            raise argument.span.error(
                "this may not be a whole number",
                "it takes dims, and + - * of them; and // and % of what cannot be negative",
            )
        return self.integer(argument)

    def _pass(
        self, arguments: dict[str, object], op: Op, key: int | str, argument: Argument
    ) -> None:
        param = op.param(key)
        if param.name in arguments:
            raise SpecError(f"'{param.name}' is given twice")
        word = _as_word(argument)
        is_choice = word and param.takes_word(word, is_a_name=word in self._names)
        value = word if is_choice else self._evaluate(argument)
        arguments[param.name] = value
        with Blame(argument):
            read_argument(op, param, value)

    def _evaluate(self, argument: Argument) -> object:
        if isinstance(argument, ListArgument):
            return [self._evaluate(item) for item in argument.items]
        if self._nesting >= MAX_NESTING:
            raise argument.span.error("this expression is too deep", "split it into steps")
        self._nesting += 1
        try:
            with Blame(argument):
                self.tally.count_term()
                return self._expression(argument)
        finally:
            self._nesting -= 1

    def _expression(self, expression: Expression) -> object:
        at = expression.at
        match expression.tree:
            case ast.Constant(None):
                return None
            case ast.Constant(int(literal) | float(literal)):
                return constant(literal if abs(literal) < 1e308 else math.inf)
            case ast.Name(name):
                return self.lookup(name)
            case ast.List(items) | ast.Tuple(items):
                return [self._evaluate(at(item)) for item in items]
            case ast.UnaryOp(ast.USub(), operand):
                return call("neg", self.tensor(at(operand)))
            case ast.UnaryOp(ast.Invert(), operand):
                return call("bitwise_not", self.tensor(at(operand)))
            case ast.BoolOp() | ast.UnaryOp(ast.Not()):
                raise SpecError("and, or and not are not supported", hint="write (a < b) & ~mask")
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.tensor(at(operand))
            case ast.BinOp():
                return self._arithmetic(expression)
            case ast.Compare(left, [symbol], [right]):
                return _operate(symbol, self.tensor(at(left)), self.tensor(at(right)))
            case ast.Compare():
                raise SpecError("comparisons cannot be chained", hint="write (a < b) * (b < c)")
            case ast.Call(ast.Name(name), positional, keywords) if name in self._functions:
                arguments = [self.tensor(at(argument)) for argument in positional]
                named = {
                    keyword.arg or "**": self.tensor(at(keyword.value)) for keyword in keywords
                }
                return self._functions[name](self, arguments, named, expression.span)
            case ast.Call(ast.Name(name) as function) as tree:
                with Blame(at(function)):
                    op = find_op(name, self._functions)
                return self._call(op, tree, expression)
            case ast.Subscript(value, key):
                return self._subscript(at(value), at(key))
            case ast.IfExp():
                raise SpecError("`if` is not supported", hint="write where(cond, a, b)")
            case ast.Attribute(_, name) | ast.Call(ast.Attribute(_, name)) if is_op(name):
                raise SpecError("'.' is not supported", hint=f"write {name}(...)")
            case ast.Attribute(_, name) | ast.Call(ast.Attribute(_, name)) if other_op_hint(name):
                raise SpecError("'.' is not supported", hint=other_op_hint(name))
        raise SpecError(
            "this is not supported in an expression",
            hint="expressions hold names, numbers, operators, indexing and calls of ops",
        )

    def _subscript(self, value: Expression, key: Expression) -> object:
        indexed = self._evaluate(value)
        if isinstance(indexed, Node):
            return _bounded(index_into(indexed, self.key(key)))
        if not isinstance(indexed, list) or not isinstance(value.tree, ast.Call):
            raise value.span.error("expected a tensor or a number")
        if not -len(indexed) <= (position := self.integer(key)) < len(indexed):
            raise key.span.error(f"there are {len(indexed)} results")
        return indexed[position]

    def _pick(self, expression: Expression) -> Subscript | Node:
        match expression.tree:
            case ast.Constant(mark) if mark is None or mark is ...:
                return mark
            case ast.Constant(bool()):
                raise expression.span.error("an index cannot be True or False")
            case ast.Slice(start, stop, step):
                first, last = (end and self.extent(expression.at(end)) for end in (start, stop))
                return slice(first, last, step and self.integer(expression.at(step)))
            case ast.List():
                raise expression.span.error("a list cannot be an index", "write tensor([0, 2])")
        value = self._evaluate(expression)
        if isinstance(value, Node) and not value.is_number:
            with Blame(expression):
                check_index(value)
            return value
        return self._as_extent(value, expression)

    def _arithmetic(self, expression: Expression) -> Node:
        # A long sum nests to the left: walk that side in a loop, so that it counts as one level.
        spine, tree = [], expression.tree
        while isinstance(tree, ast.BinOp):
            spine.append(tree)
            tree = tree.left
        value = self.tensor(expression.at(tree))
        for link in reversed(spine):
            with Blame(expression.at(link)):
                value = _operate(link.op, value, self.tensor(expression.at(link.right)))
        return value

    def _call(self, op: Op, tree: ast.Call, expression: Expression) -> Node | list[Node]:
        arguments: dict[str, object] = {}
        positional = list(map(expression.at, tree.args))
        keywords = [expression.at(keyword.value) for keyword in tree.keywords]
        for position, argument in enumerate(positional):
            with Blame(argument):
                self._pass(arguments, op, position, argument)
        for keyword, argument in zip(tree.keywords, keywords, strict=True):
            with Blame(expression.at(keyword)):
                self._pass(arguments, op, keyword.arg or "**", argument)
        self.tally.calls.setdefault(id(tree), Applied(op, positional, keywords, arguments))
        results = results_of(op, arguments)
        return _bounded(results) if isinstance(results, Node) else list(map(_bounded, results))


def _bounded(node: Node) -> Node:
    for value in (*node.shape, node.uniform):
        if isinstance(value, Dynamic):
            check_weight(value.weight, MAX_WRITTEN_WEIGHT)
    check_element_count(node.shape)
    return node


def _as_word(argument: Argument) -> str | None:
    match argument:
        case Expression(ast.Name(word) | ast.Constant(str(word))):
            return word
        case Expression(ast.Constant(bool(flag))):
            return str(flag)
    return None


def _operate(symbol: ast.AST, left: Node, right: Node) -> Node:
    if isinstance(symbol, ast.Div | ast.FloorDiv | ast.Mod) and right.constant == 0:
        raise SpecError("division by zero")
    is_a_power = isinstance(symbol, ast.BitXor) and left.is_weak and right.is_weak
    if is_a_power or type(symbol) not in OPERATORS:
        hint = "a power is written **" if is_a_power else None
        raise SpecError("this operator is not supported", hint=hint)
    return _bounded(call(OPERATORS[type(symbol)], left, right))
