// Unpacking for the formulas. A formula gives four neighbouring values, from four codes in the bytes of a word.

constexpr u32 EACH_BYTE = 0x01010101;

struct Quad {
    float at[4];
};

// A field of a block, at an address that is a multiple of ALIGN. It is read in the widest loads that allows.
template <int ALIGN> struct Field {
    const u8* at;

    DEVICE u32 byte(u32 index = 0) const { return at[index]; }
    DEVICE int signed_byte(u32 index) const { return (signed char)at[index]; }

    DEVICE u32 pair(u32 index = 0) const {
        if constexpr (ALIGN >= 2) return ((const u16*)at)[index];
        else return byte(2 * index) | byte(2 * index + 1) << 8;
    }

    DEVICE u32 word(u32 index = 0) const {
        if constexpr (ALIGN >= 4) return ((const u32*)at)[index];
        else return pair(2 * index) | pair(2 * index + 1) << 16;
    }

    DEVICE float half() const { return from_f16(pair()); }

    // The BITS bits of one element. Each RUN bytes give RUN elements from their lowest bits, then RUN
    // from the next, and so on.
    template <u32 BITS, u32 RUN = 1> DEVICE u32 one(u32 element) const {
        const u32 run = element / RUN;
        return byte(run / (8 / BITS) * RUN + element % RUN) >> run % (8 / BITS) * BITS & (1 << BITS) - 1;
    }

    // The same for four elements from a multiple of four, with one in each byte.
    template <u32 BITS, u32 RUN = 1> DEVICE u32 four(u32 element) const {
        const u32 run = element / RUN, mask = ((1 << BITS) - 1) * EACH_BYTE;
        if constexpr (RUN >= 4) {
            return word(run / (8 / BITS) * (RUN / 4) + element % RUN / 4) >> run % (8 / BITS) * BITS & mask;
        } else if constexpr (BITS == 1) {
            return one<4>(element / 4) * 0x00204081 & mask;
        } else {
            static_assert(BITS == 2, "no format has wider fields side by side");
            const u32 halves = byte(element / 4) * 0x1001 & 0x000F000F;
            return halves * 0x41 & mask;
        }
    }
};

// scale * (code - zero), where the zero is in eighths. A byte put into the fraction of 2^15 is a
// float at once, at four times the rate of a conversion.
DEVICE Quad scaled_eighths(float scale, u32 codes, u32 zero) {
    const u32 base = 0x47000000;
    const float bias = __uint_as_float(base + 32 * zero);
    Quad quad;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
        const float code = __uint_as_float(__byte_perm(codes, base, 0x7404 + 16 * k));
        quad.at[k] = multiply(scale, subtract(code, bias));
    }
    return quad;
}

DEVICE Quad scaled(float scale, u32 codes, u32 zero = 0) { return scaled_eighths(scale, codes, 8 * zero); }

DEVICE Quad scaled_signed(float scale, u32 codes) { return scaled(scale, codes ^ 128 * EACH_BYTE, 128); }

DEVICE float times(float scale, int group_scale) { return multiply(scale, (float)group_scale); }

DEVICE Quad plus(Quad quad, float offset) {
    return {{add(quad.at[0], offset), add(quad.at[1], offset), add(quad.at[2], offset), add(quad.at[3], offset)}};
}

DEVICE Quad minus(Quad quad, float offset) {
    return {{subtract(quad.at[0], offset), subtract(quad.at[1], offset), subtract(quad.at[2], offset),
             subtract(quad.at[3], offset)}};
}

// Sixteen signed bytes, held in registers.
template <u32 A, u32 B, u32 C, u32 D> struct Levels {
    static DEVICE u32 of(u32 nibbles) {
        const u32 lower = nibbles & 7 * EACH_BYTE, selector = __byte_perm(lower | lower >> 4, 0, 0x4420);
        const u32 is_upper = (nibbles >> 3 & EACH_BYTE) * 255;
        return __byte_perm(A, B, selector) & ~is_upper | __byte_perm(C, D, selector) & is_upper;
    }
};

// The half of a codebook row of eight that holds this element.
DEVICE u32 half_row(const u64* codebook, u32 row, u32 element) { return codebook[row] >> element % 8 * 8; }

// Negate the bytes whose bit is set, of the eight bits that go with this element. No magnitude is 0.
DEVICE u32 with_signs(u32 magnitudes, u32 signs, u32 element) {
    const u32 negative = (signs >> element % 8 & 15) * 0x00204081 & EACH_BYTE;
    return (magnitudes ^ negative * 255) + negative;
}

// Seven sign bits, and an eighth that makes the count of negatives even.
DEVICE u32 even_signs(u32 bits) { return bits & 127 | __popc(bits & 127) << 7; }

// Group scales are 1, 3, 5 and so on, over 2^SHIFT.
template <u32 SHIFT> DEVICE float times_odd(float scale, u32 step) {
    const float odd = (float)(int)(2 * step + 1);
    return multiply(scale, __uint_as_float(__float_as_uint(odd) - (SHIFT << 23)));
}
