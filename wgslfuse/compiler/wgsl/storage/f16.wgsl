// Single elements of an f16 buffer.

#helper {{name}}_at
fn {{name}}_at(i: u32) -> f32 {
#if !in_words
#if packed
    return unpack2x16float({{name}}[i / 2u] >> (16u * (i % 2u))).x;
#else
    return f32({{name}}[i]);
#endif
#elif lanes == 4
#uses widen
    return widen({{name}}[i / 4u])[i % 4u];
#elif packed
    return unpack2x16float({{name}}[i / 8u][(i / 2u) % 4u] >> (16u * (i % 2u))).x;
#else
    return f32({{name}}[i / 8u].quads[(i / 4u) % 2u][i % 4u]);
#endif
}

#helper {{name}}_put
#uses saturated
#if packed
// Another thread may be writing the other half of the same u32.
fn {{name}}_put(i: u32, value: f32) {
    let shift = 16u * (i % 2u);
    atomicAnd(&{{name}}[i / 2u], ~(0xffffu << shift));
    atomicOr(&{{name}}[i / 2u], pack2x16float(vec2f(saturated(vec4f(value)).x, 0.0)) << shift);
}
#else
fn {{name}}_put(i: u32, value: f32) {
    {{name}}[i] = f16(saturated(vec4f(value)).x);
}
#endif

#if packed
#helper {{name}}_pairs
// Two neighbours from each of two u32s.
fn {{name}}_pairs(a: u32, b: u32) -> vec4f {
#if !in_words
    return vec4f(unpack2x16float({{name}}[a]), unpack2x16float({{name}}[b]));
#elif lanes == 4
    return vec4f(unpack2x16float({{name}}[a / 2u][a % 2u]), unpack2x16float({{name}}[b / 2u][b % 2u]));
#else
    return vec4f(unpack2x16float({{name}}[a / 4u][a % 4u]), unpack2x16float({{name}}[b / 4u][b % 4u]));
#endif
}

#helper {{name}}_put_pairs
#uses narrow saturated {{name}}_put_pair
fn {{name}}_put_pairs(a: u32, b: u32, values: vec4f, live: vec4<bool>) {
    let bits = narrow(saturated(values));
    {{name}}_put_pair(a, bits.x, live.xy);
    {{name}}_put_pair(b, bits.y, live.zw);
}

#helper {{name}}_put_pair
// At the end of a row, another thread may be writing the other half.
fn {{name}}_put_pair(unit: u32, bits: u32, live: vec2<bool>) {
    if (all(live)) {
        atomicStore(&{{name}}[unit], bits);
    } else if (any(live)) {
        let mask = select(0xffff0000u, 0xffffu, live.x);
        atomicAnd(&{{name}}[unit], ~mask);
        atomicOr(&{{name}}[unit], bits & mask);
    }
}
#endif
