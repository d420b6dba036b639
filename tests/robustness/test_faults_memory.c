// Each allocation failing in turn, and memory over many submits. The linker's --wrap brings the
// libraries' calls here; those of the C library, Jansson and PCRE2 never fail.
#include <assay/engine.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "model/export/export.h"
#include "support/tiny_models.h"
#include "support/tiny_tokenizers.h"
#include "support/wrap.h"

// ---- The allocator ----

enum { MOST_ALLOCATIONS = 4096 };

static struct {
    pthread_mutex_t lock;
    bool is_watching;
    int calls, failing_call; // from 1
    int live;
    void *blocks[MOST_ALLOCATIONS];
} heap = {PTHREAD_MUTEX_INITIALIZER};

static bool fails_now(void) {
    pthread_mutex_lock(&heap.lock);
    bool fails = heap.is_watching && ++heap.calls == heap.failing_call;
    pthread_mutex_unlock(&heap.lock);
    return fails;
}

static void *remember(void *block) {
    pthread_mutex_lock(&heap.lock);
    if (heap.is_watching && block && heap.live < MOST_ALLOCATIONS)
        heap.blocks[heap.live++] = block;
    pthread_mutex_unlock(&heap.lock);
    return block;
}

static void *forget(void *block) {
    pthread_mutex_lock(&heap.lock);
    for (int i = heap.live - 1; i >= 0; i--)
        if (heap.blocks[i] == block)
            heap.blocks[i] = heap.blocks[--heap.live];
    pthread_mutex_unlock(&heap.lock);
    return block;
}

WRAP(void *, malloc, size_t bytes) {
    return fails_now() ? NULL : remember(real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t bytes) {
    return fails_now() ? NULL : remember(real_calloc(count, bytes));
}

WRAP(void *, realloc, void *old, size_t bytes) {
    return fails_now() ? NULL : remember(real_realloc(forget(old), bytes));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes) {
    return fails_now() ? NULL : remember(real_aligned_alloc(alignment, bytes));
}

WRAP(int, posix_memalign, void **result, size_t alignment, size_t bytes) {
    int failure = fails_now() ? ENOMEM : real_posix_memalign(result, alignment, bytes);
    remember(failure ? NULL : *result);
    return failure;
}

WRAP(void, free, void *block) {
    real_free(forget(block));
}

static int threads_started;

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*work)(void *), void *argument) {
    threads_started++;
    return fails_now() ? EAGAIN : real_pthread_create(thread, attributes, work, argument);
}

// Work that frees all it made, however it ends. `*outcome` stands for its results.
typedef assay_status work(const char *path, uint64_t *outcome, assay_error *error);

// With call 0 nothing fails, which gives the outcome that any later success must have too.
static void fail_each_allocation(work *run, const char *path) {
    uint64_t expected = 0;
    int failures = 0;
    for (int call = 0; call == 0 || heap.calls >= heap.failing_call; call++) {
        uint64_t outcome = HASH_START;
        assay_error error = {0};
        heap.calls = heap.live = 0;
        heap.failing_call = call;
        heap.is_watching = true;
        assay_status status = run(path, &outcome, &error);
        heap.is_watching = false;
        expected = call ? expected : outcome;
        REQUIRE(heap.live == 0, "failing call %d leaks %d blocks", call, heap.live);
        REQUIRE(status == ASSAY_OK ? outcome == expected
                                   : call && status == ASSAY_ERROR_MEMORY && error.status == status,
                "failing call %d gives status %d: %s", call, status, error.message);
        failures += status != ASSAY_OK;
    }
    assert_true(failures > 0);
}

// ---- Batches ----

enum { ROWS = 2, DIM = 32 };

