// python/assay/_type_names.py: the aliases of types, so that Python takes what the command does.
#include "formats/names.h"
#include "generate.h"

assay_status write_python_type_names(text *out, assay_error *error) {
    (void)error;
    text_add(out, "\"\"\"Other names for the types. `make generate` writes this from "
                  "src/formats/names.c.\"\"\"\n\nALIASES = {\n");
    for (const type_alias *next = type_aliases; next->alias; next++)
        text_add(out, "    \"%s\": \"%s\",\n", next->alias, next->name);
    text_add(out, "}\n\nPREFIXES = (\n");
    for (const char *const *prefix = type_prefixes; *prefix; prefix++)
        text_add(out, "    \"%s\",\n", *prefix);
    text_add(out, ")\n");
    return ASSAY_OK;
}
