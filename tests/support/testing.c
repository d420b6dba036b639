#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

void fail_test_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort(); // not reached: cmocka jumps to the next test
}

void assert_failure_at(const char *file, int line, assay_status returned, const assay_error *error,
                       assay_status expected, const char *cause) {
    if (returned == ASSAY_OK)
        fail_test_at(file, line, "it succeeded, but should have failed with \"%s\"", cause);
    if (returned != expected || error->status != expected || !strstr(error->message, cause) ||
        (expected != ASSAY_ERROR_COMPILE && strchr(error->message, '\n')))
        fail_test_at(file, line, "expected status %d and one line with \"%s\", but got %d: %s",
                     expected, cause, returned, error->message);
}

int64_t environment_number(const char *name, int64_t usual) {
    const char *value = getenv(name);
    if (!value)
        return usual;
    char *end;
    int64_t number = strtoll(value, &end, 10);
    REQUIRE(end != value && !*end && number >= 0, "%s must be a whole number", name);
    return number;
}
