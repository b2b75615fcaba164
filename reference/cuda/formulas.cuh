// The formulas of reference/dtypes/blocks, each for the four elements from `e` of block `b`.
// source.py declares each type with the fields of its layout, and the codebooks.

DEVICE Quad decode(Q1_0 b, u32 e) { return scaled(b.scale().half(), 2 * b.signs().four<1>(e), 1); }

DEVICE Quad decode(Q2_0 b, u32 e) { return scaled(b.scale().half(), b.codes().four<2>(e), 1); }

DEVICE Quad decode(Q4_0 b, u32 e) { return scaled(b.scale().half(), b.nibbles().four<4, 16>(e), 8); }

DEVICE Quad decode(Q4_1 b, u32 e) {
    return plus(scaled(b.scale().half(), b.nibbles().four<4, 16>(e)), b.minimum().half());
}

DEVICE Quad decode(Q5_0 b, u32 e) {
    return scaled(b.scale().half(), b.nibbles().four<4, 16>(e) | b.fifth_bits().four<1>(e) << 4, 16);
}

DEVICE Quad decode(Q5_1 b, u32 e) {
    const u32 codes = b.nibbles().four<4, 16>(e) | b.fifth_bits().four<1>(e) << 4;
    return plus(scaled(b.scale().half(), codes), b.minimum().half());
}

DEVICE Quad decode(Q8_0 b, u32 e) { return scaled_signed(b.scale().half(), b.codes().word(e / 4)); }

DEVICE Quad decode(Q8_1 b, u32 e) { return scaled_signed(b.scale().half(), b.codes().word(e / 4)); }

DEVICE Quad decode(Q8_K b, u32 e) {
    return scaled_signed(__uint_as_float(b.scale().word()), b.codes().word(e / 4));
}

// Blocks of 256 with small integer scales for their groups.

DEVICE Quad decode(Q2_K b, u32 e) {
    const u32 group = b.group_scales().byte(e / 16);
    const Quad values = scaled(times(b.scale().half(), group & 15), b.codes().four<2, 32>(e));
    return minus(values, times(b.min_scale().half(), group >> 4));
}

DEVICE Quad decode(Q3_K b, u32 e) {
    const int group = b.group_scales().one<4, 8>(e / 16) | b.scale_tops().one<2, 4>(e / 16) << 4;
    const u32 codes = b.low_bits().four<2, 32>(e) | b.third_bits().four<1, 32>(e) << 2;
    return scaled(times(b.scale().half(), group - 32), codes, 4);
}

// The first four scales and minimums are the low 6 bits of two words. The last four take their nibbles
// from a third, and their top bits from what the first four left.
template <class Block> DEVICE Quad under_six_bit_pairs(Block b, u32 codes, u32 group) {
    const u32 shift = group % 4 * 8, nibbles = b.group_scales().word(2) >> shift;
    const u32 scales = b.group_scales().word(0) >> shift, minimums = b.group_scales().word(1) >> shift;
    const u32 scale = group < 4 ? scales & 63 : nibbles & 15 | scales >> 2 & 48;
    const u32 minimum = group < 4 ? minimums & 63 : nibbles >> 4 & 15 | minimums >> 2 & 48;
    return minus(scaled(times(b.scale().half(), scale), codes), times(b.min_scale().half(), minimum));
}

DEVICE Quad decode(Q4_K b, u32 e) { return under_six_bit_pairs(b, b.nibbles().four<4, 32>(e), e / 32); }

DEVICE Quad decode(Q5_K b, u32 e) {
    return under_six_bit_pairs(b, b.nibbles().four<4, 32>(e) | b.fifth_bits().four<1, 32>(e) << 4, e / 32);
}

DEVICE Quad decode(Q6_K b, u32 e) {
    const u32 codes = b.nibbles().four<4, 64>(e) | b.top_bits().four<2, 32>(e) << 4;
    return scaled(times(b.scale().half(), b.group_scales().signed_byte(e / 16)), codes, 32);
}

// Ternary weights.

DEVICE Quad decode(TQ1_0 b, u32 e) {
    // The three fields lie in a row, with 8, 4 and 1 words for each digit. Sums, since a choice would branch.
    const u32 past_first = e >= 160, past_middle = e >= 240, log_words = 3 - past_first - 2 * past_middle;
    const u32 quad = e / 4 - 40 * past_first - 20 * past_middle, digit = quad >> log_words;
    const u32 bytes = b.first_trits().word(8 * past_first + 4 * past_middle + quad - (digit << log_words));
    const u32 power = 0x511B090301ull >> 8 * digit & 255, lanes = 0x00FF00FF;
    const u32 even = ((bytes & lanes) * power & lanes) * 3, odd = ((bytes >> 8 & lanes) * power & lanes) * 3;
    return scaled(b.scale().half(), __byte_perm(even, odd, 0x7351), 1);
}

