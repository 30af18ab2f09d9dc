#include "frame.wgsl"

// Every vec4f of scores or of q holds four rows, a block.
var<workgroup> queries: array<array<array<vec4f, {{team}}>, {{member_cols}}>, {{blocks}}>;
var<workgroup> scores: array<array<vec4f, {{keys}}>, {{blocks}}>;
// Each member's part of each dot product; and at the end, the crews' sums.
var<workgroup> exchange: array<vec4f, {{exchange_words}}>;

// A thread sums one word of the values, over its crew's keys.
#for i in row_blocks
var<private> peak_{{i}}: vec4f;
var<private> total_{{i}}: vec4f;
#for j in quads
var<private> sums_{{i}}_{{j}}: mat4x4f;
#endfor
#endfor

// {{summary}}.
@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "locate.wgsl"
    thread = local;
#for i in row_blocks
    peak_{{i}} = vec4f(FLOOR);
#endfor

    // Each tile goes straight to the registers of the threads that use it, a step ahead.
    fetch_keys(start);
    fetch_values(start);
    stash_queries();
    workgroupBarrier();
    for (var tile = start; tile < end; tile++) {
        multiply_keys();
        if (tile + 1u < end) {
            fetch_keys(tile + 1u);
        }
        workgroupBarrier();
        if (thread < {{keys}}u) {
            score(tile * {{keys}}u + thread);
        }
        workgroupBarrier();
        multiply_values();
        if (tile + 1u < end) {
            fetch_values(tile + 1u);
        }
    }
    join_crews();
}

fn stash_queries() {
    {{stash_queries}}
}

fn multiply_keys() {
    {{multiply_keys}}
}

fn add_dots(dots: vec4f, q: mat4x4f, k: vec4f) -> vec4f {
    return dots + q[0] * k.x + q[1] * k.y + q[2] * k.z + q[3] * k.w;
}

fn score(key: u32) {
#for i in row_blocks
    var dots{{i}} = vec4f();
#for member in members
    dots{{i}} += exchange[({{i}}u * {{team}}u + {{member}}u) * {{pitch}}u + thread];
#endfor
    scores[{{i}}][thread] = vec4f(
#for lane in four
        score_of(dots{{i}}[{{lane}}], {{first_row}} + {{i}}u * 4u + {{lane}}u, key),
#endfor
    );
#endfor
}

fn score_of(dot: f32, row: u32, key: u32) -> f32 {
    return select(HIDDEN, scored(dot, row, key), key < keys_seen(row));
}

fn multiply_values() {
    let crew = {{crew}};
#for i in row_blocks
    var top{{i}} = peak_{{i}};
#for turn in turns
    let score{{i}}_{{turn}} = scores[{{i}}][{{turn}}u * {{crews}}u + crew];
    top{{i}} = max(top{{i}}, score{{i}}_{{turn}});
#endfor
    raise_peak_{{i}}(top{{i}});
#endfor
    {{multiply_values}}
}

#for i in row_blocks
fn raise_peak_{{i}}(top: vec4f) {
    let fade = exp2((peak_{{i}} - top) * GAIN);
    peak_{{i}} = top;
    total_{{i}} *= fade;
#for j in quads
#for lane in four
    sums_{{i}}_{{j}}[{{lane}}] *= fade[{{lane}}];
#endfor
#endfor
}

#endfor
fn add_products(sums: mat4x4f, a: vec4f, b: vec4f) -> mat4x4f {
    return mat4x4f(sums[0] + a.x * b, sums[1] + a.y * b, sums[2] + a.z * b, sums[3] + a.w * b);
}

fn join_crews() {
    let crew = {{crew}};
    workgroupBarrier();
#for i in row_blocks
    if ({{leads_crew}}) {
        scores[{{i}}][crew] = peak_{{i}};
        scores[{{i}}][{{crews}}u + crew] = total_{{i}};
    }
#endfor
    workgroupBarrier();
#for i in row_blocks
    var top{{i}} = peak_{{i}};
#for other in all_crews
    top{{i}} = max(top{{i}}, scores[{{i}}][{{other}}]);
#endfor
    raise_peak_{{i}}(top{{i}});
    total_{{i}} = vec4f();
#for other in all_crews
    total_{{i}} += scores[{{i}}][{{crews}} + {{other}}] * exp2((scores[{{i}}][{{other}}] - top{{i}}) * GAIN);
#endfor
#endfor
    {{join_sums}}
}

fn fetch_keys(tile: u32) {
    {{fetch_keys}}
}

fn fetch_values(tile: u32) {
    {{fetch_values}}
}

{{registers}}

#include "ends.wgsl"
