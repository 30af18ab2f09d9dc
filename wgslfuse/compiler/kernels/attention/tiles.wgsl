#include "frame.wgsl"
var<private> down: u32;
var<private> across: u32;

// One step of q and of k; then one of the weights and of v. Each thread reads its own column.
var<workgroup> left: array<array<vec4f, {{left_pitch}}>, {{left_slots}}>;
var<workgroup> right: array<array<vec4f, {{right_pitch}}>, {{right_slots}}>;

// A thread's rows, in fours. Each block has a name, since an array may not stay in registers.
#for i in row_blocks
var<private> peak_{{i}}: vec4f;
var<private> total_{{i}}: vec4f;
#for j in key_blocks
var<private> scores_{{i}}_{{j}}: mat4x4f;
#endfor
#for j in col_blocks
var<private> sums_{{i}}_{{j}}: mat4x4f;
#endfor
#endfor

// {{summary}}.
@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "locate.wgsl"
    thread = local;
    down = {{down}};
    across = {{across}};
#for i in row_blocks
    peak_{{i}} = vec4f(FLOOR);
#endfor

    // Each step's operands are fetched into registers while the step before is multiplied.
    fetch_keys(start, 0u);
    for (var tile = start; tile < end; tile++) {
#for i in row_blocks
#for j in key_blocks
        scores_{{i}}_{{j}} = mat4x4f();
#endfor
#endfor
        for (var step = 0u; step < {{key_steps}}; step++) {
            stash_keys(step);
            workgroupBarrier();
            if (step + 1u < {{key_steps}}) {
                fetch_keys(tile, step + 1u);
            }
#for quad in depth_quads
            multiply_keys({{quad}}u);
#endfor
            workgroupBarrier();
        }
        fetch_values(tile, 0u);
        score(tile);
        weigh();
        for (var step = 0u; step < {{value_steps}}; step++) {
            stash_values(step);
            workgroupBarrier();
            if (step + 1u < {{value_steps}}) {
                fetch_values(tile, step + 1u);
            } else {
                fetch_keys(tile + 1u, 0u);
            }
#for key in keys_in_a_step
            multiply_values({{key}}u);
#endfor
            workgroupBarrier();
        }
    }

#for i in row_blocks
    left[{{i}}u * {{threads_across}}u + across][down] = total_{{i}};
#endfor
    workgroupBarrier();
#for i in row_blocks
    total_{{i}} = vec4f();
#for other in others
    total_{{i}} += left[{{i}}u * {{threads_across}}u + {{other}}u][down];
#endfor
#for j in col_blocks
    finish_block({{i}}u, {{j}}u * {{threads_across}}u + across, sums_{{i}}_{{j}}, peak_{{i}}, total_{{i}});
#endfor
#endfor
}

fn multiply_keys(quad: u32) {
#for j in key_blocks
    let k{{j}} = transpose(mat4x4f(
#for lane in four
        right[({{j}}u * 4u + {{lane}}u) * {{quads}}u + quad][across],
#endfor
    ));
#endfor
#for i in row_blocks
#for lane in four
    let q{{i}}_{{lane}} = left[({{i}}u * 4u + {{lane}}u) * {{quads}}u + quad][down];
#for j in key_blocks
    scores_{{i}}_{{j}}[{{lane}}] = add_dots(scores_{{i}}_{{j}}[{{lane}}], q{{i}}_{{lane}}, k{{j}});
#endfor
#endfor
#endfor
}

fn add_dots(dots: vec4f, q: vec4f, k: mat4x4f) -> vec4f {
    return dots + q.x * k[0] + q.y * k[1] + q.z * k[2] + q.w * k[3];
}

fn score(tile: u32) {
#for j in key_blocks
    let key{{j}} = tile * {{keys}}u + ({{j}}u * {{threads_across}}u + across) * 4u;
#for i in row_blocks
#for lane in four
    scores_{{i}}_{{j}}[{{lane}}] = scored(scores_{{i}}_{{j}}[{{lane}}], row_at({{i}}u, {{lane}}u), key{{j}});
#endfor
#endfor
#endfor
#if hides
    if ((tile + 1u) * {{keys}}u > keys_seen({{first_row}})) {
#for i in row_blocks
#for j in key_blocks
        scores_{{i}}_{{j}} = hide(scores_{{i}}_{{j}}, {{i}}u, key{{j}} + vec4u(0u, 1u, 2u, 3u));
#endfor
#endfor
    }
#endif
}

#if hides
fn hide(scores: mat4x4f, block: u32, keys: vec4u) -> mat4x4f {
    return mat4x4f(
#for lane in four
        select(vec4f(HIDDEN), scores[{{lane}}], keys < vec4u(keys_seen(row_at(block, {{lane}}u)))),
#endfor
    );
}

#endif
// Turns scores into weights, a key to a column, and scales what is summed to the new peaks.
fn weigh() {
#for i in row_blocks
    var top{{i}} = peak_{{i}};
#for j in key_blocks
    scores_{{i}}_{{j}} = transpose(scores_{{i}}_{{j}});
#for lane in four
    top{{i}} = max(top{{i}}, scores_{{i}}_{{j}}[{{lane}}]);
#endfor
#endfor
    left[{{i}}u * {{threads_across}}u + across][down] = top{{i}};
#endfor
    workgroupBarrier();
#for i in row_blocks
#for other in others
    top{{i}} = max(top{{i}}, left[{{i}}u * {{threads_across}}u + {{other}}u][down]);
#endfor
    let fade{{i}} = exp2((peak_{{i}} - top{{i}}) * GAIN);
    peak_{{i}} = top{{i}};
    total_{{i}} *= fade{{i}};
#for j in key_blocks
#for lane in four
    scores_{{i}}_{{j}}[{{lane}}] = exp2((scores_{{i}}_{{j}}[{{lane}}] - top{{i}}) * GAIN);
    total_{{i}} += scores_{{i}}_{{j}}[{{lane}}];
#endfor
#endfor
#for j in col_blocks
    sums_{{i}}_{{j}} = scale_rows(sums_{{i}}_{{j}}, fade{{i}});
#endfor
#endfor
    workgroupBarrier();
}

fn multiply_values(key: u32) {
#for j in col_blocks
    let v{{j}} = right[{{j}}u * {{step_keys}}u + key][across];
#endfor
#for i in row_blocks
    let weights{{i}} = left[{{i}}u * {{step_keys}}u + key][down];
#for j in col_blocks
    sums_{{i}}_{{j}} = add_weighted(sums_{{i}}_{{j}}, weights{{i}}, v{{j}});
#endfor
#endfor
}

fn row_at(block: u32, lane: u32) -> u32 {
    return {{first_row}} + (block * 4u + lane) * {{threads_down}}u + down;
}

fn finish_block(block: u32, word: u32, sums: mat4x4f, peak: vec4f, total: vec4f) {
#for lane in four
    finish(row_at(block, {{lane}}u), word, sums[{{lane}}], peak[{{lane}}], total[{{lane}}]);
#endfor
}

fn fetch_keys(tile: u32, step: u32) {
    {{fetch_keys}}
}

fn stash_keys(step: u32) {
    {{stash_keys}}
}

fn fetch_values(tile: u32, step: u32) {
    {{fetch_values}}
}

fn stash_values(step: u32) {
    {{stash_values}}
}

{{registers}}

#include "blocks.wgsl"

#include "ends.wgsl"
