// The bad calls that only one op can be given. Where there is a limit, the last call within it must
// be accepted.
#include <math.h>

#include "support/refusals.h"

#define F16(...) TENSOR(ASSAY_F16, __VA_ARGS__)
#define I32(...) TENSOR(ASSAY_I32, __VA_ARGS__)
#define OP_ACCEPTED(op) assert_int_equal(assay_batch_add(testbed_batch(bed), op), ASSAY_OK)

DEVICE_TEST(bad_activations) {
    assay_tensor x = F32(4), out = F32(4);
    OP_REFUSED(ASSAY_GATED_ACTIVATION(.gate = x, .up = x, .out = out, .activation = 5),
               "activation is 5, but must be from 0 to 4");
    OP_REFUSED(ASSAY_GATED_ACTIVATION(.gate = x, .up = x, .out = out, .limit = -7), "limit is -7");
    OP_REFUSED(ASSAY_GATED_ACTIVATION(.gate = x, .up = F32(5), .out = out), "up has dim = 5");
    OP_REFUSED(ASSAY_SOFTCAP(.x = x, .out = out, .cap = -1), "cap is -1");
    OP_REFUSED(ASSAY_GELU(.x = I32(4), .out = out), "x is i32");
    OP_REFUSED(ASSAY_SOFTMAX(.x = x, .out = F32(2, 4)), "out has rows = 2, but x has rows = 1");
}

DEVICE_TEST(bad_scales) {
#define F8(...) TENSOR(ASSAY_F8_E4M3, __VA_ARGS__)
#define BY_F8(...) ASSAY_MATMUL(.w = w, __VA_ARGS__)
    assay_tensor w = ASSAY_TENSOR(testbed_buffer(bed, 32 * KIB), ASSAY_F8_E4M3, 130, 129);
    assay_tensor x = F32(2, 129), x8 = F8(2, 129), out = F32(2, 130), out8 = F8(2, 130),
                 one = F32(1);
    OP_REFUSED(BY_F8(.x = x, .out = out), "w is f8_e4m3, so w_scales is required");
    OP_REFUSED(BY_F8(.x = x8, .out = out, .w_scales = one), "x_scales is required");
    OP_REFUSED(BY_F8(.x = x, .out = out8, .w_scales = one),
               "out_scales or stored_scale is required");
    OP_REFUSED(BY_F8(.x = x, .out = out, .w_scales = one, .x_scales = one),
               "x_scales is only for x of f8_e4m3");
    OP_REFUSED(BY_F8(.x = x, .out = out, .w_scales = F32(130)),
               "w_scales has 130 along k, where w has 129");
    OP_REFUSED(BY_F8(.x = x, .out = out, .w_scales = F32(3, 2)), "w_scales has 3 along n");
    OP_ACCEPTED(BY_F8(.x = x8, .out = out, .w_scales = F32(2, 2), .x_scales = F32(2, 2)));
    OP_REFUSED(
        BY_F8(.x = x8, .out = out, .w_scales = one, .x_scales = one, .norm_weight = F32(129)),
        "give it to quantize_rows");
    OP_REFUSED(BY_F8(.x = x, .out = out8, .w_scales = one, .stored_scale = one, .residual = out),
               "there can be no residual");
    OP_REFUSED(ASSAY_MATMUL(.x = x8, .x_scales = one, .w = F32(130, 129), .out = out),
               "so w must be too");
    OP_REFUSED(ASSAY_QUANTIZE_ROWS(.x = x, .out = x8), "scales or stored_scale is required");
    OP_REFUSED(ASSAY_QUANTIZE_ROWS(.x = x, .out = x8, .scales = one), "scales has 1 along rows");
    OP_REFUSED(ASSAY_QUANTIZE_ROWS(.x = x, .out = x8, .stored_scale = F32(2)), "must be one value");
}

DEVICE_TEST(bad_embeddings) {
#define EMBEDDING(...) ASSAY_EMBEDDING(.table = F32(5, 4), .out = F32(2, 4), __VA_ARGS__)
    OP_REFUSED(EMBEDDING(.ids = F32(2)), "ids is f32, but must be one of i32");
    OP_REFUSED(EMBEDDING(.ids = I32(3)), "out has rows = 2, but ids has rows = 3");

    // A batch can see these when it records them, so it need not clamp them.
    const struct {
        int32_t id;
        const char *cause;
    } wrong[] = {{5, "ids: value 1 is 5, but vocab = 5"}, {-1, "ids: value 1 is -1"}};
    for (int i = 0; i < COUNT_OF(wrong); i++) {
        assay_batch *batch = testbed_batch(bed);
        assay_batch_add(batch, EMBEDDING(.ids = HOST_INTEGERS(4, wrong[i].id)));
        REFUSED(assay_batch_submit(batch, &bed->error), wrong[i].cause);
    }
    OP_ACCEPTED(EMBEDDING(.ids = HOST_INTEGERS(4, 0)));
}

