// Reading what nvcc and NVRTC print: their messages, and ptxas's account of each kernel.
#include <stdlib.h>

#include "backends/cuda/custom.h"
#include "base/library.h"

typedef struct log_line {
    const char *start;
    size_t length;
} log_line;

static bool next_line(const char **rest, log_line *line) {
    *line = (log_line){*rest, strcspn(*rest, "\n")};
    *rest += line->length + ((*rest)[line->length] != 0);
    return *line->start;
}

// Where `part` is in the line; NULL if nowhere.
static const char *find(log_line line, const char *part) {
    return memmem(line.start, line.length, part, strlen(part));
}

static bool begins(log_line line, const char *part) {
    return find(line, part) == line.start;
}

// ---- Messages ----

static bool is_indented(log_line line) {
    return line.length > 0 && (*line.start == ' ' || *line.start == '\t');
}

static bool is_warning(log_line line) {
    return !is_indented(line) && (find(line, ": warning") || begins(line, "ptxas warning"));
}

// What ptxas was asked to tell, and what only counts the other lines or names a temporary file.
static bool is_chatter(log_line line) {
    return line.length == 0 || (begins(line, "ptxas info") && !find(line, "Performance")) ||
           find(line, " bytes stack frame, ") || begins(line, "Remark: The warnings") ||
           find(line, " detected in the compilation of ") ||
           begins(line, "Compilation terminated") || begins(line, "compilation terminated");
}

static bool is_about_our_lines(log_line line) {
    return begins(line, ENTRY_FILE) || begins(line, SETUP_FILE);
}

// What it says of the lines that Assay adds is news only as the first error.
static void add_messages(const char *log, bool with_warnings, text *out) {
    bool is_shown = true, has_error = false;
    for (log_line line; next_line(&log, &line);) {
        if (is_chatter(line))
            continue;
        if (is_warning(line))
            is_shown = with_warnings && !is_about_our_lines(line);
        else if (!is_indented(line))
            is_shown = !has_error || !is_about_our_lines(line);
        has_error |= !is_indented(line) && !is_warning(line) && find(line, "error");
        if (is_shown)
            text_add(out, "%s%.*s", out->length ? "\n" : "", (int)line.length, line.start);
    }
}

assay_status cuda_refuse_host_function(const custom_launch *launch, assay_error *error) {
    return REFUSE(error,
                  "the source has %s as a host function, which takes no `grid` or `block` line",
                  launch->entry);
}

assay_status cuda_fail_with_log(const custom_launch *launch, const custom_code *code,
                                assay_error *error) {
    text errors = {0};
    add_messages(text_string(&code->log), false, &errors);
    const char *rest = text_string(&errors);
    log_line first;
    next_line(&rest, &first);
    const char *cause = find(first, "error: ");
    cause = cause ? cause + strlen("error: ") : first.start;
    int length = (int)(first.start + first.length - cause);
    assay_status status;
    if (!launch->is_from_file && begins(first, ENTRY_FILE))
        status = FAIL(error, ASSAY_ERROR_COMPILE, "the source has no entry %s: %.*s", launch->entry,
                      length, cause);
    else if (begins(first, ENTRY_FILE) && find(first, "must be configured"))
        status =
            REFUSE(error, "the source has %s as a kernel, which needs `grid` and `block` lines",
                   launch->entry);
    else if (begins(first, ENTRY_FILE) && find(first, "undefined in device code"))
        status = cuda_refuse_host_function(launch, error);
    else if (begins(first, ENTRY_FILE) && launch->is_launcher && find(first, " arguments in "))
        status =
            REFUSE(error, "%s cannot be given %d arguments (%s): %.*s", launch->entry,
                   launch->argument_count,
                   custom_names(launch->arguments, launch->argument_count).string, length, cause);
    else if (begins(first, ENTRY_FILE))
        status = REFUSE(error, "the source has no entry %s: %.*s", launch->entry, length, cause);
    else if (begins(first, SETUP_FILE))
        status = REFUSE(error, "the setup does not compile: %.*s", length, cause);
    else
        status = FAIL(error, ASSAY_ERROR_COMPILE, "%s:\n%s", code->compiler.string,
                      text_string(&errors));
    text_free(&errors);
    return status;
}

// ---- Resources ----

// The number that ends just before `unit`; 0 if the line has none.
static int number_before(log_line line, const char *unit) {
    const char *digits = find(line, unit);
    while (digits && digits > line.start && strchr("0123456789", digits[-1]))
        digits--;
    return digits ? (int)strtol(digits, NULL, 10) : 0;
}

// A name as the source has it, without its parameters. nvcc needs the C++ library anyway.
static void add_demangled(const char *symbol, text *out) {
    static const library_symbol wanted = {"__cxa_demangle", 0};
    char *(*demangle)(const char *, char *, size_t *, int *), *name = NULL;
    if (strncmp(symbol, "_Z", 2) == 0 &&
        library_load("libstdc++.so.6", &wanted, 1, (void *)&demangle, NULL) == ASSAY_OK)
        name = demangle(symbol, NULL, NULL, &(int){0});
    const char *start = name ? name : symbol, *end = start + strlen(start);
    for (int depth = 0; name && end > start && (depth > 0 || !*end); end--)
        depth += (end[-1] == ')') - (end[-1] == '(');
    start += strncmp(start, "void ", 5) == 0 ? 5 : 0;
    const int most = 120; // a template of CUTLASS's has thousands
    bool is_long = end - start > most;
    text_add(out, "%.*s%s", is_long ? most : (int)(end - start), start, is_long ? "..." : "");
    free(name);
}

// ptxas names a kernel, gives its stack and registers, and then the stacks of what it calls.
void cuda_report_log(const custom_launch *launch, const custom_code *code, compile_report *report) {
    static const char heading[] = "Compiling entry function '";
    const char *log = text_string(&code->log);
    add_messages(log, true, &report->messages);
    report->compiler = code->compiler;
    kernel_resources found = {0};
    char symbol[4096] = "";
    for (log_line line; next_line(&log, &line);) {
        const char *name = find(line, heading);
        if (name) {
            name += strlen(heading);
            *symbol = 0;
            string_append(symbol, sizeof symbol, "%.*s", (int)strcspn(name, "'"), name);
        } else if (find(line, " bytes stack frame")) {
            found.stack_bytes = number_before(line, " bytes stack frame");
            found.spill_store_bytes = number_before(line, " bytes spill stores");
            found.spill_load_bytes = number_before(line, " bytes spill loads");
        } else if (begins(line, "ptxas info") && find(line, ": Used ") &&
                   (launch->is_launcher || strcmp(symbol, text_string(&code->symbol)) == 0)) {
            found.registers = number_before(line, " registers");
            found.static_shared_bytes = number_before(line, " bytes smem");
            found.dynamic_shared_bytes = launch->shared_bytes;
            text shown = {0};
            add_demangled(symbol, &shown);
            compile_report_add(report, launch->is_launcher ? text_string(&shown) : launch->entry,
                               found);
            text_free(&shown);
        }
    }
}
