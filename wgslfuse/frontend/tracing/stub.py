"""Writes `ops.pyi`, from which editors learn the ops. Run it with `python -m`."""

from pathlib import Path

from wgslfuse.frontend.tracing.functions import docstring, signature
from wgslfuse.graph.nodes import Op
from wgslfuse.graph.ops import OPS

STUB = Path(__file__).parents[2] / "ops.pyi"

_WIDTH = 100
_HEADING = '''\
"""The ops, for use in a function under `wgslfuse.fuse`."""

# Generated from the op table by `python -m wgslfuse.frontend.tracing.stub`.

from collections.abc import Sequence
from math import inf
from typing import Literal

from numpy.typing import ArrayLike, DTypeLike

from wgslfuse.frontend.tracing.traced import Operand, TopK, Traced
'''


def stub_text() -> str:
    names = "".join(f'    "{name}",\n' for name in sorted(OPS))
    return "\n".join([_HEADING, f"__all__ = [\n{names}]\n", *map(_declaration, OPS.values())])


def _declaration(op: Op) -> str:
    parameters = [str(p).replace("'", '"') for p in signature(op).parameters.values()]
    returned = signature(op).return_annotation
    head = f"def {op.name}({', '.join(parameters)}) -> {returned}:"
    if len(head) > _WIDTH:
        lines = "".join(f"    {parameter},\n" for parameter in parameters)
        head = f"def {op.name}(\n{lines}) -> {returned}:"
    return f'{head}\n    """{docstring(op)}"""\n'


if __name__ == "__main__":
    STUB.write_text(stub_text(), "utf-8")
