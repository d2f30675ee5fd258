// CUDA's threads on one CPU thread.
//
// Each thread of a block is a coroutine that runs until it must wait. Blocks run one at a time.
// The order of threads flips from block to block, so a missing barrier tends to show, but a run
// without faults is no proof that a kernel is free of races.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#define REQUIRE(condition) \
    ((condition) ? void() : (fprintf(stderr, "CUDA shim: expected %s\n", #condition), abort()))

struct Index {
    unsigned x, y, z;
};
inline Index threadIdx, blockIdx, blockDim, gridDim;

namespace shim {

constexpr unsigned MAX_BLOCK = 1024, LANES = 32, STACK = 64 << 10;

struct Barrier {
    unsigned arrived = 0, turn = 0;
};

inline std::function<void()> body;
inline jmp_buf scheduler, threads[MAX_BLOCK];
inline bool finished[MAX_BLOCK], progressed;
inline Barrier block_barrier, warp_barriers[MAX_BLOCK / LANES];

[[gnu::noinline]] inline void jump(jmp_buf from, jmp_buf to) {
    if (!_setjmp(from)) _longjmp(to, 1);
}

inline void yield() { jump(threads[threadIdx.x], scheduler); }

// The last thread to arrive does `shared_work` for all.
template <class Work> void wait(Barrier& barrier, unsigned count, Work shared_work) {
    unsigned turn = barrier.turn;
    progressed = true;
    if (++barrier.arrived == count) {
        shared_work();
        barrier = {0, turn + 1};
    }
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
    for (threadIdx.x = 0; threadIdx.x < MAX_BLOCK; threadIdx.x++) {
        static ucontext_t context;
        getcontext(&context);
        // Stacks of equal size would all compete for the same lines of the cache.
        size_t bytes = STACK + threadIdx.x % 61 * 64;
        context.uc_stack = {.ss_sp = malloc(bytes), .ss_flags = 0, .ss_size = bytes};
        makecontext(&context, thread_main, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

inline void run_block() {
    static bool backwards = (start_threads(), false);
    backwards = !backwards;
    memset(finished, 0, sizeof finished);
    // A warp runs as far as it can before the next one starts.
    for (unsigned left = blockDim.x; left > 0;) {
        bool every_barrier_is_reached_by_all = false;
        for (unsigned warp = 0; warp < blockDim.x; warp += LANES) {
            do {
                progressed = false;
                for (unsigned turn = warp; turn < warp + LANES; turn++) {
                    threadIdx.x = backwards ? blockDim.x - 1 - turn : turn;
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

}  // namespace shim
