#include "turns.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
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

static size_t count_quotes(span line) {
    size_t count = 0;
    while (line.length > 0) {
        bool is_here = span_starts_with(line, span_of(QUOTES));
        count += is_here;
        line = span_from(line, is_here ? strlen(QUOTES) : 1);
    }
    return count;
}

static bool ends_with_quotes(span line) {
    return line.length >= strlen(QUOTES) &&
           span_equals(span_from(line, line.length - strlen(QUOTES)), span_of(QUOTES));
}

// The end of the line that closes the quotes with which `lines` begin; NULL while they are open.
// Quotes that are paired, or indented on a line of their own, belong to the text, as a docstring's
// do.
static const char *find_closing(span lines) {
    size_t count = 0;
    span rest = span_from(lines, strlen(QUOTES));
    for (bool is_first = true; rest.length > 0; is_first = false) {
        const char *end = memchr(rest.data, '\n', rest.length);
        size_t length = end ? (size_t)(end - rest.data) : rest.length;
        span line = utf8_trim_end(span_between(rest, 0, length), unicode_is_space);
        count += count_quotes(line);
        bool is_alone = span_equals(utf8_trim_start(line, unicode_is_space), span_of(QUOTES));
        bool closes = is_first   ? count % 2 == 1
                      : is_alone ? line.length == strlen(QUOTES)
                                 : count % 2 == 1 && ends_with_quotes(line);
        if (closes)
            return line.data + line.length;
        rest = span_from(rest, length + (end != NULL));
    }
    return NULL;
}

static bool has_open_quotes(span lines) {
    return span_starts_with(lines, span_of(QUOTES)) && !find_closing(lines);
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
    span inner = utf8_trim_end(span_of_text(turn), unicode_is_space);
    if (!span_starts_with(inner, span_of(QUOTES)) || !ends_with_quotes(inner) ||
        find_closing(inner) != inner.data + inner.length)
        return;
    inner = span_between(inner, strlen(QUOTES), inner.length - strlen(QUOTES));
    inner = span_from(inner, inner.length > 0 && *inner.data == '\n');
    inner.length -= inner.length > 0 && inner.data[inner.length - 1] == '\n';
    memmove(turn->data, inner.data, inner.length);
    turn->data[turn->length = inner.length] = '\0';
}

// A slip such as /claer; but not a path such as /etc/hosts, nor a question about one.
static bool looks_like_command(span line) {
    for (size_t i = 1; i < line.length; i++)
        if (line.data[i] != '?' && (c_tolower(line.data[i]) < 'a' || c_tolower(line.data[i]) > 'z'))
            return false;
    return line.length > 1 && *line.data == '/';
}

// One line that begins with a command of ours or of Ollama's, such as /show info.
static bool begins_with_command(span line) {
    static const char *const names[] = {"/set",  "/show", "/load", "/save", "/list", "/clear",
                                        "/help", "/?",    "/bye",  "/exit", "/quit"};
    size_t length = 0;
    while (length < line.length && !c_isspace(line.data[length]))
        length++;
    for (int i = 0; i < COUNT_OF(names); i++)
        if (length == strlen(names[i]) && strncasecmp(line.data, names[i], length) == 0)
            return !span_contains(line, "\n");
    return false;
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
        if (span_equals(line, span_of("/help")) || span_equals(line, span_of("/?"))) {
            fputs(help, stderr);
            continue;
        }
        if (begins_with_command(line) || (self->is_terminal && looks_like_command(line))) {
            fprintf(stderr, "assay: '%.*s' is no command here, and was not sent. There are:\n%s",
                    SPAN_SHOWN(line), help);
            *kind = TURN_UNKNOWN_COMMAND;
            return ASSAY_OK;
        }
        unquote(turn);
        if (turn->length > 0)
            return ASSAY_OK;
    }
}
