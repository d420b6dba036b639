// cmocka, with the headers that it needs first, and assertions about assay_error.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

// What a test program returns if the machine has no device for any of its tests.
enum { EXIT_SKIPPED = 77 };

// Opens a test function: TEST(name) { ... }
#define TEST(name) static void name(void **state __attribute__((unused)))

// Fails the test with a message. Unlike with fail_msg, static analysis knows that it ends here.
#define FAIL_TEST(...) fail_test_at(__FILE__, __LINE__, __VA_ARGS__)
#define REQUIRE(condition, ...) ((condition) ? (void)0 : FAIL_TEST(__VA_ARGS__))

// `call` must succeed. It fills the assay_error that `error` points to, which a failure shows.
#define ASSERT_OK(call, error) REQUIRE((call) == ASSAY_OK, "%s: %s", #call, (error)->message)

// `call` must return `status`, and leave it in `error` with one line that contains `cause`.
#define ASSERT_FAILS(call, error, status, cause)                                                   \
    assert_failure_at(__FILE__, __LINE__, call, error, status, cause)

// The whole number in an environment variable, or `usual` if it is not set.
int64_t environment_number(const char *name, int64_t usual);

_Noreturn void fail_test_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
void assert_failure_at(const char *file, int line, assay_status returned, const assay_error *error,
                       assay_status expected, const char *cause);
