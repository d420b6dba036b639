// Offsets and strides that do not fit in 32 bits. Each operand in turn is moved far into one huge
// buffer, of which little is touched, and every variant must give the bits that it gave before.
//
// On a GPU the time goes to compiling, and to waiting for small copies. So there only a few types
// have every operand moved, and ASSAY_TEST_SHARD=2 ASSAY_TEST_SHARDS=8 gives a process one part.
#include <math.h>
#include <string.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "base/hash.h"
#include "base/sizes.h"
#include "ops/attention.h"
#include "ops/delta_net.h"
#include "ops/embedding.h"
#include "ops/experts.h"
#include "ops/matmul.h"
#include "ops/penalize.h"
#include "ops/rope.h"
#include "ops/sample.h"
#include "runtime/backend.h"
#include "support/devices.h"

// In f16 these are 2^30, 2^31 and 2^32 values.
static const int64_t distances[] = {2 * GIB, 4 * GIB, 8 * GIB};

#define BEYOND_BYTES (4 * MIB) // that the buffer has after the longest distance
enum { MAX_VALUES = 32768, MAX_VARIANTS = 32 };

// One operand takes every type and layout that it can, with any that must be like it. The others
// are plain, and f16 if they may be.
typedef struct shape {
    assay_op_kind kind;
    int varied;
    int64_t axes[OP_MAX_AXES];
    unsigned left_out;      // a bit for each operand
    const void *parameters; // the op's struct; NULL: the defaults
    bool all_in_f8;         // the varied operand, and those before it
} shape;

static const assay_attention causal = {.causal = true};
static const assay_sample from_all = {.temperature = 1}, from_few = {.temperature = 1, .top_k = 8};

enum { MATMUL_FUSED = 1 << MATMUL_NORM_WEIGHT | 1 << MATMUL_RESIDUAL };

enum {
    ATTENTION_NOT_IN_PAGES = 1 << ATTENTION_NEW_KEYS | 1 << ATTENTION_NEW_VALUES |
                             1 << ATTENTION_MASK | 1 << ATTENTION_POSITIONS | 1 << ATTENTION_ENDS
};

enum { DELTA_NOT_IN_CHUNKS = 1 << RECURRENT_ROW_SLOTS | 1 << CONV_WEIGHT | 1 << CONV_STATE };

// An op that is not here gets its `usual_shape`.
static const shape shapes[] = {
    {ASSAY_OP_MATMUL, 1, {2, 3, 32, 64}, MATMUL_FUSED},
    {ASSAY_OP_MATMUL, 1, {2, 9, 64, 64}, MATMUL_FUSED},
    {ASSAY_OP_MATMUL, 1, {2, 9, 64, 64}, MATMUL_FUSED, .all_in_f8 = true},
    {ASSAY_OP_EXPERTS, EXPERTS_W, {2, 2, 32, 32, 64}},
    {ASSAY_OP_COPY, 0, {2, 32, 64}},
    {ASSAY_OP_EMBEDDING, EMBEDDING_TABLE, {3, 32, 64}},
    {ASSAY_OP_ROPE, ROPE_X, {2, 3, 2, 64, 32}, 1 << ROPE_COS | 1 << ROPE_SIN},
    {ASSAY_OP_ROPE, ROPE_COS, {2, 3, 2, 64, 32, 3}, 1 << ROPE_FACTORS},
    {ASSAY_OP_KV_STORE, STORE_KEY_CACHE, {2, 3, 4, 2, 64, 64}},
    {ASSAY_OP_ROPE_STORE, STORE_KEY_CACHE, {2, 3, 4, 2, 64, 64, 4, 32}},
    {ASSAY_OP_ATTENTION, ATTENTION_KEY_CACHE, {2, 3, 0, 5, 4, 2, 64, 64}},
    {ASSAY_OP_ATTENTION,
     ATTENTION_KEY_CACHE,
     {2, 3, 0, 0, 4, 2, 64, 64, 2, 3, 2, 2},
     ATTENTION_NOT_IN_PAGES,
     &causal},
    {ASSAY_OP_ATTENTION,
     ATTENTION_KEY_CACHE,
     {2, 9, 0, 11, 2, 2, 64, 64},
     1 << ATTENTION_NEW_KEYS | 1 << ATTENTION_NEW_VALUES | 1 << ATTENTION_MASK,
     &causal},
    {ASSAY_OP_CAUSAL_CONV, CONV_OUT, {4, 2, 3, 64, 4, 3}},
    {ASSAY_OP_DELTA_NET, DELTA_STATE, {4, 2, 3, 96, 4, 3, 1, 2, 32, 16}},
    {ASSAY_OP_DELTA_NET, DELTA_STATE, {18, 2, 3, 96, 4, 3, 1, 2, 32, 16}, DELTA_NOT_IN_CHUNKS},
    {ASSAY_OP_SAMPLE, SAMPLE_LOGITS, {2, 1536, 4}, ~0U << SAMPLE_SETTINGS, &from_all},
    {ASSAY_OP_SAMPLE, SAMPLE_LOGITS, {2, 64, 4}, ~0U << SAMPLE_SETTINGS, &from_few},
    {ASSAY_OP_PENALIZE, PENALIZE_LOGITS, {2, 3, 64, 64, 64, 3}},
};

