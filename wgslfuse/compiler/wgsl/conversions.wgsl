// Functions between integers, floats and their bits.

#helper truncated
// Toward zero, and held to i32's range. The last f32 in that range is short of its end.
fn truncated(x: vec4f) -> vec4i {
    let held = vec4i(clamp(x, vec4f(-0x1p31f), vec4f(0x1.fffffep30f)));
    return select(held, vec4i(0x7fffffff), x >= vec4f(0x1p31f));
}

#helper nearest_bits
// The nearest f32 that has no bits in `dropped`, with ties to even. A finite one stays finite.
fn nearest_bits(x: vec4f, dropped: u32, largest: u32) -> vec4u {
    let bits = bitcast<vec4u>(x);
    let size = bits & vec4u(0x7fffffffu);
    let is_odd = (size & vec4u(dropped + 1u)) != vec4u();
    let finite = min(size + dropped / 2u + vec4u(is_odd), vec4u(largest));
    let other = select(size, vec4u(0x7fc00000u), size > vec4u(0x7f800000u));
    return (bits ^ size) | (select(other, finite, size < vec4u(0x7f800000u)) & vec4u(~dropped));
}

#helper as_bf16
#uses nearest_bits
fn as_bf16(x: vec4f) -> vec4f {
    return bitcast<vec4f>(nearest_bits(x, 0xffffu, 0x7f7f0000u));
}

#helper as_f16
#uses nearest_bits
// By its bits, since a driver may round a conversion either way, or leave it out.
fn as_f16(x: vec4f) -> vec4f {
    let normal = bitcast<vec4f>(nearest_bits(x, 0x1fffu, 0x477fe000u));
    return select(normal, round(x * 0x1p24f) * 0x1p-24f, abs(x) < vec4f(0x1p-14f));
}

#helper centred_nibbles
// The four low nibbles, less `zero`. Each stays where it is, under an exponent that makes its last
// bit count 1. That takes no shift and no conversion, which are slow.
fn centred_nibbles(bits: u32, zero: f32) -> vec4f {
    let floors = vec4f(0x1p23f, 0x1p19f, 0x1p15f, 0x1p11f);
    let lifted = (vec4u(bits) & vec4u(0xfu, 0xf0u, 0xf00u, 0xf000u)) | bitcast<vec4u>(floors);
    return bitcast<vec4f>(lifted) - (floors + zero);
}

#helper negated_magnitude
fn negated_magnitude(bits: vec4i) -> vec4i {
    return select(bits, vec4i(-0x7fffffff - 1) - bits, bits < vec4i());
}

#helper order_key
#uses negated_magnitude
// Integers that are in the order of the floats. Both zeros get 0.
fn order_key(x: vec4f) -> vec4i {
    return negated_magnitude(bitcast<vec4i>(x));
}

#helper from_order_key
#uses negated_magnitude
fn from_order_key(key: vec4i) -> vec4f {
    return bitcast<vec4f>(negated_magnitude(key));
}
