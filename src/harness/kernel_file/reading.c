// The small pieces that lines are made of.
#include <inttypes.h>

#include "harness/kernel_file/lines.h"

bool at_end(const expression_reader *reader) {
    return !reader->next[strspn(reader->next, " \t")];
}

assay_status expect_end(const expression_reader *reader, assay_error *error) {
    return at_end(reader) ? ASSAY_OK : expression_expected(reader, "the end of the line", error);
}

assay_status read_real(expression_reader *reader, double *result, assay_error *error) {
    value found;
    TRY(expression_read(reader, &found, error));
    *result = found.kind == VALUE_REAL ? found.real : (double)found.integer;
    return found.kind == VALUE_WORD ? REFUSE(error, "%s is not a number", found.word) : ASSAY_OK;
}

assay_status read_whole(expression_reader *reader, const char *what, int64_t low, int64_t high,
                        int64_t *result, assay_error *error) {
    value found;
    TRY(expression_read(reader, &found, error));
    *result = found.integer;
    if (found.kind == VALUE_REAL || found.kind == VALUE_WORD || *result < low || *result > high)
        return REFUSE(error, "%s is %s, but must be a whole number from %" PRId64 " to %" PRId64,
                      what, value_in_words(found).string, low, high);
    return ASSAY_OK;
}

size_t take_word(expression_reader *reader, const char **start) {
    *start = reader->next + strspn(reader->next, " \t");
    const char *quote = **start == '"' ? strchr(*start + 1, '"') : NULL;
    reader->next = quote ? quote : *start;
    reader->next += strcspn(reader->next, " \t");
    return (size_t)(reader->next - *start);
}
