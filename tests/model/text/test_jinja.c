// The sandbox's limits and refusals. tests/conformance compares the language with Jinja itself.
#include "base/sizes.h"
#include "model/text/jinja/jinja.h"
#include "support/testing.h"

static assay_status render(const char *source, jinja_output *output, assay_error *error) {
    jinja_output_free(output);
    return jinja_render(&(jinja_input){.source = span_of(source)}, output, error);
}

static void assert_refused(const char *source, const char *cause) {
    jinja_output output = {0};
    assay_error error;
    ASSERT_FAILS(render(source, &output, &error), &error, ASSAY_ERROR_UNSUPPORTED, cause);
    assert_int_equal(output.text.length, 0);
}

TEST(white_space_and_scopes_are_as_in_transformers) {
    jinja_output output = {0};
    assay_error error;
    ASSERT_OK(render("{% set ns = namespace(sum=0) %}\r\n"
                     "  {% for i in range(1, 4) if i != 2 %}\n"
                     "    {% set ns.sum = ns.sum + i %}{% set lost = i %}\n"
                     "  {{- i / 2 }}\n"
                     "  {% endfor %}\n"
                     "{{ ns.sum, lost is defined }}\n",
                     &output, &error),
              &error);
    assert_string_equal(output.text.data, "0.5\n1.5\n(4, False)");
    jinja_output_free(&output);
}

TEST(the_default_of_map_stands_in_for_any_step) {
    jinja_output output = {0};
    assay_error error;
    ASSERT_OK(render("{{ [{}, {'a': []}, {'a': [{}]}, {'a': [{'b': 1}]}]"
                     " | map(attribute='a.0.b', default='-') | join }}",
                     &output, &error),
              &error);
    assert_string_equal(output.text.data, "---1");
    jinja_output_free(&output);
}

TEST(what_cannot_be_run_is_refused_by_line) {
    static const char *const cases[][2] = {
        {"\n\n{% include 'other' %}", "line 3: the tag 'include' is not supported"},
        {"{#\n#}{{ 'a'\n | wordwrap }}", "line 3: the filter 'wordwrap' is not supported"},
        {"\r\n{{ [].append(1) }}", "line 2: the function 'append' is undefined or not supported"},
        {"{{ '\n' }}{{ ''.__class__.__mro__ }}", "line 2: '__class__' is undefined"},
        {"{{ 1 | tojson(colour=1) }}", "line 1: tojson is given an argument that is not"},
        {"{{ '{:>4}'.format(1) }}", "line 1: the field {:>4}"},
        {"\n{% if 1 %}\n\n", "line 2: there is no endif"},
        {"\n{{ 'a }}\n\n", "line 2: a string is not closed"},
        {"a\n\xff", "line 2: it is not valid UTF-8"},
        {"{{ range(*[1]) }}", "line 1: unpacking arguments with * or ** is not supported"},
        {"{{ dict(a=1, **{}) }}", "line 1: unpacking arguments with * or ** is not supported"},
        {"{{ 2 ** 63 }}", "does not fit in 64 bits"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

#define GROW(start, step)                                                                          \
    "{% set ns = namespace(x=" start ") %}"                                                        \
    "{% for i in range(999) %}{% set ns.x = " step " %}{% endfor %}"

TEST(nothing_runs_or_grows_without_end) {
    assert_refused(
        "{% set s = 'a' * 99999 %}{% for i in range(99999) %}{{ s | length }}{% endfor %}",
        "50 million steps");
    assert_refused(GROW("'a'", "ns.x + ns.x"), "more than 16 MiB");
    assert_refused(GROW("[]", "[ns.x]") "{{ ns.x }}", "more than 256 deep");
    assert_refused("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "more than 256 deep");
    assert_refused("{{ range(100001) }}", "more than 100000 items");
}

TEST(nothing_nests_until_the_stack_ends) {
    static const char *const parts[][2] = {
        {"{{ ", "("},       {"{{ ", "["},     {"{{ ", "-"},        {"{{ ", "not "},
        {"{{ ", "1 + "},    {"{{ x", "|d(x"}, {"{{ ", "x is eq "}, {"{{ ", "1 if 0 else "},
        {"", "{% if 1 %}"}, {"{% for ", "("},
    };
    for (int i = 0; i < COUNT_OF(parts); i++) {
        text source = {0};
        text_add(&source, "%s", parts[i][0]);
        while (source.length < 100000)
            text_add_span(&source, span_of(parts[i][1]));
        text_add(&source, "%s", i + 1 < COUNT_OF(parts) ? "1 }}" : "%}");
        assert_refused(source.data, "line 1: ");
        text_free(&source);
    }
}

TEST(adding_to_a_string_takes_linear_memory) {
    jinja_output output = {0};
    assay_error error;
    ASSERT_OK(render("{% set line = 'a' * 4000 %}" GROW("''", "ns.x + line") "{{ ns.x | length }}",
                     &output, &error),
              &error);
    assert_string_equal(output.text.data, "3996000");
    jinja_output_free(&output);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(white_space_and_scopes_are_as_in_transformers),
        cmocka_unit_test(the_default_of_map_stands_in_for_any_step),
        cmocka_unit_test(what_cannot_be_run_is_refused_by_line),
        cmocka_unit_test(nothing_runs_or_grows_without_end),
        cmocka_unit_test(nothing_nests_until_the_stack_ends),
        cmocka_unit_test(adding_to_a_string_takes_linear_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
