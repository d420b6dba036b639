// Reads the declarations at program scope. It finds the kernels and the function constants, and
// writes each kernel's calls to msl/entry.hpp.
#include <string.h>

#include "base/array.h"
#include "simulator/core/translation.h"
#include "simulator/msl/abi.h"

typedef struct range {
    int from, to; // tokens; both are 0 if there is no such thing
} range;

static const struct {
    const char *names;
    int place;
} thread_attributes[] = {
    {"thread_position_in_grid", MSL_THREAD_POSITION_IN_GRID},
    {"thread_position_in_threadgroup", MSL_THREAD_POSITION_IN_THREADGROUP},
    {"threadgroup_position_in_grid", MSL_THREADGROUP_POSITION_IN_GRID},
    {"threads_per_grid grid_size", MSL_THREADS_PER_GRID},
    {"threadgroups_per_grid", MSL_THREADGROUPS_PER_GRID},
    {"threads_per_threadgroup", MSL_THREADS_PER_THREADGROUP},
    {"dispatch_threads_per_threadgroup", MSL_DISPATCH_THREADS_PER_THREADGROUP},
    {"grid_origin", MSL_GRID_ORIGIN},
    {"thread_index_in_threadgroup", MSL_THREAD_INDEX_IN_THREADGROUP},
    {"thread_index_in_simdgroup", MSL_THREAD_INDEX_IN_SIMDGROUP},
    {"thread_index_in_quadgroup", MSL_THREAD_INDEX_IN_QUADGROUP},
    {"simdgroup_index_in_threadgroup", MSL_SIMDGROUP_INDEX_IN_THREADGROUP},
    {"quadgroup_index_in_threadgroup", MSL_QUADGROUP_INDEX_IN_THREADGROUP},
    {"simdgroups_per_threadgroup", MSL_SIMDGROUPS_PER_THREADGROUP},
    {"quadgroups_per_threadgroup", MSL_QUADGROUPS_PER_THREADGROUP},
    {"dispatch_simdgroups_per_threadgroup", MSL_DISPATCH_SIMDGROUPS_PER_THREADGROUP},
    {"dispatch_quadgroups_per_threadgroup", MSL_DISPATCH_QUADGROUPS_PER_THREADGROUP},
    {"threads_per_simdgroup thread_execution_width", MSL_THREADS_PER_SIMDGROUP},
};

typedef struct definition {
    int name;
    range parameters;
    threadgroup_variables variables;
} definition;

typedef struct reader {
    translation *result;
    tokens *source;
    definition *templates; // of kernels
    int template_count;
} reader;

// Where one of `names` stands in an attribute of the range; 0 if none does.
static int find_attribute(const tokens *source, range in, const char *names) {
    for (int i = in.from; i < in.to; i = source->at[i].partner + 1) {
        int end = source->at[i + 1].partner;
        int found = tokens_open_attribute(source, i) ? tokens_find(source, i + 2, end, names) : end;
        if (found < end)
            return found;
    }
    return 0;
}

static void quote_argument(const tokens *source, int attribute, const char *otherwise, text *out) {
    if (attribute && token_is(source, attribute + 1, "("))
        tokens_quote(source, attribute + 1, source->at[attribute + 1].partner + 1, out);
    else
        text_add(out, "%s", otherwise);
}

// Like tokens_find, but it passes over templates' arguments and the parentheses of specifiers.
static int find_outside_angles(const tokens *source, range in, const char *choices) {
    for (int i = in.from; i < in.to;) {
        if (token_is(source, i, "alignas __attribute__ decltype"))
            i = source->at[i + 1].partner + 1;
        else if (token_is(source, i, choices))
            return i;
        else
            i = token_is(source, i, "<") ? tokens_skip_angles(source, i)
                                         : source->at[i].partner + 1;
    }
    return in.to;
}

// The last word that is in no brackets of any kind.
static int last_name(const tokens *source, range in) {
    int name = 0;
    for (int i = in.from; i < in.to;) {
        if (source->at[i].kind == TOKEN_WORD)
            name = i;
        i = token_is(source, i, "<") ? tokens_skip_angles(source, i) : source->at[i].partner + 1;
    }
    return name;
}

