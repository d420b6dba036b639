// The cosine and sine for a pair at a position.
//
// A float32 angle is off by 1e-2 at position 131,071, WGSL has no f64, and its own sine need only
// be good to 5e-4. So a frequency is a 64-bit fraction of a turn, which the host works out. Times
// the position, whole turns overflow and are gone, and what is left is exact enough for a
// polynomial.
{% if HAS_COS %}
fn turn_of(position: u32, pair: u32) -> vec2f {
    return vec2f(cos_load(cos_row(position), pair), sin_load(sin_row(position), pair));
}
{% else %}
{% if HAS_FACTORS %}
// Numbers of 64 bits are (high, low). A negative count shifts to the right.
fn shift_left(number: vec2u, count: i32) -> vec2u {
    let size = u32(abs(count));
    let bits = size % 32u;
    if size >= 64u {
        return vec2u();
    }
    if count >= 0 {
        let shifted =
            vec2u((number.x << bits) | ((number.y >> 1u) >> (31u - bits)), number.y << bits);
        return select(shifted, vec2u(shifted.y, 0u), size >= 32u);
    }
    let shifted = vec2u(number.x >> bits, (number.y >> bits) | ((number.x << 1u) << (31u - bits)));
    return select(shifted, vec2u(0u, shifted.x), size >= 32u);
}

// The host gives a mantissa and an exponent. Long division by the factor's 24-bit mantissa, a byte
// at a time, leaves 40 bits.
fn frequency_of(pair: u32) -> vec2u {
    let given = constants_read16(16u * pair);
    let factor = bitcast<u32>(factors_load(0u, pair));
    let divisor = (factor & 0x7fffffu) | 0x800000u;
    var quotient = vec2u(given.x / divisor, 0u);
    var rest = given.x % divisor;
{% for byte in range(4) %}
    rest = (rest << 8u) | extractBits(given.y, {{ 24 - 8 * byte }}u, 8u);
    quotient.y = (quotient.y << 8u) | (rest / divisor);
    rest %= divisor;
{% endfor %}
    let size =
        shift_left(quotient, bitcast<i32>(given.z) + 150 - i32(extractBits(factor, 23u, 8u)));
    return select(size, ~size, factor >= 0x80000000u);
}
{% else %}
fn frequency_of(pair: u32) -> vec2u {
    return constants_read16(16u * pair).xy;
}
{% endif %}

fn turn_of(position: u32, pair: u32) -> vec2f {
    let frequency = frequency_of(pair);
    // The high word of the product, short of carries that are worth under 2^-30 of a turn.
    let a = vec2u(frequency.y >> 16u, frequency.y & 0xffffu);
    let b = vec2u(position >> 16u, position & 0xffffu);
    let phase = frequency.x * position + a.x * b.x + ((a.x * b.y) >> 16u) + ((a.y * b.x) >> 16u);

    let quarters = (phase + 0x20000000u) >> 30u;
    let x = f32(bitcast<i32>(phase - (quarters << 30u))) * (6.283185307179586 / 4294967296.0);
    let s = x * x; // |x| ≤ π/4, where Taylor's series are done after 5 terms
    let cosine = fma(fma(fma(fma(s, 1.0 / 40320.0, -1.0 / 720.0), s, 1.0 / 24.0), s, -0.5), s, 1.0);
    let rest = fma(fma(fma(s, 1.0 / 362880.0, -1.0 / 5040.0), s, 1.0 / 120.0), s, -1.0 / 6.0);
    let sine = fma(rest, s * x, x);
    let turned = select(vec2f(cosine, sine), vec2f(-sine, cosine), quarters % 2u == 1u);
    return select(turned, -turned, quarters >= 2u);
}
{% endif %}

