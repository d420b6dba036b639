// The checker must reject attention that sees one key too few or too many, even among 32,768 and
// under the widest bound that a variant can claim.
#include <float.h>

#include "backends/cpu/attention/attention.h"
#include "support/suspects.h"

enum { LONGEST_HEAD = 592 };

// ---- Attention that is told which keys to take ----

// What becomes of a position that the row `sees`, or does not.
typedef enum treatment { SKIPPED, WEIGHED, WEIGHED_AS_ZERO } treatment;

typedef struct sighting {
    const memory *keys;
    int64_t position;
    key_range range;
    bool sees;
} sighting;

typedef treatment key_rule(sighting key);

// As much rounding as the kernel declares, which is none of its faults.
static float rounded(double value) {
    return bf16_to_float(bf16_from_float((float)value));
}

static double score_of(const memory *keys, const float *q, int64_t position) {
    const problem *problem = keys->problem;
    int64_t dim = problem->axes[ATTENTION_HEAD_DIM];
    float spare[LONGEST_HEAD];
    const float *key = memory_key(keys, position, 0, dim, spare);
    double sum = 0, cap = problem->parameters[ATTENTION_SOFTCAP];
    for (int64_t i = 0; i < dim; i++)
        sum += rounded(q[i]) * rounded(key[i]);
    sum *= attention_scale(problem);
    return cap > 0 ? cap * tanh(sum / cap) : sum;
}

static void attend(const memory *keys, int64_t row, int64_t head, key_rule *rule) {
    int64_t dim = keys->problem->axes[ATTENTION_HEAD_DIM];
    int64_t value_dim = keys->problem->axes[ATTENTION_VALUE_DIM];
    float q[LONGEST_HEAD], values[LONGEST_HEAD];
    run_decode(memory_head(keys, ATTENTION_Q, row, head, 0, dim), q);
    key_range range = attention_keys(keys->problem, &keys->own, row);
    double largest = -DBL_MAX, total = 0, sums[LONGEST_HEAD] = {0};
    for (int64_t position = max_i64(range.begin - 1, 0); position <= range.end; position++) {
        bool sees = position >= range.begin && position < range.end;
        treatment how =
            rule((sighting){keys, position, range, sees && !mask_hides(keys, row, position)});
        if (how == SKIPPED)
            continue;
        double score = how == WEIGHED ? score_of(keys, q, position) : -INFINITY;
        double shrink = exp(fmin(largest - score, 0));
        largest = fmax(largest, score);
        double weight = exp(score - largest);
        const float *value = memory_value(keys, position, 0, value_dim, values);
        total = total * shrink + weight;
        for (int64_t i = 0; i < value_dim; i++)
            sums[i] = sums[i] * shrink + (double)rounded(weight) * rounded(value[i]);
    }
    total = softmax_close(keys, row, head, largest, total);
    for (int64_t i = 0; i < value_dim; i++)
        values[i] = total == 0 ? 0 : (float)(sums[i] / total);
    run_write(memory_head(keys, ATTENTION_OUT, row, head, 0, value_dim), values);
}

static void attend_all(const host_task *task, key_rule *rule) {
    const problem *problem = task->problem;
    for (int64_t sequence = 0; sequence < count_sequences(problem); sequence++) {
        for (int64_t head = 0; head < problem->axes[ATTENTION_HEADS]; head++) {
            memory keys = memory_of(task, sequence, head / heads_in_group(problem));
            for (int64_t row = 0; row < keys.own.count; row++)
                attend(&keys, row, head, rule);
        }
    }
}

