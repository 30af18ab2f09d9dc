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

#helper lifted
#uses unseen
// Fields as floats, less `zero`, with no shift or conversion: those are slow. Each stays where it
// is, under the exponent of a `floor` whose last bit counts 1 there. With `flips` out of the
// compiler's sight, the masking and the flipping are one instruction.
fn lifted(fields: vec4u, masks: vec4u, flips: vec4u, floors: vec4f, zero: f32) -> vec4f {
    let bits = (fields & masks) ^ ((bitcast<vec4u>(floors) | flips) + unseen(0u));
    return bitcast<vec4f>(bits) - (floors + zero);
}

#helper centred_u4
#uses lifted
fn centred_u4(held: u32, zero: f32) -> vec4f {
    let floors = vec4f(0x1p23f, 0x1p19f, 0x1p15f, 0x1p11f);
    return lifted(vec4u(held), vec4u(0xfu, 0xf0u, 0xf00u, 0xf000u), vec4u(), floors, zero);
}

#helper centred_i8
#uses lifted
// Flipping a byte's sign adds 128.
fn centred_i8(held: u32, zero: f32) -> vec4f {
    let fields = vec2u(held, held >> 16u).xxyy;
    let floors = vec2f(0x1p23f, 0x1p15f).xyxy;
    return lifted(fields, vec2u(0xffu, 0xff00u).xyxy, vec2u(0x80u, 0x8000u).xyxy, floors, zero + 128.0);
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
