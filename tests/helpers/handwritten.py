"""A small spec with one hand-written shader, for tests to vary."""

import json
from pathlib import Path

SOURCE = """\
@group(0) @binding(0) var<storage, read> x: array<{{dtype}}>;
@group(0) @binding(1) var<storage, read_write> out: array<{{dtype}}>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < {{n}} { out[id.x] = x[id.x] * 2; }
}
"""
SHADER = {"file": "mine.wgsl", "bindings": ["x", "out"], "threads": ["n"]}


def changed(*pairs, source=SOURCE):
    """`source` with each old text replaced by the new one after it."""
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in source
        source = source.replace(old, new, 1)
    return source


def write_spec(source=SOURCE, spec=None, **shader):
    """twice.yaml and mine.wgsl, in the working folder."""
    Path("mine.wgsl").write_text(source, "utf-8")
    document = {
        "inputs": {"x": ["n"]},
        "sizes": {"small": {"n": 100}},
        "ops": ["x * 2"],
        "shaders": {"mine": SHADER | shader},
        **(spec or {}),
    }
    Path("twice.yaml").write_text(json.dumps(document, ensure_ascii=False), "utf-8")
    return Path("twice.yaml")