static bool is_listed(int kind) {
    for (int i = 0; i < COUNT_OF(shapes); i++)
        if ((int)shapes[i].kind == kind)
            return true;
    return false;
}

// 64 along the rows of any operand, and 2 or 3 along the other axes.
static shape usual_shape(int kind) {
    const op *op = op_of(kind);
    shape usual = {.kind = (assay_op_kind)kind};
    FOR_EACH (axis, op->axes)
        usual.axes[axis] = axis == 0 ? 2 : 3;
    FOR_EACH (i, op->operands)
        usual.axes[op->operands[i].axes[op->operands[i].rank - 1]] = 64;
    return usual;
}

typedef enum layout { PLAIN, TRANSPOSED, PACKED } layout;

typedef struct trial {
    testbed *bed;
    assay_buffer *huge;
    int reach; // how many of the distances it has room for
    const shape *shape;
    const op *op;
    int64_t axes[OP_MAX_AXES]; // the shape's, with room for a block of the varied operand
    assay_tensor near[OP_MAX_OPERANDS];
    int moved, outer;           // the operand that goes far away, and its outermost axis
    bool accepts[MAX_VARIANTS]; // the call with every operand near
    int comparisons[OP_END][MAX_VARIANTS];
    uint64_t parts;
    int64_t shard, shards;
} trial;

static bool has_pages(const trial *self) {
    return self->op == &op_attention && self->shape->axes[ATTENTION_SEQUENCES];
}

// ---- Moving a tensor ----

// An operand that cannot be f16 holds numbers with a meaning. Ids reach both ends of their table;
// positions and masks are 0, 1 or 2; factors and uniform numbers are between 0 and 1.
static void make_meaningful(const trial *self, const op_operand *described, assay_tensor tensor) {
    int64_t last = described->indexes ? self->axes[__builtin_ctz(described->indexes)] - 1 : 2;
    float values[MAX_VALUES];
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        uint64_t bits = random_at(HASH_START, self->bed->draws++);
        values[i] = tensor.type == ASSAY_I32 ? (float)(i ? (int64_t)(bits % 3) * last / 2 : last)
                                             : (1 + 8 * random_uniform(bits)) / 10;
    }
    tensor_write(tensor, values);
}

// Two sequences share the rows, each in a slot of its own. The first row is kept in a third.
static void lay_out_sequences(const trial *self, int operand, assay_tensor tensor) {
    float rows = (float)self->axes[RECURRENT_ROWS], values[MAX_VALUES];
    for (int i = 0; i < tensor_count(tensor); i++)
        values[i] = operand == RECURRENT_ENDS        ? rows / 2 * (float)(i + 1)
                    : operand != RECURRENT_ROW_SLOTS ? (float)i
                    : i == 0                         ? 2
                                                     : NO_SLOT;
    tensor_write(tensor, values);
}

