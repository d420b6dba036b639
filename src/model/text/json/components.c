// What stands before and after the model. Each component is an object with a "type", or a
// "Sequence" of them.
#include "base/sizes.h"
#include "model/text/json/json.h"

// `part` has the type `type`, and is not a sequence.
typedef assay_status part_reader(assay_tokenizer *self, const char *type, const json_t *part,
                                 assay_error *error);

static assay_status read_string(const json_t *part, const char *key, span *result,
                                assay_error *error) {
    *result = span_of_json(member(part, key));
    return result->data ? ASSAY_OK
                        : FAIL(error, ASSAY_ERROR_FILE, "its %s has no \"%s\"",
                               string_member(part, "type"), key);
}

static assay_status read_pattern(const json_t *part, step_strings *strings, assay_error *error) {
    strings->regex = span_of_json(member(member(part, "pattern"), "Regex"));
    strings->literal = span_of_json(member(member(part, "pattern"), "String"));
    if (!strings->regex.data && !strings->literal.data)
        return FAIL(error, ASSAY_ERROR_FILE, "its %s has no \"pattern\"",
                    string_member(part, "type"));
    return ASSAY_OK;
}

static assay_status read_normalizer(assay_tokenizer *self, const char *type, const json_t *part,
                                    assay_error *error) {
    static const char *const forms[] = {"NFD", "NFC", "NFKD", "NFKC"};
    step_strings strings = {0};
    for (int i = 0; i < COUNT_OF(forms); i++)
        if (strcmp(type, forms[i]) == 0)
            return steps_add(&self->steps, (step){STEP_NORMAL_FORM, i >= 2, i % 2}, strings, error);
    if (strcmp(type, "Prepend") == 0) {
        TRY(read_string(part, "prepend", &strings.content, error));
        return steps_add(&self->steps, (step){STEP_PREPEND}, strings, error);
    }
    if (strcmp(type, "Replace") != 0)
        return FAIL_UNKNOWN(error, "normalizer", type);
    TRY(read_pattern(part, &strings, error));
    TRY(read_string(part, "content", &strings.content, error));
    return steps_add(&self->steps, (step){STEP_REPLACE}, strings, error);
}

static assay_status read_split(step_list *steps, const json_t *part, assay_error *error) {
    static const char *const names[] = {
        [SPLIT_ISOLATED] = "Isolated",
        [SPLIT_REMOVED] = "Removed",
        [SPLIT_WITH_PREVIOUS] = "MergedWithPrevious",
        [SPLIT_WITH_NEXT] = "MergedWithNext",
        [SPLIT_CONTIGUOUS] = "Contiguous",
    };
    step_strings strings = {0};
    TRY(read_pattern(part, &strings, error));
    step split = {STEP_SPLIT, .is_inverted = json_is_true(member(part, "invert"))};
    for (; (int)split.split < COUNT_OF(names); split.split++)
        if (member_is(part, "behavior", names[split.split]))
            return steps_add(steps, split, strings, error);
    return FAIL_UNKNOWN(error, "behavior", string_member(part, "behavior"));
}

static assay_status read_byte_level(step_list *steps, const json_t *part, assay_error *error) {
    if (json_is_true(member(part, "add_prefix_space")))
        TRY(steps_add(steps, (step){STEP_PREPEND, .prepend = PREPEND_IF_MISSING},
                      (step_strings){.content = span_of(" ")}, error));
    if (!json_is_false(member(part, "use_regex")))
        TRY(steps_add_isolate(steps, GPT2_WORDS, error));
    return steps_add(steps, (step){STEP_SPELL_BYTES}, (step_strings){0}, error);
}

static assay_status read_metaspace_options(const json_t *part, bool *prepends, assay_error *error) {
    if (!member_is(part, "replacement", SPACE_MARK))
        return FAIL_UNKNOWN(error, "Metaspace replacement", string_member(part, "replacement"));
    const char *scheme = string_member(part, "prepend_scheme");
    bool never = strcmp(scheme, "never") == 0;
    if (*scheme && !never && strcmp(scheme, "always") != 0 && strcmp(scheme, "first") != 0)
        return FAIL_UNKNOWN(error, "prepend_scheme", scheme);
    *prepends = !never && !json_is_false(member(part, "add_prefix_space"));
    return ASSAY_OK;
}

