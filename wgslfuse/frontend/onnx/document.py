"""The text of the spec, laid out as a person would."""

import math
from collections.abc import Mapping, Sequence

import yaml
from yaml.representer import SafeRepresenter

from wgslfuse.graph.conditions import conditions_of
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.support.errors import InputError
from wgslfuse.symbolic.dynamic import Dim

_ENTRY_TO_A_LINE = ("inputs", "sizes", "weights", "ops")


def sizes_for(dynamic: Sequence[Dim], outputs: Sequence[Node]) -> dict[str, dict[str, int]]:
    """`usual`, and `largest` too if the model can take all its dims at their most."""
    usual = {dim.name: dim.nominal for dim in dynamic}
    sizes = {"usual": usual, "largest": {dim.name: dim.largest for dim in dynamic}}
    for condition in conditions_of(in_order(outputs), {}):
        condition.check(usual)
        try:
            condition.check(sizes.get("largest", usual))
        except InputError:
            del sizes["largest"]
    return {"usual": usual} if sizes.get("largest") == usual else sizes


def as_yaml(keys: Mapping[str, object]) -> str:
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
