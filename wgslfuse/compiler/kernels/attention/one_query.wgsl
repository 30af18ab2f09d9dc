#include "frame.wgsl"

// Each member's part of its team's dot products; and at the end, its sums.
var<workgroup> exchange: array<vec4f, {{exchange_words}}>;
var<workgroup> highest: atomic<u32>;
var<workgroup> totals: array<f32, {{teams}}>;
var<workgroup> joined_sums: array<array<vec4f, {{joiners}}>, {{quad_count}}>;
var<workgroup> joined_totals: array<f32, {{crew_count}}>;

#for turn in turns
var<private> k{{turn}}: {{k_type}};
var<private> v{{turn}}: {{v_type}};
#endfor

// {{summary}}.
@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "../../wgsl/grid.wgsl"
    let row = group % {{row_count}};
    batch = group / {{row_count}};
    let team = local / {{team}}u;
    let member = local % {{team}}u;
    let seat = team * ({{team}}u + 1u);

    fetch(team, member);
    // llvmpipe may not zero it. With no keys no barrier follows, but then every peak is FLOOR.
    if (local == 0u) {
        atomicStore(&highest, in_order(bitcast<u32>(FLOOR), true));
    }
    {{query}}
    let seen = keys_seen(row);
    var peak = FLOOR;
    var total = 0.0;
    var sums = {{sums_type}}();
    for (var start = 0u; start < seen; start += {{step}}u) {
        {{multiply}}
        if (start + {{step}}u < seen) {
            fetch(start + {{step}}u + team, member);
        }
        workgroupBarrier();
        var dots = array<vec4f, {{dot_quad_count}}>();
#for quad in dot_quads
#for other in members
        dots[{{quad}}] += exchange[{{quad}}u * {{pitch}}u + seat + {{other}}u];
#endfor
#endfor
        workgroupBarrier();
        var top = peak;
#for turn in turns
        let key{{turn}} = start + team + {{turn}}u * {{teams}}u;
        let score{{turn}} = score_of(dots[{{turn}} / 4][{{turn}} % 4], row, key{{turn}}, seen);
        top = max(top, score{{turn}});
#endfor
        let fade = exp2((peak - top) * GAIN);
        peak = top;
        total *= fade;
        sums *= fade;
#for turn in turns
        let weight{{turn}} = exp2((score{{turn}} - top) * GAIN);
        total += weight{{turn}};
        sums += value{{turn}} * weight{{turn}};
#endfor
    }

    // The teams agree on the peak. Then some threads add up eight teams each, and one team those.
    if (member == 0u) {
        atomicMax(&highest, in_order(bitcast<u32>(peak), bitcast<i32>(peak) < 0));
    }
    workgroupBarrier();
    let bits = atomicLoad(&highest);
    let top = bitcast<f32>(in_order(bits, bits < 0x80000000u));
    let fade = exp2((peak - top) * GAIN);
#if quad_count == 2
    exchange[local] = sums[0] * fade;
    exchange[{{pitch}}u + local] = sums[1] * fade;
#else
    exchange[local] = sums * fade;
#endif
    if (member == 0u) {
        totals[team] = total * fade;
    }
    workgroupBarrier();
    if (local < {{joiners}}u) {
#for quad in quads
        var some{{quad}} = vec4f();
#for other in joined
        some{{quad}} += exchange[{{quad}}u * {{pitch}}u + {{other}}u * {{joiners}}u + local];
#endfor
        joined_sums[{{quad}}][local] = some{{quad}};
#endfor
        var weight = 0.0;
#for other in joined
        weight += totals[{{other}}u * {{crew_count}}u + team];
#endfor
        if (member == 0u) {
            joined_totals[team] = weight;
        }
    }
    workgroupBarrier();
    if (local < {{team}}u) {
        total = 0.0;
#for quad in quads
        var all{{quad}} = vec4f();
#endfor
#for crew in crews
        total += joined_totals[{{crew}}];
#for quad in quads
        all{{quad}} += joined_sums[{{quad}}][{{crew}}u * {{team}}u + local];
#endfor
#endfor
#if quad_count == 2
        finish(row, local, mat2x4f(all0, all1), top, total);
#else
        finish(row, local, all0, top, total);
#endif
    }
}

fn score_of(product: f32, row: u32, key: u32, seen: u32) -> f32 {
    return select(HIDDEN, scored(product, row, key), key < seen);
}

// Between the bits of a float and a u32 that sorts as floats do, either way.
fn in_order(bits: u32, is_negative: bool) -> u32 {
    return bits ^ select(0x80000000u, 0xffffffffu, is_negative);
}

fn fetch(first: u32, member: u32) {
    {{fetch}}
}

#include "ends.wgsl"
