// The list of work that schedule.cu makes on the device, for the kernels in tiles, when the rows or
// the lengths of a call's sequences may differ.
#pragma once

#include "attention/spans.cuh"

// A tile of one sequence's queries, for all of its KV heads, and some or all of the keys.
struct alignas(16) task {
    int batch, sequence, rows, earlier; // the last is −1 if the sequence is idle
    int tile;
    int begin, end; // positions outside these belong to other tasks
    int results;    // where its span_results start; −1 if it has all the keys, and writes `out`

    placement placed() const {
        return {{max(earlier, 0), false}, rows, sequence, earlier < 0};
    }
};

// A sequence whose keys are cut into parts. Each has a result for each head of each row, in turn.
struct alignas(16) cut_sequence {
    int batch, rows, parts, results;
};

struct alignas(16) schedule {
    int task_count, cut_count;
    u32 items_taken; // by the blocks of a kernel that stays, after their first
};

#undef SCHEDULE_PARAMETERS
#define SCHEDULE_PARAMETERS schedule *counts, task *tasks, cut_sequence *cuts
