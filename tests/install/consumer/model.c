// Generates four tokens from the model that is named. It too has names that are inside the library.
#include <assay/model.h>
#include <stdio.h>

int file_map = 1, team_new = 2, tensor_file_open = 3;

static bool count(int32_t token, const char *text, size_t bytes, void *tokens) {
    (void)text, (void)bytes;
    *(int *)tokens += token >= 0;
    return true;
}

int main(int argc, char **argv) {
    const char *path = argv[argc - 1];
    assay_error error = {0};
    assay_tokens prompt = {0};
    int tokens = 0;
    assay_turn question = {ASSAY_ROLE_USER, "Hello!", 6};
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), &error);
    assay_model *model = device ? assay_model_open(device, path, NULL, &error) : NULL;
    assay_sequence *sequence = model ? assay_sequence_new(model, NULL, &error) : NULL;
    assay_tokenizer *tokenizer = sequence ? assay_tokenizer_open(path, &error) : NULL;
    if (!tokenizer || assay_tokenizer_encode_chat(tokenizer, &question, 1, &prompt, &error) ||
        !assay_generate(sequence,
                        ASSAY_GENERATION(.prompt = prompt.ids, .prompt_count = prompt.count,
                                         .most_tokens = 4, .visit = count, .user = &tokens),
                        &error))
        fprintf(stderr, "%s\n", error.message);
    assay_tokens_free(&prompt);
    assay_tokenizer_close(tokenizer);
    assay_sequence_free(sequence);
    assay_model_close(model);
    assay_device_close(device);
    return tokens != 4;
}
