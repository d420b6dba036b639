#include "ops/rope.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "ops/problem.h"

static assay_status validate(const problem *problem, assay_error *error) {
    const view *views = problem->views;
    const int64_t *axes = problem->axes;
    int64_t rotary_dim = (int64_t)problem->parameters[ROPE_ROTARY_DIM];
    if (rotary_dim == 0)
        rotary_dim = axes[ROPE_HEAD_DIM];
    if (rotary_dim % 2 || rotary_dim > axes[ROPE_HEAD_DIM])
        return REFUSE(error,
                      "rotary_dim is %" PRId64 ", but must be even and at most head_dim = %" PRId64,
                      rotary_dim, axes[ROPE_HEAD_DIM]);
    if (views[ROPE_COS].rank != views[ROPE_SIN].rank ||
        views[ROPE_COS].type != views[ROPE_SIN].type)
        return REFUSE(error, "cos and sin must be given together, and have one type");
    if (views[ROPE_COS].rank &&
        (views[ROPE_FACTORS].rank || problem->parameters[ROPE_BASE] != 1e4 ||
         problem->parameters[ROPE_POSITION_SCALE] != 1))
        return REFUSE(error, "with cos and sin there can be no base, position_scale or factors");
    if ((views[ROPE_COS].rank || views[ROPE_FACTORS].rank) && axes[ROPE_PAIRS] != rotary_dim / 2)
        return REFUSE(error, "%s has pairs = %" PRId64 ", but rotary_dim / 2 is %" PRId64,
                      views[ROPE_COS].rank ? "cos" : "factors", axes[ROPE_PAIRS], rotary_dim / 2);
    TRY(paging_validate(problem, ROPE_POSITIONS, problem->parameters[ROPE_POSITION], error));
    if (has_lengths(problem))
        return rope_is_consecutive(problem)
                   ? ASSAY_OK
                   : REFUSE(error, "with lengths there can be no same_position");
    int64_t last = (int64_t)problem->parameters[ROPE_POSITION] +
                   (rope_is_consecutive(problem) ? axes[ROPE_ROWS] - 1 : 0);
    if (last > rope_last_position(problem))
        return REFUSE(error, "a row is at position %" PRId64 ", but the last that %s is %" PRId64,
                      last, views[ROPE_COS].rank ? "the tables have" : "there can be",
                      rope_last_position(problem));
    return ASSAY_OK;
}

static double flops(const problem *problem) {
    return 6.0 * (double)view_rows(&problem->views[ROPE_X]) * (double)rope_pairs(problem);
}

static double bytes(const problem *problem) {
    double table_share =
        fmin((double)problem->axes[ROPE_ROWS] / (double)problem->axes[ROPE_TABLE], 1);
    return operand_bytes(problem, ROPE_X) + operand_bytes(problem, ROPE_OUT) +
           2 * table_share * operand_bytes(problem, ROPE_COS);
}

static int64_t position_of(const problem *problem, op_inputs inputs, int64_t batch, int64_t row) {
    if (has_lengths(problem)) {
        index_reader from = indices_among(problem, inputs);
        sequence_rows own = sequence_of_row(&from, batch, row);
        return min_i64(position_of_row(&own, row), rope_last_position(problem));
    }
    const int64_t *shape = problem->views[ROPE_POSITIONS].shape;
    int64_t position =
        (int64_t)problem->parameters[ROPE_POSITION] + (rope_is_consecutive(problem) ? row : 0);
    if (inputs[ROPE_POSITIONS])
        position += (int64_t)inputs[ROPE_POSITIONS][batch % shape[0] * shape[1] + row % shape[1]];
    return position;
}

