// The operations that the lanes of a SIMD-group do together.
#include <math.h>
#include <string.h>

#include "simulator/core/worker.h"

// What a lane gets from one that is not active: a NaN, in any floating type.
#define POISON UINT64_MAX

static float float_of(uint64_t bits) {
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    return value;
}

static uint64_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint64_t combine(int operation, uint64_t a, uint64_t b) {
    bool is_float = (operation & MSL_NUMBER_MASK) == MSL_FLOAT;
    bool is_less = (int64_t)a < (int64_t)b; // integers have 32 bits at most, and were extended
    switch (operation & MSL_OPERATION_MASK) {
    case MSL_SUM: return is_float ? bits_of(float_of(a) + float_of(b)) : a + b;
    case MSL_PRODUCT: return is_float ? bits_of(float_of(a) * float_of(b)) : a * b;
    case MSL_MIN: return is_float ? bits_of(fminf(float_of(a), float_of(b))) : is_less ? a : b;
    case MSL_MAX: return is_float ? bits_of(fmaxf(float_of(a), float_of(b))) : is_less ? b : a;
    case MSL_AND: return a & b;
    case MSL_OR: return a | b;
    default: return a ^ b;
    }
}

// A tree of neighbours. Metal does not say what its order is.
static void reduce(uint64_t *values, int width, uint32_t lanes, int operation) {
    uint64_t partial[MSL_SIMD_WIDTH];
    memcpy(partial, values, (size_t)width * sizeof *values);
    uint32_t held = lanes;
    for (int step = 1; step < width; step *= 2)
        for (int i = 0; i < width; i += 2 * step)
            if (held >> (i + step) & 1) {
                partial[i] = held >> i & 1 ? combine(operation, partial[i], partial[i + step])
                                           : partial[i + step];
                held |= 1U << i;
            }
    for (int i = 0; i < width; i++)
        if (lanes >> i & 1)
            values[i] = partial[0];
}

static void scan(uint64_t *values, int width, uint32_t lanes, int operation) {
    uint64_t total = (operation & MSL_OPERATION_MASK) == MSL_PRODUCT;
    if ((operation & MSL_NUMBER_MASK) == MSL_FLOAT)
        total = bits_of((float)total);
    for (int i = 0; i < width; i++)
        if (lanes >> i & 1) {
            uint64_t before = total;
            total = combine(operation, total, values[i]);
            values[i] = (operation & MSL_PREFIX_MASK) == MSL_INCLUSIVE ? total : before;
        }
}

static void shuffle(simdgroup *group, uint32_t lanes) {
    uint64_t given[MSL_SIMD_WIDTH];
    memcpy(given, group->values, sizeof given);
    for (uint32_t rest = lanes; rest; rest &= rest - 1) {
        int lane = __builtin_ctz(rest);
        uint32_t source = group->sources[lane];
        group->values[lane] =
            source < MSL_SIMD_WIDTH && (lanes >> source & 1) ? given[source] : POISON;
    }
}

static void ballot(simdgroup *group, uint32_t lanes) {
    uint64_t votes = 0;
    for (int i = 0; i < MSL_SIMD_WIDTH; i++)
        votes |= (group->values[i] & lanes >> i & 1) << i;
    for (uint32_t rest = lanes; rest; rest &= rest - 1)
        group->values[__builtin_ctz(rest)] = votes;
}

static void multiply(simdgroup *group) {
    for (int row = 0; row < 8; row++) {
        float sums[8];
        memcpy(sums, group->c[row], sizeof sums);
        for (int k = 0; k < 8; k++)
            for (int column = 0; column < 8; column++)
                sums[column] += group->a[row][k] * group->b[k][column];
        memcpy(group->c[row], sums, sizeof sums);
    }
}

void lanes_operate(simdgroup *group, uint32_t lanes, int operation) {
    int kind = operation & MSL_OPERATION_MASK,
        width = operation & MSL_IN_QUADS ? 4 : MSL_SIMD_WIDTH;
    if (operation == LANES_MULTIPLY)
        multiply(group);
    else if (kind == MSL_SHUFFLE)
        shuffle(group, lanes);
    else if (kind == MSL_BALLOT)
        ballot(group, lanes);
    else if (kind != MSL_MEET)
        for (int first = 0; first < MSL_SIMD_WIDTH; first += width)
            (operation & MSL_PREFIX_MASK ? scan : reduce)(group->values + first, width,
                                                          lanes >> first, operation);
}
