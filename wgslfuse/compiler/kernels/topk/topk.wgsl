// An entry is a key and a column, both turned so that a greater u32 is better. No two are equal.
// Zeros stand for no entry.
var<workgroup> bests: array<array<vec2u, {{team}}>, {{teams}}>;
var<workgroup> bars: array<vec2u, {{teams}}>;
var<workgroup> counts: array<atomic<u32>, {{teams}}>;
var<workgroup> finalists: array<array<vec2u, {{capacity}}>, {{teams}}>;
var<workgroup> winners: array<array<vec2u, {{k}}>, {{teams}}>;

struct Entries {
    keys: vec4u,
    cols: vec4u,
}

// {{summary}}.
@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
#include "../../wgsl/grid.wgsl"
    let team = thread / {{team}}u;
    let member = thread % {{team}}u;
    let problem = group * {{teams}}u + team;
    var held: array<Entries, {{quad_count}}>;
    {{load}}

    // The bar is the k-th best of the threads' best entries, so at least k entries reach it.
    var best = vec2u();
#for quad in quads
    best = best_of(best, held[{{quad}}]);
#endfor
    bests[team][member] = best;
    if (member == 0u) {
        bars[team] = vec2u();
        atomicStore(&counts[team], 0u);
    }
    workgroupBarrier();
    var ahead = 0u;
    for (var other = 0u; other < {{team}}u; other++) {
        ahead += u32(beats(bests[team][other], best));
    }
    if (ahead + 1u == {{k}}u) {
        bars[team] = best;
    }
    workgroupBarrier();

    let bar = bars[team];
    if (!beats(bar, best)) {
#for quad in quads
        enter(team, held[{{quad}}], bar);
#endfor
    }
    workgroupBarrier();

    let count = atomicLoad(&counts[team]);
    for (var own = member; own < count; own += {{team}}u) {
        let entry = finalists[team][own];
        var rank = 0u;
        for (var other = 0u; other < count; other++) {
            rank += u32(beats(finalists[team][other], entry));
        }
        if (rank < {{k}}u) {
            winners[team][rank] = entry;
        }
    }
    workgroupBarrier();

    if (problem < {{problems}}) {
        for (var rank = member; rank < {{k}}u; rank += {{team}}u) {
            let winner = select(vec2u(), winners[team][rank], rank < count);
            finish(problem, rank, i32(winner.x ^ 0x80000000u), ~winner.y);
        }
    }
}

fn finish(problem: u32, rank: u32, key: i32, col: u32) {
    {{finish}}
}

fn entries(keys: vec4i, first: u32, length: u32) -> Entries {
    let cols = first + vec4u(0u, 1u, 2u, 3u);
    let live = cols < vec4u(length);
    let turned = vec4u(keys) ^ vec4u(0x80000000u);
    return Entries(select(vec4u(), turned, live), select(vec4u(), ~cols, live));
}

fn beats(a: vec2u, b: vec2u) -> bool {
    return (a.x > b.x) | ((a.x == b.x) & (a.y > b.y));
}

fn best_of(so_far: vec2u, four: Entries) -> vec2u {
    var best = so_far;
#for lane in lanes
    let {{lane}} = vec2u(four.keys.{{lane}}, four.cols.{{lane}});
    best = select(best, {{lane}}, beats({{lane}}, best));
#endfor
    return best;
}

fn enter(team: u32, four: Entries, bar: vec2u) {
#for lane in lanes
    let {{lane}} = vec2u(four.keys.{{lane}}, four.cols.{{lane}});
    if ({{lane}}.y != 0u && !beats(bar, {{lane}})) {
        finalists[team][atomicAdd(&counts[team], 1u)] = {{lane}};
    }
#endfor
}