static assay_status use_device(assay_device *device, assay_buffer **buffer, assay_tensor *packed,
                               assay_batch **batch, uint64_t *outcome, assay_error *error) {
    float values[DIM * DIM];
    for (int i = 0; i < DIM * DIM; i++)
        values[i] = random_normal(random_at(1, (uint64_t)i));
    assay_tensor host = {.host = values, .shape = {DIM, DIM}};
    TRY(assay_run(device, ASSAY_ADD(.a = host, .b = host, .out = host), error));
    TRY(assay_pack(device, &host, packed, error));
    if (!(*buffer = assay_buffer_new(device, sizeof values, error)))
        return error->status;
    TRY(assay_buffer_write(*buffer, 0, values, sizeof values, error));
    assay_tensor x = ASSAY_TENSOR(*buffer, ASSAY_F32, ROWS, DIM), out = x;
    out.offset = sizeof values / 2;
    *batch = assay_batch_new(device);
    for (int i = 0; i < 10; i++) { // enough for its lists to grow
        assay_batch_mark(*batch, "stage");
        assay_batch_add(*batch,
                        ASSAY_EMBEDDING(.table = *packed, .ids = HOST_INTEGERS(3, i), .out = x));
        assay_batch_add(*batch, ASSAY_MATMUL(.x = x, .w = *packed, .out = out, .softcap = 5));
    }
    TRY(assay_batch_submit(*batch, error));
    if (!assay_batch_read_profile(*batch, error))
        return error->status;
    TRY(assay_buffer_read(*buffer, 0, values, sizeof values, error));
    *outcome = hash_bytes(*outcome, values, sizeof values);
    return ASSAY_OK;
}

static assay_status run_batch(const char *id, uint64_t *outcome, assay_error *error) {
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = id, .threads = 2), error);
    assay_buffer *buffer = NULL;
    assay_tensor packed = {0};
    assay_batch *batch = NULL;
    assay_status status =
        device ? use_device(device, &buffer, &packed, &batch, outcome, error) : error->status;
    assay_device_close(device);
    assay_buffer_free(buffer);
    assay_buffer_free(packed.buffer);
    assay_batch_free(batch);
    return status;
}

TEST(in_a_device_and_its_batch) {
    fail_each_allocation(run_batch, "cpu");
}

// On WebGPU, unless $ASSAY_TEST_DEVICE names another.
TEST(in_a_gpu_and_its_batch) {
    const char *id = getenv("ASSAY_TEST_DEVICE");
    id = id ? id : "webgpu";
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = id), NULL);
    if (!device)
        skip();
    assay_device_close(device);
    fail_each_allocation(run_batch, id);
}

// ---- Models ----

static bool hash_token(int32_t token, const char *text, size_t bytes, void *outcome) {
    (void)text, (void)bytes;
    *(uint64_t *)outcome = hash_bytes(*(uint64_t *)outcome, &token, sizeof token);
    return true;
}

static assay_status run_model(const char *path, uint64_t *outcome, assay_error *error) {
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 2), error);
    assay_model *model = device ? assay_model_open(device, path, NULL, error) : NULL;
    assay_sequence *sequence =
        model ? assay_sequence_new(model, ASSAY_SEQUENCE(.context = 8), error) : NULL;
    const assay_generation *generation =
        ASSAY_GENERATION(.prompt = (int32_t[]){1, 2}, .prompt_count = 2, .most_tokens = 2,
                         .visit = hash_token, .user = outcome);
    bool has_run = sequence && assay_generate(sequence, generation, error);
    if (sequence && !has_run) // only one allocation fails
        REQUIRE(assay_generate(sequence, generation, NULL), "the sequence did not recover");
    assay_sequence_free(sequence);
    assay_model_close(model);
    assay_device_close(device);
    return has_run ? ASSAY_OK : error->status;
}

#define SMALL                                                                                      \
    "{'num_hidden_layers': 1, 'num_attention_heads': 2, 'head_dim': 16, 'hidden_size': 32}"

TEST(in_a_model) {
    fail_each_allocation(
        run_model, tiny_model("gemma3", (tiny_style){.sharded = true, .shape = SMALL}).string);
}

TEST(a_model_is_loaded_by_as_many_threads_as_its_cpu_has) {
    test_path path = tiny_model("llama", (tiny_style){.shape = SMALL});
    for (int threads = 1; threads <= 3; threads++) {
        assay_device *cpu = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = threads), NULL);
        threads_started = 0;
        assay_model *model = assay_model_open(cpu, path.string, NULL, NULL);
        assert_non_null(model);
        assert_int_equal(threads_started, threads - 1);
        assay_model_close(model);
        assay_device_close(cpu);
    }
}

static assay_status go_on(const export_progress *progress, void *outcome, assay_error *error) {
    (void)error;
    *(uint64_t *)outcome = (uint64_t)progress->written_bytes;
    return ASSAY_OK;
}

static assay_status run_export(const char *path, uint64_t *outcome, assay_error *error) {
    return export_model(path, "/dev/null", ASSAY_Q8_0, go_on, outcome, error);
}

