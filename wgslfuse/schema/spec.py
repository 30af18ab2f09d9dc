"""The schema of a spec. It knows the keys and the ops; shapes and expressions are the reader's."""

from wgslfuse.graph.nodes import Op
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.params import REQUIRED, Kind, Param
from wgslfuse.graph.shape_rules import MAX_RANK
from wgslfuse.plan.dtypes import DType
from wgslfuse.schema.parts import (
    AMOUNT,
    EXTENT,
    FLAG,
    NULL,
    TEXT,
    Schema,
    by_name,
    closed,
    document,
    either,
    list_of,
    one_of,
    record,
    ref,
    told,
)

_DTYPE = one_of(DType)
_EXPRESSION: Schema = {"type": ["string", "number"]}
_EXTENT = either(EXTENT, TEXT)


def spec_schema() -> Schema:
    required = {
        "inputs": told(
            "Name to shape, or to {shape, dtype, range}. The running value starts as the first.",
            {**by_name(_input()), "minProperties": 1},
        ),
        "ops": told("The steps. Each replaces the running value, `_`.", _some(ref("step"))),
    }
    optional = {
        "name": told("The name of its built folder. By default, the file's stem.", _EXPRESSION),
        "description": told("Any text.", _EXPRESSION),
        "dtypes": told("How tensors are stored. By default, both.", _some(_DTYPE)),
        "sizes": told(
            "Label to dims; or a sweep, dim to a number or a list.",
            either(by_name(by_name(_EXTENT)), by_name(_some(_EXTENT))),
        ),
        "dynamic": told(
            "Dims that are set at run time, from 1 to their largest value under `sizes`.",
            either(list_of(TEXT), TEXT),
        ),
        "params": told(
            "Name to default: f32 numbers that are set at run time.", by_name(_EXPRESSION)
        ),
        "outputs": told(
            "The names to store, or name to dtype. By default, the last step's value.",
            _some(either(TEXT, by_name(either(_DTYPE, NULL)))),
        ),
        "tolerance": told("Replaces the default bound on max_error.", either(AMOUNT, TEXT)),
        "shaders": told(
            "Name to hand-written WGSL for the same job, to check and time.", by_name(_shader())
        ),
    }
    optional = {key: _or_blank(schema) for key, schema in optional.items()}
    definitions = {"step": _step(), "argument": _argument()}
    return document("wgslfuse spec", closed(record(required, optional)), definitions)


def _or_blank(schema: Schema) -> Schema:
    rest = dict(schema)
    return told(rest.pop("description"), either(rest, NULL))


def _some(item: Schema, most: int | None = None) -> Schema:
    """A list that is not empty. One value stands for a list of one."""
    return either(list_of(item, 1, most), item)


def _input() -> Schema:
    shape = told(
        "Numbers, dims, or arithmetic on dims. A scalar's is [].",
        either(list_of(_EXTENT, most=MAX_RANK), _EXTENT),
    )
    optional = {
        "dtype": told("Holds for this tensor, whatever the case's dtype.", _DTYPE),
        "range": told(
            "[low, high]: test data is uniform in it, and otherwise standard normal.",
            either(list_of(_EXPRESSION, 2, 2), TEXT),
        ),
    }
    return either(shape, closed(record({"shape": shape}, optional)))


def _shader() -> Schema:
    axes = _some(_EXTENT, 3)
    required = {
        "file": told("The WGSL file, found from the spec's folder.", TEXT),
        "bindings": told("What group 0 holds, in order: inputs, outputs, `uniforms`.", _some(TEXT)),
        "threads": told("The threads in x, y and z, which are rounded up to workgroups.", axes),
    }
    optional = {
        "entry_point": told("By default, main.", TEXT),
        "workgroup_size": told("As in its @workgroup_size. By default, [64, 1, 1].", axes),
    }
    return closed(record(required, optional))


def _step() -> Schema:
    chained = [op for op in OPS.values() if op.params[0].kind is not Kind.TENSORS]
    alone = [op for op in chained if all(param.default is not REQUIRED for param in op.params[1:])]
    with_arguments = closed(record({}, {op.name: _arguments(op) for op in chained}))
    return either(
        *(told(_summary(op), {"const": op.name}) for op in alone),
        {**with_arguments, "minProperties": 1, "maxProperties": 1},
        told("An expression, such as `h = silu(gate) * up`.", _EXPRESSION),
    )


def _summary(op: Op) -> str:
    return f"{op.signature}: {op.summary}"


def _arguments(op: Op) -> Schema:
    """Those after the running value: by name, or by position."""
    params = op.params[1:]
    required = {p.name: _keyword(p) for p in params if p.default is REQUIRED}
    optional = {p.name: _keyword(p) for p in params if p.default is not REQUIRED}
    by_position = ref("argument") if params else either(NULL, {"const": []})
    return told(_summary(op), either(closed(record(required, optional)), by_position))


def _keyword(param: Param) -> Schema:
    if param.kind is Kind.CHOICE:
        return told(str(param), one_of(param.choices))
    value = FLAG if param.kind is Kind.FLAG else ref("argument")
    if param.choices:
        value = either(one_of(param.choices), value)
    return told(f"{param}: {param.kind.value}", value)


def _argument() -> Schema:
    return either(_EXPRESSION, FLAG, NULL, list_of(ref("argument")))
