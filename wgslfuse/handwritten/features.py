"""The optional features that a user's WGSL needs."""

import re
from collections.abc import Container, Iterable

from wgslfuse.handwritten.declarations import Module
from wgslfuse.plan.source import ENABLE_F16, ENABLE_SUBGROUPS
from wgslfuse.plan.target import SHADER_F16, SUBGROUPS, WEB, Target
from wgslfuse.support.errors import LimitError

_USES = {
    SHADER_F16: re.compile(r"f16|(vec|mat[234]x)[234]h|[\d.].*h"),
    SUBGROUPS: re.compile(
        r"subgroup(Add|All|And|Any|Ballot|Barrier|Elect|Max|Min|Mul|Or|Xor)"
        r"|subgroup(Broadcast|Exclusive|Inclusive|Shuffle)\w*|quad(Broadcast|Swap(X|Y|Diagonal))"
    ),
}
_SUBGROUP_VALUES = {"subgroup_size", "subgroup_invocation_id", "subgroup_id", "num_subgroups"}


def required_features(module: Module) -> tuple[str, ...]:
    texts = [token.text for token in module.source.tokens]
    words = set(texts) - module.declarations.keys()
    features = {feature for feature, use in _USES.items() if any(map(use.fullmatch, words))}
    builtins = {name for word, name in zip(texts, texts[2:], strict=False) if word == "builtin"}
    if builtins & _SUBGROUP_VALUES or SUBGROUPS in module.enabled:
        features.add(SUBGROUPS)
    return tuple(sorted(features))


def check_features(features: Iterable[str], target: Target) -> None:
    holder = "the web target" if target.name == WEB.name else "the adapter"
    for feature in features:
        if feature not in target.features:
            raise LimitError(f"{holder} lacks the feature {feature}")


def missing_directives(module: Module, features: Container[str], target: Target) -> list[str]:
    """So that one text serves both dtypes, and both wgpu and browsers."""
    directives = []
    if SHADER_F16 in features and "f16" not in module.enabled:
        directives.append(ENABLE_F16)
    if SUBGROUPS in features and SUBGROUPS not in module.enabled and target.name == WEB.name:
        directives.append(ENABLE_SUBGROUPS)
    return directives
