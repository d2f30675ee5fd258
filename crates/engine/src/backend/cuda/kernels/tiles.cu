// Products of tiles in shared memory, from which attention is built.
//
// A block works on TILE rows. Each group of LANES threads owns OWN of them, and each thread of the
// group holds ACROSS of a row's scores and FOURS * 4 of its head's numbers.
//
// This file and attention.cu are compiled twice, in namespaces that define MAX_HEAD as 128 and as
// 256. Wider heads get fewer rows, so that the tiles still fit in shared memory.

constexpr int TILE = 4096 / MAX_HEAD;
constexpr int LANES = 8;
constexpr int OWN = TILE * LANES / THREADS;
constexpr int ACROSS = TILE / LANES;
constexpr int FOURS = MAX_HEAD / 4 / LANES;

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

struct alignas(16) Four {
    float at[4];
};

// Rows are padded by one access, so that a group's lanes read different banks.
using Tile = Four[TILE][MAX_HEAD / 4 + 1];
using Weights = float[TILE][TILE + 1];
// A thread's share of a TILE x TILE product, and of one head.
using Scores = float[OWN][ACROSS];
using Share = Four[FOURS];

template <int count> struct Tiles {
    Tile tiles[count];
    Weights weights;
};

DEVICE int own_row(int r) { return threadIdx.x / LANES * OWN + r; }
DEVICE int own_column(int c) { return threadIdx.x % LANES + c * LANES; }

// Fills a tile from `source(row)`, and with zeros past `size` or where that is null.
template <class Source> DEVICE void load_tile(Tile& tile, int size, Source source) {
    UNROLLED(step, TILE * WARP / THREADS) {
        int row = step * (THREADS / WARP) + threadIdx.x / WARP;
        const float* numbers = source(row);
        UNROLLED(part, MAX_HEAD / WARP) {
            int i = part * WARP + threadIdx.x % WARP;
            tile[row][i / 4].at[i % 4] = numbers && i < size ? numbers[i] : 0;
        }
    }
}

// Each own row of `a` times each row of `b`.
DEVICE void dot_rows(const Tile& a, const Tile& b, int size, Scores& scores) {
    UNROLLED(r, OWN) UNROLLED(c, ACROSS) scores[r][c] = 0;
    for (int four = 0; four * 4 < size; four++) {
        UNROLLED(r, OWN) UNROLLED(c, ACROSS) {
            Four x = a[own_row(r)][four], y = b[own_column(c)][four];
            UNROLLED(i, 4) scores[r][c] += x.at[i] * y.at[i];
        }
    }
}

// Adds the rows of `b`, weighted by `scores`, to each own row's sum. Holds two barriers.
DEVICE void mix_rows(const Scores& scores, Weights& weights, const Tile& b, Share (&sums)[OWN]) {
    UNROLLED(r, OWN) UNROLLED(c, ACROSS) weights[own_row(r)][own_column(c)] = scores[r][c];
    sync_block();
    for (int row = 0; row < TILE; row++) {
        UNROLLED(r, OWN) UNROLLED(f, FOURS) {
            Four y = b[row][own_column(f)];
            UNROLLED(i, 4) sums[r][f].at[i] += weights[own_row(r)][row] * y.at[i];
        }
    }
    sync_block();
}

DEVICE void store_share(const Share& share, float scale, int size, float* head) {
    UNROLLED(f, FOURS) UNROLLED(i, 4) {
        int at = own_column(f) * 4 + i;
        if (at < size) head[at] = share[f].at[i] * scale;
    }
}