// Random values without gaps, with axis `outer` outermost in memory and the rest in order.
static assay_tensor random_tensor(trial *self, int operand, assay_type type, int outer) {
    const op_operand *described = &self->op->operands[operand];
    assay_tensor tensor = {.type = type};
    int64_t slice = 1;
    for (int axis = described->rank - 1; axis >= 0; axis--) {
        tensor.shape[axis] =
            described->scales_of && axis == described->rank - 1
                ? 1
                : self->axes[operand_axis(self->op, operand, axis, has_pages(self))];
        tensor.strides[axis] = slice;
        slice *= axis == outer ? 1 : tensor.shape[axis];
    }
    tensor.strides[outer] = slice;
    tensor.buffer = testbed_matrix(self->bed, type, tensor.shape[outer], slice, NULL).buffer;
    if (type == ASSAY_I32 && self->op->clamps == recurrent_clamps)
        lay_out_sequences(self, operand, tensor);
    else if (has_pages(self) && operand == ATTENTION_LENGTHS)
        tensor_write(tensor, (const float[]){4, 3});
    else if (!operand_takes(described, ASSAY_F16))
        make_meaningful(self, described, tensor);
    return tensor;
}

static size_t bytes_of(assay_type type, int64_t count) {
    return assay_type_bytes(type, (size_t)count);
}

// The moved operand in the huge buffer: whole at an offset, or `spread` over the distance in
// slices.
static assay_tensor far_tensor(const trial *self, int64_t distance, bool spread) {
    assay_tensor far = self->near[self->moved];
    far.buffer = self->huge;
    if (spread) {
        int64_t pitch = ceil_div(distance, far.shape[self->outer] - 1);
        far.strides[self->outer] = (pitch / (int64_t)bytes_of(far.type, 256) + 1) * 256;
    } else {
        far.offset = (size_t)(distance + MIB);
    }
    return far;
}

typedef enum direction { TO_FAR, TO_NEAR } direction;

static void transfer(const trial *self, assay_tensor far, direction direction) {
    assay_tensor near = self->near[self->moved];
    size_t slices = far.offset ? 1 : (size_t)far.shape[self->outer];
    size_t bytes = assay_buffer_bytes(near.buffer) / slices;
    char data[MAX_VALUES * sizeof(float)];
    assay_error error;
    if (direction == TO_FAR)
        ASSERT_OK(assay_buffer_read(near.buffer, 0, data, slices * bytes, &error), &error);
    for (size_t i = 0; i < slices; i++) {
        size_t offset = far.offset + i * bytes_of(far.type, far.strides[self->outer]);
        ASSERT_OK(direction == TO_FAR
                      ? assay_buffer_write(far.buffer, offset, data + i * bytes, bytes, &error)
                      : assay_buffer_read(far.buffer, offset, data + i * bytes, bytes, &error),
                  &error);
    }
    if (direction == TO_NEAR)
        ASSERT_OK(assay_buffer_write(near.buffer, 0, data, slices * bytes, &error), &error);
}

// ---- Comparing ----

static bool is_output(const trial *self, int operand) {
    return self->near[operand].buffer && operand_is(self->op, operand, OPERAND_OUTPUT);
}

// With NaN, unless that cannot be stored or is meant to remain.
static void poison(const trial *self, int output) {
    assay_tensor out = self->near[output];
    bool takes_nan = out.type != ASSAY_I32 && !operand_is(self->op, output, OPERAND_UPDATED);
    float values[MAX_VALUES];
    for (int64_t i = 0; i < tensor_count(out); i++)
        values[i] = takes_nan ? NAN : -7;
    tensor_write(out, values);
}

// Runs the op with `moved` in place of that operand. False if the variant refuses.
static bool compute(const trial *self, const variant *variant, assay_tensor moved,
                    float results[][MAX_VALUES]) {
    bool out_is_far = is_output(self, self->moved) && moved.buffer == self->huge;
    FOR_EACH (i, self->op->operands)
        if (is_output(self, i))
            poison(self, i);
    if (out_is_far)
        transfer(self, moved, TO_FAR);

    union {
        assay_op header;
        char bytes[2048];
    } call = {.bytes = {0}};
    if (self->shape->parameters)
        memcpy(call.bytes, self->shape->parameters, self->op->struct_bytes);
    call.header = (assay_op){(uint32_t)self->op->struct_bytes, self->shape->kind, ASSAY_MATH_FAST,
                             .variant = variant->name};
    FOR_EACH (i, self->op->operands)
        memcpy(call.bytes + self->op->operands[i].offset,
               i == self->moved ? &moved : &self->near[i], sizeof moved);
    assay_error error;
    assay_status status = assay_run(self->bed->device, &call.header, &error);
    // The last variant may not refuse, except that WGSL has no 64-bit integers to span 4 GiB with.
    if (status == ASSAY_ERROR_UNSUPPORTED &&
        (variant[1].name || strstr(error.message, "counts in 32 bits")))
        return false;
    ASSERT_OK(status, &error);

    if (out_is_far)
        transfer(self, moved, TO_NEAR);
    FOR_EACH (i, self->op->operands)
        if (is_output(self, i))
            tensor_read(self->near[i], results[i]);
    return true;
}

