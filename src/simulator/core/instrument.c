// Adds the simulator's checks to a kernel, as calls to msl/hooks.cpp.
#include <stdlib.h>
#include <string.h>

#include "simulator/core/bitcode.h"

enum { IR_EQUAL = 32, MOST_SITES = 65535, WIDEST_CELL_SHIFT = 4 };

static ir number(const instrumenter *self, unsigned bits, int64_t value) {
    return llvm.ConstInt(llvm.IntTypeInContext(self->context, bits), (uint64_t)value, true);
}

static ir address_of(const instrumenter *self, ir pointer) {
    return llvm.BuildPtrToInt(self->builder, pointer, llvm.IntTypeInContext(self->context, 64), "");
}

static void call_hook(const instrumenter *self, const char *name, ir *arguments, unsigned count) {
    ir types[8];
    for (unsigned i = 0; i < count; i++)
        types[i] = llvm.TypeOf(arguments[i]);
    ir type = llvm.FunctionType(llvm.VoidTypeInContext(self->context), types, count, false);
    ir hook = llvm.GetNamedFunction(self->module, name);
    llvm.BuildCall2(self->builder, type, hook ? hook : llvm.AddFunction(self->module, name, type),
                    arguments, count, "");
}

// An instruction that the optimizer made has no line, and takes that of a neighbour.
static ir new_site(instrumenter *self, ir instruction) {
    ir near = instruction;
    for (int tries = 0; near && !ir_add_place(near, &self->sites); tries++)
        near = tries < 32 ? ir_next(near) : NULL;
    text_add(&self->sites, "\n");
    return number(self, 32, self->site_count++);
}

static void call_at_site(instrumenter *self, const char *name, ir instruction, ir site) {
    llvm.PositionBuilderBefore(self->builder, instruction);
    call_hook(self, name, &site, 1);
}

// MSL takes a shift's count modulo the width, and a division by zero gives some value and no trap.
void instrument_arithmetic(instrumenter *self, ir function) {
    FOR_EACH_INSTRUCTION (instruction, function) {
        int opcode = ir_opcode(instruction);
        bool shifts = opcode >= IR_SHIFT_LEFT && opcode <= IR_SHIFT_RIGHT_SIGNED;
        bool is_signed = opcode == IR_SIGNED_DIVIDE || opcode == IR_SIGNED_REMAINDER;
        if (!shifts && !is_signed && opcode != IR_UNSIGNED_DIVIDE &&
            opcode != IR_UNSIGNED_REMAINDER)
            continue;
        ir builder = self->builder;
        ir left = llvm.GetOperand(instruction, 0), right = llvm.GetOperand(instruction, 1);
        unsigned bits = llvm.GetIntTypeWidth(llvm.TypeOf(right));
        if (bits != 32 && bits != 64)
            continue; // a bit field's, or the standard library's
        llvm.PositionBuilderBefore(builder, instruction);
        if (shifts) {
            right = llvm.BuildAnd(builder, right, number(self, bits, bits - 1), "");
        } else {
            ir traps = llvm.BuildICmp(builder, IR_EQUAL, right, number(self, bits, 0), "");
            if (is_signed) {
                ir least = number(self, bits, bits == 32 ? INT32_MIN : INT64_MIN);
                ir is_least = llvm.BuildICmp(builder, IR_EQUAL, left, least, "");
                ir negates = llvm.BuildICmp(builder, IR_EQUAL, right, number(self, bits, -1), "");
                traps =
                    llvm.BuildOr(builder, traps, llvm.BuildAnd(builder, is_least, negates, ""), "");
            }
            right = llvm.BuildSelect(builder, traps, number(self, bits, 1), right, "");
        }
        llvm.SetOperand(instruction, 1, right);
    }
}

// A function's blocks, in their order.
typedef struct block {
    ir own;
    int exchanges_before; // in the blocks before it
    int last_latch;       // the last block that jumps back to it; 0 if none does
} block;

static block *list_blocks(ir function, int *count) {
    *count = (int)llvm.CountBasicBlocks(function);
    block *blocks = calloc((size_t)*count + 1, sizeof *blocks);
    ir next = llvm.GetFirstBasicBlock(function);
    for (int i = 0; blocks && i < *count; i++, next = llvm.GetNextBasicBlock(next))
        blocks[i].own = next;
    return blocks;
}

// The block, at or before `from`, to which that one jumps back; 0 if it does not.
static int loop_start(const block *blocks, int from) {
    ir jump = llvm.GetBasicBlockTerminator(blocks[from].own);
    for (unsigned i = 0; i < llvm.GetNumSuccessors(jump); i++) {
        ir target = llvm.GetSuccessor(jump, i);
        for (int to = from; to > 0 && target != blocks[from + 1].own; to--)
            if (blocks[to].own == target)
                return to;
    }
    return 0;
}

