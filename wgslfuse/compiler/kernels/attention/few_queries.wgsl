#include "frame.wgsl"

// Every vec4f of q or of scores holds the four rows.
var<workgroup> queries: array<array<vec4f, {{team}}>, {{member_cols}}>;
var<workgroup> scores: array<vec4f, {{keys}}>;
// Each member's part of each dot product; and at the end, the crews' sums.
var<workgroup> exchange: array<vec4f, {{exchange_words}}>;

// A thread sums one word of the values, over its crew's keys.
var<private> peak: vec4f;
var<private> total: vec4f;
#for quad in quads
var<private> sums{{quad}}: mat4x4f;
#endfor

// {{summary}}.
@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "locate.wgsl"
    thread = local;
    peak = vec4f(FLOOR);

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
        multiply_values({{crew}});
        if (tile + 1u < end) {
            fetch_values(tile + 1u);
        }
    }
    join_crews({{crew}});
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
    var dots = vec4f();
#for member in members
    dots += exchange[{{member}}u * {{pitch}}u + thread];
#endfor
    scores[thread] = vec4f(
#for row in rows
        score_of(dots[{{row}}], {{first_row}} + {{row}}u, key),
#endfor
    );
}

fn score_of(product: f32, row: u32, key: u32) -> f32 {
    return select(HIDDEN, scored(product, row, key), key < keys_seen(row));
}

fn multiply_values(crew: u32) {
    var top = peak;
#for turn in turns
    let score{{turn}} = scores[{{turn}}u * {{crews}}u + crew];
    top = max(top, score{{turn}});
#endfor
    raise_peak(top);
    {{multiply_values}}
}

fn raise_peak(top: vec4f) {
    let fade = exp2((peak - top) * GAIN);
    peak = top;
    total *= fade;
#for quad in quads
    sums{{quad}} = scale_rows(sums{{quad}}, fade);
#endfor
}

// The crews agree on each row's peak and total, and then add up their sums.
fn join_crews(crew: u32) {
    workgroupBarrier();
    if (thread == crew * {{value_words}}u) {
        scores[crew] = peak;
        scores[{{crews}}u + crew] = total;
    }
    workgroupBarrier();
    var top = peak;
#for other in all_crews
    top = max(top, scores[{{other}}]);
#endfor
    raise_peak(top);
    total = vec4f();
#for other in all_crews
    total += scores[{{crews}} + {{other}}] * exp2((scores[{{other}}] - top) * GAIN);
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

#include "blocks.wgsl"

#include "ends.wgsl"