static void assert_same(const trial *self, const variant *variant, assay_tensor far, int output,
                        const float *results, const float *expected) {
    for (int64_t i = 0; i < tensor_count(self->near[output]); i++)
        REQUIRE(results[i] == expected[i],
                "%s/%s, %s %s at offset %zu, stride %lld on axis %d: %s[%d] is %g, not %g",
                self->op->name, variant->name, assay_type_name(far.type),
                self->op->operands[self->moved].name, far.offset,
                (long long)far.strides[self->outer], self->outer, self->op->operands[output].name,
                (int)i, (double)results[i], (double)expected[i]);
}

static float near_results[MAX_VARIANTS][OP_MAX_OPERANDS][MAX_VALUES];

static void compare_variants(trial *self, assay_tensor far) {
    const variant *variants = backend_variants(self->bed->device->backend, self->op);
    transfer(self, far, TO_FAR);
    FOR_EACH (i, variants) {
        static float results[OP_MAX_OPERANDS][MAX_VALUES];
        if (!self->accepts[i] || !compute(self, &variants[i], far, results))
            continue;
        FOR_EACH (output, self->op->operands)
            if (is_output(self, output))
                assert_same(self, &variants[i], far, output, results[output],
                            near_results[i][output]);
        self->comparisons[self->shape->kind][i]++;
    }
}

static bool is_varied(const trial *self, int operand) {
    const char *own = self->op->operands[operand].setting;
    const char *varied = self->op->operands[self->shape->varied].setting;
    return operand == self->shape->varied || (own && varied && strcmp(own, varied) == 0);
}

static assay_type usual_type(const op_operand *operand) {
    return operand_takes(operand, ASSAY_F16) ? ASSAY_F16 : first_type_in(operand->types);
}

static assay_type type_of(const trial *self, int operand, assay_type varied) {
    bool follows = self->shape->all_in_f8 && operand < self->shape->varied;
    return follows || is_varied(self, operand) ? varied : usual_type(&self->op->operands[operand]);
}

// What is f8_e4m3 has a scale for each row.
static bool is_left_out(const trial *self, int operand, assay_type varied) {
    const op_operand *described = &self->op->operands[operand];
    if (described->scales_of)
        return described->rank == 1 ||
               type_of(self, scaled_operand(described), varied) != ASSAY_F8_E4M3;
    if (self->op == &op_attention && varied == ASSAY_F8_E4M3 &&
        (operand == ATTENTION_NEW_KEYS || operand == ATTENTION_NEW_VALUES))
        return true;
    return self->shape->left_out >> operand & 1 || (described->brought_by && !has_pages(self));
}

static int outer_axis(const trial *self, int operand, layout layout) {
    if (operand == self->moved)
        return self->outer;
    return is_varied(self, operand) && layout == TRANSPOSED ? self->op->operands[operand].rank - 1
                                                            : 0;
}

static void fit_axes(trial *self, assay_type type, layout layout) {
    const op_operand *varied = &self->op->operands[self->shape->varied];
    int last = varied->rank - 1;
    int inner = varied->axes[last - (outer_axis(self, self->shape->varied, layout) == last)];
    memcpy(self->axes, self->shape->axes, sizeof self->axes);
    self->axes[inner] = round_up(self->axes[inner], (int64_t)assay_type_block(type));
    if (self->shape->kind == ASSAY_OP_EXPERTS)
        self->axes[EXPERTS_FFN] = self->axes[EXPERTS_N] / 2;
}

