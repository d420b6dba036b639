// From source to a pipeline: options, libraries, functions, their constants, and reflection.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "simulator/objc/objects.h"

enum { MATH_SAFE = 0, FUNCTIONS_PRECISE = 1 };
enum { OPTION_BINDING_INFO = 1 };
enum { BINDING_BUFFER = 0, BINDING_THREADGROUP = 1 };

// ---- MTLCompileOptions ----

typedef struct compile_options {
    object header;
    bool is_safe, is_precise;
    int version; // as __METAL_VERSION__
} compile_options;

static int newest_version(void) {
    int macos = role_macos();
    return macos >= 26 ? 400 : macos >= 15 ? 320 : macos >= 14 ? 310 : 300;
}

static void set_fast_math(compile_options *self, selector message, bool is_fast) {
    (void)message;
    self->is_safe = self->is_precise = !is_fast;
}

static void set_math_mode(compile_options *self, selector message, uint64_t mode) {
    (void)message;
    self->is_safe = mode == MATH_SAFE;
}

static void set_math_functions(compile_options *self, selector message, uint64_t functions) {
    (void)message;
    self->is_precise = functions == FUNCTIONS_PRECISE;
}

static void set_language_version(compile_options *self, selector message, uint64_t version) {
    (void)message;
    self->version = (int)(version >> 16) * 100 + (int)(version & 0xffff) * 10;
    if (self->version < 300 || self->version > newest_version())
        misuse("macOS %d has no language version %#llx", role_macos(), (unsigned long long)version);
}

static const method options_methods[] = {
    METHOD("setFastMathEnabled:", "vB", set_fast_math),
    METHOD("setLanguageVersion:", "vQ", set_language_version),
    {"setMathMode:", "vQ", (implementation *)set_math_mode, .since = 15},
    {"setMathFloatingPointFunctions:", "vQ", (implementation *)set_math_functions, .since = 15},
    {0},
};

static const objc_class options_class = {"MTLCompileOptions", sizeof(compile_options),
                                         options_methods};

static object *options_new(object *maker, selector message) {
    (void)maker, (void)message;
    return object_new(&options_class);
}

static const objc_class options_metaclass = {
    "+MTLCompileOptions", .methods = (const method[]){METHOD("new", "@", options_new), {0}}};
object options_maker = IMMORTAL(&options_metaclass);

// ---- MTLFunctionConstantValues ----

typedef struct constant_values {
    object header;
    msl_constant *values;
    int count;
} constant_values;

static size_t scalar_bytes(uint64_t type) {
    switch (type) {
    case MSL_TYPE_BOOL:
    case MSL_TYPE_CHAR:
    case MSL_TYPE_UCHAR: return 1;
    case MSL_TYPE_HALF:
    case MSL_TYPE_BFLOAT:
    case MSL_TYPE_SHORT:
    case MSL_TYPE_USHORT: return 2;
    case MSL_TYPE_FLOAT:
    case MSL_TYPE_INT:
    case MSL_TYPE_UINT: return 4;
    case MSL_TYPE_LONG:
    case MSL_TYPE_ULONG: return 8;
    default: misuse("data type %llu is not a scalar", (unsigned long long)type);
    }
}

static void set_constant(constant_values *self, selector message, void *value, uint64_t type,
                         uint64_t index) {
    (void)message;
    int at = 0;
    while (at < self->count && self->values[at].index != (int)index)
        at++;
    if (at == self->count)
        self->values = array_grow(self->values, self->count++, sizeof *self->values);
    if (!self->values)
        misuse("out of memory");
    self->values[at] = (msl_constant){.index = (int)index, .type = (msl_type)type};
    memcpy(self->values[at].value, value, scalar_bytes(type));
}

static void constants_dealloc(void *self) {
    free(((constant_values *)self)->values);
}

static const objc_class constants_class = {
    "MTLFunctionConstantValues", sizeof(constant_values),
    (const method[]){METHOD("setConstantValue:type:atIndex:", "v^vQQ", set_constant), {0}},
    constants_dealloc};

static object *constants_new(object *maker, selector message) {
    (void)maker, (void)message;
    return object_new(&constants_class);
}

static const objc_class constants_metaclass = {
    "+MTLFunctionConstantValues",
    .methods = (const method[]){METHOD("new", "@", constants_new), {0}}};
