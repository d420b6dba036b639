// The cases on which the experts op is checked and timed. Whatever the case, some patterns put all
// rows on the same experts and none on the others, and some tie the logits.
#include "ops/experts.h"

// The operands of three families of models.
#define QWEN " norm_weight=f32 residual=f32 in_place=residual"
#define SHARED " shared=f32 shared_logits=f32"
#define BIASED " bias=f32 down_bias=f32"

const char *const experts_quick_cases[] = {
    "rows=2 experts=5 used=2 dim=96 ffn=64 w=bf16,q4_0",
    "rows=40 experts=4 used=2 dim=96 ffn=64 w=bf16,q8_0" QWEN SHARED BIASED,
    "rows=3 experts=6 used=3 dim=33 ffn=8 scoring=sigmoid choice_bias=f32 scales=f32",
    NULL,
};

const char *const experts_check_cases[] = {
    // Routing
    "rows=5 experts=33 used=3 dim=32 ffn=8 w=bf16 scoring=softmax,sigmoid renormalize=0,1",
    "rows=3,12 experts=40 used=6 dim=32 ffn=32 w=q8_0 scoring=softmax,sigmoid choice_bias=f32 "
    "scale=2.5",
    "rows=2,9 experts=1024 used=32 dim=8 ffn=8 w=bf16 logits=bf16 scales=bf16",
    "rows=1,20 experts=1 used=1 dim=64 ffn=32 w=q4_0",
    "rows=9 experts=4 used=4 dim=64 ffn=32 w=q4_0 activation=gelu",
    // Types
    "rows=2,13 experts=3 used=2 dim=256 ffn=256 w=q4_k down=q6_k",
    "rows=2,13 experts=3 used=2 dim=256 ffn=96 w=q6_k down=q5_1",
    "rows=2,24 experts=3 used=2 dim=160 ffn=32 w=f32,f16,q5_0,wq8",
    "rows=2,24 experts=3 used=2 dim=96 ffn=40 w=q4_1 down=bf16 x=bf16 out=bf16",
    "rows=2,13 experts=3 used=2 dim=256 ffn=256 w=iq4_xs,q2_k down=q3_k",
    "rows=2,24 experts=3 used=2 dim=160 ffn=96 w=mxfp4 activation=clamped limit=7,100" BIASED,
    // Tails and layouts
    "rows=1,11 experts=3 used=2 dim=1,31,136 ffn=24 w=bf16",
    "rows=2,11 experts=3 used=2 dim=64 ffn=32 w=f16,q4_0 w.layout=transposed down.layout=unaligned",
    "rows=2,11 experts=3 used=2 dim=64 ffn=32 w=bf16 w.layout=padded x.layout=transposed "
    "logits.layout=transposed out.layout=unaligned",
    // What comes before and after
    "rows=1,8,33 experts=8 used=2 dim=288 ffn=96 w=q4_0" QWEN SHARED BIASED,
    "rows=3,17 experts=8 used=2 dim=72 ffn=72 w=bf16 in_place=x norm_weight=bf16 norm_eps=0.25 "
    "shared=f16 scales=f32 activation=gelu",
    // Same bits among any number of rows
    "rows=21 experts=4 used=2 dim=128 ffn=64 w=f32,bf16,q4_0 invariant=1",
    // An expert has from a few rows to several tiles of them
    "rows=100,450 experts=5 used=2 dim=192 ffn=96 w=bf16,q4_0",
    "rows=70000 experts=2 used=1 dim=8 ffn=8 w=bf16 data=normal",
    // The sizes of real models, with fewer experts
    "rows=1,10 experts=3 used=2 dim=2048 ffn=768 w=q4_0 data=normal" QWEN,
    "rows=6 experts=2 used=2 dim=2880 ffn=1088 w=mxfp4 data=normal",
    NULL,
};

const char *const experts_bench_cases[] = {
    "rows=1,64 experts=32 used=4 dim=1024 ffn=512 w=q4_0 math=fast",
    NULL,
};
