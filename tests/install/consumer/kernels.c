// A product on the CPU, in a program that has its own use for names that are inside the library.
#include <assay/ops.h>
#include <stdio.h>
#include <string.h>

#if defined(ASSAY_HAS_WEBGPU) || defined(_GNU_SOURCE) || defined(NDEBUG) || defined(__OPTIMIZE__)
#error "Assay's own flags or build type have reached its user"
#endif

int file_map = 1, team_new = 2, backends = 3;

int main(void) {
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", ASSAY_VERSION_MAJOR, ASSAY_VERSION_MINOR,
             ASSAY_VERSION_PATCH);
    if (strcmp(version, ASSAY_VERSION) != 0 || strcmp(version, assay_version()) != 0) {
        fprintf(stderr, "versions differ: %s, %s, %s\n", version, ASSAY_VERSION, assay_version());
        return 1;
    }

    float x[] = {1, 2}, w[] = {1, 0, 3, 4}, out[2] = {0};
    assay_error error = {0};
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cpu"), &error);
    const assay_op *product =
        ASSAY_MATMUL(.x = {.host = x, .shape = {1, 2}}, .w = {.host = w, .shape = {2, 2}},
                     .out = {.host = out, .shape = {1, 2}});
    if (!device || assay_run(device, product, &error) != ASSAY_OK)
        fprintf(stderr, "%s\n", error.message);
    assay_device_close(device);
    return !(out[0] == 1 && out[1] == 11);
}
