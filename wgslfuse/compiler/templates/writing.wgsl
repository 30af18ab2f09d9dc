// Writes to a buffer whose words are shared between threads.

#if dtype == f32
fn {{name}}_put(i: u32, value: f32) {
    {{name}}[i] = value;
}
#elif packed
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

fn {{name}}_scatter(i: vec4u, values: vec4f, live: vec4<bool>) {
    if (live.x) { {{name}}_put(i.x, values.x); }
    if (live.y) { {{name}}_put(i.y, values.y); }
    if (live.z) { {{name}}_put(i.z, values.z); }
    if (live.w) { {{name}}_put(i.w, values.w); }
}
