// What kernels/primitives.cu is to a GPU.
//
// The layouts of `mma` and `ldmatrix` are written as CUTLASS states them, in strides, and not as the
// kernels reason about them, so that the two cannot share a mistake. See MMA_Traits of
// SM80_16x8x16_F32BF16BF16F32_TN, and Copy_Traits of SM75_U32x4_LDSM_N and SM75_U16x8_LDSM_T.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>

#include "threads.h"

namespace shim {

struct Kernel {
    // Copies the arguments by the kernel's own parameter types, as the driver does at a launch.
    std::function<std::function<void()>(void**)> bind;
    bool is_wide;
    size_t shared_limit = 48 << 10;
};

inline std::map<std::string, Kernel> kernels;

template <class... Parameters> bool enlist(const char* name, void (*kernel)(Parameters...), bool is_wide) {
    auto bind = [kernel](void** arguments) -> std::function<void()> {
        std::tuple<Parameters...> values;
        std::apply([&](auto&... value) { (memcpy((void*)&value, *arguments++, sizeof value), ...); }, values);
        return [=] { std::apply(kernel, values); };
    };
    return kernels[name] = {bind, is_wide}, true;
}

alignas(16) inline char shared_memory[99 << 10];
inline size_t shared_bytes;

inline bool is_shared_chunk(const void* address) {
    return address >= shared_memory && (char*)address + 16 <= shared_memory + shared_bytes && (uintptr_t)address % 16 == 0;
}

// Each thread's copies to shared memory that have not arrived.
struct Copy {
    void* to;
    const void* from;
};
inline std::vector<Copy> late_copies[MAX_BLOCK];

// Every lane of a warp offers a value, and `work` turns all the offers into a result for each.
template <class Result, class Offer, class Work> Result with_warp(const Offer& offer, Work work) {
    static Offer offers[MAX_BLOCK];
    static Result results[MAX_BLOCK];
    unsigned first = threadIdx.x / LANES * LANES;
    offers[threadIdx.x] = offer;
    wait(warp_barriers[first / LANES], LANES, [&] { work(offers + first, results + first); });
    return results[threadIdx.x];
}

inline float half_of(unsigned pair, int half) { return std::bit_cast<float>(pair >> 16 * half << 16); }

// To the nearest, and to even on a tie.
inline unsigned to_bf16(float value) {
    unsigned bits = std::bit_cast<unsigned>(value);
    return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace shim

#define LISTED_KERNEL(is_wide, name, ...)                              \
    static void name(__VA_ARGS__);                                     \
    static bool name##_is_listed = shim::enlist(#name, name, is_wide); \
    static void name(__VA_ARGS__)
#define KERNEL(name, ...) LISTED_KERNEL(false, name, __VA_ARGS__)
#define WIDE_KERNEL(name, ...) LISTED_KERNEL(true, name, __VA_ARGS__)
#define DEVICE inline
#define __shared__ static

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

inline void sync_block() { shim::wait(shim::block_barrier, blockDim.x, [] {}); }

template <class T> T exchange(T value, int bits) {
    return shim::with_warp<T>(value, [bits](const T* offers, T* results) {
        for (unsigned lane = 0; lane < shim::LANES; lane++) results[lane] = offers[lane ^ bits];
    });
}

template <class T> T& launch_memory() {
    REQUIRE(sizeof(T) <= shim::shared_bytes);
    return *reinterpret_cast<T*>(shim::shared_memory);
}

inline unsigned pack_pair(float first, float second) { return shim::to_bf16(first) | shim::to_bf16(second) << 16; }
inline float fast_exp2(float exponent) { return exp2f(exponent); }

// The target holds NaNs until the copy is waited for: it may be written at any time in between.
inline void start_copy(void* to, const void* from) {
    REQUIRE(shim::is_shared_chunk(to) && (uintptr_t)from % 16 == 0);
    memset(to, 0xff, 16);
    shim::late_copies[threadIdx.x].push_back({to, from});
}

inline void finish_own_copies() {
    for (auto [to, from] : shim::late_copies[threadIdx.x]) memcpy(to, from, 16);
    shim::late_copies[threadIdx.x].clear();
}

template <bool transposed> void read_matrices(unsigned (&matrices)[4], const void* row) {
    REQUIRE(shim::is_shared_chunk(row));
    using Row = std::array<uint16_t, 8>;
    Row own = shim::with_warp<Row>(*(const Row*)row, [](const Row* rows, Row* results) {
        for (int lane = 0; lane < 32; lane++) {
            for (int value = 0; value < 8; value++) {
                // Among the bits of all 32 rows, laid end to end.
                int bit = transposed ? 256 * (lane % 4) + 16 * (lane / 4) + 128 * (value % 2) + 1024 * (value / 2)
                                     : 32 * lane + 16 * (value % 2) + 1024 * (value / 2);
                results[lane][value] = rows[bit / 128][bit % 128 / 16];
            }
        }
    });
    memcpy(matrices, &own, sizeof own);
}

inline void multiply_add(float (&sums)[4], const unsigned (&left)[4], unsigned upper, unsigned lower) {
    struct Fragments {
        unsigned a[4], b[2];
    };
    using Sums = std::array<float, 4>;
    Fragments own = {{left[0], left[1], left[2], left[3]}, {upper, lower}};
    Sums products = shim::with_warp<Sums>(own, [](const Fragments* lanes, Sums* results) {
        // A is indexed m + 16 k, B n + 8 k, and C m + 16 n.
        float a[256], b[128], c[128] = {};
        for (int lane = 0; lane < 32; lane++) {
            for (int value = 0; value < 8; value++) {
                int at = 32 * (lane % 4) + lane / 4 + 16 * (value % 2) + 8 * (value / 2 % 2) + 128 * (value / 4);
                a[at] = shim::half_of(lanes[lane].a[value / 2], value % 2);
            }
            for (int value = 0; value < 4; value++) {
                int at = 16 * (lane % 4) + lane / 4 + 8 * (value % 2) + 64 * (value / 2);
                b[at] = shim::half_of(lanes[lane].b[value / 2], value % 2);
            }
        }
        for (int n = 0; n < 8; n++)
            for (int k = 0; k < 16; k++)
                for (int m = 0; m < 16; m++) c[m + 16 * n] += a[m + 16 * k] * b[n + 8 * k];
        for (int lane = 0; lane < 32; lane++) {
            for (int value = 0; value < 4; value++) {
                results[lane][value] = c[32 * (lane % 4) + lane / 4 + 16 * (value % 2) + 8 * (value / 2)];
            }
        }
    });
    for (int value = 0; value < 4; value++) sums[value] += products[value];
}
