// Assay's core: errors, devices, buffers, tensors and batches. The ops are in <assay/ops.h>.
//
// The library never prints, exits or aborts. A call that can fail takes an `assay_error *`, which
// may be NULL, and which only a failure is sure to fill. Devices and buffers may be shared between
// threads; a batch belongs to one thread at a time. Handles may be freed in any order: each keeps
// alive what it needs. Freeing NULL does nothing.
//
// Rebuild a program for each minor version: structs may gain fields, whose zero keeps the old
// behaviour, and enums may gain values. A struct whose `size` is not this version's is refused.
#ifndef ASSAY_ASSAY_H
#define ASSAY_ASSAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ASSAY_API __attribute__((visibility("default")))

#define ASSAY_VERSION "0.2.0"
#define ASSAY_VERSION_MAJOR 0
#define ASSAY_VERSION_MINOR 2
#define ASSAY_VERSION_PATCH 0

// The version of the library that is running.
ASSAY_API const char *assay_version(void);

// ---- Errors ----

typedef enum assay_status {
    ASSAY_OK = 0,
    ASSAY_ERROR_ARGUMENT = 1,    // a shape, range, type or name that makes no sense
    ASSAY_ERROR_UNSUPPORTED = 2, // a valid call that this device or variant does not take
    ASSAY_ERROR_NO_DEVICE = 3,
    ASSAY_ERROR_MEMORY = 4,
    ASSAY_ERROR_FILE = 5,
    ASSAY_ERROR_COMPILE = 6,
    ASSAY_ERROR_DEVICE = 7,       // the driver failed, or a kernel faulted
    ASSAY_ERROR_NO_TOKENIZER = 8, // a model that has weights alone
} assay_status;

typedef struct assay_error {
    assay_status status;
    char message[1020]; // one line that names the cause; a compiler's may have several
} assay_error;

// ---- Storage types ----

typedef enum assay_type {
    ASSAY_F32 = 0,
    ASSAY_F16 = 1,
    ASSAY_BF16 = 2,
    ASSAY_I32 = 3,
    ASSAY_Q4_0 = 4,  // GGUF: 32 values in 18 bytes
    ASSAY_Q8_0 = 5,  // GGUF: 32 values in 34 bytes
    ASSAY_WQ8 = 6,   // every int8 value, then an f32 absolute maximum for each 16
    ASSAY_Q4_1 = 7,  // GGUF: 32 values in 20 bytes
    ASSAY_Q5_0 = 8,  // GGUF: 32 values in 22 bytes
    ASSAY_Q5_1 = 9,  // GGUF: 32 values in 24 bytes
    ASSAY_Q4_K = 10, // GGUF: 256 values in 144 bytes
    ASSAY_Q5_K = 11, // GGUF: 256 values in 176 bytes
    ASSAY_Q6_K = 12, // GGUF: 256 values in 210 bytes

    ASSAY_F8_E4M3 = 13, // to ±448, with no infinities: PyTorch's float8_e4m3fn. It takes scales

    // No op takes these. They are for the tensors of users' kernels.
    ASSAY_F8_E5M2 = 14, // to ±57344
    ASSAY_F64 = 15,
    ASSAY_I8 = 16,
    ASSAY_U8 = 17,
    ASSAY_I64 = 18,
    ASSAY_BOOL = 19, // a byte that is 0 or 1

    // More of GGUF's, which ops take wherever they take Q4_0.
    ASSAY_MXFP4 = 20,  // 32 values in 17 bytes
    ASSAY_IQ4_NL = 21, // 32 values in 18 bytes
    ASSAY_IQ4_XS = 22, // 256 values in 136 bytes
    ASSAY_Q2_K = 23,   // 256 values in 84 bytes
    ASSAY_Q3_K = 24,   // 256 values in 110 bytes
} assay_type;

// "f32", "q4_0" and so on; NULL for a number that is not a type.
ASSAY_API const char *assay_type_name(assay_type type);

