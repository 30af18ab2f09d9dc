// Single elements of an f32 or an i32 buffer.

#helper {{name}}_at
fn {{name}}_at(i: u32) -> {{scalar}} {
#if in_words
    return {{name}}[i / 4u][i % 4u];
#else
    return {{name}}[i];
#endif
}

#helper {{name}}_put
fn {{name}}_put(i: u32, value: {{scalar}}) {
    {{name}}[i] = value;
}
