// The ops. Each is a struct that begins with an assay_op, and a macro that fills in that header:
//
//     assay_batch_add(batch, ASSAY_MATMUL(.x = x, .w = w, .out = y, .op.math = ASSAY_MATH_FAST));
//
// C++ and foreign callers zero the struct, then set `op.size` and `op.kind` themselves. A zero
// field means its default. A tensor may leave out leading axes, which then have size 1. `assay list
// OP` prints the types that each operand takes.
//
// What changes from token to token (ids, positions, masks) is an i32 tensor, so that one recorded
// batch can serve every step. Kernels clamp a value from a buffer that is out of range, and
// assay_batch_read_clamped tells of it. Such a tensor may instead point to `host` memory, which is
// copied when the op is recorded.
//
// Some fields fuse a neighbouring op into this one. Every device takes them: where its kernel
// cannot, the batch runs the ops apart, through float32 temporaries of its own.
#ifndef ASSAY_OPS_H
#define ASSAY_OPS_H

#include <assay/assay.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum assay_op_kind {
    ASSAY_OP_MATMUL = 1,
    ASSAY_OP_RMS_NORM = 2,
    ASSAY_OP_LAYER_NORM = 3,
    ASSAY_OP_ADD = 4,
    ASSAY_OP_COPY = 5,
    ASSAY_OP_GATED_ACTIVATION = 6,
    ASSAY_OP_GELU = 7,
    ASSAY_OP_SOFTCAP = 8,
    ASSAY_OP_SOFTMAX = 9,
    ASSAY_OP_EMBEDDING = 10,
    ASSAY_OP_ROPE = 11,
    ASSAY_OP_KV_STORE = 12,
    ASSAY_OP_ATTENTION = 13,
    ASSAY_OP_SAMPLE = 14,
    ASSAY_OP_ROPE_STORE = 15,
    ASSAY_OP_PENALIZE = 16,
    ASSAY_OP_CAUSAL_CONV = 17,
    ASSAY_OP_GATED_NORM = 18,
    ASSAY_OP_DELTA_NET = 19,
    ASSAY_OP_EXPERTS = 20,
    ASSAY_OP_QUANTIZE_ROWS = 21,
} assay_op_kind;

typedef enum assay_math {
    ASSAY_MATH_EXACT = 0, // products are exact or float32, and sums are float32
    ASSAY_MATH_FAST = 1,  // activations and decoded weights may first be rounded to 16 or 8 bits,
                          // and 128 products of two f8_e4m3 may be summed in 14 bits
} assay_math;

struct assay_op {
    uint32_t size; // of the whole struct that this begins
    assay_op_kind kind;
    assay_math math;
    bool invariant;      // a row gets the same bits among any number of rows, not only up to 8
    const char *variant; // a name from `assay list`; NULL: the library chooses
    const char *label;   // names this op in error messages
};

#define ASSAY_OP_(type, kind_, ...)                                                                \
    (&(type){.op.size = sizeof(type), .op.kind = (kind_), __VA_ARGS__}.op)

// After the first, these are those of assay_activation, in order.
typedef enum assay_gate {
    ASSAY_GATE_NONE = 0,
    ASSAY_GATE_SILU = 1,
    ASSAY_GATE_GELU = 2,
    ASSAY_GATE_GELU_ERF = 3,
    ASSAY_GATE_SIGMOID = 4,
    ASSAY_GATE_CLAMPED = 5,
} assay_gate;

#define ASSAY_GATE_ROWS 8
#define ASSAY_SCALE_BLOCK 128

