// Copies, conversions and sums of rows.

KERNEL(fill_zero, Out y) {
    EACH(y) y[row][col] = 0;
}

KERNEL(copy, In x, Out y) {
    EACH(y) y[row][col] = x[row][col];
}

KERNEL(to_bf16, In x, View<bf16> y) {
    EACH(y) y[row][col] = narrow(x[row][col]);
}

KERNEL(gather, In x, const u32* rows, Out y) {
    EACH(y) y[row][col] = x[rows[row]][col];
}

KERNEL(embed, View<const bf16> table, const u32* tokens, Out y) {
    EACH(y) y[row][col] = widen(table[tokens[row]][col]);
}

// Each row of the grid owns some rows of `y`, so that repeated indices meet in one thread.
KERNEL(scatter_add, In x, const u32* rows, Out y) {
    for (i64 from = 0; from < x.rows; from++) {
        if (rows[from] % gridDim.y != blockIdx.y) continue;
        EACH_COLUMN(x.cols) y[rows[from]][col] += x[from][col];
    }
}

KERNEL(add, In x, Out y) {
    EACH(y) y[row][col] += x[row][col];
}

KERNEL(scale, float factor, Out y) {
    EACH(y) y[row][col] *= factor;
}

// Adds row `i` of `x` to row `i % y.rows` of `y`.
KERNEL(fold_rows, In x, Out y) {
    EACH(y) {
        float sum = 0;
        for (i64 from = row; from < x.rows; from += y.rows) sum += x[from][col];
        y[row][col] += sum;
    }
}
