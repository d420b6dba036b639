#pragma once

#include "backends/cpu/runs.h"
#include "ops/rope.h"

enum { ROTATION_PAIRS = 256 };

// The angles of one row, for pairs [first, first + count) of every head.
typedef struct rotation {
    int64_t first, count;
    double frequencies[ROTATION_PAIRS];
    float cosines[ROTATION_PAIRS], sines[ROTATION_PAIRS];
} rotation;

// Takes as many pairs as fit, from `first` on.
void rotation_start(rotation *self, const problem *problem, int64_t first);
void rotation_turn(rotation *self, const host_task *task, int64_t batch, int64_t row);

host_kernel rope_plain;

// heads.c
enum { WHOLE_HEAD = 2 * ROTATION_PAIRS };
host_kernel rope_heads, rope_store_heads, rope_store_heads_simd;