// out = softcap(rms_norm(x) · wᵀ + bias) + residual. Transpose an operand with assay_transpose.
//
// With a gate, out = activation(x · gateᵀ) × (x · upᵀ), after any norm and bias, and has n / 2
// columns. w holds both matrices: ASSAY_GATE_ROWS rows of gate, the same rows of up, then the next
// rows of gate, and so on; bias likewise. There can then be no softcap and no residual.
//
// w may be f8_e4m3, and then so may x, if there is no norm. Each such value stands for itself times
// its scale. Where an axis of the scales is given as "/ 128", each covers ASSAY_SCALE_BLOCK values,
// and the last covers what is left. An out of f8_e4m3 is made as by assay_quantize_rows, and can
// have no residual.
typedef struct assay_matmul {
    assay_op op;
    assay_tensor x;           // [batch, m, k]; a batch of 1 is broadcast
    assay_tensor w;           // [batch, n, k]; likewise
    assay_tensor bias;        // [n], optional
    assay_tensor out;         // [batch, m, n]
    float softcap;            // c in c × tanh(sum / c); 0: off
    assay_tensor norm_weight; // [k], optional: each row of x first goes through assay_rms_norm
    assay_tensor residual;    // [batch, m, n], optional; may be out
    float norm_eps;           // 0: 1e-6
    assay_gate gate;
    float gate_alpha;          // of ASSAY_GATE_CLAMPED; 0: 1.702
    float gate_limit;          // likewise; 0: 7
    assay_tensor x_scales;     // f32 [batch or 1, m or 1, k / 128 or 1], if x is f8_e4m3
    assay_tensor w_scales;     // f32 [batch or 1, n or n / 128 or 1, k / 128 or 1], if w is
    assay_tensor stored_scale; // f32 [1]; if out is f8_e4m3, give this or the next
    assay_tensor out_scales;   // f32 [batch, m, out's columns / 128 or 1], an output too
} assay_matmul;
#define ASSAY_MATMUL(...) ASSAY_OP_(assay_matmul, ASSAY_OP_MATMUL, __VA_ARGS__)

// Makes the x and x_scales of assay_matmul: out = rms_norm(x) / scale, to the nearest f8_e4m3.
//
// A scale is the largest magnitude that it covers, over 448, and at least 2^-126. Or each is
// `stored_scale`, and what is then too large becomes ±448, which does not count as clamped.
typedef struct assay_quantize_rows {
    assay_op op;
    assay_tensor x;      // [batch, rows, dim]
    assay_tensor out;    // f8_e4m3 [batch, rows, dim]
    assay_tensor scales; // f32 [batch, rows, dim / 128 or 1], an output too; optional with the next
    assay_tensor stored_scale; // f32 [1], optional
    assay_tensor norm_weight;  // [dim]; without it there is no norm
    float norm_eps;            // 0: 1e-6
} assay_quantize_rows;
#define ASSAY_QUANTIZE_ROWS(...) ASSAY_OP_(assay_quantize_rows, ASSAY_OP_QUANTIZE_ROWS, __VA_ARGS__)

// out = (x / sqrt(mean(x²) + eps) × weight + residual) × scale, along each row.
typedef struct assay_rms_norm {
    assay_op op;
    assay_tensor x;        // [batch, rows, dim]
    assay_tensor weight;   // [dim], optional
    assay_tensor out;      // [batch, rows, dim]; may be x
    float eps;             // 0: 1e-6
    assay_tensor residual; // [batch, rows, dim], optional; may be out
    float scale;           // only with a residual; 0: 1
} assay_rms_norm;
#define ASSAY_RMS_NORM(...) ASSAY_OP_(assay_rms_norm, ASSAY_OP_RMS_NORM, __VA_ARGS__)

// out = (x − mean(x)) / sqrt(variance(x) + eps) × weight + bias, along each row.
typedef struct assay_layer_norm {
    assay_op op;
    assay_tensor x;      // [batch, rows, dim]
    assay_tensor weight; // [dim], optional
    assay_tensor bias;   // [dim], optional
    assay_tensor out;    // [batch, rows, dim]; may be x
    float eps;           // 0: 1e-5
} assay_layer_norm;
#define ASSAY_LAYER_NORM(...) ASSAY_OP_(assay_layer_norm, ASSAY_OP_LAYER_NORM, __VA_ARGS__)

// out = (a + b) × scale.
typedef struct assay_add {
    assay_op op;
    assay_tensor a;   // [batch, rows, dim]
    assay_tensor b;   // [batch, rows, dim]; a batch or rows of 1 is broadcast
    assay_tensor out; // [batch, rows, dim]; may be a or b
    float scale;      // 0: 1
} assay_add;
#define ASSAY_ADD(...) ASSAY_OP_(assay_add, ASSAY_OP_ADD, __VA_ARGS__)

// out = x, rounded to the nearest value of out's type, ties to even.
typedef struct assay_copy {
    assay_op op;
    assay_tensor x;   // [batch, rows, dim], quantized or not; a batch or rows of 1 is broadcast
    assay_tensor out; // [batch, rows, dim]
} assay_copy;
#define ASSAY_COPY(...) ASSAY_OP_(assay_copy, ASSAY_OP_COPY, __VA_ARGS__)

