// The floats of 16 bits or fewer. Four codes are treated as a block.

// Which codes are no numbers, as in reference/dtypes/records.py.
enum Specials { IEEE, FN, FNUZ, NONE };

template <u32 BITS, u32 EXPONENT, u32 FRACTION, u32 BIAS, Specials SPECIALS> struct SmallFloat {
    static constexpr u32 ELEMENTS = 4, BYTES = BITS / 2;
    const u8* at;

    static DEVICE float value(u32 code) {
        constexpr u32 sign_bit = 1 << EXPONENT + FRACTION, nan = 0x7FC00000;
        if constexpr (EXPONENT == 5 && SPECIALS == IEEE) {
            return from_f16(code << 16 - BITS);
        } else if constexpr (SPECIALS == IEEE) {
            return __uint_as_float(code << 32 - BITS);
        } else if constexpr (FRACTION == 0) {
            return __uint_as_float(code == 0 ? 0x00400000 : code == 255 ? nan : code << 23);
        } else {
            // In a float32's own fields the value is off by a power of two, even if it is subnormal.
            const u32 magnitude = code & sign_bit - 1;
            const u32 bits = (code & sign_bit) << 32 - BITS | magnitude << 23 - FRACTION;
            const bool is_nan = SPECIALS == FN ? magnitude == sign_bit - 1 : SPECIALS == FNUZ && code == sign_bit;
            return multiply(__uint_as_float(is_nan ? nan : bits), __uint_as_float(254 - BIAS << 23));
        }
    }

    DEVICE u64 codes() const {
        if constexpr (BITS == 16) return *(const u64*)at;
        else if constexpr (BITS == 8) return *(const u32*)at;
        else if constexpr (BITS == 4) return *(const u16*)at;
        else return at[0] | at[1] << 8 | at[2] << 16;
    }

    // One element, from only the bytes that hold it.
    DEVICE float single(u32 element) const {
        const u32 first = element * BITS, bytes = at[first / 8] | at[(first + BITS - 1) / 8] << 8;
        return value(bytes >> first % 8 & (1 << BITS) - 1);
    }
};

template <u32 BITS, u32 EXPONENT, u32 FRACTION, u32 BIAS, Specials SPECIALS>
DEVICE Quad decode(SmallFloat<BITS, EXPONENT, FRACTION, BIAS, SPECIALS> b, u32) {
    const u64 codes = b.codes();
    Quad quad;
#pragma unroll
    for (int k = 0; k < 4; ++k) quad.at[k] = b.value((u32)(codes >> k * BITS) & (1 << BITS) - 1);
    return quad;
}
