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
var<workgroup> of_threads: array<{{vector}}, {{threads}}>;
var<workgroup> of_squads: array<{{vector}}, {{all_squads}}>;

// First within squads of {{squad}} threads, and then over the squads.
fn team_scan(mine: {{vector}}, team: u32, member: u32) -> Scanned {
    let thread = team * {{team}}u + member;
    let place = member % {{squad}}u;
    let squad = member / {{squad}}u;
    let first_squad = thread / {{squad}}u - squad;
    of_threads[thread] = mine;
    workgroupBarrier();
    var before = {{vector}}();
#for other in in_squad
    before += select({{vector}}(), of_threads[thread - place + {{other}}u], place > {{other}}u);
#endfor
    if (place + 1u == {{squad}}u) {
        of_squads[first_squad + squad] = before + mine;
    }
    workgroupBarrier();
    var total = {{vector}}();
    var earlier = {{vector}}();
#for other in squads
    earlier = select(earlier, total, squad == {{other}}u);
    total += of_squads[first_squad + {{other}}u];
#endfor
    return Scanned(earlier + before, total);
}
#endif
