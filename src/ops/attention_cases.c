// Cases for attention.
#include <inttypes.h>

#include "ops/attention.h"

assay_status attention_complete_case(int64_t *axes, double *parameters, const bool *present,
                                     assay_error *error) {
    case_sequences shape = attention_case_sequences(axes);
    TRY(paging_complete_rows(&op_attention, axes, present, shape, error));
    if (axes[ATTENTION_FIRST_CTX] && !present[ATTENTION_LENGTHS])
        return REFUSE(error, "first_ctx needs a size of page, such as page=16");
    for (int64_t i = 0; i < clamp_i64(axes[ATTENTION_SEQUENCES], 1, 2); i++) {
        int64_t earlier = case_sequence_at(&op_attention, axes, shape, i).earlier;
        if (earlier < 0 || earlier > (present[ATTENTION_LENGTHS] ? 1 << 23 : 1 << 24))
            return REFUSE(error, "ctx counts the new rows: it must be from rows to rows + 2^%d",
                          present[ATTENTION_LENGTHS] ? 23 : 24);
    }
    if (parameters[ATTENTION_POSITION] != 0)
        return REFUSE(error, "a case sets the position through ctx");
    if (axes[ATTENTION_VALUE_DIM] == 0)
        axes[ATTENTION_VALUE_DIM] = axes[ATTENTION_HEAD_DIM];

    int64_t window = (int64_t)parameters[ATTENTION_WINDOW];
    int64_t ctx = max_i64(shape.length, shape.first_length);
    int64_t rows = case_most_rows(&op_attention, axes, shape), earlier = ctx - rows;
    if (axes[ATTENTION_CAPACITY] == 0)
        axes[ATTENTION_CAPACITY] = max_i64(ctx, window > ctx ? 0 : window + rows - 1);
    TRY(paging_complete_pages(&op_attention, axes, present, shape, error));
    int64_t needed = (window ? min_i64(earlier, window - 1) : earlier) +
                     (present[ATTENTION_NEW_KEYS] ? 0 : rows);
    const int64_t *paged = axes + ATTENTION_SEQUENCES;
    if (present[ATTENTION_PAGE_TABLE])
        return saturating_mul(paged[PAGING_MOST_PAGES], paged[PAGING_PAGE]) < needed
                   ? REFUSE(error, "most_pages × page must be at least %" PRId64, needed)
                   : ASSAY_OK;
    if (!present[ATTENTION_POSITIONS] || axes[ATTENTION_CAPACITY] < needed) // so that it is refused
        parameters[ATTENTION_POSITION] = (double)earlier;
    return ASSAY_OK;
}

const char *const attention_quick_cases[] = {
    "rows=1 ctx=150 capacity=200 heads=4 kv_heads=2 head_dim=64,128,256 kv=f16",
    ("batch=2 rows=5 ctx=300 capacity=104 heads=4 kv_heads=1 head_dim=64 kv=f32,f16 causal=1 "
     "window=100"),
    "rows=7 ctx=40 heads=2 kv_heads=2 head_dim=64 kv=f16 new=f32 mask=i32 softcap=5",
    "rows=70 ctx=100 heads=2 kv_heads=1 head_dim=40 causal=1",
    "rows=70 ctx=300 heads=2 kv_heads=1 head_dim=64 kv=f16 causal=1",
    "rows=2,20 ctx=70 heads=2 kv_heads=1 head_dim=64 kv=bf16 causal=1",
    "batch=9 rows=1,9 ctx=40 heads=2 kv_heads=1 head_dim=96 kv=f16 causal=1",
    "rows=1,33 ctx=70 heads=2 kv_heads=1 head_dim=64 value_dim=32 kv=f16 sinks=f32 lse=f32",
    "rows=9 ctx=1100 heads=1 kv_heads=1 head_dim=64 kv=f16 causal=1",
    "batch=3 rows=1 ctx=70 page=16 heads=2 kv_heads=1 head_dim=64 kv=bf16,f8_e4m3",
    ("sequences=4 rows=40 first_rows=35 ctx=70 page=16 heads=2 kv_heads=1 head_dim=64 kv=bf16 "
     "causal=1"),
    NULL,
};

