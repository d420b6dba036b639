// The steps of a layer, in the order in which they run. Each wire is an input, then the step and
// operand that it comes from. The layer's own input belongs to the first norm, the position of its
// first token to attention, and the caches to the store.
#include "harness/bench/layer.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/rope.h"
#include "ops/rows.h"

enum {
    INPUT_NORM,
    QUERY,
    KEY,
    VALUE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_ROPE,
    KEY_ROPE,
    STORE,
    ATTEND,
    PROJECT,
    FIRST_ADD,
    MIDDLE_NORM,
    GATE,
    UP,
    ACTIVATE,
    DOWN,
    SECOND_ADD,
    STEP_COUNT,
};

_Static_assert((int)STEP_COUNT == LAYER_STEP_COUNT && (int)STEP_COUNT <= CHAIN_MAX_LINKS,
               "a layer is a chain of these steps");

#define ROPE_SETTINGS "rows=tokens head_dim=head_dim positions=i32 positions.rows=1 base=1e6"

// clang-format off
const layer_step layer_steps[LAYER_STEP_COUNT] = {
    [INPUT_NORM] = {"input norm", PART_NORMS, &op_rms_norm, "rows=tokens dim=hidden"},
    [QUERY] = {"query", PART_PRODUCTS, &op_matmul, "m=tokens n=query_width k=hidden w=w",
        WIRING({MATMUL_X, INPUT_NORM, NORM_OUT})},
    [KEY] = {"key", PART_PRODUCTS, &op_matmul, "m=tokens n=key_width k=hidden w=w",
        WIRING({MATMUL_X, INPUT_NORM, NORM_OUT})},
    [VALUE] = {"value", PART_PRODUCTS, &op_matmul, "m=tokens n=key_width k=hidden w=w",
        WIRING({MATMUL_X, INPUT_NORM, NORM_OUT})},
    [QUERY_NORM] = {"query norm", PART_NORMS, &op_rms_norm, "rows=queries dim=head_dim",
        WIRING({NORM_X, QUERY, MATMUL_OUT})},
    [KEY_NORM] = {"key norm", PART_NORMS, &op_rms_norm, "rows=keys dim=head_dim",
        WIRING({NORM_X, KEY, MATMUL_OUT})},
    [QUERY_ROPE] = {"query RoPE", PART_ROPE, &op_rope, "heads=heads " ROPE_SETTINGS,
        WIRING({ROPE_X, QUERY_NORM, NORM_OUT},
               {ROPE_POSITIONS, ATTEND, ATTENTION_POSITIONS})},
    [KEY_ROPE] = {"key RoPE", PART_ROPE, &op_rope, "heads=kv_heads " ROPE_SETTINGS,
        WIRING({ROPE_X, KEY_NORM, NORM_OUT},
               {ROPE_POSITIONS, ATTEND, ATTENTION_POSITIONS})},
    [STORE] = {"cache store", PART_COPIES_AND_ADDS, &op_kv_store,
        "rows=tokens capacity=ctx kv_heads=kv_heads head_dim=head_dim kv=kv",
        WIRING({STORE_KEYS, KEY_ROPE, ROPE_OUT},
               {STORE_VALUES, VALUE, MATMUL_OUT},
               {STORE_POSITIONS, ATTEND, ATTENTION_POSITIONS})},
    [ATTEND] = {"attention", PART_ATTENTION, &op_attention,
        "rows=tokens ctx=ctx heads=heads kv_heads=kv_heads head_dim=head_dim kv=kv causal=1",
        WIRING({ATTENTION_Q, QUERY_ROPE, ROPE_OUT},
               {ATTENTION_KEY_CACHE, STORE, STORE_KEY_CACHE},
               {ATTENTION_VALUE_CACHE, STORE, STORE_VALUE_CACHE})},
    [PROJECT] = {"attention output", PART_PRODUCTS, &op_matmul, "m=tokens n=hidden k=query_width w=w",
        WIRING({MATMUL_X, ATTEND, ATTENTION_OUT})},
    [FIRST_ADD] = {"first residual", PART_COPIES_AND_ADDS, &op_add, "rows=tokens dim=hidden",
        WIRING({ADD_A, INPUT_NORM, NORM_X},
               {ADD_B, PROJECT, MATMUL_OUT})},
    [MIDDLE_NORM] = {"feed-forward norm", PART_NORMS, &op_rms_norm, "rows=tokens dim=hidden",
        WIRING({NORM_X, FIRST_ADD, ADD_OUT})},
    [GATE] = {"gate", PART_PRODUCTS, &op_matmul, "m=tokens n=ffn k=hidden w=w",
        WIRING({MATMUL_X, MIDDLE_NORM, NORM_OUT})},
    [UP] = {"up", PART_PRODUCTS, &op_matmul, "m=tokens n=ffn k=hidden w=w",
        WIRING({MATMUL_X, MIDDLE_NORM, NORM_OUT})},
    [ACTIVATE] = {"activation", PART_GATE, &op_gated_activation, "rows=tokens dim=ffn",
        WIRING({GATED_GATE, GATE, MATMUL_OUT},
               {GATED_UP, UP, MATMUL_OUT})},
    [DOWN] = {"down", PART_PRODUCTS, &op_matmul, "m=tokens n=hidden k=ffn w=w",
        WIRING({MATMUL_X, ACTIVATE, GATED_OUT})},
    [SECOND_ADD] = {"second residual", PART_COPIES_AND_ADDS, &op_add, "rows=tokens dim=hidden",
        WIRING({ADD_A, FIRST_ADD, ADD_OUT},
               {ADD_B, DOWN, MATMUL_OUT})},
};
// clang-format on
