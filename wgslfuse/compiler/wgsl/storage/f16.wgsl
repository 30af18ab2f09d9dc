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
