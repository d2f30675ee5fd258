// A stand-in for libcuda and libcublas that runs the real kernels' sources on the CPU, so that an
// unchanged kr1 can be tested without a GPU. It is never part of kr1. See docs/gpu.md.
//
// SHIM_CAPABILITY (90), SHIM_CUDA (13), SHIM_GPUS (1), SHIM_POOLS (1) and SHIM_FREE_MIB (2048)
// describe the machine. SHIM_SKIP names a kernel that then does nothing.

#include <elf.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "cublas.h"
#include "primitives.h"
#include "stream.h"

#include "../src/backend/cuda/kernels/common.cu"
#include "../src/backend/cuda/kernels/moving.cu"
#include "../src/backend/cuda/kernels/rowwise.cu"
#include "../src/backend/cuda/kernels/attention_plan.cu"
#define SIZED_KERNEL(name, ...) KERNEL(name##_64, __VA_ARGS__)
namespace heads_64 {
constexpr int HEAD = 64;
#include "../src/backend/cuda/kernels/tiles.cu"
#include "../src/backend/cuda/kernels/attention.cu"
}
#undef SIZED_KERNEL
#define SIZED_KERNEL(name, ...) KERNEL(name##_128, __VA_ARGS__)
namespace heads_128 {
constexpr int HEAD = 128;
#include "../src/backend/cuda/kernels/tiles.cu"
#include "../src/backend/cuda/kernels/attention.cu"
}
#undef SIZED_KERNEL
#define SIZED_KERNEL(name, ...) KERNEL(name##_256, __VA_ARGS__)
namespace heads_256 {
constexpr int HEAD = 256;
#include "../src/backend/cuda/kernels/tiles.cu"
#include "../src/backend/cuda/kernels/attention.cu"
}
#undef SIZED_KERNEL
#include "../src/backend/cuda/kernels/vocabulary.cu"
#include "../src/backend/cuda/kernels/update.cu"

namespace shim {

// The numbers of cuda.h.
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, MEMORY_POOLS = 115, MAX_DYNAMIC_SHARED = 8, USED_MEMORY_HIGH = 8 };

using Clock = std::chrono::steady_clock;
// When it happened. Shared with the stream, since an event may be destroyed while it is pending.
using Event = std::shared_ptr<std::optional<Clock::time_point>>;

void run_grid(const Work& kernel, Index grid, unsigned threads, size_t bytes) {
    body = [&] {
        kernel();
        REQUIRE(late_copies[threadIdx.x].empty());
    };
    gridDim = grid, blockDim = {threads, 1, 1}, shared_bytes = bytes;
    for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++) {
        for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
            for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) {
                memset(shared_memory, 0xff, bytes);
                run_block();
            }
        }
    }
}

extern "C" {

// For tests.
void shimCounts(Counts* found) { *found = counts; }

int cuInit(unsigned) { return setting("SHIM_GPUS", 1) ? SUCCESS : NO_DEVICE; }
int cuDriverGetVersion(int* version) { return *version = 1000 * setting("SHIM_CUDA", 13), SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = setting("SHIM_GPUS", 1), SUCCESS; }
int cuDeviceGet(int* found, int ordinal) { return *found = ordinal, SUCCESS; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = capacity(), SUCCESS; }
int cuDeviceGetName(char* name, int size, int ordinal) {
    return snprintf(name, size, "Emulated GPU %d", ordinal), SUCCESS;
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
    if (attribute == MEMORY_POOLS) return *value = setting("SHIM_POOLS", 1), SUCCESS;
    REQUIRE(attribute == CAPABILITY_MAJOR || attribute == CAPABILITY_MINOR);
    int capability = setting("SHIM_CAPABILITY", 90);
    return *value = attribute == CAPABILITY_MAJOR ? capability / 10 : capability % 10, SUCCESS;
}

int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &device, SUCCESS; }
int cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
int cuCtxSetCurrent(void* context) { return current_context = context, SUCCESS; }
int cuDeviceGetDefaultMemPool(void** pool, int) { return *pool = &allocations, SUCCESS; }
int cuMemPoolSetAttribute(void*, int, void*) { return SUCCESS; }
int cuMemPoolTrimTo(void*, size_t) { return SUCCESS; }

int cuMemPoolGetAttribute(void*, int attribute, size_t* bytes) {
    REQUIRE(attribute == USED_MEMORY_HIGH);
    return *bytes = most_allocated, SUCCESS;
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
    auto lock = enter();
    *total = capacity();
    *free = capacity() - allocated;
    return SUCCESS;
}

int cuStreamCreate(Stream** stream, unsigned) { return enter(), *stream = new Stream, SUCCESS; }
int cuStreamDestroy_v2(Stream* stream) { return enter(), stream->finish(), delete stream, SUCCESS; }

int cuStreamSynchronize(Stream* stream) {
    auto lock = enter();
    REQUIRE(stream);
    if (stream->refuses()) return CAPTURE_UNSUPPORTED;
    return stream->finish(), SUCCESS;
}

int cuMemAllocAsync(char** address, size_t bytes, Stream* stream) {
    auto lock = enter();
    REQUIRE(bytes > 0 && stream);
    if (stream->refuses()) return CAPTURE_UNSUPPORTED;
    if (bytes > capacity() - allocated) return OUT_OF_MEMORY;
    void* start = nullptr;
    REQUIRE(posix_memalign(&start, MARGIN, bytes + 2 * MARGIN) == 0);
    *address = (char*)memset(start, 0xff, bytes + 2 * MARGIN) + MARGIN;
    allocated += allocations[*address] = bytes;
    most_allocated = std::max(most_allocated, allocated);
    return counts.allocations++, SUCCESS;
}

