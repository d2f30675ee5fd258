// RMS norm, RoPE and the MLP's gate, each with its backward.

// A run at least this wide gets a whole block, since decoding has too few rows to fill a GPU with warps.
constexpr int WIDE_RUN = 1024;

// A warp's or a block's share of a view: `width` numbers, which are a whole row or one head of it.
struct Run {
    int threads;
    i64 index, row, start, width;

    DEVICE Run(View x, i64 width) : threads(width >= WIDE_RUN ? THREADS : WARP), width(width) {
        i64 per_row = x.cols / width;
        index = ((i64)blockIdx.x * THREADS + threadIdx.x) / threads;
        row = index / per_row;
        start = index % per_row * width;
    }

    DEVICE View of(View x) const { return x.columns(start, width); }

    DEVICE float sum(float value) const {
        return threads == WARP ? lanes_sum<WARP>(value) : block_reduce(value, [](float a, float b) { return a + b; });
    }
};

#define EACH_EIGHT_OF_RUN(run) for (i64 col = threadIdx.x % (run).threads * 8; col < (run).width; col += 8 * (run).threads)

DEVICE float inverse_rms(Run run, View x, float epsilon) {
    float squares = 0;
    EACH_EIGHT_OF_RUN(run) {
        Eight values = run.of(x).load(run.row, col);
        UNROLLED(i, 8) squares += values.at[i] * values.at[i];
    }
    return 1 / sqrtf(run.sum(squares) / run.width + epsilon);
}

KERNEL(rms_norm, View x, View weight, float epsilon, i64 adds, View y) {
    Run run(x, weight.cols);
    if (run.row >= x.rows) return;  // Only where each warp is on its own.
    float scale = inverse_rms(run, x, epsilon);
    EACH_EIGHT_OF_RUN(run) {
        Eight values = run.of(x).load(run.row, col), weights = weight.load(0, col);
        UNROLLED(i, 8) values.at[i] *= scale * weights.at[i];
        if (adds) run.of(y).add(run.row, col, values);
        else run.of(y).store(run.row, col, values);
    }
}

// `terms`, unless it is empty, gets each run's part of the weight's gradient.
KERNEL(rms_norm_backward, View dy, View x, View weight, float epsilon, View dx, View terms) {
    Run run(x, weight.cols);
    if (run.row >= x.rows) return;
    float scale = inverse_rms(run, x, epsilon), along_x = 0;
    EACH_EIGHT_OF_RUN(run) {
        Eight values = run.of(x).load(run.row, col), d = run.of(dy).load(run.row, col), weights = weight.load(0, col);
        UNROLLED(i, 8) along_x += d.at[i] * weights.at[i] * values.at[i];
    }
    along_x = run.sum(along_x) * scale * scale / run.width;
    EACH_EIGHT_OF_RUN(run) {
        Eight values = run.of(x).load(run.row, col), d = run.of(dy).load(run.row, col), weights = weight.load(0, col);
        Eight of_x, of_weight;
        UNROLLED(i, 8) {
            of_x.at[i] = scale * (d.at[i] * weights.at[i] - values.at[i] * along_x);
            of_weight.at[i] = d.at[i] * values.at[i] * scale;
        }
        run.of(dx).add(run.row, col, of_x);
        if (terms.rows > 0) terms.store(run.index, col, of_weight);
    }
}

// The thread of a number in the first half of a head's rotated part also turns its partner in the second.
KERNEL(rope, View rotations, i64 head_size, float direction, View x) {
    int size = head_size, half = rotations.cols / 2;
    EACH(x) {
        int pair = (int)col % size;
        if (pair >= half) continue;
        float cosine = rotations.get(row, pair), sine = rotations.get(row, half + pair) * direction;
        float a = x.get(row, col), b = x.get(row, col + half);
        x.set(row, col, a * cosine - b * sine);
        x.set(row, col + half, b * cosine + a * sine);
    }
}

// A warp takes one head of `qkv` through its norm and RoPE, to `queries` or into the cache. Norms and
// rotations that the model lacks have no columns. `step` moves on the rows of a burst.
KERNEL(split_heads, View qkv, i64 head_size, View query_norm, View key_norm, float epsilon, View rotations,
       const u32* step, View queries, View keys_values) {
    Run run(qkv, head_size);
    if (run.row >= qkv.rows) return;
    bool is_query = run.start < queries.cols, is_value = run.start >= queries.cols + keys_values.cols / 2;
    View norm = is_query ? query_norm : key_norm;
    bool has_norm = norm.cols > 0 && !is_value;
    // The run that the norm spans: this head, or all heads of the queries or of the keys.
    Run spanned = run;
    if (has_norm && norm.cols > head_size) spanned.start = is_query ? 0 : queries.cols, spanned.width = norm.cols;
    float scale = has_norm ? inverse_rms(spanned, qkv, epsilon) : 1;
    auto normed = [&](int col) {
        return run.of(qkv).get(run.row, col) * (has_norm ? scale * norm.get(0, run.start - spanned.start + col) : 1);
    };
    i64 node = *step * qkv.rows + run.row;
    int half = is_value ? 0 : rotations.cols / 2;
    for (int col = lane(); col < head_size; col += WARP) {
        float value = normed(col);
        if (col < 2 * half) {
            int pair = col < half ? col : col - half;
            float partner = col < half ? -normed(col + half) : normed(col - half);
            value = value * rotations.get(node, pair) + partner * rotations.get(node, half + pair);
        }
        if (is_query) queries.set(run.row, run.start + col, value);
        else keys_values.set(node, run.start - queries.cols + col, value);
    }
}

// Both activations are x * sigmoid(u). For SiLU u = x; for GELU u = LINEAR x + CUBIC x^3.
constexpr float GELU_LINEAR = 1.595769f, GELU_CUBIC = 0.044715f * GELU_LINEAR;

DEVICE float openness(bool is_gelu, float x) {
    float u = is_gelu ? x * (GELU_LINEAR + GELU_CUBIC * x * x) : x;
    return 1 / (1 + expf(-u));
}

KERNEL(gate, i64 is_gelu, View gates, View ups, View y) {
    EACH_EIGHT(y) {
        Eight x = gates.load(row, col), values = ups.load(row, col);
        UNROLLED(i, 8) values.at[i] *= x.at[i] * openness(is_gelu, x.at[i]);
        y.store(row, col, values);
    }
}

KERNEL(gate_backward, i64 is_gelu, View dy, View gates, View ups, View d_gates, View d_ups) {
    EACH_EIGHT(dy) {
        Eight gate = gates.load(row, col), up = ups.load(row, col), d = dy.load(row, col), of_gate, of_up;
        UNROLLED(i, 8) {
            float x = gate.at[i], open = openness(is_gelu, x);
            float inner_slope = is_gelu ? GELU_LINEAR + 3 * GELU_CUBIC * x * x : 1;
            of_gate.at[i] = d.at[i] * up.at[i] * open * (1 + x * (1 - open) * inner_slope);
            of_up.at[i] = d.at[i] * x * open;
        }
        d_gates.store(row, col, of_gate);
        d_ups.store(row, col, of_up);
    }
}
