// Running sums: over a vector's lanes, and over a team of threads.

#helper running
fn running(v: {{vector}}) -> {{vector}} {
    let pair = v.x + v.y;
    return {{vector}}(v.x, pair, pair + v.z, pair + v.z + v.w);
}

#helper team_scan
// The sum of the members before this one, and of them all.
struct Scanned {
    before: {{vector}},
    total: {{vector}},
}

#if team == 1
fn team_scan(mine: {{vector}}, team: u32, member: u32) -> Scanned {
    return Scanned({{vector}}(), mine);
}
#else
var<workgroup> sums: array<array<{{vector}}, {{threads}}>, 2>;
var<workgroup> totals: array<{{vector}}, {{teams}}>;

// Each round makes a member's sum reach four times as far back. Rounds take turns at two arrays,
// so that each needs one barrier.
fn team_scan(mine: {{vector}}, team: u32, member: u32) -> Scanned {
    let thread = team * {{team}}u + member;
    var before = {{vector}}();
#for reach in reaches
    before += scan_round(before + mine, {{reach}}u, thread, member);
#endfor
    if (member + 1u == {{team}}u) {
        totals[team] = before + mine;
    }
    workgroupBarrier();
    return Scanned(before, totals[team]);
}

fn scan_round(own: {{vector}}, reach: u32, thread: u32, member: u32) -> {{vector}} {
    let turn = countTrailingZeros(reach) / 2u % 2u;
    sums[turn][thread] = own;
    workgroupBarrier();
    var more = {{vector}}();
#for back in backs
    if (member >= {{back}}u * reach) {
        more += sums[turn][thread - {{back}}u * reach];
    }
#endfor
    return more;
}
#endif
