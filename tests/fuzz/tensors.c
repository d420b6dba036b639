// .npy, safetensors and GGUF, which one reader tells apart by their first bytes.
#include <stdlib.h>

#include "base/sizes.h"
#include "files/tensor_file.h"
#include "fuzz/targets.h"
#include "support/fixture.h"

static void make_seeds(const seeding *out) {
    static const char *const names[] = {
        "f16.npy",         "f64.big_endian.fortran.npy", "i64.npy",   "bool.npy",
        "f32.fortran.npy", "model.safetensors",          "model.gguf"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        fixture file = fixture_read("files", names[i], "");
        out->visit((span){(const char *)file.data, file.bytes}, out->user);
    }
}

static void read_tensor(const tensor_file *file, const file_tensor *tensor, size_t file_bytes) {
    const file_tensor *found;
    assay_error error;
    ASSERT_OK(tensor_file_find(file, tensor->name, &found, &error), &error);
    assert_ptr_equal(found, tensor);
    size_t count = (size_t)max_i64(tensor->count, 1);
    if (count > 8 * file_bytes) { // only an unknown type, which has no size, may claim so many
        ASSERT_FAILS(tensor_file_read(file, tensor, NULL, &error), &error, ASSAY_ERROR_FILE,
                     "cannot be read");
        return;
    }
    float *floats = malloc(count * sizeof *floats);
    double *doubles = malloc(count * sizeof *doubles);
    REQUIRE(floats && doubles, "%s claims %zu values", tensor->name, count);
    tensor_file_read(file, tensor, floats, &error); // not every type can be
    tensor_file_read_numbers(file, tensor, doubles);
    free(floats);
    free(doubles);
}

static assay_status run(const char *folder, span input, assay_error *error) {
    tensor_file *file;
    TRY(tensor_file_open(write_input(folder, "tensors", input).string, &file, error));
    const file_tensor *tensor;
    for (size_t i = 0; (tensor = tensor_file_at(file, i)); i++)
        read_tensor(file, tensor, input.length);
    tensor_file_find(file, "absent", &tensor, error); // which lists the names
    tensor_file_close(file);
    return ASSAY_OK;
}

const fuzz_target target_tensors = {"tensors", make_seeds, run};
