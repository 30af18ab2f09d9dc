"""The schema of a spec. It knows the keys and the ops; shapes and expressions are the reader's."""

from wgslfuse.frontend.yaml.bindings import INTEGER_SCRATCH, ZEROS
from wgslfuse.frontend.yaml.shaders import MAX_DISPATCHES
from wgslfuse.graph.nodes import Op, Several
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.params import REQUIRED, Kind, Param
from wgslfuse.graph.shape_rules import MAX_RANK
from wgslfuse.plan.dtypes import CASE_DTYPES, WRITTEN_DTYPES, DType
from wgslfuse.support.models import DRAFT_7, Schema

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
NULL: Schema = {"type": "null"}
AMOUNT: Schema = {"type": "number", "minimum": 0}
DTYPE: Schema = {"enum": list(map(str, WRITTEN_DTYPES))}
CASE_DTYPE: Schema = {"enum": list(map(str, CASE_DTYPES))}
INPUT_DTYPE: Schema = {"enum": list(map(str, DType))}
EXPRESSION: Schema = {"type": ["string", "number"]}
EXTENT: Schema = {"anyOf": [{"type": "integer", "minimum": 1}, TEXT]}
COUNT: Schema = {"anyOf": [{"type": "integer", "minimum": 0}, TEXT]}
STEP: Schema = {"$ref": "#/definitions/step"}
STEPS: Schema = {"$ref": "#/definitions/steps"}
STEPS_AND_CALLS: Schema = {"$ref": "#/definitions/steps_and_calls"}
ARGUMENT: Schema = {"$ref": "#/definitions/argument"}
VALUE: Schema = {"$ref": "#/definitions/value"}


def spec_schema() -> Schema:
    required = {
        "inputs": described(
            "Name to shape, or to {shape, dtype, range}. The running value starts as the first.",
            {**by_name(_input(INPUT_DTYPE)), "minProperties": 1},
        ),
        "ops": described("The steps. Each replaces the running value, `_`.", STEPS_AND_CALLS),
    }
    optional = {
        "name": described("The name of its built folder. By default, the file's stem.", EXPRESSION),
        "description": described("Any text.", EXPRESSION),
        "dtypes": described("How tensors are stored. By default, both.", _some(CASE_DTYPE)),
        "dims": described("Dims that all sizes share. A size may replace one.", by_name(EXTENT)),
        **_lasting_tensors(),
        "checkpoint": described(
            "A .safetensors file, or a folder of them, found from the spec's folder.", TEXT
        ),
        "functions": described(
            "`name(a, b)` to steps. The running value starts as the first argument.",
            by_name(STEPS_AND_CALLS) | {"propertyNames": {"pattern": r"\(.*\)\s*$"}},
        ),
        "sizes": described(
            "Label to dims; or a sweep, dim to a number or a list.",
            either(by_name(by_name(COUNT)), by_name(_some(COUNT))),
        ),
        "dynamic": described(
            "Dims that are set at run time: name to [least, most]. "
            "Those in a list go from 1 to their largest value under `sizes`.",
            either(by_name(either(list_of(COUNT, 2, 2), TEXT)), list_of(TEXT), TEXT),
        ),
        "params": described(
            "Name to default: f32 numbers that are set at run time.", by_name(EXPRESSION)
        ),
        "outputs": described(
            "The names to store, or name to dtype. By default, the last step's value.",
            either(_some(either(TEXT, by_name(either(DTYPE, NULL)))), {"const": []}),
        ),
        "temporaries": described(
            "Name to dtype: how a value is stored, if it must be between kernels.", by_name(DTYPE)
        ),
        "tolerance": described("Replaces the default bound on max_error.", either(AMOUNT, TEXT)),
        "shaders": described(
            "Name to hand-written WGSL for the same job, to check and time.", by_name(_shader())
        ),
    }
    optional = {key: _or_blank(schema) for key, schema in optional.items()}
    value = either(EXPRESSION, FLAG, list_of(VALUE), by_name(VALUE))
    call = {**by_name(either(ARGUMENT, by_name(ARGUMENT))), "minProperties": 1, "maxProperties": 1}
    definitions = {
        "step": _step(),
        "steps": _some(either(STEP, _repeat(STEPS))),
        "steps_and_calls": _some(either(STEP, _repeat(STEPS_AND_CALLS), call)),
        "argument": _argument(),
        "value": value,
    }
    return {
        "$schema": DRAFT_7,
        "title": "wgslfuse spec",
        **record(required, optional),
        # A step may name one of the spec's functions, which no schema can know.
        "if": {"required": ["functions"]},
        "else": {"properties": {"ops": STEPS}},
        "definitions": definitions,
    }


def _or_blank(schema: Schema) -> Schema:
    rest = dict(schema)
    return described(rest.pop("description"), either(rest, NULL))


def _some(item: Schema, max_items: int | None = None) -> Schema:
    """A list that is not empty. One value stands for a list of one."""
    return either(list_of(item, 1, max_items), item)


def _lasting_tensors() -> dict[str, Schema]:
    source = described("Its name in a checkpoint. By default, its own.", EXPRESSION)
    return {
        "state": described(
            "As inputs. Each starts as zeros, is written in place, and lasts between runs.",
            by_name(_input(DTYPE)),
        ),
        "weights": described(
            "As inputs. They do not change between runs.",
            by_name(_input(INPUT_DTYPE, {"from": source})),
        ),
    }