typedef enum assay_activation {
    ASSAY_ACTIVATION_SILU = 0,     // x / (1 + exp(−x))
    ASSAY_ACTIVATION_GELU = 1,     // x / 2 × (1 + tanh(√(2/π) × (x + 0.044715 x³)))
    ASSAY_ACTIVATION_GELU_ERF = 2, // x / 2 × (1 + erf(x / √2)), the exact GELU
    ASSAY_ACTIVATION_SIGMOID = 3,  // 1 / (1 + exp(−x))
    ASSAY_ACTIVATION_CLAMPED = 4,  // gpt-oss's SwiGLU, which changes `up` too: see below
} assay_activation;

// out = activation(gate) × up. With ASSAY_ACTIVATION_CLAMPED and g = min(gate, limit),
// out = g / (1 + exp(−alpha × g)) × (clamp(up, −limit, limit) + 1).
typedef struct assay_gated_activation {
    assay_op op;
    assay_tensor gate; // [batch, rows, dim]
    assay_tensor up;   // [batch, rows, dim]
    assay_tensor out;  // [batch, rows, dim]; may be gate or up
    assay_activation activation;
    float alpha; // 0: 1.702
    float limit; // 0: 7
} assay_gated_activation;
#define ASSAY_GATED_ACTIVATION(...)                                                                \
    ASSAY_OP_(assay_gated_activation, ASSAY_OP_GATED_ACTIVATION, __VA_ARGS__)

typedef enum assay_scoring {
    ASSAY_SCORING_SOFTMAX = 0, // over all of a row's experts
    ASSAY_SCORING_SIGMOID = 1,
} assay_scoring;

#define ASSAY_MOST_EXPERTS 1024
#define ASSAY_MOST_USED_EXPERTS 32

// A routed feed-forward part, or mixture of experts. Each row chooses `used` experts, and
//
//     out = Σ weight × (gated(rms_norm(x) · wᵀ + bias) · downᵀ + down_bias)
//           + sigmoid(shared_logits) × shared + residual
//
// An expert's w and bias hold gate and up in turn, as for a gate of assay_matmul.
//
// A row chooses its highest logits, or with `choice_bias` its highest sums of score and bias. Ties
// go to the lower expert, and a NaN ranks first. A weight is the score, without that bias; divided
// by 10^-20 plus the sum of the chosen scores, with `renormalize`; times `scale` and `scales`. So a
// softmax after the choice is one before it, renormalized.
typedef struct assay_experts {
    assay_op op;
    assay_tensor x;             // [rows, dim]
    assay_tensor logits;        // [rows, experts], from the router
    assay_tensor w;             // [experts, 2 × ffn, dim]; ffn is a multiple of ASSAY_GATE_ROWS
    assay_tensor down;          // [experts, dim, ffn], of w's type or another
    assay_tensor out;           // [rows, dim]; may be x, residual or shared
    assay_tensor bias;          // [experts, 2 × ffn], optional, as are all that follow
    assay_tensor down_bias;     // [experts, dim]
    assay_tensor choice_bias;   // [experts]
    assay_tensor scales;        // [experts]
    assay_tensor norm_weight;   // [dim]; without it there is no norm
    assay_tensor residual;      // [rows, dim]
    assay_tensor shared;        // [rows, dim]: the output of an expert that every row uses
    assay_tensor shared_logits; // [rows]; without them `shared` is added whole
    int64_t used;               // 0: 1
    assay_scoring scoring;
    bool renormalize;
    float scale; // 0: 1
    assay_activation activation;
    float alpha, limit; // as for assay_gated_activation
    float norm_eps;     // 0: 1e-6
} assay_experts;
#define ASSAY_EXPERTS(...) ASSAY_OP_(assay_experts, ASSAY_OP_EXPERTS, __VA_ARGS__)

// out = GELU(x), in one of the two forms above.
typedef struct assay_gelu {
    assay_op op;
    assay_tensor x;   // [batch, rows, dim]
    assay_tensor out; // [batch, rows, dim]; may be x
    bool exact;       // with erf, and not with tanh
} assay_gelu;
#define ASSAY_GELU(...) ASSAY_OP_(assay_gelu, ASSAY_OP_GELU, __VA_ARGS__)

