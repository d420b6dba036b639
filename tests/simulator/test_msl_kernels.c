// What the simulator's kernels compute, how they get their arguments, and their faults.
#include "simulator/core_calls.h"

static void must_pass(const char *kernel, uint32_t threads) {
    msl_pipeline *pipeline = pipeline_of("language", kernel, NULL, 0);
    uint32_t report[2] = {0}, one = 1, groups = 6; // twice in each kind of order
    must_run(pipeline, &(msl_dispatch){.grid = {groups, 1, 1},
                                       .threads = {threads, 1, 1},
                                       .buffers = {BUFFER(report), BUFFER(one)},
                                       .threadgroup_lengths = {sizeof(float) * 96}});
    REQUIRE(!report[1], "language.metal:%u is false", report[1]);
    assert_int_equal(report[0], groups * threads);
    msl_pipeline_free(pipeline);
}

TEST(vectors_and_structs_work_in_every_address_space) {
    must_pass("vectors", 1);
}

TEST(scalars_round_and_wrap_as_metal_says) {
    must_pass("scalars", 1);
}

TEST(lanes_exchange_values_and_meet_after_diverging) {
    must_pass("lanes", 64);
}

TEST(threadgroup_memory_is_poisoned_and_shared) {
    must_pass("sharing", 96);
}

TEST(simdgroup_matrices_multiply) {
    must_pass("matrices", 32);
}

TEST(atomics_lose_no_update) {
    must_pass("atomics", 8);
}

TEST(cooperative_tensors_are_factors_too) {
    must_pass("cooperative", 32);
}

TEST(pipelines_of_one_kernel_keep_their_own_constants) {
    const msl_constant constants[] = {{.index = 3, .type = MSL_TYPE_INT, .value = {50}},
                                      {.name = "has_extra", .type = MSL_TYPE_BOOL, .value = {1}}};
    msl_pipeline *with = pipeline_of("arguments", "scaled_int", constants, 2);
    msl_pipeline *without = pipeline_of("arguments", "scaled_int", NULL, 0);
    _Alignas(8) int given[2] = {0, 7}, out = 0, extra = 1000;
    msl_dispatch dispatch = {
        .grid = {1, 1, 1}, .threads = {1, 1, 1}, .buffers = {BUFFER(given), BUFFER(out)}};
    must_run(without, &dispatch);
    assert_int_equal(out, 20);
    must_fail(with, &dispatch, 0, "nothing is bound to 'extra', which is buffer 5");
    dispatch.buffers[5] = BUFFER(extra);
    must_run(with, &dispatch);
    assert_int_equal(out, 1121);
    msl_pipeline_free(with);
    msl_pipeline_free(without);
}

TEST(reflection_lists_the_arguments) {
    msl_pipeline *pipeline = pipeline_of("arguments", "scaled_float", NULL, 0);
    const msl_reflection *facts = msl_pipeline_reflection(pipeline);
    assert_int_equal(facts->argument_count, 3);
    assert_int_equal(facts->threadgroup_bytes, 32);
    assert_int_equal(facts->most_threads, 64);
    const msl_argument *out = &facts->arguments[0], *given = out + 1, *unused = out + 2;
    assert_string_equal(out->name, "out");
    assert_true(out->index == 1 && out->is_writable && !out->is_reference && out->size == 4);
    assert_true(given->index == 0 && !given->is_writable && given->is_reference);
    assert_true(given->type == MSL_TYPE_FLOAT + 1 && given->alignment == 8);
    assert_true(unused->kind == MSL_ARGUMENT_THREADGROUP && unused->index == 0);
    msl_pipeline_free(pipeline);
}