// Lanes that have diverged meet again because those at the earliest site go on first. So sites are
// numbered while the blocks are still in the order of the source. A loop in which lanes exchange
// values has a site at its end too, or one lane's next turn would come before another's last.
bool instrument_waits(instrumenter *self, ir entry) {
    int count;
    block *blocks = list_blocks(entry, &count);
    for (int i = 0; blocks && i < count; i++) {
        int exchanges = blocks[i].exchanges_before;
        for (ir at = llvm.GetFirstInstruction(blocks[i].own); at; at = llvm.GetNextInstruction(at))
            exchanges += ir_calls(at, "__msl_exchange");
        blocks[i + 1].exchanges_before = exchanges;
        blocks[loop_start(blocks, i)].last_latch = i;
    }
    for (int i = 0; blocks && i < count; i++) {
        for (ir at = llvm.GetFirstInstruction(blocks[i].own); at; at = llvm.GetNextInstruction(at))
            if (ir_calls(at, "__msl_barrier") || ir_calls(at, "__msl_exchange") ||
                ir_calls(at, "__msl_multiply") || ir_calls(at, "__msl_fault"))
                llvm.SetOperand(at, 0, new_site(self, at));
        int start = loop_start(blocks, i);
        if (!start || blocks[start].last_latch != i ||
            blocks[i + 1].exchanges_before == blocks[start].exchanges_before)
            continue;
        ir site = new_site(self, llvm.GetBasicBlockTerminator(blocks[i].own));
        for (int latch = start; latch <= i; latch++)
            if (loop_start(blocks, latch) == start)
                call_at_site(self, "__msl_converge",
                             llvm.GetBasicBlockTerminator(blocks[latch].own), site);
    }
    free(blocks);
    return blocks;
}

typedef struct search {
    ir origin, seen[64];
    int seen_count;
} search;

// Finds the one value that a pointer is derived from; fails if there may be several.
static bool find_origin(ir pointer, search *state) {
    int opcode;
    while ((opcode = ir_opcode(pointer)) == IR_ELEMENT_POINTER || opcode == IR_SPACE_CAST)
        pointer = llvm.GetOperand(pointer, 0);
    if (opcode != IR_PHI && opcode != IR_SELECT) {
        if (!state->origin)
            state->origin = pointer;
        return state->origin == pointer;
    }
    for (int i = 0; i < state->seen_count; i++)
        if (state->seen[i] == pointer)
            return true;
    if (state->seen_count == sizeof state->seen / sizeof(ir))
        return false;
    state->seen[state->seen_count++] = pointer;
    for (int i = opcode == IR_SELECT; i < llvm.GetNumOperands(pointer); i++)
        if (!find_origin(llvm.GetOperand(pointer, (unsigned)i), state))
            return false;
    return true;
}

static int64_t constant_operand(ir instruction, unsigned index, int64_t otherwise) {
    ir operand = llvm.GetOperand(instruction, index);
    return llvm.IsAConstantInt(operand) ? llvm.ConstIntGetSExtValue(operand) : otherwise;
}

static int64_t bytes_of_variable(const instrumenter *self, ir origin) {
    ir layout = llvm.GetModuleDataLayout(self->module);
    if (ir_opcode(origin) == IR_ALLOCA)
        return (int64_t)llvm.ABISizeOfType(layout, llvm.GetAllocatedType(origin)) *
               constant_operand(origin, 0, MSL_MOST_STACK_BYTES + 1);
    if (llvm.IsAGlobalVariable(origin))
        return (int64_t)llvm.ABISizeOfType(layout, llvm.GlobalGetValueType(origin));
    return -1;
}

static void narrow_cells(instrumenter *self, int region, ir bytes, unsigned alignment) {
    uint64_t size = llvm.IsAConstantInt(bytes) ? (uint64_t)llvm.ConstIntGetSExtValue(bytes) : 1;
    int shift = __builtin_ctzll(size | alignment);
    for (int i = 0; i < MSL_REGIONS; i++)
        if ((i == region || region == MSL_UNKNOWN_REGION) && shift < self->facts.cell_shift[i])
            self->facts.cell_shift[i] = (uint8_t)shift;
}

static void check_access(instrumenter *self, ir instruction, ir pointer, ir bytes,
                         unsigned alignment, int how) {
    search state = {0};
    ir origin = find_origin(pointer, &state) ? state.origin : NULL;
    int64_t length = origin ? bytes_of_variable(self, origin) : -1;
    if (pointer == origin && llvm.IsAConstantInt(bytes) &&
        llvm.ConstIntGetSExtValue(bytes) <= length)
        return;
    llvm.PositionBuilderBefore(self->builder, instruction);
    ir site = new_site(self, instruction), address = address_of(self, pointer);
    if (length >= 0) {
        if ((how & MSL_WRITES) && llvm.IsAGlobalVariable(origin))
            length = 0;
        ir arguments[] = {site,
                          address,
                          bytes,
                          address_of(self, origin),
                          number(self, 64, length),
                          number(self, 32, alignment)};
        call_hook(self, "__msl_variable_access", arguments, 6);
        return;
    }

    bool is_buffer = origin && ir_calls(origin, "__msl_buffer");
    int region = MSL_UNKNOWN_REGION;
    if (is_buffer || (origin && ir_calls(origin, "__msl_array")))
        region = (int)constant_operand(origin, 0, MSL_UNKNOWN_REGION);
    if (!is_buffer && ir_space(pointer) != IR_DEVICE && ir_space(pointer) != IR_CONSTANT)
        narrow_cells(self, region, bytes, alignment);
    ir arguments[] = {site,
                      address,
                      bytes,
                      number(self, 32, alignment),
                      number(self, 32, region),
                      number(self, 32, how)};
    call_hook(self, is_buffer ? "__msl_device_access" : "__msl_access", arguments, 6);
}