object constants_maker = IMMORTAL(&constants_metaclass);

// ---- What a kernel declares: MTLFunctionConstant, MTLBinding and MTLBufferBinding ----

typedef struct declaration {
    object header;
    object *name;
    uint64_t type, index, data_bytes, data_type;
} declaration;

GETTER(declaration, object *, name)
GETTER(declaration, uint64_t, type)
GETTER(declaration, uint64_t, index)
GETTER(declaration, uint64_t, data_bytes)
GETTER(declaration, uint64_t, data_type)

static bool is_used(declaration *self, selector message) {
    (void)self, (void)message;
    return true;
}

static void declaration_dealloc(void *self) {
    release(((declaration *)self)->name);
}

// Each class has those from its own first on.
static const method declaration_methods[] = {
    METHOD("bufferDataSize", "Q", declaration_data_bytes),
    METHOD("bufferDataType", "Q", declaration_data_type),
    METHOD("isUsed", "B", is_used),
    METHOD("name", "@", declaration_name),
    METHOD("type", "Q", declaration_type),
    METHOD("index", "Q", declaration_index),
    {0},
};

static const objc_class buffer_binding_class = {"MTLBufferBinding", sizeof(declaration),
                                                declaration_methods, declaration_dealloc};
static const objc_class threadgroup_binding_class = {"MTLThreadgroupBinding", sizeof(declaration),
                                                     declaration_methods + 2, declaration_dealloc};
static const objc_class constant_class = {"MTLFunctionConstant", sizeof(declaration),
                                          declaration_methods + 3, declaration_dealloc};

static declaration *declaration_new(const objc_class *class, const char *name, uint64_t type,
                                    int index) {
    declaration *self = object_new(class);
    self->name = string_new(name ? name : "");
    self->type = type;
    self->index = (uint64_t)index;
    return self;
}

// ---- MTLLibrary and MTLFunction ----

typedef struct library {
    object header;
    msl_library *core;
    bool is_wrong, is_faulty, is_narrow; // by the role
} library;

typedef struct function {
    object header;
    library *library;
    object *name;
    constant_values *constants; // NULL until it is specialised
} function;

GETTER(function, object *, name)

static object *function_constants(function *self, selector message) {
    (void)message;
    object *all = array_new();
    for (int i = 0; i < msl_library_constant_count(self->library->core); i++) {
        const msl_constant *next = msl_library_constant(self->library->core, i);
        array_give(all, declaration_new(&constant_class, next->name, next->type, next->index));
    }
    return autorelease(dictionary_of(all));
}

static void function_dealloc(void *given) {
    function *self = given;
    release(self->library);
    release(self->name);
    release(self->constants);
}

static const objc_class function_class = {
    "MTLFunction", sizeof(function),
    (const method[]){METHOD("name", "@", function_name),
                     METHOD("functionConstantsDictionary", "@", function_constants),
                     {0}},
    function_dealloc};

static object *function_names(library *self, selector message) {
    (void)message;
    object *all = array_new();
    for (int i = 0; i < msl_library_function_count(self->core); i++)
        array_give(all, string_new(msl_library_function_name(self->core, i)));
    return autorelease(all);
}

static object *new_function(library *self, selector message, object *name) {
    const char *wanted = string_text(name, message);
    for (int i = 0; i < msl_library_function_count(self->core); i++) {
        if (strcmp(msl_library_function_name(self->core, i), wanted) != 0)
            continue;
        function *found = object_new(&function_class);
        found->library = retain(self);
        found->name = retain(name);
        return &found->header;
    }
    return NULL;
}

static object *new_specialised(library *self, selector message, object *name, object *values,
                               object **error) {
    expect(values, &constants_class, message);
    function *found = (function *)new_function(self, message, name);
    if (!found)
        return fail_with(error, copy_string("the library has no such function"));
    found->constants = retain(values);
    return &found->header;
}

static void library_dealloc(void *self) {
    msl_library_free(((library *)self)->core);
}

static const objc_class library_class = {
    "MTLLibrary", sizeof(library),
    (const method[]){METHOD("functionNames", "@", function_names),
                     METHOD("newFunctionWithName:", "@@", new_function),
                     METHOD("newFunctionWithName:constantValues:error:", "@@@^@", new_specialised),
                     {0}},
    library_dealloc};

