// The cases on which matmul is checked and timed.
#include "ops/matmul.h"

const char *const matmul_quick_cases[] = {
    "m=1,5 n=33 k=96 w=f32,f16,bf16,q4_0,q8_0,wq8",
    "m=8 n=70 k=1056 w=f32,bf16,q4_0 bias=f32 softcap=30",
    "m=3 n=17 k=160 w=q4_0,q8_0,wq8 w.layout=plain",
    "m=2 n=17 k=512 w=q5_1,q4_k,q6_k",
    "m=2 n=17 k=256 w=mxfp4,iq4_xs,q2_k,q3_k",
    "m=1 n=83 k=256 w=q4_0,q8_0,q6_k",
    "m=2 n=96 k=33 w=f32,q4_0 w.layout=transposed",
    "batch=2 m=33 n=65 k=96 w=f16,q8_0 w.batch=1 bias=f32",
    "m=31 n=33 k=31 x.layout=transposed",
    "m=70 n=72 k=200 x=f32,bf16 w=bf16",
    "m=20 n=72 k=200 w=f16",
    "m=64 n=96 k=64 x=bf16 w=bf16",
    "m=12 n=48 k=1056 w=bf16,q4_0 norm_weight=f32 gate=silu",
    "m=3 n=48 k=96 w=q4_0 norm_weight=f32 gate=silu",
    "m=65 n=3 k=1030 norm_weight=f32",
    "m=3 n=33 k=96 w=q4_0 residual=f32 in_place=residual",
    "m=3,12 n=48 k=272 w=f8_e4m3 w_scales=group norm_weight=f32 gate=silu",
    "m=70 n=136 k=272 x=f8_e4m3 w=f8_e4m3 x_scales=row w_scales=row residual=f32",
    NULL,
};

