// Expressions and templates.
#include <string.h>

#include "base/sizes.h"
#include "base/template.h"
#include "support/testing.h"

static const variable variables[] = {
    {"N", {VALUE_INTEGER, .integer = 3}},
    {"eps", {VALUE_REAL, .real = 1e-6}},
    {"type", {VALUE_WORD, .word = "f16"}},
    {"order", {VALUE_INTEGER, .integer = 5}},
};
static const scope names = {variables, COUNT_OF(variables)};

static const embedded_file includes[] = {
    {"inner", "{% set N = N + 1 %}\ninner {{ N }}\n"},
    {"broken", "\n\n{{ 1 / 0 }}"},
    {"itself", "{% include 'itself' %}"},
    {0},
};

typedef struct example {
    const char *input, *outcome;
} example;

#define FOR_EXAMPLES(next, ...)                                                                    \
    static const example examples[] = {__VA_ARGS__, {0}};                                          \
    for (const example *next = examples; (next)->input; (next)++) // NOLINT(bugprone-macro-*)

static assay_status expand(const char *input, bool is_c, expansion *out, assay_error *error) {
    expansion_free(out);
    return template_expand(&(template_source){"mine", input, includes, is_c}, &names, out, error);
}

static void assert_expands(const example *example, bool is_c) {
    expansion out = {0};
    assay_error error;
    ASSERT_OK(expand(example->input, is_c, &out, &error), &error);
    assert_string_equal(text_string(&out.text), example->outcome);
    expansion_free(&out);
}

TEST(expressions_follow_the_usual_rules) {
    FOR_EXAMPLES(next, {"1 + 2 * 3 - 4", "3"}, {"(1 + 2) * -N", "-9"}, {"10 - 4 - 3", "3"},
                 {"7 / 2", "3"}, {"7 % 4", "3"}, {"7 / 2.0", "3.5"}, {"2. * 4", "8.0"},
                 {"010 + 0x10", "26"}, {"eps", "1e-06"}, {".1 + .2", "0.30000000000000004"},
                 {"ceil_div(7, 2) + ceil_div(-7, 2)", "1"}, {"min(N, 2) + max(N, 2.5)", "5.0"},
                 {"log2(256)", "8"}, {"log2(6) > 2.58", "true"}, {"sqrt(16)", "4.0"},
                 {"pow(2, 62)", "4611686018427387904"}, {"pow(2, -1)", "0.5"},
                 {"pow(-1, 9223372036854775807)", "-1"}, {"N >= 3 and N < 4", "true"},
                 {"not N == 3 or false", "false"}, {"true or true and false", "true"},
                 {"type == 'f16' and type != \"f32\"", "true"}, {"type == 0", "false"},
                 {"9007199254740993 > 9007199254740992", "true"}, {"(N > 2) * 8", "8"},
                 {"N == 0 and 1 / 0", "false"}, {"N or missing", "true"}, {"order", "5"}) {
        value result;
        assay_error error;
        ASSERT_OK(expression_evaluate(next->input, &names, &result, &error), &error);
        assert_string_equal(value_in_words(result).string, next->outcome);
    }
}

TEST(a_bad_expression_says_why) {
    FOR_EXAMPLES(next, {"", "the text ends"}, {"1 +", "the text ends"}, {"(1", "expected ')'"},
                 {"1 2", "an operator at '2'"}, {"M", "unknown name 'M'"}, {"1 % 0", "by zero"},
                 {"floor(1)", "unknown function 'floor'"}, {"min(1)", "takes 2, not 1"},
                 {"type + 1", "not the word 'f16'"}, {"'open", "not closed"}, {".", "digit"},
                 {"9223372036854775807 + 1", "64 bits"}, {"pow(3, 64)", "64 bits"},
                 {"(-9223372036854775807 - 1) / -1", "64 bits"}, {"1e999", "too large"},
                 {"99999999999999999999", "too large"}, {"sqrt(-1)", "not finite"},
                 {"log2(0)", "not finite"}) {
        assay_error error;
        ASSERT_FAILS(expression_evaluate(next->input, &names, &(value){0}, &error), &error,
                     ASSAY_ERROR_ARGUMENT, next->outcome);
    }
}

TEST(templates_substitute_branch_and_repeat) {
    FOR_EXAMPLES(
        next, {"a {{ N * 2 }}u {{type}}", "a 6u f16"}, {"{ {x} } % }}", "{ {x} } % }}"},
        {"{% if N == 1 %}a{% elif N == 3 %}b{% elif N > 0 %}c{% else %}d{% endif %}", "b"},
        {"{% if missing %}{{ missing }}{% else %}no{% endif %}", "no"},
        {"{% if false %}{% if true %}a{% else %}b{% endif %}{% endif %}.", "."},
        {"{% if N % 2 %}odd{% endif %}", "odd"},
        {"{% for i in range(end=N) %}{{ i }}{% endfor %}", "012"},
        {"{% for i in range(N) %}{% for j in range(i) %}{{i}}{{j}} {% endfor %}{% endfor %}",
         "10 20 21 "},
        {"{% for i in range(1, 8, N) %}{{ i }}{% endfor %}", "147"},
        {"{% for i in range(end=6, start=2, step_by=2) %}{{ i }}{% endfor %}", "24"},
        {"{% for i in range(0) %}{{ 1 / 0 }}{% endfor %}.", "."},
        {"{% for N in range(2) %}{% set type = N %}{{type}}{% endfor %}{{N}}{{type}}", "013f16"},
        {"{% if true %}{% set M = 2 %}{% endif %}{{ M }}", "2"},
        {"a \n {%- if N -%} \n b {{- N -}} c{% endif %}", "ab3c"},
        {"a\n  {% for i in range(2) %}\r\n  b\n  {% endfor %}\nc\n", "a\n  b\n  b\nc\n"},
        {"{% include 'inner' %}\nouter {{ N }}", "inner 4\nouter 3"}, {"\xef\xbb\xbf{{ N }}", "3"})
    assert_expands(next, false);
}

