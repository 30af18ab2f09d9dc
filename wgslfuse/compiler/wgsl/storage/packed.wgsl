// Single elements of a buffer of packed fields.

#helper {{name}}_at
#uses {{dtype}}_values
fn {{name}}_at(i: u32) -> {{scalar}} {
    let unit = i / {{per_unit}}u;
#if in_vectors
    let held = {{name}}[unit / {{units}}u][unit % {{units}}u];
#else
    let held = {{name}}[unit];
#endif
    return {{dtype}}_values(vec4u(held >> (i % {{per_unit}}u * {{bits}}u))).x;
}

#helper {{name}}_set
// Other threads may be writing other bits of the same u32.
fn {{name}}_set(unit: u32, shift: u32, mask: u32, field: u32) {
    atomicAnd(&{{name}}[unit], ~(mask << shift));
    atomicOr(&{{name}}[unit], field << shift);
}

#helper {{name}}_put
#uses {{name}}_set {{dtype}}_fields
fn {{name}}_put(i: u32, value: {{scalar}}) {
    let field = {{dtype}}_fields({{vector}}(value)).x;
    {{name}}_set(i / {{per_unit}}u, i % {{per_unit}}u * {{bits}}u, {{mask}}u, field);
}