// How many values are in a block: 1 for the types that are not quantized, 0 for an unknown type.
ASSAY_API int assay_type_block(assay_type type);

// The bytes that `count` values take; 0 unless they are whole blocks of a known type.
ASSAY_API size_t assay_type_bytes(assay_type type, size_t count);

// Converts `count` floats to assay_type_bytes(type, count) bytes of `type`. Integers and the
// quantized types refuse values that are not finite, or too large for them. 8-bit floats saturate.
ASSAY_API assay_status assay_quantize(assay_type type, const float *values, size_t count,
                                      void *data, assay_error *error);

// The reverse. For wq8, `count` must be that of the whole tensor, since it locates the maxima.
ASSAY_API assay_status assay_dequantize(assay_type type, const void *data, size_t count,
                                        float *values, assay_error *error);

// ---- Devices ----

typedef struct assay_device assay_device;

// The library owns this struct.
typedef struct assay_device_info {
    char backend[16]; // "cuda", "metal", "webgpu" or "cpu"
    char id[32];      // what assay_device_open takes: "cuda:0"
    char name[128];
    char details[128];      // architecture, driver and compiler, for people to read
    char unavailable[512];  // empty if the device can be opened; otherwise why not, and the remedy
    char warning[640];      // of an open device: a GPU or a kernel passed over, or records ignored
    bool is_gpu;            // the entry stands for a GPU that is present, usable or not
    int compute_units;      // multiprocessors or threads; 0 if the driver does not say
    uint64_t memory_bytes;  // WebGPU does not say, so there it is the largest buffer
    uint64_t cache_bytes;   // of the last level; on a WebGPU GPU, a generous guess
    bool is_emulated;       // a GPU's interface in software: slow, and never the default
    bool is_cpu;            // the host's own threads compute, in the host's memory
    bool memory_is_unknown; // `memory_bytes` is not the most that it holds
    bool multiplies_f8;     // with math=fast, a matmul is faster if x is f8_e4m3 as well as w
    bool multiplies_bf16;   // with math=fast, x is rounded to bf16 for 16-bit and packed weights
} assay_device_info;

typedef struct assay_device_options {
    uint32_t size;  // sizeof(assay_device_options)
    int threads;    // CPU only; 0: as many as the process may use
    const char *id; // "cuda:1", "metal", "webgpu", "cpu"; NULL: the best that is present
    const char *cache_directory;  // for compiled kernels; NULL: the user's cache folder; "": none
    bool no_dependent_launch;     // CUDA: never start a kernel before the one ahead of it has ended
    bool default_limits;          // WebGPU: only the limits and features that every adapter has
    const char *tuning_directory; // of `assay tune`'s records; NULL: the user's own; "": none
} assay_device_options;

#define ASSAY_DEVICE(...)                                                                          \
    (&(assay_device_options){.size = sizeof(assay_device_options), __VA_ARGS__})

typedef void assay_device_visitor(const assay_device_info *info, void *user);

// Calls `visit` for every device, best first, and once for each back end that found none. Each
// `info` lasts for that call.
ASSAY_API void assay_device_list(assay_device_visitor *visit, void *user);

// `options` may be NULL. Returns NULL on failure.
ASSAY_API assay_device *assay_device_open(const assay_device_options *options, assay_error *error);
ASSAY_API void assay_device_close(assay_device *device);

// Valid until the device is closed.
ASSAY_API const assay_device_info *assay_device_describe(const assay_device *device);

// How much more memory the device could give this process now. Where the driver does not say, it is
// `memory_bytes`, or UINT64_MAX if `memory_is_unknown`.
ASSAY_API uint64_t assay_device_free_bytes(assay_device *device);

// Sends all later work to the caller's CUstream, which belongs to the primary context; NULL returns
// to the device's own. The caller orders work between the old stream and the new.
ASSAY_API assay_status assay_device_adopt_stream(assay_device *device, void *stream,
                                                 assay_error *error);