// Opens the rule of a kernel called `name`.
#define RULE(name)                                                                                 \
    static key_rule name##_rule;                                                                   \
    KERNEL(name) {                                                                                 \
        attend_all(task, name##_rule);                                                             \
    }                                                                                              \
    static treatment name##_rule(sighting key)

static treatment weighed_if(bool condition) {
    return condition ? WEIGHED : SKIPPED;
}

RULE(right) {
    return weighed_if(key.sees);
}

TEST(rounding_passes_if_it_is_declared) {
    ASSERT_QUICK_CHECK(op_attention, right, FAULT_NONE);
    ASSERT_REJECTED("attention ctx=100 heads=2 kv_heads=1", right, FAULT_WRONG, "");
}

// Among this many queries, some have two large scores that rounding could put in either order.
TEST(rounding_passes_beside_outliers) {
    const char *line = "attention rows=40 ctx=200 heads=8 kv_heads=1 head_dim=64 data=outliers";
    ASSERT_VERDICT(check_kernel(line, right, LOOSEST_ARITHMETIC), FAULT_NONE, "");
}

// ---- Keys lost from a long context ----

static key_range lost;

RULE(loses_keys) {
    return weighed_if(key.sees && (key.position < lost.begin || key.position >= lost.end));
}

static verdict check_without(int64_t first, int64_t count) {
    lost = (key_range){first, first + count};
    return check_kernel("attention ctx=32768 heads=2 kv_heads=1 head_dim=128 kv=f16", loses_keys,
                        LOOSEST_ARITHMETIC);
}

static void assert_loss_shows(int64_t first, int64_t count) {
    fault found = check_without(first, count).fault;
    REQUIRE(found == FAULT_WRONG || found == FAULT_WRONG_ON_AVERAGE,
            "losing %d keys from %d on gives the fault %s", (int)count, (int)first,
            fault_name(found));
}

TEST(no_loss_hides_among_32768_keys) {
    ASSERT_VERDICT(check_without(0, 0), FAULT_NONE, "");
    assert_loss_shows(0, 32768); // the result is all zeros
    assert_loss_shows(12288, 256);
    assert_loss_shows(20016, 16);
    assert_loss_shows(32767, 1);
    assert_loss_shows(12345, 1); // at the edge of nothing
}

// ---- Edges ----

static bool has_parameter(sighting key, int parameter) {
    return key.keys->problem->parameters[parameter] != 0;
}

RULE(has_a_short_window) {
    return weighed_if(key.sees && (key.position > key.range.begin || key.range.begin == 0));
}

RULE(has_a_long_window) {
    return weighed_if(key.sees || key.position < key.range.begin);
}

// It stays among the slots that some row sees.
RULE(has_a_long_window_after_the_first_row) {
    int64_t oldest = attention_keys(key.keys->problem, &key.keys->own, 0).begin;
    return weighed_if(key.sees || (key.position < key.range.begin && key.position >= oldest));
}

RULE(loses_the_key_at_the_wrap) {
    int64_t capacity = key.keys->problem->axes[ATTENTION_CAPACITY];
    return weighed_if(key.sees && (key.position % capacity || key.position == 0));
}

RULE(does_not_see_itself) {
    bool is_own = has_parameter(key, ATTENTION_CAUSAL) && key.position == key.range.end - 1;
    return weighed_if(key.sees && !is_own);
}

RULE(sees_the_next_row) {
    int64_t end = key.keys->own.earlier + key.keys->problem->axes[ATTENTION_ROWS];
    return weighed_if(key.sees || (key.position == key.range.end && key.position < end));
}

RULE(ignores_the_mask) {
    return weighed_if(key.position >= key.range.begin && key.position < key.range.end);
}

RULE(multiplies_an_unseen_slot_by_zero) {
    return key.sees ? WEIGHED : WEIGHED_AS_ZERO;
}

TEST(a_window_must_be_exact) {
    ASSERT_QUICK_CHECK(op_attention, has_a_short_window, FAULT_WRONG);
    ASSERT_QUICK_CHECK(op_attention, has_a_long_window, FAULT_WRONG);
    ASSERT_QUICK_CHECK(op_attention, has_a_long_window_after_the_first_row, FAULT_WRONG);
    ASSERT_QUICK_CHECK(op_attention, loses_the_key_at_the_wrap, FAULT_WRONG);
}

TEST(a_row_must_see_just_the_new_rows_that_it_may) {
    ASSERT_QUICK_CHECK(op_attention, does_not_see_itself, FAULT_WRONG);
    ASSERT_QUICK_CHECK(op_attention, sees_the_next_row, FAULT_WRONG);
    ASSERT_QUICK_CHECK(op_attention, ignores_the_mask, FAULT_WRONG);
}

TEST(an_unseen_slot_must_not_be_used) {
    ASSERT_QUICK_CHECK(op_attention, multiplies_an_unseen_slot_by_zero, FAULT_NOT_FINITE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_passes_if_it_is_declared),
        cmocka_unit_test(rounding_passes_beside_outliers),
        cmocka_unit_test(no_loss_hides_among_32768_keys),
        cmocka_unit_test(a_window_must_be_exact),
        cmocka_unit_test(a_row_must_see_just_the_new_rows_that_it_may),
        cmocka_unit_test(an_unseen_slot_must_not_be_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
