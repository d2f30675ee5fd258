// Streams and their capture, and the device's memory.
//
// Work in a stream runs as late as CUDA allows: when the host waits for it. So a result that is read
// too early is still poison, and so is memory that was freed too early.
#pragma once

#include <map>
#include <mutex>

#include "threads.h"

namespace shim {

// The numbers of cuda.h.
enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NO_DEVICE = 100, NOT_FOUND = 500, NOT_READY = 600 };
enum { CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901 };

inline std::mutex device;
inline thread_local void* current_context;

// Every call that needs a context starts with this.
inline std::unique_lock<std::mutex> enter() {
    REQUIRE(current_context);
    return std::unique_lock(device);
}

inline size_t setting(const char* name, size_t usual) { return getenv(name) ? atol(getenv(name)) : usual; }

// What the calling thread has asked for. A product of cuBLAS counts as one launch.
struct Counts {
    size_t waits, allocations, replays;
    // Of the latest graph.
    size_t launches_in_graph;
    // Products that miss a rule of cuBLAS's manual for the full speed of tensor cores.
    size_t unaligned_products;
};
inline thread_local Counts counts;

using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Stream {
    std::vector<Work> queue;
    // Whether the queue holds more than allocations and copies from the host.
    bool is_busy = false;
    Graph* capture = nullptr;
    bool is_invalidated = false;

    void launch(Work work) {
        if (capture) return capture->push_back(work);
        queue.push_back(work);
        is_busy = true;
    }

    // For a call that has no place in a step of decoding. CUDA itself would record some of them,
    // and then repeat them wrongly.
    bool refuses() { return is_invalidated = capture != nullptr; }

    void finish() {
        counts.waits += is_busy;
        for (Work& work : queue) work();
        queue.clear();
        is_busy = false;
    }
};

// Around each allocation. Like fresh and freed memory it holds NaNs, so that a stray read shows.
constexpr size_t MARGIN = 256;

inline std::map<char*, size_t> allocations;
inline size_t allocated, most_allocated;

inline size_t capacity() { return setting("SHIM_FREE_MIB", 2048) << 20; }

inline bool is_on_device(const void* start, size_t bytes) {
    auto after = allocations.upper_bound((char*)start);
    if (after == allocations.begin()) return false;
    auto [base, size] = *--after;
    return (char*)start + bytes <= base + size;
}

}  // namespace shim
