"""Bounds on the work that a spec asks for, checked before any expression is parsed."""

import re
from collections.abc import Mapping

from wgslfuse.frontend.yaml.document import Entry, Fields, Items, Scalar, as_list, as_pairs

MAX_STEPS = 10_000
MAX_SHADERS = 100
MAX_SIZES = 1000
MAX_DIMS = 2000
MAX_TOKENS = 200_000
MAX_TOKENS_AT_ALL_SIZES = 1_000_000

_TOKEN = re.compile(r"\w+|\S")


def check_workload(root: Entry, fields: Mapping[str, Entry]) -> None:
    steps = as_list(fields["ops"])
    if len(steps) > MAX_STEPS:
        raise steps[MAX_STEPS].span.error(f"a spec may have at most {MAX_STEPS:,} steps")
    if "shaders" in fields and len(as_pairs(fields["shaders"], "`shaders`")) > MAX_SHADERS:
        raise fields["shaders"].span.error(f"a spec may have at most {MAX_SHADERS} shaders")
    tokens = {key: _tokens(entry) for key, entry in fields.items() if key != "description"}
    if (total := sum(tokens.values())) > MAX_TOKENS:
        raise root.span.error(
            f"a spec may hold at most {MAX_TOKENS:,} names, numbers and signs, "
            f"and this holds {total:,}"
        )
    if sizes := fields.get("sizes"):
        count, dims = _sizes_and_dims(sizes)
        dims += len(as_pairs(fields["dims"], "`dims`")) if "dims" in fields else 0
        if count > MAX_SIZES:
            raise sizes.span.error(f"a spec may have at most {MAX_SIZES:,} sizes")
        if dims > MAX_DIMS:
            raise sizes.span.error(f"a size may have at most {MAX_DIMS:,} dims")
        each = total - tokens["sizes"] + dims
        if count * each > MAX_TOKENS_AT_ALL_SIZES:
            raise sizes.span.error(
                f"a spec of {each:,} names, numbers and signs may have at most "
                f"{MAX_TOKENS_AT_ALL_SIZES // each:,} sizes, and this has {count:,}",
                "share the sizes between several specs",
            )


def check_terms(terms: int, sizes: Entry) -> None:
    """Of the sizes so far. Calls and rounds multiply what the text holds."""
    if terms > MAX_TOKENS_AT_ALL_SIZES:
        raise sizes.span.error(
            f"over all sizes, calls and rounds may come to {MAX_TOKENS_AT_ALL_SIZES:,} terms",
            "share the sizes between several specs",
        )


def _tokens(entry: Entry) -> int:
    if isinstance(entry, Scalar):
        return len(_TOKEN.findall(entry.text))
    if isinstance(entry, Items):
        return sum(map(_tokens, entry.items))
    return sum(_tokens(key) + _tokens(value) for key, value in entry.pairs)


def _sizes_and_dims(sizes: Entry) -> tuple[int, int]:
    """How many sizes there are, or some number past the limit, and the most dims of any."""
    values = [value for _, value in as_pairs(sizes, "`sizes`")]
    if labelled := [value for value in values if isinstance(value, Fields)]:
        return len(values), max(len(size.pairs) for size in labelled)
    count = 1
    for choices in values:
        count = min(count * len(as_list(choices)), MAX_SIZES + 1)
    return count, len(values)
