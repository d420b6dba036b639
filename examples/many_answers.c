// Answers several questions at once, and prints each answer when it is whole.
//
//     many_answers MODEL "Why is the sky blue?" "Name three rivers."
#include <assay/engine.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TOKENS = 100, MOST_BYTES = 4096 };

typedef struct exchange {
    const char *question;
    char answer[MOST_BYTES];
} exchange;

static assay_status ask(assay_engine *engine, const assay_tokenizer *tokenizer, exchange *asked,
                        assay_error *error) {
    assay_turn turn = {ASSAY_ROLE_USER, asked->question, strlen(asked->question)};
    assay_tokens prompt = {0};
    assay_status status = assay_tokenizer_encode_chat(tokenizer, &turn, 1, &prompt, error);
    if (status == ASSAY_OK)
        status = assay_engine_add(engine,
                                  ASSAY_REQUEST(.prompt = prompt.ids, .prompt_count = prompt.count,
                                                .most_tokens = MOST_TOKENS, .user = asked),
                                  NULL, error);
    assay_tokens_free(&prompt);
    return status;
}

static void hear(const assay_event *event) {
    exchange *asked = event->user;
    size_t used = strlen(asked->answer);
    snprintf(asked->answer + used, sizeof asked->answer - used, "%s", event->text);
    if (event->finish)
        printf("> %s\n%s\n\n", asked->question, event->failure ? event->failure : asked->answer);
}

static assay_status answer_all(assay_engine *engine, const assay_tokenizer *tokenizer,
                               exchange *exchanges, int count, assay_error *error) {
    for (int i = 0; i < count; i++)
        if (ask(engine, tokenizer, &exchanges[i], error) != ASSAY_OK)
            return error->status;
    while (assay_engine_is_busy(engine)) {
        const assay_step *step = assay_engine_step(engine, error);
        if (!step)
            return error->status;
        for (size_t i = 0; i < step->event_count; i++)
            hear(&step->events[i]);
    }
    return ASSAY_OK;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s MODEL QUESTION...\n", argv[0]);
        return 2;
    }
    int count = argc - 2;
    exchange *exchanges = calloc((size_t)count, sizeof *exchanges);
    if (!exchanges)
        return 1;
    for (int i = 0; i < count; i++)
        exchanges[i].question = argv[2 + i];

    assay_error error;
    assay_tokenizer *tokenizer = assay_tokenizer_open(argv[1], &error);
    assay_device *device = tokenizer ? assay_device_open(NULL, &error) : NULL;
    assay_model *model = device ? assay_model_open(device, argv[1], NULL, &error) : NULL;
    const assay_engine_options *options =
        ASSAY_ENGINE(.tokenizer = tokenizer, .cache_tokens = 4096);
    assay_engine *engine = model ? assay_engine_new(model, options, &error) : NULL;
    bool failed = !engine || answer_all(engine, tokenizer, exchanges, count, &error) != ASSAY_OK;
    if (failed)
        fprintf(stderr, "%s\n", error.message);

    assay_engine_free(engine);
    assay_model_close(model);
    assay_device_close(device);
    assay_tokenizer_close(tokenizer);
    free(exchanges);
    return failed;
}
