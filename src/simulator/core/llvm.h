// The part of LLVM's C API that the simulator uses. Its library comes with clang, and is loaded at
// run time, so the build needs none of its headers.
#pragma once

#include "base/text.h"

typedef struct llvm_object *ir; // a context, module, value, type, block, or any other

// clang-format off
#define LLVM_FUNCTIONS(F) \
    F(ir, ContextCreate, (void)) \
    F(void, ContextDispose, (ir)) \
    F(void, DisposeMessage, (char *)) \
    F(int, CreateMemoryBufferWithContentsOfFile, (const char *, ir *, char **)) \
    F(int, ParseIRInContext, (ir, ir, ir *, char **)) \
    F(int, LinkModules2, (ir, ir)) \
    F(int, StripModuleDebugInfo, (ir)) \
    F(const char *, GetTarget, (ir)) \
    F(ir, GetModuleDataLayout, (ir)) \
    F(int, GetTargetFromTriple, (const char *, ir *, char **)) \
    F(ir, CreateTargetMachine, (ir, const char *, const char *, const char *, int, int, int)) \
    F(void, DisposeTargetMachine, (ir)) \
    F(int, TargetMachineEmitToFile, (ir, ir, const char *, int, char **)) \
    F(ir, CreatePassBuilderOptions, (void)) \
    F(void, DisposePassBuilderOptions, (ir)) \
    F(ir, RunPasses, (ir, const char *, ir, ir)) \
    F(char *, GetErrorMessage, (ir)) \
    F(void, DisposeErrorMessage, (char *)) \
    F(ir, GetFirstFunction, (ir)) \
    F(ir, GetNextFunction, (ir)) \
    F(ir, GetNamedFunction, (ir, const char *)) \
    F(ir, AddFunction, (ir, const char *, ir)) \
    F(ir, GetFirstGlobal, (ir)) \
    F(ir, GetNextGlobal, (ir)) \
    F(ir, GetNamedGlobal, (ir, const char *)) \
    F(ir, AddGlobal, (ir, ir, const char *)) \
    F(void, DeleteGlobal, (ir)) \
    F(ir, GetInitializer, (ir)) \
    F(void, SetInitializer, (ir, ir)) \
    F(ir, GlobalGetValueType, (ir)) \
    F(int, IsDeclaration, (ir)) \
    F(void, SetLinkage, (ir, int)) \
    F(void, SetComdat, (ir, ir)) \
    F(const char *, GetValueName2, (ir, size_t *)) \
    F(void, SetValueName2, (ir, const char *, size_t)) \
    F(unsigned, GetEnumAttributeKindForName, (const char *, size_t)) \
    F(ir, CreateEnumAttribute, (ir, unsigned, uint64_t)) \
    F(void, AddAttributeAtIndex, (ir, unsigned, ir)) \
    F(void, RemoveEnumAttributeAtIndex, (ir, unsigned, unsigned)) \
    F(void, RemoveCallSiteEnumAttribute, (ir, unsigned, unsigned)) \
    F(ir, GetCallSiteEnumAttribute, (ir, unsigned, unsigned)) \
    F(uint64_t, GetEnumAttributeValue, (ir)) \
    F(ir, GetFirstBasicBlock, (ir)) \
    F(ir, GetNextBasicBlock, (ir)) \
    F(unsigned, CountBasicBlocks, (ir)) \
    F(ir, AppendBasicBlockInContext, (ir, ir, const char *)) \
    F(ir, GetBasicBlockTerminator, (ir)) \
    F(unsigned, GetNumSuccessors, (ir)) \
    F(ir, GetSuccessor, (ir, unsigned)) \
    F(ir, GetFirstInstruction, (ir)) \
    F(ir, GetNextInstruction, (ir)) \
    F(ir, GetPreviousInstruction, (ir)) \
    F(ir, GetInstructionParent, (ir)) \
    F(int, GetInstructionOpcode, (ir)) \
    F(int, GetConstOpcode, (ir)) \
    F(int, GetNumOperands, (ir)) \
    F(ir, GetOperand, (ir, unsigned)) \
    F(void, SetOperand, (ir, unsigned, ir)) \
    F(ir, GetCalledValue, (ir)) \
    F(ir, GetAllocatedType, (ir)) \
    F(unsigned, GetAlignment, (ir)) \
    F(int, GetOrdering, (ir)) \
    F(ir, IsAFunction, (ir)) \
    F(ir, IsAGlobalVariable, (ir)) \
    F(ir, IsAConstantExpr, (ir)) \
    F(ir, IsAConstantInt, (ir)) \
    F(ir, TypeOf, (ir)) \
    F(unsigned, GetIntTypeWidth, (ir)) \
    F(unsigned, GetPointerAddressSpace, (ir)) \
    F(unsigned long long, StoreSizeOfType, (ir, ir)) \
    F(unsigned long long, ABISizeOfType, (ir, ir)) \
    F(ir, VoidTypeInContext, (ir)) \
    F(ir, IntTypeInContext, (ir, unsigned)) \
    F(ir, FunctionType, (ir, ir *, unsigned, int)) \
    F(ir, ConstInt, (ir, unsigned long long, int)) \
    F(long long, ConstIntGetSExtValue, (ir)) \
    F(ir, ConstStringInContext, (ir, const char *, unsigned, int)) \
    F(ir, GetAggregateElement, (ir, unsigned)) \
    F(ir, CreateBuilderInContext, (ir)) \
    F(void, DisposeBuilder, (ir)) \
    F(void, PositionBuilderBefore, (ir, ir)) \
    F(void, PositionBuilderAtEnd, (ir, ir)) \
    F(ir, BuildCall2, (ir, ir, ir, ir *, unsigned, const char *)) \
    F(ir, BuildRetVoid, (ir)) \
    F(ir, BuildPtrToInt, (ir, ir, ir, const char *)) \
    F(ir, BuildAnd, (ir, ir, ir, const char *)) \
    F(ir, BuildOr, (ir, ir, ir, const char *)) \
    F(ir, BuildICmp, (ir, int, ir, ir, const char *)) \
    F(ir, BuildSelect, (ir, ir, ir, ir, const char *)) \
    F(ir, GetSubprogram, (ir)) \
    F(ir, InstructionGetDebugLoc, (ir)) \
    F(unsigned, DILocationGetLine, (ir)) \
    F(ir, DILocationGetScope, (ir)) \
    F(ir, DILocationGetInlinedAt, (ir)) \
    F(ir, DIScopeGetFile, (ir)) \
    F(const char *, DIFileGetFilename, (ir, unsigned *))