// Fast math changes no result here. It defines a macro, with which a test can see the option.
object *device_new_library(sim_device *self, selector message, object *source, object *options,
                           object **error) {
    const char *code = string_text(source, message);
    const compile_options *given = expect(options, &options_class, message);
    if (role_names_source("uncompilable", code))
        return fail_with(error, copy_string("program_source:1:1: error: played to fail"));
    msl_source request = {.source = code,
                          .macros = (const char *const[]){"__FAST_MATH__=1"},
                          .macro_count = !(given->is_safe && given->is_precise),
                          .language_version = given->version ? given->version : newest_version(),
                          .cache_folder = self->cache_folder};
    char *log = NULL;
    msl_library *core = msl_library_compile(&request, &log);
    if (!core)
        return fail_with(error, log);
    library *result = object_new(&library_class);
    result->core = core;
    result->is_wrong = role_names_source("wrong", code);
    result->is_faulty = role_names_source("faulty", code);
    result->is_narrow = role_names_source("narrow", code);
    return &result->header;
}

// ---- MTLComputePipelineState and its reflection ----

GETTER(sim_pipeline, uint64_t, most_threads)

static uint64_t simd_width(sim_pipeline *self, selector message) {
    (void)self, (void)message;
    return MSL_SIMD_WIDTH;
}

static uint64_t threadgroup_bytes(sim_pipeline *self, selector message) {
    (void)message;
    return msl_pipeline_reflection(self->core)->threadgroup_bytes;
}

static void pipeline_dealloc(void *self) {
    msl_pipeline_free(((sim_pipeline *)self)->core);
}

const objc_class pipeline_class = {
    "MTLComputePipelineState", sizeof(sim_pipeline),
    (const method[]){METHOD("maxTotalThreadsPerThreadgroup", "Q", sim_pipeline_most_threads),
                     METHOD("threadExecutionWidth", "Q", simd_width),
                     METHOD("staticThreadgroupMemoryLength", "Q", threadgroup_bytes),
                     {0}},
    pipeline_dealloc};

typedef struct reflection {
    object header;
    object *bindings;
} reflection;

GETTER(reflection, object *, bindings)

static void reflection_dealloc(void *self) {
    release(((reflection *)self)->bindings);
}

static const objc_class reflection_class = {
    "MTLComputePipelineReflection", sizeof(reflection),
    (const method[]){METHOD("bindings", "@", reflection_bindings), {0}}, reflection_dealloc};

static reflection *reflection_new(const msl_reflection *found) {
    reflection *self = object_new(&reflection_class);
    self->bindings = array_new();
    for (int i = 0; i < found->argument_count; i++) {
        const msl_argument *argument = &found->arguments[i];
        bool is_buffer = argument->kind == MSL_ARGUMENT_BUFFER;
        declaration *next = declaration_new(
            is_buffer ? &buffer_binding_class : &threadgroup_binding_class, argument->name,
            is_buffer ? BINDING_BUFFER : BINDING_THREADGROUP, argument->index);
        next->data_bytes = argument->size;
        next->data_type = argument->type;
        array_give(self->bindings, next);
    }
    return self;
}

object *device_new_pipeline(sim_device *self, selector message, object *given, uint64_t options,
                            object **reflected, object **error) {
    (void)self;
    const function *kernel = expect(given, &function_class, message);
    const constant_values *constants = kernel->constants;
    if (!constants && msl_library_constant_count(kernel->library->core) > 0)
        misuse("a function that has constants must be specialised to make a pipeline");
    char *log = NULL;
    msl_pipeline *core = msl_pipeline_create(
        kernel->library->core, string_text(kernel->name, message),
        constants ? constants->values : NULL, constants ? constants->count : 0, &log);
    if (!core)
        return fail_with(error, log);
    const msl_reflection *found = msl_pipeline_reflection(core);
    if (reflected && options & OPTION_BINDING_INFO)
        *reflected = autorelease(reflection_new(found));
    sim_pipeline *result = object_new(&pipeline_class);
    result->core = core;
    result->most_threads = kernel->library->is_narrow ? MSL_SIMD_WIDTH : found->most_threads;
    result->is_wrong = kernel->library->is_wrong;
    result->is_faulty = kernel->library->is_faulty;
    return &result->header;
}