void rope_rotate(const problem *problem, op_inputs inputs, int64_t row, expected *head) {
    int64_t rows = problem->axes[ROPE_ROWS];
    int64_t position = position_of(problem, inputs, row / rows, row % rows);
    int64_t pairs = rope_pairs(problem);
    bool interleaved = problem->parameters[ROPE_INTERLEAVED] != 0;
    double log_base = log(problem->parameters[ROPE_BASE]);
    for (int64_t i = 0; i < pairs; i++) {
        double angle = (double)position * problem->parameters[ROPE_POSITION_SCALE] *
                       pow(problem->parameters[ROPE_BASE], -(double)i / (double)pairs) /
                       (inputs[ROPE_FACTORS] ? inputs[ROPE_FACTORS][i] : 1);
        double cosine = inputs[ROPE_COS] ? inputs[ROPE_COS][position * pairs + i] : cos(angle);
        double sine = inputs[ROPE_SIN] ? inputs[ROPE_SIN][position * pairs + i] : sin(angle);
        int64_t first = interleaved ? 2 * i : i, second = interleaved ? 2 * i + 1 : i + pairs;
        double a = head[first].value, b = head[second].value;
        double magnitude = hypot(a, b) * hypot(cosine, sine);
        double sensitivity = inputs[ROPE_COS] ? 0 : magnitude * fabs(angle);
        double of_exponent = sensitivity * fabs(log_base) * (double)i / (double)pairs;
        head[first] = (expected){a * cosine - b * sine, magnitude, of_exponent, sensitivity};
        head[second] = (expected){a * sine + b * cosine, magnitude, of_exponent, sensitivity};
    }
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t head,
                      expected *results) {
    const float *x = problem_input_row(problem, inputs, ROPE_X, output, head);
    for (int64_t i = 0; i < problem->axes[ROPE_HEAD_DIM]; i++)
        results[i] = (expected){x[i]};
    rope_rotate(problem, inputs, head / problem->axes[ROPE_HEADS], results);
}

// Our angles are good to 34 bits, which at position 131,071 allows 8e-6. A user's may be float32:
// `spread` is how far a value moves if the logarithm of its frequency is off by 100%.
static error_bound bound(const problem *problem, arithmetic declared) {
    (void)problem;
    if (!declared.is_users)
        return (error_bound){.worst = {.magnitude = 32 * F32_ROUNDOFF, .sensitivity = 0x1p-34}};
    return (error_bound){.worst = {.magnitude = 32 * F32_ROUNDOFF + 1.5 * declared.sine_error +
                                                2 * rounding_error(declared),
                                   .spread = 10 * F32_ROUNDOFF,
                                   .sensitivity = 16 * F32_ROUNDOFF}};
}

enum { POSITION_SPREAD = 40 }; // of what `positions` adds in a case

static assay_status complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error) {
    int64_t rotary_dim = (int64_t)parameters[ROPE_ROTARY_DIM];
    if (axes[ROPE_PAIRS] == 0)
        axes[ROPE_PAIRS] = ((rotary_dim ? rotary_dim : axes[ROPE_HEAD_DIM]) + 1) / 2;
    if (axes[ROPE_TABLE] == 0)
        axes[ROPE_TABLE] = (int64_t)parameters[ROPE_POSITION] + axes[ROPE_ROWS] + POSITION_SPREAD;
    if (present[ROPE_LENGTHS] && present[ROPE_COS] && axes[ROPE_TABLE] < axes[ROPE_ROWS])
        return REFUSE(error, "in a case with lengths, table must be at least rows");
    return paging_complete_rows(&op_rope, axes, present, (case_sequences){0}, error);
}

void rope_draw_factors(uint64_t seed, float *factors, int64_t count) {
    for (int64_t i = 0; i < count; i++) // as Llama 3's: 1 to 32
        factors[i] = 1 + 31 * random_uniform(random_at(~seed, (uint64_t)i));
}

static void shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]) {
    int64_t room = rope_last_position(problem) - (int64_t)problem->parameters[ROPE_POSITION] -
                   (rope_is_consecutive(problem) ? problem->axes[ROPE_ROWS] - 1 : 0);
    uint64_t spread = room < POSITION_SPREAD ? (uint64_t)room + 1 : POSITION_SPREAD;
    for (int64_t i = 0; i < view_count(&problem->views[ROPE_POSITIONS]); i++)
        values[ROPE_POSITIONS][i] = (float)(random_at(seed, (uint64_t)i) % spread);
    int64_t length = problem->axes[ROPE_ROWS] + (int64_t)spread - 1;
    if (has_lengths(problem))
        paging_draw_sequences(problem, (case_sequences){.first_length = length, .length = length},
                              pattern, seed, values);
    rope_draw_factors(seed, values[ROPE_FACTORS], view_count(&problem->views[ROPE_FACTORS]));
}

static const char *const quick_cases[] = {
    "rows=3 heads=5 head_dim=64 position=7 interleaved=0,1",
    "batch=2 rows=3 heads=2 head_dim=40 rotary_dim=16 positions=i32 factors=f32 in_place=x",
    "rows=4 heads=2 head_dim=32 tables=f32 position=3",
    NULL,
};

