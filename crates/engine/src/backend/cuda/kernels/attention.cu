// Attention over a tree, a tile at a time, so that no matrix of scores is ever stored. While a warp
// multiplies one tile, the next is on its way.

template <int ROWS> DEVICE void start_slots(TileRow (&tile)[ROWS], const Plan& plan, View x, int first) {
    start_tile(tile, plan.size, [&](int row) { return plan.of_slot(x, first + row); });
}

template <int ROWS> DEVICE void start_keys(TileRow (&tile)[ROWS], const Plan& plan, View keys_values, int first) {
    start_tile(tile, plan.size, [&](int row) { return plan.of_key(keys_values, first + row, 0); });
}

template <int ROWS> DEVICE void start_values(TileRow (&tile)[ROWS], const Plan& plan, View keys_values, int first) {
    start_tile(tile, plan.size, [&](int row) { return plan.of_key(keys_values, first + row, 1); });
}

// The scores of the warp's slots, which are minus infinity for keys that a slot does not see.
DEVICE void score_keys(const Plan& plan, const Spot (&spots)[2], KeyTile tile, const TileRow* queries,
                       const TileRow* keys, Scores& scores) {
    dot_rows(queries, keys, scores);
    UNROLLED(n, STEP / 8) UNROLLED(i, 4) scores[n][i] *= plan.scale * LOG2_E;
    if (tile.is_seen_by_all) return;
    UNROLLED(n, STEP / 8) UNROLLED(r, 2) UNROLLED(c, 2) {
        if (!plan.sees(spots[r], tile.first + own_column(n, c))) scores[n][2 * r + c] = __uint_as_float(0xff800000);
    }
}

struct ForwardTiles {
    TileRow queries[OWN], keys[STEP], values[STEP];
};

// A block takes a tile of slots. While decoding there are too few to fill a GPU, so blockIdx.z
// takes a part of the keys and writes rows of its own in `y` and `log_totals`, for attention_merge.
SIZED_KERNEL(attention, Plan plan, View queries, View keys_values, View y, View log_totals) {
    ForwardTiles& tiles = launch_memory<ForwardTiles>();
    int first = blockIdx.x * OWN;
    bool warp_has_slots = first + 16 * warp() < plan.slots();
    Spot spots[2] = {plan.spot(first + own_row(0)), plan.spot(first + own_row(1))};
    float sums[HEAD / 8][4] = {}, top[2] = {LOWEST, LOWEST}, total[2] = {};
    Scores scores;

    u32 turn = plan.key_tile_starts[blockIdx.x] + blockIdx.z, end = plan.key_tile_starts[blockIdx.x + 1];
    if (turn < end) {
        start_slots(tiles.queries, plan, queries, first);
        start_keys(tiles.keys, plan, keys_values, plan.key_tiles[turn].first);
    }
    for (; turn < end; turn += gridDim.z) {
        KeyTile tile = plan.key_tiles[turn];
        finish_tiles();
        start_values(tiles.values, plan, keys_values, tile.first);
        if (warp_has_slots) score_keys(plan, spots, tile, tiles.queries, tiles.keys, scores);
        finish_tiles();
        if (turn + gridDim.z < end) start_keys(tiles.keys, plan, keys_values, plan.key_tiles[turn + gridDim.z].first);
        if (!warp_has_slots) continue;
        UNROLLED(r, 2) {
            float highest = top[r];
            UNROLLED(n, STEP / 8) UNROLLED(c, 2) highest = fmaxf(highest, scores[n][2 * r + c]);
            highest = lanes_max<4>(highest);
            float fade = fast_exp2(top[r] - highest);
            top[r] = highest;
            total[r] *= fade;
            UNROLLED(n, HEAD / 8) UNROLLED(c, 2) sums[n][2 * r + c] *= fade;
            UNROLLED(n, STEP / 8) UNROLLED(c, 2) {
                scores[n][2 * r + c] = fast_exp2(scores[n][2 * r + c] - highest);
                total[r] += scores[n][2 * r + c];
            }
        }
        mix_rows(scores, tiles.values, 0, sums);
    }

    UNROLLED(r, 2) {
        float whole = lanes_sum<4>(total[r]);
        int slot = first + own_row(r);
        if (slot >= plan.slots()) continue;
        i64 row = (i64)blockIdx.z * plan.query_count + plan.row(slot);
        bool saw_none = whole == 0;
        store_row(sums, r, saw_none ? 0 : 1 / whole, plan.head_of(y, slot), row);
        if (lane() % 4 == 0) log_totals[row][plan.head(slot)] = saw_none ? LOWEST : top[r] + log2f(whole);
    }
}

// Four lanes work out one slot's note together, and the whole warp must call this.
DEVICE SlotNote note_slot(const Plan& plan, int slot, View dy, View y, View log_totals) {
    float along = 0, log_total = 0;
    if (slot < plan.slots()) {
        i64 row = plan.row(slot);
        log_total = log_totals[row][plan.head(slot)];
        for (int col = lane() % 4 * 8; col < plan.size; col += 32) {
            Eight d = plan.head_of(dy, slot).load(row, col), values = plan.head_of(y, slot).load(row, col);
            UNROLLED(i, 8) along += d.at[i] * values.at[i];
        }
    }
    return {plan.spot(slot), log_total, lanes_sum<4>(along)};
}

