"""Matrix products, and attention."""

from collections import Counter
from math import prod

from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.translation import Translation, direct
from wgslfuse.graph.shape_rules import MAX_RANK
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.shapes import show_shape

_BATCH_LABELS = "".join(map(chr, range(ord("0"), ord("0") + MAX_RANK)))
"""For the axes that `...` stands for. They come before the letters."""


def _gemm(
    a: Term, b: Term, c: Term | None = None, *, alpha: float, beta: float, transa: int, transb: int
) -> Term:
    product = (op("transpose", a) if transa else a) @ (op("transpose", b) if transb else b) * alpha
    return product + c * beta if c and beta else product


def _einsum(*terms: Term, equation: str) -> Term:
    sources, arrow, target = equation.replace(" ", "").partition("->")
    if sources.count(",") + 1 != len(terms):
        raise SpecError(f"'{equation}' does not fit {len(terms)} inputs")
    labels = [_labels(text, t.rank) for text, t in zip(sources.split(","), terms, strict=True)]
    counts = Counter("".join(labels))
    batch = "".join(sorted(counts.keys() & set(_BATCH_LABELS)))
    once = sorted(label for label, count in counts.items() if count == 1 and label not in batch)
    target = target.replace("...", batch) if arrow else batch + "".join(once)

    result, own = terms[0], labels[0]
    for place in range(1, len(terms)):
        kept = target + "".join(labels[place + 1 :])
        result, own = _contracted(result, own, terms[place], labels[place], kept)
    return _arranged(result, own, target)


def _labels(text: str, rank: int) -> str:
    unnamed = max(rank - len(text.replace("...", "")), 0)
    labels = text.replace("...", _BATCH_LABELS[MAX_RANK - unnamed :])
    if len(labels) != rank:
        raise SpecError(f"'{text}' does not fit a tensor of {rank} axes")
    if len(set(labels)) < rank:
        raise SpecError("a diagonal is not supported")
    return labels


def _arranged(x: Term, own: str, wanted: str) -> Term:
    """Summed over the axes that are not wanted, and with the others in that order."""
    if not set(wanted) <= set(own):
        raise SpecError(f"no input has all the axes '{wanted}'")
    if summed := [axis for axis, label in enumerate(own) if label not in wanted]:
        x, own = op("sum", x, summed), "".join(label for label in own if label in wanted)
    return op("permute", x, [own.index(label) for label in wanted])


def _contracted(a: Term, in_a: str, b: Term, in_b: str, kept: str) -> tuple[Term, str]:
    shared = [label for label in in_a if label in in_b]
    of_a, of_b = dict(zip(in_a, a.shape, strict=True)), dict(zip(in_b, b.shape, strict=True))
    common = {c: of_b[c] if of_a[c] == 1 else of_a[c] for c in shared}
    if len(shared) > 1 and any(of_b[c] not in (1, common[c]) for c in shared):
        raise SpecError(f"{show_shape(a.shape)} and {show_shape(b.shape)} do not fit its equation")
    batch = "".join(label for label in shared if label in kept)
    depth = "".join(label for label in shared if label not in kept)
    rows, cols = ("".join(c for c in own if c in kept and c not in shared) for own in (in_a, in_b))

    def matrices(x: Term, own: str, down: str, across: str) -> Term:
        extents = zip(own, x.shape, strict=True)
        x = op("expand", x, [common[c] if c in depth and n == 1 else n for c, n in extents])
        x, first, second = _arranged(x, own, batch + down + across), len(batch), len(batch + down)
        return op(
            "reshape", x, (*x.shape[:first], prod(x.shape[first:second]), prod(x.shape[second:]))
        )

    product = matrices(a, in_a, rows, depth) @ matrices(b, in_b, depth, cols)
    extents = [*(of_a[c] for c in rows), *(of_b[c] for c in cols)]
    return op("reshape", product, (*product.shape[:-2], *extents)), batch + rows + cols


TRANSLATIONS = (
    direct("MatMul", "matmul"),
    Translation("Gemm", _gemm),
    Translation("Einsum", _einsum),
    Translation("Attention"),
    Translation("RotaryEmbedding"),
)
