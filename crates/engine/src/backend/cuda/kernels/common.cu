// Types, loops and reductions for all kernels. No kernel uses atomics: each output has one writer,
// and each sum a fixed order.

// Every size and offset is 64-bit, since a 7B model's gradient has more than 2^32 numbers.
using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned int;
using bf16 = unsigned short;

constexpr int THREADS = 128;
constexpr int MAX_THREADS = 1024;
constexpr int WARP = 32;
constexpr float LOWEST = -3e38f;

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

DEVICE int lane() { return threadIdx.x % WARP; }
DEVICE int warp() { return threadIdx.x / WARP; }

DEVICE float widen(bf16 bits) { return __uint_as_float((u32)bits << 16); }

// What a thread moves in one access.
struct alignas(16) Words {
    u32 at[4];
};

DEVICE bool is_aligned(const void* address, int bytes) { return (u64)address % bytes == 0; }

struct Eight {
    float at[8];
};

// Rows of f32 or of bf16 numbers. Kernels compute in f32 either way.
struct View {
    char* first;
    i64 rows, cols, stride, is_bf16;

    DEVICE char* address(i64 row, i64 col) const { return first + (row * stride + col) * (is_bf16 ? 2 : 4); }
    DEVICE View columns(i64 start, i64 count) const { return {address(0, start), rows, count, stride, is_bf16}; }
    // For a view that is known to be f32.
    DEVICE float* operator[](i64 row) const { return (float*)first + row * stride; }

    DEVICE float get(i64 row, i64 col) const {
        return is_bf16 ? widen(*(bf16*)address(row, col)) : *(float*)address(row, col);
    }

    DEVICE void set(i64 row, i64 col, float value) const {
        if (is_bf16) *(bf16*)address(row, col) = pack_pair(value, 0);
        else *(float*)address(row, col) = value;
    }

    DEVICE void set_pair(i64 row, i64 col, float value, float next) const {
        if (is_bf16 && is_aligned(address(row, col), 4)) *(u32*)address(row, col) = pack_pair(value, next);
        else set(row, col, value), set(row, col + 1, next);
    }

    // Always so in a real model, whose widths are multiples of 8.
    DEVICE bool has_words(i64 row, i64 col) const { return col + 8 <= cols && is_aligned(address(row, col), 16); }

    // Eight numbers from `col` on, with zeros past the row's end.
    DEVICE Eight load(i64 row, i64 col) const {
        Eight values;
        const Words* words = (const Words*)address(row, col);
        if (!has_words(row, col)) {
            UNROLLED(i, 8) values.at[i] = col + i < cols ? get(row, col + i) : 0;
        } else if (is_bf16) {
            Words pairs = words[0];
            UNROLLED(i, 8) values.at[i] = widen(pairs.at[i / 2] >> i % 2 * 16);
        } else {
            Words halves[2] = {words[0], words[1]};
            UNROLLED(i, 8) values.at[i] = __uint_as_float(halves[i / 4].at[i % 4]);
        }
        return values;
    }

    DEVICE void store(i64 row, i64 col, const Eight& values) const {
        Words *words = (Words*)address(row, col), bits;
        if (!has_words(row, col)) {
            UNROLLED(i, 8) if (col + i < cols) set(row, col + i, values.at[i]);
        } else if (is_bf16) {
            UNROLLED(i, 4) bits.at[i] = pack_pair(values.at[2 * i], values.at[2 * i + 1]);
            words[0] = bits;
        } else {
            UNROLLED(half, 2) {
                UNROLLED(i, 4) bits.at[i] = __float_as_uint(values.at[4 * half + i]);
                words[half] = bits;
            }
        }
    }

    DEVICE void add(i64 row, i64 col, Eight values) const {
        Eight before = load(row, col);
        UNROLLED(i, 8) values.at[i] += before.at[i];
        store(row, col, values);
    }
};

// Visits every `width`th column once, whatever the grid.
#define EACH_COLUMN(count, width)                                                      \
    for (i64 col = ((i64)blockIdx.x * THREADS + threadIdx.x) * (width); col < (count); \
         col += (i64)gridDim.x * THREADS * (width))

#define EACH_ROW(view) for (i64 row = blockIdx.y; row < (view).rows; row += gridDim.y)
#define EACH(view) EACH_ROW(view) EACH_COLUMN((view).cols, 1)
#define EACH_EIGHT(view) EACH_ROW(view) EACH_COLUMN((view).cols, 8)

// Over each aligned group of `lanes` threads, all of which get the same bits.
template <int lanes, class T, class Join> DEVICE T lanes_reduce(T value, Join join) {
    for (int bits = lanes / 2; bits > 0; bits /= 2) value = join(value, exchange(value, bits));
    return value;
}

template <int lanes> DEVICE float lanes_sum(float value) {
    return lanes_reduce<lanes>(value, [](float a, float b) { return a + b; });
}

template <int lanes> DEVICE float lanes_max(float value) {
    return lanes_reduce<lanes>(value, [](float a, float b) { return fmaxf(a, b); });
}

// Every thread gets the same bits, so a branch on the result never splits the block.
template <class T, class Join> DEVICE T block_reduce(T value, Join join) {
    __shared__ T of_warps[MAX_THREADS / WARP];
    value = lanes_reduce<WARP>(value, join);
    if (lane() == 0) of_warps[warp()] = value;
    sync_block();
    T result = of_warps[0];
    for (u32 other = 1; other < blockDim.x / WARP; other++) result = join(result, of_warps[other]);
    sync_block();
    return result;
}

DEVICE double block_sum(double value) {
    return block_reduce(value, [](double a, double b) { return a + b; });
}

DEVICE u64 block_max(u64 value) {
    return block_reduce(value, [](u64 a, u64 b) { return a > b ? a : b; });
}
