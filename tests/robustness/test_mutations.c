// A short, seeded round of each fuzz target: its seeds, then the same with random damage. It has no
// coverage to guide it, so any compiler builds it; scripts/fuzz.sh is the long search.
#include <sys/stat.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "fuzz/targets.h"
#include "support/kernel_files.h"
#include "support/tiny_tokenizers.h"

enum { MUTATIONS = 300, MOST_SEEDS = 64 };

typedef struct seed_list {
    text seeds[MOST_SEEDS];
    int count;
} seed_list;

static void keep(span seed, void *user) {
    seed_list *list = user;
    assert_true(list->count < MOST_SEEDS);
    text_add_span(&list->seeds[list->count++], seed);
}

// Replaces up to 3 bytes, or all the rest, with a byte, an awkward word, a part of it, or nothing.
static text mutate(span seed, uint64_t key) {
    static const char *const awkward[] = {
        "0", "-1", "1e308", "4294967296", "1e-40", "\xff\xff\xff\x7f", "\"", "9223372036854775807"};
    size_t start = random_at(key, 0) % seed.length, left = seed.length - start;
    uint64_t kind = random_at(key, 1) % 8, choice = random_at(key, 2);
    size_t removed = kind == 0 ? left : kind < 4 ? 1 : random_at(key, 3) % 4;
    text out = {0};
    text_add_span(&out, span_between(seed, 0, start));
    if (kind > 0 && kind < 4)
        text_add_bytes(&out, &choice, 1);
    else if (kind == 4 || kind == 5)
        text_add_span(&out, span_of(awkward[choice % COUNT_OF(awkward)]));
    else if (kind == 6)
        text_add_span(&out, span_between(seed, start, start + choice % left));
    text_add_span(&out, span_from(seed, start + (removed < left ? removed : left)));
    return out;
}

static const char *folder;

TEST(seeds_pass_and_damage_does_no_harm) {
    const fuzz_target *target = *state;
    test_path own = temporary_path(folder, target->name);
    assert_int_equal(mkdir(own.string, 0700), 0);
    seed_list list = {0};
    target->make_seeds(&(seeding){own.string, keep, &list});
    REQUIRE(list.count > 0, "there are no seeds");
    assay_error error;
    for (int i = 0; i < list.count; i++)
        ASSERT_OK(fuzz_run(target, own.string, span_of_text(&list.seeds[i]), &error), &error);
    int refused = 0;
    for (int i = 0; i < MUTATIONS; i++) {
        text input = mutate(span_of_text(&list.seeds[i % list.count]), random_at(1, (uint64_t)i));
        refused += fuzz_run(target, own.string, span_of_text(&input), &error) != ASSAY_OK;
        text_free(&input);
    }
    assert_in_range(refused, 1, MUTATIONS - 1);
    for (int i = 0; i < list.count; i++)
        text_free(&list.seeds[i]);
}

// ---- Inputs that once did harm ----

static assay_status run_kernel_file(const char *source, assay_error *error) {
    return fuzz_run(&target_kernel_file, folder, span_of(source), error);
}

TEST(a_form_feed_in_wgsl_is_passed) {
    assay_error error;
    ASSERT_OK(run_kernel_file(COPY_FILE "\f \v", &error), &error);
}

TEST(a_vector_of_vectors_does_not_use_up_the_stack) {
    text source = {0};
    text_add(&source, COPY_FILE "@group(0) @binding(2) var<uniform> p: ");
    while (source.length < 1000000)
        text_add_span(&source, span_of("vec2<"));
    assay_error error;
    ASSERT_FAILS(run_kernel_file(source.data, &error), &error, ASSAY_ERROR_ARGUMENT,
                 "0 uniform bindings, but the source has 1");
    text_free(&source);
}

TEST(a_parameter_does_not_become_infinite) {
    assay_error error;
    ASSERT_FAILS(run_kernel_file(COPY_FILE "//@ params f32(1e39)", &error), &error,
                 ASSAY_ERROR_ARGUMENT, "1e+39 is too large for f32");
}

TEST(a_tokenizer_cannot_blow_up_a_text) {
    json_t *described = tiny_sentencepiece();
    json_t *steps = json_object_get(json_object_get(described, "normalizer"), "normalizers");
    for (int i = 0; i < 15; i++)
        json_array_append_new(steps, json_pack("{ss s{ss} ss}", "type", "Replace", "pattern",
                                               "String", "a", "content", "aaaaaaaaaa"));
    assay_error error;
    assert_null(
        assay_tokenizer_open(write_tokenizer(folder, described, NULL, NULL).string, &error));
    ASSERT_FAILS(error.status, &error, ASSAY_ERROR_UNSUPPORTED, "65536 times as long");
}

int main(void) {
    void *home;
    if (temporary_setup(&home) != 0)
        return 1;
    folder = home;
    const struct CMUnitTest finds[] = {
        cmocka_unit_test(a_form_feed_in_wgsl_is_passed),
        cmocka_unit_test(a_vector_of_vectors_does_not_use_up_the_stack),
        cmocka_unit_test(a_parameter_does_not_become_infinite),
        cmocka_unit_test(a_tokenizer_cannot_blow_up_a_text),
    };
    int failures = cmocka_run_group_tests(finds, NULL, NULL);
    for (const fuzz_target *const *next = fuzz_targets; *next; next++) {
        const struct CMUnitTest tests[] = {
            {(*next)->name, seeds_pass_and_damage_does_no_harm, .initial_state = (void *)*next}};
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return temporary_teardown(&home) != 0 || failures;
}
