// Results on their way from the threads that computed them to those that store them.

#helper staged
var<workgroup> staged: array<u32, {{size}}>;

// With gaps, so that threads a power of two apart use different banks.
fn staged_at(place: vec4u) -> vec4u {
    return place + place / 32u + place / 1024u;
}

#helper stage
#uses staged
fn stage(place: vec4u, bits: vec4u, live: vec4<bool>) {
    let at = staged_at(place);
    if (live.x) { staged[at.x] = bits.x; }
    if (live.y) { staged[at.y] = bits.y; }
    if (live.z) { staged[at.z] = bits.z; }
    if (live.w) { staged[at.w] = bits.w; }
}

#helper unstage
#uses staged
fn unstage(place: vec4u) -> vec4u {
    let at = staged_at(place);
    return vec4u(staged[at.x], staged[at.y], staged[at.z], staged[at.w]);
}
