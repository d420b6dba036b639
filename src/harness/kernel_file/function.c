// python/assay/_harness/entry.py is the other side.
#include "harness/kernel_file/function.h"

#include <stddef.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "harness/check/trial.h"
#include "harness/kernel_file/lines.h"
#include "harness/kernel_file/python.h"

// The errors of PTX's approximate tanh and sine are only allowed with `math fast`.
const language python_language = {
    .name = "Python",
    .ending = ".py",
    .tanh_error = 8 * F32_ROUNDOFF,
    .sine_error = 0x1p-20,
};

// Formatters turn `#@` into `# @`. A decorator that has been commented out begins so too.
const char *function_directive(const char *line) {
    if (*line != '#')
        return NULL;
    const char *marker = line + 1 + strspn(line + 1, " \t");
    if (*marker != '@')
        return NULL;
    const char *rest = marker + 1;
    char word[VALUE_WORD_BYTES];
    expression_reader reader = {rest};
    bool is_spaced = *rest == ' ' || *rest == '\t';
    if (is_spaced && marker == line + 1)
        return rest;
    bool has_keyword = expression_take_name(&reader, word) && *reader.next &&
                       strchr(" \t", *reader.next) &&
                       (is_spaced || check_keyword(word, NULL) == ASSAY_OK);
    return has_keyword ? rest : NULL;
}

static bool names_module(const char *start, const char *end, const char *module) {
    size_t length = strlen(module);
    for (const char *at = start; at + length <= end && *at != '#'; at++)
        if (strchr(" \t,", at[-1]) && strncmp(at, module, length) == 0 &&
            strchr(" \t,.;\n", at[length]))
            return true;
    return false;
}

static const char *past_string(const char *open) {
    size_t quotes = open[1] == *open && open[2] == *open ? 3 : 1;
    const char *next = open + quotes;
    while (*next && strncmp(next, open, quotes) != 0)
        next += *next == '\\' && next[1] ? 2 : 1;
    return *next ? next + quotes : next;
}

// The newline that is outside every string and bracket, or the end of the text.
static const char *end_of_statement(const char *next) {
    for (int depth = 0; *next && (*next != '\n' || depth > 0);) {
        depth += (strchr("([{", *next) != NULL) - (strchr(")]}", *next) != NULL);
        if (*next == '"' || *next == '\'')
            next = past_string(next);
        else if (*next == '#')
            next += strcspn(next, "\n");
        else
            next += *next == '\\' && next[1] ? 2 : 1;
    }
    return next;
}

// Whether the statement begins a block that does not run when the file is imported.
static bool is_never_entered(const char *statement) {
    static const char *const conditions[] = {"if__name__==__main__:", "if__main__==__name__:",
                                             "ifTYPE_CHECKING:", "iftyping.TYPE_CHECKING:"};
    for (int i = 0; i < COUNT_OF(conditions); i++) {
        const char *wanted = conditions[i];
        for (const char *next = statement; *wanted && *next; next++)
            if (*next == *wanted)
                wanted++;
            else if (!strchr(" \t()'\"", *next))
                break;
        if (!*wanted)
            return true;
    }
    return false;
}

static bool imports(const kernel_file *file, const char *module) {
    size_t skipped_beyond = SIZE_MAX; // an indent
    for (const char *line = file->source, *end; *line; line = end + (*end != 0)) {
        end = end_of_statement(line);
        size_t indent = strspn(line, " \t");
        if (indent > skipped_beyond || strchr("#\n", line[indent]))
            continue;
        skipped_beyond = is_never_entered(line) ? indent : SIZE_MAX;
        expression_reader reader = {line};
        if ((expression_take(&reader, "import") || expression_take(&reader, "from")) &&
            names_module(reader.next, end, module))
            return true;
    }
    return false;
}

// Whether the file wants PyTorch's tensors, and not NumPy's arrays.
static bool uses_torch(const kernel_file *file) {
    return imports(file, "torch") || imports(file, "triton");
}

bool function_is_interpreted(const kernel_file *file, const assay_device *device) {
    return kernel_file_is_python(file) && !device->info.is_gpu && imports(file, "triton");
}

const char *function_default_device(const kernel_file *file) {
    return uses_torch(file) ? bridge_default_device() : "cpu";
}

static assay_status refuse_launch_lines(const kernel_file *file, assay_error *error) {
    static const char *const keywords[] = {"grid", "params", "setup"};
    for (int i = 0; i < COUNT_OF(keywords); i++) {
        const directive *line = kernel_file_find(file, keywords[i]);
        if (line)
            return kernel_file_blame(file, line,
                                     REFUSE(error,
                                            "Python takes no `%s`: the function asks for values by "
                                            "name, and launches its own kernels",
                                            keywords[i]),
                                     error);
    }
    const directive *second = kernel_file_find_nth(file, "entry", 1);
    return second ? kernel_file_blame(file, second, REFUSE(error, "Python takes one entry"), error)
                  : ASSAY_OK;
}

