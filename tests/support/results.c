#include "support/results.h"

#include "base/file.h"
#include "support/command.h"

int results_setup(void **state) {
    mapped_file sample;
    if (file_map("tests/data/results.json", &sample, NULL) != ASSAY_OK)
        return -1;
    int failed =
        command_setup(state) || file_replace("sample.json", sample.data, sample.bytes, NULL);
    file_unmap(&sample);
    return failed;
}

json_t *sample_results(void) {
    json_error_t error;
    json_t *root = json_load_file("sample.json", 0, &error);
    REQUIRE(root, "%s", error.text);
    return root;
}

void save_results(json_t *root, const char *path) {
    REQUIRE(json_dump_file(root, path, 0) == 0, "cannot write %s", path);
    json_decref(root);
}