// The values are new each time, so that what an earlier trial left behind cannot pass for them.
static void move_operand(trial *self, assay_type type, layout layout) {
    fit_axes(self, type, layout);
    FOR_EACH (i, self->op->operands) {
        bool varied = is_varied(self, i);
        self->near[i] = is_left_out(self, i, type) ? (assay_tensor){0}
                                                   : random_tensor(self, i, type_of(self, i, type),
                                                                   outer_axis(self, i, layout));
        if (varied && layout == PACKED)
            self->near[i] = testbed_pack(self->bed, self->near[i]);
    }
    const assay_tensor *near = &self->near[self->moved];
    const variant *variants = backend_variants(self->bed->device->backend, self->op);
    FOR_EACH (i, variants)
        self->accepts[i] = compute(self, &variants[i], *near, near_results[i]);
    for (int i = 0; i < self->reach; i++) {
        if (self->outer == 0)
            compare_variants(self, far_tensor(self, distances[i], false));
        if (!near->packing && near->type != ASSAY_WQ8) // which cannot have gaps
            compare_variants(self, far_tensor(self, distances[i], true));
    }
    testbed_clear(self->bed);
}

static void move_each_operand(trial *self, assay_type type, layout layout) {
    if (random_at(HASH_START, self->parts++) % (uint64_t)self->shards != (uint64_t)self->shard - 1)
        return;
    bool moves_all = self->bed->is_cpu || (type == ASSAY_F16 && !has_pages(self)) ||
                     self->shape->all_in_f8 || (type == ASSAY_Q4_0 && layout == PACKED);
    if (self->shards > 1)
        print_message("%s, %s, layout %d\n", self->op->name, assay_type_name(type), layout);
    FOR_EACH (i, self->op->operands) {
        // The operand that is moved takes each layout anyway.
        if (is_left_out(self, i, type) ||
            !(moves_all || (is_varied(self, i) && layout != TRANSPOSED)))
            continue;
        self->moved = i;
        int axes = self->op->operands[i].rank - (self->op->operands[i].scales_of != 0);
        for (self->outer = 0; self->outer < axes; self->outer++)
            move_operand(self, type, layout);
    }
}

static void try_shape(trial *self, const shape *shape) {
    self->shape = shape;
    self->op = op_of((int)shape->kind);
    const op_operand *varied = &self->op->operands[shape->varied];
    for (assay_type type = ASSAY_F32; assay_type_name(type); type++) {
        if (!operand_takes(varied, type) || (shape->all_in_f8 && type != ASSAY_F8_E4M3))
            continue;
        move_each_operand(self, type, PLAIN);
        move_each_operand(self, type, TRANSPOSED);
        if ((varied->flags & OPERAND_PACKABLE) && assay_type_block(type) > 1)
            move_each_operand(self, type, PACKED);
    }
}

DEVICE_TEST(every_variant_reaches_operands_that_are_far_away) {
    trial self = {bed, .reach = COUNT_OF(distances)};
    while (!(self.huge = assay_buffer_new(
                 bed->device, (size_t)(distances[self.reach - 1] + BEYOND_BYTES), &bed->error))) {
        assert_int_equal(bed->error.status, ASSAY_ERROR_MEMORY);
        print_message("%s\n", bed->error.message);
        if (--self.reach == 0 || bed->device->info.is_emulated) // where it would take many minutes
            skip();
    }
    self.shard = environment_number("ASSAY_TEST_SHARD", 1);
    self.shards = environment_number("ASSAY_TEST_SHARDS", 1);
    REQUIRE(self.shard >= 1 && self.shard <= self.shards, "there is no such shard");
    for (int i = 0; i < COUNT_OF(shapes); i++)
        try_shape(&self, &shapes[i]);
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        const shape usual = usual_shape(kind);
        if (!is_listed(kind))
            try_shape(&self, &usual);
    }
    assay_buffer_free(self.huge);

    for (int kind = OP_FIRST; kind < OP_END && self.shards == 1; kind++) {
        const variant *variants = backend_variants(bed->device->backend, op_of(kind));
        FOR_EACH (i, variants) {
            if (!self.comparisons[kind][i])
                print_message("%s/%s took none of these calls\n", op_of(kind)->name,
                              variants[i].name);
            REQUIRE(self.comparisons[kind][i] || variants[i + 1].name, "%s needs a row in `shapes`",
                    op_of(kind)->name);
        }
    }
}

int main(void) {
#ifdef __linux__
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // or each touch of the huge buffer clears 2 MiB
#endif
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_reaches_operands_that_are_far_away),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
