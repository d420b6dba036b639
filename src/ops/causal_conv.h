#pragma once

#include "ops/recurrent.h"

enum { CONV_CHANNELS = RECURRENT_OWN_AXES, CONV_TAPS, CONV_HISTORY };
enum { CONV_WEIGHT = RECURRENT_OWN_OPERANDS, CONV_STATE, CONV_OUT };

enum { MOST_TAPS = ASSAY_MOST_TAPS };

// For delta_net, which has these axes too, and these operands in the same places.
assay_status conv_validate(const problem *problem, assay_error *error);

// A channel of one row of a sequence. Its error is at most conv_error times its magnitude.
expected conv_reference_at(const problem *problem, op_inputs inputs, sequence_span span,
                           int64_t row, int64_t channel);
double conv_error(const problem *problem, arithmetic declared);

// All of the state, in channels [begin, end).
void conv_reference_state(const problem *problem, op_inputs inputs, int64_t begin, int64_t end,
                          expected *results);
