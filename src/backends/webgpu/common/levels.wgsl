// The levels of formats/blocks.h, for a code in the low nibble of each byte of a word.

// Each byte plus 2^23, with no conversion, which is slow on many GPUs.
fn raised_bytes(word: u32) -> vec4f {
    let bytes = (vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u);
    return bitcast<vec4f>(bytes | vec4u(0x4b000000u));
}

// Each level plus 128. From 4 on the magnitudes rise by 2, and the last by 4.
fn fp4_raised(word: u32) -> u32 {
    let fours = (word >> 2u) & 0x01010101u;
    let sizes = (word & 0x07070707u) + (word & (fours * 3u)) + 2u * (fours & word & (word >> 1u));
    return 0x80808080u + sizes - 2u * (sizes & (((word >> 3u) & 0x01010101u) * 15u));
}

fn fp4_levels(word: u32) -> vec4f {
    return raised_bytes(fp4_raised(word)) - (0x1p23f + 128.0);
}

// As a signed byte each.
fn fp4_bytes(word: u32) -> u32 {
    return fp4_raised(word) ^ 0x80808080u;
}

// This quartic passes within 0.44 of each level, and costs less than a table.
fn iq4_levels(word: u32) -> vec4f {
    let codes = raised_bytes(word & 0x0f0f0f0fu) - 0x1p23f;
    let top = fma(fma(codes, vec4f(1.58604586e-3), vec4f(0.0310863244)), codes, vec4f(-1.3719256));
    return round(fma(fma(top, codes, vec4f(24.1738241)), codes, vec4f(-126.567008)));
}

// The low bits of a float near 1.5 × 2^23 are those of the integer.
fn iq4_bytes(word: u32) -> u32 {
    let bytes = bitcast<vec4u>(iq4_levels(word) + 0x1.8p23f) & vec4u(255u);
    return bytes.x | (bytes.y << 8u) | (bytes.z << 16u) | (bytes.w << 24u);
}

// MXFP4's scale. The two least are subnormal, and a GPU may take them for 0.
fn widen_exponent(byte: u32) -> f32 {
    return bitcast<f32>(select((byte - 1u) << 23u, (byte + 1u) << 21u, byte < 2u));
}