DEVICE_TEST(bad_rotations) {
#define ROPE(...) ASSAY_ROPE(.x = F32(3, 2, 8), .out = F32(3, 2, 8), __VA_ARGS__)
#define TABLES .cos = F32(5, 4), .sin = F32(5, 4)
    OP_REFUSED(ROPE(.rotary_dim = 5), "rotary_dim is 5, but must be even and at most head_dim = 8");
    OP_REFUSED(ROPE(.rotary_dim = 10), "rotary_dim is 10");
    OP_REFUSED(ASSAY_ROPE(.x = F32(7), .out = F32(7)), "rotary_dim is 7");
    OP_REFUSED(ROPE(.base = -1), "base is -1");
    OP_REFUSED(ROPE(.position_scale = -1), "position_scale is -1");
    OP_REFUSED(ROPE(.factors = F32(3)), "factors has pairs = 3, but rotary_dim / 2 is 4");
    OP_REFUSED(ROPE(.positions = I32(2)), "positions has rows = 2, but x has rows = 3");

    OP_REFUSED(ROPE(.cos = F32(5, 4)), "cos and sin must be given together");
    OP_REFUSED(ROPE(.cos = F32(5, 4), .sin = F16(5, 4)), "and have one type");
    OP_REFUSED(ROPE(TABLES, .rotary_dim = 4), "cos has pairs = 4, but rotary_dim / 2 is 2");
    OP_REFUSED(ROPE(TABLES, .base = 100), "no base, position_scale or factors");
    OP_REFUSED(ROPE(TABLES, .position_scale = 2), "no base, position_scale or factors");
    OP_REFUSED(ROPE(TABLES, .factors = F32(4)), "no base, position_scale or factors");

    OP_REFUSED(ROPE(.position = -1), "position is -1");
    OP_REFUSED(ROPE(TABLES, .position = 3), "position 5, but the last that the tables have is 4");
    OP_ACCEPTED(ROPE(TABLES, .position = 2));
    OP_ACCEPTED(ROPE(TABLES, .position = 4, .same_position = true));
    OP_REFUSED(ROPE(.position = INT32_MAX - 1), "the last that there can be is 2147483647");
    OP_ACCEPTED(ROPE(.position = INT32_MAX - 2));
}

#define CACHES(capacity) .key_cache = F32(capacity, 2, 4), .value_cache = F32(capacity, 2, 4)

DEVICE_TEST(bad_stores) {
    assay_tensor rows = F32(3, 2, 4), cache = F32(3, 2, 4);
#define STORE(...) ASSAY_KV_STORE(.keys = rows, .values = rows, __VA_ARGS__)
    OP_REFUSED(STORE(CACHES(2)), "3 rows would overwrite each other in a capacity of 2");
    OP_ACCEPTED(STORE(CACHES(3), .position = 1 << 30));
    OP_REFUSED(STORE(CACHES(3), .position = (1 << 30) + 1), "position is 1073741825");
    OP_REFUSED(STORE(.key_cache = cache, .value_cache = F16(3, 2, 4)), "must have one type");
    OP_REFUSED(STORE(.key_cache = TENSOR(ASSAY_I32, 3, 2, 4), .value_cache = cache),
               "key_cache is i32, but must be one of f32, f16, bf16");
    OP_REFUSED(STORE(.key_cache = cache, .value_cache = cache), "key_cache overlaps value_cache");
    OP_REFUSED(STORE(.key_cache = cache, .value_cache = rows), "value_cache overlaps keys");
}

#define ATTENTION(...) ASSAY_ATTENTION(.q = F32(3, 4, 4), .out = F32(3, 4, 4), __VA_ARGS__)
#define BESIDE .new_keys = F32(3, 2, 4), .new_values = F32(3, 2, 4)

DEVICE_TEST(bad_attention) {
    OP_REFUSED(ATTENTION(.key_cache = F32(8, 3, 4), .value_cache = F32(8, 3, 4)),
               "heads = 4 is not a multiple of kv_heads = 3");
    OP_REFUSED(ATTENTION(.key_cache = F32(8, 2, 4), .value_cache = F16(8, 2, 4)),
               "must have one type");
    OP_REFUSED(ATTENTION(CACHES(8), .new_keys = F32(3, 2, 4)), "must be given together");
    OP_REFUSED(ATTENTION(CACHES(8), .mask = I32(3, 2)), "mask has rows = 2, but q has rows = 3");
    OP_REFUSED(ATTENTION(CACHES(8), .positions = I32(2)), "positions has batch = 2");
    OP_REFUSED(ATTENTION(CACHES(8), .window = -1), "window is -1");
    OP_REFUSED(ATTENTION(CACHES(8), .scale = NAN), "scale is nan");
    OP_REFUSED(ATTENTION(CACHES(8), .softcap = -50), "softcap is -50");
    OP_REFUSED(ATTENTION(CACHES((1 << 29) + 1)), "capacity is more than 2^29");
    assay_tensor q = F32(3, 4, 4);
    OP_REFUSED(ASSAY_ATTENTION(.q = q, CACHES(8), .out = q), "out overlaps q");
    OP_REFUSED(ATTENTION(.key_cache = F32(8, 2, 4), .value_cache = F32(8, 2, 6)),
               "out has value_dim = 4, but value_cache has value_dim = 6");
    OP_REFUSED(ATTENTION(CACHES(8), .sinks = F32(2)), "sinks has heads = 2, but q has heads = 4");
    OP_REFUSED(ASSAY_ROPE_STORE(.q = q, .out = q, CACHES(8)), "must be given together");
    OP_REFUSED(ASSAY_RMS_NORM(.x = q, .out = q, .scale = 2), "scale needs a residual");
}

