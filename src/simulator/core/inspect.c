// What Apple's compiler refuses and only the compiled code shows.
#include <stdlib.h>
#include <string.h>

#include "simulator/core/bitcode.h"

typedef enum progress { UNSEEN, OPEN, DONE } progress;

typedef struct call_graph {
    ir *functions; // sorted by address
    progress *progress;
    size_t count;
    text *log;
} call_graph;

static bool refuse(ir instruction, const char *reason, text *log) {
    if (!ir_add_place(instruction, log))
        text_add(log, "program_source");
    text_add(log, ": error: %s\n", reason);
    return false;
}

static int compare_addresses(const void *first, const void *second) {
    uintptr_t a = (uintptr_t) * (const ir *)first, b = (uintptr_t) * (const ir *)second;
    return (a > b) - (a < b);
}

static progress *progress_of(const call_graph *graph, ir function) {
    ir *found = bsearch(&function, graph->functions, graph->count, sizeof(ir), compare_addresses);
    return &graph->progress[found - graph->functions];
}

static bool follow_calls(const call_graph *graph, ir function) {
    if (*progress_of(graph, function) == DONE)
        return true;
    *progress_of(graph, function) = OPEN;
    FOR_EACH_INSTRUCTION (instruction, function) {
        ir callee = ir_callee(instruction);
        if (!callee)
            continue;
        if (llvm.IsDeclaration(callee) && ir_calls(instruction, "_Z"))
            return refuse(instruction, "the function that is called has no definition", graph->log);
        if (*progress_of(graph, callee) == OPEN)
            return refuse(instruction, "recursion is not supported in Metal", graph->log);
        if (!follow_calls(graph, callee))
            return false;
    }
    *progress_of(graph, function) = DONE;
    return true;
}

static bool inspect_calls(ir module, text *log) {
    call_graph graph = {.log = log};
    FOR_EACH_FUNCTION (function, module)
        graph.count++;
    graph.functions = calloc(graph.count + 1, sizeof(ir));
    graph.progress = calloc(graph.count + 1, sizeof(progress));
    bool is_good = graph.functions && graph.progress;
    if (is_good) {
        ir *next = graph.functions;
        FOR_EACH_FUNCTION (function, module)
            *next++ = function;
        qsort(graph.functions, graph.count, sizeof(ir), compare_addresses);
    }
    FOR_EACH_FUNCTION (function, module)
        is_good = is_good && follow_calls(&graph, function);
    free(graph.functions);
    free(graph.progress);
    return is_good;
}

static bool has_lost_its_space(ir value) {
    if (ir_opcode(value) != IR_SPACE_CAST || ir_space(value) != IR_THREAD)
        return false;
    unsigned space = ir_space(llvm.GetOperand(value, 0));
    return space == IR_DEVICE || space == IR_CONSTANT || space == IR_THREADGROUP;
}

// A method's object, and what a constructor copies, lose their address space on the way in. So a
// reference is judged only when it goes to a function that is in no class or namespace.
static bool makes_thread_pointer(ir instruction) {
    int opcode = ir_opcode(instruction), count = llvm.GetNumOperands(instruction);
    if (opcode == IR_STORE || (opcode == IR_RETURN && count))
        return has_lost_its_space(llvm.GetOperand(instruction, 0));
    ir callee = ir_callee(instruction);
    if (!callee || !ir_is_users(llvm.GetSubprogram(callee)))
        return false;
    bool is_nested = ir_calls(instruction, "_ZN") || ir_calls(instruction, "_ZZ");
    for (unsigned i = 0; i + 1 < (unsigned)count; i++)
        if (has_lost_its_space(llvm.GetOperand(instruction, i)) &&
            !llvm.GetCallSiteEnumAttribute(instruction, i + 1, ir_attribute("byval")) &&
            !(is_nested &&
              llvm.GetCallSiteEnumAttribute(instruction, i + 1, ir_attribute("dereferenceable"))))
            return true;
    return false;
}

bool bitcode_inspect(ir module, text *log) {
    FOR_EACH_FUNCTION (function, module) {
        if (!ir_is_users(llvm.GetSubprogram(function)))
            continue;
        FOR_EACH_INSTRUCTION (instruction, function)
            if (makes_thread_pointer(instruction))
                return refuse(instruction,
                              "a pointer or reference to device, constant or threadgroup memory "
                              "cannot become one to thread memory",
                              log);
    }
    return inspect_calls(module, log);
}
