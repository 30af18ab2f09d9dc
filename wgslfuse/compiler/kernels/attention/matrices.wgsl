alias Left = subgroup_matrix_left<f16, {{k}}, {{m}}>;
alias Right = subgroup_matrix_right<f16, {{n}}, {{k}}>;
alias Result = subgroup_matrix_result<f32, {{n}}, {{m}}>;

#include "frame.wgsl"
// Matrices do not show their elements, so scaling their sums is slow. A row's peak is therefore
// left behind until a weight would pass 2^15. Weights are lifted, to keep small ones precise.
const LIFT = 5.0;
const MARGIN = 10.0;

// One tile of each in f16, with a block for each side of a band.
var<workgroup> k_tile: array<array<vec4u, {{k_words}}>, {{subgroups_across}}>;
var<workgroup> v_tile: array<array<vec4u, {{v_words}}>, {{subgroups_across}}>;
// A subgroup's scores in f32; or else some of its queries, or of its sums.
var<workgroup> slabs: array<array<vec4u, {{slab_words}}>, {{subgroups}}>;
var<workgroup> weights: array<array<vec4u, {{weights_words}}>, {{bands}}>;
// The last tile, counted from 1, at which a score outgrew its peak.
var<workgroup> outgrown: atomic<u32>;

// A thread has some keys of one row, and the rest of its team has the others.
var<private> peak: f32;
var<private> top: f32;
#for word in own_words
var<private> scores{{word}}: mat2x4f;
#endfor

// {{summary}}.
@compute @workgroup_size({{threads}})
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(subgroup_id) any_subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
#include "locate.wgsl"
    let subgroup = any_subgroup % {{subgroups}}u;
    let band = subgroup / {{subgroups_across}}u;
    let side = subgroup % {{subgroups_across}}u;
    thread = subgroup * {{subgroup_size}}u + lane;
    peak = FLOOR;
    top = FLOOR;
    var total = 0.0;
    {{declare_sums}}

    // Each tile is fetched into registers while the one before is multiplied.
    fetch_keys(start);
    fetch_values(start);
    {{load_queries}}
    stash_keys();
    fetch_keys(start + 1u);
    workgroupBarrier();

    var tile = start;
    while (tile < end) {
        var added = 0.0;
        var is_outgrown = false;
        // It only adds to the sums, and has one way out. Else NVIDIA's driver copies them about.
        loop {
            // The tile before. At the start, its weights and values are 0.
            total += added;
            {{multiply_values}}

            {{multiply_keys}}
            workgroupBarrier();
            added = softmax(tile, tile == start);
            tile++;
            is_outgrown = workgroupUniformLoad(&outgrown) == tile;
            continuing {
                break if is_outgrown | (tile == end);
            }
        }
        if (is_outgrown) {
            let highest = team_max(top);
            let fade = exp2((peak - highest) * GAIN);
            peak = highest;
            total *= fade;
            added = weigh();
            {{fade_sums}}
        }
        total += added;
    }
    {{multiply_values}}

#for mask in team_masks
    total += subgroupShuffleXor(total, {{mask}}u);
#endfor
    {{finish_sums}}
}

// Gives what the thread's weights add to its total, unless a peak is outgrown.
fn softmax(tile: u32, is_first: bool) -> f32 {
    score(tile);
    if (is_first) {
        peak = team_max(top);
    }
    let added = weigh();
    if ((top - peak) * GAIN > MARGIN) {
        atomicStore(&outgrown, tile + 1u);
    }
    stash_keys();
    stash_values();
    fetch_keys(tile + 2u);
    fetch_values(tile + 1u);
    return added;
}

fn team_max(own: f32) -> f32 {
    var highest = own;
#for mask in team_masks
    highest = max(highest, subgroupShuffleXor(highest, {{mask}}u));
#endfor
    return highest;
}

// Of the thread's share of the slab.
fn slab_word(word: u32) -> mat2x4f {
    let thread = thread % {{threads}}u; // With its range known, no index needs a bounds check.
    let at = {{in_slab}} + 2u * word;
    return mat2x4f(bitcast<vec4f>(slabs[{{own_slab}}][at]), bitcast<vec4f>(slabs[{{own_slab}}][at + 1u]));
}

fn score(tile: u32) {
    let row = {{own_row}};
    let key = tile * {{keys}}u + ({{own_word}}) * 8u;
#for word in own_words
    scores{{word}} = scored(slab_word({{word}}u), row, key + {{word}}u * 8u);
#endfor
#if hides
    if ((tile + 1u) * {{keys}}u > keys_seen({{first_row}})) {
#for word in own_words
        scores{{word}} = hide(scores{{word}}, key + {{word}}u * 8u, keys_seen(row));
#endfor
    }
#endif
#for word in own_words
    let tops{{word}} = max(scores{{word}}[0], scores{{word}}[1]);
    top = max(max(top, tops{{word}}.x), max(max(tops{{word}}.y, tops{{word}}.z), tops{{word}}.w));
#endfor
}

#if hides
fn hide(scores: mat2x4f, key: u32, seen: u32) -> mat2x4f {
    return mat2x4f(
        select(vec4f(HIDDEN), scores[0], key + vec4u(0u, 1u, 2u, 3u) < vec4u(seen)),
        select(vec4f(HIDDEN), scores[1], key + vec4u(4u, 5u, 6u, 7u) < vec4u(seen)),
    );
}

#endif
// Writes the thread's weights, and gives their sum.
fn weigh() -> f32 {
    let thread = thread % {{threads}}u;
    var sums = vec4f();
#for word in own_words
    let lo{{word}} = exp2((scores{{word}}[0] - peak) * GAIN + LIFT);
    let hi{{word}} = exp2((scores{{word}}[1] - peak) * GAIN + LIFT);
    weights[{{own_band}}][{{in_weights}} + {{word}}u] = vec4u({{narrow}}(lo{{word}}), {{narrow}}(hi{{word}}));
    sums += lo{{word}} + hi{{word}};
#endfor
    return sums.x + sums.y + sums.z + sums.w;
}

fn fade_slab(fade: f32) {
    let thread = thread % {{threads}}u;
#for word in own_words
    let faded{{word}} = slab_word({{word}}u) * fade;
    slabs[{{own_slab}}][{{in_slab}} + 2u * {{word}}u] = bitcast<vec4u>(faded{{word}}[0]);
    slabs[{{own_slab}}][{{in_slab}} + 2u * {{word}}u + 1u] = bitcast<vec4u>(faded{{word}}[1]);
#endfor
}

fn fetch_keys(tile: u32) {
    {{fetch_keys}}
}

fn stash_keys() {
    let thread = thread % {{threads}}u;
    {{stash_keys}}
}

fn fetch_values(tile: u32) {
    {{fetch_values}}
}

fn stash_values() {
    let thread = thread % {{threads}}u;
    {{stash_values}}
}

{{registers}}

#include "ends.wgsl"
