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
    for (var first = 0u; first < {{team}}u; first += {{batch}}u) {
#for other in in_a_batch
        ahead += u32(beats(bests[team][first + {{other}}u], best));
#endfor
    }
    if (ahead + 1u == {{k}}u) {
        bars[team] = best;
    }
    workgroupBarrier();

    let bar = bars[team];
    if (!beats(bar, best)) {
        var passing = 0u;
#for quad in quads
        passing += dot(vec4u(reach(held[{{quad}}], bar)), vec4u(1u));
#endfor
        var place = atomicAdd(&counts[team], passing);
#for quad in quads
        place = enter(team, place, held[{{quad}}], bar);
#endfor
    }
    workgroupBarrier();

    let count = atomicLoad(&counts[team]);
    for (var own = member; own < count; own += {{team}}u) {
        let entry = finalists[team][own];
        var rank = 0u;
        for (var first = 0u; first < count; first += 8u) {
#for other in eight
            rank += u32(beats(finalists[team][first + {{other}}u], entry) & (first + {{other}}u < count));
#endfor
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

fn entries(keys: vec4i, first: u32, step: u32, length: u32) -> Entries {
    let cols = first + step * vec4u(0u, 1u, 2u, 3u);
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

fn reach(four: Entries, bar: vec2u) -> vec4<bool> {
    let ties = (four.keys == bar.xxxx) & (four.cols >= max(bar.yyyy, vec4u(1u)));
    return (four.keys > bar.xxxx) | ties;
}

fn enter(team: u32, first: u32, four: Entries, bar: vec2u) -> u32 {
    let passes = reach(four, bar);
    var place = first;
#for lane in lanes
    if (passes.{{lane}}) {
        finalists[team][place] = vec2u(four.keys.{{lane}}, four.cols.{{lane}});
        place++;
    }
#endfor
    return place;
}
