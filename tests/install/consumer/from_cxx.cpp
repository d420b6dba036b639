// C++ fills in an op's struct itself.
#include <assay/ops.h>

#include <cstdio>

int main() {
    assay_error error = {};
    assay_device_options options = {};
    options.size = sizeof options;
    options.id = "cpu";
    assay_device *device = assay_device_open(&options, &error);
    float values[] = {1, 2};
    assay_buffer *buffer =
        device ? assay_buffer_adopt(device, values, sizeof values, &error) : nullptr;

    assay_add add = {};
    add.op.size = sizeof add;
    add.op.kind = ASSAY_OP_ADD;
    add.a = add.b = add.out = ASSAY_TENSOR(buffer, ASSAY_F32, 1, 2);
    if (!buffer || assay_run(device, &add.op, &error) != ASSAY_OK)
        std::fprintf(stderr, "%s\n", error.message);
    assay_buffer_free(buffer);
    assay_device_close(device);
    return !(values[0] == 2 && values[1] == 4);
}
