// f16 storage. A 16-byte word holds eight values, with the same bytes in either form.

// The eight values of a word, as f32.
struct Octet {
    lo: vec4f,
    hi: vec4f,
}

#if packed
fn unpack(word: vec4u) -> Octet {
    return Octet(
        vec4f(unpack2x16float(word.x), unpack2x16float(word.y)),
        vec4f(unpack2x16float(word.z), unpack2x16float(word.w)),
    );
}

fn pack(lo: vec4f, hi: vec4f) -> vec4u {
    return vec4u(pack_pair(lo.xy), pack_pair(lo.zw), pack_pair(hi.xy), pack_pair(hi.zw));
}

// Out of range, packing would spoil both halves. So saturate, then step -65504 on to -inf.
fn pack_pair(pair: vec2f) -> u32 {
    let saturated = pack2x16float(clamp(pair, vec2f(-65504.0), vec2f(65504.0)));
    let steps = select(vec2u(0u), vec2u(1u, 0x10000u), bitcast<vec2u>(pair) == vec2u(0xff800000u));
    return saturated + steps.x + steps.y;
}
#else
struct Word {
    @align(16) quads: array<vec4h, 2>,
}

fn unpack(word: Word) -> Octet {
    return Octet(vec4f(word.quads[0]), vec4f(word.quads[1]));
}

fn pack(lo: vec4f, hi: vec4f) -> Word {
    return Word(array(narrow(lo), narrow(hi)));
}

// Saturates at f16's range, but keeps -inf.
fn narrow(quad: vec4f) -> vec4h {
    let saturated = clamp(quad, vec4f(-65504.0), vec4f(65504.0));
    return vec4h(select(saturated, quad, bitcast<vec4u>(quad) == vec4u(0xff800000u)));
}
#endif
