// int8.c's loops in AVX2.
//
// vpmaddubsw multiplies unsigned weights by a broadcast quad of x, and leaves two 16-bit sums in
// each row's lane. Weights of up to 6 bits go on adding up in those 16 bits, which takes half of
// the instructions that widening each product would. For a signed type the sums start from x's
// `offsets`, and may wrap on the way to a total that fits. Weights of 8 bits must be widened at
// once, and hand their signs to x.
#include "backends/cpu/matmul/int8.h"
#include "backends/cpu/matmul/panels_avx2.h"
#include "formats/half.h"

enum { MOST_SLOTS = 4 }; // of a tile, whose sums take half of the registers
_Static_assert((int)INT8_STREAMS <= MOST_SLOTS, "each stream needs a slot");

// How many quads can be added up in 16 bits. Each brings two products and x is at most 127, so the
// totals reach 8 × 2 × 16, 4 × 2 × 31 or 4 × 2 × 32 times that, all below 2^15.
SPECIALISED int run_quads(panel_type type) {
    return type.bits + type.has_minimum > 5 && type.bits < 8 ? PANEL_QUADS / 2 : PANEL_QUADS;
}

// ---- Rounding x ----

// By their bits, among which a NaN is the largest, and so reaches the results.
static float largest_magnitude(const float *values) {
    __m256i eight = _mm256_setzero_si256();
    for (int i = 0; i < PANEL_STEP; i += LANES)
        eight = _mm256_max_epi32(eight, load_32_bytes(values + i) & _mm256_set1_epi32(INT32_MAX));
    __m128i four = _mm_max_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    __m128i two = _mm_max_epi32(four, _mm_shuffle_epi32(four, 0x4e));
    return _mm_cvtss_f32(_mm_castsi128_ps(_mm_max_epi32(two, _mm_shuffle_epi32(two, 0xb1))));
}

