"""The text of the spec, laid out as a person would."""

import math
import warnings
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path

import yaml
from yaml.representer import SafeRepresenter

from wgslfuse.frontend.checkpoints import SUFFIX
from wgslfuse.frontend.onnx.declarations import declarations
from wgslfuse.frontend.onnx.names import Names
from wgslfuse.frontend.onnx.terms import Term
from wgslfuse.frontend.yaml.fields import is_a_folder_name
from wgslfuse.graph.conditions import conditions_of
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.errors import InputError, printable
from wgslfuse.symbolic.dynamic import Dim

_ENTRY_TO_A_LINE = ("inputs", "sizes", "weights", "ops")


def spec_text(
    source: Path,
    dynamic: Sequence[Dim],
    tensors: Mapping[Term, str],
    steps: Sequence[str],
    outputs: Mapping[str, Term],
    dtypes: Mapping[str, DType],
) -> str:
    """`tensors` names the inputs and the weights. Outputs of floats take the case's dtype."""
    declared = declarations(list(tensors), in_order(outputs.values()))
    inputs, weights = (
        {name: declared[term] for term, name in tensors.items() if term.op == role}
        for role in ("input", "weight")
    )
    folder = "./" if source.name.startswith("~") else ""  # Else that would be a user's home.
    keys = {
        "name": None if is_a_folder_name(source.stem) else Names().like(source.stem),
        "description": f"Imported from {printable(source.name)}.",
        "checkpoint": weights and f"{folder}{source.stem}{SUFFIX}",
        "inputs": inputs,
        "dynamic": {dim.name: [dim.least, dim.largest] for dim in dynamic},
        "sizes": dynamic and _sizes(dynamic, [term.node for term in outputs.values()]),
        "weights": weights,
        "ops": steps,
        "outputs": [{name: t.value} if t.is_integer else name for name, t in dtypes.items()],
    }
    return _as_yaml(keys)


def _sizes(dynamic: Sequence[Dim], outputs: Sequence[Node]) -> dict[str, dict[str, int]]:
    """Of `usual` and `largest`, those that the model can take."""
    conditions, sizes = conditions_of(in_order(outputs), {}), dict[str, dict[str, int]]()
    refusals = {}
    for label, value in (("usual", attrgetter("nominal")), ("largest", attrgetter("largest"))):
        dims = {dim.name: value(dim) for dim in dynamic}
        try:
            for condition in conditions:
                condition.check(dims)
        except InputError as error:
            refusals[label] = error.message
        else:
            sizes |= {} if dims in sizes.values() else {label: dims}
    if not sizes:
        hint = "give --dim a value at which it does, as the one to tune for"
        raise InputError(f"in this model, {refusals['usual']}", hint=hint)
    for label, refusal in refusals.items():
        warnings.warn(f"the spec has no size '{label}', since {refusal}", stacklevel=2)
    return sizes


def _as_yaml(keys: Mapping[str, object]) -> str:
    """Less those that are empty."""
    representer = SafeRepresenter(default_flow_style=True, sort_keys=False)
    document = representer.represent_data({key: value for key, value in keys.items() if value})
    for node in (document, *(v for key, v in document.value if key.value in _ENTRY_TO_A_LINE)):
        assert isinstance(node, yaml.CollectionNode)
        node.flow_style = False
    return str(yaml.serialize(document, Dumper=_Indenting, allow_unicode=True, width=math.inf))


class _Indenting(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)