// out = cap × tanh(x / cap).
typedef struct assay_softcap {
    assay_op op;
    assay_tensor x;   // [batch, rows, dim]
    assay_tensor out; // [batch, rows, dim]; may be x
    float cap;        // 0: 1
} assay_softcap;
#define ASSAY_SOFTCAP(...) ASSAY_OP_(assay_softcap, ASSAY_OP_SOFTCAP, __VA_ARGS__)

// out = exp(x) / Σ exp(x), along each row. −infinity gives 0, even in a row of nothing else.
typedef struct assay_softmax {
    assay_op op;
    assay_tensor x;   // [batch, rows, dim]
    assay_tensor out; // [batch, rows, dim]; may be x
} assay_softmax;
#define ASSAY_SOFTMAX(...) ASSAY_OP_(assay_softmax, ASSAY_OP_SOFTMAX, __VA_ARGS__)

// out[row] = table[ids[row]] × scale.
typedef struct assay_embedding {
    assay_op op;
    assay_tensor table; // [vocab, dim], of any type; may be packed, as a tied output matrix is
    assay_tensor ids;   // i32 [rows]
    assay_tensor out;   // [rows, dim]
    float scale;        // 0: 1
} assay_embedding;
#define ASSAY_EMBEDDING(...) ASSAY_OP_(assay_embedding, ASSAY_OP_EMBEDDING, __VA_ARGS__)

// The next four ops take sequences of uneven lengths, and those with a cache take one in pages.
// Three optional i32 tensors say how:
//
//   lengths     [sequences]  the positions that each has, its new rows included. In place of
//                            `position` and `positions`
//   ends        [sequences]  the batch is then 1, and sequence s has the rows from ends[s − 1], or
//                            0, up to ends[s]. They must not fall. Left out, s is batch s
//   page_table  [sequences, most_pages]  for a cache of [pages, page, kv_heads, dim], with any
//                            strides. Position j is in slot j mod page of the page in column
//                            (j / page) mod most_pages: a ring with a capacity of most_pages × page
//
// A sequence with no rows or a length of 0 is idle. Its rows, like the padding past the last end,
// are at position 0 and touch no page, and attention gives them zeros. So is one whose length is
// less than its rows or more than its ring can serve, which also counts as a clamped value.
// Sequences may share the pages that they do not write. An entry of the table matters only if a
// position in it is written or seen. If it then names no page, that counts as clamped too: a store
// is dropped, and attention reads page 0.

// Rotates pair i of each head by the angle p × position_scale × base^(−2i / rotary_dim) /
// factors[i], where p is the row's position; or by row p of the caller's tables.
//
// Row r is at `position` + r. `positions` is added to that if it has one value for each sequence;
// if it has one for each row, as in a token tree, they are added in place of r. A vector runs along
// the rows, so what attention takes as [batch] is [batch, 1] here.
typedef struct assay_rope {
    assay_op op;
    assay_tensor x;         // [batch, rows, heads, head_dim]
    assay_tensor positions; // i32 [batch or 1, rows or 1], optional
    assay_tensor factors;   // f32 [rotary_dim / 2], optional
    assay_tensor cos, sin;  // [table, rotary_dim / 2], optional; instead of base, scale and factors
    assay_tensor out;       // as x; may be x
    int64_t position;
    int64_t rotary_dim;   // the rest of each head is copied; 0: head_dim
    float base;           // 0: 10,000
    float position_scale; // 0: 1
    bool interleaved;     // pair i is (2i, 2i + 1), not (i, i + rotary_dim / 2)
    bool same_position;   // r is not added: every row is at the first one's position
    assay_tensor lengths, ends;
} assay_rope;
#define ASSAY_ROPE(...) ASSAY_OP_(assay_rope, ASSAY_OP_ROPE, __VA_ARGS__)

