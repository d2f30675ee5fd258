// Attention over a tree, a tile at a time, so that no matrix of scores is ever stored.
//
// A node's place is its turn in a depth-first walk, so its descendants are the places that follow
// it up to its end. A slot is one query head of one node; blockIdx.y is the key-value head.
// Each loop over tiles ends in mix_rows, whose last barrier frees the tiles for the next turn.

struct Plan {
    const u32* nodes;      // By place.
    const u32* ends;       // By place.
    const u32* positions;  // By place: how many ancestors the node has.
    const u32* tile_ends;  // The furthest end in each tile of places.
    const u32* queries;    // The places of the nodes that attend, ascending.
    i64 key_count, query_count, first_node, group, size, window;
    float scale;

    DEVICE int slots() const { return query_count * group; }
    // -1 past the last slot, which sees nothing.
    DEVICE int place(int slot) const { return slot < slots() ? (int)queries[slot / (int)group] : -1; }
    DEVICE i64 row(int slot) const { return nodes[place(slot)] - first_node; }
    DEVICE i64 head(int slot) const { return blockIdx.y * group + slot % (int)group; }
    DEVICE bool sees(int place, int key) const {
        return key <= place && place < (int)ends[key] && positions[place] - positions[key] < window;
    }

    template <class T> DEVICE T* of_slot(View<T> x, int slot) const {
        return slot < slots() ? x[row(slot)] + head(slot) * size : nullptr;
    }

    // The key for `half` 0, and the value for 1.
    template <class T> DEVICE T* of_key(View<T> keys_values, int key, int half) const {
        if (key >= key_count) return nullptr;
        return keys_values[nodes[key]] + half * (keys_values.cols / 2) + blockIdx.y * size;
    }

    DEVICE void load_slots(Tile& tile, In x, int first) const {
        load_tile(tile, size, [&](int i) { return of_slot(x, first + i); });
    }

    DEVICE void load_keys(Tile& keys, Tile& values, In keys_values, int first) const {
        load_tile(keys, size, [&](int i) { return of_key(keys_values, first + i, 0); });
        load_tile(values, size, [&](int i) { return of_key(keys_values, first + i, 1); });
    }

    // The place of the last slot in the tile that starts at `first`.
    DEVICE int last_place(int first) const {
        return place((first + TILE < slots() ? first + TILE : slots()) - 1);
    }
};

// A block takes a tile of slots. While decoding there are too few to fill a GPU, so blockIdx.z
// takes a part of the keys and writes rows of its own in `y` and `log_totals`, for attention_merge.
SIZED_KERNEL(attention, Plan plan, In queries, In keys_values, Out y, Out log_totals) {
    Tiles<3>& shared = launch_memory<Tiles<3>>();
    Tile &q = shared.tiles[0], &k = shared.tiles[1], &v = shared.tiles[2];
    int first = blockIdx.x * TILE, nearest = plan.place(first), furthest = plan.last_place(first);
    plan.load_slots(q, queries, first);
    Share sums[OWN] = {};
    float top[OWN], total[OWN];
    UNROLLED(r, OWN) top[r] = LOWEST, total[r] = 0;

    for (int keys = blockIdx.z * TILE; keys <= furthest; keys += gridDim.z * TILE) {
        if ((int)plan.tile_ends[keys / TILE] <= nearest) continue;
        plan.load_keys(k, v, keys_values, keys);
        sync_block();
        Scores scores;
        dot_rows(q, k, plan.size, scores);
        UNROLLED(r, OWN) {
            int place = plan.place(first + own_row(r));
            bool seen[ACROSS];
            float highest = top[r], added = 0;
            UNROLLED(c, ACROSS) {
                seen[c] = plan.sees(place, keys + own_column(c));
                scores[r][c] *= plan.scale;
                if (seen[c]) highest = fmaxf(highest, scores[r][c]);
            }
            highest = lanes_max<LANES>(highest);
            UNROLLED(c, ACROSS) added += scores[r][c] = seen[c] ? expf(scores[r][c] - highest) : 0;
            float fade = expf(top[r] - highest);
            top[r] = highest;
            total[r] = total[r] * fade + lanes_sum<LANES>(added);
            UNROLLED(f, FOURS) UNROLLED(i, 4) sums[r][f].at[i] *= fade;
        }
        mix_rows(scores, shared.weights, v, sums);
    }

    UNROLLED(r, OWN) {
        int slot = first + own_row(r);
        if (slot >= plan.slots()) continue;
        i64 row = blockIdx.z * plan.query_count + plan.row(slot), head = plan.head(slot);
        bool saw_none = total[r] == 0;
        store_share(sums[r], saw_none ? 0 : 1 / total[r], plan.size, y[row] + head * plan.size);
        if (own_column(0) == 0) log_totals[row][head] = saw_none ? LOWEST : top[r] + logf(total[r]);
    }
}

