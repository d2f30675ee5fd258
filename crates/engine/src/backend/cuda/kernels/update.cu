// The optimizer's kernels, over all trainable numbers at once.

// A sum per block, which the host adds up in order.
KERNEL(sum_of_squares, View x, double* sums) {
    double own = 0;
    EACH_COLUMN(x.cols, 1) own += (double)x[0][col] * x[0][col];
    double sum = block_sum(own);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

struct AdamWStep {
    float gradient_scale, mean_rate, square_rate, step_size, deviation_scale, epsilon, decay;
};

KERNEL(adamw, AdamWStep step, View gradients, float* means, float* squares, float* master) {
    EACH_COLUMN(gradients.cols, 1) {
        float gradient = gradients[0][col] * step.gradient_scale;
        float mean = means[col] += step.mean_rate * (gradient - means[col]);
        float square = squares[col] += step.square_rate * (gradient * gradient - squares[col]);
        float deviation = sqrtf(square) * step.deviation_scale + step.epsilon;
        master[col] -= master[col] * step.decay + step.step_size * mean / deviation;
    }
}