static const char *const check_cases[] = {
    "rows=1,33 heads=1,9 head_dim=2,128,256",
    "rows=2 heads=3 head_dim=33 rotary_dim=2,32 interleaved=0,1",
    "rows=2 heads=2 head_dim=900 rotary_dim=600 interleaved=0,1 position=3",
    // Far positions, where a float32 angle is off by 1e-2
    "rows=2 heads=4 head_dim=128 position=131070,2000000 base=10000,1e6",
    "rows=2 heads=4 head_dim=64 position=131070 base=5e5 factors=f32 position_scale=1,0.3",
    // One position; consecutive ones from a buffer; one for each row
    "batch=2 rows=5 heads=2 head_dim=64 position=9 same_position=1",
    "batch=3 rows=5 heads=2 head_dim=64 positions=i32 positions.rows=1",
    "batch=3 rows=5 heads=2 head_dim=64 positions=i32 positions.batch=1 position=100",
    "batch=2 rows=5 heads=3 head_dim=48 rotary_dim=24 tables=f32,f16 positions=i32 interleaved=0,1",
    "rows=5 heads=4 head_dim=64 x=f16,bf16 out=f32,bf16 position=11",
    "rows=5 heads=4 head_dim=64 x.layout=padded,unaligned,transposed in_place=none,x position=11",
    "sequences=4 rows=9 heads=2 head_dim=64 tables=none,f32",
    "rows=70000 heads=1 head_dim=4",
    NULL,
};

#define HEADS_OPERAND(field)                                                                       \
    OPERAND(assay_rope, field, ROPE_BATCH, ROPE_ROWS, ROPE_HEADS, ROPE_HEAD_DIM)
#define RARE (OPERAND_OPTIONAL | OPERAND_UNUSUAL)

const op op_rope = {
    .name = "rope",
    .formula = "out = x, with pair i rotated by position × position_scale × base^(−2i / "
               "rotary_dim) / factors[i]",
    .struct_bytes = sizeof(assay_rope),
    .axes = {{"batch", 1},
             {"rows", 512},
             {"heads", 16},
             {"head_dim", 128},
             {"pairs"},
             {"table"},
             {"sequences"}},
    .operands =
        {
            {HEADS_OPERAND(x), .types = any_float, .flags = OPERAND_IN_PLACE},
            {OPERAND(assay_rope, positions, ROPE_BATCH, ROPE_ROWS), .types = only_i32,
             .flags = RARE, .broadcast = AXIS_BIT(ROPE_BATCH) | AXIS_BIT(ROPE_ROWS)},
            {OPERAND(assay_rope, factors, ROPE_PAIRS), .types = only_f32,
             .flags = RARE | OPERAND_WEIGHT},
            {OPERAND(assay_rope, cos, ROPE_TABLE, ROPE_PAIRS), .types = any_float,
             .flags = RARE | OPERAND_WEIGHT, .setting = "tables"},
            {OPERAND(assay_rope, sin, ROPE_TABLE, ROPE_PAIRS), .types = any_float,
             .flags = RARE | OPERAND_WEIGHT, .setting = "tables"},
            {HEADS_OPERAND(out), .types = any_float, .flags = OPERAND_OUTPUT},
            PAGING_OPERAND(AXIS_BIT(ROPE_SEQUENCES), assay_rope, lengths, ROPE_SEQUENCES),
            PAGING_OPERAND(AXIS_BIT(ROPE_SEQUENCES), assay_rope, ends, ROPE_SEQUENCES),
        },
    .parameters =
        {
            {PARAMETER(assay_rope, position), .high = INT32_MAX},
            ROTATION_PARAMETERS(assay_rope),
            {PARAMETER(assay_rope, same_position), .high = 1},
        },
    .paging = {.first_axis = ROPE_SEQUENCES, .first_operand = ROPE_LENGTHS},
    .may_clamp = true,
    .validate = validate,
    .flops = flops,
    .bytes = bytes,
    .reference = reference,
    .bound = bound,
    .complete_case = complete_case,
    .shape_inputs = shape_inputs,
    .quick_cases = quick_cases,
    .check_cases = check_cases,
    .bench_cases = (const char *const[]){"rows=512 heads=16 head_dim=128", NULL},
};
