#include "runtime/probe.h"

const op probe_op = {
    .name = "probe",
    .axes = {{"source_words"}, {"target_words"}},
    .operands =
        {
            {"source", .rank = 1, .axes = {0}, .types = only_f16, .flags = OPERAND_OPTIONAL},
            {"target", .rank = 1, .axes = {1}, .types = only_f16,
             .flags = OPERAND_OPTIONAL | OPERAND_OUTPUT},
        },
};