static void write_parameter(const tokens *source, range parameter, int position, text *out) {
    for (size_t i = 0; i < sizeof thread_attributes / sizeof *thread_attributes; i++)
        if (find_attribute(source, parameter, thread_attributes[i].names)) {
            text_add(out, "__msl::attribute<%d>()", thread_attributes[i].place);
            return;
        }
    int binding = find_attribute(source, parameter, "buffer threadgroup");
    int condition = find_attribute(source, parameter, "function_constant");
    for (int i = parameter.from; i < parameter.to; i++)
        if (tokens_open_attribute(source, i) &&
            !token_is(source, i + 2, "buffer threadgroup function_constant maybe_unused"))
            tokens_refuse(source, i + 2,
                          "a kernel's parameter cannot have the attribute '%.*s' here",
                          source->at[i + 2].length, source->at[i + 2].start);
    if (position == MSL_MOST_ARGUMENTS)
        tokens_refuse(source, parameter.from, "the simulator takes at most %d parameters",
                      position);

    const char *space = !binding                              ? "any"
                        : token_is(source, binding, "buffer") ? "buffer"
                                                              : "threadgroup";
    const token *name = &source->at[last_name(source, parameter)];
    text_add(out, "__msl::bound<%d, __msl::%s_space, ", position, space);
    quote_argument(source, binding, "-1", out);
    text_add(out, ">{\"%.*s\", bool", name->length, name->start);
    quote_argument(source, condition, "(true)", out);
    text_add(out, "}");
}

// `function` is an expression for its address. Errors in the entry are reported at `name`.
static void add_kernel(reader *self, range head, int name, const char *function,
                       const definition *defined, int after) {
    translation *result = self->result;
    const tokens *source = self->source;
    kernel_entry *grown = array_grow(result->kernels, result->kernel_count, sizeof *grown);
    if (!grown) {
        tokens_refuse(source, name, "out of host memory");
        return;
    }
    result->kernels = grown;
    int index = result->kernel_count++;
    kernel_entry *kernel = &grown[index];
    *kernel = (kernel_entry){.place = name, .variables = defined->variables, .after = after};

    int host_name = find_attribute(source, head, "host_name");
    if (!host_name)
        text_add(&kernel->name, "%.*s", source->at[name].length, source->at[name].start);
    for (int i = host_name + 2; host_name && i < source->at[host_name + 1].partner; i++)
        if (source->at[i].kind == TOKEN_QUOTED && source->at[i].length >= 2)
            text_add(&kernel->name, "%.*s", source->at[i].length - 2, source->at[i].start + 1);
    for (int i = 0; i < index; i++)
        if (!strcmp(text_string(&grown[i].name), text_string(&kernel->name)))
            tokens_refuse(source, name, "two kernels are named '%s'", text_string(&kernel->name));

    text sources = {0};
    range parameters = defined->parameters;
    if (token_is(source, parameters.from, "void") && parameters.to == parameters.from + 1)
        parameters.from++;
    for (int position = 0; parameters.from < parameters.to; position++) {
        int end = find_outside_angles(source, parameters, ",");
        text_add(&sources, position ? ", " : " ");
        write_parameter(source, (range){parameters.from, end}, position, &sources);
        parameters.from = end + 1;
    }
    for (int describes = 0; describes < 2; describes++) {
        tokens_mark_line(source, name, &kernel->code);
        text_add(&kernel->code, "extern \"C\" void __msl_%s_%d() { __msl::entry<%s>::%s(%s); }",
                 describes ? "describe" : "entry", index, function, describes ? "describe" : "run",
                 text_string(&sources));
    }
    tokens_mark_line(source, after, &kernel->code);
    kernel->code.failed |= sources.failed;
    text_free(&sources);
}

// Quotes a type or a list of parameters, without its attributes.
static void quote_plain(const tokens *source, range in, text *out) {
    for (int i = in.from; i < in.to; i++)
        if (tokens_open_attribute(source, i))
            i = source->at[i].partner;
        else if (!token_is(source, i, "kernel template"))
            tokens_quote(source, i, i + 1, out);
}

// `template [[host_name("a")]] kernel TYPE f<...>;`, or the same with a list of parameters. It
// becomes an entry, so that only the kernels that are asked for need be compiled.
static void read_instantiation(reader *self, range statement) {
    tokens *source = self->source;
    int end = statement.to - 1,
        parenthesis = find_outside_angles(source, (range){statement.from, end}, "(");
    int name = last_name(source, (range){statement.from, parenthesis}), qualified = name;
    while (token_is(source, qualified - 1, "::"))
        qualified -= 2;
    const definition *known = NULL;
    for (int i = 0; i < self->template_count; i++)
        if (tokens_equal(source, self->templates[i].name, name))
            known = &self->templates[i];
    if (!known) {
        tokens_refuse(source, name, "no kernel template of this name is defined before here");
        return;
    }
    text function = {0};
    text_add(&function, "static_cast<__add_pointer(");
    quote_plain(source, (range){statement.from, qualified}, &function);
    quote_plain(source, (range){parenthesis, end}, &function);
    text_add(&function, ")>(&");
    tokens_quote(source, qualified, parenthesis, &function);
    text_add(&function, ")");
    tokens_drop(source, statement.from, statement.to);
    add_kernel(self, statement, name, text_string(&function), known, end);
    text_free(&function);
}

