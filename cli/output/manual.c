// The man page, which the build has the command write from the same tables as its help.
#include <stdio.h>

#include "base/sizes.h"
#include "cli.h"

static const struct {
    const char *name, *meaning;
} variables[] = {
    {"ASSAY_API_KEY", "the key that the clients of assay serve must send"},
    {"ASSAY_CACHE", "the folder for compiled kernels, in place of ~/.cache/assay; empty for none"},
    {"ASSAY_TUNING", "the folder for tuning records, in place of ~/.local/share/assay/tuning; "
                     "empty for none"},
    {"ASSAY_NVCC", "the path of nvcc, which compiles CUDA kernel files; empty for NVRTC"},
    {"ASSAY_NVRTC", "the path of libnvrtc, which compiles the CUDA kernels"},
    {"ASSAY_METAL_SIMULATOR",
     "the path of libassay_metal_simulator.so, which runs the Metal kernels off a Mac"},
    {"ASSAY_METAL_MAC", "for tests: a Mac for that simulator to play"},
    {"ASSAY_WGPU", "the path of libwgpu_native, which runs the WebGPU kernels"},
};

// As it is, and not as roff would read it: hyphens and quotes can then be pasted into a shell.
static void print_text(const char *string) {
    for (const char *c = string; *c; c++) {
        if (*c == '.' && (c == string || c[-1] == '\n'))
            printf("\\&");
        switch (*c) {
        case '-': printf("\\-"); break;
        case '\\': printf("\\e"); break;
        case '\'': printf("\\(aq"); break;
        case '`': printf("\\(ga"); break;
        case '~': printf("\\(ti"); break;
        default: putchar(*c);
        }
    }
}

static void print_line(const char *before, const char *string) {
    printf("%s", before);
    print_text(string);
    printf("\n");
}

static void print_item(const char *name, const char *placeholder, const char *meaning) {
    printf(".TP\n\\fB");
    print_text(name);
    printf("\\fR%s\\fI", *placeholder ? " " : "");
    print_text(placeholder);
    print_line("\\fR\n", meaning);
}

static void print_lines(const char *lines) {
    printf(".nf\n");
    print_text(lines);
    printf(".fi\n");
}

static void print_command(const command *command) {
    printf(".SS assay %s ", command->name);
    print_line("", command->usage);
    print_line("", command->summary);
    for (const option *next = known_options; next->name; next++)
        if (next->commands & command->bit && next->commands != FOR_ALL)
            print_item(next->name, next->placeholder, next->summary);
    text settings = {0};
    options_describe_settings(command, &settings);
    if (*text_string(&settings))
        print_lines(text_string(&settings));
    text_free(&settings);
}

void manual_print(void) {
    printf(".TH ASSAY 1 \"\" \"Assay %s\"\n.nh\n.ad l\n", assay_version());
    printf(".SH NAME\nassay \\- check and time transformer kernels, and run models on them\n"
           ".SH SYNOPSIS\n.B assay\n.I COMMAND\n.RI [ ARGUMENTS ]\n.br\n"
           ".B assay\n.RI [ COMMAND ]\n.B \\-\\-help\n.br\n.B assay \\-\\-version\n"
           ".SH DESCRIPTION\n"
           "Assay runs its own kernels, or yours, on CUDA, Metal, WebGPU or the CPU.\n"
           "It reports no time for a result that it has not checked against a float64 reference,\n"
           "and every time stands beside the measured limit of the device.\n"
           ".PP\nA GPU needs NVRTC or wgpu\\-native.\n"
           ".B assay\\-setup\ninstalls them for the user who runs it.\n"
           ".SH COMMANDS\n");
    for (const command *next = known_commands; next->name; next++)
        print_command(next);
    printf(".SH EXIT STATUS\n");
    print_text(exit_statuses_help);
    printf(".SH ENVIRONMENT\n");
    for (int i = 0; i < COUNT_OF(variables); i++)
        print_item(variables[i].name, "", variables[i].meaning);
    printf(".SH EXAMPLES\n");
    print_lines(examples_help);
    printf(".SH SEE ALSO\nThe whole manual and example kernels are in\n.I share/doc/assay\n"
           "under the prefix of the installation, such as\n.IR /usr .\n");
}
