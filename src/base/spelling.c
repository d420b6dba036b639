#include "base/spelling.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

#define DIGITS "0123456789"

// ---- Words ----

enum { MOST_LETTERS = 63 };

// In lower case, whatever the locale, and with no hyphens or underscores.
typedef struct letters {
    char string[MOST_LETTERS + 2]; // one more, to show that a word was too long
    int count;
} letters;

static letters letters_of(const char *word, size_t length) {
    letters self = {""};
    for (size_t i = 0; i < length && self.count <= MOST_LETTERS; i++)
        if (word[i] != '-' && word[i] != '_')
            self.string[self.count++] =
                (char)(word[i] >= 'A' && word[i] <= 'Z' ? word[i] - 'A' + 'a' : word[i]);
    return self;
}

// A sign or a stray mark in front is no part of a spelling: -1 is not 1.
bool spelled_alike(const char *first, const char *second) {
    letters a = letters_of(first, strlen(first)), b = letters_of(second, strlen(second));
    return a.count <= MOST_LETTERS && strcmp(a.string, b.string) == 0 &&
           strspn(first, "-_") == strspn(second, "-_");
}

// How many letters must be added, dropped, changed or swapped with a neighbour.
static int edit_distance(const letters *a, const letters *b) {
    int64_t cost[MOST_LETTERS + 2][MOST_LETTERS + 2] = {0};
    for (int i = 0; i <= a->count; i++) {
        for (int j = 0; j <= b->count; j++) {
            cost[i][j] = i + j;
            if (i == 0 || j == 0)
                continue;
            const char *x = a->string + i - 1, *y = b->string + j - 1;
            int64_t added = min_i64(cost[i - 1][j], cost[i][j - 1]) + 1;
            cost[i][j] = min_i64(added, cost[i - 1][j - 1] + (*x != *y));
            if (i > 1 && j > 1 && x[0] == y[-1] && x[-1] == y[0])
                cost[i][j] = min_i64(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return (int)cost[a->count][b->count];
}

words spelling_hint(const char *typed, const char *known) {
    const letters wanted = letters_of(typed, strlen(typed));
    const int most_edits = (wanted.count + 1) / 3 - (wanted.count == 2);
    words hint = {""};
    for (int fewest = most_edits + 1; *known; known += strspn(known, ", ")) {
        size_t length = strcspn(known, ",");
        letters next = letters_of(known, length);
        int edits = edit_distance(&wanted, &next), shared = (int)min_i64(wanted.count, next.count);
        if (shared >= 3 && strncmp(wanted.string, next.string, (size_t)shared) == 0)
            edits = (int)min_i64(edits, most_edits); // one is short for the other
        if (edits < fewest) {
            fewest = edits;
            *hint.string = 0;
            string_append(hint.string, sizeof hint.string, " (did you mean '%.*s'?)", (int)length,
                          known);
        }
        known += length;
    }
    return hint;
}

bool truth_find(const char *typed, bool *truth) {
    static const char *const opposites[][2] = {
        {"0", "1"}, {"false", "true"}, {"no", "yes"}, {"off", "on"}};
    for (int i = 0; i < COUNT_OF(opposites); i++) {
        *truth = spelled_alike(typed, opposites[i][true]);
        if (*truth || spelled_alike(typed, opposites[i][false]))
            return true;
    }
    return false;
}

// ---- Numbers ----

enum { MOST_GROUPS = 64, MOST_JOINED_GROUPS = 6 };

typedef struct digit_group {
    int64_t value;
    int digits;
    bool is_padded; // with a zero in front
} digit_group;

// The number that the groups are if the commas separate thousands, or -1 if they cannot.
static int64_t join(const digit_group *groups, int count) {
    if (groups[0].digits > 3 || groups[0].value == 0 || count > MOST_JOINED_GROUPS)
        return -1;
    int64_t joined = groups[0].value;
    for (int i = 1; i < count; i++) {
        if (groups[i].digits != 3)
            return -1;
        joined = 1000 * joined + groups[i].value;
    }
    return joined;
}

// Sizes are nearly always multiples of 128. So are 128,256 and 2,128,256, but those are likely
// sweeps, whose whole must be as round as 16,384 or 12,288 to raise a doubt.
static bool may_be_one_number(const digit_group *groups, int count) {
    int64_t joined = join(groups, count);
    if (joined < 0)
        return false;
    bool is_padded = false, parts_are_sizes = true;
    for (int i = 0; i < count; i++) {
        is_padded |= groups[i].is_padded;
        parts_are_sizes &= groups[i].value % 16 == 0;
    }
    int64_t odd_factor = joined >> __builtin_ctzll((uint64_t)joined);
    return is_padded ||
           (joined % 128 == 0 && (odd_factor <= 9 || (count == 2 && !parts_are_sizes)));
}

static assay_status refuse_groups(const digit_group *groups, int count, assay_error *error) {
    words typed = {""}, spaced = {""};
    for (int i = 0; i < count; i++) {
        string_append(typed.string, sizeof typed.string, "%s%0*" PRId64, i ? "," : "",
                      groups[i].digits, groups[i].value);
        string_append(spaced.string, sizeof spaced.string, "%s%" PRId64, i ? ", " : "",
                      groups[i].value);
    }
    return REFUSE(error,
                  "%s may be one number or a sweep; write %" PRId64 " for the number, or for a "
                  "sweep '%s', with a space",
                  typed.string, join(groups, count), spaced.string);
}

// Moves past whole numbers that have only commas between them, and returns how many there were.
static int read_groups(const char **next, digit_group groups[MOST_GROUPS]) {
    const char *list = *next;
    int count = 0;
    for (size_t digits; count < MOST_GROUPS && (digits = strspn(list, DIGITS)) > 0; count++) {
        groups[count] = (digit_group){strtoll(list, NULL, 10), (int)min_i64((int64_t)digits, 99),
                                      .is_padded = *list == '0' && digits > 1};
        list += digits + (list[digits] == ',');
    }
    *next = list;
    return count;
}

static assay_status check_run(const char **next, assay_error *error) {
    digit_group groups[MOST_GROUPS];
    int count = read_groups(next, groups);
    bool rises = true;
    for (int i = 1; i < count; i++)
        rises &= groups[i].value > groups[i - 1].value;
    if (count > 1 && may_be_one_number(groups, count))
        return refuse_groups(groups, count, error);
    // 1,8,192 is a sweep as it stands, but 4096,8,192 is hardly one.
    for (int i = 0; i + 1 < count; i++)
        if ((!rises || groups[i + 1].is_padded) && may_be_one_number(groups + i, 2))
            return refuse_groups(groups + i, 2, error);
    for (int i = 1; i < count; i++)
        if (groups[i].is_padded)
            return REFUSE(error, "a 0 follows a comma; write a decimal with a point, and a sweep's "
                                 "values with no 0 in front");
    return ASSAY_OK;
}

assay_status check_commas(const char *list, assay_error *error) {
    while (*list) {
        if (strspn(list, DIGITS) > 0)
            TRY(check_run(&list, error));
        list += strcspn(list, ", =");
        list += *list != 0;
    }
    return ASSAY_OK;
}

int64_t unlikely_number(const char *list) {
    digit_group groups[MOST_GROUPS];
    const char *rest = list;
    if (read_groups(&rest, groups) != 2 || *rest || check_commas(list, NULL) != ASSAY_OK)
        return 0;
    return max_i64(join(groups, 2), 0);
}