TEST(initialisers_in_c_keep_their_braces) {
    FOR_EXAMPLES(
        next, {"a = {{1, 2}, {3, 4}};", "a = {{1, 2}, {3, 4}};"},
        {"a = {{0}}, b = {{x}}, c = {{}};", "a = {{0}}, b = {{x}}, c = {{}};"},
        {"int u[1][N] = {{N}}; S v[a[0]]=\n{{ -N }};",
         "int u[1][N] = {{N}}; S v[a[0]]=\n{{ -N }};"},
        {"int n = {{N}}; u[0] = {{N}}; else u[1] = {{N}};", "int n = 3; u[0] = 3; else u[1] = 3;"},
        {"#endif\nu[0] = {{N}};\n#define SET u[0] = {{N}}",
         "#endif\nu[0] = 3;\n#define SET u[0] = 3"},
        {"a[{{ N }}] = {{{ N }}, 1};", "a[3] = {3, 1};"},
        {"{% for i in range(2) %}{{{{i}}}}{% endfor %}", "{{0}}{{1}}"})
    assert_expands(next, true);
}

TEST(a_bad_template_names_its_file_and_line) {
    FOR_EXAMPLES(
        next, {"\n{{ M }}", "mine:2: unknown name 'M'"}, {"{{ N", "mine:1: expected '}}'"},
        {"{% if N %}\n{{ M }}{% endif %}", "mine:2: unknown name 'M'"},
        {"\n{% if N %}\n\n", "mine:2: this block has no endif"},
        {"{% for i in range(2) %}\n{% endif %}", "mine:2: found endif, but the block from line 1"},
        {"{% if N %}{% else %}{% else %}{% endif %}", "found else"},
        {"\n\n{% endfor %}", "mine:3: endfor ends no block"},
        {"{% while %}", "unknown tag 'while'"},
        {"{% for i in range(3) %}\n\n{{ 1 / (2 - i) }}\n{% endfor %}", "mine:3: division by zero"},
        {"{% if false %}\n{{ 1 + }}{% endif %}", "mine:2: expected a number"},
        {"{% for i in N %}", "expected 'range'"}, {"{% for i in range(eps) %}", "takes integers"},
        {"{% for i in range(0, 1, 0) %}", "a step of at least 1"},
        {"{% for i in range(start=1) %}", "needs an end"},
        {"{% include 'broken' %}", "broken:3: division by zero"},
        {"{% include 'absent' %}", "no file 'absent'"},
        {"{% include 'itself' %}", "nested more than 32 deep"},
        {"{% for i in range(pow(2, 62)) %}{% endfor %}", "loops run too long"}) {
        expansion out = {0};
        assay_error error;
        ASSERT_FAILS(expand(next->input, false, &out, &error), &error, ASSAY_ERROR_ARGUMENT,
                     next->outcome);
        expansion_free(&out);
    }
}

static void assert_repeating_fails(const char *before, const char *piece, const char *after,
                                   const char *cause) {
    text input = {0};
    text_add(&input, "%s", before);
    for (int i = 0; i < 10000; i++)
        text_add(&input, "%s", piece);
    text_add(&input, "%s", after);
    expansion out = {0};
    assay_error error;
    ASSERT_FAILS(expand(input.data, false, &out, &error), &error, ASSAY_ERROR_ARGUMENT, cause);
    expansion_free(&out);
    text_free(&input);
}

TEST(nesting_and_expansion_have_limits) {
    assert_repeating_fails("{{ ", "(", "", "nested more than 64 deep");
    assert_repeating_fails("{{ ", "- ", "", "nested more than 64 deep");
    assert_repeating_fails("", "{% if N %}", "", "nested more than 32 deep");
    assert_repeating_fails("", "{% set a = 1 %}", "", "more than 128 names");
    assert_repeating_fails("{% for i in range(9999) %}", "a", "{% endfor %}", "more than 16.0 MiB");
}

TEST(each_line_knows_where_it_came_from) {
    expansion out = {0};
    assay_error error;
    ASSERT_OK(expand("a\n{% for i in range(2) %}\nb\n{% endfor %}\n{% include 'inner' %}\n"
                     "  {% if N -%}\n\nc{% endif %}\n",
                     false, &out, &error),
              &error);
    ASSERT_OK(template_expand(&(template_source){"next", "d\n"}, NULL, &out, &error), &error);
    assert_string_equal(out.text.data, "a\nb\nb\ninner 4\nc\nd\n");
    const source_line origins[] = {{"mine", 1},  {"mine", 3}, {"mine", 3},
                                   {"inner", 2}, {"mine", 8}, {"next", 1}};
    for (int i = 0; i < COUNT_OF(origins); i++) {
        assert_string_equal(expansion_origin(&out, i + 1).path, origins[i].path);
        assert_int_equal(expansion_origin(&out, i + 1).number, origins[i].number);
    }
    assert_null(expansion_origin(&out, 0).path);
    assert_null(expansion_origin(&out, COUNT_OF(origins) + 1).path);
    expansion_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_follow_the_usual_rules),
        cmocka_unit_test(a_bad_expression_says_why),
        cmocka_unit_test(templates_substitute_branch_and_repeat),
        cmocka_unit_test(initialisers_in_c_keep_their_braces),
        cmocka_unit_test(a_bad_template_names_its_file_and_line),
        cmocka_unit_test(nesting_and_expansion_have_limits),
        cmocka_unit_test(each_line_knows_where_it_came_from),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