// ---- Buffers ----

typedef struct assay_buffer assay_buffer;

// Device memory with undefined contents. Returns NULL on failure, as do the next two.
ASSAY_API assay_buffer *assay_buffer_new(assay_device *device, size_t bytes, assay_error *error);

// A read-only buffer over page-aligned host memory, such as a mapped file. The CPU and Metal use
// the memory where it is, so it must outlive the buffer and any batch that uses it; others take a
// copy.
ASSAY_API assay_buffer *assay_buffer_wrap(assay_device *device, const void *memory, size_t bytes,
                                          assay_error *error);

// A buffer over memory that the device can already address: a CUDA pointer, or any pointer on the
// CPU. The caller still owns that memory, which must likewise outlive them.
ASSAY_API assay_buffer *assay_buffer_adopt(assay_device *device, void *pointer, size_t bytes,
                                           assay_error *error);

ASSAY_API void assay_buffer_free(assay_buffer *buffer);
ASSAY_API size_t assay_buffer_bytes(const assay_buffer *buffer);

// Both take their turn after the batches already submitted, and return when the copy is complete.
ASSAY_API assay_status assay_buffer_write(assay_buffer *buffer, size_t offset, const void *data,
                                          size_t bytes, assay_error *error);
ASSAY_API assay_status assay_buffer_read(assay_buffer *buffer, size_t offset, void *data,
                                         size_t bytes, assay_error *error);

// Shows a range to the host: the memory itself on the CPU and Metal, and otherwise a copy. If
// `writable`, changes reach the device by the time assay_buffer_unmap returns. One range of a
// buffer at a time.
ASSAY_API void *assay_buffer_map(assay_buffer *buffer, size_t offset, size_t bytes, bool writable,
                                 assay_error *error);
ASSAY_API assay_status assay_buffer_unmap(assay_buffer *buffer, assay_error *error);

// ---- Tensors ----

#define ASSAY_MAX_RANK 4

// A view of a buffer. With neither `buffer` nor `host` it is an operand that was left out.
typedef struct assay_tensor {
    assay_buffer *buffer;
    void *host;    // instead of `buffer`: for assay_run, assay_pack, and i32 inputs in a batch
    size_t offset; // in bytes
    assay_type type;
    uint32_t packing;                // set by assay_pack; otherwise 0
    int64_t shape[ASSAY_MAX_RANK];   // outermost axis first; the first 0 ends it
    int64_t strides[ASSAY_MAX_RANK]; // in values, not bytes; all 0: row-major with no gaps
} assay_tensor;

// A row-major tensor at the start of a buffer: ASSAY_TENSOR(buffer, ASSAY_F16, rows, dim).
#ifdef __cplusplus
#define ASSAY_TENSOR(buffer_, type_, ...)                                                          \
    (assay_tensor{(buffer_), nullptr, 0, (type_), 0, {__VA_ARGS__}, {}})
#else
#define ASSAY_TENSOR(buffer_, type_, ...)                                                          \
    ((assay_tensor){.buffer = (buffer_), .type = (type_), .shape = {__VA_ARGS__}})
#endif

// The same memory with the last two axes swapped. Quantization blocks stay where they are, so
// weights stored as w[k,n] with blocks along n are passed as assay_transpose(w).
ASSAY_API assay_tensor assay_transpose(assay_tensor tensor);

// Copies weights [n,k] or [batch,n,k] to a new buffer, in the layout that the device reads fastest.
// Pass `*packed` to ops unchanged, and free `packed->buffer` when done.
ASSAY_API assay_status assay_pack(assay_device *device, const assay_tensor *weights,
                                  assay_tensor *packed, assay_error *error);

// ---- Batches ----

typedef struct assay_batch assay_batch;
typedef struct assay_op assay_op; // see <assay/ops.h>

