// --suite, and what --verbose adds to a benchmark.
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "harness/bench/cliffs.h"
#include "harness/bench/suites.h"
#include "support/command.h"

#define SMALL_LAYER                                                                                \
    "bench --suite layer hidden=32 heads=4 kv_heads=2 head_dim=16 ffn=96 --hot --seconds 0.001"

TEST(every_line_of_a_suite_is_a_valid_case) {
    static const char *const names[] = {"stream", "decode", "paged", "ladders", "cliffs"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const suite *suite;
        case_list cases = {0};
        assay_error error;
        ASSERT_OK(suite_find(names[i], &suite, &error), &error);
        ASSERT_OK(suite_add_cases(suite, false, &cases, &error), &error);
        assert_true(cases.count > 0);
        for (int j = 0; j < cases.count; j++)
            ASSERT_OK(case_lay_out(&cases.cases[j], PACKING_NONE, &(case_layout){0}, &error),
                      &error);
        case_list_free(&cases);
    }
}

TEST(a_cliff_is_far_slower_than_a_neighbour_for_its_work) {
    static const struct {
        const char *settings;
        double time_us, limit_us;
        const char *neighbour; // as the one setting that differs; NULL if it is no cliff
    } rows[] = {
        {"m=1 w=q4_0", 2, 1},
        {"m=8 w=q4_0", 10, 1}, // too far from m=1 to be its neighbour
        {"m=9 w=q4_0", 22, 1, "m=8"},
        {"m=16 w=q4_0", 23, 1, "m=8"},
        {"m=17 w=q4_0", 24, 1},
        {"m=17 w=bf16", 90, 3}, // slower only by its bytes
        {"m=17 w=f16", 400, 3, "w=q4_0"},
        {"m=33 w=q8_0", 900, 2}, // differs from every other in two settings
    };
    static timing timings[COUNT_OF(rows)];
    result results[COUNT_OF(rows)];
    for (int i = 0; i < COUNT_OF(rows); i++) {
        case_list one = {0};
        assay_error error;
        const char *lines[] = {rows[i].settings, NULL};
        ASSERT_OK(case_list_add_lines(&one, op_of(ASSAY_OP_MATMUL), lines, &error), &error);
        timings[i].time_us.median = rows[i].time_us;
        results[i] = (result){.test_case = one.cases[0],
                              .is_choice = true,
                              .timing = &timings[i],
                              .limit.time_us = rows[i].limit_us};
        case_list_free(&one);
    }
    for (int i = 0; i < COUNT_OF(rows); i++) {
        cliff found = cliff_find(&results[i], results, COUNT_OF(rows));
        char difference[96] = "";
        if (found.neighbour)
            snprintf(difference, sizeof difference, "%s=%s", found.difference.name,
                     found.difference.value);
        assert_string_equal(difference, rows[i].neighbour ? rows[i].neighbour : "");
    }
    results[1].is_choice = false; // a rival, or a peer
    assert_null(cliff_find(&results[2], results, COUNT_OF(rows)).neighbour);
}

TEST(a_suite_refuses_what_it_cannot_use) {
    static const char *const refusals[][2] = {
        {"best", "unknown suite 'best'; there are stream, "},
        {"stream m=1", "--suite stream does not take 'm=1'"},
        {"layer matmul", "--suite layer does not take 'matmul'"},
        {"layer --input w=w.npy", "--suite layer does not take 'w=w.npy'"},
        {"layer m=1", "layer has no 'm'; it has tokens, ctx, "},
        {"layer tokens=9 ctx=8", "it must be at least 9"},
        {"layer heads=3", "not a multiple of kv_heads"},
        {"layer hidden=48 w=q4_0", "k must be a multiple of 32"},
        {"layer tokens=281474976710656", "the layer's query norm"},
        {"layer kv=q4_0", "must be one of f32, f16"},
        {"layer data=zeros", "a layer takes no data="},
        {"layer w.layout=padded", "a layer takes no w.layout="},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        char line[256];
        snprintf(line, sizeof line, "assay bench --suite %s --device cpu", refusals[i][0]);
        run_refused(line, 2, refusals[i][1]);
    }
}

static int count_rows(json_t *results, const char *name, const char *value) {
    size_t index;
    json_t *row;
    int count = 0;
    json_array_foreach (results, index, row)
        count += strcmp(string_field(row, name), value) == 0;
    return count;
}

