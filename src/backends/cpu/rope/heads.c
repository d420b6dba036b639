// rope and rope_store.
//
// Idea:   a head is read once, goes through its norm and its rotation on the stack, in loops that
//         the compiler vectorises, and is written once. A row's angles serve q and the keys alike.
// Split:  a group is one row of one sequence.
// Limits: heads have at most 512 values.
#include "backends/cpu/kv_store/kv_store.h"
#include "backends/cpu/levels.h"
#include "backends/cpu/rope/rope.h"
#include "backends/cpu/squares.h"
#include "ops/rope_store.h"

SPECIALISED void rotate_pairs(const rotation *angles, int step, float *restrict real,
                              float *restrict imaginary) {
    for (int64_t i = 0; i < angles->count; i++) {
        float along = real[step * i], across = imaginary[step * i];
        real[step * i] = along * angles->cosines[i] - across * angles->sines[i];
        imaginary[step * i] = along * angles->sines[i] + across * angles->cosines[i];
    }
}

static void rotate(const rotation *angles, const problem *rope, float *head) {
    if (rope->parameters[ROPE_INTERLEAVED] != 0)
        rotate_pairs(angles, 2, head, head + 1);
    else
        rotate_pairs(angles, 1, head, head + angles->count);
}

void rope_heads(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    int64_t rows = problem->axes[ROPE_ROWS], dim = problem->axes[ROPE_HEAD_DIM];
    rotation angles;
    rotation_start(&angles, problem, 0);
    for (int64_t group = begin; group < end; group++) {
        int64_t batch = group / rows, row = group % rows;
        rotation_turn(&angles, task, batch, row);
        for (int64_t head = 0; head < problem->axes[ROPE_HEADS]; head++) {
            float values[WHOLE_HEAD];
            run_decode(run_in_head(&problem->views[ROPE_X], batch, row, head, 0, dim), values);
            rotate(&angles, problem, values);
            run_write(run_in_head(&problem->views[ROPE_OUT], batch, row, head, 0, dim), values);
        }
    }
}

// ---- rope_store ----

// One of the three ways from an input to an output.
typedef struct route {
    const view *from, *to;
    const float *norm_weight; // NULL for no norm
    bool rotates, is_cache;
} route;

static const float *read_weight(const view *weight, float *spare) {
    return weight->rank ? run_read(run_in_vector(weight, 0, weight->shape[0]), spare) : NULL;
}

static void transform(const route *way, const problem *rope, const rotation *angles, float eps,
                      float *restrict head) {
    int64_t dim = way->from->shape[3];
    if (way->norm_weight) {
        float scale = 1 / sqrtf(sum_of_squares(head, dim) / (float)dim + eps);
        for (int64_t i = 0; i < dim; i++)
            head[i] = head[i] * scale * way->norm_weight[i];
    }
    if (way->rotates)
        rotate(angles, rope, head);
}

static void rope_store(const host_task *task, int64_t begin, int64_t end, run_writer *write) {
    const problem *whole = task->problem, rope = rope_store_rotation(whole);
    const view *views = whole->views;
    int64_t rows = whole->axes[STORE_ROWS];
    float spare[3][WHOLE_HEAD], head[WHOLE_HEAD], eps = (float)whole->parameters[STORE_NORM_EPS];
    const route routes[] = {
        {&views[STORE_Q], &views[STORE_OUT], read_weight(&views[STORE_Q_NORM], spare[0]), true},
        {&views[STORE_KEYS], &views[STORE_KEY_CACHE], read_weight(&views[STORE_KEY_NORM], spare[1]),
         true, true},
        {&views[STORE_VALUES], &views[STORE_VALUE_CACHE],
         read_weight(&views[STORE_VALUE_NORM], spare[2]), .is_cache = true},
    };
    rotation angles;
    rotation_start(&angles, &rope, 0);
    for (int64_t group = begin; group < end; group++) {
        int64_t batch = group / rows, row = group % rows;
        store_place place = find_store_place(task, batch, row);
        rotation_turn(&angles, &(host_task){&rope, .clamped = task->clamped}, batch, row);
        for (const route *way = routes; way < routes + COUNT_OF(routes); way++) {
            int64_t dim = way->from->shape[3];
            cache_slot at = way->is_cache ? place.at : (cache_slot){batch, row};
            for (int64_t i = 0; i < way->from->shape[2] && (place.is_kept || !way->is_cache); i++) {
                run_decode(run_in_head(way->from, batch, row, i, 0, dim), head);
                transform(way, &rope, &angles, eps, head);
                if (way->is_cache)
                    fit_to_cache(task, (int)(way->to - views), head, dim);
                write(run_in_head(way->to, at.page, at.slot, i, 0, dim), head);
            }
        }
    }
}

void rope_store_heads(const host_task *task, int64_t begin, int64_t end) {
    rope_store(task, begin, end, run_write);
}

#ifdef SIMD_NAME
void rope_store_heads_simd(const host_task *task, int64_t begin, int64_t end) {
    rope_store(task, begin, end, run_write_simd);
}
#endif
