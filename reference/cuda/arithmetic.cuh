// The only floating-point operations in the decoders.
//
// They are PTX because CuPy appends -ftz=true to every caller's options, which flushes the subnormals of
// operators and of __fmul_rn alike. An explicit .rn also keeps a product and a sum from being fused.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define DEVICE __device__ __forceinline__

DEVICE u32 to_bf16(float value) {
    const u32 bits = __float_as_uint(value);
    return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

#ifdef __CUDA_ARCH__

DEVICE float multiply(float a, float b) {
    float result;
    asm("mul.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

DEVICE float add(float a, float b) {
    float result;
    asm("add.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

DEVICE float subtract(float a, float b) {
    float result;
    asm("sub.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

DEVICE float from_f16(u16 bits) {
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
    return result;
}

DEVICE u32 to_f16(float value) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

#else

DEVICE float multiply(float a, float b) { return a * b; }
DEVICE float add(float a, float b) { return a + b; }
DEVICE float subtract(float a, float b) { return a - b; }
DEVICE float from_f16(u16 bits) { return __builtin_bit_cast(_Float16, bits); }
DEVICE u32 to_f16(float value) { return __builtin_bit_cast(u16, (_Float16)value); }

#endif

#if __CUDA_ARCH__ >= 800

// The first source of these instructions goes to the upper half.
DEVICE u32 f16_pair(float low, float high) {
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE u32 bf16_pair(float low, float high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

#else

DEVICE u32 f16_pair(float low, float high) { return to_f16(low) | to_f16(high) << 16; }
DEVICE u32 bf16_pair(float low, float high) { return to_bf16(low) | to_bf16(high) << 16; }

#endif
