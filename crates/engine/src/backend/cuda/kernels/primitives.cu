// What only a GPU can do. The tests replace this one file to run the others on a CPU.
// The files of this folder are joined into one program, and include no header.

#define KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(THREADS) name(__VA_ARGS__)
#define DEVICE __device__ __forceinline__

// Every thread of the block must reach the same call.
DEVICE void sync_block() { __syncthreads(); }

// The value of the thread whose lane differs by `bits`. Every thread of the warp must call it.
DEVICE float exchange(float value, int bits) { return __shfl_xor_sync(0xffffffffu, value, bits); }

// The shared memory that the launch asked for.
template <class T> DEVICE T& launch_memory() {
    extern __shared__ __align__(16) unsigned char bytes[];
    return *reinterpret_cast<T*>(bytes);
}
