// Inlines everything into one kernel's entry, optimizes it a little, adds the checks, and generates
// its code. Loops stay loops: compiling takes longer than most checks do.
#include "simulator/core/bitcode.h"

#include <stdio.h>
#include <string.h>

enum { INTERNAL_LINKAGE = 8 };

// With more sites than this, the checks stay calls: their branches would take seconds to compile.
enum { MOST_SITES_TO_INLINE = 1000 };
enum { LITTLE_OPTIMIZATION = 1, POSITION_INDEPENDENT = 2, DEFAULT_CODE_MODEL = 0, OBJECT_FILE = 1 };
#define WHOLE_FUNCTION (~0U) // as an attribute's index

// The first keeps the order of the blocks, which instrument_waits needs.
#define INLINING                                                                                   \
    "globaldce,cgscc(inline<only-mandatory>,function(sroa<preserve-cfg>,early-cse)),globaldce"
#define OPTIMIZING                                                                                 \
    "function(simplifycfg,instcombine<no-verify-fixpoint>,sroa,early-cse,adce,simplifycfg)"
#define FINISHING "always-inline,globaldce,function(early-cse,instsimplify,simplifycfg)"

static bool is_exported(ir value) {
    static const char *const names[] = {"__msl_entry", "__msl_describe", "__msl_initialize",
                                        "__msl_host",  "__msl_image",    "__msl_facts",
                                        "__msl_sites"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!strcmp(ir_name(value), names[i]))
            return true;
    return !strncmp(ir_name(value), "llvm.", 5);
}

static bool hide(ir value) {
    if (llvm.IsDeclaration(value) || is_exported(value))
        return false;
    llvm.SetComdat(value, NULL);
    llvm.SetLinkage(value, INTERNAL_LINKAGE);
    return true;
}

// Lets whatever the exports do not reach be dropped, and has all the rest inlined.
static void hide_the_rest(const ir_file *file) {
    for (ir global = llvm.GetFirstGlobal(file->module); global; global = llvm.GetNextGlobal(global))
        hide(global);
    ir inlined = llvm.CreateEnumAttribute(file->context, ir_attribute("alwaysinline"), 0);
    FOR_EACH_FUNCTION (function, file->module)
        if (hide(function)) {
            llvm.RemoveEnumAttributeAtIndex(function, WHOLE_FUNCTION, ir_attribute("noinline"));
            llvm.RemoveEnumAttributeAtIndex(function, WHOLE_FUNCTION, ir_attribute("optnone"));
            llvm.AddAttributeAtIndex(function, WHOLE_FUNCTION, inlined);
        }
}

static ir export_function(ir module, const char *name, int kernel) {
    char numbered[48];
    snprintf(numbered, sizeof numbered, "%s_%d", name, kernel);
    ir function = llvm.GetNamedFunction(module, numbered);
    if (function)
        llvm.SetValueName2(function, name, strlen(name));
    return function;
}

// Variables that depend on function constants are set for each pipeline, and not on loading.
static void export_initializers(const instrumenter *self) {
    ir type = llvm.FunctionType(llvm.VoidTypeInContext(self->context), NULL, 0, false);
    ir function = llvm.AddFunction(self->module, "__msl_initialize", type);
    llvm.PositionBuilderAtEnd(self->builder,
                              llvm.AppendBasicBlockInContext(self->context, function, ""));
    ir list = llvm.GetNamedGlobal(self->module, "llvm.global_ctors"), item;
    for (unsigned i = 0; list && (item = llvm.GetAggregateElement(llvm.GetInitializer(list), i));
         i++)
        llvm.BuildCall2(self->builder, type, llvm.GetAggregateElement(item, 1), NULL, 0, "");
    llvm.BuildRetVoid(self->builder);
    if (list)
        llvm.DeleteGlobal(list);
}

static void export_bytes(const instrumenter *self, const char *name, const void *data,
                         size_t bytes) {
    ir value = llvm.ConstStringInContext(self->context, data, (unsigned)bytes, false);
    llvm.SetInitializer(llvm.AddGlobal(self->module, llvm.TypeOf(value), name), value);
}

static bool run_passes(ir module, const char *passes, ir machine, text *log) {
    ir options = llvm.CreatePassBuilderOptions();
    ir error = llvm.RunPasses(module, passes, machine, options);
    llvm.DisposePassBuilderOptions(options);
    if (error) {
        char *message = llvm.GetErrorMessage(error);
        text_add(log, "LLVM: %s\n", message);
        llvm.DisposeErrorMessage(message);
    }
    return !error;
}

static bool instrument(instrumenter *self, const ir_file *file, int kernel, ir machine) {
    ir entry = export_function(file->module, "__msl_entry", kernel);
    if (!entry || !export_function(file->module, "__msl_describe", kernel))
        return false;
    export_initializers(self);
    hide_the_rest(file);
    if (!run_passes(file->module, "globaldce", machine, self->log))
        return false;
    FOR_EACH_FUNCTION (function, file->module)
        instrument_arithmetic(self, function);
    if (!run_passes(file->module, INLINING, machine, self->log) || !instrument_waits(self, entry) ||
        !run_passes(file->module, OPTIMIZING, machine, self->log) ||
        !instrument_accesses(self, entry))
        return false;
    export_bytes(self, "__msl_facts", &self->facts, sizeof self->facts);
    export_bytes(self, "__msl_sites", text_string(&self->sites), self->sites.length);
    llvm.StripModuleDebugInfo(file->module);
    return true;
}

static bool link_hooks(const toolchain *tools, const ir_file *file, int sites, ir machine,
                       text *log) {
    ir hooks = ir_read(file->context, toolchain_hooks(tools).string, log);
    if (!hooks || llvm.LinkModules2(file->module, hooks))
        return false;
    hide_the_rest(file);
    return run_passes(file->module, sites > MOST_SITES_TO_INLINE ? "globaldce" : FINISHING, machine,
                      log);
}

bool bitcode_build(const toolchain *tools, ir_file *file, int kernel, const char *object,
                   text *log) {
    const char *triple = llvm.GetTarget(file->module);
    char *message = NULL;
    ir target;
    bool is_good = !llvm.GetTargetFromTriple(triple, &target, &message);
    if (is_good) {
        ir machine = llvm.CreateTargetMachine(target, triple, "", "", LITTLE_OPTIMIZATION,
                                              POSITION_INDEPENDENT, DEFAULT_CODE_MODEL);
        instrumenter state = {.context = file->context,
                              .module = file->module,
                              .builder = llvm.CreateBuilderInContext(file->context),
                              .log = log};
        is_good =
            instrument(&state, file, kernel, machine) &&
            link_hooks(tools, file, state.site_count, machine, log) &&
            !llvm.TargetMachineEmitToFile(machine, file->module, object, OBJECT_FILE, &message);
        text_free(&state.sites);
        llvm.DisposeBuilder(state.builder);
        llvm.DisposeTargetMachine(machine);
    }
    if (message) {
        text_add(log, "LLVM: %s\n", message);
        llvm.DisposeMessage(message);
    }
    return is_good;
}