// Later work in the stream may have the memory at once, and earlier work keeps it.
int cuMemFreeAsync(char* address, Stream* stream) {
    auto lock = enter();
    REQUIRE(stream);
    if (stream->refuses()) return CAPTURE_UNSUPPORTED;
    size_t bytes = allocations.at(address);
    allocations.erase(address);
    allocated -= bytes;
    stream->queue.push_back([=] {
        std::string untouched(MARGIN, '\xff');
        REQUIRE(std::string_view(address - MARGIN, MARGIN) == untouched);
        REQUIRE(std::string_view(address + bytes, MARGIN) == untouched);
        memset(address, 0xff, bytes);
        free(address - MARGIN);
    });
    return SUCCESS;
}

// For memory that is not pinned, the driver may wait for the stream. Here it always does.
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
    auto lock = enter();
    REQUIRE(is_on_device(to, bytes) && stream);
    if (stream->refuses()) return CAPTURE_UNSUPPORTED;
    stream->finish();
    return memcpy(to, from, bytes), SUCCESS;
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
    auto lock = enter();
    REQUIRE(is_on_device(from, bytes) && stream);
    if (stream->refuses()) return CAPTURE_UNSUPPORTED;
    memset(to, 0xff, bytes);
    stream->queue.push_back([=] { memcpy(to, from, bytes); });
    return stream->is_busy = true, SUCCESS;
}

int cuStreamBeginCapture_v2(Stream* stream, int) {
    auto lock = enter();
    REQUIRE(stream && !stream->capture);
    stream->is_invalidated = false;
    return stream->capture = new Graph, SUCCESS;
}

int cuStreamEndCapture(Stream* stream, Graph** graph) {
    auto lock = enter();
    REQUIRE(stream && stream->capture);
    *graph = std::exchange(stream->capture, nullptr);
    if (stream->is_invalidated) return delete std::exchange(*graph, nullptr), CAPTURE_INVALIDATED;
    return counts.launches_in_graph = (*graph)->size(), SUCCESS;
}

int cuGraphInstantiateWithFlags(Graph** made, Graph* graph, u64) { return enter(), *made = new Graph(*graph), SUCCESS; }
int cuGraphDestroy(Graph* graph) { return enter(), delete graph, SUCCESS; }
int cuGraphExecDestroy(Graph* graph) { return enter(), delete graph, SUCCESS; }

int cuGraphLaunch(Graph* graph, Stream* stream) {
    auto lock = enter();
    REQUIRE(stream);
    if (stream->refuses()) return CAPTURE_UNSUPPORTED;
    for (const Work& work : *graph) stream->launch(work);
    return counts.replays++, SUCCESS;
}

int cuEventCreate(Event** event, unsigned) {
    return enter(), *event = new Event(new Event::element_type), SUCCESS;
}

int cuEventDestroy_v2(Event* event) { return enter(), delete event, SUCCESS; }

int cuEventRecord(Event* event, Stream* stream) {
    auto lock = enter();
    REQUIRE(stream);
    if (stream->refuses()) return CAPTURE_UNSUPPORTED;
    return stream->queue.push_back([time = *event] { *time = Clock::now(); }), SUCCESS;
}

int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    auto lock = enter();
    if (!**start || !**end) return NOT_READY;
    return *milliseconds = std::chrono::duration<float, std::milli>(***end - ***start).count(), SUCCESS;
}

// The image is real NVRTC's. It is not run, but a kernel exists only if the image holds its code.
int cuModuleLoadData(std::string** module, const Elf64_Ehdr* image) {
    REQUIRE(memcmp(image->e_ident, ELFMAG, SELFMAG) == 0 && image->e_machine == EM_CUDA);
    auto& names = ((const Elf64_Shdr*)((const char*)image + image->e_shoff))[image->e_shstrndx];
    return *module = new std::string((const char*)image + names.sh_offset, names.sh_size), SUCCESS;
}

int cuModuleUnload(std::string* module) { return delete module, SUCCESS; }

int cuModuleGetFunction(Kernel** kernel, std::string* module, const char* name) {
    if (module->find(std::string(".text.") + name + '\0') == std::string::npos) return NOT_FOUND;
    auto lock = enter();
    name += strlen("kr1_");
    *kernel = &kernels.at(name);
    if (getenv("SHIM_SKIP") && !strcmp(getenv("SHIM_SKIP"), name)) (*kernel)->bind = [](void**) { return [] {}; };
    return SUCCESS;
}

int cuFuncSetAttribute(Kernel* kernel, int attribute, int value) {
    auto lock = enter();
    // The least that any supported GPU allows.
    REQUIRE(attribute == MAX_DYNAMIC_SHARED && value <= (int)sizeof shared_memory);
    return kernel->shared_limit = value, SUCCESS;
}

int cuLaunchKernel(Kernel* kernel, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned threads_y,
                   unsigned threads_z, unsigned bytes, Stream* stream, void** arguments, void** extra) {
    auto lock = enter();
    REQUIRE(x > 0 && y > 0 && z > 0 && x < 1u << 31 && y < 1 << 16 && z < 1 << 16);
    REQUIRE(std::has_single_bit(threads) && threads >= THREADS && threads_y == 1 && threads_z == 1);
    REQUIRE((int)threads <= (kernel->is_wide ? MAX_THREADS : THREADS));
    REQUIRE(bytes <= kernel->shared_limit && stream && !extra);
    stream->launch([=, bound = kernel->bind(arguments)] { run_grid(bound, {x, y, z}, threads, bytes); });
    return SUCCESS;
}

}

}  // namespace shim
