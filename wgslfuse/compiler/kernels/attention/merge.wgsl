const GAIN = {{gain}};

// One word of a row's sums, with the peak and the total of their weights.
struct Part {
    sums: vec4f,
    peak: f32,
    total: f32,
}

#if shares
var<workgroup> gathered: array<array<Part, {{teams}}>, {{team}}>;

#endif
// {{summary}}.
@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
#include "../../wgsl/grid.wgsl"
    let member = thread / {{teams}}u;
    let team = thread % {{teams}}u;
    let item = group * {{teams}}u + team;
    let row = min(item / {{words}}u, {{rows}} - 1u);
    let word = item % {{words}}u;

#for turn in turns
    let part{{turn}} = load(member + {{turn}}u, row, word);
#endfor
    var joined = Part(vec4f(), part0.peak, 0.0);
#for turn in turns
    joined.peak = max(joined.peak, part{{turn}}.peak);
#endfor
#for turn in turns
    joined = add_part(joined, part{{turn}});
#endfor
#if shares

    gathered[member][team] = joined;
    workgroupBarrier();
    if (member != 0u) {
        return;
    }
    joined = Part(vec4f(), joined.peak, 0.0);
#for other in members
    joined.peak = max(joined.peak, gathered[{{other}}][team].peak);
#endfor
#for other in members
    joined = add_part(joined, gathered[{{other}}][team]);
#endfor
#endif
    if (item < {{rows}} * {{words}}u) {
        finish(row, word, joined.sums, joined.total);
    }
}

fn add_part(joined: Part, part: Part) -> Part {
    let fade = exp2((part.peak - joined.peak) * GAIN);
    return Part(joined.sums + part.sums * fade, joined.peak, joined.total + part.total * fade);
}

// Past the last part, it weighs nothing.
fn load(any_part: u32, row: u32, word: u32) -> Part {
    let part = min(any_part, {{parts}} - 1u);
    let exists = f32(any_part == part);
    {{load}}
}

fn finish(row: u32, word: u32, sums: vec4f, total: f32) {
    {{finish}}
}