assay_status function_check(const kernel_file *file, const assay_device *device,
                            assay_error *error) {
    TRY(refuse_launch_lines(file, error));
    if (device->backend->uses_host_memory || (device->backend->adopt_stream && uses_torch(file)))
        return ASSAY_OK;
    return REFUSE(error, "%s needs %s, not %s", file->path,
                  uses_torch(file) ? "a cuda device or the cpu"
                                   : "the cpu, since it imports neither torch nor triton",
                  device->info.id);
}

// Python's own text is no template. Only its names matter here, and to the reader of those a // is
// a comment.
static assay_status keep_code(kernel_case *self, assay_error *error) {
    for (const char *next = self->file->source; *next; next += *next != 0) {
        size_t length = strcspn(next, "#/");
        text_add(&self->source.text, "%.*s ", (int)length, next);
        next += length;
        next += *next == '#' ? strcspn(next, "\n") : 0;
    }
    return self->source.text.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

// ---- Calling it ----

static kernel_case *owner_of_variant(const variant *self) {
    return (kernel_case *)(void *)((char *)self - offsetof(kernel_case, variant));
}

static assay_status call(const variant *variant, const problem *problem, void *stream,
                         assay_error *error) {
    (void)stream; // which bridge_open has made Python's own
    json_t *addresses = json_array();
    FOR_EACH (i, problem->op->operands)
        json_array_append_new(addresses, json_integer((json_int_t)problem->views[i].address));
    return bridge_ask(owner_of_variant(variant)->python, "call",
                      json_pack("{so}", "addresses", addresses), error);
}

assay_status function_plan(kernel_case *self, assay_error *error) {
    TRY(keep_code(self, error));
    declare_arithmetic(self);
    self->fill_scratch = self->variant.launches.fill_scratch;
    self->variant.launches = (variant_launches){0};
    self->variant.form = VARIANT_CALLS;
    self->variant.plan = plan_any_call;
    self->variant.fuses = ~0U;
    self->variant.takes_scales = true;
    self->variant.call = call;
    // What it calls may be any library's, with atomics, tensor cores or a tanh of its own.
    arithmetic *declared = &self->variant.arithmetic;
    declared->bits_may_vary = true;
    declared->tensor_cores = self->host->device->info.is_gpu;
    declared->tanh_error = fmax(declared->tanh_error, python_language.tanh_error);
    return ASSAY_OK;
}

// ---- Describing it ----

static json_t *describe_tensor(const kernel_tensor *tensor) {
    static const char *const roles[] = {
        [ROLE_IN] = "in", [ROLE_OUT] = "out", [ROLE_INOUT] = "inout", [ROLE_SCRATCH] = "scratch"};
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->rank; axis++)
        json_array_append_new(shape, json_integer(tensor->shape[axis]));
    return json_pack("{ss ss ss so sI si sI}", "name", tensor->name, "role", roles[tensor->role],
                     "type", tensor->is_unsigned ? "u32" : format_of(tensor->type)->name, "shape",
                     shape, "bytes", (json_int_t)format_bytes(tensor->type, tensor->count),
                     "operand", tensor->operand, "scratch_offset",
                     (json_int_t)tensor->scratch_offset);
}

static assay_status send_case(const kernel_case *self, const uint8_t *scratch, assay_error *error) {
    const assay_device *device = self->host->device;
    json_t *tensors = json_array();
    for (int i = 0; i < self->tensor_count; i++)
        json_array_append_new(tensors, describe_tensor(&self->tensors[i]));
    json_t *arguments =
        json_pack("{ss ss ss ss sb so so sI sI}", "path", self->file->source_path, "entry",
                  self->launches[0].entry, "device", device->info.id, "cache",
                  device->cache_directory, "uses_torch", uses_torch(self->file), "tensors", tensors,
                  "values", python_values(self), "scratch_address", (json_int_t)(uintptr_t)scratch,
                  "scratch_bytes", (json_int_t)self->plan.scratch_bytes);
    return bridge_ask(self->python, "open_file", arguments, error);
}

assay_status function_open(kernel_case *self, bridge *python, assay_error *error) {
    self->python = python;
    bridge_begin_case(python);
    uint8_t *scratch = malloc((size_t)self->plan.scratch_bytes + 1);
    if (!scratch)
        return FAIL_NO_MEMORY(error);
    memset(scratch, POISON_NAN, (size_t)self->plan.scratch_bytes);
    if (self->fill_scratch)
        self->fill_scratch(&self->variant, scratch);
    assay_status status = send_case(self, scratch, error);
    free(scratch);
    return status;
}
