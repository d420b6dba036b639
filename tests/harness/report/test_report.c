// assay report
#include <string.h>

#include "base/sizes.h"
#include "support/command.h"
#include "support/results.h"

static int occurrences(const char *string, const char *part) {
    int count = 0;
    for (; (string = strstr(string, part)); string++)
        count++;
    return count;
}

TEST(the_page_has_each_chart_and_every_row) {
    run_passing("assay report sample.json -o report.html");
    const char *page = run_passing("cat report.html");
    ASSERT_CONTAINS(page, "6 passed, <b class=\"fail\">1 failed</b>, 1 skipped");
    ASSERT_CONTAINS(page, "memory 2000 GB/s");
    ASSERT_CONTAINS(page, "tensor cores 500 TFLOP/s");
    ASSERT_CONTAINS(page, "out[0, 7] is 0, not 1.5");
    assert_int_equal(occurrences(page, "r=\"4.5\""), 6);
    assert_int_equal(occurrences(page, "<tr>"), 1 + 8);

    // The limit's 4.73 µs fills the ladder's 290 units; the rungs take 16 µs and 10 µs.
    assert_int_equal(occurrences(page, "aria-label=\"Ladder\""), 1);
    ASSERT_CONTAINS(page, "<rect class=\"rival\" y=\"-9\" width=\"85.");
    ASSERT_CONTAINS(page, "<rect class=\"colour0\" y=\"-9\" width=\"137.");

    assert_int_equal(occurrences(page, "aria-label=\"Sweep\""), 1);
    ASSERT_CONTAINS(page, "<b>matmul</b>n=4096 k=4096 w=q4_0 </figcaption>");
    assert_int_equal(occurrences(page, "</i>the library's choice"), 1);
    assert_int_equal(occurrences(page, "</i>rows_fma"), 1);
    assert_int_equal(occurrences(page, "r=\"3.5\""), 6);
}

TEST(the_page_refers_to_nothing_outside_it) {
    static const char *const references[] = {"://", "src=", "url(", "@import", "<link"};
    const char *page = run_passing("assay report sample.json -o -");
    for (int i = 0; i < COUNT_OF(references); i++)
        assert_null(strstr(page, references[i]));
}

static void mark_strings(json_t *value) {
    if (json_is_string(value))
        json_string_set(value, "<u a=\"%s\">&");
    for (size_t i = 0; i < json_array_size(value); i++)
        mark_strings(json_array_get(value, i));
    for (void *next = json_object_iter(value); next; next = json_object_iter_next(value, next))
        if (strcmp(json_object_iter_key(next), "status") != 0)
            mark_strings(json_object_iter_value(next));
}

TEST(every_name_stays_text) {
    json_t *root = sample_results(), *result;
    mark_strings(root);
    json_string_set(field(root, "results.1.variant"), "a long name, cut in éééééé<u>é");
    size_t index;
    json_array_foreach (field(root, "results"), index, result) {
        json_t *settings = field(result, "case");
        json_object_set(settings, "<u>", field(settings, "m"));
        json_object_set_new(settings, "<u b>", json_integer(1));
        json_object_del(settings, "m");
    }
    save_results(root, "<u>.json");
    const char *page = run_passing("assay report sample.json '<u>.json' -o - | iconv -f UTF-8");
    assert_int_equal(occurrences(page, "<svg"), 6);
    ASSERT_CONTAINS(page, "<h2>&lt;u a=&quot;%s&quot;&gt;&amp;</h2>");
    assert_null(strstr(page, "<u"));
}

TEST(runs_on_one_device_share_their_charts) {
    const char *page = run_passing("assay report sample.json sample.json -o -");
    assert_int_equal(occurrences(page, "<h2>Example GPU"), 1);
    assert_int_equal(occurrences(page, "r=\"4.5\""), 6);
    assert_int_equal(occurrences(page, "<tr>"), 1 + 16);

    json_t *hot = sample_results();
    json_object_set_new(hot, "hot", json_true());
    save_results(hot, "hot.json");
    page = run_passing("assay report sample.json hot.json -o -");
    assert_int_equal(occurrences(page, "<h2>Example GPU"), 2);
}

TEST(figures_that_are_missing_or_extreme_still_draw) {
    static const char *const edits[] = {
        "s/\"limits\"/\"other\"/; s/\"of_limit\"/\"x\"/; s/\"gb_per_s\"/\"y\"/",
        "s/\"read_gb_per_s\": 2000/\"read_gb_per_s\": 1e-30/; s/\"m\": 64/\"m\": 1e29/",
        "s/\"low\": [0-9.]*/\"low\": 1e-30/; s/\"m\": 2/\"m\": -2/",
    };
    for (int i = 0; i < COUNT_OF(edits); i++) {
        temporary_write_text(*state, "edit.sed", edits[i]);
        const char *page =
            run_passing("{ sed -f edit.sed sample.json >odd.json; assay report odd.json -o -; }");
        ASSERT_CONTAINS(page, "aria-label=\"Sweep\"");
        assert_int_equal(occurrences(page, "nan") + occurrences(page, "inf"), 0);
    }
}

TEST(a_check_has_a_table_and_no_charts) {
    run_passing("assay check add rows=2 dim=8 --device cpu --json checked.json");
    const char *page = run_passing("assay report checked.json -o -");
    ASSERT_CONTAINS(page, "<td class=\"case\">rows=2 dim=8</td><td class=\"pass\">");
    assert_null(strstr(page, "<svg"));
}

TEST(a_refusal_leaves_files_as_they_were) {
    temporary_write_text(*state, "old.html", "old");
    run_refused("assay report sample.json old.html -o old.html", 2, "old.html is an input");
    run_refused("assay report sample.json old.html -o new.html", 2, "old.html: it is not JSON");
    assert_string_equal(run_passing("cat old.html"), "old");
    run_refused("assay report -o sample.json sample.json", 2, "sample.json is an input");
    run_refused("assay report -o new.json sample.json", 2, "will not be written to new.json");
    run_refused("assay report sample.json", 2, "-o report.html");
    run_refused("assay report -o report.html", 2, "needs a results file");
    run_refused("assay report sample.json -o absent/report.html", 2, "cannot write absent/");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_page_has_each_chart_and_every_row),
        cmocka_unit_test(the_page_refers_to_nothing_outside_it),
        cmocka_unit_test(every_name_stays_text),
        cmocka_unit_test(runs_on_one_device_share_their_charts),
        cmocka_unit_test(figures_that_are_missing_or_extreme_still_draw),
        cmocka_unit_test(a_check_has_a_table_and_no_charts),
        cmocka_unit_test(a_refusal_leaves_files_as_they_were),
    };
    return cmocka_run_group_tests(tests, results_setup, command_teardown);
}
