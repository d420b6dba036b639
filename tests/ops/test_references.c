// Every kernel is judged by its op's float64 reference. Here the references are judged by PyTorch.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "ops/matmul.h"
#include "ops/problem.h"
#include "support/testing.h"

enum { MAX_VALUES = 512 };

// One call, with the values of its inputs and those that its outputs should have.
typedef struct example {
    op_call call;
    bool present[OP_MAX_OPERANDS];
    double values[OP_MAX_OPERANDS][MAX_VALUES];
    double before[OP_MAX_OPERANDS][MAX_VALUES]; // of outputs that the op updates
    float floats[OP_MAX_OPERANDS][MAX_VALUES];
    const float *inputs[OP_MAX_OPERANDS];
} example;

static problem bind_example(example *self) {
    problem result;
    assay_error error;
    ASSERT_OK(problem_bind(&self->call, self->present, &result, &error), &error);
    FOR_EACH (i, result.op->operands) {
        bool updated = operand_is(result.op, i, OPERAND_UPDATED);
        for (int j = 0; j < MAX_VALUES; j++)
            self->floats[i][j] = (float)(updated ? self->before : self->values)[i][j];
        if (self->present[i] && (updated || !operand_is(result.op, i, OPERAND_OUTPUT)))
            self->inputs[i] = self->floats[i];
    }
    return result;
}

// ---- Reading the fixture ----

typedef struct word {
    char string[64];
} word;

// Empty at the end of the file.
static word read_word(FILE *file) {
    word next;
    return fscanf(file, "%63s", next.string) == 1 ? next : (word){""};
}

static bool is(word self, const char *string) {
    return strcmp(self.string, string) == 0;
}

static double to_number(word self) {
    char *end;
    double number = strtod(self.string, &end);
    REQUIRE(*self.string && !*end, "'%s' is not a number", self.string);
    return number;
}

// "NAME VALUE"
static void read_parameter(FILE *file, example *self) {
    word name = read_word(file);
    FOR_EACH (i, self->call.op->parameters) {
        if (is(name, self->call.op->parameters[i].name)) {
            self->call.parameters[i] = to_number(read_word(file));
            return;
        }
    }
    FAIL_TEST("%s has no parameter %s", self->call.op->name, name.string);
}

// "NAME TYPE [ SIZE ... ] VALUE ..."
static void read_tensor(FILE *file, example *self, double values[][MAX_VALUES]) {
    const op_operand *operands = self->call.op->operands;
    word name = read_word(file);
    int operand = 0, rank = 0;
    while (operands[operand].name && !is(name, operands[operand].name))
        operand++;
    REQUIRE(operands[operand].name, "%s has no operand %s", self->call.op->name, name.string);
    assert_true(format_find(read_word(file).string, &self->call.tensors[operand].type));
    REQUIRE(is(read_word(file), "["), "%s has no shape", name.string);
    int64_t count = 1;
    for (word size = read_word(file); !is(size, "]"); size = read_word(file)) {
        count *= (int64_t)to_number(size);
        REQUIRE(rank < ASSAY_MAX_RANK && count <= MAX_VALUES, "%s is too large", name.string);
        self->call.tensors[operand].shape[rank++] = (int64_t)to_number(size);
    }
    for (int64_t i = 0; i < count; i++)
        values[operand][i] = to_number(read_word(file));
    self->present[operand] = true;
}

static bool read_example(FILE *file, example *self) {
    for (word next = read_word(file); !is(next, "op"); next = read_word(file))
        if (is(next, ""))
            return false;
    *self = (example){0};
    assay_error error;
    ASSERT_OK(op_find(read_word(file).string, &self->call.op, &error), &error);
    for (word next = read_word(file); !is(next, "end"); next = read_word(file)) {
        if (is(next, "parameter"))
            read_parameter(file, self);
        else
            read_tensor(file, self, is(next, "before") ? self->before : self->values);
    }
    return true;
}

// ---- Tests ----

static void assert_output_matches(const example *self, const problem *problem, int output) {
    const view *out = &problem->views[output];
    int64_t length = out->shape[out->rank - 1];
    expected whole[MAX_VALUES] = {0};
    if (problem->op->reference_scan)
        assert_true(problem_scan_all(problem, self->inputs, output, whole));
    for (int64_t row = 0; row < view_rows(out); row++) {
        expected *results = whole + row * length;
        if (problem->op->reference)
            problem->op->reference(problem, self->inputs, output, row, results);
        for (int64_t i = 0; i < length; i++) {
            double wanted = self->values[output][row * length + i];
            double tolerance =
                1e-14 * fmax(results[i].magnitude, fabs(wanted)) + 1e-15 * results[i].sensitivity;
            REQUIRE(fabs(results[i].value - wanted) <= tolerance,
                    "%s gives %.17g at [%d, %d], but PyTorch gives %.17g", problem->op->name,
                    results[i].value, (int)row, (int)i, wanted);
        }
    }
}

TEST(every_reference_agrees_with_pytorch) {
    FILE *file = fopen("tests/data/references.txt", "r");
    REQUIRE(file, "cannot open the fixture; tests run in the repository's root");
    int outputs_checked[OP_END] = {0};
    example next;
    while (read_example(file, &next)) {
        problem problem = bind_example(&next);
        FOR_EACH (i, problem.op->operands) {
            if (next.present[i] && operand_is(problem.op, i, OPERAND_OUTPUT)) {
                assert_output_matches(&next, &problem, i);
                outputs_checked[op_kind(problem.op)]++;
            }
        }
    }
    fclose(file);
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        REQUIRE(outputs_checked[kind], "scripts/make_reference_fixtures.py has no case of %s",
                op_of(kind)->name);
}

static void assert_checksum_agrees(int64_t x_batch, int64_t w_batch, bool biased) {
    enum { BATCH = 3, M = 4, N = 7, K = 13 };
    example self = {
        .call = {&op_matmul,
                 {[MATMUL_X] = {.shape = {x_batch, M, K}},
                  [MATMUL_W] = {.shape = {w_batch, N, K}},
                  [MATMUL_BIAS] = {.shape = {N}},
                  [MATMUL_OUT] = {.shape = {BATCH, M, N}}}},
        .present = {true, true, [MATMUL_BIAS] = biased, true},
    };
    FOR_EACH (operand, op_matmul.operands)
        for (uint64_t i = 0; i < MAX_VALUES; i++)
            self.values[operand][i] = (double)(random_at((uint64_t)operand, i) % 255) - 127;
    problem problem = bind_example(&self);

    uint64_t coefficients[N], sums[BATCH * M];
    for (uint64_t i = 0; i < N; i++)
        coefficients[i] = random_at(HASH_START, i);
    assert_true(op_matmul.checksum(&problem, self.inputs, coefficients, sums));
    for (int row = 0; row < COUNT_OF(sums); row++) {
        expected results[N];
        op_matmul.reference(&problem, self.inputs, MATMUL_OUT, row, results);
        uint64_t sum = 0;
        for (int i = 0; i < N; i++)
            sum += (uint64_t)(int64_t)results[i].value * coefficients[i];
        assert_int_equal(sums[row], sum);
    }
}

TEST(the_matmul_checksum_agrees_with_the_reference) {
    assert_checksum_agrees(3, 3, false);
    assert_checksum_agrees(3, 1, true);
    assert_checksum_agrees(1, 3, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_reference_agrees_with_pytorch),
        cmocka_unit_test(the_matmul_checksum_agrees_with_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
