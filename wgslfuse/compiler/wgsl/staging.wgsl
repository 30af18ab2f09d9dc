// Results on their way from the threads that computed them to those that store them.

#helper staged
var<workgroup> staged: array<u32, {{size}}>;

#helper stage
#uses staged
fn stage(at: vec4u, bits: vec4u, live: vec4<bool>) {
    if (live.x) { staged[at.x] = bits.x; }
    if (live.y) { staged[at.y] = bits.y; }
    if (live.z) { staged[at.z] = bits.z; }
    if (live.w) { staged[at.w] = bits.w; }
}

#helper unstage
#uses staged
fn unstage(at: vec4u) -> vec4u {
    return vec4u(staged[at.x], staged[at.y], staged[at.z], staged[at.w]);
}
