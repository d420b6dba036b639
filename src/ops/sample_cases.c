// Cases for sample.
#include "ops/sample.h"

assay_status sample_complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error) {
    (void)present, (void)error;
    sample_settings settings = {.top_k = (int64_t)parameters[SAMPLE_TOP_K]};
    if (axes[SAMPLE_RANKS] == 0)
        axes[SAMPLE_RANKS] = settings_keep_few(settings) ? settings.top_k : 64;
    if (axes[SAMPLE_TOP] == 0)
        axes[SAMPLE_TOP] = SAMPLE_MOST_TOP;
    if (axes[SAMPLE_FIELDS] == 0)
        axes[SAMPLE_FIELDS] = SETTING_COUNT;
    if (axes[SAMPLE_HALVES] == 0)
        axes[SAMPLE_HALVES] = 2;
    return ASSAY_OK;
}

#define SERVED "uniform=none settings=f32 seeds=i32 positions=i32 not_finite=i32"
#define LOGPROBS "logprob=f32 top_ids=i32 top_logprobs=f32"

const char *const sample_quick_cases[] = {
    "batch=2 vocab=9000 k=0,40 top_p=0.9 ids=i32 probabilities=f32",
    "vocab=333 temperature=0",
    ("batch=34 vocab=4100 " SERVED " " LOGPROBS),
    NULL,
};

const char *const sample_check_cases[] = {
    "batch=3 vocab=1,33,1025,50257 k=0,1,40,1024 ids=i32 probabilities=f32",
    "batch=4 vocab=5000 k=0,100 temperature=0.7 top_p=1e-9,0.5,1 ids=i32 probabilities=f32",
    "batch=4 vocab=5000 k=0,100 temperature=1.5 top_p=0,0.95 min_p=0.05,1 probabilities=f32",
    "batch=2 vocab=5000 ranks=7,200 k=0,50 temperature=0,1 ids=i32 probabilities=f32",
    "batch=2 vocab=4097 logits=f16,bf16 logits.layout=plain,unaligned k=0,40 ids=i32",
    "batch=2 vocab=3000 k=0,40 uniform=none u=0,0.37,0.999",
    "vocab=262144,300001 k=0,40,1000 top_p=0.95 ids=i32 probabilities=f32",
    // Top-k off: with the token alone, with every token in a few bins, and with few of any weight
    "batch=3 vocab=4096,151936 k=0 top_p=0,0.9",
    "batch=2 vocab=20001 logits=f32,bf16 k=0 temperature=0.01,300 top_p=0.5 min_p=0,0.001",
    "vocab=2000000 k=64 temperature=0,1",
    "batch=70000 vocab=3 k=2",
    // A top-k of more tokens than are ever put in order
    "batch=2 vocab=9001 k=1025,6000,20000 temperature=4 top_p=0,0.8 ids=i32 probabilities=f32",
    // Each row's own settings, and log-probabilities
    ("batch=7 vocab=5,1500,20001 " SERVED " " LOGPROBS),
    "batch=34 vocab=6001 logits=bf16 settings=f32 settings.layout=transposed probabilities=f32",
    ("batch=3 vocab=9000 k=0,2 temperature=0,0.7 top=5 " LOGPROBS),
    "batch=34 vocab=4096 k=0,500 top_p=0.9 positions=i32",
    NULL,
};
