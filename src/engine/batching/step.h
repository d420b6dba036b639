// A step is what the device does between two visits of the host: one recorded pass over some rows
// of each of several requests. A lone request that is decoding gets a round of passes instead, as a
// sequence does, each of which takes the token that the one before it drew.
#pragma once

#include "engine/batching/request.h"
#include "engine/passes.h"

// All that a recorded pass depends on. The rest is read from buffers.
typedef struct step_shape {
    int64_t rows, sequences; // with their padding
    int64_t pages;           // the width of the page table
    bool is_ragged;          // otherwise each sequence has one row
    bool is_long_text;       // as in a recorder
    bool is_greedy;          // a lone row, whose draw then takes fewer launches
    bool has_penalties, has_logprobs;
} step_shape;

// One request's share of a step.
typedef struct step_part {
    engine_request *request; // NULL if that has ended since
    int64_t start, rows;     // in a round, one for each pass
    int draws;               // tokens; none in the middle of a prompt
    int32_t read_slot, write_slot;
    bool takes_snapshot;   // `write_slot` is one, which the part holds
    int64_t history_start; // if it has penalties
} step_part;

typedef struct engine_step {
    step_part *parts;
    int64_t part_count; // 0: there is no step
    int64_t rows;       // of one pass
    int64_t history_count;
    int passes;
    step_shape shape;
    assay_batch *batches[MOST_STEPS];
    double start_us;
} engine_step;
