#include "model/text/reply/reader.h"

#include "base/sizes.h"

typedef struct bracket {
    const char *opening, *closing;
    bool is_call;
    bool comes_first; // anywhere else it is text
    bool is_bare;     // the opening is part of the call, and does not prove that it is one
    const char *quote;
} bracket;

// Every opening and closing begins with '<'.
static const bracket brackets[] = {
    {"<think>", "</think>", .comes_first = true},
    {"<|channel>thought", "<channel|>"},
    {"<tool_call>", "</tool_call>", .is_call = true},
    {"<function=", "</tool_call>", .is_call = true, .is_bare = true}, // Qwen3-Coder often slips so
    {"<|tool_call>", "<tool_call|>", .is_call = true, .quote = "<|\"|>"},
    {"<start_function_call>", "<end_function_call>", .is_call = true, .quote = "<escape>"},
};

static const bracket bare_object = {"{", .is_call = true, .is_bare = true};

bool reader_knows_bracket(span spelling) {
    for (const bracket *next = brackets; next < brackets + COUNT_OF(brackets); next++)
        if (span_starts_with(span_of(next->opening), spelling) ||
            span_equals(spelling, span_of(next->closing)) ||
            (next->quote && span_equals(spelling, span_of(next->quote))))
            return true;
    return false;
}

void reader_follow(reply_reader *self, span prompt) {
    for (const bracket *next = brackets; next < brackets + COUNT_OF(brackets); next++) {
        if (!next->is_call && span_ends_with(without_blanks(prompt), next->opening)) {
            self->thought = next;
            self->follows_bracket = true;
        }
    }
}

// ---- Reasoning and answer ----

// After a bracket, only the indentation of the first line is text.
static span indentation_of(span gap) {
    size_t start = gap.length;
    while (start > 0 && gap.data[start - 1] != '\n')
        start--;
    return span_from(gap, start > 0 ? start : gap.length);
}

static void write_prose(reply_reader *self, span bytes) {
    assay_part_kind kind = self->thought ? ASSAY_PART_REASONING : ASSAY_PART_ANSWER;
    bool *has_begun = self->thought ? &self->has_reasoning : &self->has_answer;
    span gap = span_of_text(&self->gap);
    parts_add(self->out, kind, self->follows_bracket && !*has_begun ? indentation_of(gap) : gap);
    parts_add(self->out, kind, bytes);
    self->gap.length = 0;
    *has_begun = true;
    self->follows_bracket = self->follows_call = false;
}

static void pass_bracket(reply_reader *self) {
    self->held.length = self->gap.length = 0;
    self->follows_bracket = true;
}

static void add_to_call(reply_reader *self, char byte);

static void open_call(reply_reader *self, const bracket *opening) {
    self->held.length = self->call.held.length = self->unnamed.length = 0;
    self->opening = opening;
    self->format = opening->quote ? &gemma_calls : NULL;
    self->call = (call_reader){.out = self->out,
                               .tools = self->tools,
                               .is_bare = opening->is_bare,
                               .quote = opening->quote,
                               .held = self->call.held};
    if (!opening->is_bare)
        text_add_span(&self->unnamed, span_of(opening->opening));
    for (const char *next = opening->opening; opening->is_bare && *next; next++)
        add_to_call(self, *next);
}

// Returns whether what is held is a bracket or may yet become one.
static bool take_bracket(reply_reader *self) {
    span held = span_of_text(&self->held);
    bool is_begun = false;
    for (const bracket *next = brackets; next < brackets + COUNT_OF(brackets); next++) {
        bool may_open = !self->thought && (next->is_call ? self->tools != NULL
                                                         : !next->comes_first || !self->has_answer);
        bool may_close =
            self->thought ? next == self->thought : next->is_call && self->follows_call;
        if (may_close && span_equals(held, span_of(next->closing))) {
            self->thought = NULL;
            pass_bracket(self);
            return true;
        }
        if (may_open && span_equals(held, span_of(next->opening))) {
            if (next->is_call) {
                open_call(self, next);
            } else {
                self->thought = next;
                pass_bracket(self);
            }
            return true;
        }
        is_begun |= (may_open && span_starts_with(span_of(next->opening), held)) ||
                    (may_close && span_starts_with(span_of(next->closing), held));
    }
    return is_begun;
}

static void add_to_prose(reply_reader *self, char byte) {
    if (self->held.length > 0) {
        text_add_bytes(&self->held, &byte, 1);
        if (take_bracket(self))
            return;
        write_prose(self, (span){self->held.data, self->held.length - 1});
        self->held.length = 0;
    }
    bool is_plain = !self->thought && self->has_answer && !self->tools;
    bool may_be_bare = self->tools && !self->thought &&
                       (self->follows_call || (self->has_bare_calls && !self->has_answer));
    if (byte == '<')
        text_add_bytes(&self->held, &byte, 1);
    else if (is_blank(byte) && !is_plain)
        text_add_bytes(&self->gap, &byte, 1);
    else if (byte == '{' && may_be_bare)
        open_call(self, &bare_object);
    else if (byte != ';' || !self->follows_call || self->thought) // Llama puts one between calls
        write_prose(self, (span){&byte, 1});
}

// ---- Calls ----

static void close_call(reply_reader *self) {
    self->opening = NULL;
    if (self->call.is_named) {
        pass_bracket(self);
        self->follows_call = true;
    } else {
        write_prose(self, span_of_text(&self->unnamed));
    }
}

static void break_call(reply_reader *self, bool is_whole) {
    if (self->format && self->format->finish && self->call.is_named)
        self->format->finish(&self->call, is_whole);
    close_call(self);
}

static void add_to_call(reply_reader *self, char byte) {
    if (!self->format)
        self->format = byte == '{' ? &json_calls : byte == '<' ? &xml_calls : NULL;
    call_progress progress = self->format     ? self->format->add(&self->call, byte)
                             : is_blank(byte) ? CALL_GOES_ON
                                              : CALL_BREAKS;
    if (progress == CALL_BREAKS)
        break_call(self, false);
    else if (progress == CALL_ENDS)
        close_call(self);
    else if (!self->call.is_named)
        text_add_bytes(&self->unnamed, &byte, 1);
    if (progress == CALL_BREAKS)
        add_to_prose(self, byte);
}

static void note_failure(reply_reader *self) {
    self->out->has_failed |=
        self->held.failed || self->gap.failed || self->unnamed.failed || self->call.held.failed;
}

void reader_add(reply_reader *self, span bytes) {
    for (size_t i = 0; i < bytes.length && !self->out->has_failed; i++) {
        (self->opening ? add_to_call : add_to_prose)(self, bytes.data[i]);
        note_failure(self);
    }
}

void reader_finish(reply_reader *self, bool is_whole) {
    if (self->opening)
        break_call(self, is_whole);
    bool is_cut_closing = self->follows_call && !is_whole;
    if (self->held.length > 0 ? !is_cut_closing : !self->follows_bracket && !self->thought)
        write_prose(self, span_of_text(&self->held));
    self->held.length = 0;
    note_failure(self);
}

void reader_free(reply_reader *self) {
    text_free(&self->held);
    text_free(&self->gap);
    text_free(&self->unnamed);
    text_free(&self->call.held);
}
