// Reporting failures through assay_error.
#pragma once

#include <assay/assay.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// Returns from the calling function if `call` fails.
#define TRY(call)                                                                                  \
    do {                                                                                           \
        assay_status try_status_ = (call);                                                         \
        if (try_status_ != ASSAY_OK)                                                               \
            return try_status_;                                                                    \
    } while (0)

// Fills `error`, which may be NULL, and evaluates to `status`. It is a macro so that static
// analysis can see that value.
#define FAIL(error, status, ...) (error_set(error, status, __VA_ARGS__), (assay_status)(status))

// Fails because of what the caller asked for.
#define REFUSE(error, ...) FAIL(error, ASSAY_ERROR_ARGUMENT, __VA_ARGS__)

#define FAIL_NO_MEMORY(error) FAIL(error, ASSAY_ERROR_MEMORY, "out of host memory")

// A public struct begins with its size, which shows up a program built for another version.
#define CHECK_STRUCT_SIZE(type, size, error) check_struct_size(#type, size, sizeof(type), error)
assay_status check_struct_size(const char *type, size_t given, size_t ours, assay_error *error);

// Control characters become spaces, so the message is one line whatever it quotes. Only a
// compiler's keeps its lines.
void error_set(assay_error *error, assay_status status, const char *format, ...) PRINTF_LIKE(3);

// Puts "CONTEXT: " in front of the message, unless `status` is ASSAY_OK. Returns `status`.
assay_status error_context(assay_error *error, assay_status status, const char *format, ...)
    PRINTF_LIKE(3);
