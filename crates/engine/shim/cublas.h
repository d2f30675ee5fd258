// The calls of cuBLAS that kr1 makes.
#pragma once

#include "primitives.h"
#include "stream.h"

namespace shim {

// The numbers of cublas_api.h and library_types.h.
enum { OP_N = 0, OP_T = 1, R_32F = 0, R_16BF = 14, COMPUTE_32F = 68, NO_REDUCED_PRECISION = 16 };
enum { EXECUTION_FAILED = 13 };

struct Handle {
    Stream* stream = nullptr;
    void* workspace = nullptr;
    int math_mode = 0;
};

// op(X), where X[i, j] lies at X[i + j * leading].
struct Operand {
    void* first;
    int type, op;
    long leading, rows, cols;

    bool is_valid() const {
        auto [height, width] = op == OP_N ? std::pair(rows, cols) : std::pair(cols, rows);
        return (op == OP_N || op == OP_T) && height > 0 && width > 0 && leading >= height &&
               is_on_device(first, ((width - 1) * leading + height) * (type == R_32F ? 4 : 2));
    }

    bool is_aligned() const {
        long size = type == R_32F ? 4 : 2, height = op == OP_N ? rows : cols;
        return (uintptr_t)first % 16 == 0 && leading * size % 16 == 0 && height * size % 16 == 0;
    }

    long at(long i, long j) const { return op == OP_N ? i + j * leading : j + i * leading; }

    float get(long i, long j) const {
        return type == R_32F ? ((float*)first)[at(i, j)] : half_of(((uint16_t*)first)[at(i, j)], 0);
    }

    void set(long i, long j, float value) const {
        if (type == R_32F) ((float*)first)[at(i, j)] = value;
        else ((uint16_t*)first)[at(i, j)] = to_bf16(value);
    }
};

// As cuBLAS's manual defines it: C = alpha op(A) op(B) + beta C. C is not read when beta is 0.
inline void multiply(float alpha, Operand a, Operand b, float beta, Operand c) {
    std::vector<float> columns(a.rows * a.cols);
    for (long l = 0; l < a.cols; l++)
        for (long i = 0; i < a.rows; i++) columns[i + l * a.rows] = a.get(i, l);
    for (long j = 0; j < c.cols; j++) {
        std::vector<float> sums(c.rows);
        for (long l = 0; l < a.cols; l++) {
            float factor = b.get(l, j);
            for (long i = 0; i < c.rows; i++) sums[i] += columns[i + l * a.rows] * factor;
        }
        for (long i = 0; i < c.rows; i++) c.set(i, j, alpha * sums[i] + (beta == 0 ? 0 : beta * c.get(i, j)));
    }
}

extern "C" {

int cublasCreate_v2(Handle** handle) { return enter(), *handle = new Handle, SUCCESS; }
int cublasDestroy_v2(Handle* handle) { return enter(), delete handle, SUCCESS; }
int cublasSetMathMode(Handle* handle, int mode) { return handle->math_mode = mode, SUCCESS; }

// The manual says that this puts the default workspace back.
int cublasSetStream_v2(Handle* handle, Stream* stream) {
    handle->stream = stream;
    return handle->workspace = nullptr, SUCCESS;
}

int cublasSetWorkspace_v2(Handle* handle, void* workspace, size_t bytes) {
    auto lock = enter();
    REQUIRE(is_on_device(workspace, bytes) && (uintptr_t)workspace % 256 == 0);
    return handle->workspace = workspace, SUCCESS;
}

int cublasGemmEx(Handle* handle, int op_a, int op_b, int m, int n, int k, const float* alpha, void* a, int a_type,
                 int lda, void* b, int b_type, int ldb, const float* beta, void* c, int c_type, int ldc,
                 int compute_type, int) {
    auto lock = enter();
    REQUIRE(handle->stream && handle->math_mode == NO_REDUCED_PRECISION && compute_type == COMPUTE_32F);
    REQUIRE(a_type == R_16BF && b_type == R_16BF && (c_type == R_32F || c_type == R_16BF));
    // With its default workspace, cuBLAS allocates.
    if (!handle->workspace && handle->stream->refuses()) return EXECUTION_FAILED;
    Operand left = {a, a_type, op_a, lda, m, k}, right = {b, b_type, op_b, ldb, k, n};
    Operand result = {c, c_type, OP_N, ldc, m, n};
    REQUIRE(left.is_valid() && right.is_valid() && result.is_valid());
    counts.unaligned_products += !(left.is_aligned() && right.is_aligned() && result.is_aligned());
    handle->stream->launch([=, alpha = *alpha, beta = *beta] { multiply(alpha, left, right, beta, result); });
    return SUCCESS;
}

}

}  // namespace shim
