// Copies and sums of rows. Each converts between f32 and bf16 as its views need.

KERNEL(fill_zero, View y) {
    EACH_EIGHT(y) y.store(row, col, {});
}

KERNEL(copy, View x, View y) {
    EACH_EIGHT(y) y.store(row, col, x.load(row, col));
}

KERNEL(gather, View x, const u32* rows, View y) {
    EACH_EIGHT(y) y.store(row, col, x.load(rows[row], col));
}

// Each row of the grid owns some rows of `y`, so that repeated indices meet in one thread.
KERNEL(scatter_add, View x, const u32* rows, View y) {
    for (i64 from = 0; from < x.rows; from++) {
        if (rows[from] % gridDim.y != blockIdx.y) continue;
        EACH_COLUMN(x.cols, 8) y.add(rows[from], col, x.load(from, col));
    }
}

DEVICE Eight times(float factor, Eight values) {
    UNROLLED(i, 8) values.at[i] *= factor;
    return values;
}

KERNEL(add_scaled, float factor, View x, View y) {
    EACH_EIGHT(y) y.add(row, col, times(factor, x.load(row, col)));
}

KERNEL(scale, float factor, View y) {
    EACH_EIGHT(y) y.store(row, col, times(factor, y.load(row, col)));
}

// Adds row `i` of `x` to row `i % y.rows` of `y`.
KERNEL(fold_rows, View x, View y) {
    EACH(y) {
        float sum = y.get(row, col);
        for (i64 from = row; from < x.rows; from += y.rows) sum += x.get(from, col);
        y.set(row, col, sum);
    }
}