const char *const attention_check_cases[] = {
    // Decode: lengths about each tile, groups of every kind, and a cache that is nearly empty
    "rows=1 ctx=1,15,17,64,65,129,1000 heads=4 kv_heads=2 head_dim=128 kv=f32,f16",
    "rows=1 ctx=333 heads=3,6,15,21,51 kv_heads=3 head_dim=64 kv=f16",
    "rows=1 ctx=5000 heads=4 kv_heads=1 head_dim=64,256 kv=f32,f16",
    "rows=1 ctx=3 capacity=4096 heads=8 kv_heads=4 head_dim=128 kv=f16",
    "rows=1,40 ctx=300 capacity=512 max_capacity=16384 heads=4 kv_heads=2 head_dim=64 kv=f16",
    "rows=3 ctx=4097,17000 max_capacity=20000 mostly_short=1 heads=2 kv_heads=1 head_dim=16 kv=f16",
    "rows=9 ctx=2050 max_capacity=20000 mostly_short=1 heads=1 kv_heads=1 head_dim=16 invariant=1",
    // Other head sizes
    "rows=1,33 ctx=70 heads=2 kv_heads=1 head_dim=1,33,80,300 kv=f16 causal=1",
    "rows=3,150 ctx=400 heads=4 kv_heads=1 head_dim=16,48,96,144,192,240 kv=f16 causal=1",
    "rows=2,20 ctx=1100 heads=2 kv_heads=2 head_dim=32,112,160 kv=bf16 q=bf16 new=f32 causal=1",
    "rows=2,35 ctx=100 heads=2 kv_heads=1 head_dim=272,512 kv=f16 causal=1",
    "rows=1,9 ctx=1100 heads=8 kv_heads=1 head_dim=512 kv=bf16 causal=1 lse=f32 data=normal",
    "rows=2 ctx=40 heads=2 kv_heads=1 head_dim=592 kv=f16 causal=1",
    // Values of another size than the keys
    "rows=3,40 ctx=90 heads=2 kv_heads=1 head_dim=192,33 value_dim=128,7 kv=f16 causal=1",
    "rows=1,33 ctx=70 heads=2 kv_heads=1 head_dim=576,64 value_dim=512 kv=f16 new=f32 causal=1",
    // Sinks and the log-sum-exp: in a ring, in one split, over spans, and where nothing is seen
    ("rows=1,20 ctx=300 capacity=148 heads=16 kv_heads=2 head_dim=64 kv=f16 window=128 causal=1 "
     "sinks=f32"),
    "rows=2,12 ctx=12,1100 heads=3 kv_heads=1 head_dim=64 kv=f16 sinks=bf16 lse=f32 invariant=1",
    ("batch=2 rows=4,33 ctx=33 heads=2 kv_heads=1 head_dim=16 kv=f16 new=f32 mask=i32 softcap=5 "
     "sinks=none,f32 lse=f32 lse.layout=transposed"),
    // Prefill, from the start and after earlier positions, in the cache and beside it
    "rows=33,129 ctx=129,260 heads=4 kv_heads=2 head_dim=64 causal=0,1",
    "rows=65 ctx=65,200 heads=2 kv_heads=1 head_dim=128,256 kv=f16 causal=1 new=none,f32",
    "rows=3 ctx=3,90 heads=4 kv_heads=2 head_dim=128 kv=f32,f16 causal=1 new=f32,bf16",
    // Windows: a ring that has wrapped, one that wraps inside the new rows, a longer prompt
    "rows=1 ctx=100,1001 capacity=64 heads=4 kv_heads=2 head_dim=64 kv=f32,f16 window=1,50,64",
    "rows=8 ctx=131,135 capacity=67 heads=4 kv_heads=2 head_dim=128 kv=f16 window=60 causal=0,1",
    "rows=100 ctx=100,500 capacity=139 heads=2 kv_heads=1 head_dim=64 kv=f16 window=40 causal=1",
    ("rows=5,100 ctx=230 capacity=39 heads=2 kv_heads=1 head_dim=64 kv=f16 new=f32 window=40 "
     "causal=1"),
    "rows=2 ctx=100000 capacity=513 heads=4 kv_heads=1 head_dim=256 kv=f16 window=512 causal=1",
    // Token trees, in which a row may see nothing at all
    "batch=2 rows=6,40 ctx=40,170 heads=4 kv_heads=2 head_dim=64 kv=f16 mask=i32 causal=0,1",
    "batch=2 rows=4 ctx=4 heads=2 kv_heads=2 head_dim=64 kv=f32,f16 mask=i32 mask.batch=1",
    "rows=9 ctx=1030 heads=1 kv_heads=1 head_dim=64 kv=f16 new=f16 mask=i32 softcap=5 data=normal",
    // Several sequences; a position that is not in a buffer; scale and soft cap
    "batch=5 rows=1,12 ctx=400 heads=4 kv_heads=2 head_dim=64 kv=f16 causal=1",
    "batch=9 rows=2 ctx=1300 heads=2 kv_heads=1 head_dim=64,128 kv=f16 causal=1",
    "batch=40 rows=3 ctx=3000 capacity=702 heads=8 kv_heads=8 head_dim=16 kv=f16 window=700",
    "batch=2 rows=2,12 ctx=77 heads=2 kv_heads=2 head_dim=64 kv=f16 causal=1 positions=none",
    "rows=1,20 ctx=140 heads=4 kv_heads=2 head_dim=128 kv=f16 causal=1 scale=0.5 softcap=2,50",
    "rows=1,20 ctx=140 heads=4 kv_heads=2 head_dim=64 kv=f16 q=f32,f16 causal=1 scale=-0.2",
    // Types and strides
    "rows=2,20 ctx=90 heads=4 kv_heads=2 head_dim=64 kv=f16 q=f16,bf16 out=f16 causal=1",
    ("rows=2,20 ctx=90 heads=4 kv_heads=2 head_dim=64 kv=f16 kv.layout=padded,unaligned "
     "q.layout=unaligned out.layout=padded"),
    // A bf16 cache
    "rows=1,65 ctx=1100 heads=4 kv_heads=2 head_dim=64,128,256 kv=bf16 causal=1",
    "rows=3,33 ctx=90 heads=4 kv_heads=2 head_dim=128 kv=bf16 q=f16,bf16 new=f32 causal=1",
    "rows=2,20 ctx=90 heads=4 kv_heads=2 head_dim=72 kv=bf16 kv.layout=unaligned softcap=5",
    ("rows=8,21 ctx=260 capacity=128 heads=4 kv_heads=2 head_dim=64 kv=bf16 window=100 causal=1 "
     "invariant=1"),
    // The same bits as one row at a time
    "rows=8 ctx=308,1032 heads=4 kv_heads=2 head_dim=128 kv=f32,f16 causal=1 invariant=1",
    ("rows=8,21 ctx=260 capacity=128 heads=4 kv_heads=2 head_dim=64 kv=f32,f16 window=100 causal=1 "
     "invariant=1"),
    "rows=3,20 ctx=1030 heads=2 kv_heads=1 head_dim=64,128,256 kv=f16 causal=1 invariant=1",
    ("rows=30 ctx=2070 capacity=700 heads=2 kv_heads=1 head_dim=128 kv=f16 window=600 causal=1 "
     "invariant=1"),
    "rows=12 ctx=70 heads=2 kv_heads=1 head_dim=64 kv=f16 causal=1 invariant=1",
    // More tiles of queries than a GPU takes at once, and so many that their keys are not split
    ("batch=2 rows=290 ctx=300 heads=16,88 kv_heads=8 head_dim=64 kv=f16 q=f16 causal=1 window=20 "
     "data=normal"),
    ("rows=70 ctx=1060 capacity=300 heads=128 kv_heads=128 head_dim=128,256 kv=f16 causal=1 "
     "window=24 invariant=1 data=normal"),
    // Enough short sequences, of three tiles each, that their tiles are dealt in pairs
    ("batch=37 rows=17 ctx=20 heads=64 kv_heads=4 head_dim=16 q=f16 kv=f16 out=f16 causal=1 "
     "data=normal"),
    // A cache that fewer rows could wrap, and these cannot
    ("rows=300 ctx=300 capacity=300 heads=2 kv_heads=1 head_dim=64 kv=f16 window=100 causal=1 "
     "positions=none invariant=1"),
    // More queries than a grid's second axis can count
    "batch=70000 rows=1 ctx=2 heads=1 kv_heads=1 head_dim=4",
    "rows=1 ctx=32768 heads=8 kv_heads=2 head_dim=128 kv=f16",
    // Pages: of any size, as a ring under a window, with any strides, and for one sequence
    "batch=5 rows=2,20 ctx=150 page=5,256 heads=4 kv_heads=1 head_dim=64 kv=f16 causal=1",
    ("batch=3 rows=1,20 ctx=500 page=16 most_pages=5 heads=6 kv_heads=2 head_dim=128 kv=bf16 "
     "window=50 "
     "causal=1 sinks=f32 lse=f32"),
    ("batch=2 rows=5 ctx=70 page=8 heads=4 kv_heads=1 head_dim=96 value_dim=48 kv=f32,f16 "
     "softcap=5 "
     "kv.layout=padded page_table.layout=transposed"),
    "batch=2 rows=1,9 ctx=100 page=16 heads=2 kv_heads=1 head_dim=256,512 kv=bf16 causal=1",
    "rows=1,9 ctx=1100 page=16 heads=2 kv_heads=1 head_dim=64 kv=bf16 causal=1",
    // Very uneven lengths, and more sequences than a block has threads
    "batch=600 rows=1 ctx=5 first_ctx=3000 page=16 heads=1 kv_heads=1 head_dim=16 kv=f16",
    // Prompts beside decoding rows; a short one after a long text; only few rows; and not causal
    ("sequences=7 rows=90 first_rows=70 ctx=150 page=16 heads=4 kv_heads=2 head_dim=128 q=bf16 "
     "kv=bf16 "
     "out=bf16 causal=1 invariant=0,1"),
    ("sequences=3 rows=14 first_rows=12 ctx=40 first_ctx=2100 page=32 heads=2 kv_heads=1 "
     "head_dim=64 "
     "kv=f16 causal=1 lse=f32 invariant=0,1"),
    ("sequences=5 rows=7,70 ctx=90 page=16 heads=2 kv_heads=1 head_dim=64 kv=f16 window=30 "
     "sinks=f32 lse=f32"),
    // An f8 cache, with pages and without
    ("sequences=4 rows=4,50 ctx=200 page=16 heads=4 kv_heads=1 head_dim=48,128 kv=f8_e4m3 "
     "key_scale=0.3 "
     "value_scale=5 causal=1"),
    ("rows=1,20 ctx=150 heads=2 kv_heads=1 head_dim=256,7 kv=f8_e4m3 value_scale=0.1 sinks=f32 "
     "causal=1"),
    NULL,
};

const char *const attention_bench_cases[] = {
    "rows=1 ctx=4096 heads=16 kv_heads=8 head_dim=128 kv=f16 math=fast",
    "rows=512 ctx=512 heads=4 kv_heads=2 head_dim=128 kv=f16 causal=1 math=exact,fast",
    NULL,
};
