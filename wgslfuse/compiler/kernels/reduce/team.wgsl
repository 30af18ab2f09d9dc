// Each kind of reduction: over a vector's lanes, and over a team of threads.

#for op in ops
#if op == sum
#define join add{{suffix}}
#helper add{{suffix}}
fn add{{suffix}}(a: {{type}}, b: {{type}}) -> {{type}} {
    return a + b;
}
#else
#define join {{op}}
#endif

#helper lanes_{{op}}{{suffix}}
#uses {{join}}
fn lanes_{{op}}{{suffix}}(v: {{vector}}) -> {{scalar}} {
    return {{join}}({{join}}(v.x, v.y), {{join}}(v.z, v.w));
}

#helper team_{{op}}{{suffix}}
#uses {{join}}
// Every member gets the same result, joined in the same order on every run. The steps are written
// out, to spare them the guard that wgpu puts in every loop.
#if shuffles
#uses shared_{{op}}{{suffix}}
fn team_{{op}}{{suffix}}(value: {{scalar}}, team: u32, member: u32, can_shuffle: bool) -> {{scalar}} {
    if (!can_shuffle) {
        return shared_{{op}}{{suffix}}(value, team, member);
    }
    var total = value;
#for mask in shuffle_masks
    total = {{join}}(total, subgroupShuffleXor(total, {{mask}}u));
#endfor
#if shuffled_offsets
    let first = team * {{team}}u;
    if (member % {{shuffle_width}}u == 0u) {
        partials{{suffix}}[first + member / {{shuffle_width}}u] = total;
    }
    workgroupBarrier();
#if rejoined_masks
    // Each of {{rejoined}} neighbours reads some of the subgroups' results, and they shuffle again.
    total = partials{{suffix}}[first + member % {{rejoined}}u];
#for offset in rejoined_offsets
    total = {{join}}(total, partials{{suffix}}[first + member % {{rejoined}}u + {{offset}}u]);
#endfor
#for mask in rejoined_masks
    total = {{join}}(total, subgroupShuffleXor(total, {{mask}}u));
#endfor
#else
    total = partials{{suffix}}[first];
#for offset in shuffled_offsets
    total = {{join}}(total, partials{{suffix}}[first + {{offset}}u]);
#endfor
#endif
    workgroupBarrier();
#endif
    return total;
}

#helper shared_{{op}}{{suffix}}
#uses {{join}}
fn shared_{{op}}{{suffix}}(value: {{scalar}}, team: u32, member: u32) -> {{scalar}} {
#else
fn team_{{op}}{{suffix}}(value: {{type}}, team: u32, member: u32) -> {{type}} {
#endif
#if members_adjoin
    let first = team * {{team}}u;
    let mine = first + member;
#else
    let first = team;
    let mine = first + member * {{teams}}u;
#endif
    partials{{suffix}}[mine] = value;
    workgroupBarrier();
#if gatherers
    if (member < {{gatherers}}u) {
        var some = value;
#for offset in gathered_offsets
        some = {{join}}(some, partials{{suffix}}[mine + {{offset}}u]);
#endfor
        partials{{suffix}}[mine] = some;
    }
    workgroupBarrier();
#endif
    var total = partials{{suffix}}[first];
#for offset in final_offsets
    total = {{join}}(total, partials{{suffix}}[first + {{offset}}u]);
#endfor
    workgroupBarrier();
    return total;
}
#endfor
