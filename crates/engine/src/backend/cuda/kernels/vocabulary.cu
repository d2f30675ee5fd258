// Log-probabilities, their gradient, and sampling. A block works on one row of f32 logits.

#define EACH_TOKEN(count) _Pragma("unroll 4") for (int token = threadIdx.x; token < (count); token += blockDim.x)

// Orders tokens by logit, and equal logits by lowest id, so that no two tokens tie.
DEVICE u64 standing(float logit, int token) {
    u32 bits = __float_as_uint(logit == 0 ? 0.0f : logit);
    return (u64)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~(u32)token;
}

struct Softmax {
    const float* logits;
    int count;
    float temperature, top;
    u64 best;
    double total;

    // Ends in a barrier, after which the row may be overwritten.
    DEVICE Softmax(const float* logits, int count, float temperature)
        : logits(logits), count(count), temperature(temperature) {
        u64 own_best = 0;
        EACH_TOKEN(count) own_best = own_best > rank(token) ? own_best : rank(token);
        best = block_max(own_best);
        top = logits[likeliest()];
        double own_total = 0;
        EACH_TOKEN(count) own_total += weight(token);
        total = block_sum(own_total);
    }

    DEVICE u64 rank(int token) const { return standing(logits[token], token); }
    DEVICE int likeliest() const { return ~(u32)best; }
    DEVICE float weight(int token) const { return expf((logits[token] - top) / temperature); }
    DEVICE float log_prob(int token) const { return (logits[token] - top) / temperature - log(total); }

    // The highest standing from `low` up at which the tokens from there up measure `goal`.
    // Each turn at least halves the range, and moves its end onto a real token.
    template <class Measure> DEVICE u64 cut(u64 low, double goal, Measure measure) const {
        for (u64 high = best; low < high;) {
            u64 middle = high - (high - low) / 2, above = high, below = low;
            double sum = 0;
            EACH_TOKEN(count) {
                u64 own = rank(token);
                if (own >= middle) sum += measure(token);
                if (own >= middle && own < above) above = own;
                if (own < middle && own > below) below = own;
            }
            if (block_sum(sum) >= goal) low = ~block_max(~above);
            else high = block_max(below);
        }
        return low;
    }
};

// The labels of row `i` are those from `starts[i]` to `starts[i + 1]`.
WIDE_KERNEL(log_probs, View logits, float temperature, const u32* starts, const u32* tokens, float* found) {
    Softmax softmax(logits[blockIdx.x], logits.cols, temperature);
    for (u32 at = starts[blockIdx.x] + threadIdx.x; at < starts[blockIdx.x + 1]; at += blockDim.x) {
        found[at] = softmax.log_prob(tokens[at]);
    }
}

WIDE_KERNEL(log_probs_backward, View logits, float temperature, const u32* starts, const u32* tokens,
            const float* gradients) {
    float* row = logits[blockIdx.x];
    Softmax softmax(row, logits.cols, temperature);
    u32 first = starts[blockIdx.x], end = starts[blockIdx.x + 1];
    float sum = 0;
    for (u32 at = first; at < end; at++) sum += gradients[at];
    float scale = -sum / (temperature * softmax.total);
    EACH_TOKEN(logits.cols) row[token] = softmax.weight(token) * scale;
    // Each token stays with the thread that just wrote it.
    for (u32 at = first; at < end; at++) {
        if (tokens[at] % blockDim.x == threadIdx.x) row[tokens[at]] += gradients[at] / temperature;
    }
}

// Greedy sampling is a `top_k` of 1.
struct Draw {
    double uniform;
    u32 row, top_k;
    float temperature, top_p;
};

struct Drawn {
    u32 token;
    float log_prob;
};

// The item on which `point` falls when the weights are laid end to end, leaving in `point` how far
// into it. One that rounding put past the end falls on the last item with any weight.
DEVICE int locate(const double* weights, int count, double& point) {
    int found = 0;
    double left = point;
    for (int item = 0; item < count && left >= 0; item++) {
        if (weights[item] > 0) found = item, point = left, left -= weights[item];
    }
    return found;
}

// A block per draw. In a burst, `step` chooses among the draws, and `tokens` feeds the next step.
WIDE_KERNEL(sample, View logits, const Draw* draws, const u32* step, Drawn* drawn, u32* tokens) {
    i64 index = (i64)*step * gridDim.x + blockIdx.x;
    Draw draw = draws[index];
    int count = logits.cols;
    Softmax softmax(logits[draw.row], count, draw.temperature);
    u64 least = draw.top_k == 1 ? softmax.best : 0;
    auto kept = [&](int token) { return softmax.rank(token) >= least ? softmax.weight(token) : 0.0f; };
    if ((int)draw.top_k < count) least = softmax.cut(least, draw.top_k, [](int) { return 1.0f; });
    if (draw.top_p < 1) {
        double own = 0;
        EACH_TOKEN(count) own += kept(token);
        least = softmax.cut(least, draw.top_p * block_sum(own), kept);
    }

    // Each warp weighs a stretch of ids, and the search goes on in the stretch that holds the point.
    __shared__ double stretches[MAX_THREADS / WARP];
    int warps = blockDim.x / WARP, first = 0, end = count;
    double point = 0;
    while (end - first > 1) {
        int length = (end - first + warps - 1) / warps;
        auto start_of = [&](int stretch) { return first + stretch * length < end ? first + stretch * length : end; };
        double own = 0;
        for (int token = start_of(warp()) + lane(); token < start_of(warp() + 1); token += WARP) own += kept(token);
        own = lanes_reduce<WARP>(own, [](double a, double b) { return a + b; });
        if (lane() == 0) stretches[warp()] = own;
        sync_block();
        if (end - first == count) {
            for (int stretch = 0; stretch < warps; stretch++) point += draw.uniform * stretches[stretch];
        }
        int stretch = locate(stretches, warps, point), start = start_of(stretch);
        end = start_of(stretch + 1);
        first = start;
        sync_block();
    }
    if (threadIdx.x != 0) return;
    drawn[index] = {(u32)first, softmax.log_prob(first)};
    if (tokens) tokens[blockIdx.x] = first;
}

// One thread. After a burst's last step, the counter is 0 again.
KERNEL(next_step, u32* step, i64 steps) {
    if (threadIdx.x == 0) *step = (*step + 1) % steps;
}