// Writes row r of sequence b to slot (position + positions[b] + r) mod capacity of a ring cache,
// of f32, f16, bf16 or f8_e4m3. A value beyond that type's range (±65,504 for f16) saturates, and
// counts as clamped. The two caches may interleave in one buffer. One of f8_e4m3 holds each value
// times the float32 nearest to 1 / its scale.
typedef struct assay_kv_store {
    assay_op op;
    assay_tensor keys, values;           // [batch, rows, kv_heads, head_dim or value_dim]
    assay_tensor positions;              // i32 [batch or 1], optional
    assay_tensor key_cache, value_cache; // [batch, capacity, kv_heads, likewise]
    int64_t position;
    assay_tensor lengths, ends, page_table;
    float key_scale, value_scale; // of an f8_e4m3 cache; 0: 1
} assay_kv_store;
#define ASSAY_KV_STORE(...) ASSAY_OP_(assay_kv_store, ASSAY_OP_KV_STORE, __VA_ARGS__)

// All that comes between the product that gives q, keys and values, and attention. Each head of q
// and of keys goes through assay_rms_norm, if it has a weight here, and then through assay_rope. q
// goes to `out`; keys and values go to the caches as in assay_kv_store, and are left as they were.
// The three inputs may be views of one product's output, and `values` may be `keys`. For a layer
// that reads another's caches, leave out keys, values and both caches.
typedef struct assay_rope_store {
    assay_op op;
    assay_tensor q;                      // [batch, rows, heads, head_dim]
    assay_tensor keys, values;           // [batch, rows, kv_heads, head_dim or value_dim]
    assay_tensor q_norm, key_norm;       // [head_dim], each optional
    assay_tensor positions;              // i32 [batch or 1], optional
    assay_tensor factors;                // f32 [rotary_dim / 2], optional
    assay_tensor out;                    // as q; may be q
    assay_tensor key_cache, value_cache; // [batch, capacity, kv_heads, head_dim or value_dim]
    int64_t position;                    // row r of sequence b is at position + positions[b] + r
    int64_t rotary_dim;                  // 0: head_dim
    float base;                          // 0: 10,000
    float position_scale;                // 0: 1
    float norm_eps;                      // 0: 1e-6
    bool interleaved;
    assay_tensor value_norm; // [value_dim], optional: values have a norm too, and no rotation
    assay_tensor lengths, ends, page_table;
    float key_scale, value_scale; // of an f8_e4m3 cache; 0: 1
} assay_rope_store;
#define ASSAY_ROPE_STORE(...) ASSAY_OP_(assay_rope_store, ASSAY_OP_ROPE_STORE, __VA_ARGS__)

// out = softmax(softcap(scale × q · keys)) · values, where heads / kv_heads neighbouring heads
// share their keys and values.
//
// Sequence b has p = position + positions[b] earlier positions, and its row r is at p + r. A row
// sees positions 0 to p + rows − 1, less those that `causal`, `window` and `mask` hide; if that
// leaves none, it gives zeros. Position j is in slot j mod capacity of the caches. The new rows'
// keys and values are there too, unless they are passed as `new_keys` and `new_values`: those are
// rounded and clamped as by assay_kv_store, and are not stored.
//
// The cache may wrap only if it keeps every key that a row sees. That takes a window, and a
// capacity of window + rows − 1, or window − 1 with `new_keys`. With `positions`, any cache at
// least as long as the window is taken to wrap. Slots outside every row's window, or past the new
// rows, may hold anything; the new rows' values must be finite, even those that `mask` hides.
//
// A head's sink is one more score, neither scaled nor capped, whose value is zeros; −infinity is
// none. `lse` gets the natural logarithm of Σ exp(score), the sink included, or −infinity if there
// is nothing to sum. Results over different keys can be merged by it.
//
// The order of summation may depend on the capacity. A cache that grows keeps its bits by giving
// the same `max_capacity` at every size: they are those of a cache that large. With
// `mostly_short` the order is instead one that suits a text far shorter than that.
typedef struct assay_attention {
    assay_op op;
    assay_tensor q;                      // [batch, rows, heads, head_dim]
    assay_tensor key_cache, value_cache; // [batch, capacity, kv_heads, head_dim or value_dim]
    assay_tensor new_keys, new_values;   // [batch, rows, kv_heads, likewise], optional
    assay_tensor positions;              // i32 [batch or 1], optional
    assay_tensor mask; // i32 [batch or 1, rows, rows], optional; 0 at [r, s] hides new row s from r
    assay_tensor out;  // [batch, rows, heads, value_dim]
    int64_t position;
    int64_t window; // a row sees nothing that is this many positions before it, or more; 0: off
    float scale;    // 0: 1 / √head_dim
    float softcap;  // c in c × tanh(score / c); 0: off
    bool causal;    // a row sees nothing after it
    bool mostly_short;
    int64_t max_capacity;                   // that the cache may grow to; 0: its capacity
    assay_tensor sinks;                     // [heads], optional
    assay_tensor lse;                       // f32 [batch, rows, heads], an optional output
    assay_tensor lengths, ends, page_table; // not with new_keys or a mask
    float key_scale, value_scale;           // of an f8_e4m3 cache, which takes no new_keys; 0: 1
} assay_attention;
#define ASSAY_ATTENTION(...) ASSAY_OP_(assay_attention, ASSAY_OP_ATTENTION, __VA_ARGS__)