DEVICE Quad decode(TQ2_0 b, u32 e) { return scaled(b.scale().half(), b.codes().four<2, 32>(e), 1); }

// Nibbles that choose among 16 levels.

DEVICE Quad decode(IQ4_NL b, u32 e) {
    return scaled_signed(b.scale().half(), NON_LINEAR::of(b.nibbles().four<4, 16>(e)));
}

DEVICE Quad decode(IQ4_XS b, u32 e) {
    const int group = b.group_scales().one<4>(e / 32) | b.scale_tops().one<2>(e / 32) << 4;
    return scaled_signed(times(b.scale().half(), group - 32), NON_LINEAR::of(b.nibbles().four<4, 16>(e)));
}

DEVICE Quad decode(MXFP4 b, u32 e) {
    const u32 exponent = b.exponent().byte();
    const float scale = __uint_as_float(exponent < 2 ? 0x00200000 << exponent : exponent - 1 << 23);
    return scaled_signed(scale, DOUBLED_F4::of(b.nibbles().four<4, 16>(e)));
}

DEVICE Quad decode(NVFP4 b, u32 e) {
    const u32 byte = b.scales().byte(e / 16);
    const float scale = multiply(__uint_as_float(byte == 0x7F ? 0 : (byte & 127) << 20), 0x1p119f);
    return scaled_signed(scale, DOUBLED_F4::of(b.nibbles().four<4, 8>(e)));
}

// Codebooks. The ternary one is stored plus 1, and its rows are shifted up or down by 1/8.

DEVICE Quad shifted_ternary(float scale, u32 row, u32 is_down, u32 e) {
    return scaled_eighths(scale, half_row(IQ1_S_ROWS, row, e), 7 + 2 * is_down);
}

DEVICE Quad decode(IQ1_S b, u32 e) {
    const u32 word = b.group_words().pair(e / 32), row = b.rows().byte(e / 8) | (word >> e / 8 % 4 * 3 & 7) << 8;
    return shifted_ternary(times_odd<0>(b.scale().half(), word >> 12 & 7), row, word >> 15, e);
}

DEVICE Quad decode(IQ1_M b, u32 e) {
    const u32 low = b.scale_words().word(0), high = b.scale_words().word(1);
    const float scale = from_f16(low >> 12 & 0xF | low >> 24 & 0xF0 | high >> 4 & 0xF00 | high >> 16 & 0xF000);
    const u32 step = (e < 128 ? low : high) >> e / 64 % 2 * 16 + e / 16 % 4 * 3 & 7;
    const u32 top = b.tops_and_shifts().one<4>(e / 8);
    return shifted_ternary(times_odd<0>(scale, step), b.rows().byte(e / 8) | (top & 7) << 8, top >> 3, e);
}

DEVICE Quad decode(IQ2_XXS b, u32 e) {
    const u32 row = b.rows_and_signs().byte(e / 32 * 8 + e / 8 % 4), word = b.rows_and_signs().word(e / 32 * 2 + 1);
    const u32 codes = with_signs(half_row(IQ2_XXS_ROWS, row, e), even_signs(word >> e / 8 % 4 * 7), e);
    return scaled_signed(times_odd<3>(b.scale().half(), word >> 28), codes);
}

DEVICE Quad decode(IQ2_XS b, u32 e) {
    const u32 word = b.rows_and_signs().pair(e / 8);
    const u32 codes = with_signs(half_row(IQ2_XS_ROWS, word & 511, e), even_signs(word >> 9), e);
    return scaled_signed(times_odd<3>(b.scale().half(), b.group_scales().one<4>(e / 16)), codes);
}

DEVICE Quad decode(IQ2_S b, u32 e) {
    const u32 row = b.rows().byte(e / 8) | b.row_tops().one<2>(e / 8) << 8;
    const u32 codes = with_signs(half_row(IQ2_S_ROWS, row, e), b.signs().byte(e / 8), e);
    return scaled_signed(times_odd<3>(b.scale().half(), b.group_scales().one<4>(e / 16)), codes);
}

DEVICE Quad decode(IQ3_XXS b, u32 e) {
    const u32 word = b.signs_and_scales().word(e / 32);
    const u32 codes = with_signs(IQ3_XXS_ROWS[b.rows().byte(e / 4)], even_signs(word >> e / 8 % 4 * 7), e);
    return scaled_signed(times_odd<2>(b.scale().half(), word >> 28), codes);
}

DEVICE Quad decode(IQ3_S b, u32 e) {
    const u32 row = b.rows().byte(e / 4) | b.row_tops().one<1>(e / 4) << 8;
    const u32 codes = with_signs(IQ3_S_ROWS[row], b.signs().byte(e / 8), e);
    return scaled_signed(times_odd<0>(b.scale().half(), b.group_scales().one<4>(e / 32)), codes);
}
