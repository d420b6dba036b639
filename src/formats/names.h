// The names that people and other libraries have for the storage types.
#pragma once

typedef struct type_alias {
    const char *alias, *name;
} type_alias;

// Each ends with NULL. A prefix, such as "torch.", may come before any name.
extern const type_alias type_aliases[];
extern const char *const type_prefixes[];

// Our own name for the type that `typed` spells, in any letter case: "f16" for "torch.float16".
// That may be "u32", which only kernel files have. Any other word is returned as it is.
const char *type_spelling(const char *typed);
