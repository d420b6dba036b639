// The built-in kernels pass `assay check` on the CPU.
#include <stdio.h>
#include <string.h>

#include "support/command.h"
#include "support/levels.h"

static bool has_passed(json_t *results, const char *op, const char *variant) {
    size_t index;
    json_t *row;
    json_array_foreach (results, index, row)
        if (strcmp(string_field(row, "op"), op) == 0 &&
            strcmp(string_field(row, "variant"), variant) == 0 &&
            strcmp(string_field(row, "status"), "pass") == 0)
            return true;
    return false;
}

TEST(the_quick_check_passes_and_reaches_every_variant) {
    json_t *results = field(run_for_json("check --quick", 0), "results");
    assay_device *cpu = assay_device_open(ASSAY_DEVICE(.id = "cpu"), NULL);
    REQUIRE(cpu, "cannot open the CPU");
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        const variant *list = backend_variants(cpu->backend, op_of(kind));
        FOR_EACH (i, list)
            REQUIRE(has_passed(results, op_of(kind)->name, list[i].name) ||
                        lacks_level_of(&cpu->capabilities, &list[i]),
                    "no quick case reaches %s/%s", op_of(kind)->name, list[i].name);
    }
    assay_device_close(cpu);
}

TEST(chosen_checks_what_exact_and_fast_calls_would_run) {
    const char *const shape = "matmul m=3 n=32 k=64 w=q4_0";
    char line[128];
    snprintf(line, sizeof line, "check %s", shape);
    size_t all = json_array_size(field(run_for_json(line, 0), "results"));
    snprintf(line, sizeof line, "check %s --chosen", shape);
    json_t *results = json_incref(field(run_for_json(line, 0), "results"));
    assert_in_range(json_array_size(results), 1, 2);
    assert_true(json_array_size(results) < all);
    for (int is_fast = 0; is_fast < 2; is_fast++) {
        snprintf(line, sizeof line, "bench %s math=%s --once", shape, is_fast ? "fast" : "exact");
        json_t *choice = json_array_get(field(run_for_json(line, 0), "results"), 0);
        assert_true(has_passed(results, "matmul", string_field(choice, "variant")));
    }
    json_decref(results);
}

TEST(shards_take_turns_with_the_cases) {
    const char *const lines[] = {"check add rows=1,2,3,4,5 dim=8 --shard 1/2",
                                 "check add rows=1,2,3,4,5 dim=8 --shard 2/2"};
    for (int shard = 0; shard < 2; shard++) {
        unsigned rows_seen = 0;
        size_t index;
        json_t *results = field(run_for_json(lines[shard], 0), "results"), *row;
        json_array_foreach (results, index, row)
            rows_seen |= 1U << (int)number_field(row, "case.rows");
        assert_int_equal(rows_seen, shard == 0 ? 1 << 1 | 1 << 3 | 1 << 5 : 1 << 2 | 1 << 4);
    }
    run_refused("assay check add rows=1,2 dim=8 --shard 3/3 --device cpu", 2, "more shards than");
    run_refused("assay check add --shard 3/2 --device cpu", 2, "--shard must be I/N");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_quick_check_passes_and_reaches_every_variant),
        cmocka_unit_test(chosen_checks_what_exact_and_fast_calls_would_run),
        cmocka_unit_test(shards_take_turns_with_the_cases),
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}
