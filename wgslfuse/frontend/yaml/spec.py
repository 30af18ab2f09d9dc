"""A Spec, and the Graph that it describes at each size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from wgslfuse.frontend.yaml.blocks import Block, Function, Repeat, declared_in
from wgslfuse.frontend.yaml.declarations import (
    InputDeclaration,
    OutputDeclaration,
    Pair,
    ParamDeclaration,
    bounds_at,
)
from wgslfuse.frontend.yaml.document import Blame, Scalar, Span
from wgslfuse.frontend.yaml.inventory import Inventory
from wgslfuse.frontend.yaml.scope import RUNNING_VALUE, Scope, identifier
from wgslfuse.frontend.yaml.shaders import HandwrittenShader, ShaderDeclaration
from wgslfuse.frontend.yaml.steps import Stepper, call_function
from wgslfuse.frontend.yaml.syntax import Step
from wgslfuse.frontend.yaml.tally import Tally
from wgslfuse.graph.conditions import conditions_of
from wgslfuse.graph.graph import Graph, Input, Output
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.weights import layout_key, with_stored_weights
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.plan import Case
from wgslfuse.plan.uniforms import Field
from wgslfuse.support.errors import InputError, suggest

DEFAULT_OUTPUT = "out"


@dataclass(frozen=True, eq=False)
class Spec:
    """A parsed and validated spec. `wgslfuse.load` gives one."""

    name: str
    description: str
    dtypes: tuple[DType, ...]
    sizes: Mapping[str, Mapping[str, int]]
    tolerance: float | None
    origin: Span = field(repr=False)
    inputs: tuple[InputDeclaration, ...] = field(repr=False)
    """Its state and its weights follow its inputs. Those of rounds are in `body`."""
    body: Block = field(repr=False)
    outputs: tuple[OutputDeclaration, ...] | None = field(repr=False)
    dynamic: Mapping[str, int] = field(default_factory=dict)
    """Each dim that is set at run time, and its largest value."""
    params: tuple[ParamDeclaration, ...] = field(default=(), repr=False)
    shaders: tuple[ShaderDeclaration, ...] = field(default=(), repr=False)
    temporaries: tuple[tuple[Scalar, DType], ...] = field(default=(), repr=False)
    bounds: Mapping[str, Pair] = field(default_factory=dict, repr=False)
    """Of the dynamic dims that state them."""
    dims: Mapping[str, int] = field(default_factory=dict)
    """Those that all sizes share. `sizes` has them too, unless a size replaces one."""
    functions: Mapping[str, Function] = field(default_factory=dict, repr=False)
    checkpoint: Path | None = None

    @property
    def steps(self) -> tuple[Step | Repeat, ...]:
        return self.body.steps

    @cached_property
    def is_model(self) -> bool:
        """Whether it has weights."""
        return any(item.role == "weight" for item in (*self.inputs, *declared_in(self.body)))

    @property
    def usual_dims(self) -> Mapping[str, int]:
        """Those of the first size that replaces none of `dims`."""
        sizes = list(self.sizes.values())
        return next((s for s in sizes if self.dims.items() <= s.items()), {**sizes[0], **self.dims})

    @property
    def real_sizes(self) -> Mapping[str, Mapping[str, int]]:
        """All but its test sizes. They share weights and state."""
        real = {label: s for label, s in self.sizes.items() if not self.is_test_size(label)}
        return real or {"default": self.usual_dims}

    def is_test_size(self, size: str) -> bool:
        """Whether it is a model's, and replaces one of `dims`. It always has seeded weights."""
        return self.is_model and not self.dims.items() <= self.sizes.get(size, self.dims).items()

    def dynamic_fields(self, dims: Mapping[str, int]) -> list[Field]:
        dims = {identifier(name): value for name, value in dims.items()}
        dynamic = set(map(identifier, self.dynamic))
        fixed = {name: value for name, value in dims.items() if name not in dynamic}
        fields = []
        for slot, (name, most) in enumerate(self.dynamic.items()):
            least, most = bounds_at(self.bounds[name], fixed) if name in self.bounds else (1, most)
            fields.append(Field(name, slot, dims[identifier(name)], most, least))
        return fields

    def case(self, size: str, dtype: DType) -> Case:
        return Case(self.name, size, dtype, self.sizes.get(size) or self.real_sizes[size])

    def graph(self, case: Case) -> Graph:
        """What is compiled: a model's reads its weights in their stored form."""
        graph = self.graph_as_written(case)
        if not self.is_model:
            return graph
        folds = self.is_test_size(case.size) or self._folds_alike
        return with_stored_weights(graph, case.dtype, folds)

    def real_graphs(self, dtype: DType) -> list[Graph]:
        """Of its real sizes. It refuses if they cannot share one set of weights and of state."""
        cases = [self.case(size, dtype) for size in self.real_sizes]
        graphs = list(map(self.graph, cases))
        first, *others = map(_lasting, graphs)
        for case, other in zip(cases[1:], others, strict=True):
            if other != first:
                raise InputError(
                    f"the sizes '{cases[0].size}' and '{case.size}' cannot share weights and "
                    "state, since those differ in shape",
                    hint="give the dims that shape them under `dims`",
                )
        return graphs

    def graph_as_written(self, case: Case, tally: Tally | None = None) -> Graph:
        dynamic = self.dynamic_fields(case.dims)
        dims = {**case.dims, **{field.name: field.dim.extent for field in dynamic}}
        of_dims = Scope(dims)
        params = [p.field_at(slot, of_dims) for slot, p in enumerate(self.params, len(dynamic))]
        functions = {name: partial(call_function, f) for name, f in self.functions.items()}
        scope, inventory = Scope(dims, params, functions, tally), Inventory(case)
        stepper = Stepper(scope, inventory)
        stepper.declare(self.inputs)
        scope.bind(RUNNING_VALUE, scope.lookup(self.inputs[0].name.text))
        stepper.run(self.body)

        inputs, labels = tuple(inventory.inputs.values()), inventory.labels
        for value, name in stepper.named:
            labels.setdefault(value, name)
        graph = Graph(
            inputs,
            self._outputs(scope, stepper.result, inputs, case.dtype),
            labels,
            (*dynamic, *params),
            self._pinned_temporaries(stepper.named),
            tuple(stepper.steps),
            tuple(stepper.writes),
        )
        conditions = conditions_of(graph.nodes(), inventory.axes) if dynamic else ()
        return replace(graph, conditions=conditions)

    @cached_property
    def _folds_alike(self) -> bool:
        """Whether folding gives every size the same weights. `w / n` would not, if n varied."""
        distinct = {
            frozenset(item for item in dims.items() if item[0] not in self.dynamic): label
            for label, dims in self.real_sizes.items()
        }.values()

        def keys_in(dtype: DType) -> set[str]:
            graphs = (self.graph_as_written(self.case(size, dtype)) for size in distinct)
            return {layout_key(with_stored_weights(graph, dtype)) for graph in graphs}

        return len(distinct) == 1 or all(len(keys_in(dtype)) == 1 for dtype in self.dtypes)

    def shaders_at(self, graph: Graph, dims: Mapping[str, int]) -> list[HandwrittenShader]:
        return [
            shader for declared in self.shaders for shader in declared.at(graph, dims, self.graph)
        ]

    def shader_names(self, case: Case) -> list[str]:
        shaders = self.shaders_at(self.graph(case), case.dims) if self.shaders else []
        return [shader.name for shader in shaders]

    def _outputs(
        self,
        scope: Scope,
        result: tuple[Node, str | None] | None,
        inputs: Sequence[Input],
        dtype: DType,
    ) -> tuple[Output, ...]:
        def output(name: str, node: Node, pinned: DType | None = None) -> Output:
            usual = DType.I32 if node.element is ElementType.I32 else dtype
            return Output(name, node, pinned or usual)

        state = {identifier(item.name) for item in inputs if item.role == "state"}
        if self.outputs is None:
            if result and not result[1] and DEFAULT_OUTPUT in state:
                raise self.origin.error(f"'{DEFAULT_OUTPUT}' is state, so name the last step")
            return (output(result[1] or DEFAULT_OUTPUT, result[0]),) if result else ()
        outputs = []
        for declared in self.outputs:
            if identifier(name := declared.name.text) in state:
                hint = f"`run` gives it back anyway; for a copy, add the step `last = {name}`"
                raise declared.name.span.error(
                    f"'{name}' is state, so it cannot be an output", hint
                )
            with Blame(declared.name):
                outputs.append(output(name, scope.lookup(name), declared.dtype))
        return tuple(outputs)

    def _pinned_temporaries(self, named: Sequence[tuple[Node, str]]) -> dict[Node, DType]:
        """A name that is bound more than once pins each of its values."""
        pinned: dict[Node, DType] = {}
        for name, dtype in self.temporaries:
            if not (values := [value for value, own in named if own == identifier(name.text)]):
                hint = suggest(name.text, [own for _, own in named])
                hint = hint or f"name a step outside any function, as in `{name.text} = ...`"
                raise name.span.error(f"no step gives a value the name '{name.text}'", hint)
            if not (fitting := [v for v in values if v.element is dtype.storage.element]):
                kind = "a float" if dtype.is_integer else "an integer"
                hint = f"write cast(x, {dtype}) to convert it"
                raise name.span.error(
                    f"'{name.text}' is {kind}, so it is not kept as {dtype}", hint
                )
            pinned |= dict.fromkeys(fitting, dtype)
        return pinned


def _lasting(graph: Graph) -> object:
    state = [(item.name, item.node.shape) for item in graph.inputs if item.role == "state"]
    return layout_key(graph), state
