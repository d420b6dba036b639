#include "prompt.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "models.h"

// Nothing tells a pipe from a slow command from one that a parent process has merely left open.
enum { PATIENCE_SECONDS = 5 };

// Not a terminal or /dev/null, nor what -f has read already.
static bool is_piped(const char *prompt_file) {
    struct stat input, named;
    if (fstat(STDIN_FILENO, &input) != 0 ||
        !(S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode) || S_ISREG(input.st_mode)))
        return false;
    if (!prompt_file)
        return true;
    return strcmp(prompt_file, "-") != 0 &&
           (stat(prompt_file, &named) != 0 || named.st_dev != input.st_dev ||
            named.st_ino != input.st_ino);
}

static bool input_has_text(void) {
    int bytes = 0;
    return ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

static void add_paragraph(prompt *self, const char *paragraph) {
    if (*paragraph)
        text_add(&self->text, "%s%s", self->text.length ? "\n\n" : "", paragraph);
}

static assay_status add_file(prompt *self, const char *path, assay_error *error) {
    text contents = {0};
    assay_status status = run_read_text(path, &contents, error);
    if (status == ASSAY_OK)
        add_paragraph(self, text_string(&contents));
    text_free(&contents);
    return status;
}

// It may be empty, unlike a file that was named.
static assay_status add_input(prompt *self, assay_error *error) {
    text *contents = &self->text;
    ssize_t length = getdelim(&contents->data, &contents->capacity, 0, stdin);
    if (length < 0) { // EBADF: it is not open for reading
        text_free(contents);
        return feof(stdin) || errno == EBADF
                   ? ASSAY_OK
                   : FAIL(error, ASSAY_ERROR_FILE, "cannot read standard input: %s",
                          strerror(errno));
    }
    contents->length = (size_t)length;
    return run_tidy_text("standard input", contents, error);
}

static assay_status add_piped_text(prompt *self, assay_error *error) {
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1000 * PATIENCE_SECONDS) != 0)
        return add_input(self, error);
    self->has_given_up = true;
    fprintf(stderr,
            "assay: nothing came on standard input in %d s, so it is left out; -f - waits for it, "
            "and </dev/null does not wait\n",
            PATIENCE_SECONDS);
    return ASSAY_OK;
}

assay_status prompt_gather(const options *options, prompt *self, assay_error *error) {
    if (!options->chat && is_piped(options->prompt_file)) // a chat's lines are its turns
        TRY(add_piped_text(self, error));
    if (options->prompt_file)
        TRY(add_file(self, options->prompt_file, error));
    if (options->prompt)
        add_paragraph(self, options->prompt);
    return self->text.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

assay_status prompt_check_nothing_missed(const prompt *self, assay_error *error) {
    if (self->has_given_up && input_has_text())
        return FAIL(error, ASSAY_ERROR_FILE,
                    "text came on standard input too late, and the model did not see it; with "
                    "-f - it is waited for");
    return ASSAY_OK;
}
