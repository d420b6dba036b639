#include "harness/bench/suites.h"

#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "base/spelling.h"

// Kernels whose limit is the rate at which memory can be read.
static const char *const stream_lines[] = {
    "matmul m=1 n=16384 k=3072 w=f32",
    "matmul m=1 n=16384 k=3072 w=bf16 math=fast",
    "matmul m=1 n=16384 k=3072 w=q8_0 math=fast",
    "matmul m=1 n=16384 k=3072 w=q4_0 math=fast",
    "matmul m=8 n=16384 k=3072 w=q4_0 math=fast",
    "matmul m=8 n=16384 k=3072 w=q8_0 math=fast",
    "matmul m=5 n=2048 k=1024 w=f32",
    "matmul m=5 n=2048 k=1024 w=bf16 math=fast",
    "layer_norm rows=2048 dim=2048",
    "layer_norm rows=2048 dim=512",
    "rms_norm rows=2048 dim=2048",
    "matmul m=1 n=16384 k=3072 w=wq8 math=fast",
    "matmul m=1 n=16384 k=3072 w=q4_k,q6_k math=fast",
    NULL,
};

// What a decode step does besides its products.
static const char *const decode_lines[] = {
    "attention rows=1 ctx=4096 heads=16 kv_heads=8 head_dim=128 kv=f16 math=fast",
    "attention rows=1 ctx=32768 heads=32 kv_heads=8 head_dim=128 kv=f16 math=fast",
    "sample vocab=262144 k=40",
    "attention rows=1 ctx=64 capacity=32768 heads=16 kv_heads=8 head_dim=128 kv=f16 math=fast",
    "attention rows=1 ctx=8192 heads=32 kv_heads=8 head_dim=64 kv=f16 math=fast",
    "attention rows=1 ctx=8192 heads=8 kv_heads=4 head_dim=256 kv=f16 math=fast",
    NULL,
};

static const char *const gemm_lines[] = {
    "matmul m=256 n=256 k=512 x=bf16 w=bf16",
    "matmul m=512 n=512 k=2048 x=bf16 w=bf16",
    "matmul m=1024 n=1024 k=4096 x=bf16 w=bf16",
    "matmul m=2048 n=2048 k=4096 x=bf16 w=bf16",
    NULL,
};

// What prefill is made of: products and attention of many rows.
#define CAUSAL_F16 " q=f16 kv=f16 out=f16 causal=1 math=fast"
static const char *const prefill_lines[] = {
    "matmul m=4096 n=4096 k=4096 x=bf16 w=bf16",
    "matmul m=777 n=3000 k=1160 x=bf16 w=bf16",
    "matmul m=100 n=14336 k=4096 x=bf16 w=bf16",
    "matmul m=256 n=256 k=256 w=f32",
    "matmul m=2048 n=2048 k=2048 w=f32",
    "matmul m=32 n=16384 k=3072 w=q4_0 math=fast",
    "matmul m=2048 n=2048 k=2048 w=q4_0,q8_0 math=fast",
    ("attention rows=512 ctx=512 heads=32 kv_heads=8 head_dim=128" CAUSAL_F16),
    ("attention rows=4096 ctx=4096 heads=32 kv_heads=8 head_dim=128" CAUSAL_F16),
    ("attention rows=2048 ctx=2048 heads=32 kv_heads=8 head_dim=64" CAUSAL_F16),
    ("attention rows=2048 ctx=2048 heads=8 kv_heads=4 head_dim=256" CAUSAL_F16),
    NULL,
};

// What an engine for many sequences asks of attention.
#define PAGES_OF_16 " heads=32 kv_heads=8 head_dim=128 page=16 math=fast"
static const char *const paged_lines[] = {
    ("attention batch=8,64,256 rows=1 ctx=1024 kv=bf16" PAGES_OF_16),
    ("attention batch=16 rows=1 ctx=8192 kv=bf16" PAGES_OF_16),
    ("attention batch=64 rows=1 ctx=1024 kv=f8_e4m3" PAGES_OF_16),
    ("attention batch=64 rows=1 ctx=512 first_ctx=32768 kv=bf16" PAGES_OF_16),
    ("attention batch=8 rows=1024 ctx=1024 q=bf16 kv=bf16 out=bf16 causal=1" PAGES_OF_16),
    ("attention sequences=64 rows=575 first_rows=512 ctx=2048 q=bf16 kv=bf16 out=bf16 "
     "causal=1" PAGES_OF_16),
    NULL,
};

