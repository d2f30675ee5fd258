// RMS norm, RoPE and the MLP's gate, each with its backward.

// A warp's share of a norm: `width` numbers, which are a whole row or one head of it.
struct Run {
    i64 index, row, start;
    int lane;
};

DEVICE Run own_run(In x, i64 width) {
    i64 index = (i64)blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP, per_row = x.cols / width;
    return {index, index / per_row, index % per_row * width, (int)(threadIdx.x % WARP)};
}

DEVICE float inverse_rms(const float* x, i64 width, int lane, float epsilon) {
    float squares = 0;
    for (i64 i = lane; i < width; i += WARP) squares += x[i] * x[i];
    return 1 / sqrtf(lanes_sum<WARP>(squares) / width + epsilon);
}

KERNEL(rms_norm, In x, In weight, float epsilon, Out y) {
    Run run = own_run(x, weight.cols);
    if (run.row >= x.rows) return;  // A whole warp leaves, and no barrier follows.
    const float* own = x[run.row] + run.start;
    float scale = inverse_rms(own, weight.cols, run.lane, epsilon);
    for (i64 i = run.lane; i < weight.cols; i += WARP) {
        y[run.row][run.start + i] = own[i] * scale * weight[0][i];
    }
}

// `terms`, unless it is empty, gets each run's part of the weight's gradient.
KERNEL(rms_norm_backward, In dy, In x, In weight, float epsilon, Out dx, Out terms) {
    i64 width = weight.cols;
    Run run = own_run(x, width);
    if (run.row >= x.rows) return;
    const float *own = x[run.row] + run.start, *d_own = dy[run.row] + run.start;
    float scale = inverse_rms(own, width, run.lane, epsilon), along_x = 0;
    for (i64 i = run.lane; i < width; i += WARP) along_x += d_own[i] * weight[0][i] * own[i];
    along_x = lanes_sum<WARP>(along_x) * scale * scale / width;
    for (i64 i = run.lane; i < width; i += WARP) {
        dx[run.row][run.start + i] += scale * (d_own[i] * weight[0][i] - own[i] * along_x);
        if (terms.rows > 0) terms[run.index][i] = d_own[i] * own[i] * scale;
    }
}

// The thread of a number in the first half of a head's rotated part also turns its partner in the second.
KERNEL(rope, In rotations, i64 head_size, float direction, Out x) {
    int size = head_size, half = rotations.cols / 2;
    EACH(x) {
        int pair = (int)col % size;
        if (pair >= half) continue;
        float cosine = rotations[row][pair], sine = rotations[row][half + pair] * direction;
        float a = x[row][col], b = x[row][col + half];
        x[row][col] = a * cosine - b * sine;
        x[row][col + half] = b * cosine + a * sine;
    }
}

// Both activations are x * sigmoid(u). For SiLU u = x; for GELU u = LINEAR x + CUBIC x^3.
constexpr float GELU_LINEAR = 1.595769f, GELU_CUBIC = 0.044715f * GELU_LINEAR;

DEVICE float openness(bool is_gelu, float x) {
    float u = is_gelu ? x * (GELU_LINEAR + GELU_CUBIC * x * x) : x;
    return 1 / (1 + expf(-u));
}

KERNEL(gate, i64 is_gelu, In gate_up, Out y) {
    EACH(y) {
        float x = gate_up[row][col];
        y[row][col] = x * openness(is_gelu, x) * gate_up[row][y.cols + col];
    }
}

KERNEL(gate_backward, i64 is_gelu, In dy, In gate_up, Out d_gate_up) {
    EACH(dy) {
        float x = gate_up[row][col], up = gate_up[row][dy.cols + col], open = openness(is_gelu, x);
        float inner_slope = is_gelu ? GELU_LINEAR + 3 * GELU_CUBIC * x * x : 1, d = dy[row][col];
        d_gate_up[row][col] = d * up * open * (1 + x * (1 - open) * inner_slope);
        d_gate_up[row][dy.cols + col] = d * x * open;
    }
}
