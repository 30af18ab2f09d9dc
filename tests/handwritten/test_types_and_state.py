"""A hand-written shader on integers, quantised weights and state."""

from pathlib import Path

import pytest

SPEC = """
dtypes: [f32]
inputs:
  at: {shape: [1], dtype: i32, range: [0, 4]}
  w: {shape: [32], dtype: q8}
state: {rows: [4, 32]}
ops: ["rows[at] = w"]
shaders:
  mine: {file: mine.wgsl, threads: [32], bindings: %s}
"""
SHADER = """
@group(0) @binding(0) var<storage, read> at: array<i32>;
@group(0) @binding(1) var<storage, read> codes: array<i32>;
@group(0) @binding(2) var<storage, read> scales: array<u32>;
@group(0) @binding(3) var<storage, read_write> rows: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < 32u) {
        let code = (codes[id.x / 4u] << (24u - 8u * (id.x % 4u))) >> 24u;
        rows[u32(at[0]) * 32u + id.x] = f32(code) * unpack2x16float(scales[0]).x;
    }
}
"""
BY_NAME = "{at: at, codes: w, scales: w.scales, rows: %s}"


def write(bindings, shader=SHADER):
    Path("s.yaml").write_text(SPEC % bindings)
    Path("mine.wgsl").write_text(shader)


@pytest.mark.parametrize(
    "bindings",
    ["[at, w, w.scales, rows]", BY_NAME % "rows", BY_NAME % "{input: rows, output: rows}"],
)
def test_it_writes_state_in_place(cli, bindings):
    write(bindings)
    cli("check", "s.yaml")
    cli("build", "s.yaml", "--target", "web")


def test_one_that_writes_another_row_is_wrong(cli):
    write(BY_NAME % "rows", SHADER.replace("u32(at[0])", "u32(at[0] ^ 1)"))
    assert "'rows' has max_error" in cli("check", "s.yaml", code=1).output


def test_state_cannot_be_reset_for_each_run(cli):
    write(BY_NAME % "{output: rows, start: zeros}")
    assert "state lasts between runs" in " ".join(cli("check", "s.yaml", code=1).output.split())
