#include "frame.wgsl"

// {{summary}}.
@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "../../wgsl/grid.wgsl"
    let item = group * {{threads}}u + local;
    if (item >= {{items}}) {
        return;
    }
    let word = item % {{result_words}}u;
    let row = item / {{result_words}}u % {{row_count}};
    batch = item / {{result_words}}u / {{row_count}};

    var peak = FLOOR;
    var total = 0.0;
    var sums = {{sums_type}}();
    for (var key = 0u; key < keys_seen(row); key++) {
        {{multiply}}
        let score = scored(dots.x + dots.y + dots.z + dots.w, row, key);
        let top = max(peak, score);
        let fade = exp2((peak - top) * GAIN);
        let weight = exp2((score - top) * GAIN);
        peak = top;
        total = total * fade + weight;
        sums = sums * fade + value * weight;
    }
    finish(row, word, sums, peak, total);
}

#include "ends.wgsl"
