// Gathers rows of an FP8 table by int64 ids, as the other FP8 type, with their signs as int8 and
// their sums as doubles. A row whose mask is false becomes zeros.
//
//@ case      rows=37 vocab=100 dim=64
//@ in        table f8_e4m3[vocab, dim]
//@ in        ids i64[rows] index(vocab)
//@ in        mask bool[rows]
//@ out       wide f8_e5m2[rows, dim]
//@ out       signs i8[rows, dim]
//@ out       sums f64[rows]
//@ params    i32(dim)
//@ grid      rows
//@ block     1
//@ reference python gather_fp8.py:gather
#include <cuda_fp8.h>

__global__ void gather(const __nv_fp8_e4m3 *table, const long long *ids, const bool *mask,
                       __nv_fp8_e5m2 *wide, signed char *signs, double *sums, int dim) {
    const int row = blockIdx.x;
    double sum = 0;
    for (int i = 0; i < dim; i++) {
        float value = mask[row] ? float(table[ids[row] * dim + i]) : 0;
        wide[row * dim + i] = __nv_fp8_e5m2(value);
        signs[row * dim + i] = (value > 0) - (value < 0);
        sum += value;
    }
    sums[row] = sum;
}
