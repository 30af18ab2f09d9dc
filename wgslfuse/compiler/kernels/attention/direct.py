"""Many problems that are each too small for a workgroup. A thread computes one word by itself."""

from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.attention.frame import Frame
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import as_expr, joined
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.index import ZERO, Var
from wgslfuse.symbolic.shapes import ceil_div

_TEMPLATE = Path(__file__).with_name("direct.wgsl")


@dataclass(frozen=True)
class Direct:
    threads: int


def write_entry_point(group: Group, settings: Direct, target: Target) -> EntryPoint:
    frame, code = Frame(group, group.lanes, target), Code()
    attention, q, k, v = frame.attention, frame.q, frame.k, frame.v
    row, key = Var("row", attention.rows).index, Var("key", attention.keys).index
    [value] = code.bind((v.load(key, Var("word", v.words).index),), "v")
    code.line("let value = {}({});", frame.word_type, joined(", ", v.quads(value)))
    code.line("var dots = vec4f();")
    for word in range(q.words):
        [query] = code.bind((q.load(row, ZERO + word),), "q")
        [other] = code.bind((k.load(key, ZERO + word),), "k")
        for factors in zip(q.quads(query), k.quads(other), strict=True):
            code.line("dots += {} * {};", *factors)
    items = attention.batch * attention.rows * v.words
    return frame.entry_point(
        _TEMPLATE,
        {"items": as_expr(items), "multiply": code.finished()},
        kind="a word to a thread",
        detail="each thread takes its keys one by one",
        workgroups=ceil_div(items, settings.threads),
        threads=settings.threads,
        scores_in_lanes=False,
    )
