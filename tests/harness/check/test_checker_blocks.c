// The checker on weights whose blocks have minima, and scales within scales.
#include <math.h>

#include "harness/check/pattern.h"
#include "support/suspects.h"

// The bits that the kernel below overlooks.
static struct { int integer, scale, minimum; } lost;

// Sums the integers and the minima apart, as fast kernels do.
static float factored_product(const host_task *task, int64_t row, int64_t column) {
    const view *w = &task->problem->views[MATMUL_W];
    const format *storage = format_of(w->type);
    float scaled = 0, minima = 0;
    for (int64_t first = 0; first < w->shape[2]; first += storage->block_values) {
        quantized_block block;
        storage->read_block(host_pointer(w->address), (value_range){column * w->strides[1] + first},
                            &block);
        for (int i = 0; i < storage->block_values; i++) {
            int group = i / storage->group_values;
            float x = *value_at(task, MATMUL_X, row, first + i);
            scaled += x * (float)(block.integers[i] & ~lost.integer) * block.scale *
                      (float)(block.group_scales[group] & ~lost.scale);
            minima += x * block.minimum * (float)(block.group_minima[group] & ~lost.minimum);
        }
    }
    return scaled - minima;
}

KERNEL(factored) {
    for (int64_t row = 0; row < task->problem->axes[MATMUL_M]; row++)
        for (int64_t column = 0; column < task->problem->axes[MATMUL_N]; column++)
            *value_at(task, MATMUL_OUT, row, column) = factored_product(task, row, column);
}

TEST(a_kernel_may_sum_the_minima_apart) {
    ASSERT_PASSES("matmul m=8 n=200 k=32 w=q4_1 w.layout=plain", factored);
    ASSERT_PASSES("matmul m=8 n=50 k=256 w=q5_k w.layout=plain", factored);
}

static void assert_every_bit_shows(const char *line, int *mask, int bits) {
    for (*mask = 1; *mask < 1 << bits; *mask *= 2)
        ASSERT_VERDICT(check_kernel(line, factored, LOOSEST_ARITHMETIC), FAULT_WRONG, "");
    *mask = 0;
}

TEST(the_exact_round_shows_any_lost_bit) {
    const char *q5_k = "matmul m=1 n=4 k=512 w=q5_k w.layout=plain data=integers";
    const char *q6_k = "matmul m=1 n=4 k=512 w=q6_k w.layout=plain data=integers";
    assert_every_bit_shows(q5_k, &lost.integer, 5);
    assert_every_bit_shows(q5_k, &lost.scale, 6);
    assert_every_bit_shows(q5_k, &lost.minimum, 6);
    assert_every_bit_shows(q6_k, &lost.integer, 6);
    assert_every_bit_shows(q6_k, &lost.scale, 8);
}

TEST(drawn_integers_fit_bf16_and_flip_every_bit_of_a_block) {
    enum { BLOCKS = 200 };
    FOR_EACH_TYPE (type, any_quantized) {
        const format *storage = format_of(type);
        if (!storage->write_block)
            continue;
        uint8_t first[256], next[256], flipped[256] = {0};
        int zero_scales = 0, constant_bits = 0;
        pattern_draw_block(PATTERN_INTEGERS, type, BLOCKS, first);
        for (uint64_t seed = 0; seed < BLOCKS; seed++) {
            quantized_block block;
            float values[FORMAT_MAX_BLOCK];
            pattern_draw_block(PATTERN_INTEGERS, type, seed, next);
            storage->read_block(next, (value_range){0}, &block);
            storage->decode(next, (value_range){0, storage->block_values}, values);
            zero_scales += block.scale == 0;
            for (int i = 0; i < storage->block_values; i++)
                assert_true(values[i] == roundf(values[i]) && fabsf(values[i]) <= 256);
            for (int i = 0; i < storage->block_bytes; i++)
                flipped[i] |= first[i] ^ next[i];
        }
        for (int i = 0; i < storage->block_bytes; i++)
            constant_bits += 8 - __builtin_popcount(flipped[i]);
        assert_in_range(zero_scales, !storage->has_exponent_scale, BLOCKS / 4);
        assert_in_range(constant_bits, 0, 10 * (1 + storage->has_minimum)); // the f16s' fractions
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_may_sum_the_minima_apart),
        cmocka_unit_test(the_exact_round_shows_any_lost_bit),
        cmocka_unit_test(drawn_integers_fit_bf16_and_flip_every_bit_of_a_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