const char *const matmul_check_cases[] = {
    // Tails
    "m=1,8,33 n=1,31,129 k=1,33,127",
    "m=2,7 n=1,127 k=8,136,2056 w=f32,bf16",
    "m=4,129 n=31 k=32,480 w=q4_0,q8_0,wq8 w.layout=packed,plain",
    "m=6 n=20 k=16,48,112 w=wq8 w.layout=packed,plain",
    // Types
    "m=5,33 n=40 k=288 x=f16,bf16 w=f32,f16,bf16,q4_0",
    "m=5,33 n=40 k=288 w=bf16,q8_0 out=f16,bf16 bias=bf16",
    // GGUF's other types
    "m=15 n=33 k=96 w=q4_1,q5_0,q5_1 invariant=0,1",
    "m=15 n=33 k=1024 w=q4_k,q5_k,q6_k invariant=0,1",
    "m=3 n=17 k=512 w=q4_1,q5_0,q5_1,q4_k,q5_k,q6_k w.layout=unaligned",
    "m=1,15 n=33 k=1024 w=mxfp4,iq4_nl,iq4_xs,q2_k,q3_k",
    "m=3 n=17 k=512 w=mxfp4,iq4_nl,iq4_xs,q2_k,q3_k w.layout=unaligned",
    "m=3 n=256 k=5 w=q4_k w.layout=transposed",
    "batch=2 m=2 n=24 k=2304 x=bf16 w=q6_k",
    "m=1,8 n=13000 k=1024 w=q4_k,q6_k data=normal",
    "m=260 n=1000 k=512 w=q4_k,q6_k data=normal",
    // Layouts
    "m=3,33 n=96 k=129 w=f32,f16,bf16,q4_0,q8_0,wq8 w.layout=transposed",
    "m=8 n=520 k=1000 w=f32,bf16 w.layout=transposed bias=f32 softcap=30",
    "m=5,33 n=33 k=160 w=f32,q4_0 x.layout=transposed,padded,unaligned",
    "m=5,33 n=40 k=160 w=f32,bf16,q8_0 w.layout=padded,unaligned",
    "m=5,33 n=33 k=160 w=f32,q4_0 out.layout=transposed,padded",
    // Batches, with and without broadcast
    "batch=3 m=2,33 n=24 k=96 w=f32,bf16,q4_0,wq8",
    "batch=3 m=2,33 n=24 k=96 w=f32,q4_0 x.batch=1",
    "batch=3 m=2 n=24 k=96 w=f32,q4_0 w.batch=1",
    "batch=3 m=2 n=32 k=40 w=f32,wq8 w.layout=transposed",
    // A soft cap that saturates
    "m=2,33 n=64 k=64 softcap=0.001,1,10000",
    // Same bits among any number of rows
    "m=21 n=48 k=352 w=f32,bf16,q4_0 invariant=1",
    "m=70 n=72 k=1056 x=bf16 w=bf16,q4_0 invariant=1",
    // Fusions
    "m=1,8,33 n=80 k=288 w=q4_0 norm_weight=f32 gate=silu",
    "m=8 n=80 k=288 w=bf16 norm_weight=f32 gate=none,silu",
    "m=2,70 n=48 k=96 w=mxfp4 bias=f32 gate=clamped gate_alpha=1.25 gate_limit=2",
    "m=2 n=48 k=96 w=q4_0 gate=gelu_erf,sigmoid",
    "m=8,33 n=40 k=288 w=bf16 residual=f32 in_place=residual",
    "batch=2 m=5 n=32 k=33 x=bf16 norm_weight=f16 norm_eps=0.25 bias=f32 gate=gelu out=bf16",
    "batch=2 m=5 n=32 k=64 w=q8_0 x.batch=1 norm_weight=f32 gate=gelu out.layout=transposed",
    "batch=2 m=5 n=33 k=64 w=q4_0 norm_weight=f32 softcap=30 residual=f16 residual.layout=padded",
    "m=21 n=48 k=352 w=q4_0 norm_weight=f32 gate=silu invariant=1",
    "m=8 n=48 k=64 w=q4_0 norm_weight=f32 bias=f32",
    "m=1,20,77 n=30 k=1030 w=f32 norm_weight=f32 bias=f32", // a router
    "m=270 n=100 k=1024 w=f32 data=normal",
    // More rows, columns or matrices than a grid's second axis can count
    "m=1 n=70000 k=32 w=f32,q4_0",
    "m=70000 n=2 k=8",
    "batch=70000 m=1 n=2 k=8 w=f32,bf16",
    // So many packed weights that an H100 stages them for a few rows, and for up to 16
    "m=1,3,8 n=40 k=6176 w=q4_0,q5_1",
    "batch=2 m=2,5 n=48 k=6400 w=q4_k,q6_k norm_weight=f32 gate=silu",
    "m=3,12 n=17 k=6176 x=f16 w=q5_0 x.layout=unaligned",
    "m=2,11 n=2200 k=3104 w=q4_0 bias=f32 residual=f32 data=normal",
    "m=1,16 n=8500 k=1312 w=q4_0,q8_0 data=normal",
    "batch=2 m=13 n=33 k=2080 w=q8_0,wq8 residual=f32 in_place=residual",
    // Many rows of 16-bit floats, which tensor cores take
    "m=9,129 n=1,64,264 k=8,136 x=bf16 w=bf16",
    "m=136 n=200 k=264 x=f16 w=f16 x.layout=plain,transposed w.layout=plain,transposed",
    "m=33 n=65 k=127 x=bf16 w=bf16 x.layout=padded w.layout=padded out=bf16 bias=f32 softcap=30",
    "batch=3 m=40 n=72 k=72 x=bf16 w=bf16 w.batch=1",
    "batch=2 m=128 n=96 k=96 x=f16 w=f16 w.batch=1",
    "m=64 n=96 k=32 x=bf16 w=bf16 gate=silu",
    // f16 weights that are recast, because x is of another type or has a norm
    "m=9,136 n=200 k=264 x=f32,bf16 w=f16 w.layout=plain,transposed",
    "m=70 n=80 k=1056 x=f16 w=f16 norm_weight=f32 gate=silu invariant=0,1",
    "m=136 n=72 k=72 x=bf16 w=f16 x.layout=transposed residual=f32",
    "m=520 n=4000,8000 k=136 w=f16 data=normal",
    // Enough tiles to reach each of their shapes. One pattern and integers keep the CPU's turn
    // short.
    "m=600 n=1400 k=72 x=bf16 w=bf16 w.layout=plain,transposed data=normal",
    "m=1100 n=3000 k=72 x=bf16 w=bf16 data=normal",
    "m=2600 n=3304 k=72 x=bf16 w=bf16 w.layout=transposed data=normal",
    "m=12,203 n=264 k=2056 x=bf16 w=bf16 residual=f32 in_place=residual data=normal",
    "m=44 n=264 k=2080 w=q4_0 data=normal",
    "m=130 n=4000 k=136 w=bf16 gate=silu data=normal",
    "m=40,100 n=1000 k=736 w=q4_0 data=normal",
    "m=100,400 n=7000 k=96 w=q4_0 data=normal",
    "m=260 n=3000 k=224 x=bf16 w=q8_0,wq8 data=normal",
    "m=700,1300 n=1300 k=68 w.layout=plain,transposed data=normal",
    // More of an H100's shapes: each kind of cluster, and two blocks to a multiprocessor
    "m=136 n=72,3080 k=8 x=bf16 w=bf16 x.layout=transposed w.layout=transposed data=normal",
    "m=264 n=8200 k=72 x=bf16 w=bf16 data=normal",
    "m=114 n=1216 k=544 x=bf16 w=bf16 data=normal",
    "m=398 n=632 k=2144 x=bf16 w=bf16 data=normal",
    "m=1100 n=264 k=4104 x=bf16 w=bf16 data=normal",
    "m=69 n=2155 k=2008 x=bf16 w=bf16 data=normal",
    "m=465 n=1160 k=216 x=bf16 w=bf16 data=normal",
    "m=164 n=659 k=1696 x=bf16 w=bf16 data=normal",
    "m=405 n=9440 k=80 x=bf16 w=bf16 gate=silu data=normal",
    "m=12 n=72 k=520 x=bf16 w=bf16 data=normal",
    "m=136 n=3000 k=544 w=q4_0 data=normal",
    "m=12 n=16 k=2056 x=bf16 w=bf16 gate=silu data=normal",
    "m=9 n=17000 k=32 w=q4_0 data=normal",
    // Outputs that leave by TMA, some of them during the next tile, and are added to a residual
    "batch=140 m=70 n=96 k=136 x=bf16 w=bf16 residual=f32 in_place=residual data=normal",
    "batch=140 m=70 n=64 k=16 x=bf16 w=bf16 bias=f32 out=bf16 data=normal",
    "batch=70 m=250 n=96 k=16 x=f8_e4m3 w=f8_e4m3 residual=f32 in_place=residual data=normal",
    // Few packed weights, for which WebGPU narrows its teams, and then gives each two tiles
    "m=2 n=48,4112 k=576 w=q4_0 norm_weight=f32 gate=none,silu data=normal",
    // 8-bit floats
    "m=1,12 n=264 k=2064 x=f8_e4m3 w=f8_e4m3 bias=f32 out=bf16",
    "batch=2 m=5,140 n=144 k=272 x=f8_e4m3 w=f8_e4m3 x_scales=group w_scales=block gate=silu",
    "m=21 n=40 k=1040 x=f8_e4m3 w=f8_e4m3 x_scales=row w_scales=group invariant=1",
    "m=2,33 n=130 k=131 x=f8_e4m3 w=f8_e4m3 w_scales=block w.layout=transposed x.layout=unaligned",
    "m=40 n=72 k=144 x=bf16 w=f8_e4m3 w_scales=row softcap=30",
    "m=3 n=272 k=144 x=f8_e4m3 w=f8_e4m3 out=f8_e4m3 out_scales=row,group",
    "m=9 n=20480 k=16 x=f8_e4m3 w=f8_e4m3 gate=silu out=f8_e4m3 out_scales=group data=normal",
    // The sizes of real models
    "m=1,8 n=2048 k=3072 w=f32,bf16,q4_0,q8_0",
    "m=4 n=256 k=14336 w=f16,wq8",
    "m=256 n=256 k=1024 w=f32,q4_0",
    NULL,
};

const char *const matmul_bench_cases[] = {
    "m=1 n=16384 k=3072 w=f32",
    "m=1 n=16384 k=3072 w=bf16,q8_0,q4_0,q4_k,q6_k,wq8 math=fast",
    "m=8 n=16384 k=3072 w=q8_0,q4_0 math=fast",
    "m=5 n=2048 k=1024 w=f32",
    "m=5 n=2048 k=1024 w=bf16 math=fast",
    "m=512 n=512 k=512 w=f32",
    NULL,
};