def _repeat(steps: Schema) -> Schema:
    required = {
        "repeat": described("How many rounds to run.", COUNT),
        "ops": described("The steps of each round.", steps),
    }
    optional = {
        "index": described("A name for the round's number, as a dim and in `from`.", TEXT),
        "from": described("Goes before each weight's, as `layers.{i}.` does.", EXPRESSION),
        **_lasting_tensors(),
    }
    return record(required, {key: _or_blank(schema) for key, schema in optional.items()})


def _input(dtype: Schema, more: dict[str, Schema] | None = None) -> Schema:
    shape = described(
        "Numbers, dims, or arithmetic on dims. A scalar's is [].",
        either(list_of(EXTENT, max_items=MAX_RANK), EXTENT),
    )
    optional = {
        "dtype": described("Holds for this tensor, whatever the case's dtype.", dtype),
        "range": described(
            "[low, high]: test data is uniform in it. Integers stay below high.",
            either(list_of(EXPRESSION, 2, 2), TEXT),
        ),
    }
    return either(shape, record({"shape": shape}, optional | (more or {})))


def _shader() -> Schema:
    dispatches = described(
        "Several dispatches, in order. The shader's other keys hold for each that omits them.",
        either(list_of(record({}, _dispatch_keys()), 1, MAX_DISPATCHES), NULL),
    )
    has_a_grid = either({"required": ["threads"]}, {"required": ["workgroups"]})
    is_one_dispatch = {"required": ["file", "bindings"], **has_a_grid}
    keys = record({}, {**_dispatch_keys(), "dispatches": dispatches})
    return keys | either(is_one_dispatch, {"required": ["dispatches"]})


def _dispatch_keys() -> dict[str, Schema]:
    axes = _some(EXTENT, 3)
    return {
        "file": described("The WGSL file, found from the spec's folder.", TEXT),
        "entry_point": described("By default, main, or the only one.", TEXT),
        "bindings": described(
            "What each of the shader's variables holds. Or a list: what group 0 holds, in order.",
            either(by_name(either(TEXT, _binding())), _some(TEXT)),
        ),
        "overrides": described(
            "Name to value. A list is a sweep.", by_name(_some(either(EXPRESSION, FLAG)))
        ),
        "workgroup_size": described(
            "As in its @workgroup_size. With a list of bindings, by default [64, 1, 1].", axes
        ),
        "threads": described(
            "The threads in x, y and z, which are rounded up to workgroups.", axes
        ),
        "workgroups": described("The workgroups in x, y and z.", axes),
    }


def _binding() -> Schema:
    keys = {
        "input": described("The input that it holds.", TEXT),
        "output": described("The output that it holds. With `input`, it works in place.", TEXT),
        "fields": described("Each member of its struct, but for a tensor's.", by_name(VALUE)),
        "value": described("A number, or a list for a vector or an array.", VALUE),
        "scratch": described("The shape of a buffer of the shader's own.", _some(EXTENT)),
        "dtype": described("Of the scratch.", {"enum": sorted({*DTYPE["enum"], *INTEGER_SCRATCH})}),
        "name": described("Of the scratch, for other bindings. By default, the variable's.", TEXT),
        "start": described("Each run finds zeros in it.", {"const": ZEROS}),
    }
    return {**record({}, keys), "minProperties": 1}


def _step() -> Schema:
    chained = [op for op in OPS.values() if op.params[0].kind is Kind.TENSOR]
    chained = [op for op in chained if not isinstance(op, Several)]
    alone = [op for op in chained if all(param.default is not REQUIRED for param in op.params[1:])]
    with_arguments = record({}, {op.name: _arguments(op) for op in chained})
    return either(
        *(described(_summary(op), {"const": op.name}) for op in alone),
        {**with_arguments, "minProperties": 1, "maxProperties": 1},
        described("An expression, such as `h = silu(gate) * up`.", EXPRESSION),
    )


def _summary(op: Op) -> str:
    return f"{op.signature}: {op.summary}"


def _arguments(op: Op) -> Schema:
    """Those after the running value: by name, or by position."""
    params = op.params[1:]
    required = {p.name: _keyword(p) for p in params if p.default is REQUIRED}
    optional = {p.name: _keyword(p) for p in params if p.default is not REQUIRED}
    by_position = ARGUMENT if params else either(NULL, {"const": []})
    return described(_summary(op), either(record(required, optional), by_position))


def _keyword(param: Param) -> Schema:
    if param.kind is Kind.CHOICE:
        return described(str(param), {"enum": list(param.choices)})
    if param.kind is Kind.DTYPE:
        return described(str(param), DTYPE)
    value = FLAG if param.kind is Kind.FLAG else ARGUMENT
    if param.choices:
        value = either({"enum": list(param.choices)}, value)
    return described(f"{param}: {param.kind.value}", value)


def _argument() -> Schema:
    return either(EXPRESSION, FLAG, NULL, list_of(ARGUMENT))


def described(description: str, schema: Schema) -> Schema:
    """Beside a `$ref` a description would be ignored, so that is wrapped."""
    return {"description": description, **({"allOf": [schema]} if "$ref" in schema else schema)}


def either(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)}


def list_of(item: Schema, min_items: int = 0, max_items: int | None = None) -> Schema:
    bounds = {"minItems": min_items, "maxItems": max_items}
    return {"type": "array", "items": item, **{k: count for k, count in bounds.items() if count}}


def by_name(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def record(required: dict[str, Schema], optional: dict[str, Schema]) -> Schema:
    keys = {"properties": required | optional, "required": list(required)}
    return {"type": "object", **keys, "additionalProperties": False}