SIZED_KERNEL(attention_merge, In parts, In log_totals, Out y) {
    int size = y.cols / log_totals.cols;
    EACH(y) {
        int head = (int)col / size;
        float top = LOWEST, total = 0, sum = 0;
        for (i64 at = row; at < parts.rows; at += y.rows) top = fmaxf(top, log_totals[at][head]);
        for (i64 at = row; at < parts.rows; at += y.rows) {
            float weight = expf(log_totals[at][head] - top);
            total += weight;
            sum += weight * parts[at][col];
        }
        y[row][col] = sum / total;
    }
}

// A block takes a tile of slots. `d_queries` comes holding the forward pass's output, of which
// each thread reads just the numbers that it later replaces. `means` gets each slot's dy . y.
SIZED_KERNEL(attention_query_gradient, Plan plan, In dy, In queries, In keys_values, In log_totals,
             Out means, Out d_queries) {
    Tiles<4>& shared = launch_memory<Tiles<4>>();
    Tile &q = shared.tiles[0], &k = shared.tiles[1], &v = shared.tiles[2], &d = shared.tiles[3];
    int first = blockIdx.x * TILE, nearest = plan.place(first), furthest = plan.last_place(first);
    plan.load_slots(q, queries, first);
    plan.load_slots(d, dy, first);
    Share sums[OWN] = {};
    float mean[OWN], log_total[OWN];
    UNROLLED(r, OWN) {
        int slot = first + own_row(r);
        const float *y = plan.of_slot(d_queries, slot), *d_own = plan.of_slot(dy, slot);
        float along = 0;
        UNROLLED(f, FOURS) UNROLLED(i, 4) {
            int at = own_column(f) * 4 + i;
            if (y && at < plan.size) along += y[at] * d_own[at];
        }
        mean[r] = lanes_sum<LANES>(along);
        log_total[r] = y ? log_totals[plan.row(slot)][plan.head(slot)] : 0;
        if (y && own_column(0) == 0) means[plan.row(slot)][plan.head(slot)] = mean[r];
    }

    for (int keys = 0; keys <= furthest; keys += TILE) {
        if ((int)plan.tile_ends[keys / TILE] <= nearest) continue;
        plan.load_keys(k, v, keys_values, keys);
        sync_block();
        Scores scores, d_scores;
        dot_rows(q, k, plan.size, scores);
        dot_rows(d, v, plan.size, d_scores);
        UNROLLED(r, OWN) UNROLLED(c, ACROSS) {
            bool seen = plan.sees(plan.place(first + own_row(r)), keys + own_column(c));
            float prob = seen ? expf(scores[r][c] * plan.scale - log_total[r]) : 0;
            d_scores[r][c] = prob * (d_scores[r][c] - mean[r]);
        }
        mix_rows(d_scores, shared.weights, k, sums);
    }

    UNROLLED(r, OWN) {
        float* head = plan.of_slot(d_queries, first + own_row(r));
        if (head) store_share(sums[r], plan.scale, plan.size, head);
    }
}

// A block takes a tile of keys, and walks the slots of their descendants. Every node attends here,
// so a place's first slot is its number times the group.
SIZED_KERNEL(attention_key_gradient, Plan plan, In dy, In queries, In keys_values, In log_totals,
             In means, Out d_keys_values) {
    Tiles<4>& shared = launch_memory<Tiles<4>>();
    Tile &q = shared.tiles[0], &k = shared.tiles[1], &v = shared.tiles[2], &d = shared.tiles[3];
    int keys = blockIdx.x * TILE, end = plan.tile_ends[blockIdx.x] * plan.group;
    plan.load_keys(k, v, keys_values, keys);
    Share d_keys[OWN] = {}, d_values[OWN] = {};

    for (int first = keys * plan.group; first < end; first += TILE) {
        plan.load_slots(q, queries, first);
        plan.load_slots(d, dy, first);
        sync_block();
        Scores probs, d_scores;
        dot_rows(k, q, plan.size, probs);
        dot_rows(v, d, plan.size, d_scores);
        UNROLLED(c, ACROSS) {
            int slot = first + own_column(c), place = plan.place(slot);
            float log_total = place < 0 ? 0 : log_totals[plan.row(slot)][plan.head(slot)];
            float mean = place < 0 ? 0 : means[plan.row(slot)][plan.head(slot)];
            UNROLLED(r, OWN) {
                bool seen = plan.sees(place, keys + own_row(r));
                probs[r][c] = seen ? expf(probs[r][c] * plan.scale - log_total) : 0;
                d_scores[r][c] = probs[r][c] * (d_scores[r][c] - mean);
            }
        }
        mix_rows(probs, shared.weights, d, d_values);
        mix_rows(d_scores, shared.weights, q, d_keys);
    }

    UNROLLED(r, OWN) {
        int key = keys + own_row(r);
        if (key >= plan.key_count) continue;
        store_share(d_keys[r], plan.scale, plan.size, plan.of_key(d_keys_values, key, 0));
        store_share(d_values[r], 1, plan.size, plan.of_key(d_keys_values, key, 1));
    }
}