static void read_definition(reader *self, range statement) {
    tokens *source = self->source;
    int parenthesis = find_outside_angles(source, statement, "(");
    int brace = source->at[statement.to - 1].partner;
    if (parenthesis == statement.to)
        return; // clang will say what is wrong
    range head = {statement.from, parenthesis};
    definition own = {.name = last_name(source, head),
                      .parameters = {parenthesis + 1, source->at[parenthesis].partner}};

    int limit = find_attribute(source, head, "max_total_threads_per_threadgroup");
    if (limit) {
        text_add(&source->at[brace].after, " __msl_most_threads");
        quote_argument(source, limit, "()", &source->at[brace].after);
        text_add(&source->at[brace].after, ";");
    }
    own.variables = dialect_edit_kernel_body(source, brace);

    if (token_is(source, head.from, "template") && !token_is(source, head.from + 2, ">")) {
        definition *grown = array_grow(self->templates, self->template_count, sizeof *grown);
        if (grown) {
            self->templates = grown;
            grown[self->template_count++] = own;
        }
        return;
    }
    text function = {0};
    text_add(&function, "&");
    tokens_quote(source, own.name, parenthesis, &function);
    add_kernel(self, head, own.name, text_string(&function), &own, statement.to - 1);
    text_free(&function);
}

// A function constant is a variable that the simulator initializes anew for each pipeline.
static void read_constant(reader *self, range statement, int attribute) {
    tokens *source = self->source;
    text index = {0}, name = {0};
    int word = last_name(source, statement);
    int specifier = tokens_find(source, statement.from, word, "constexpr");
    tokens_drop(source, specifier, specifier + (specifier < word));
    quote_argument(source, attribute, "()", &index);
    text_add(&name, "%.*s", source->at[word].length, source->at[word].start);
    const char *i = text_string(&index), *n = text_string(&name);
    token *end = &source->at[statement.to - 1];
    text_add(&end->before, " = __msl::function_constant<metal::__plain<decltype(%s)>>%s", n, i);
    text_add(&end->after,
             " constant bool __msl_has_%s = __msl::has_constant%s; extern \"C\" const int "
             "__msl_constant_%s[] = {%s, __msl::type_number<metal::__plain<decltype(%s)>>};",
             n, i, n, i, n);
    self->result->constant_count++;
    text_free(&index);
    text_free(&name);
}

static void refuse_program_variable(const tokens *source, range statement) {
    int end = find_outside_angles(source, statement, "= ( { ;");
    range head = {statement.from, end};
    if (token_is(source, end, "=") &&
        find_outside_angles(source, head, "constant using namespace operator") == end)
        tokens_refuse(source, last_name(source, head),
                      "program scope variable must reside in constant address space");
}

static void read_statement(reader *self, range statement) {
    const tokens *source = self->source;
    bool is_kernel = tokens_find(source, statement.from, statement.to, "kernel") < statement.to ||
                     find_attribute(source, statement, "kernel");
    int constant = find_attribute(source, statement, "function_constant");
    if (token_is(source, statement.from, "template") &&
        !token_is(source, statement.from + 1, "<")) {
        if (find_attribute(source, statement, "host_name"))
            read_instantiation(self, statement);
    } else if (is_kernel) {
        if (token_is(source, statement.to - 1, "}"))
            read_definition(self, statement);
    } else if (constant) {
        read_constant(self, statement, constant);
    } else {
        refuse_program_variable(source, statement);
    }
}

static void read_scope(reader *self, range scope) {
    const tokens *source = self->source;
    while (scope.from < scope.to) {
        int end = tokens_find(source, scope.from, scope.to, "; {");
        if (end == scope.to)
            return;
        int last = source->at[end].partner;
        if (last > end && (tokens_find(source, scope.from, end, "namespace") < end ||
                           source->at[end - 1].kind == TOKEN_QUOTED))
            read_scope(self, (range){end + 1, last});
        else
            read_statement(self, (range){scope.from, last + 1});
        scope.from = last + 1;
    }
}

bool translation_make(const char *source, text *log, translation *self) {
    *self = (translation){0};
    if (!tokens_read(source, log, &self->tokens))
        return false;
    rules_hold(&self->tokens);
    dialect_edit(&self->tokens);
    reader scopes = {.result = self, .source = &self->tokens};
    read_scope(&scopes, (range){1, self->tokens.count - 1});
    free(scopes.templates);
    return !log->length && !log->failed;
}

void translation_free(translation *self) {
    for (int i = 0; i < self->kernel_count; i++) {
        text_free(&self->kernels[i].name);
        text_free(&self->kernels[i].code);
    }
    free(self->kernels);
    tokens_free(&self->tokens);
    *self = (translation){0};
}

void translation_write(const translation *self, int first, int end, text *out) {
    int next = 1;
    for (const kernel_entry *kernel = self->kernels + first; first < end; first++, kernel++) {
        tokens_write(&self->tokens, next, kernel->after + 1, out);
        text_add_bytes(out, kernel->code.data, kernel->code.length);
        out->failed |= kernel->code.failed;
        next = kernel->after + 1;
    }
    tokens_write(&self->tokens, next, self->tokens.count, out);
}
