// Chat templates. Only the conversation has a ¤, so each one in the output must be the caller's.
#include "base/sizes.h"
#include "fuzz/targets.h"
#include "model/text/jinja/jinja.h"
#include "model/text/unicode.h"

#define VARIABLES                                                                                  \
    "{\"messages\": [{\"role\": \"system\", \"content\": \" ¤a, é\\n\"},"                        \
    " {\"role\": \"user\", \"content\": [{\"type\": \"text\", \"¤\": \"<¤>\"}]}],"               \
    " \"tools\": [{\"name\": \"¤\", \"n\": [1, -2.5, true, null]}], \"s\": \"¤ b\\r\\n¤\"}"

static void make_seeds(const seeding *out) {
    static const char *const seeds[] = {
        "{%- set ns = namespace(last=-1) %}\n{# note #}\n{% for m in messages[::-1] if m.role %}\n"
        "  {%- if m.content is string and loop.index0 > ns.last %}{{ m['content'] | trim + '\\n' }}"
        "{% elif not loop.last %}{% continue %}{% else %}{% break %}{% endif -%}\n{% endfor %}",
        "{% macro show(x, depth=1) %}{% for k, v in x | dictsort %}{{ k ~ depth }}"
        "{{ show(v, depth + 1) if v is mapping else v | tojson(indent=2) }}{% endfor %}"
        "{{ caller() if caller }}{% endmacro %}{% call show(tools[0]) %}!{% endcall %}",
        "{% set a | upper %}{{ s.split(' ', 1)[-1].strip().replace('b', s) }}{% endset %}"
        "{{ a | indent(2), '%s' % a, '{}'.format(s[1:]), s.splitlines(), s.partition('b') }}",
        "{{ messages | selectattr('role', 'in', ('user',)) | map(attribute='content.0') | list }}"
        "{{ range(9) | reject('odd') | unique | sort(true) | join(s), {'a': 7 // 2 ** 2 % 1.5} }}",
        "{% raw %}{{{% endraw %}{% with n = '12' | int %}{{ (n / 7) | round(2), -n | abs }}"
        "{% endwith %}{% filter e %}{{ s | title }}{{ strftime_now('%Y') }}{% endfilter %}",
    };
    for (int i = 0; i < COUNT_OF(seeds); i++)
        out->visit(span_of(seeds[i]), out->user);
}

static assay_status run(const char *folder, span input, assay_error *error) {
    (void)folder;
    json_t *variables = json_loads(VARIABLES, 0, NULL);
    jinja_output output = {0};
    assay_status status =
        jinja_render(&(jinja_input){.source = input, .given = variables}, &output, error);
    span written = span_of_text(&output.text);
    REQUIRE(utf8_is_valid(written) && output.origins.length == written.length, "bad output");
    bool may_spell_it = span_contains(input, "¤") || span_contains(input, "a4") ||
                        span_contains(input, "A4") || span_contains(input, "244");
    for (span rest = written; !may_spell_it && span_skip_past(&rest, "¤");)
        REQUIRE(output.origins.data[rest.data - written.data - 1] == FROM_CALLER,
                "the caller's text became the template's");
    jinja_output_free(&output);
    json_decref(variables);
    return status;
}

const fuzz_target target_chat_template = {"chat_template", make_seeds, run};
