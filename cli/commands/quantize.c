// assay quantize
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/sizes.h"
#include "cli.h"
#include "hub/hub.h"
#include "model/export/export.h"

// A signal is put off until the unfinished file, which may be gigabytes, has been removed.
static volatile sig_atomic_t received_signal;

static void put_off(int number) {
    received_signal = number;
}

static void put_off_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction old, once = {.sa_handler = put_off, .sa_flags = (int)SA_RESETHAND};
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN) // as by nohup
            sigaction(numbers[i], &once, NULL);
    }
}

static assay_status watch(const export_progress *progress, void *user, assay_error *error) {
    export_progress *latest = user;
    int percent = (int)(100 * progress->written_bytes / progress->file_bytes);
    if (isatty(STDERR_FILENO) && percent != 100 * latest->written_bytes / progress->file_bytes)
        fprintf(stderr, "%3d%%\r", percent);
    *latest = *progress;
    return received_signal ? FAIL(error, ASSAY_ERROR_FILE, "it was interrupted") : ASSAY_OK;
}

// On standard error, since the file itself may be going to standard output.
static void print_summary(const char *out, const export_progress *done) {
    char matrices[256] = "";
    for (int type = 0; type < MOST_TYPES; type++)
        if (done->matrices[type])
            string_append(matrices, sizeof matrices, "%s%d %s", *matrices ? ", " : "",
                          done->matrices[type], assay_type_name((assay_type)type));
    fprintf(stderr, "Wrote %s: %s; matrices: %s\n", out,
            bytes_in_words((double)done->file_bytes).string, matrices);
    if (done->rounded_twice)
        fprintf(
            stderr,
            "%d matrices were quantized already. The original model would give a better file.\n",
            done->rounded_twice);
    if (done->lacks_tokenizer)
        fprintf(stderr, "The folder has no tokenizer, so the file has none.\n");
}

assay_status command_quantize(const options *options, bool *any_failed, assay_error *error) {
    (void)any_failed;
    if (options->subjects.count != 3)
        return REFUSE(error, "quantize takes a model, a file to write and a type, as in: "
                             "assay quantize SmolLM2-135M-Instruct smol.gguf q4_0");
    const char *out = options->subjects.words[1];
    assay_type type;
    TRY(layout_find_type(options->subjects.words[2], &type, error));
    char in[PATH_MAX];
    TRY(hub_locate(options->subjects.words[0], in, error));
    put_off_signals();
    export_progress progress = {0};
    assay_status status = export_model(in, out, type, watch, &progress, error);
    if (received_signal)
        raise(received_signal);
    if (status == ASSAY_OK)
        print_summary(out, &progress);
    return status;
}
