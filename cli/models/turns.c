#include "turns.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/c_locale.h"
#include "base/sizes.h"
#include "editor.h"
#include "model/text/unicode.h"
#include "models.h"

#define QUOTES "\"\"\""

static const char help[] = "  /clear       forget the conversation\n"
                           "  /set think   have the model think first; /set nothink has it not\n"
                           "  /bye         leave, as Ctrl-D does\n"
                           "  " QUOTES "          begin and end a turn of several lines\n"
                           "  Alt-Enter    begin a new line in this turn\n"
                           "  Ctrl-C       stop an answer, or drop what is typed\n";

turn_reader turns_open(void) {
    turn_reader self = {.is_terminal = isatty(STDIN_FILENO)};
    assay_error error;
    if (self.is_terminal && isatty(STDERR_FILENO)) {
        self.has_editor = editor_open(&error) == ASSAY_OK;
        if (!self.has_editor)
            fprintf(stderr, "assay: lines cannot be edited without libedit: %s\n", error.message);
    }
    if (self.is_terminal)
        fprintf(stderr, "Type a message; /help lists the commands, and /bye leaves.\n");
    return self;
}

void turns_close(turn_reader *self) {
    editor_close();
    self->has_editor = false;
}

static assay_status read_line(const turn_reader *self, const char *prompt, text *line,
                              line_event *event, assay_error *error) {
    line->length = 0;
    if (self->has_editor) {
        *event = editor_read(prompt, line);
    } else {
        if (self->is_terminal)
            fputs(prompt, stderr);
        ssize_t length = getline(&line->data, &line->capacity, stdin);
        if (length < 0 && !feof(stdin))
            return FAIL(error, ASSAY_ERROR_FILE, "cannot read standard input: %s", strerror(errno));
        line->length = length < 0 ? 0 : (size_t)length;
        *event = length < 0 ? LINE_ENDED : LINE_ENTERED;
    }
    if (line->failed)
        return FAIL_NO_MEMORY(error);
    return *event == LINE_ENTERED ? run_tidy_text("standard input", line, error) : ASSAY_OK;
}

static bool is_quoted_whole(span lines) {
    size_t quotes = strlen(QUOTES);
    return lines.length >= 2 * quotes &&
           span_equals(span_from(lines, lines.length - quotes), span_of(QUOTES));
}

// Quotes are open from the start of a turn until they come again.
static bool has_open_quotes(span lines) {
    return span_starts_with(lines, span_of(QUOTES)) &&
           !span_contains(span_from(lines, strlen(QUOTES)), QUOTES);
}

static assay_status read_lines(const turn_reader *self, text *turn, line_event *event,
                               assay_error *error) {
    assay_status status = read_line(self, "> ", turn, event, error);
    text more = {0};
    while (status == ASSAY_OK && *event == LINE_ENTERED && has_open_quotes(span_of_text(turn))) {
        status = read_line(self, ". ", &more, event, error);
        if (status == ASSAY_OK && *event == LINE_ENTERED)
            text_add(turn, "\n%s", text_string(&more));
        if (status == ASSAY_OK && *event == LINE_ENDED && !self->is_terminal)
            status = REFUSE(error, "standard input ends within a turn that " QUOTES " began");
    }
    text_free(&more);
    return status == ASSAY_OK && turn->failed ? FAIL_NO_MEMORY(error) : status;
}

static void unquote(text *turn) {
    span inner = span_of_text(turn);
    if (!span_starts_with(inner, span_of(QUOTES)) || !is_quoted_whole(inner))
        return;
    inner = span_between(inner, strlen(QUOTES), inner.length - strlen(QUOTES));
    inner = span_from(inner, inner.length > 0 && *inner.data == '\n');
    inner.length -= inner.length > 0 && inner.data[inner.length - 1] == '\n';
    memmove(turn->data, inner.data, inner.length);
    turn->data[turn->length = inner.length] = '\0';
}

// /help, or a slip such as /claer; but not a path such as /etc/hosts, nor a question about one.
static bool looks_like_command(span line) {
    for (size_t i = 1; i < line.length; i++)
        if (line.data[i] != '?' && (c_tolower(line.data[i]) < 'a' || c_tolower(line.data[i]) > 'z'))
            return false;
    return line.length > 1 && *line.data == '/';
}

static turn_kind kind_of(span line) {
    static const struct {
        const char *spelling;
        turn_kind kind;
    } commands[] = {
        {"/clear", TURN_CLEAR}, {"/set think", TURN_THINK}, {"/set nothink", TURN_NO_THINK},
        {"/bye", TURN_BYE},     {"/exit", TURN_BYE},        {"/quit", TURN_BYE}};
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (span_equals(line, span_of(commands[i].spelling)))
            return commands[i].kind;
    return TURN_TEXT;
}

assay_status turns_read(turn_reader *self, turn_kind *kind, text *turn, assay_error *error) {
    while (true) {
        line_event event;
        TRY(read_lines(self, turn, &event, error));
        span line = utf8_trim_end(span_of_text(turn), unicode_is_space);
        *kind = event == LINE_ENDED ? TURN_BYE : kind_of(line);
        if (event == LINE_CANCELLED) {
            fprintf(stderr, "/bye or Ctrl-D leaves.\n");
            continue;
        }
        if (self->has_editor && event == LINE_ENTERED && turn->length > 0)
            editor_remember(turn->data);
        if (*kind != TURN_TEXT)
            return ASSAY_OK;
        if (self->is_terminal && looks_like_command(line)) {
            fputs(help, stderr);
            continue;
        }
        unquote(turn);
        if (turn->length > 0)
            return ASSAY_OK;
    }
}
