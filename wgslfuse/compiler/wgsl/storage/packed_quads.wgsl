// Four neighbours of one packed storage type, to and from their bits.

#helper {{dtype}}_values
fn {{dtype}}_values(fields: vec4u) -> {{vector}} {
    return {{decode}};
}

#helper {{dtype}}_fields
#uses {{encode_uses}}
fn {{dtype}}_fields(values: {{vector}}) -> vec4u {
    return ({{encode}}) & vec4u({{mask}}u);
}

#helper {{dtype}}_quad
#uses {{dtype}}_values
#if bits == 16
fn {{dtype}}_quad(held: vec2u) -> {{vector}} {
    return {{dtype}}_values(held.xxyy >> vec4u(0u, 16u, 0u, 16u));
}
#else
fn {{dtype}}_quad(held: u32) -> {{vector}} {
    return {{dtype}}_values(vec4u(held) >> (vec4u(0u, 1u, 2u, 3u) * {{bits}}u));
}
#endif

#helper {{dtype}}_bits
#uses {{dtype}}_fields
#if bits == 16
fn {{dtype}}_bits(values: {{vector}}) -> vec2u {
    let fields = {{dtype}}_fields(values);
    return fields.xz | (fields.yw << vec2u(16u));
}
#else
fn {{dtype}}_bits(values: {{vector}}) -> u32 {
    let fields = {{dtype}}_fields(values) << (vec4u(0u, 1u, 2u, 3u) * {{bits}}u);
    return fields.x | fields.y | fields.z | fields.w;
}
#endif