DEVICE_TEST(caches_that_would_lose_keys) {
    OP_ACCEPTED(ATTENTION(CACHES(8), .position = 5));
    OP_REFUSED(ATTENTION(CACHES(8), .position = 6),
               "a capacity of 8 would lose keys: it must hold 6 earlier positions and 3 new");
    OP_REFUSED(ATTENTION(CACHES(2), .positions = I32(1)), "hold 0 earlier positions and 3 new");
    OP_ACCEPTED(ATTENTION(CACHES(8), BESIDE, .position = 8));
    OP_REFUSED(ATTENTION(CACHES(8), BESIDE, .position = 9), "hold 9 earlier positions and 0 new");

    // A ring needs window + rows − 1 slots, or window − 1 with the new rows beside it.
    OP_ACCEPTED(ATTENTION(CACHES(8), .position = 100, .window = 6));
    OP_REFUSED(ATTENTION(CACHES(8), .position = 100, .window = 7), "6 earlier positions and 3 new");
    OP_REFUSED(ATTENTION(CACHES(8), .positions = I32(1), .window = 7), "6 earlier positions and 3");
    OP_ACCEPTED(ATTENTION(CACHES(8), BESIDE, .position = 100, .window = 9));
    OP_REFUSED(ATTENTION(CACHES(8), BESIDE, .position = 100, .window = 10), "hold 9 earlier");

    // One that has yet to wrap needs only what it holds.
    OP_ACCEPTED(ATTENTION(CACHES(8), .position = 5, .window = 7));
    OP_ACCEPTED(ATTENTION(CACHES(8), .positions = I32(1), .window = 100));
}

DEVICE_TEST(bad_sampling) {
#define SAMPLE(...) ASSAY_SAMPLE(.logits = F32(9), .token = I32(1), __VA_ARGS__)
    OP_ACCEPTED(SAMPLE(.top_k = 1024, .ids = I32(1024), .top_p = 1, .min_p = 1, .u = 1));
    OP_ACCEPTED(SAMPLE(.top_k = 1 << 24));
    OP_REFUSED(SAMPLE(.top_k = -1), "k is -1, but must be from 0 to");
    OP_REFUSED(SAMPLE(.ids = I32(1025)), "at most 1,024 ranks");
    OP_REFUSED(ASSAY_SAMPLE(.logits = F32((1 << 24) + 1), .token = I32(1)), "of 2^24 tokens");
    OP_REFUSED(SAMPLE(.ids = I32(4), .probabilities = F32(5)), "probabilities has ranks = 5");
    OP_REFUSED(SAMPLE(.temperature = -1), "temperature is -1");
    OP_REFUSED(SAMPLE(.top_p = 1.5F), "top_p is 1.5");
    OP_REFUSED(SAMPLE(.min_p = -0.5F), "min_p is -0.5");
    OP_REFUSED(SAMPLE(.u = NAN), "u is nan");
    OP_REFUSED(SAMPLE(.u = 0.5F, .uniform = F32(1)), "u and uniform cannot both be given");
    OP_REFUSED(SAMPLE(.settings = F32(1, 3)), "settings must have 4 columns");
    OP_REFUSED(SAMPLE(.seeds = I32(1, 2)), "seeds needs positions");
    OP_REFUSED(SAMPLE(.seeds = I32(1, 1), .positions = I32(1)), "seeds must have 2 columns");
    OP_REFUSED(SAMPLE(.seeds = I32(1, 2), .positions = I32(1), .u = 1), "cannot be given with u");
    OP_REFUSED(SAMPLE(.top_ids = I32(1, 21)), "at most 20 columns");

    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_SAMPLE(.logits = F32(9), .token = HOST_INTEGERS(0)));
    REFUSED(assay_batch_submit(batch, &bed->error), "token: it has no buffer");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_activations), cmocka_unit_test(bad_embeddings),
        cmocka_unit_test(bad_rotations),   cmocka_unit_test(bad_stores),
        cmocka_unit_test(bad_attention),   cmocka_unit_test(caches_that_would_lose_keys),
        cmocka_unit_test(bad_sampling),    cmocka_unit_test(bad_scales),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
