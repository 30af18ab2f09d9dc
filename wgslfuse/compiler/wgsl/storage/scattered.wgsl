// Four elements of any buffer, each at an address of its own.

#helper {{name}}_gather
#uses {{name}}_at
fn {{name}}_gather(i: vec4u) -> {{vector}} {
    return {{vector}}({{name}}_at(i.x), {{name}}_at(i.y), {{name}}_at(i.z), {{name}}_at(i.w));
}

#helper {{name}}_scatter
#uses {{name}}_put
fn {{name}}_scatter(i: vec4u, values: {{vector}}, live: vec4<bool>) {
    if (live.x) { {{name}}_put(i.x, values.x); }
    if (live.y) { {{name}}_put(i.y, values.y); }
    if (live.z) { {{name}}_put(i.z, values.z); }
    if (live.w) { {{name}}_put(i.w, values.w); }
}
