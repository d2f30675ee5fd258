// A stand-in for libcuda and libcublas that runs the real kernels' sources on the CPU, so that an
// unchanged kr1 can be tested without a GPU. It is never part of kr1. See docs/gpu.md.
//
// SHIM_CAPABILITY (90), SHIM_CUDA (13), SHIM_GPUS (1) and SHIM_FREE_MIB (2048) describe the
// machine. SHIM_SKIP names a kernel that then does nothing.

#include <elf.h>

#include <mutex>
#include <string_view>

#include "threads.h"

#include "../src/backend/cuda/kernels/common.cu"
#include "../src/backend/cuda/kernels/moving.cu"
#include "../src/backend/cuda/kernels/rowwise.cu"
#define SIZED_KERNEL(name, ...) KERNEL(name##_128, __VA_ARGS__)
namespace heads_128 {
constexpr int MAX_HEAD = 128;
#include "../src/backend/cuda/kernels/tiles.cu"
#include "../src/backend/cuda/kernels/attention.cu"
}
#undef SIZED_KERNEL
#define SIZED_KERNEL(name, ...) KERNEL(name##_256, __VA_ARGS__)
namespace heads_256 {
constexpr int MAX_HEAD = 256;
#include "../src/backend/cuda/kernels/tiles.cu"
#include "../src/backend/cuda/kernels/attention.cu"
}
#undef SIZED_KERNEL
#include "../src/backend/cuda/kernels/vocabulary.cu"
#include "../src/backend/cuda/kernels/update.cu"

namespace {

// The numbers of cuda.h, cublas_api.h and library_types.h.
enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NO_DEVICE = 100, NOT_FOUND = 500 };
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, MAX_DYNAMIC_SHARED = 8 };
enum { OP_N = 0, OP_T = 1, R_32F = 0, R_16BF = 14, COMPUTE_32F = 68 };

// Around each allocation. Like fresh and freed memory it holds NaNs, so that a stray read shows.
constexpr size_t MARGIN = 256;

std::mutex device;
std::map<char*, size_t> allocations;
size_t allocated;
thread_local void* current_context;

size_t setting(const char* name, size_t usual) { return getenv(name) ? atol(getenv(name)) : usual; }
size_t capacity() { return setting("SHIM_FREE_MIB", 2048) << 20; }

// Every call that needs a context starts with this.
std::unique_lock<std::mutex> enter() {
    REQUIRE(current_context);
    return std::unique_lock(device);
}

bool is_on_device(const void* start, size_t bytes) {
    auto after = allocations.upper_bound((char*)start);
    if (after == allocations.begin()) return false;
    auto [base, size] = *--after;
    return (char*)start + bytes <= base + size;
}

}  // namespace

extern "C" {

int cuInit(unsigned) { return setting("SHIM_GPUS", 1) ? SUCCESS : NO_DEVICE; }
int cuDriverGetVersion(int* version) { return *version = 1000 * setting("SHIM_CUDA", 13), SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = setting("SHIM_GPUS", 1), SUCCESS; }
int cuDeviceGet(int* found, int ordinal) { return *found = ordinal, SUCCESS; }
int cuDeviceGetName(char* name, int size, int ordinal) {
    return snprintf(name, size, "Emulated GPU %d", ordinal), SUCCESS;
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
    REQUIRE(attribute == CAPABILITY_MAJOR || attribute == CAPABILITY_MINOR);
    int capability = setting("SHIM_CAPABILITY", 90);
    return *value = attribute == CAPABILITY_MAJOR ? capability / 10 : capability % 10, SUCCESS;
}

int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &device, SUCCESS; }
int cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
int cuCtxSetCurrent(void* context) { return current_context = context, SUCCESS; }
int cuCtxSynchronize() { return enter(), SUCCESS; }
int cuDeviceGetDefaultMemPool(void** pool, int) { return *pool = &allocations, SUCCESS; }
int cuMemPoolSetAttribute(void*, int, void*) { return SUCCESS; }
int cuMemPoolTrimTo(void*, size_t) { return SUCCESS; }

int cuMemGetInfo_v2(size_t* free, size_t* total) {
    auto lock = enter();
    *total = capacity();
    *free = capacity() - allocated;
    return SUCCESS;
}

int cuMemAllocAsync(char** address, size_t bytes, void* stream) {
    auto lock = enter();
    REQUIRE(bytes > 0 && !stream);
    if (bytes > capacity() - allocated) return OUT_OF_MEMORY;
    *address = (char*)memset(malloc(bytes + 2 * MARGIN), 0xff, bytes + 2 * MARGIN) + MARGIN;
    allocated += allocations[*address] = bytes;
    return SUCCESS;
}

