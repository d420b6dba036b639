// What a program that was compiled against version 0.1 counts on, on a 64-bit machine. If this does
// not compile, the headers have changed in a way that breaks it.
#include <assay/kernel.h>
#include <assay/model.h>
#include <assay/ops.h>

#define FIXED(type, bytes) _Static_assert(sizeof(type) == (bytes), #type " has another size")
#define GROWS(type, bytes) _Static_assert(sizeof(type) >= (bytes), #type " has shrunk")
#define FIELD(type, field, offset, bytes)                                                          \
    _Static_assert(offsetof(type, field) == (offset) &&                                            \
                       sizeof(__typeof__(((type *)0)->field)) == (bytes),                          \
                   #type "." #field " has moved")
#define VALUE(name, number) _Static_assert((name) == (number), #name " has another value")
#define FUNCTION(name, result, ...)                                                                \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)),            \
                   #name " has another type")

FIXED(assay_error, 1024);
FIELD(assay_error, status, 0, 4);
FIELD(assay_error, message, 4, 1020);

GROWS(assay_device_info, 1488);
FIELD(assay_device_info, backend, 0, 16);
FIELD(assay_device_info, id, 16, 32);
FIELD(assay_device_info, name, 48, 128);
FIELD(assay_device_info, details, 176, 128);
FIELD(assay_device_info, unavailable, 304, 512);
FIELD(assay_device_info, warning, 816, 640);
FIELD(assay_device_info, is_gpu, 1456, 1);
FIELD(assay_device_info, compute_units, 1460, 4);
FIELD(assay_device_info, memory_bytes, 1464, 8);
FIELD(assay_device_info, cache_bytes, 1472, 8);
FIELD(assay_device_info, is_emulated, 1480, 1);

GROWS(assay_device_options, 40);
FIELD(assay_device_options, size, 0, 4);
FIELD(assay_device_options, threads, 4, 4);
FIELD(assay_device_options, id, 8, 8);
FIELD(assay_device_options, cache_directory, 16, 8);
FIELD(assay_device_options, no_dependent_launch, 24, 1);
FIELD(assay_device_options, default_limits, 25, 1);
FIELD(assay_device_options, tuning_directory, 32, 8);

FIXED(assay_tensor, 96);
FIELD(assay_tensor, buffer, 0, 8);
FIELD(assay_tensor, host, 8, 8);
FIELD(assay_tensor, offset, 16, 8);
FIELD(assay_tensor, type, 24, 4);
FIELD(assay_tensor, packing, 28, 4);
FIELD(assay_tensor, shape, 32, 32);
FIELD(assay_tensor, strides, 64, 32);

FIXED(assay_stage, 64);
FIELD(assay_stage, name, 0, 48);
FIELD(assay_stage, dispatches, 48, 4);
FIELD(assay_stage, device_us, 56, 8);

GROWS(assay_batch_profile, 24);
FIELD(assay_batch_profile, dispatches, 0, 4);
FIELD(assay_batch_profile, stage_count, 4, 4);
FIELD(assay_batch_profile, stages, 8, 8);
FIELD(assay_batch_profile, device_us, 16, 8);

GROWS(assay_dispatch_info, 64);
FIELD(assay_dispatch_info, size, 0, 4);
FIELD(assay_dispatch_info, op, 8, 8);
FIELD(assay_dispatch_info, variant, 16, 8);
FIELD(assay_dispatch_info, kernel, 24, 8);
FIELD(assay_dispatch_info, groups, 32, 8);
FIELD(assay_dispatch_info, threads, 40, 4);
FIELD(assay_dispatch_info, max_threads, 44, 4);
FIELD(assay_dispatch_info, subgroup_width, 48, 4);
FIELD(assay_dispatch_info, registers, 52, 4);
FIELD(assay_dispatch_info, static_shared_bytes, 56, 4);
FIELD(assay_dispatch_info, dynamic_shared_bytes, 60, 4);

GROWS(assay_device_profile, 56);
FIELD(assay_device_profile, size, 0, 4);
FIELD(assay_device_profile, kernels, 4, 4);
FIELD(assay_device_profile, cache_hits, 8, 4);
FIELD(assay_device_profile, source_bytes, 16, 8);
FIELD(assay_device_profile, open_us, 24, 8);
FIELD(assay_device_profile, assemble_us, 32, 8);
FIELD(assay_device_profile, compile_us, 40, 8);
FIELD(assay_device_profile, pipeline_us, 48, 8);

FIXED(assay_op, 32);
FIELD(assay_op, size, 0, 4);
FIELD(assay_op, kind, 4, 4);
FIELD(assay_op, math, 8, 4);
FIELD(assay_op, invariant, 12, 1);
FIELD(assay_op, variant, 16, 8);
FIELD(assay_op, label, 24, 8);

GROWS(assay_matmul, 624);
FIELD(assay_matmul, op, 0, 32);
FIELD(assay_matmul, x, 32, 96);
FIELD(assay_matmul, w, 128, 96);
FIELD(assay_matmul, bias, 224, 96);
FIELD(assay_matmul, out, 320, 96);
FIELD(assay_matmul, softcap, 416, 4);
FIELD(assay_matmul, norm_weight, 424, 96);
FIELD(assay_matmul, residual, 520, 96);
FIELD(assay_matmul, norm_eps, 616, 4);
FIELD(assay_matmul, gate, 620, 4);

GROWS(assay_rms_norm, 424);
FIELD(assay_rms_norm, op, 0, 32);
FIELD(assay_rms_norm, x, 32, 96);
FIELD(assay_rms_norm, weight, 128, 96);
FIELD(assay_rms_norm, out, 224, 96);
FIELD(assay_rms_norm, eps, 320, 4);
FIELD(assay_rms_norm, residual, 328, 96);

GROWS(assay_layer_norm, 424);
FIELD(assay_layer_norm, op, 0, 32);
FIELD(assay_layer_norm, x, 32, 96);
FIELD(assay_layer_norm, weight, 128, 96);
FIELD(assay_layer_norm, bias, 224, 96);
FIELD(assay_layer_norm, out, 320, 96);
FIELD(assay_layer_norm, eps, 416, 4);

GROWS(assay_add, 328);
FIELD(assay_add, op, 0, 32);
FIELD(assay_add, a, 32, 96);
FIELD(assay_add, b, 128, 96);
FIELD(assay_add, out, 224, 96);
FIELD(assay_add, scale, 320, 4);

GROWS(assay_copy, 224);
FIELD(assay_copy, op, 0, 32);
FIELD(assay_copy, x, 32, 96);
FIELD(assay_copy, out, 128, 96);

GROWS(assay_gated_activation, 328);
FIELD(assay_gated_activation, op, 0, 32);
FIELD(assay_gated_activation, gate, 32, 96);
FIELD(assay_gated_activation, up, 128, 96);
FIELD(assay_gated_activation, out, 224, 96);
FIELD(assay_gated_activation, activation, 320, 4);

GROWS(assay_gelu, 224);
FIELD(assay_gelu, op, 0, 32);
FIELD(assay_gelu, x, 32, 96);
FIELD(assay_gelu, out, 128, 96);

GROWS(assay_softcap, 232);
FIELD(assay_softcap, op, 0, 32);
FIELD(assay_softcap, x, 32, 96);
FIELD(assay_softcap, out, 128, 96);
FIELD(assay_softcap, cap, 224, 4);

GROWS(assay_softmax, 224);
FIELD(assay_softmax, op, 0, 32);
FIELD(assay_softmax, x, 32, 96);
FIELD(assay_softmax, out, 128, 96);

GROWS(assay_embedding, 328);
FIELD(assay_embedding, op, 0, 32);
FIELD(assay_embedding, table, 32, 96);
FIELD(assay_embedding, ids, 128, 96);
FIELD(assay_embedding, out, 224, 96);
FIELD(assay_embedding, scale, 320, 4);

GROWS(assay_rope, 640);
FIELD(assay_rope, op, 0, 32);
FIELD(assay_rope, x, 32, 96);
FIELD(assay_rope, positions, 128, 96);
FIELD(assay_rope, factors, 224, 96);
FIELD(assay_rope, cos, 320, 96);
FIELD(assay_rope, sin, 416, 96);
FIELD(assay_rope, out, 512, 96);
FIELD(assay_rope, position, 608, 8);
FIELD(assay_rope, rotary_dim, 616, 8);
FIELD(assay_rope, base, 624, 4);
FIELD(assay_rope, position_scale, 628, 4);
FIELD(assay_rope, interleaved, 632, 1);
FIELD(assay_rope, same_position, 633, 1);

GROWS(assay_kv_store, 520);
FIELD(assay_kv_store, op, 0, 32);
FIELD(assay_kv_store, keys, 32, 96);
FIELD(assay_kv_store, values, 128, 96);
FIELD(assay_kv_store, positions, 224, 96);
FIELD(assay_kv_store, key_cache, 320, 96);
FIELD(assay_kv_store, value_cache, 416, 96);
FIELD(assay_kv_store, position, 512, 8);

GROWS(assay_rope_store, 1024);
FIELD(assay_rope_store, op, 0, 32);
FIELD(assay_rope_store, q, 32, 96);
FIELD(assay_rope_store, keys, 128, 96);
FIELD(assay_rope_store, values, 224, 96);
FIELD(assay_rope_store, q_norm, 320, 96);
FIELD(assay_rope_store, key_norm, 416, 96);
FIELD(assay_rope_store, positions, 512, 96);
FIELD(assay_rope_store, factors, 608, 96);
FIELD(assay_rope_store, out, 704, 96);
FIELD(assay_rope_store, key_cache, 800, 96);
FIELD(assay_rope_store, value_cache, 896, 96);
FIELD(assay_rope_store, position, 992, 8);
FIELD(assay_rope_store, rotary_dim, 1000, 8);
FIELD(assay_rope_store, base, 1008, 4);
FIELD(assay_rope_store, position_scale, 1012, 4);
FIELD(assay_rope_store, norm_eps, 1016, 4);
FIELD(assay_rope_store, interleaved, 1020, 1);

GROWS(assay_attention, 832);
FIELD(assay_attention, op, 0, 32);
FIELD(assay_attention, q, 32, 96);
FIELD(assay_attention, key_cache, 128, 96);
FIELD(assay_attention, value_cache, 224, 96);
FIELD(assay_attention, new_keys, 320, 96);
FIELD(assay_attention, new_values, 416, 96);
FIELD(assay_attention, positions, 512, 96);
FIELD(assay_attention, mask, 608, 96);
FIELD(assay_attention, out, 704, 96);
FIELD(assay_attention, position, 800, 8);
FIELD(assay_attention, window, 808, 8);
FIELD(assay_attention, scale, 816, 4);
FIELD(assay_attention, softcap, 820, 4);
FIELD(assay_attention, causal, 824, 1);

GROWS(assay_sample, 536);
FIELD(assay_sample, op, 0, 32);
FIELD(assay_sample, logits, 32, 96);
FIELD(assay_sample, uniform, 128, 96);
FIELD(assay_sample, token, 224, 96);
FIELD(assay_sample, ids, 320, 96);
FIELD(assay_sample, probabilities, 416, 96);
FIELD(assay_sample, top_k, 512, 8);
FIELD(assay_sample, temperature, 520, 4);
FIELD(assay_sample, top_p, 524, 4);
FIELD(assay_sample, min_p, 528, 4);
FIELD(assay_sample, u, 532, 4);

GROWS(assay_kernel_source, 40);
FIELD(assay_kernel_source, size, 0, 4);
FIELD(assay_kernel_source, code, 8, 8);
FIELD(assay_kernel_source, name, 16, 8);
FIELD(assay_kernel_source, entry, 24, 8);
FIELD(assay_kernel_source, options, 32, 8);

FIXED(assay_argument, 40);
FIELD(assay_argument, buffer, 0, 8);
FIELD(assay_argument, value, 8, 8);
FIELD(assay_argument, offset, 16, 8);
FIELD(assay_argument, bytes, 24, 8);
FIELD(assay_argument, read_only, 32, 1);

GROWS(assay_launch, 1008);
FIELD(assay_launch, size, 0, 4);
FIELD(assay_launch, kernel, 8, 8);
FIELD(assay_launch, grid, 16, 12);
FIELD(assay_launch, block, 28, 12);
FIELD(assay_launch, shared_bytes, 40, 4);
FIELD(assay_launch, arguments, 48, 960);

GROWS(assay_tokenizer_info, 16);
FIELD(assay_tokenizer_info, token_count, 0, 4);
FIELD(assay_tokenizer_info, begin_token, 4, 4);
FIELD(assay_tokenizer_info, chat_format, 8, 8);

FIXED(assay_tokens, 24);
FIELD(assay_tokens, ids, 0, 8);
FIELD(assay_tokens, count, 8, 8);
FIELD(assay_tokens, capacity, 16, 8);

FIXED(assay_turn, 24);
FIELD(assay_turn, role, 0, 4);
FIELD(assay_turn, text, 8, 8);
FIELD(assay_turn, bytes, 16, 8);

GROWS(assay_model_options, 8);
FIELD(assay_model_options, size, 0, 4);
FIELD(assay_model_options, quantize, 4, 4);

GROWS(assay_model_info, 136);
FIELD(assay_model_info, architecture, 0, 8);
FIELD(assay_model_info, layers, 8, 8);
FIELD(assay_model_info, dim, 16, 8);
FIELD(assay_model_info, vocab, 24, 8);
FIELD(assay_model_info, context, 32, 8);
FIELD(assay_model_info, parameters, 40, 8);
FIELD(assay_model_info, weight_bytes, 48, 8);
FIELD(assay_model_info, types, 56, 80);

GROWS(assay_sequence_options, 32);
FIELD(assay_sequence_options, size, 0, 4);
FIELD(assay_sequence_options, context, 8, 8);
FIELD(assay_sequence_options, chunk, 16, 8);
FIELD(assay_sequence_options, exact_math, 24, 1);
FIELD(assay_sequence_options, f32_cache, 25, 1);
FIELD(assay_sequence_options, invariant, 26, 1);

GROWS(assay_generation, 104);
FIELD(assay_generation, size, 0, 4);
FIELD(assay_generation, prompt, 8, 8);
FIELD(assay_generation, prompt_count, 16, 8);
FIELD(assay_generation, tokenizer, 24, 8);
FIELD(assay_generation, visit, 32, 8);
FIELD(assay_generation, user, 40, 8);
FIELD(assay_generation, continues, 48, 1);
FIELD(assay_generation, most_tokens, 56, 8);
FIELD(assay_generation, temperature, 64, 4);
FIELD(assay_generation, top_k, 72, 8);
FIELD(assay_generation, top_p, 80, 4);
FIELD(assay_generation, seed, 88, 8);
FIELD(assay_generation, speculate, 96, 1);

GROWS(assay_generation_report, 64);
FIELD(assay_generation_report, stop, 0, 4);
FIELD(assay_generation_report, prefilled, 8, 8);
FIELD(assay_generation_report, generated, 16, 8);
FIELD(assay_generation_report, drafted, 24, 8);
FIELD(assay_generation_report, accepted, 32, 8);
FIELD(assay_generation_report, decoded, 40, 8);
FIELD(assay_generation_report, prefill_us, 48, 8);
FIELD(assay_generation_report, decode_us, 56, 8);

FIXED(assay_perplexity, 40);
FIELD(assay_perplexity, count, 0, 8);
FIELD(assay_perplexity, sum, 8, 8);
FIELD(assay_perplexity, sum_of_squares, 16, 8);
FIELD(assay_perplexity, value, 24, 8);
FIELD(assay_perplexity, standard_error, 32, 8);

VALUE(ASSAY_OK, 0);
VALUE(ASSAY_ERROR_ARGUMENT, 1);
VALUE(ASSAY_ERROR_UNSUPPORTED, 2);
VALUE(ASSAY_ERROR_NO_DEVICE, 3);
VALUE(ASSAY_ERROR_MEMORY, 4);
VALUE(ASSAY_ERROR_FILE, 5);
VALUE(ASSAY_ERROR_COMPILE, 6);
VALUE(ASSAY_ERROR_DEVICE, 7);
VALUE(ASSAY_ERROR_NO_TOKENIZER, 8);
VALUE(ASSAY_F32, 0);
VALUE(ASSAY_F16, 1);
VALUE(ASSAY_BF16, 2);
VALUE(ASSAY_I32, 3);
VALUE(ASSAY_Q4_0, 4);
VALUE(ASSAY_Q8_0, 5);
VALUE(ASSAY_WQ8, 6);
VALUE(ASSAY_Q4_1, 7);
VALUE(ASSAY_Q5_0, 8);
VALUE(ASSAY_Q5_1, 9);
VALUE(ASSAY_Q4_K, 10);
VALUE(ASSAY_Q5_K, 11);
VALUE(ASSAY_Q6_K, 12);
VALUE(ASSAY_OP_MATMUL, 1);
VALUE(ASSAY_OP_RMS_NORM, 2);
VALUE(ASSAY_OP_LAYER_NORM, 3);
VALUE(ASSAY_OP_ADD, 4);
VALUE(ASSAY_OP_COPY, 5);
VALUE(ASSAY_OP_GATED_ACTIVATION, 6);
VALUE(ASSAY_OP_GELU, 7);
VALUE(ASSAY_OP_SOFTCAP, 8);
VALUE(ASSAY_OP_SOFTMAX, 9);
VALUE(ASSAY_OP_EMBEDDING, 10);
VALUE(ASSAY_OP_ROPE, 11);
VALUE(ASSAY_OP_KV_STORE, 12);
VALUE(ASSAY_OP_ATTENTION, 13);
VALUE(ASSAY_OP_SAMPLE, 14);
VALUE(ASSAY_OP_ROPE_STORE, 15);
VALUE(ASSAY_MATH_EXACT, 0);
VALUE(ASSAY_MATH_FAST, 1);
VALUE(ASSAY_GATE_NONE, 0);
VALUE(ASSAY_GATE_SILU, 1);
VALUE(ASSAY_GATE_GELU, 2);
VALUE(ASSAY_ACTIVATION_SILU, 0);
VALUE(ASSAY_ACTIVATION_GELU, 1);
VALUE(ASSAY_ENCODE_BEGIN, 1);
VALUE(ASSAY_ENCODE_CONTROL, 2);
VALUE(ASSAY_ROLE_USER, 0);
VALUE(ASSAY_ROLE_ASSISTANT, 1);
VALUE(ASSAY_ROLE_SYSTEM, 2);
VALUE(ASSAY_STOP_END, 0);
VALUE(ASSAY_STOP_COUNT, 1);
VALUE(ASSAY_STOP_CONTEXT, 2);
VALUE(ASSAY_STOP_VISITOR, 3);
VALUE(ASSAY_MAX_RANK, 4);
VALUE(ASSAY_GATE_ROWS, 8);
VALUE(ASSAY_MAX_ARGUMENTS, 24);

FUNCTION(assay_version, const char *, void);
FUNCTION(assay_type_name, const char *, assay_type);
FUNCTION(assay_type_block, int, assay_type);
FUNCTION(assay_type_bytes, size_t, assay_type, size_t);
FUNCTION(assay_quantize, assay_status, assay_type, const float *, size_t, void *, assay_error *);
FUNCTION(assay_dequantize, assay_status, assay_type, const void *, size_t, float *, assay_error *);
FUNCTION(assay_device_visitor, void, const assay_device_info *, void *);
FUNCTION(assay_device_list, void, assay_device_visitor *, void *);
FUNCTION(assay_device_open, assay_device *, const assay_device_options *, assay_error *);
FUNCTION(assay_device_close, void, assay_device *);
FUNCTION(assay_device_describe, const assay_device_info *, const assay_device *);
FUNCTION(assay_device_adopt_stream, assay_status, assay_device *, void *, assay_error *);
FUNCTION(assay_buffer_new, assay_buffer *, assay_device *, size_t, assay_error *);
FUNCTION(assay_buffer_wrap, assay_buffer *, assay_device *, const void *, size_t, assay_error *);
FUNCTION(assay_buffer_adopt, assay_buffer *, assay_device *, void *, size_t, assay_error *);
FUNCTION(assay_buffer_free, void, assay_buffer *);
FUNCTION(assay_buffer_bytes, size_t, const assay_buffer *);
FUNCTION(assay_buffer_write, assay_status, assay_buffer *, size_t, const void *, size_t,
         assay_error *);
FUNCTION(assay_buffer_read, assay_status, assay_buffer *, size_t, void *, size_t, assay_error *);
FUNCTION(assay_buffer_map, void *, assay_buffer *, size_t, size_t, bool, assay_error *);
FUNCTION(assay_buffer_unmap, assay_status, assay_buffer *, assay_error *);
FUNCTION(assay_transpose, assay_tensor, assay_tensor);
FUNCTION(assay_pack, assay_status, assay_device *, const assay_tensor *, assay_tensor *,
         assay_error *);
FUNCTION(assay_batch_new, assay_batch *, assay_device *);
FUNCTION(assay_batch_free, void, assay_batch *);
FUNCTION(assay_batch_add, assay_status, assay_batch *, const assay_op *);
FUNCTION(assay_batch_prepare, assay_status, assay_batch *, assay_error *);
FUNCTION(assay_batch_submit, assay_status, assay_batch *, assay_error *);
FUNCTION(assay_batch_wait, assay_status, assay_batch *, assay_error *);
FUNCTION(assay_batch_read_clamped, assay_status, assay_batch *, bool *, assay_error *);
FUNCTION(assay_run, assay_status, assay_device *, const assay_op *, assay_error *);
FUNCTION(assay_batch_mark, assay_status, assay_batch *, const char *);
FUNCTION(assay_batch_read_profile, const assay_batch_profile *, assay_batch *, assay_error *);
FUNCTION(assay_batch_describe_dispatch, assay_status, assay_batch *, int, assay_dispatch_info *,
         assay_error *);
FUNCTION(assay_device_read_profile, assay_status, assay_device *, assay_device_profile *,
         assay_error *);
FUNCTION(assay_kernel_new, assay_kernel *, assay_device *, const assay_kernel_source *,
         assay_error *);
FUNCTION(assay_kernel_free, void, assay_kernel *);
FUNCTION(assay_batch_launch, assay_status, assay_batch *, const assay_launch *);
FUNCTION(assay_tokenizer_open, assay_tokenizer *, const char *, assay_error *);
FUNCTION(assay_tokenizer_close, void, assay_tokenizer *);
FUNCTION(assay_tokenizer_describe, const assay_tokenizer_info *, const assay_tokenizer *);
FUNCTION(assay_tokenizer_is_end, bool, const assay_tokenizer *, int32_t);
FUNCTION(assay_tokens_free, void, assay_tokens *);
FUNCTION(assay_tokenizer_encode, assay_status, const assay_tokenizer *, const char *, size_t,
         unsigned, assay_tokens *, assay_error *);
FUNCTION(assay_tokenizer_encode_chat, assay_status, const assay_tokenizer *, const assay_turn *,
         size_t, assay_tokens *, assay_error *);
FUNCTION(assay_decoder_new, assay_decoder *, const assay_tokenizer *, bool);
FUNCTION(assay_decoder_free, void, assay_decoder *);
FUNCTION(assay_decoder_add, const char *, assay_decoder *, int32_t, size_t *);
FUNCTION(assay_decoder_finish, const char *, assay_decoder *, size_t *);
FUNCTION(assay_model_open, assay_model *, assay_device *, const char *, const assay_model_options *,
         assay_error *);
FUNCTION(assay_model_close, void, assay_model *);
FUNCTION(assay_model_describe, const assay_model_info *, const assay_model *);
FUNCTION(assay_sequence_new, assay_sequence *, const assay_model *, const assay_sequence_options *,
         assay_error *);
FUNCTION(assay_sequence_free, void, assay_sequence *);
FUNCTION(assay_sequence_feed, assay_status, assay_sequence *, const int32_t *, size_t, float *,
         size_t, assay_error *);
FUNCTION(assay_sequence_rewind, size_t, assay_sequence *, size_t);
FUNCTION(assay_token_visitor, bool, int32_t, const char *, size_t, void *);
FUNCTION(assay_generate, const assay_generation_report *, assay_sequence *,
         const assay_generation *, assay_error *);
FUNCTION(assay_perplexity_add, assay_status, assay_perplexity *, assay_sequence *, const int32_t *,
         size_t, int32_t, assay_error *);