TEST(in_writing_gguf) {
    test_path path = tiny_model("llama", (tiny_style){.vocab = 270, .shape = SMALL});
    write_tokenizer(path.string, tiny_sentencepiece(), NULL, NULL);
    fail_each_allocation(run_export, path.string);
}

static assay_status run_tokenizer(const char *path, uint64_t *outcome, assay_error *error) {
    assay_tokenizer *tokenizer = assay_tokenizer_open(path, error);
    if (!tokenizer)
        return error->status;
    static const char sample[] = "abc aaaa<think>e\xcc\x81\xff";
    assay_tokens tokens = {0};
    assay_status status = assay_tokenizer_encode_chat(
        tokenizer, &(assay_turn){ASSAY_ROLE_USER, sample, strlen(sample)}, 1, &tokens, error);
    *outcome = hash_bytes(*outcome, tokens.ids, tokens.count * sizeof *tokens.ids);
    assay_tokens_free(&tokens);
    assay_tokenizer_close(tokenizer);
    return status;
}

TEST(in_a_tokenizer) {
    fail_each_allocation(
        run_tokenizer, write_tokenizer(*state, tiny_byte_level(), "{'normalizer': {'type': 'NFC'}}",
                                       "{'chat_template': '<|im_start|>{{ messages[0].content }}'}")
                           .string);
}

// ---- A long life ----

TEST(submits_allocate_nothing) {
    assay_error error;
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), &error);
    float counter[2] = {0, 1};
    assay_buffer *buffer = assay_buffer_adopt(device, counter, sizeof counter, &error);
    assay_tensor count = ASSAY_TENSOR(buffer, ASSAY_F32, 1), one = count;
    one.offset = sizeof(float);
    assay_batch *batch = assay_batch_new(device);
    assay_batch_add(batch, ASSAY_ADD(.a = count, .b = one, .out = count));
    ASSERT_OK(assay_batch_prepare(batch, &error), &error);
    heap.calls = heap.failing_call = 0;
    heap.is_watching = true;
    for (int i = 0; i < 100000; i++)
        ASSERT_OK(assay_batch_submit(batch, &error) || assay_batch_wait(batch, &error), &error);
    heap.is_watching = false;
    assert_int_equal(heap.calls, 0);
    assert_true(counter[0] == 100000);
    assay_batch_free(batch);
    assay_buffer_free(buffer);
    assay_device_close(device);
}

static const assay_model *served;

static assay_status run_engine(const char *unused, uint64_t *outcome, assay_error *error) {
    (void)unused;
    assay_engine *engine =
        assay_engine_new(served, ASSAY_ENGINE(.context = 8, .sequences = 2), error);
    const assay_request *request =
        ASSAY_REQUEST(.prompt = (int32_t[]){1, 2}, .prompt_count = 2, .most_tokens = 1);
    bool is_sound = engine;
    for (int i = 0; i < 2 && is_sound; i++)
        if (assay_engine_add(engine, request, NULL, error) != ASSAY_OK) // and nothing is lost
            is_sound = assay_engine_add(engine, request, NULL, error) == ASSAY_OK;
    while (is_sound && assay_engine_is_busy(engine)) {
        const assay_step *step = assay_engine_step(engine, error);
        is_sound = step;
        for (size_t i = 0; step && i < step->event_count; i++)
            hash_token(step->events[i].token, NULL, 0, outcome);
    }
    assay_engine_free(engine);
    return is_sound ? ASSAY_OK : error->status;
}

TEST(in_an_engine) {
    testbed bed = {.id = "cpu", .is_cpu = true};
    served = tiny_open(&bed, tiny_model("qwen35", (tiny_style){0}).string, ASSAY_F32);
    fail_each_allocation(run_engine, NULL);
    tiny_close();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_a_device_and_its_batch),
        cmocka_unit_test(in_a_model),
        cmocka_unit_test(a_model_is_loaded_by_as_many_threads_as_its_cpu_has),
        cmocka_unit_test(in_an_engine),
        cmocka_unit_test(in_writing_gguf),
        cmocka_unit_test(in_a_tokenizer),
        cmocka_unit_test(submits_allocate_nothing),
        cmocka_unit_test(in_a_gpu_and_its_batch),
    };
    return cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
}
