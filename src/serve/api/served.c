#include "serve/api/served.h"

#include <stdlib.h>
#include <string.h>

#define MESSAGES "[{\"role\": \"user\", \"content\": \"Hi\"}]"
#define BARE_TOOLS "[{\"type\": \"function\", \"function\": {\"name\": \"now\"}}]"
#define THINKING(truth) "{\"enable_thinking\": " truth ", \"thinking\": " truth "}"
#define EFFORT(level) "{\"reasoning_effort\": \"" level "\"}"

// A template that refuses the first conversation may take others, so it gets the benefit of that.
static bool tells_apart(const assay_tokenizer *tokenizer, const char *variables,
                        const assay_chat *other) {
    const assay_chat *chat = ASSAY_CHAT(.messages = MESSAGES, .variables = variables);
    char *first = assay_tokenizer_render_messages(tokenizer, chat, NULL, NULL);
    char *second = assay_tokenizer_render_messages(tokenizer, other, NULL, NULL);
    bool differs = !first || !second || strcmp(first, second) != 0;
    free(first);
    free(second);
    return differs;
}

static bool renders(const assay_tokenizer *tokenizer, const assay_chat *chat) {
    char *rendering = assay_tokenizer_render_messages(tokenizer, chat, NULL, NULL);
    bool is_rendered = rendering != NULL;
    free(rendering);
    return is_rendered;
}

template_features template_features_of(const assay_tokenizer *tokenizer) {
    bool has_tools =
        tells_apart(tokenizer, NULL, ASSAY_CHAT(.messages = MESSAGES, .tools = SAMPLE_TOOLS));
    return (template_features){
        .has_tools = has_tools,
        .needs_descriptions =
            !renders(tokenizer, ASSAY_CHAT(.messages = MESSAGES, .tools = BARE_TOOLS)),
        .calls = template_call_format(tokenizer, has_tools),
        .has_switch = tells_apart(tokenizer, THINKING("true"),
                                  ASSAY_CHAT(.messages = MESSAGES, .variables = THINKING("false"))),
        .has_effort = tells_apart(tokenizer, EFFORT("low"),
                                  ASSAY_CHAT(.messages = MESSAGES, .variables = EFFORT("high"))),
    };
}

bool served_model_ignores(const served_model *self, const char *field) {
    for (int i = 0; i < self->ignored_count; i++)
        if (strcmp(self->ignored_fields[i], field) == 0)
            return true;
    return false;
}
