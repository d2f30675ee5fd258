// What only a GPU can do, from compute capability 8.0 on. The emulator replaces this one file to run
// the others on a CPU. The files of this folder are joined into one program, and include no header.

// The prefix lets NVIDIA's tools tell these kernels from those of cuBLAS.
#define KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(THREADS) kr1_##name(__VA_ARGS__)
// A kernel whose launch chooses its threads: a power of two from THREADS to MAX_THREADS.
#define WIDE_KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(MAX_THREADS) kr1_##name(__VA_ARGS__)
#define DEVICE __device__ __forceinline__

// Every thread of the block must reach the same call.
DEVICE void sync_block() { __syncthreads(); }

// The value of the thread whose lane differs by `bits`. Every thread of the warp must call it.
template <class T> DEVICE T exchange(T value, int bits) { return __shfl_xor_sync(0xffffffffu, value, bits); }

// The shared memory that the launch asked for.
template <class T> DEVICE T& launch_memory() {
    extern __shared__ __align__(16) unsigned char bytes[];
    return *reinterpret_cast<T*>(bytes);
}

// Two numbers rounded to bf16, with `first` in the low half, as they would lie in memory.
DEVICE unsigned pack_pair(float first, float second) {
    unsigned bits;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(first), "f"(second));
    return bits;
}

DEVICE float fast_exp2(float exponent) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    return power;
}

// Starts to copy 16 aligned bytes from global to shared memory.
DEVICE void start_copy(void* to, const void* from) {
    unsigned target = __cvta_generic_to_shared(to);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(__cvta_generic_to_global(from)) : "memory");
}

// Waits for this thread's copies. Other threads see them only after a barrier.
DEVICE void finish_own_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// The rest are calls of a whole warp. A lane is 4 * group + pair, and a register holds two bf16.

// Reads four 8 x 8 matrices from shared memory. Lane 8 * m + r points to row r of matrix m. Each lane
// gets row `group` of each matrix at columns 2 * pair and the next, or that of its transpose.
template <bool transposed> DEVICE void read_matrices(unsigned (&matrices)[4], const void* row) {
    unsigned source = __cvta_generic_to_shared(row);
    if (transposed) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                     : "r"(source) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                     : "r"(source) : "memory");
    }
}

// sums (16 x 8) += left (16 x 16) right (16 x 8), on tensor cores.
// `left` is its quarters as read_matrices gives them: top left, bottom left, top right, bottom right.
// `upper` and `lower` are the halves of `right`, transposed.
// `sums` is columns 2 * pair and the next of row `group`, and then of row `group` + 8.
DEVICE void multiply_add(float (&sums)[4], const unsigned (&left)[4], unsigned upper, unsigned lower) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(upper), "r"(lower));
}
