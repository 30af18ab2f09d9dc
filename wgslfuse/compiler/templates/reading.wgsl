// Reads of a buffer that are not a whole aligned word.

fn {{name}}_at(i: u32) -> f32 {
#if in_words
#if dtype == f32
    return {{name}}[i / 4u][i % 4u];
#elif lanes == 4
    return widen({{name}}[i / 4u])[i % 4u];
#elif packed
    return unpack2x16float({{name}}[i / 8u][(i / 2u) % 4u] >> (16u * (i % 2u))).x;
#else
    return f32({{name}}[i / 8u].quads[(i / 4u) % 2u][i % 4u]);
#endif
#elif dtype == f32
    return {{name}}[i];
#elif packed
    return unpack2x16float({{name}}[i / 2u] >> (16u * (i % 2u))).x;
#else
    return f32({{name}}[i]);
#endif
}

fn {{name}}_gather(i: vec4u) -> vec4f {
    return vec4f({{name}}_at(i.x), {{name}}_at(i.y), {{name}}_at(i.z), {{name}}_at(i.w));
}