static __m256i round_to_bytes(const float *values, float factor) {
    __m256i words[4];
    for (int i = 0; i < 4; i++)
        words[i] = _mm256_cvtps_epi32(_mm256_loadu_ps(values + i * LANES) * factor);
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(words[0], words[1]),
                                       _mm256_packs_epi32(words[2], words[3]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

static void round_steps(const float *values, int64_t steps, panel_type weights, rounded_step *out) {
    int lowest = weights.bits < 8 ? panel_lowest(weights) : 0;
    bool one_run = run_quads(weights) == PANEL_QUADS;
    for (const rounded_step *end = out + steps; out < end; out++, values += PANEL_STEP) {
        float largest = largest_magnitude(values), scale = largest / 127;
        __m256i bytes = round_to_bytes(values, largest > 0x1p-120F ? 127 / largest : 0);
        _mm256_storeu_si256((__m256i *)out->integers, bytes);

        __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes);
        pairs = _mm256_add_epi16(pairs, _mm256_shuffle_epi32(pairs, 0x4e));
        pairs = _mm256_add_epi16(pairs, _mm256_shuffle_epi32(pairs, 0xb1));
        __m128i early = _mm256_castsi256_si128(pairs), late = _mm256_extracti128_si256(pairs, 1);
        __m128i all = _mm_add_epi16(early, late),
                runs = _mm_unpacklo_epi32(one_run ? all : early, late);
        _mm_storel_epi64((__m128i *)out->offsets,
                         _mm_mullo_epi16(runs, _mm_set1_epi16((int16_t)lowest)));
        out->scale = scale;
        out->sum = scale * (float)_mm_cvtsi128_si32(_mm_madd_epi16(all, _mm_set1_epi16(1)));
    }
}

// ---- Weights, from either form ----

// Each in both halves of its lane.
SPECIALISED __m256i doubled_multiples(panel_type type, packed_step step, int group, int half) {
    __m256i words = step_multiples(type, step, group, half);
    return _mm256_blend_epi16(words, _mm256_slli_epi32(words, 16), 0xaa);
}

SPECIALISED void unpack_steps(panel_type type, const void *context) {
    const int8_tile tile = *((const int8_unpacking *)context)->tile;
    unpacked_step *out = ((const int8_unpacking *)context)->out;
    for (int64_t index = 0; index < tile.steps; index++, out++) {
        packed_step step = packed_step_at(type, tile.weights, index);
        prefetch_step(type, step, panel_bytes(type, tile.steps));
        UNROLLED
        for (int half = 0; half < HALVES; half++) {
            UNROLLED
            for (int quad = 0; quad < PANEL_QUADS; quad++)
                ((__m256i *)out->lines[quad])[half] = step_quad(type, step, quad, half);
            _mm256_store_ps(out->scales + half * LANES, step_factors(type, step, 0, half));
            if (type.has_minimum)
                _mm256_store_ps(out->minima + half * LANES, step_factors(type, step, 1, half));
            for (int group = 0; group < 2 && panel_groups(type) == 2; group++)
                ((__m256i *)out->multiples[group])[half] =
                    doubled_multiples(type, step, group, half);
        }
    }
}

static bool unpack(const int8_tile *tile, unpacked_step *out) {
    if (tile->type != ASSAY_Q8_0)
        specialise_on_type(tile->type, unpack_steps, &(int8_unpacking){tile, out});
    return tile->type != ASSAY_Q8_0;
}

typedef struct source {
    panel_type type;
    bool is_unpacked;
    packed_step packed;
    const unpacked_step *unpacked;
} source;

SPECIALISED __m256i quad_of(source w, int quad, int half) {
    return w.is_unpacked ? ((const __m256i *)w.unpacked->lines[quad])[half]
                         : step_quad(w.type, w.packed, quad, half);
}

SPECIALISED __m256 factors_of(source w, int which, int half) {
    if (!w.is_unpacked)
        return step_factors(w.type, w.packed, which, half);
    return _mm256_load_ps((which ? w.unpacked->minima : w.unpacked->scales) + half * LANES);
}

// What the 16-bit sums of a run are multiplied by as they are widened.
SPECIALISED __m256i multiples_of(source w, int group, int half) {
    if (panel_groups(w.type) == 1)
        return _mm256_set1_epi16(1);
    return w.is_unpacked ? ((const __m256i *)w.unpacked->multiples[group])[half]
                         : doubled_multiples(w.type, w.packed, group, half);
}

// ---- Products ----

static inline __m256i broadcast_4_bytes(const void *data) {
    float word;
    memcpy(&word, data, sizeof word);
    return _mm256_castps_si256(_mm256_set1_ps(word));
}

SPECIALISED __m256i add_products(panel_type type, __m256i sums, __m256i w, __m256i x) {
    if (type.bits < 8)
        return settled(_mm256_add_epi16(sums, _mm256_maddubs_epi16(w, x)));
    __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(x, w));
    return settled(_mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))));
}

// A tile in registers is a few slots, each one row times one panel. Either all have the same panel,
// or all the same row. The stride of that is a constant 0, so the compiler loads it only once.
typedef struct slots {
    int count;
    bool share_a_panel;
    int64_t w_stride, x_stride, sums_stride;
} slots;

// Adds one run of a step to its 32-bit sums.
SPECIALISED void add_run(slots all, const source *w, const rounded_step *x, int run,
                         __m256i dots[MOST_SLOTS][HALVES]) {
    panel_type type = w->type;
    bool is_raised = type.bits < 8 && !type.has_minimum;
    __m256i sums[MOST_SLOTS][HALVES];
    UNROLLED
    for (int slot = 0; slot < all.count; slot++)
        sums[slot][0] = sums[slot][1] = is_raised
                                            ? broadcast_4_bytes(x[slot * all.x_stride].offsets[run])
                                            : _mm256_setzero_si256();
    UNROLLED
    for (int quad = run * run_quads(type); quad < (run + 1) * run_quads(type); quad++) {
        UNROLLED
        for (int slot = 0; slot < all.count; slot++) {
            __m256i upper = quad_of(w[slot], quad, 0), lower = quad_of(w[slot], quad, 1);
            __m256i four = broadcast_4_bytes(x[slot * all.x_stride].integers + 4 * quad);
            sums[slot][0] = add_products(type, sums[slot][0], upper, four);
            sums[slot][1] = add_products(type, sums[slot][1], lower, four);
        }
    }
    UNROLLED
    for (int i = 0; i < all.count * HALVES; i++) {
        __m256i wide = sums[i / HALVES][i % HALVES], *dot = &dots[i / HALVES][i % HALVES];
        if (type.bits < 8)
            wide = _mm256_madd_epi16(wide, multiples_of(w[i / HALVES], run, i % HALVES));
        *dot = run ? _mm256_add_epi32(*dot, wide) : wide;
    }
}

