// Python's //, %, << and >>. Division by zero gives 0.

#helper floor_divide_i32
// Unsigned, since some drivers get WGSL's signed % wrong.
fn floor_divide_i32(x: vec4i, y: vec4i) -> vec4i {
    let size = vec4u(abs(x));
    let divisor = max(vec4u(abs(y)), vec4u(1u));
    let is_negative = ((x ^ y) < vec4i()) & (x != vec4i());
    let quotient = vec4i((size - vec4u(is_negative)) / divisor);
    return select(select(quotient, ~quotient, is_negative), vec4i(), y == vec4i());
}

#helper floor_remainder_i32
#uses floor_divide_i32
fn floor_remainder_i32(x: vec4i, y: vec4i) -> vec4i {
    return select(x - floor_divide_i32(x, y) * y, vec4i(), y == vec4i());
}

#helper less_product
#uses fence
// x - q * y. The factors' halves multiply exactly, so the cancellation loses nothing.
fn less_product(x: vec4f, q: vec4f, y: vec4f) -> vec4f {
    let q_high = bitcast<vec4f>(bitcast<vec4u>(q) & vec4u(0xfffff000u));
    let y_high = bitcast<vec4f>(bitcast<vec4u>(y) & vec4u(0xfffff000u));
    let q_low = fence(q - q_high);
    let y_low = fence(y - y_high);
    let rest = fence(fence(x - q_high * y_high) - q_high * y_low);
    return fence(fence(rest - q_low * y_high) - q_low * y_low);
}

#helper floor_divide
#uses less_product
// WGSL's division may be a few bits off, so what the guess leaves corrects it.
fn floor_divide(x: vec4f, y: vec4f) -> vec4f {
    let guess = round(x / y);
    let left = less_product(x, guess, y) * sign(y);
    let quotient = guess - vec4f(left < vec4f()) + vec4f(left >= abs(y));
    return select(quotient, vec4f(), y == vec4f());
}

#helper floor_remainder
#uses floor_divide less_product
// A quotient too long to be exact is taken off 20 bits at a time, by y times a power of two.
fn floor_remainder(x: vec4f, y: vec4f) -> vec4f {
    let exponent = vec4u(0x7f800000u);
    let within_reach = (bitcast<vec4u>(y) & exponent) + (20u << 23u);
    var near = x;
    for (var turn = 0u; turn < 14u; turn++) {
        let excess = max(bitcast<vec4u>(near) & exponent, within_reach) - within_reach;
        if all(excess == vec4u()) { break; }
        let multiple = bitcast<vec4f>(bitcast<vec4u>(y) + excess);
        near = less_product(near, trunc(near / multiple), multiple);
    }
    return select(less_product(near, floor_divide(near, y), y), vec4f(), y == vec4f());
}

#helper bitwise_left_shift
fn bitwise_left_shift(x: vec4i, count: vec4i) -> vec4i {
    return select(vec4i(), x << (vec4u(count) & vec4u(31u)), vec4u(count) < vec4u(32u));
}

#helper bitwise_right_shift
fn bitwise_right_shift(x: vec4i, count: vec4i) -> vec4i {
    return x >> min(vec4u(count), vec4u(31u));
}
