"""Runs a spec's steps in a Scope: binds their names, and records their writes to state."""

import ast
from collections.abc import Mapping

from wgslfuse.frontend.yaml.document import Blame
from wgslfuse.frontend.yaml.scope import RESERVED_NAMES, RUNNING_VALUE, Scope, identifier
from wgslfuse.frontend.yaml.syntax import ChainStep, Expression, ExpressionStep, Step
from wgslfuse.graph.graph import Input, Output
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.writes import read, write
from wgslfuse.support.errors import suggest


class Stepper:
    def __init__(self, scope: Scope, state: Mapping[str, Input]) -> None:
        self.values: list[Node] = []
        """One for each step."""
        self.named: list[tuple[Node, str]] = []
        self.writes: list[Output] = []
        self.result: tuple[Node, str | None] | None = None
        """The running value, and its name, once a step has given one."""
        self._scope = scope
        self._state = {identifier(name): item for name, item in state.items()}
        self._versions = {name: item.node for name, item in self._state.items()}
        for name, version in self._versions.items():
            scope.bind(name, read(version))

    def run(self, step: Step) -> None:
        scope = self._scope
        match step:
            case ChainStep():
                self._give(scope.chain(step), None)
            case ExpressionStep(Expression(ast.Name()) as word, None):
                self._give(scope.bare_word(word), None)
            case ExpressionStep(value, None):
                self._give(scope.tensor(value), None)
            case ExpressionStep(value, Expression(ast.Tuple(names) | ast.List(names)) as target):
                values = scope.tensors(value)
                if len(values) != len(names):
                    raise target.span.error(
                        f"there are {len(values)} values for {len(names)} names"
                    )
                for name, node in zip(names, values, strict=True):
                    self._assign(target.at(name), node)
                del self.values[-len(names) : -1]
            case ExpressionStep(value, Expression() as target):
                self._assign(target, scope.tensor(value))

    def _assign(self, target: Expression, node: Node) -> None:
        match target.tree:
            case ast.Name(name) if name in self._state:
                self._write(target, name, None, node)
            case ast.Subscript(ast.Name(name), key) if name in self._state:
                self._write(target, name, target.at(key), node)
            case ast.Name(name) if name == RUNNING_VALUE:
                self._give(node, None)
            case ast.Name(name) if name in RESERVED_NAMES:
                raise target.span.error(f"'{name}' is reserved")
            case ast.Name(name):
                with Blame(target):
                    self._scope.bind(name, node)
                self._give(node, name)
            case ast.Subscript(ast.Name(name)):
                hint = suggest(name, self._state) or "declare it under `state`"
                raise target.span.error(
                    f"only state is written in part, and '{name}' is none", hint
                )
            case _:
                raise target.span.error("a step assigns to names, or to a part of a state tensor")

    def _give(self, node: Node, name: str | None) -> None:
        self._scope.bind(RUNNING_VALUE, node)
        self.result = node, name
        self.values.append(node)
        if name:
            self.named.append((node, name))

    def _write(self, target: Expression, name: str, key: Expression | None, value: Node) -> None:
        item, picks = self._state[name], self._scope.key(key) if key else []
        with Blame(target):
            version = write(self._versions[name], picks, value, item.dtype, len(self.writes) + 1)
        self._versions[name] = version
        self._scope.bind(name, read(version))
        self.writes.append(Output(item.name, version, item.dtype))
        self.values.append(version)
