// What version 0.2 added, on the model of version 0.1: each type of cache, in a sequence that
// outlives its model.
#include <assay/model.h>
#include <math.h>
#include <stdio.h>

enum { MOST_VOCAB = 1024 };

static bool compute(const char *path, assay_cache cache, float *logits, assay_error *error) {
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), error);
    assay_model *model = device ? assay_model_open(device, path, NULL, error) : NULL;
    bool fits = model && assay_model_describe(model)->vocab <= MOST_VOCAB;
    const assay_sequence_options *options = ASSAY_SEQUENCE(.exact_math = true, .cache = cache);
    assay_sequence *sequence = fits ? assay_sequence_new(model, options, error) : NULL;
    assay_model_close(model);
    assay_device_close(device);
    bool has_run = sequence && assay_sequence_feed(sequence, (const int32_t[]){1, 2, 3}, 3, logits,
                                                   1, error) == ASSAY_OK;
    assay_sequence_free(sequence);
    return has_run;
}

int main(int argc, char **argv) {
    static float logits[ASSAY_CACHE_F32 + 1][MOST_VOCAB];
    double distances[ASSAY_CACHE_F32 + 1] = {0}; // from f32's
    assay_error error = {.message = "usage: program MODEL"};
    for (int cache = ASSAY_CACHE_F32; cache >= 0; cache--) {
        if (argc != 2 || !compute(argv[1], (assay_cache)cache, logits[cache], &error)) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
        for (int i = 0; i < MOST_VOCAB; i++)
            distances[cache] += fabsf(logits[cache][i] - logits[ASSAY_CACHE_F32][i]);
    }
    double half = distances[ASSAY_CACHE_F16];
    return !(half > 0 && distances[ASSAY_CACHE_AUTO] == half && distances[ASSAY_CACHE_BF16] > half);
}
