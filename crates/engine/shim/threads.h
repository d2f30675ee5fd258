// CUDA's threads on one CPU thread: what kernels/primitives.cu is to a GPU.
//
// Each thread of a block is a coroutine that runs until it must wait. Blocks run one at a time.
// The order of threads flips from block to block, so a missing barrier tends to show, but a run
// without faults is no proof that a kernel is free of races.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#define REQUIRE(condition) \
    ((condition) ? void() : (fprintf(stderr, "CUDA shim: expected %s\n", #condition), abort()))

struct Index {
    unsigned x, y, z;
};
inline Index threadIdx, blockIdx, gridDim;

namespace shim {

constexpr unsigned BLOCK = 128, LANES = 32, STACK = 64 << 10;

struct Barrier {
    unsigned arrived = 0, turn = 0;
};

struct Kernel {
    std::function<void(void**)> run;
    size_t shared_limit = 48 << 10;
};

inline std::map<std::string, Kernel> kernels;
inline std::function<void()> body;
inline std::vector<long double> launch_memory;  // Aligned to 16 bytes.
inline size_t launch_bytes;
inline jmp_buf scheduler, threads[BLOCK];
inline bool finished[BLOCK], progressed;
inline Barrier block_barrier, warp_barriers[BLOCK / LANES];

[[gnu::noinline]] inline void jump(jmp_buf from, jmp_buf to) {
    if (!_setjmp(from)) _longjmp(to, 1);
}

inline void yield() { jump(threads[threadIdx.x], scheduler); }

inline void wait(Barrier& barrier, unsigned count) {
    unsigned turn = barrier.turn;
    progressed = true;
    if (++barrier.arrived == count) barrier = {0, turn + 1};
    do yield();
    while (barrier.turn == turn);
}

inline void thread_main() {
    for (;;) {
        yield();
        body();
        progressed = finished[threadIdx.x] = true;
    }
}

// ucontext only sets up the stacks, since each of its switches costs a system call.
inline void start_threads() {
    for (threadIdx.x = 0; threadIdx.x < BLOCK; threadIdx.x++) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = {.ss_sp = malloc(STACK), .ss_flags = 0, .ss_size = STACK};
        makecontext(&context, thread_main, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

inline void run_block() {
    static bool backwards = (start_threads(), false);
    backwards = !backwards;
    memset(finished, 0, sizeof finished);
    memset(launch_memory.data(), 0xff, launch_bytes);
    // A warp runs as far as it can before the next one starts.
    for (unsigned left = BLOCK; left > 0;) {
        bool every_barrier_is_reached_by_all = false;
        for (unsigned warp = 0; warp < BLOCK; warp += LANES) {
            do {
                progressed = false;
                for (unsigned turn = warp; turn < warp + LANES; turn++) {
                    threadIdx.x = backwards ? BLOCK - 1 - turn : turn;
                    if (finished[threadIdx.x]) continue;
                    jump(scheduler, threads[threadIdx.x]);
                    left -= finished[threadIdx.x];
                }
                every_barrier_is_reached_by_all |= progressed;
            } while (progressed);
        }
        REQUIRE(every_barrier_is_reached_by_all);
    }
}

// Reads the arguments by the kernel's own parameter types, as the driver does.
template <class... Parameters> bool enlist(const char* name, void (*kernel)(Parameters...)) {
    kernels[name].run = [kernel](void** arguments) {
        [&]<size_t... at>(std::index_sequence<at...>) {
            kernel(*static_cast<Parameters*>(arguments[at])...);
        }(std::index_sequence_for<Parameters...>());
    };
    return true;
}

}  // namespace shim

#define KERNEL(name, ...)                                     \
    static void name(__VA_ARGS__);                            \
    static bool name##_is_listed = shim::enlist(#name, name); \
    static void name(__VA_ARGS__)
#define DEVICE inline
#define __shared__ static

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

inline void sync_block() { shim::wait(shim::block_barrier, shim::BLOCK); }

inline float exchange(float value, int bits) {
    // Two sets, since a thread may offer its next value before its partner has read this one.
    static float offered[2][shim::BLOCK];
    shim::Barrier& barrier = shim::warp_barriers[threadIdx.x / shim::LANES];
    float* values = offered[barrier.turn % 2];
    values[threadIdx.x] = value;
    shim::wait(barrier, shim::LANES);
    return values[threadIdx.x ^ bits];
}

template <class T> T& launch_memory() {
    REQUIRE(sizeof(T) <= shim::launch_bytes);
    return *reinterpret_cast<T*>(shim::launch_memory.data());
}