SPECIALISED void multiply_slots(panel_type type, bool is_unpacked, slots all, int8_tile tile,
                                int64_t top) {
    float *sums = tile.sums + top * INT8_COLUMNS;
    for (int64_t step = 0; step < tile.steps; step++) {
        source w[MOST_SLOTS];
        UNROLLED
        for (int slot = 0; slot < all.count; slot++)
            w[slot] = (source){type, is_unpacked,
                               packed_step_at(type, tile.weights + slot * all.w_stride, step),
                               is_unpacked ? tile.unpacked + step : NULL};
        const rounded_step *x = tile.x + top * all.x_stride + step;
        if (!is_unpacked && top == 0 && all.share_a_panel)
            prefetch_step(type, w->packed, PREFETCH_BYTES);
        for (int row = MOST_SLOTS; row < 2 * all.count && all.share_a_panel; row++)
            prefetch((uintptr_t)x + (uint64_t)(row * all.x_stride) * sizeof *x, 1);
        __m256i dots[MOST_SLOTS][HALVES];
        UNROLLED
        for (int run = 0; run < PANEL_QUADS / run_quads(type); run++)
            add_run(all, w, x, run, dots);
        __m256 scales[HALVES], minima[HALVES];
        UNROLLED
        for (int i = 0; i < all.count * HALVES; i++) {
            int slot = i / HALVES, half = i % HALVES;
            if (slot == 0 || !all.share_a_panel) {
                scales[half] = factors_of(w[slot], 0, half);
                if (type.has_minimum)
                    minima[half] = factors_of(w[slot], 1, half);
            }
            const rounded_step *own = &x[slot * all.x_stride];
            __m256 *sum = (__m256 *)(sums + slot * all.sums_stride) + half;
            __m256 total = _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots[slot][half]),
                                           scales[half] * own->scale, *sum);
            if (type.has_minimum)
                total = _mm256_fnmadd_ps(minima[half], _mm256_set1_ps(own->sum), total);
            *sum = total;
        }
    }
}

SPECIALISED void multiply_rows(panel_type type, bool is_unpacked, int rows, int8_tile tile,
                               int64_t top) {
    multiply_slots(type, is_unpacked, (slots){rows, true, 0, tile.x_pitch, INT8_COLUMNS}, tile,
                   top);
}

SPECIALISED void multiply_all_rows(panel_type type, const void *context) {
    const int8_tile tile = *(const int8_tile *)context;
    int64_t top = 0;
    for (; type.bits < 8 && tile.unpacked && top + MOST_SLOTS <= tile.rows; top += MOST_SLOTS)
        multiply_rows(type, true, MOST_SLOTS, tile, top);
    for (; top + MOST_SLOTS <= tile.rows; top += MOST_SLOTS)
        multiply_rows(type, false, MOST_SLOTS, tile, top);
    for (; top + 2 <= tile.rows; top += 2)
        multiply_rows(type, false, 2, tile, top);
    if (top < tile.rows)
        multiply_rows(type, false, 1, tile, top);
}

static void multiply(const int8_tile *tile) {
    specialise_on_type(tile->type, multiply_all_rows, tile);
}

typedef struct streams {
    const int8_tile *tile;
    int64_t apart;
} streams;

SPECIALISED void multiply_panels(panel_type type, const void *context) {
    const streams *self = context;
    slots all = {INT8_STREAMS, false, self->apart * panel_bytes(type, self->tile->steps), 0,
                 self->apart * PANEL_ROWS};
    multiply_slots(type, false, all, *self->tile, 0);
}

static void multiply_streams(const int8_tile *tile, int64_t apart) {
    specialise_on_type(tile->type, multiply_panels, &(streams){tile, apart});
}

static const int8_kernels kernels = {round_steps, unpack, multiply, block_finish_simd,
                                     multiply_streams};

void matmul_int8_round_simd(const host_task *task, int64_t begin, int64_t end) {
    int8_round(task, begin, end, &kernels);
}

void matmul_int8_simd(const host_task *task, int64_t begin, int64_t end) {
    int8_multiply(task, begin, end, &kernels);
}
