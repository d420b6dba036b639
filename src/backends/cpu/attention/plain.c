// Idea:   one pass over the keys, in float64. The sums are kept relative to the largest score so
//         far, and shrink whenever a larger one comes.
// Split:  a group is one head of one row.
// Limits: none. A head of more than 512 values takes a pass for each 512.
#include <float.h>

#include "backends/cpu/attention/attention.h"

enum { PIECE = 512 };

static double score_of(const memory *keys, int64_t row, int64_t head, int64_t position) {
    const problem *problem = keys->problem;
    int64_t dim = problem->axes[ATTENTION_HEAD_DIM];
    double sum = 0;
    for (int64_t first = 0; first < dim; first += PIECE) {
        float spare[2][PIECE];
        int64_t count = min_i64(PIECE, dim - first);
        run query = memory_head(keys, ATTENTION_Q, row, head, first, count);
        const float *q = run_read(query, spare[0]);
        const float *key = memory_key(keys, position, first, count, spare[1]);
        for (int64_t i = 0; i < count; i++)
            sum += (double)q[i] * key[i];
    }
    double score = sum * attention_scale(problem), cap = problem->parameters[ATTENTION_SOFTCAP];
    return cap > 0 ? cap * tanh(score / cap) : score;
}

static void attend(const memory *keys, int64_t row, int64_t head, int64_t first, int64_t count) {
    double largest = -DBL_MAX, total = 0, sums[PIECE];
    float spare[PIECE];
    memset(sums, 0, (size_t)count * sizeof *sums);
    key_range seen = attention_keys(keys->problem, &keys->own, row);
    for (int64_t position = seen.begin; position < seen.end; position++) {
        if (mask_hides(keys, row, position))
            continue;
        double score = score_of(keys, row, head, position);
        double shrink = score > largest ? exp(largest - score) : 1;
        largest = fmax(largest, score);
        double weight = exp(score - largest);
        const float *value = memory_value(keys, position, first, count, spare);
        total = total * shrink + weight;
        for (int64_t i = 0; i < count; i++)
            sums[i] = sums[i] * shrink + weight * value[i];
    }
    total = softmax_close(keys, row, head, largest, total);
    for (int64_t i = 0; i < count; i++)
        spare[i] = total == 0 ? 0 : (float)(sums[i] / total);
    run_write(memory_head(keys, ATTENTION_OUT, row, head, first, count), spare);
}

void attention_plain(const host_task *task, int64_t begin, int64_t end) {
    const int64_t *axes = task->problem->axes;
    int64_t rows = axes[ATTENTION_ROWS], heads = axes[ATTENTION_HEADS];
    int64_t dim = axes[ATTENTION_VALUE_DIM];
    index_reader from = indices_in_memory(task->problem);
    for (int64_t group = begin; group < end; group++) {
        int64_t head = group % heads, row = group / heads % rows;
        int64_t sequence = attention_sequence_of_row(&from, group / heads / rows, row).index;
        memory keys = memory_of(task, sequence, head / heads_in_group(task->problem));
        for (int64_t first = 0; first < dim; first += PIECE)
            attend(&keys, row - keys.own.first, head, first, min_i64(PIECE, dim - first));
    }
}
