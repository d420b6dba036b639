#include "fuzz/targets.h"

#include "base/file.h"

const fuzz_target *const fuzz_targets[] = {
    &target_tensors,        &target_config,        &target_gguf_model, &target_tokenizer_json,
    &target_gguf_tokenizer, &target_kernel_file,   &target_template,   &target_results,
    &target_records,        &target_chat_template, &target_request,    NULL,
};

assay_status fuzz_run(const fuzz_target *self, const char *folder, span input, assay_error *error) {
    *error = (assay_error){0};
    assay_status status = self->run(folder, input, error);
    REQUIRE(status == ASSAY_OK ||
                (error->status == status && *error->message && !strchr(error->message, '\n')),
            "status %d came with the error %d, '%s'", status, error->status, error->message);
    return status;
}

void seed_with_file(const seeding *out, const char *path) {
    mapped_file file;
    assay_error error;
    ASSERT_OK(file_map(path, &file, &error), &error);
    out->visit((span){(const char *)file.data, file.bytes}, out->user);
    file_unmap(&file);
}

test_path write_input(const char *folder, const char *name, span input) {
    return temporary_write(folder, name, input.data, input.length);
}

span take_part(span *input) {
    span part = {input->data, strnlen(input->data, input->length)};
    *input = span_from(*input, part.length + (part.length < input->length));
    return part;
}