static assay_status read_metaspace(step_list *steps, const json_t *part, assay_error *error) {
    bool prepends;
    TRY(read_metaspace_options(part, &prepends, error));
    TRY(steps_add_mark_spaces(steps, error));
    prepend_rule rule = member_is(part, "prepend_scheme", "first") ? PREPEND_IF_MISSING_AT_START
                                                                   : PREPEND_IF_MISSING;
    if (prepends)
        TRY(steps_add(steps, (step){STEP_PREPEND, .prepend = rule},
                      (step_strings){.content = span_of(SPACE_MARK)}, error));
    if (json_is_false(member(part, "split")))
        return ASSAY_OK;
    return steps_add(steps, (step){STEP_SPLIT, .split = SPLIT_WITH_NEXT},
                     (step_strings){.literal = span_of(SPACE_MARK)}, error);
}

static assay_status read_pretokenizer(assay_tokenizer *self, const char *type, const json_t *part,
                                      assay_error *error) {
    if (strcmp(type, "Split") == 0)
        return read_split(&self->steps, part, error);
    if (strcmp(type, "ByteLevel") == 0)
        return read_byte_level(&self->steps, part, error);
    if (strcmp(type, "Metaspace") == 0)
        return read_metaspace(&self->steps, part, error);
    if (strcmp(type, "Digits") != 0)
        return FAIL_UNKNOWN(error, "pre-tokenizer", type);
    bool singly = json_is_true(member(part, "individual_digits"));
    return steps_add_isolate(&self->steps, singly ? "\\p{N}" : "\\p{N}+", error);
}

static assay_status read_postprocessor(assay_tokenizer *self, const char *type, const json_t *part,
                                       assay_error *error) {
    if (strcmp(type, "ByteLevel") == 0) // it changes only the offsets of tokens
        return ASSAY_OK;
    if (strcmp(type, "TemplateProcessing") != 0)
        return FAIL_UNKNOWN(error, "post-processor", type);
    const json_t *items = member(part, "single");
    size_t count = json_array_size(items);
    const json_t *first = member(json_array_get(items, 0), "SpecialToken");
    if (count != (first ? 2U : 1U) || !member(json_array_get(items, count - 1), "Sequence"))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "its TemplateProcessing does more than put one token before the text");
    if (!first)
        return ASSAY_OK;
    const char *name = string_member(first, "id");
    const json_t *ids = member(member(member(part, "special_tokens"), name), "ids");
    int64_t id = json_integer_value(json_array_get(ids, 0));
    if (json_array_size(ids) != 1 || !json_is_integer(json_array_get(ids, 0)) || id < 0 ||
        id >= self->model.vocabulary.count)
        return FAIL(error, ASSAY_ERROR_FILE, "its TemplateProcessing has no valid id for '%s'",
                    name);
    self->info.begin_token = (int32_t)id;
    return ASSAY_OK;
}

// Decoding undoes the spelling that the pre-tokenizer chose, so there is little more to learn.
static assay_status read_decoder(assay_tokenizer *self, const char *type, const json_t *part,
                                 assay_error *error) {
    if (strcmp(type, "Metaspace") == 0)
        return read_metaspace_options(part, &self->drops_first_space, error);
    bool gives_space = member_is(part, "content", " ");
    if (strcmp(type, "Strip") == 0 && gives_space &&
        json_integer_value(member(part, "start")) == 1 &&
        json_integer_value(member(part, "stop")) == 0) {
        self->drops_first_space = true;
        return ASSAY_OK;
    }
    bool restores_spaces = strcmp(type, "Replace") == 0 && gives_space &&
                           member_is(member(part, "pattern"), "String", SPACE_MARK);
    if (restores_spaces || strcmp(type, "ByteLevel") == 0 || strcmp(type, "ByteFallback") == 0 ||
        strcmp(type, "Fuse") == 0)
        return ASSAY_OK;
    return FAIL_UNKNOWN(error, "decoder", type);
}

// Jansson bounds the depth of sequences.
static assay_status read_component(assay_tokenizer *self, const json_t *part, const char *list_key,
                                   part_reader *read, assay_error *error) {
    if (!part)
        return ASSAY_OK;
    if (!member_is(part, "type", "Sequence"))
        return read(self, string_member(part, "type"), part, error);
    const json_t *list = member(part, list_key);
    if (!json_is_array(list))
        return FAIL(error, ASSAY_ERROR_FILE, "its Sequence has no \"%s\"", list_key);
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(read_component(self, json_array_get(list, i), list_key, read, error));
    return ASSAY_OK;
}

assay_status json_read_steps(assay_tokenizer *self, const json_t *root, assay_error *error) {
    TRY(read_component(self, member(root, "normalizer"), "normalizers", read_normalizer, error));
    self->steps.normalizer_count = self->steps.count;
    TRY(read_component(self, member(root, "pre_tokenizer"), "pretokenizers", read_pretokenizer,
                       error));
    TRY(read_component(self, member(root, "post_processor"), "processors", read_postprocessor,
                       error));
    return read_component(self, member(root, "decoder"), "decoders", read_decoder, error);
}
