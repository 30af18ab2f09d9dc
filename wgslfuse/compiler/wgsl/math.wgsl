// Functions that the op table calls. Each stays finite inside wherever its result is, and keeps its
// relative accuracy near zero. WGSL's built-ins promise neither.

#helper infinity
// A `var`, because infinity in a constant expression is a compile error.
fn infinity() -> f32 {
    var bits = 0x7f800000u;
    return bitcast<f32>(bits);
}

#helper fence
// x itself. But the compiler cannot know that no bit flips, so it keeps the rounding that gave x.
fn fence(x: vec4f) -> vec4f {
    let zero = (arrayLength(&out0) - 1u) >> 31u;
    return bitcast<vec4f>(bitcast<vec4u>(x) ^ vec4u(zero));
}

#helper fence_i32
#uses unseen
fn fence_i32(x: vec4i) -> vec4i {
    return x ^ vec4i(i32(unseen(0u)));
}

#helper unseen
// n itself, though the compiler cannot know that.
fn unseen(n: u32) -> u32 {
    return n + ((arrayLength(&out0) - 1u) >> 31u);
}

#helper magnitude_bits
// Compilers assume that no float is NaN or infinite, so those are found by their bits.
fn magnitude_bits(x: vec4f) -> vec4u {
    return bitcast<vec4u>(x) & vec4u(0x7fffffffu);
}

#helper is_infinite
#uses magnitude_bits
fn is_infinite(x: vec4f) -> vec4<bool> {
    return magnitude_bits(x) == vec4u(0x7f800000u);
}

#helper is_nan
#uses magnitude_bits
fn is_nan(x: vec4f) -> vec4<bool> {
    return magnitude_bits(x) > vec4u(0x7f800000u);
}

#helper unordered
#uses is_nan
fn unordered(x: vec4f, y: vec4f) -> vec4<bool> {
    return is_nan(x) | is_nan(y);
}

#helper sigmoid
fn sigmoid(x: vec4f) -> vec4f {
    let decay = exp(-abs(x));
    return select(decay, vec4f(1.0), x >= vec4f(0.0)) / (1.0 + decay);
}

#helper hardsigmoid
fn hardsigmoid(x: vec4f) -> vec4f {
    return saturate(x / 6.0 + 0.5);
}

#helper precise_tanh
fn precise_tanh(x: vec4f) -> vec4f {
    let near = clamp(x, vec4f(-0.125), vec4f(0.125));
    let squared = near * near;
    let series = near + near * squared * (-1.0 / 3.0 + squared * (2.0 / 15.0));
    let decay = exp(-2.0 * min(abs(x), vec4f(20.0)));
    let size = (1.0 - decay) / (1.0 + decay);
    return select(select(size, -size, x < vec4f(0.0)), series, near == x);
}

#helper log1p_series
// log(1 + x) for |x| <= 0.25, as 2 atanh(x / (2 + x)).
fn log1p_series(x: vec4f) -> vec4f {
    let s = x / (2.0 + x);
    let squared = s * s;
    return s * (2.0 + squared * (2.0 / 3.0 + squared * (2.0 / 5.0 + squared * (2.0 / 7.0))));
}

#helper log1p
#uses log1p_series
fn log1p(x: vec4f) -> vec4f {
    return select(log(1.0 + x), log1p_series(x), abs(x) < vec4f(0.25));
}

#helper precise_log
#uses log1p_series
fn precise_log(x: vec4f) -> vec4f {
    return select(log(x), log1p_series(x - 1.0), abs(x - 1.0) < vec4f(0.25));
}

#helper exact_sqrt
// Exact wherever the root is an f32. Such a root has at most 12 significant bits.
fn exact_sqrt(x: vec4f) -> vec4f {
    let root = sqrt(x);
    let short = bitcast<vec4f>((bitcast<vec4u>(root) + 0x800u) & vec4u(0xfffff000u));
    return select(root, short, short * short == x);
}

#helper whole_power
// x to the n, for n < 128.
fn whole_power(x: vec4f, n: vec4u) -> vec4f {
    var square = x;
    var total = select(vec4f(1.0), x, (n & vec4u(1u)) != vec4u());
#for bit in exponent_bits
    square *= square;
    total *= select(vec4f(1.0), square, (n & vec4u({{bit}}u)) != vec4u());
#endfor
    return total;
}

#helper power_of_magnitude
#uses exact_sqrt precise_log whole_power
// Squaring is exact wherever the result is an f32, and otherwise less accurate than a logarithm.
// Past the 15th power, only those of a power of two are f32s.
fn power_of_magnitude(x: vec4f, y: vec4f) -> vec4f {
    let is_half = fract(y) == vec4f(0.5);
    let base = select(x, exact_sqrt(x), is_half);
    let count = abs(select(y, 2.0 * y, is_half));
    let is_power_of_two = (bitcast<vec4u>(base) & vec4u(0x7fffffu)) == vec4u();
    let limit = select(vec4f(15.0), vec4f(126.0), is_power_of_two);
    let squared = whole_power(base, vec4u(min(count, limit)));
    let by_squaring = select(squared, 1.0 / squared, y < vec4f(0.0));
    // Bounding y keeps pow(1, y) at 1.
    let by_logarithm = exp(clamp(y, vec4f(-1e30), vec4f(1e30)) * precise_log(x));
    return select(by_logarithm, by_squaring, count == min(floor(count), limit));
}

