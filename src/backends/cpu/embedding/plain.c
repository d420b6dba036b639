// Idea:   decode the row that the id names, and scale it.
// Split:  a group is one row.
// Limits: none.
#include "backends/cpu/embedding/embedding.h"
#include "backends/cpu/integers.h"

enum { PIECE = 2048 }; // whole blocks of any type

void embedding_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    const view *views = problem->views;
    int64_t dim = problem->axes[EMBEDDING_DIM];
    float scale = (float)problem->parameters[EMBEDDING_SCALE];
    for (int64_t row = begin; row < end; row++) {
        int64_t id =
            clamp_and_report(task, integer_at(run_in_vector(&views[EMBEDDING_IDS], row, 1)),
                             problem->axes[EMBEDDING_VOCAB] - 1);
        for (int64_t first = 0; first < dim; first += PIECE) {
            float values[PIECE];
            int64_t count = min_i64(PIECE, dim - first);
            run_decode(run_in_matrix(&views[EMBEDDING_TABLE], id, first, count), values);
            for (int64_t i = 0; i < count; i++)
                values[i] *= scale;
            run_write(run_in_matrix(&views[EMBEDDING_OUT], row, first, count), values);
        }
    }
}
