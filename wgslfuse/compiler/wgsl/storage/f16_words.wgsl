// f16 storage. A 16-byte word holds eight values, with the same bytes in either form.
// Words are written as vec4u even with shader-f16. WGSL has no wider f16 vector than vec4h, and a
// struct of two is stored in 8-byte halves, which is slower.

#helper Octet
// The eight values of a word, as f32.
struct Octet {
    lo: vec4f,
    hi: vec4f,
}

#if packed
#helper unpack
#uses Octet
fn unpack(word: vec4u) -> Octet {
    return Octet(
        vec4f(unpack2x16float(word.x), unpack2x16float(word.y)),
        vec4f(unpack2x16float(word.z), unpack2x16float(word.w)),
    );
}

#helper widen
fn widen(quad: vec2u) -> vec4f {
    return vec4f(unpack2x16float(quad.x), unpack2x16float(quad.y));
}
#else
#helper Word
struct Word {
    @align(16) quads: array<vec4h, 2>,
}

#helper unpack
#uses Octet Word
fn unpack(word: Word) -> Octet {
    return Octet(vec4f(word.quads[0]), vec4f(word.quads[1]));
}

#helper widen
fn widen(quad: vec4h) -> vec4f {
    return vec4f(quad);
}
#endif

#helper pack
#uses narrow saturated
fn pack(lo: vec4f, hi: vec4f) -> vec4u {
    return vec4u(narrow(saturated(lo)), narrow(saturated(hi)));
}

#helper saturated
// Held to f16's range. The lower bound follows x down to -inf, and otherwise rounds to -65504.
fn saturated(x: vec4f) -> vec4f {
    return clamp(x, x * 0x1p-126f - 65504.0, vec4f(65504.0));
}

#helper pack_capped
#uses capped narrow
fn pack_capped(lo: vec4f, hi: vec4f) -> vec4u {
    return vec4u(narrow(capped(lo)), narrow(capped(hi)));
}

#helper capped
// Held to f16's range, where x cannot be negative: a third of the work.
fn capped(x: vec4f) -> vec4f {
    return min(x, vec4f(65504.0));
}

#helper narrow
fn narrow(x: vec4f) -> vec2u {
    return vec2u(pack2x16float(x.xy), pack2x16float(x.zw));
}