#helper power
#uses power_of_magnitude
// Bounding the size keeps an overflow from passing for -inf.
fn power(x: vec4f, y: vec4f) -> vec4f {
    let size = min(power_of_magnitude(abs(x), y), vec4f(0x1.fffffep+127f));
    let odd = fract(0.5 * y) == vec4f(0.5);
    return select(size, -size, odd & (x < vec4f(0.0)));
}

#helper softplus
#uses log1p
fn softplus(x: vec4f) -> vec4f {
    return max(x, vec4f(0.0)) + log1p(exp(-abs(x)));
}

#helper mish
// tanh(log(1 + e)) is n / (n + 2), with n = e (e + 2).
fn mish(x: vec4f) -> vec4f {
    let e = exp(min(x, vec4f(20.0)));
    let n = e * (e + 2.0);
    return x * (n / (n + 2.0));
}

#helper elu
fn elu(x: vec4f, alpha: vec4f) -> vec4f {
    let below = min(x, vec4f(0.0));
    let near = max(below, vec4f(-0.0625));
    let series = near + near * near * (0.5 + near * (1.0 / 6.0 + near * (1.0 / 24.0)));
    let expm1 = select(exp(below) - 1.0, series, near == below);
    return select(alpha * expm1, x, x > vec4f(0.0));
}

#helper erfc_tail
// erfc(|x|), to a relative 1e-6. The polynomial interpolates log(erfc(z) / t) + z * z.
fn erfc_tail(x: vec4f) -> vec4f {
    let z = min(abs(x), vec4f(11.0));
    let t = 2.0 / (2.0 + z);
    let high = 0.39402047 + t * (-1.0508465 + t * (0.7812041 - t * 0.19501281));
    let fit = -1.2654254 + t * (0.99768758 + t * (0.40016854 + t * (-0.061796769 + t * high)));
    return t * exp(fit - z * z);
}

#helper erf
#uses erfc_tail
fn erf(x: vec4f) -> vec4f {
    let near = clamp(x, vec4f(-0.25), vec4f(0.25));
    let squared = near * near;
    let series = 1.0 + squared * (-1.0 / 3.0 + squared * (1.0 / 10.0 - squared * (1.0 / 42.0)));
    let size = 1.0 - erfc_tail(x);
    return select(select(size, -size, x < vec4f(0.0)), 1.1283792 * near * series, near == x);
}

#helper gelu
#uses erfc_tail
fn gelu(x: vec4f) -> vec4f {
    let tail = 0.5 * erfc_tail(0.70710678 * x);
    return x * select(1.0 - tail, tail, x < vec4f(0.0));
}

#helper gelu_tanh
// (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)). The clamp keeps that exponential under 2^126, and what
// is then left of the gate is taken off, so that far out it is exactly 0.
fn gelu_tanh(x: vec4f) -> vec4f {
    let near = clamp(x, vec4f(-10.0), vec4f(10.0));
    let gate = 1.0 / (1.0 + exp2(near * (-2.3022082 - 0.10294324 * near * near)));
    return x * saturate(gate - 0x1p-125f);
}

#helper exact_turns
// x / 2pi less the nearest integer, for |x| >= 1. Multiplies the mantissa by just those bits of
// 1 / 2pi that reach the fraction, so that no size of x loses accuracy.
fn exact_turns(x: f32) -> f32 {
    var table = array<u32, 7>(
        0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u,
    );
    let bits = bitcast<u32>(max(abs(x), 1.0));
    let mantissa = (bits & 0x7fffffu) | 0x800000u;
    let start = (bits >> 23u) - 118u;
    let at = start / 32u;
    let shift = start % 32u;
    let high = (table[at] << shift) | ((table[at + 1u] >> 1u) >> (31u - shift));
    let low = (table[at + 1u] << shift) | ((table[at + 2u] >> 1u) >> (31u - shift));
    let fraction = mantissa * high + u32(f32(mantissa) * f32(low) * 0x1p-32f);
    return sign(x) * f32(bitcast<i32>(fraction)) * 0x1p-32f;
}

#helper turns
#uses exact_turns
// An angle as a fraction of a turn, in [-0.5, 0.5].
fn turns(x: vec4f) -> vec4f {
    let scaled = 0.15915494 * x;
    let quick = scaled - round(scaled);
    let far = abs(x) > vec4f(32.0);
    if (!any(far)) {
        return quick;
    }
    let exact = vec4f(exact_turns(x.x), exact_turns(x.y), exact_turns(x.z), exact_turns(x.w));
    return select(quick, exact, far);
}

#helper sin_of_turns
// sin(2pi t) for |t| <= 0.25.
fn sin_of_turns(t: vec4f) -> vec4f {
    let u = t * t;
    return t * (6.2831853 + u * (-41.341681 + u * (81.602476 + u * (-76.581173 + u * 39.759827))));
}

#helper precise_sin
#uses turns sin_of_turns
fn precise_sin(x: vec4f) -> vec4f {
    let t = turns(x);
    return sin_of_turns(max(min(t, 0.5 - t), -0.5 - t));
}

#helper precise_cos
#uses turns sin_of_turns
fn precise_cos(x: vec4f) -> vec4f {
    return sin_of_turns(0.25 - abs(turns(x)));
}