TEST(apples_limits_hold) {
    msl_pipeline *pipeline = pipeline_of("arguments", "scaled_float", NULL, 0);
    _Alignas(8) float given[4] = {0}, out;
    const msl_dispatch good = {.grid = {1, 1, 1},
                               .threads = {1, 1, 1},
                               .buffers = {BUFFER(given), BUFFER(out)},
                               .threadgroup_lengths = {32768 - 32}};
    must_run(pipeline, &good);
    msl_dispatch bad[6] = {good, good, good, good, good, good};
    bad[0].threads[1] = 65;
    must_fail(pipeline, &bad[0], 0, "65 threads, and the limit is 64");
    bad[1].threadgroup_lengths[0] += 16;
    must_fail(pipeline, &bad[1], 0, "at most 32768");
    bad[2].threadgroup_lengths[0] = 4;
    must_fail(pipeline, &bad[2], 0, "multiple of 16");
    bad[3].buffers[0].offset = 4;
    must_fail(pipeline, &bad[3], 0, "must be a multiple of 8");
    bad[4].buffers[0].length = 4;
    must_fail(pipeline, &bad[4], 0, "'given' needs 8 bytes");
    bad[5].grid[2] = 0;
    must_fail(pipeline, &bad[5], 0, "0 threads along z");
    msl_pipeline_free(pipeline);

    text source = read_kernels("arguments");
    char *message = NULL;
    msl_library *library = try_to_compile(text_string(&source), &message);
    assert_null(msl_pipeline_create(library, "too_much_memory", NULL, 0, &message));
    assert_says(message, 0, "32784 bytes of threadgroup memory, and the limit is 32768");
    assert_null(msl_pipeline_create(library, "scaled", NULL, 0, &message));
    assert_says(message, 0, "no kernel named 'scaled'");
    const msl_constant wrong = {.index = 3, .type = MSL_TYPE_FLOAT};
    assert_null(msl_pipeline_create(library, "scaled_int", &wrong, 1, &message));
    assert_says(message, 0, "'step_size' has the MTLDataType 29");
    msl_library_free(library);
    text_free(&source);
}

TEST(threadgroups_at_the_edges_are_smaller) {
    msl_pipeline *pipeline = pipeline_of("arguments", "positions", NULL, 0);
    _Alignas(16) uint32_t out[3][5][7][4];
    must_run(pipeline, &(msl_dispatch){.grid = {7, 5, 3},
                                       .grid_is_threads = true,
                                       .threads = {4, 3, 2},
                                       .buffers = {BUFFER(out)}});
    for (uint32_t i = 0; i < 3 * 5 * 7; i++) {
        uint32_t x = i % 7, y = i / 7 % 5, z = i / 35, width = x < 4 ? 4 : 3,
                 height = y < 3 ? 3 : 2;
        const uint32_t expected[] = {
            x % 4 * 100 + y % 3 * 10 + z % 2, x / 4 * 100 + y / 3 * 10 + z / 2,
            width * 100 + height * 10 + (z < 2 ? 2 : 1), (z % 2 * height + y % 3) * width + x % 4};
        assert_memory_equal(out[z][y][x], expected, sizeof expected);
    }
    msl_pipeline_free(pipeline);
}

TEST(threads_run_in_several_orders) {
    msl_pipeline *pipeline = pipeline_of("arguments", "first_to_run", NULL, 0);
    bool was_first[1024] = {0};
    int count = 0;
    for (int i = 0; i < 30; i++) {
        uint32_t out[2] = {0};
        must_run(
            pipeline,
            &(msl_dispatch){.grid = {1, 1, 1}, .threads = {1024, 1, 1}, .buffers = {BUFFER(out)}});
        assert_int_equal(out[0], 1024);
        count += !was_first[out[1]];
        was_first[out[1]] = true;
    }
    assert_true(was_first[0] && was_first[1023] && count > 4);
    msl_pipeline_free(pipeline);
}