int cuMemFreeAsync(char* address, void*) {
    auto lock = enter();
    size_t bytes = allocations.at(address);
    std::string untouched(MARGIN, '\xff');
    REQUIRE(std::string_view(address - MARGIN, MARGIN) == untouched);
    REQUIRE(std::string_view(address + bytes, MARGIN) == untouched);
    allocations.erase(address);
    allocated -= bytes;
    memset(address, 0xff, bytes);
    return free(address - MARGIN), SUCCESS;
}

int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) {
    auto lock = enter();
    REQUIRE(is_on_device(to, bytes));
    return memcpy(to, from, bytes), SUCCESS;
}

int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
    auto lock = enter();
    REQUIRE(is_on_device(from, bytes));
    return memcpy(to, from, bytes), SUCCESS;
}

// The image is real NVRTC's. It is not run, but a kernel exists only if the image holds its code.
int cuModuleLoadData(std::string** module, const Elf64_Ehdr* image) {
    REQUIRE(memcmp(image->e_ident, ELFMAG, SELFMAG) == 0 && image->e_machine == EM_CUDA);
    auto& names = ((const Elf64_Shdr*)((const char*)image + image->e_shoff))[image->e_shstrndx];
    return *module = new std::string((const char*)image + names.sh_offset, names.sh_size), SUCCESS;
}

int cuModuleUnload(std::string* module) { return delete module, SUCCESS; }

int cuModuleGetFunction(shim::Kernel** kernel, std::string* module, const char* name) {
    if (module->find(std::string(".text.") + name + '\0') == std::string::npos) return NOT_FOUND;
    auto lock = enter();
    *kernel = &shim::kernels.at(name);
    if (getenv("SHIM_SKIP") && !strcmp(getenv("SHIM_SKIP"), name)) (*kernel)->run = [](void**) {};
    return SUCCESS;
}

int cuFuncSetAttribute(shim::Kernel* kernel, int attribute, int value) {
    auto lock = enter();
    // The least that any supported GPU allows.
    REQUIRE(attribute == MAX_DYNAMIC_SHARED && value <= 99 << 10);
    return kernel->shared_limit = value, SUCCESS;
}

int cuLaunchKernel(shim::Kernel* kernel, unsigned x, unsigned y, unsigned z, unsigned threads_x,
                   unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void* stream,
                   void** arguments, void** extra) {
    auto lock = enter();
    REQUIRE(x > 0 && y > 0 && z > 0 && x < 1u << 31 && y < 1 << 16 && z < 1 << 16);
    REQUIRE(threads_x == THREADS && THREADS == shim::BLOCK && threads_y == 1 && threads_z == 1);
    REQUIRE(shared_bytes <= kernel->shared_limit && !stream && !extra);
    shim::launch_memory.resize((shim::launch_bytes = shared_bytes) / 16 + 1);
    shim::body = [&] { kernel->run(arguments); };
    gridDim = {x, y, z};
    for (blockIdx.z = 0; blockIdx.z < z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < x; blockIdx.x++) shim::run_block();
    return SUCCESS;
}

int cublasCreate_v2(void** handle) { return enter(), *handle = &device, SUCCESS; }
int cublasDestroy_v2(void*) { return enter(), SUCCESS; }

// As cuBLAS's manual defines it: C = alpha op(A) op(B) + beta C, where op(A) is m x k, op(B) is
// k x n, and X[i, j] lies at X[i + j * ldx]. C is not read when beta is 0.
int cublasGemmEx(void*, int op_a, int op_b, int m, int n, int k, const float* alpha, const bf16* a,
                 int a_type, int lda, const bf16* b, int b_type, int ldb, const float* beta,
                 float* c, int c_type, int ldc, int compute_type, int) {
    auto lock = enter();
    REQUIRE(a_type == R_16BF && b_type == R_16BF && c_type == R_32F && compute_type == COMPUTE_32F);
    auto holds = [](auto* x, int op, i64 ld, i64 rows, i64 cols) {
        if (op == OP_T) std::swap(rows, cols);
        return (op == OP_N || op == OP_T) && rows > 0 && cols > 0 && ld >= rows &&
               is_on_device(x, ((cols - 1) * ld + rows) * sizeof *x);
    };
    REQUIRE(holds(a, op_a, lda, m, k) && holds(b, op_b, ldb, k, n) && holds(c, OP_N, ldc, m, n));
    auto at = [](const bf16* x, int op, i64 ld, i64 i, i64 j) {
        return widen(op == OP_N ? x[i + j * ld] : x[j + i * ld]);
    };
    for (i64 j = 0; j < n; j++) {
        for (i64 i = 0; i < m; i++) {
            float sum = 0, &result = c[i + j * ldc];
            for (i64 l = 0; l < k; l++) sum += at(a, op_a, lda, i, l) * at(b, op_b, ldb, l, j);
            result = *alpha * sum + (*beta == 0 ? 0 : *beta * result);
        }
    }
    return SUCCESS;
}

}
