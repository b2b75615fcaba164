// What CUDA source needs to compile as host C++. Threads run one after another, so there are no barriers.

#include <cstddef>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct Index {
    unsigned x, y, z;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

// What a launch did besides writing memory.
enum { TRAPPED = 1, WRONG_ARGUMENTS = 2 };
static int events;

inline long long clock64() {
    static long long now;
    return now += 1ll << 40;
}

inline void __trap() { events |= TRAPPED; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    const auto pick = [=](int k) { return (unsigned)(bytes >> (selector >> 4 * k & 7) * 8 & 255) << 8 * k; };
    return pick(0) | pick(1) | pick(2) | pick(3);
}

struct Launch {
    Index grid, block;
    unsigned first_block, count;
    void** arguments;
    size_t* sizes;
};

template <class... Parameters, size_t... K>
int run(void (*kernel)(Parameters...), const Launch& launch, std::index_sequence<K...>) {
    if (launch.count != sizeof...(K) || ((launch.sizes[K] != sizeof(Parameters)) || ...)) return WRONG_ARGUMENTS;
    gridDim = launch.grid, blockDim = launch.block, events = 0;
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
            for (blockIdx.x = launch.first_block; blockIdx.x < gridDim.x; ++blockIdx.x)
                for (threadIdx.y = 0; threadIdx.y < blockDim.y; ++threadIdx.y)
                    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x)
                        kernel(*(Parameters*)launch.arguments[K]...);
    return events;
}

template <class... Parameters> __attribute__((noipa)) int run(void (*kernel)(Parameters...), const Launch* launch) {
    return run(kernel, *launch, std::index_sequence_for<Parameters...>());
}