// An empty list of ops. Every batch function accepts the NULL that this returns when out of memory,
// and assay_batch_submit then reports it.
ASSAY_API assay_batch *assay_batch_new(assay_device *device);
ASSAY_API void assay_batch_free(assay_batch *batch);

// Validates and records one op, and keeps no pointer into it. A batch keeps its first error, so
// checking the submit is enough.
ASSAY_API assay_status assay_batch_add(assay_batch *batch, const assay_op *op);

// Compiles and allocates what the ops need, and runs nothing. Otherwise the next submit does that.
ASSAY_API assay_status assay_batch_prepare(assay_batch *batch, assay_error *error);

// When `batch` is next prepared, it takes the scratch of `other`, a prepared batch on its device,
// if that is large enough. The two must then never be submitted by two threads, or to two streams,
// at once.
ASSAY_API void assay_batch_share_scratch(assay_batch *batch, const assay_batch *other);

// Starts the ops, in order; may be called any number of times. On the CPU the calling thread takes
// part, and returns when all is done. If an adopted stream is being captured, the kernels of a
// prepared batch join the caller's graph, which the batch must then outlive.
ASSAY_API assay_status assay_batch_submit(assay_batch *batch, assay_error *error);
ASSAY_API assay_status assay_batch_wait(assay_batch *batch, assay_error *error);

// Waits, and tells whether any submit since the last such call met a token id, position or uniform
// number that was out of range in its buffer, and used the nearest one in range instead.
ASSAY_API assay_status assay_batch_read_clamped(assay_batch *batch, bool *clamped,
                                                assay_error *error);

// Runs one op, on buffers or on host pointers, and waits for it. A clamped value is an error.
ASSAY_API assay_status assay_run(assay_device *device, const assay_op *op, assay_error *error);

// ---- Profiles ----

// Ends the current stage of a batch and begins one called `name`. Each mark costs a timestamp, and
// kernels do not overlap across it.
ASSAY_API assay_status assay_batch_mark(assay_batch *batch, const char *name);

typedef struct assay_stage {
    char name[48]; // a longer one is cut short
    int dispatches;
    double device_us;
} assay_stage;

// The library owns this struct.
typedef struct assay_batch_profile {
    int dispatches;
    int stage_count;
    const assay_stage *stages;
    double device_us;
} assay_batch_profile;

// Waits, and describes the latest submit; valid until the batch's next call. NULL on failure.
ASSAY_API const assay_batch_profile *assay_batch_read_profile(assay_batch *batch,
                                                              assay_error *error);

// One kernel launch of a batch, and the resources that it takes. What does not apply is 0.
typedef struct assay_dispatch_info {
    uint32_t size;                     // set this to sizeof(assay_dispatch_info) before the call
    const char *op, *variant, *kernel; // valid until the batch is freed
    int64_t groups;
    int threads;        // in a group
    int max_threads;    // that the device allows in a group
    int subgroup_width; // threads in a warp
    int registers;      // of each thread
    int static_shared_bytes, dynamic_shared_bytes;
} assay_dispatch_info;

// `index` counts the batch's dispatches from 0. Compiles the kernel if it must.
ASSAY_API assay_status assay_batch_describe_dispatch(assay_batch *batch, int index,
                                                     assay_dispatch_info *info, assay_error *error);

// Where a device's start-up has gone so far.
typedef struct assay_device_profile {
    uint32_t size;        // set this to sizeof(assay_device_profile) before the call
    int kernels;          // made ready to run
    int cache_hits;       // those of them that were found compiled on disk
    int64_t source_bytes; // assembled for them
    double open_us, assemble_us;
    double compile_us;  // reading the cache included; a sum, of kernels that may have overlapped
    double pipeline_us; // loading the code, or creating pipelines
} assay_device_profile;

ASSAY_API assay_status assay_device_read_profile(assay_device *device,
                                                 assay_device_profile *profile, assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
