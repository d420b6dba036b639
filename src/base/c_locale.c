#include "base/c_locale.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

// For this thread alone. Returns what `leave` needs.
static locale_t enter(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave(locale_t previous) {
    locale_t ours = uselocale(previous);
    if (ours != previous)
        freelocale(ours);
}

int c_vsnprintf(char *string, size_t capacity, const char *format, va_list arguments) {
    locale_t previous = enter();
    int length = vsnprintf(string, capacity, format, arguments);
    leave(previous);
    return length;
}

double c_strtod(const char *string, char **end) {
    locale_t previous = enter();
    double number = strtod(string, end);
    leave(previous);
    return number;
}
