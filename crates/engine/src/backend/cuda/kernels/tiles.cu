// Products of bf16 tiles in shared memory on tensor cores, from which attention is built.
//
// A block owns OWN rows and meets the other side STEP rows at a time. Of a warp's 16 rows a thread
// holds two, and of each 8 columns two: `[n][2 * r + c]` is own_row(r) and own_column(n, c).
//
// This file and attention.cu are compiled several times, in namespaces that define HEAD. A smaller
// head is padded with zeros.

// So that four tiles fit in the 99 KiB that consumer cards give a block.
constexpr int STEP = HEAD > 128 ? 32 : 64;

// The padding puts the rows of an 8 x 8 matrix in different banks.
using TileRow = bf16[HEAD + 8];
using Scores = float[STEP / 8][4];

DEVICE int own_row(int r) { return 16 * warp() + 8 * r + lane() / 4; }
DEVICE int own_column(int n, int c) { return 8 * n + 2 * (lane() % 4) + c; }

// Starts to fill a tile from `source(row)`, with zeros past `size` and where that is null.
template <int ROWS, class Source> DEVICE void start_tile(TileRow (&tile)[ROWS], int size, Source source) {
    constexpr int ACROSS = HEAD / 8;
    int col = threadIdx.x % ACROSS * 8;
    UNROLLED(turn, ROWS * ACROSS / THREADS) {
        int row = turn * (THREADS / ACROSS) + threadIdx.x / ACROSS;
        const bf16* numbers = col < size ? source(row) : nullptr;
        if (!numbers) {
            *(Words*)&tile[row][col] = {};
        } else if (col + 8 <= size && is_aligned(numbers, 16)) {
            start_copy(&tile[row][col], numbers + col);
        } else {
            _Pragma("unroll 1") for (int at = col; at < col + 8; at++) tile[row][at] = at < size ? numbers[at] : 0;
        }
    }
}

// After this, every tile that was started is whole, and no warp still reads what it read before.
DEVICE void finish_tiles() {
    finish_own_copies();
    sync_block();
}

// The quarters of 16 x 16 numbers: top left, bottom left, top right, bottom right.
template <bool transposed> DEVICE void read_square(u32 (&quarters)[4], const TileRow* tile, int row, int col) {
    read_matrices<transposed>(quarters, &tile[row + lane() % 16][col + lane() / 16 * 8]);
}

// Each of the warp's rows of `own` times each row of `other`.
DEVICE void dot_rows(const TileRow* own, const TileRow* other, Scores& scores) {
    UNROLLED(n, STEP / 8) UNROLLED(i, 4) scores[n][i] = 0;
    UNROLLED(depth, HEAD / 16) {
        u32 left[4], right[4];
        read_square<false>(left, own, 16 * warp(), 16 * depth);
        UNROLLED(n, STEP / 16) {
            read_square<false>(right, other, 16 * n, 16 * depth);
            multiply_add(scores[2 * n], left, right[0], right[2]);
            multiply_add(scores[2 * n + 1], left, right[1], right[3]);
        }
    }
}

// Adds the rows of `other` from column `first` on, weighted by `scores`, to each own row's sums.
template <int EIGHTS> DEVICE void mix_rows(const Scores& scores, const TileRow* other, int first, float (&sums)[EIGHTS][4]) {
    UNROLLED(depth, STEP / 16) {
        u32 left[4], right[4];
        UNROLLED(n, 2) UNROLLED(r, 2) {
            left[2 * n + r] = pack_pair(scores[2 * depth + n][2 * r], scores[2 * depth + n][2 * r + 1]);
        }
        UNROLLED(n, EIGHTS / 2) {
            read_square<true>(right, other, 16 * depth, first + 16 * n);
            multiply_add(sums[2 * n], left, right[0], right[1]);
            multiply_add(sums[2 * n + 1], left, right[2], right[3]);
        }
    }
}

// Writes the sums of own_row(r) to a row of `y`, as far as that has columns.
template <int EIGHTS> DEVICE void store_row(const float (&sums)[EIGHTS][4], int r, float factor, View y, i64 row) {
    UNROLLED(n, EIGHTS) {
        if (own_column(n, 0) < y.cols) y.set_pair(row, own_column(n, 0), sums[n][2 * r] * factor, sums[n][2 * r + 1] * factor);
    }
}
