#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/spelling.h"
#include "output/guard.h"
#include "runtime/compile_helper.h"

const command known_commands[] = {
    {"devices", "", "what was found, and why a back end is missing", FOR_DEVICES, command_devices},
    {"list", "[OP ...]", "ops, with their axes, operands and variants", FOR_LIST, command_list},
    {"new", "OP FILE.wgsl|.metal|.cu|.py", "write a kernel file to start from", FOR_NEW,
     command_new},
    {"check", "[OP[/VARIANT]|FILE ...] [name=value ...]",
     "compare every variant with a float64 reference", FOR_CHECK, command_check},
    {"bench", "[OP[/VARIANT]|FILE ...] [name=value ...]",
     "check, then time beside the device's limit", FOR_BENCH, command_bench},
    {"tune", "[OP|FILE ...] [name=value ...]", "find the fastest variants, for the library to use",
     FOR_TUNE, command_tune},
    {"compare", "BEFORE.json AFTER.json", "faster, slower, the same or unclear, for each case",
     FOR_COMPARE, command_compare},
    {"report", "RESULTS.json ... -o FILE", "draw results as one HTML page", FOR_REPORT,
     command_report},
    {"run", "MODEL [-p TEXT] [name=value ...]",
     "chat with a language model, or have it answer a prompt", FOR_RUN, command_run},
    {"serve", "MODEL [--port N] [name=value ...]", "answer OpenAI's API over HTTP with a model",
     FOR_SERVE, command_serve},
    {"quantize", "MODEL OUT.gguf TYPE", "write a model as GGUF: q4_0, q8_0, q4_k, f16 and so on",
     FOR_QUANTIZE, command_quantize},
    {0},
};

const char examples_help[] = "  assay bench\n"
                             "  assay bench matmul m=1,8 n=16384 k=3072 w=q4_0 math=fast\n"
                             "  assay check layer_norm --device cpu\n"
                             "  assay new rms_norm mine.wgsl && assay bench mine.wgsl\n"
                             "  assay run HuggingFaceTB/SmolLM2-135M-Instruct\n"
                             "  assay run model.gguf -p 'Why is the sky blue?'\n"
                             "  assay serve HuggingFaceTB/SmolLM2-135M-Instruct --port 8000\n";

const char exit_statuses_help[] =
    "0 all passed; 1 a wrong result, a failed kernel or a regression;\n"
    "2 bad usage or input; 3 no such device.\n";

static void print_help(void) {
    printf("Assay checks and times transformer kernels.\n\nUsage: assay COMMAND [ARGUMENTS]\n\n");
    for (const command *next = known_commands; next->name; next++)
        printf("  %-9s %s\n", next->name, next->summary);
    printf("\nExamples:\n%s\n`assay COMMAND --help` lists a command's options.\nExit status: %s",
           examples_help, exit_statuses_help);
}

static assay_status run(int count, char **arguments, bool *any_failed, assay_error *error) {
    if (count == 0) {
        print_help();
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "no command was given");
    }
    const char *name = arguments[0];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_help();
        return ASSAY_OK;
    }
    if (strcmp(name, "--version") == 0) {
        printf("assay %s\n", assay_version());
        return ASSAY_OK;
    }
    if (strcmp(name, "__manual") == 0) {
        manual_print();
        return ASSAY_OK;
    }
    if (strcmp(name, "__complete") == 0) {
        complete_print(count - 1, arguments + 1);
        return ASSAY_OK;
    }
    if (strcmp(name, WORKER_ARGUMENT) == 0) // it writes only what its parent has allowed
        return worker_serve(NULL, error);
    if (strcmp(name, COMPILE_HELPER_ARGUMENT) == 0)
        return compile_helper_serve(count - 1, arguments + 1, error);
    char known[256] = "--help, --version";
    for (const command *next = known_commands; next->name; next++) {
        string_append_item(known, sizeof known, next->name);
        if (strcmp(name, next->name) != 0)
            continue;
        options options;
        TRY(options_parse(next, count - 1, arguments + 1, &options, error));
        options.command_line = arguments - 1;
        if (options.help) {
            options_print_help(next);
            return ASSAY_OK;
        }
        TRY(guard_command(next, &options, error));
        options_note_sweeps(next, &options);
        return next->run(&options, any_failed, error);
    }
    return REFUSE(error, "unknown command '%s'%s; see assay --help", name,
                  spelling_hint(name, known).string);
}

int main(int argc, char **argv) {
    // Mesa's Vulkan layer for choosing a display's GPU complains on machines that have no display.
    if (!getenv("XDG_RUNTIME_DIR"))
        setenv("NODEVICE_SELECT", "1", 0);
    assay_error error = {0};
    bool any_failed = false;
    assay_status status = run(argc - 1, argv + 1, &any_failed, &error);
    if (status == ASSAY_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = FAIL(&error, ASSAY_ERROR_FILE, "cannot write the output: %s", strerror(errno));
    if (status != ASSAY_OK)
        fprintf(stderr, "assay: %s\n", error.message);
    switch (status) {
    case ASSAY_OK: return any_failed ? EXIT_FAILED : EXIT_PASSED;
    case ASSAY_ERROR_COMPILE:
    case ASSAY_ERROR_DEVICE: return EXIT_FAILED;
    case ASSAY_ERROR_NO_DEVICE: return EXIT_NO_DEVICE;
    default: return EXIT_BAD_INPUT;
    }
}
