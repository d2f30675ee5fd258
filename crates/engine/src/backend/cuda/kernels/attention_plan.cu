// How the attention kernels see a tree, and the two of them that only add up parts.
//
// A node's place is its turn in a depth-first walk, so its descendants are the places that follow
// it up to its end. A slot is one query head of one node; blockIdx.y is the key-value head.
// Scores are in units of log 2.

// The slots, or the keys, that a block computes for: 16 for each warp.
constexpr int OWN = 64;
constexpr float LOG2_E = 1.44269504f;

// A tile of keys that some of a block's slots see.
struct KeyTile {
    u32 first, is_seen_by_all;
};

// A block's share of the keys' gradient: OWN keys, under a stretch of their descendants' slots.
struct KeyPart {
    u32 first_key, first_slot, end_slot;
};

// Where a slot's node stands. Past the last slot the place is -1, which sees nothing.
struct Spot {
    int place, position;
};

// What the queries' gradient leaves for that of the keys. `mean` is the slot's dy . y.
struct alignas(16) SlotNote {
    Spot spot;
    float log_total, mean;
};

struct Plan {
    // By place, and padded to a multiple of OWN with keys that nothing sees.
    const u32 *nodes, *ends, *positions;
    // Of the nodes that attend in the first step, by ascending place: that place, and their row.
    const u32 *places, *rows;
    // Tile `i` of slots has the key tiles from `key_tile_starts[i]` to the next start.
    const u32* key_tile_starts;
    const KeyTile* key_tiles;
    // Likewise the parts of each OWN keys.
    const u32* key_part_starts;
    const KeyPart* key_parts;
    // Of a burst, in which a node's child has the next place.
    const u32* step;
    int query_count, first_node, group, size, window;
    float scale;

    DEVICE int slots() const { return query_count * group; }
    DEVICE i64 row(int slot) const { return rows[slot / group]; }
    DEVICE i64 head(int slot) const { return blockIdx.y * group + slot % group; }
    DEVICE View head_of(View x, int slot) const { return x.columns(head(slot) * size, size); }

    DEVICE Spot spot(int slot) const {
        if (slot >= slots()) return {-1, 0};
        int place = places[slot / group] + *step;
        return {place, (int)positions[place]};
    }

    DEVICE bool sees(Spot query, int key) const {
        return key <= query.place && query.place < (int)ends[key] && query.position - (int)positions[key] < window;
    }

    // Null past the last slot.
    DEVICE const bf16* of_slot(View x, int slot) const {
        return slot < slots() ? (bf16*)x.first + row(slot) * x.stride + head(slot) * size : nullptr;
    }

    // The key for `half` 0, and the value for 1. Null for padding, and for the nodes of later steps.
    DEVICE const bf16* of_key(View keys_values, int key, int half) const {
        if (nodes[key] >= first_node + (*step + 1) * query_count) return nullptr;
        return (bf16*)keys_values.first + nodes[key] * keys_values.stride + half * (keys_values.cols / 2) + blockIdx.y * size;
    }
};

// Joins the results that `attention` gave for parts of the keys, which lie one under another.
KERNEL(attention_merge, View parts, View part_totals, View y, View log_totals) {
    int size = y.cols / log_totals.cols;
    EACH_ROW(y) EACH_COLUMN(y.cols, 2) {
        int head = (int)col / size;
        float top = LOWEST, total = 0, first = 0, second = 0;
        _Pragma("unroll 4") for (i64 at = row; at < parts.rows; at += y.rows) top = fmaxf(top, part_totals[at][head]);
        _Pragma("unroll 4") for (i64 at = row; at < parts.rows; at += y.rows) {
            float weight = fast_exp2(part_totals[at][head] - top);
            total += weight;
            first += weight * parts[at][col];
            second += weight * parts[at][col + 1];
        }
        y.set_pair(row, col, first / total, second / total);
        if (col == head * size) log_totals[row][head] = top + log2f(total);
    }
}

// Adds up the OWN rows that `attention_key_gradient` gave for each part. A `row` here is a place.
KERNEL(attention_key_sum, Plan plan, View parts, View d_keys_values) {
    EACH_EIGHT(d_keys_values) {
        Eight sum = {};
        for (i64 part = plan.key_part_starts[row / OWN]; part < plan.key_part_starts[row / OWN + 1]; part++) {
            Eight values = parts.load(part * OWN + row % OWN, col);
            UNROLLED(i, 8) sum.at[i] += values.at[i];
        }
        d_keys_values.store(plan.nodes[row], col, sum);
    }
}