// out = assay_rms_norm(x) × SiLU(gate), along each row.
typedef struct assay_gated_norm {
    assay_op op;
    assay_tensor x;      // [batch, rows, dim]
    assay_tensor gate;   // [batch, rows, dim]
    assay_tensor weight; // [dim], optional
    assay_tensor out;    // [batch, rows, dim]; may be x or gate
    float eps;           // 0: 1e-6
} assay_gated_norm;
#define ASSAY_GATED_NORM(...) ASSAY_OP_(assay_gated_norm, ASSAY_OP_GATED_NORM, __VA_ARGS__)

// The next two ops are recurrent. Their rows are those of one sequence after another, and each
// sequence takes its state from a slot of a pool. Four optional i32 tensors say how:
//
//   ends         [sequences]  sequence s has the rows from ends[s − 1], or 0, up to ends[s]. Left
//                             out, the sequences share the rows evenly
//   read_slots   [sequences]  the state that it starts from; −1: zeros. Left out, slot s
//   write_slots  [sequences]  where its state goes after its last row; −1: nowhere. Left out, where
//                             it came from
//   row_slots    [rows]       where the state after that row goes besides; −1: nowhere
//
// A sequence with no rows touches no slot. Rows past the last end are padding: they touch none
// either, and give zeros. A slot that one sequence writes must not be another's too. A slot past
// the pool counts as −1, and as a clamped value.

#define ASSAY_MOST_TAPS 8
#define ASSAY_MOST_DELTA_DIM 256

// out[t] = SiLU(Σ weight[:, j] × x[t − (taps − 1) + j]), in each channel by itself. The state is
// the rows of x before the sequence's first, oldest first.
typedef struct assay_causal_conv {
    assay_op op;
    assay_tensor x;      // [rows, channels]
    assay_tensor weight; // [channels, taps], with 2 to ASSAY_MOST_TAPS
    assay_tensor ends, read_slots, write_slots, row_slots;
    assay_tensor state; // [slots, taps − 1, channels], f32 or of x's type
    assay_tensor out;   // [rows, channels]
} assay_causal_conv;
#define ASSAY_CAUSAL_CONV(...) ASSAY_OP_(assay_causal_conv, ASSAY_OP_CAUSAL_CONV, __VA_ARGS__)

// The gated delta rule. Each head has a state S of key_dim × value_dim, and for each row in turn:
//
//     S = exp(decay_scale × softplus(alpha + decay_bias)) × S
//     S = S + sigmoid(beta) × k (v − kᵀS)
//     out = qᵀS / √key_dim
//
// where q and k are first divided by √(their sum of squares + 1e-6). A row of `qkv` has every head
// of q, then of k, then of v. q and k may have fewer heads, which neighbouring heads share; with
// `tiled_heads`, as GGUF has them, head h takes h mod key_heads instead.
//
// With `conv_weight`, qkv first goes through assay_causal_conv, in the same slots of `conv_state`.
// With `gate`, each head of the result goes through assay_gated_norm.
typedef struct assay_delta_net {
    assay_op op;
    assay_tensor qkv;         // [rows, 2 × key_heads × key_dim + heads × value_dim]
    assay_tensor alpha, beta; // [rows, heads]
    assay_tensor decay_scale; // [heads], none above 0: −exp(A_log)
    assay_tensor decay_bias;  // [heads]
    assay_tensor ends, read_slots, write_slots, row_slots;
    assay_tensor state; // f32 [slots, heads, key_dim, value_dim]; dims up to ASSAY_MOST_DELTA_DIM
    assay_tensor out;   // [rows, heads, value_dim]
    assay_tensor conv_weight; // [channels of qkv, taps], optional
    assay_tensor conv_state;  // [slots, taps − 1, channels of qkv], if there is a conv_weight
    assay_tensor gate;        // [rows, heads, value_dim], optional
    assay_tensor norm_weight; // [value_dim], optional if there is a gate
    float norm_eps;           // 0: 1e-6
    bool tiled_heads;
} assay_delta_net;
#define ASSAY_DELTA_NET(...) ASSAY_OP_(assay_delta_net, ASSAY_OP_DELTA_NET, __VA_ARGS__)

