#include "simulator/core/llvm.h"

#include <pthread.h>
#include <string.h>

#include "base/library.h"
#include "simulator/core/toolchain.h"

#ifdef __x86_64__
#define TARGET "X86"
#else
#define TARGET "AArch64"
#endif

llvm_functions llvm;
static assay_status load_status;
static assay_error load_error;

static void load(void) {
#define LLVM_SYMBOL(result, name, parameters) {"LLVM" #name, offsetof(llvm_functions, name)},
    static const library_symbol symbols[] = {
        {"LLVMInitialize" TARGET "TargetInfo", offsetof(llvm_functions, initialize[0])},
        {"LLVMInitialize" TARGET "Target", offsetof(llvm_functions, initialize[1])},
        {"LLVMInitialize" TARGET "TargetMC", offsetof(llvm_functions, initialize[2])},
        {"LLVMInitialize" TARGET "AsmPrinter", offsetof(llvm_functions, initialize[3])},
        LLVM_FUNCTIONS(LLVM_SYMBOL)};
    char path[PATH_MAX];
    library_locate("libLLVM.so.19.1", "llvm@19", path);
    load_status = library_load(path, symbols, sizeof symbols / sizeof *symbols, &llvm, &load_error);
    for (int i = 0; i < 4 && load_status == ASSAY_OK; i++)
        llvm.initialize[i]();
}

ir ir_read(ir context, const char *bitcode, text *log) {
    ir buffer, module;
    char *message;
    if (!llvm.CreateMemoryBufferWithContentsOfFile(bitcode, &buffer, &message) &&
        !llvm.ParseIRInContext(context, buffer, &module, &message))
        return module;
    text_add(log, "cannot read %s: %s\n", bitcode, message);
    llvm.DisposeMessage(message);
    return NULL;
}

bool ir_open(const char *bitcode, ir_file *self, text *log) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *self = (ir_file){0};
    pthread_once(&once, load);
    if (load_status != ASSAY_OK) {
        text_add(log, "the Metal simulator needs the library of LLVM 19: %s\n", load_error.message);
        return false;
    }
    self->context = llvm.ContextCreate();
    self->module = ir_read(self->context, bitcode, log);
    return self->module;
}

void ir_close(ir_file *self) {
    if (self->context)
        llvm.ContextDispose(self->context); // and so its modules
    *self = (ir_file){0};
}

ir ir_first(ir function) {
    ir block = llvm.GetFirstBasicBlock(function);
    return block ? llvm.GetFirstInstruction(block) : NULL;
}

ir ir_next(ir instruction) {
    ir next = llvm.GetNextInstruction(instruction);
    if (next)
        return next;
    ir block = llvm.GetNextBasicBlock(llvm.GetInstructionParent(instruction));
    return block ? llvm.GetFirstInstruction(block) : NULL;
}

int ir_opcode(ir value) {
    return llvm.IsAConstantExpr(value) ? llvm.GetConstOpcode(value)
                                       : llvm.GetInstructionOpcode(value);
}

const char *ir_name(ir value) {
    size_t length;
    const char *name = llvm.GetValueName2(value, &length);
    return length ? name : "";
}

ir ir_callee(ir instruction) {
    return ir_opcode(instruction) == IR_CALL ? llvm.IsAFunction(llvm.GetCalledValue(instruction))
                                             : NULL;
}

bool ir_calls(ir value, const char *start) {
    ir callee = ir_callee(value);
    return callee && !strncmp(ir_name(callee), start, strlen(start));
}

unsigned ir_attribute(const char *name) {
    return llvm.GetEnumAttributeKindForName(name, strlen(name));
}

unsigned ir_space(ir pointer) {
    return llvm.GetPointerAddressSpace(llvm.TypeOf(pointer));
}

static const char *file_of(ir scope, unsigned *length) {
    ir file = scope ? llvm.DIScopeGetFile(scope) : NULL;
    return file ? llvm.DIFileGetFilename(file, length) : NULL;
}

bool ir_is_users(ir scope) {
    unsigned length;
    const char *file = file_of(scope, &length);
    return file && !toolchain_owns(file, length);
}

bool ir_add_place(ir instruction, text *out) {
    for (ir at = llvm.InstructionGetDebugLoc(instruction); at; at = llvm.DILocationGetInlinedAt(at))
        if (llvm.DILocationGetLine(at) && ir_is_users(llvm.DILocationGetScope(at))) {
            unsigned length = 0;
            const char *file = file_of(llvm.DILocationGetScope(at), &length);
            text_add(out, "%.*s:%u", (int)length, file, llvm.DILocationGetLine(at));
            return true;
        }
    return false;
}