// clang-format on

typedef struct llvm_functions {
#define LLVM_MEMBER(result, name, parameters) result(*name) parameters; // NOLINT: no expressions
    LLVM_FUNCTIONS(LLVM_MEMBER)
    void (*initialize[4])(void);
} llvm_functions;

extern llvm_functions llvm;

// Of LLVMOpcode.
enum {
    IR_RETURN = 1,
    IR_UNREACHABLE = 7,
    IR_UNSIGNED_DIVIDE = 14,
    IR_SIGNED_DIVIDE = 15,
    IR_UNSIGNED_REMAINDER = 17,
    IR_SIGNED_REMAINDER = 18,
    IR_SHIFT_LEFT = 20,
    IR_SHIFT_RIGHT = 21,
    IR_SHIFT_RIGHT_SIGNED = 22,
    IR_ALLOCA = 26,
    IR_LOAD = 27,
    IR_STORE = 28,
    IR_ELEMENT_POINTER = 29,
    IR_PHI = 44,
    IR_CALL = 45,
    IR_SELECT = 46,
    IR_COMPARE_EXCHANGE = 56,
    IR_ATOMIC_UPDATE = 57,
    IR_SPACE_CAST = 60,
};

// As clang numbers the address spaces of msl/prelude.hpp.
enum { IR_THREAD = 0, IR_THREADGROUP = 3, IR_DEVICE = 5, IR_CONSTANT = 6 };

#define FOR_EACH_FUNCTION(function, module)                                                        \
    for (ir function = llvm.GetFirstFunction(module); function;                                    \
         (function) = llvm.GetNextFunction(function))
#define FOR_EACH_INSTRUCTION(instruction, function)                                                \
    for (ir instruction = ir_first(function); instruction; (instruction) = ir_next(instruction))

typedef struct ir_file {
    ir context, module;
} ir_file;

// Loads LLVM if it must. Close the file even if it fails.
bool ir_open(const char *bitcode, ir_file *self, text *log);
void ir_close(ir_file *self);
ir ir_read(ir context, const char *bitcode, text *log); // another module

ir ir_first(ir function);
ir ir_next(ir instruction);
int ir_opcode(ir value); // of an instruction or a constant expression; otherwise 0
const char *ir_name(ir value);
ir ir_callee(ir instruction);               // NULL unless it calls a function by name
bool ir_calls(ir value, const char *start); // a function whose name starts so
unsigned ir_attribute(const char *name);
unsigned ir_space(ir pointer);

// Whether debug information puts a scope in the user's source.
bool ir_is_users(ir scope);

// Adds "FILE:LINE", the innermost line of the user's that the instruction came from.
bool ir_add_place(ir instruction, text *out);
