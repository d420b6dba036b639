// The body of a request to the server, as a chat and as a completion. One that is taken is answered
// with tokens that follow from it, and all that a client could be sent must be JSON.
#include "base/hash.h"
#include "base/sizes.h"
#include "fuzz/targets.h"
#include "serve/api/answer.h"
#include "support/tiny_tokenizers.h"

enum { VOCAB = 270, CONTEXT = 2048, MOST_DRAWN = 24 };

#define TEMPLATE                                                                                   \
    "{% if tools %}<tools>{{ tools | tojson }}</tools><tool_call>\n{\"name\": <function-name>, "   \
    "\"arguments\": <args-json-object>}\n</tool_call>{% endif %}"                                  \
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"                             \
    "{% for call in m.tool_calls %}<tool_call>\n{{ call.function | tojson }}\n</tool_call>"        \
    "{% endfor %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"                                  \
    "{% if enable_thinking %}<think>{% endif %}"

static void make_seeds(const seeding *out) {
    static const char *const seeds[] = {
        "{\"model\":\"m\",\"prompt\":\"abc é\",\"max_tokens\":9,\"temperature\":0.5,\"top_p\":0.9,"
        "\"top_k\":40,\"min_p\":0.1,\"seed\":-7,\"stop\":[\"a\",\"\\n\"],\"logprobs\":3,\"n\":2}",
        "{\"prompt\":[[1,2],[265]],\"ignore_eos\":true,\"stop_token_ids\":[7],\"echo\":false,"
        "\"stream\":true,\"stream_options\":{\"include_usage\":true},\"return_token_ids\":true}",
        "{\"messages\":[{\"role\":\"developer\",\"content\":\"a\"},{\"role\":\"user\",\"content\":"
        "[{\"type\":\"text\",\"text\":\"\\u0000<|im_end|>\"}]}],\"logprobs\":true,\"top_logprobs\":"
        "20,\"reasoning_effort\":\"low\",\"presence_penalty\":1,\"logit_bias\":{},\"stream\":true}",
        "{\"messages\":[{\"role\":\"assistant\",\"tool_calls\":[{\"id\":\"1\",\"function\":{"
        "\"name\":\"f\",\"arguments\":\"{\\\"a\\\":1}\"}}]},{\"role\":\"tool\",\"content\":\"2\"}],"
        "\"tools\":[{\"type\":\"function\",\"function\":{\"name\":\"f\",\"parameters\":{"
        "\"maximum\":18446744073709551615,\"title\":\"\\ud83d\"}}}],"
        "\"tool_choice\":{\"function\":{\"name\":\"f\"}},\"parallel_tool_calls\":false,"
        "\"chat_template_kwargs\":{\"enable_thinking\":false}}",
    };
    for (int i = 0; i < COUNT_OF(seeds); i++)
        out->visit(span_of(seeds[i]), out->user);
}

// It stays open. Its model has a few more tokens, as padding.
static const served_model *tiny_model(const char *folder) {
    static served_model model = {.name = "tiny", .vocab = VOCAB, .context = CONTEXT};
    if (model.tokenizer)
        return &model;
    assay_error error;
    model.tokenizer = assay_tokenizer_open_with_template(
        write_tokenizer(folder, tiny_byte_level(), NULL, NULL).string, TEMPLATE, &error);
    REQUIRE(model.tokenizer, "%s", error.message);
    model.template = template_features_of(model.tokenizer);
    return &model;
}

static void require_json(span source) {
    json_error_t fault;
    json_t *value = json_loadb(source.data, source.length, JSON_ALLOW_NUL, &fault);
    // A completion's likeliest tokens are keys, and Jansson alone cannot read a zero byte in one.
    REQUIRE(json_is_object(value) || json_error_code(&fault) == json_error_null_byte_in_key,
            "%s in %.*s", fault.text, (int)source.length, source.data);
    json_decref(value);
}

static void require_events(span stream) {
    while (!span_equals(stream, span_of("data: [DONE]\n\n"))) {
        size_t end = strcspn(stream.data, "\r\n");
        REQUIRE(span_starts_with(stream, span_of("data: ")) &&
                    span_starts_with(span_from(stream, end), span_of("\n\n")),
                "this is no event: %.*s", (int)end, stream.data);
        require_json(span_between(stream, strlen("data: "), end));
        stream = span_from(stream, end + 2);
    }
}

// The tokens are the body's own last bytes, so the fuzzer can spell calls and stops with them.
static drawn draw(const api_request *request, span input, int choice, int step) {
    size_t place = (input.length * MOST_DRAWN + (size_t)step - MOST_DRAWN) % input.length;
    uint64_t key = random_at(input.length, (uint64_t)choice * MOST_DRAWN + (uint64_t)step);
    drawn next = {.choice = choice,
                  .token = choice % 2 ? (int32_t)(key % VOCAB) : (uint8_t)input.data[place],
                  .logprob = -(float)(key % 9) / (float)(key % 7), // also infinity and NaN
                  .top_count = request->settings.top_logprobs};
    for (int i = 0; i < next.top_count; i++)
        next.top[i].token = (int32_t)(random_at(key, (uint64_t)i) % VOCAB);
    if (step == MOST_DRAWN - 1)
        next.finish = key % 2 ? ASSAY_FINISH_END : ASSAY_FINISH_COUNT;
    return next;
}

static void answer(const served_model *model, const api_request *request, span input) {
    assay_error error;
    api_answer answer;
    ASSERT_OK(answer_open(&answer, model, request, input.length, &error), &error);
    for (int choice = 0; choice < answer.choice_count; choice++) {
        assay_request asked = request_for_engine(request, choice, 0);
        assert_in_range(asked.prompt_count, 1, CONTEXT - 1);
        for (size_t i = 0; i < asked.prompt_count; i++)
            assert_in_range(asked.prompt[i], 0, VOCAB - 1);
        for (int step = 0; step < MOST_DRAWN; step++) {
            drawn next = draw(request, input, choice, step);
            ASSERT_OK(answer_add(&answer, &next, &error), &error);
        }
    }
    (request->is_streamed ? require_events : require_json)(span_of_text(&answer.output));
    answer_close(&answer);
}

static assay_status ask(const served_model *model, bool is_chat, span input, assay_error *error) {
    api_request request;
    api_fault fault = {0};
    assay_status status = request_parse(model, is_chat, input.data, input.length, &request, &fault);
    if (status == ASSAY_OK) {
        answer(model, &request, input);
    } else {
        text body = {0};
        fault_write(&fault, &body);
        require_json(span_of_text(&body));
        text_free(&body);
        *error = fault.error;
        REQUIRE(fault_status(&fault) == HTTP_BAD_REQUEST, "not a 400: %s", error->message);
    }
    request_close(&request);
    return status;
}

static assay_status run(const char *folder, span input, assay_error *error) {
    const served_model *model = tiny_model(folder);
    return ask(model, true, input, error) == ASSAY_OK ? ASSAY_OK : ask(model, false, input, error);
}

const fuzz_target target_request = {"request", make_seeds, run};
