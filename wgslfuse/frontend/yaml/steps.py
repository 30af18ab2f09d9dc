"""Runs a spec's steps in a Scope: binds their names, and records their writes to state."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from wgslfuse.frontend.yaml.blocks import Block, Function, Repeat
from wgslfuse.frontend.yaml.declarations import InputDeclaration
from wgslfuse.frontend.yaml.document import Blame, Span
from wgslfuse.frontend.yaml.inventory import Inventory, Round
from wgslfuse.frontend.yaml.scope import RESERVED_NAMES, RUNNING_VALUE, Scope, identifier
from wgslfuse.frontend.yaml.syntax import ChainStep, Expression, ExpressionStep, FunctionStep, Step
from wgslfuse.graph.graph import Input, Output
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.writes import read, write
from wgslfuse.support.errors import SpecError, suggest


class Stepper:
    def __init__(self, scope: Scope, inventory: Inventory | None = None) -> None:
        """A function's steps declare nothing, and so need no `inventory`."""
        self.steps: list[tuple[Node, str]] = []
        """The value of each step that was run, and where that step is."""
        self.named: list[tuple[Node, str]] = []
        self.writes: list[Output] = []
        self.result: tuple[Node, str | None] | None = None
        """The running value, and its name, once a step has given one."""
        self._scope = scope
        self._inventory = inventory
        self._round = Round()
        self._state: dict[str, Input] = {}
        self._versions: dict[Input, Node] = {}

    def declare(self, tensors: Sequence[InputDeclaration]) -> None:
        for tensor in tensors:
            assert self._inventory
            item, value = self._inventory.add(tensor, self._scope, self._round)
            self._state.pop(name := identifier(tensor.name.text), None)
            if item.role == "state":
                self._state[name], self._versions[item], value = item, value, read(value)
            with Blame(tensor.name):
                self._scope.bind(name, value)

    def run(self, block: Block) -> None:
        for number, (step, entry) in enumerate(zip(block.steps, block.entries, strict=True), 1):
            with Blame(entry):
                self._scope.tally.count_term()
            if isinstance(step, Repeat):
                self._repeat(step)
            elif self._round.numbers:
                where = f"step {number} of {self._round}, on line {entry.span.line}"
                self.steps.append((self._step(step), where))
            else:
                self.steps.append((self._step(step), f"step {number}"))

    def _step(self, step: Step) -> Node:
        scope = self._scope
        match step:
            case ChainStep():
                return self._give(scope.chain(step), None)
            case FunctionStep():
                return self._give(scope.chain_function(step), None)
            case ExpressionStep(Expression(ast.Name()) as word, None):
                return self._give(scope.bare_word(word), None)
            case ExpressionStep(value, Expression(ast.Tuple(names) | ast.List(names)) as target):
                values = scope.tensors(value)
                if len(values) != len(names):
                    raise target.span.error(
                        f"there are {len(values)} values for {len(names)} names"
                    )
                return list(map(self._assign, map(target.at, names), values))[-1]
            case ExpressionStep(value, Expression() as target):
                return self._assign(target, scope.tensor(value))
        return self._give(scope.tensor(step.value), None)

    def _repeat(self, step: Repeat) -> None:
        if (count := self._scope.integer(step.count)) < 0:
            raise step.count.span.error(f"steps cannot be repeated {count} times")
        outer, names = self._round, [identifier(tensor.name.text) for tensor in step.tensors]
        for number in range(count):
            with (
                self._scope.with_dim(step.index, number) if step.index else nullcontext(),
                _naming(f"round {number} of the repeat", step.count.span),
                self._own_names(names),
            ):
                self._round = outer.inner(number, step, self._scope)
                self.declare(step.tensors)
                self.run(step.body)
        self._round = outer

    @contextmanager
    def _own_names(self, names: Sequence[str]) -> Iterator[None]:
        """What these names meant outside a round, they mean again after it."""
        state, values = dict(self._state), self._scope.values
        before = {name: values[name] for name in names if name in values}
        yield
        for name in names:
            del values[name]
        self._state = state
        values |= before

    def _assign(self, target: Expression, node: Node) -> Node:
        match target.tree:
            case ast.Name(name) if name in self._state:
                return self._write(target, name, None, node)
            case ast.Subscript(ast.Name(name), key) if name in self._state:
                return self._write(target, name, target.at(key), node)
            case ast.Name(name) if name == RUNNING_VALUE:
                return self._give(node, None)
            case ast.Name(name) if name in RESERVED_NAMES:
                raise target.span.error(f"'{name}' is reserved")
            case ast.Name(name):
                with Blame(target):
                    self._scope.bind(name, node)
                return self._give(node, name)
            case ast.Subscript(ast.Name(name)):
                hint = suggest(name, self._state) or "declare it under `state`"
                raise target.span.error(
                    f"only state is written in part, and '{name}' is none",
                    hint if self._inventory else "a function cannot write state",
                )
        raise target.span.error("a step assigns to names, or to a part of a state tensor")

    def _give(self, node: Node, name: str | None) -> Node:
        self._scope.bind(RUNNING_VALUE, node)
        self.result = node, name
        if name:
            self.named.append((node, name))
        return node

    def _write(self, target: Expression, name: str, key: Expression | None, value: Node) -> Node:
        item, picks = self._state[name], self._scope.key(key) if key else []
        with Blame(target):
            version = write(self._versions[item], picks, value, item.dtype, len(self.writes) + 1)
        self._versions[item] = version
        self._scope.bind(name, read(version))
        self.writes.append(Output(item.name, version, item.dtype))
        return version


def call_function(
    function: Function,
    caller: Scope,
    positional: Sequence[Node],
    keywords: Mapping[str, Node],
    site: Span,
) -> Node:
    arguments = dict(zip(function.parameters, positional, strict=False))
    if len(positional) > len(function.parameters):
        raise site.error(f"too many arguments for {function.signature}")
    for name in keywords:
        if name not in function.parameters:
            hint = suggest(name, function.parameters)
            raise site.error(f"{function.name.text} has no parameter '{name}'", hint)
        if name in arguments:
            raise site.error(f"'{name}' is given twice")
    arguments |= keywords
    if missing := [name for name in function.parameters if name not in arguments]:
        raise site.error(f"missing argument '{missing[0]}' of {function.signature}")
    if function.parameters:
        arguments[RUNNING_VALUE] = arguments[function.parameters[0]]
    scope = caller.for_function(function.name.text, arguments)
    with _naming(f"the call of {function.name.text}", site), Blame(function.name):
        Stepper(scope).run(function.body)
        return scope.lookup(RUNNING_VALUE)


@contextmanager
def _naming(what: str, site: Span) -> Iterator[None]:
    """Adds to an error's message the call or the round in which it arose."""
    try:
        yield
    except SpecError as error:
        error.message += f", in {what} on line {site.line}"
        raise