static void check_value(instrumenter *self, ir instruction, unsigned pointer, ir value, int how) {
    uint64_t bytes =
        llvm.StoreSizeOfType(llvm.GetModuleDataLayout(self->module), llvm.TypeOf(value));
    check_access(self, instruction, llvm.GetOperand(instruction, pointer),
                 number(self, 64, (int64_t)bytes), llvm.GetAlignment(instruction), how);
}

static void check_copy(instrumenter *self, ir call, unsigned pointer, int how) {
    ir aligned = llvm.GetCallSiteEnumAttribute(call, pointer + 1, ir_attribute("align"));
    check_access(self, call, llvm.GetOperand(call, pointer), llvm.GetOperand(call, 2),
                 aligned ? (unsigned)llvm.GetEnumAttributeValue(aligned) : 1, how);
}

static void read_call(instrumenter *self, ir call) {
    ir callee = ir_callee(call);
    if (!callee || !llvm.IsDeclaration(callee)) {
        ir_add_place(call, self->log);
        text_add(self->log, ": error: the simulator cannot call through a function pointer\n");
    } else if (ir_calls(call, "__msl_excess_elements")) {
        ir_add_place(call, self->log);
        text_add(self->log, ": error: excess elements in vector initializer\n");
    } else if (ir_calls(call, "llvm.memcpy") || ir_calls(call, "llvm.memmove")) {
        check_copy(self, call, 1, MSL_READS);
        check_copy(self, call, 0, MSL_WRITES);
    } else if (ir_calls(call, "llvm.memset")) {
        check_copy(self, call, 0, MSL_WRITES);
    } else if (ir_calls(call, "llvm.trap")) {
        call_at_site(self, "__msl_dead_end", call, new_site(self, call));
    } else if (ir_calls(call, "__msl_array")) {
        self->facts.array_bytes[constant_operand(call, 0, 0)] =
            (uint64_t)constant_operand(call, 1, 0);
    } else if (ir_calls(call, "__msl_most_threads")) {
        int64_t limit = constant_operand(call, 0, MSL_MOST_THREADS);
        if (limit < self->facts.most_threads)
            self->facts.most_threads = (int)limit;
    }
}

static void check_instruction(instrumenter *self, ir at) {
    switch (ir_opcode(at)) {
    case IR_LOAD:
        check_value(self, at, 0, at, llvm.GetOrdering(at) ? MSL_IS_ATOMIC : MSL_READS);
        break;
    case IR_STORE:
        check_value(self, at, 1, llvm.GetOperand(at, 0),
                    MSL_WRITES | (llvm.GetOrdering(at) ? MSL_IS_ATOMIC : 0));
        break;
    case IR_COMPARE_EXCHANGE:
    case IR_ATOMIC_UPDATE:
        check_value(self, at, 0, llvm.GetOperand(at, 1), MSL_WRITES | MSL_IS_ATOMIC);
        break;
    case IR_CALL: read_call(self, at); break;
    case IR_UNREACHABLE: call_at_site(self, "__msl_dead_end", at, new_site(self, at)); break;
    default: break;
    }
}

bool instrument_accesses(instrumenter *self, ir entry) {
    memset(self->facts.cell_shift, WIDEST_CELL_SHIFT, sizeof self->facts.cell_shift);
    self->facts.most_threads = MSL_MOST_THREADS;
    int64_t stack_bytes = 0;
    FOR_EACH_INSTRUCTION (at, entry) {
        if (ir_opcode(at) == IR_ALLOCA)
            stack_bytes += bytes_of_variable(self, at);
        check_instruction(self, at);
    }
    if (stack_bytes > MSL_MOST_STACK_BYTES)
        text_add(self->log, "a thread's variables take %s, and the simulator allows %s\n",
                 bytes_in_words((double)stack_bytes).string,
                 bytes_in_words(MSL_MOST_STACK_BYTES).string);

    // Every cycle has a jump to a block that is not later.
    int count;
    block *blocks = list_blocks(entry, &count);
    for (int i = 0; blocks && i < count; i++)
        if (loop_start(blocks, i)) {
            ir jump = llvm.GetBasicBlockTerminator(blocks[i].own);
            call_at_site(self, "__msl_turn", jump, new_site(self, jump));
        }
    free(blocks);
    if (self->site_count > MOST_SITES)
        text_add(self->log, "the kernel is too long for the simulator\n");
    return blocks && !self->log->length && !self->sites.failed;
}
