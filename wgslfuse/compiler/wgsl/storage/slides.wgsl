// Neighbouring elements that straddle two words, at a place that is known only at run time.

#helper slide32
// The 16 bytes that start `skip` elements into `a`, and end in `b`.
fn slide32(a: vec4u, b: vec4u, skip: u32) -> vec4u {
    let by_two = (skip & 2u) != 0u;
    let head = select(a, vec4u(a.zw, b.xy), by_two);
    return select(head, vec4u(head.yzw, select(b.x, b.z, by_two)), (skip & 1u) != 0u);
}

#helper slide16
#uses slide32
// The same, for elements of 16 bits.
fn slide16(a: vec4u, b: vec4u, skip: u32) -> vec4u {
    let head = slide32(a, b, skip / 2u);
    let next = vec4u(head.yzw, slide32(b, b, skip / 2u).x);
    return select(head, (head >> vec4u(16u)) | (next << vec4u(16u)), (skip & 1u) != 0u);
}

#helper slide16_quad
// The same, for words of only four such elements.
fn slide16_quad(a: vec2u, b: vec2u, skip: u32) -> vec2u {
    let units = select(vec3u(a, b.x), vec3u(a.y, b), (skip & 2u) != 0u);
    return select(units.xy, (units.xy >> vec2u(16u)) | (units.yz << vec2u(16u)), (skip & 1u) != 0u);
}
