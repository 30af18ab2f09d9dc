// A block of sums has four rows, of four columns each.
fn add_weighted(sums: mat4x4f, w: vec4f, v: vec4f) -> mat4x4f {
    return mat4x4f(sums[0] + w.x * v, sums[1] + w.y * v, sums[2] + w.z * v, sums[3] + w.w * v);
}

fn scale_rows(sums: mat4x4f, by: vec4f) -> mat4x4f {
    return mat4x4f(sums[0] * by.x, sums[1] * by.y, sums[2] * by.z, sums[3] * by.w);
}