struct QueryGradientTiles {
    TileRow queries[OWN], dy[OWN], keys[STEP], values[STEP];
};

// A block takes a tile of slots. `notes` gets a row of whole tiles for each key-value head.
SIZED_KERNEL(attention_query_gradient, Plan plan, View dy, View y, View log_totals, View queries,
             View keys_values, SlotNote* notes, View d_queries) {
    QueryGradientTiles& tiles = launch_memory<QueryGradientTiles>();
    int first = blockIdx.x * OWN;
    u32 turn = plan.key_tile_starts[blockIdx.x], end = plan.key_tile_starts[blockIdx.x + 1];
    start_slots(tiles.queries, plan, queries, first);
    start_slots(tiles.dy, plan, dy, first);
    start_values(tiles.values, plan, keys_values, plan.key_tiles[turn].first);
    SlotNote own[2];
    UNROLLED(r, 2) {
        own[r] = note_slot(plan, first + own_row(r), dy, y, log_totals);
        if (lane() % 4 == 0) notes[(i64)blockIdx.y * gridDim.x * OWN + first + own_row(r)] = own[r];
    }
    Spot spots[2] = {own[0].spot, own[1].spot};
    float sums[HEAD / 8][4] = {};

    for (; turn < end; turn++) {
        KeyTile tile = plan.key_tiles[turn];
        Scores scores, d_scores;
        finish_tiles();
        start_keys(tiles.keys, plan, keys_values, tile.first);
        dot_rows(tiles.dy, tiles.values, d_scores);
        finish_tiles();
        if (turn + 1 < end) start_values(tiles.values, plan, keys_values, plan.key_tiles[turn + 1].first);
        score_keys(plan, spots, tile, tiles.queries, tiles.keys, scores);
        UNROLLED(n, STEP / 8) UNROLLED(i, 4) {
            d_scores[n][i] = fast_exp2(scores[n][i] - own[i / 2].log_total) * (d_scores[n][i] - own[i / 2].mean);
        }
        mix_rows(d_scores, tiles.keys, 0, sums);
    }

    UNROLLED(r, 2) {
        int slot = first + own_row(r);
        if (slot < plan.slots()) store_row(sums, r, plan.scale, plan.head_of(d_queries, slot), plan.row(slot));
    }
}

struct KeyGradientTiles {
    TileRow keys[OWN], values[OWN], queries[STEP], dy[STEP];
};

// The sums of a wider head would not fit in registers, so blockIdx.z takes so many of its columns.
constexpr int SUMMED = HEAD > 128 ? 128 : HEAD;

// A block takes a KeyPart, and writes OWN rows of `parts` for attention_key_sum.
SIZED_KERNEL(attention_key_gradient, Plan plan, View dy, View queries, View keys_values, const SlotNote* notes,
             View parts) {
    KeyGradientTiles& tiles = launch_memory<KeyGradientTiles>();
    KeyPart part = plan.key_parts[blockIdx.x];
    int first_column = blockIdx.z * SUMMED;
    notes += (i64)blockIdx.y * ((plan.slots() + OWN - 1) / OWN * OWN);
    start_keys(tiles.keys, plan, keys_values, part.first_key);
    start_values(tiles.values, plan, keys_values, part.first_key);
    start_slots(tiles.dy, plan, dy, part.first_slot);
    float d_keys[SUMMED / 8][4] = {}, d_values[SUMMED / 8][4] = {};

    for (u32 first = part.first_slot; first < part.end_slot; first += STEP) {
        Scores probs, d_scores;
        finish_tiles();
        start_slots(tiles.queries, plan, queries, first);
        dot_rows(tiles.values, tiles.dy, d_scores);
        finish_tiles();
        dot_rows(tiles.keys, tiles.queries, probs);
        UNROLLED(n, STEP / 8) UNROLLED(c, 2) {
            SlotNote note = notes[first + own_column(n, c)];
            UNROLLED(r, 2) {
                float &prob = probs[n][2 * r + c], &d_score = d_scores[n][2 * r + c];
                bool is_seen = plan.sees(note.spot, part.first_key + own_row(r));
                prob = is_seen ? fast_exp2(prob * (plan.scale * LOG2_E) - note.log_total) : 0;
                d_score = prob * (d_score - note.mean);
            }
        }
        mix_rows(probs, tiles.dy, first_column, d_values);
        sync_block();
        if (first + STEP < part.end_slot) start_slots(tiles.dy, plan, dy, first + STEP);
        mix_rows(d_scores, tiles.queries, first_column, d_keys);
    }

    i64 start = blockIdx.y * plan.size + first_column, count = plan.size - first_column;
    UNROLLED(r, 2) {
        i64 row = (i64)blockIdx.x * OWN + own_row(r);
        store_row(d_keys, r, plan.scale, parts.columns(start, count), row);
        store_row(d_values, r, 1, parts.columns(parts.cols / 2 + start, count), row);
    }
}