// The cases of docs/ladders.md.
static const char *const ladder_lines[] = {
    "layer_norm rows=2048 dim=512,2048",
    "layer_norm rows=2048 dim=512 data=offset",
    "matmul m=1 n=16384 k=3072 w=f32",
    "matmul m=1 n=16384 k=3072 w=wq8 w.layout=plain,packed",
    "matmul m=256 n=256 k=256 w=f32",
    "matmul m=2048 n=2048 k=2048 w=wq8",
    "matmul m=5 n=2048 k=1024 w=f32",
    "rope batch=2 rows=64 heads=16 head_dim=128",
    NULL,
};

static const char *const small_ladder_lines[] = {
    "layer_norm rows=32 dim=512,2048",
    "layer_norm rows=32 dim=512 data=offset",
    "matmul m=1 n=128 k=3072 w=f32",
    "matmul m=1 n=128 k=3072 w=wq8 w.layout=plain,packed",
    "matmul m=64 n=64 k=64 w=f32",
    "matmul m=64 n=64 k=128 w=wq8",
    "matmul m=5 n=64 k=1024 w=f32",
    "rope batch=2 rows=8 heads=16 head_dim=128",
    NULL,
};

// Walks across the sizes and types at which the library changes kernels.
#define HEAD_DIMS " head_dim=64,80,96,128,160,192,256 kv=f16 math=fast"
static const char *const cliff_lines[] = {
    "matmul n=4096 k=4096 w=bf16,q8_0,q4_0,q4_k m=1,2,4,8,9,16,17,32,33,64,65,128,129 math=fast",
    "matmul n=4096 k=4096 w=f16,q4_1,q5_0,q5_k,q6_k m=1,16,128 math=fast",
    "matmul n=4096 k=4096 w=mxfp4,iq4_nl,iq4_xs,q3_k,q2_k m=1,16,128 math=fast",
    ("attention rows=1 ctx=1024 heads=32 kv_heads=8 causal=1" HEAD_DIMS),
    ("attention rows=256 ctx=1024 heads=32 kv_heads=8 causal=1" HEAD_DIMS),
    ("attention rows=2,4,8,9,16,17,32,64,65,128 ctx=1024 heads=32 kv_heads=8 causal=1 head_dim=128 "
     "kv=f16 math=fast"),
    "attention rows=1,256 ctx=1024 heads=32 kv_heads=8 causal=1 head_dim=128 kv=bf16 math=fast",
    "sample vocab=151936 ranks=1 k=0,32,64,128,256,512,1024,4096 top_p=0.9",
    NULL,
};

static const char *const small_cliff_lines[] = {
    "matmul n=64 k=256 w=bf16,q4_0 m=4,8,9,16 math=fast",
    "attention rows=1 ctx=64 heads=4 kv_heads=2 head_dim=64,96,128 kv=f16 math=fast",
    NULL,
};

static const suite suites[] = {
    {"stream", stream_lines},
    {"decode", decode_lines},
    {"gemm", gemm_lines},
    {"prefill", prefill_lines},
    {"paged", paged_lines},
    {"ladders", ladder_lines, .times_all = true, .small_lines = small_ladder_lines},
    {"cliffs", cliff_lines, .finds_cliffs = true, .small_lines = small_cliff_lines},
    {"layer", .is_layer = true},
};

const char *suite_name(int index) {
    return index < COUNT_OF(suites) ? suites[index].name : NULL;
}

assay_status suite_find(const char *name, const suite **result, assay_error *error) {
    char known[128] = "";
    for (*result = suites; *result < suites + COUNT_OF(suites); ++*result) {
        if (spelled_alike((*result)->name, name))
            return ASSAY_OK;
        string_append_item(known, sizeof known, (*result)->name);
    }
    return REFUSE(error, "unknown suite '%.60s'%s; there are %s", name,
                  spelling_hint(name, known).string, known);
}

assay_status suite_add_cases(const suite *self, bool small, case_list *cases, assay_error *error) {
    for (const char *const *line = small ? self->small_lines : self->lines; *line; line++) {
        int name_length = (int)strcspn(*line, " ");
        char name[32];
        snprintf(name, sizeof name, "%.*s", name_length, *line);
        const op *op;
        TRY(op_find(name, &op, error));
        TRY(case_list_add_lines(cases, op, (const char *[]){*line + name_length, NULL}, error));
    }
    return ASSAY_OK;
}