TEST(a_layers_totals_are_in_every_format) {
    const char *table = run_passing("assay " SMALL_LAYER " --device cpu --json l.json --csv l.csv");
    ASSERT_CONTAINS(table, " 7 products ");
    ASSERT_CONTAINS(table, "18 ops, as one batch ");
    ASSERT_CONTAINS(run_passing("cat l.csv"), ",layer,sum_of_parts,tokens=5 ctx=5 hidden=32 ");

    json_t *root = json_load_file("l.json", 0, NULL), *results = field(root, "results");
    assert_int_equal(count_rows(results, "op", "matmul"), 2 * 5); // key is value, and gate is up
    assert_int_equal(count_rows(results, "op", "rms_norm"), 3);   // whatever the weights are
    assert_int_equal(count_rows(results, "op", "layer"), 2 * 8);
    json_t *whole = json_array_get(results, json_array_size(results) - 1);
    json_t *sum = json_array_get(results, json_array_size(results) - 2);
    assert_string_equal(string_field(whole, "variant"), "one_batch");
    assert_string_equal(string_field(whole, "case.w"), "bf16");
    assert_true(number_field(whole, "time_us.low") > 0 && number_field(whole, "of_limit") > 0);
    assert_true(json_array_size(field(whole, "dispatches")) >= 18);
    assert_true(number_field(sum, "sum_of") == 18);
    assert_true(number_field(sum, "bytes") == number_field(whole, "bytes"));
    json_decref(root);
}

TEST(a_layer_launched_once_is_checked_and_has_no_times) {
    json_t *results =
        field(run_for_json(SMALL_LAYER " tokens=1,9 ctx=40 w=q4_0 kv=f16 math=fast --once", 0),
              "results");
    assert_int_equal(count_rows(results, "op", "layer"), 2);
    assert_int_equal(count_rows(results, "status", "pass"), json_array_size(results));
    json_t *whole = json_array_get(results, json_array_size(results) - 1);
    assert_true(number_field(whole, "error.of_bound") > 0);
    assert_null(json_object_get(whole, "time_us"));
}

TEST(verbose_shows_resources_and_start_up) {
    const char *table = run_passing("assay bench add rows=2 dim=64 --hot --seconds 0.001 --verbose "
                                    "--device cpu --threads 2 --json v.json");
    ASSERT_CONTAINS(table, "threads 1 of 2, subgroup 1, shared memory 0 B static");
    ASSERT_CONTAINS(table, "Start-up: opening ");

    json_t *root = json_load_file("v.json", 0, NULL);
    assert_int_equal(json_array_size(field(root, "results.0.dispatches")), 1);
    assert_string_equal(string_field(root, "results.0.dispatches.0.op"), "add");
    assert_true(number_field(root, "results.0.dispatches.0.max_threads") == 2);
    assert_true(number_field(root, "startup.open_us") > 0);
    assert_true(number_field(root, "startup.kernels") == 0);
    json_decref(root);
}

// It is gated in a piece for each matrix.
TEST(only_the_first_of_very_many_dispatches_are_listed) {
    json_t *root = run_for_json("bench matmul batch=200 m=2 n=16 k=8 gate=silu "
                                "out.layout=transposed fused=0 --hot --seconds 0.001",
                                0);
    assert_int_equal(json_array_size(field(root, "results.0.dispatches")), 60);
    assert_string_equal(string_field(root, "results.0.dispatches.0.op"), "matmul");
    assert_string_equal(string_field(root, "results.0.dispatches.59.op"), "gated_activation");
}

TEST(the_parts_of_a_choice_are_choices_too) {
    json_t *root =
        run_for_json("bench rope_store rms_norm rows=2 fused=0 --hot --seconds 0.001", 0);
    assert_string_equal(string_field(root, "results.0.dispatches.0.op"), "rms_norm");
    assert_string_equal(string_field(root, "results.0.dispatches.0.variant"),
                        string_field(root, "results.1.variant"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_line_of_a_suite_is_a_valid_case),
        cmocka_unit_test(the_parts_of_a_choice_are_choices_too),
        cmocka_unit_test(a_cliff_is_far_slower_than_a_neighbour_for_its_work),
        cmocka_unit_test(a_suite_refuses_what_it_cannot_use),
        cmocka_unit_test(a_layers_totals_are_in_every_format),
        cmocka_unit_test(a_layer_launched_once_is_checked_and_has_no_times),
        cmocka_unit_test(verbose_shows_resources_and_start_up),
        cmocka_unit_test(only_the_first_of_very_many_dispatches_are_listed),
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}
