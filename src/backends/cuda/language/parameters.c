#include "backends/cuda/language/parameters.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"

// ---- Reading ----

// Where `name` ends in the code; NULL if it is not there.
static const char *past_name(const void *code, size_t bytes, const char *name) {
    const char *found = memmem(code, bytes, name, strlen(name));
    return found ? found + strlen(name) : NULL;
}

// A template's argument 5 is mangled as Li5E.
cuda_parameters cuda_read_parameters(const custom_launch *launch, const void *code, size_t bytes) {
    cuda_parameters self = {0};
    for (; launch->is_launcher && self.count < launch->argument_count; self.count++) {
        char name[48];
        snprintf(name, sizeof name, "assay_parameterILi%dELi", self.count);
        const char *digits = past_name(code, bytes, name);
        self.codes[self.count] = digits ? (int)strtol(digits, NULL, 10) : 0;
    }
    const char *next = launch->is_launcher ? NULL : past_name(code, bytes, "assay_listIJ");
    for (char *end; next && strncmp(next, "Li", 2) == 0; next = end + 1, self.count++) {
        int found = (int)strtol(next + 2, &end, 10);
        if (self.count < CUSTOM_MAX_ARGUMENTS)
            self.codes[self.count] = found;
    }
    return self;
}

// ---- Matching ----

typedef enum family { FAMILY_OTHER, FAMILY_REAL, FAMILY_INTEGER } family;

typedef struct kind {
    char letter;
    family family;
    const char *name;  // as C++ has it, but for signs
    const char *types; // ours, each between spaces
} kind;

static const kind kinds[] = {
    {'f', FAMILY_REAL, "float", " f32 "},
    {'d', FAMILY_REAL, "double", " f64 "},
    {'h', FAMILY_REAL, "half", " f16 "},
    {'b', FAMILY_REAL, "__nv_bfloat16", " bf16 "},
    {'4', FAMILY_REAL, "__nv_fp8_e4m3", " f8_e4m3 "},
    {'5', FAMILY_REAL, "__nv_fp8_e5m2", " f8_e5m2 "},
    {'c', FAMILY_INTEGER, "8-bit integer", " i8 u8 bool "},
    {'w', FAMILY_INTEGER, "16-bit integer", " i16 u16 "},
    {'i', FAMILY_INTEGER, "32-bit integer", " i32 u32 "},
    {'l', FAMILY_INTEGER, "64-bit integer", " i64 u64 "},
    {'s', FAMILY_OTHER, "struct", ""},
};

static const kind *const other_kind = &kinds[COUNT_OF(kinds) - 1];

typedef struct parameter {
    int bytes;
    bool is_pointer;
    const kind *kind; // of itself, or of what it points to
} parameter;

static parameter decode(int code) {
    const kind *found = kinds;
    while (found != other_kind && found->letter != code % 128)
        found++;
    return (parameter){.bytes = code / 256, .is_pointer = code & 128, .kind = found};
}

static const kind *kind_of(const custom_argument *given) {
    char spaced[sizeof given->type + 2];
    snprintf(spaced, sizeof spaced, " %s ", given->type);
    const kind *found = kinds;
    while (found != other_kind && !strstr(found->types, spaced))
        found++;
    return found;
}

// Integers also stand for the bits of anything, and are read several at a time. So they are only
// doubted as each other's 32 and 64 bits, which is how ids go wrong.
static bool suits_pointer(const kind *wanted, const kind *given) {
    if (wanted == given || wanted == other_kind || given == other_kind)
        return true;
    return wanted->family == FAMILY_INTEGER &&
           !(strchr("il", wanted->letter) && strchr("il", given->letter));
}

// A 64-bit integer may be an address. A struct, a vector and a caller's bytes have only a size.
static bool suits(parameter wanted, const custom_argument *given) {
    const kind *own = kind_of(given);
    if (given->home != CUSTOM_VALUES)
        return wanted.is_pointer ? suits_pointer(wanted.kind, own)
                                 : wanted.kind == other_kind || wanted.kind->letter == 'l';
    if (own == other_kind)
        return true;
    return wanted.is_pointer ? own->letter == 'l' : wanted.kind == other_kind || wanted.kind == own;
}

static assay_status match(parameter wanted, const custom_launch *launch, int index,
                          assay_error *error) {
    const custom_argument *given = &launch->arguments[index];
    bool is_tensor = given->home != CUSTOM_VALUES;
    int64_t bytes = is_tensor ? (int64_t)sizeof(uint64_t) : given->bytes;
    if (wanted.bytes == 0)
        return REFUSE(error,
                      "parameter %d of %s is a class that cannot be made from the bytes of %s",
                      index + 1, launch->entry, given->name);
    if (wanted.bytes == bytes && suits(wanted, given))
        return ASSAY_OK;
    words parameter = {""};
    if (wanted.kind == other_kind && !wanted.is_pointer)
        snprintf(parameter.string, sizeof parameter.string, "has %d bytes", wanted.bytes);
    else if (wanted.kind == other_kind)
        snprintf(parameter.string, sizeof parameter.string, "is a pointer");
    else
        snprintf(parameter.string, sizeof parameter.string, "is %s %s%s",
                 wanted.is_pointer           ? "a pointer to"
                 : *wanted.kind->name == '8' ? "an"
                                             : "a",
                 wanted.kind->name, wanted.is_pointer ? "s" : "");
    if (is_tensor && wanted.is_pointer)
        return REFUSE(error,
                      "parameter %d of %s %s, but is given %s, which is %s; if that is meant, "
                      "write raw(%s) in `args`",
                      index + 1, launch->entry, parameter.string, given->name, given->type,
                      given->name);
    if (is_tensor)
        return REFUSE(error, "parameter %d of %s %s, but is given the tensor %s", index + 1,
                      launch->entry, parameter.string, given->name);
    return REFUSE(error, "parameter %d of %s %s, but is given %s, of %d bytes", index + 1,
                  launch->entry, parameter.string, given->name, (int)bytes);
}

assay_status cuda_match_parameters(const cuda_parameters *self, const custom_launch *launch,
                                   assay_error *error) {
    if (self->count != launch->argument_count)
        return REFUSE(error, "%s has %d parameters, but is given %d (%s)", launch->entry,
                      self->count, launch->argument_count,
                      custom_names(launch->arguments, launch->argument_count).string);
    for (int i = 0; i < self->count; i++)
        TRY(match(decode(self->codes[i]), launch, i, error));
    return ASSAY_OK;
}