TEST(each_fault_is_reported_at_its_line_in_every_order) {
    msl_pipeline *pipeline = pipeline_of("faults", "faulty", NULL, 0);
    _Alignas(16) float x[64] = {0}, y[64];
    int which = 0, count = 0, line = 1;
    msl_dispatch dispatch = {.grid = {1, 1, 1},
                             .threads = {64, 1, 1},
                             .buffers = {BUFFER(x), BUFFER(which), BUFFER(y)},
                             .patience_s = 0.02};
    dispatch.buffers[0].is_read_only = true;
    text source = read_kernels("faults");
    for (char *at = source.data, *end; (end = strchr(at, '\n')); at = end + 1, line++) {
        *end = 0;
        char *comment = strstr(at, " // "), *cause;
        if (!comment)
            continue;
        which = (int)strtol(comment + 4, &cause, 10);
        for (int order = 0; order < 3; order++)
            must_fail(pipeline, &dispatch, line, cause + 2);
        count++;
    }
    assert_int_equal(count, 17);
    which = 0;
    must_run(pipeline, &dispatch); // a fault leaves nothing behind
    text_free(&source);
    msl_pipeline_free(pipeline);
}

// It must sum the first `summed` of K, or else fail with `cause`.
static void multiply(const char *kernel, int m, int n, int k, int summed, const char *cause) {
    static float a[128 * 64], b[96 * 64], c[128 * 96];
    for (int i = 0; i < 128 * 64; i++)
        a[i] = b[i % (96 * 64)] = (float)(i * i % 11);
    memset(c, 0xff, sizeof c);
    int sizes[] = {m, n, k};
    msl_pipeline *pipeline = pipeline_of("tensors", kernel, NULL, 0);
    msl_dispatch dispatch = {.grid = {(uint32_t)(n + 31) / 32, (uint32_t)(m + 63) / 64, 1},
                             .threads = {128, 1, 1},
                             .buffers = {BUFFER(a), BUFFER(b), BUFFER(c), BUFFER(sizes)}};
    if (cause)
        must_fail(pipeline, &dispatch, 0, cause);
    else
        must_run(pipeline, &dispatch);
    for (int i = 0; !cause && i < m * n; i++) {
        float sum = 0;
        for (int j = 0; j < summed; j++)
            sum += a[i / n * k + j] * b[i % n * k + j];
        REQUIRE(c[i] == sum, "%s: element %d is %g, not %g", kernel, i, c[i], sum);
    }
    msl_pipeline_free(pipeline);
}

TEST(matmul2d_multiplies_and_has_its_traps) {
    multiply("one_tile", 64, 32, 64, 32, NULL);
    for (int i = 0; i < 2; i++) {
        const char *kernel = i ? "cooperative" : "direct";
        multiply(kernel, 128, 96, 64, 64, NULL);
        multiply(kernel, 65, 32, 32, 0, "M % 64 or N % 32");
        multiply(kernel, 64, 40, 32, 0, "M % 64 or N % 32");
        multiply(kernel, 64, 32, 48, 0, "K % 32");
        multiply(kernel, 64, 64, 32, 0, "N = 64");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vectors_and_structs_work_in_every_address_space),
        cmocka_unit_test(scalars_round_and_wrap_as_metal_says),
        cmocka_unit_test(lanes_exchange_values_and_meet_after_diverging),
        cmocka_unit_test(threadgroup_memory_is_poisoned_and_shared),
        cmocka_unit_test(simdgroup_matrices_multiply),
        cmocka_unit_test(atomics_lose_no_update),
        cmocka_unit_test(cooperative_tensors_are_factors_too),
        cmocka_unit_test(pipelines_of_one_kernel_keep_their_own_constants),
        cmocka_unit_test(reflection_lists_the_arguments),
        cmocka_unit_test(apples_limits_hold),
        cmocka_unit_test(threadgroups_at_the_edges_are_smaller),
        cmocka_unit_test(threads_run_in_several_orders),
        cmocka_unit_test(each_fault_is_reported_at_its_line_in_every_order),
        cmocka_unit_test(matmul2d_multiplies_and_has_its_traps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