// Lowers the logits of tokens that a text already has. One that occurs at all has its logit divided
// by `repetition`, or multiplied if that is negative. One with a count of n > 0 then loses
// `presence` + n × `frequency`.
//
// A negative entry of `counts` is a token that occurs but does not count, as those of a prompt do
// not. The ids in `recent` are counted too: all of them for the last row, all but the last for the
// row before it, and so on. An id outside the vocabulary counts for nothing.
//
// A text may also be given as its ids. With a row (begin, prompt_end, end) of `spans`, those of
// `history` from begin to prompt_end occur, and those from there to end are counted as well.
typedef struct assay_penalize {
    assay_op op;
    assay_tensor logits; // [batch, rows, dim], where dim is the vocabulary
    assay_tensor counts; // i32 [batch, dim], optional
    assay_tensor recent; // i32 [batch, tokens], optional
    assay_tensor out;    // as logits; may be logits
    float repetition;    // 0: 1
    float presence, frequency;
    assay_tensor penalties; // f32 [batch, 3], optional: each text's own, in place of those three
    assay_tensor history;   // i32 [length], optional
    assay_tensor spans;     // i32 [batch, 3], if there is a history
} assay_penalize;
#define ASSAY_PENALIZE(...) ASSAY_OP_(assay_penalize, ASSAY_OP_PENALIZE, __VA_ARGS__)

// Draws a token from each row of logits. They are ranked, ties to the lower id; −infinity and NaN
// are masked, and have no rank; +infinity counts as the largest float. Then, in this order:
//   1. the best `top_k` are kept;
//   2. each weighs exp((logit − best) / temperature);
//   3. they are cut after the rank at which the running sum reaches `top_p` of their total;
//   4. those that weigh less than `min_p` are cut;
//   5. the token is the first whose running sum reaches u × the total of what is left.
// A row with every logit masked gives token 0. Without `not_finite`, it counts as a clamped value.
//
// With `seeds`, a row's u is the top 24 bits of number `position`, from 0, of the SplitMix64
// sequence that starts at its seed, over 2^24. A row at a negative position is padding: its logits
// are not read, and it gives what a masked row does, but is not reported as one.
//
// Log-probabilities are those of softmax(logits), whatever the temperature and the cuts.
typedef struct assay_sample {
    assay_op op;
    assay_tensor logits;        // [batch, vocab]
    assay_tensor uniform;       // f32 [batch], optional: each row's u, instead of the field below
    assay_tensor token;         // i32 [batch]
    assay_tensor ids;           // i32 [batch, ranks], optional: by rank; −1 past those of step 1
    assay_tensor probabilities; // f32 [batch, ranks], optional: 0 past the cuts; ranks ≤ 1,024
    int64_t top_k;              // 0: off
    float temperature;          // 0: greedy, as if only the best weighed anything
    float top_p;                // 0: off
    float min_p;                // 0: off
    float u;                    // from 0 to 1

    // All optional.
    assay_tensor settings;   // f32 [batch, 4]: temperature, top_k, top_p, min_p, not those above
    assay_tensor seeds;      // i32 [batch, 2]: a uint64_t for each row, low half first
    assay_tensor positions;  // i32 [batch]; `seeds` needs them
    assay_tensor not_finite; // i32 [batch]: 1 for a row with NaN or +infinity, or all masked
    assay_tensor logprob;    // f32 [batch]: of the token
    assay_tensor top_ids; // i32 [batch, top], top ≤ 20: the best tokens; −1 if there are fewer
    assay_tensor top_logprobs; // f32 [batch, top]: theirs; then −infinity
} assay_sample;
#define ASSAY_SAMPLE(...) ASSAY_OP_(assay_sample, ASSAY_OP_SAMPLE, __VA_ARGS__)

#ifdef __cplusplus
}
#endif

#endif
