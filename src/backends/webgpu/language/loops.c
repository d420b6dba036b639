// Lavapipe gives a thread a number of rounds for all its loops together. Once they are spent, every
// loop silently ends after its first round.
#include <string.h>

#include "backends/webgpu/language/scan.h"
#include "backends/webgpu/language/wgsl.h"
#include "base/sizes.h"

enum { MOST_UNROLLED_BYTES = 16384 }; // of one loop, for the sake of the time to compile

typedef struct loop {
    const char *condition, *condition_end, *update, *update_end; // empty where it has none
    const char *body, *body_end;                                 // within the braces
} loop;

static bool is_blank(const char *begin, const char *end) {
    return begin + strspn(begin, " \t\r\n") >= end;
}

// `head` is just after the keyword.
static loop read_loop(const char *keyword, const char *head) {
    const char *brace = head + strcspn(head, "{");
    loop self = {head, head, head, head, brace + (*brace != 0)};
    self.body_end = wgsl_closing(self.body);
    expression_reader reader = {head};
    if (strcmp(keyword, "while") == 0) {
        self.condition_end = brace;
    } else if (strcmp(keyword, "for") == 0 && expression_take(&reader, "(")) {
        self.update_end = wgsl_closing(reader.next);
        self.condition = expression_step(reader.next + strcspn(reader.next, ";"));
        self.condition_end = self.condition + strcspn(self.condition, ";");
        self.update = expression_step(self.condition_end);
    }
    return self;
}

// A `continue` in any of the copies goes to the loop's own update, as it should.
static void unroll(wgsl_editor *editor, const loop *self, int times) {
    int64_t fitting = MOST_UNROLLED_BYTES / (self->body_end - self->condition + 1);
    text_add(wgsl_edit_at(editor, self->body), "{");
    text *out = wgsl_edit_at(editor, self->body_end);
    for (int64_t i = 1; i < min_i64(times, fitting); i++) {
        text_add(out, "} ");
        wgsl_add_on_one_line(out, self->update, self->update_end);
        text_add(out, ";");
        if (!is_blank(self->condition, self->condition_end)) {
            text_add(out, " if !(");
            wgsl_add_on_one_line(out, self->condition, self->condition_end);
            text_add(out, ") { break; }");
        }
        text_add(out, " {");
        wgsl_add_on_one_line(out, self->body, self->body_end);
    }
    text_add(out, "}");
}

assay_status wgsl_unroll_loops(text *code, int times, assay_error *error) {
    wgsl_editor editor = {text_string(code)};
    loop last = {0}; // it is innermost if it ends before another begins
    for (expression_reader reader = {editor.copied}; *reader.next;) {
        char word[VALUE_WORD_BYTES] = "";
        if (!expression_take_name(&reader, word))
            reader.next = expression_step(reader.next);
        if (last.body && reader.next > last.body_end) {
            unroll(&editor, &last, times);
            last = (loop){0};
        }
        if (strcmp(word, "for") == 0 || strcmp(word, "while") == 0 || strcmp(word, "loop") == 0)
            last = read_loop(word, reader.next);
        else if (strcmp(word, "continuing") == 0) // which must stay last in its loop
            last = (loop){0};
    }
    return wgsl_edit_finish(&editor, code, error);
}

bool wgsl_has_loops(const char *code) {
    return wgsl_seek(&(expression_reader){code}, "for") ||
           wgsl_seek(&(expression_reader){code}, "while") ||
           wgsl_seek(&(expression_reader){code}, "loop");
}

assay_status wgsl_report_cut_loops(text *code, custom_argument *report, assay_error *error) {
    report->group = 0;
    report->binding = 999; // the last that a kernel file may have
    report->writable = true;
    wgsl_editor editor = {text_string(code)};
    for (expression_reader reader = {editor.copied};
         wgsl_seek(&reader, "workgroup_size") && wgsl_seek(&reader, "fn");) {
        reader.next = expression_step(reader.next + strcspn(reader.next, "{"));
        const char *end = wgsl_closing(reader.next);
        while (wgsl_seek(&reader, "return") && reader.next < end)
            text_add(wgsl_edit_at(&editor, reader.next - strlen("return")), "assay_try_a_loop(); ");
        text_add(wgsl_edit_at(&editor, end), " assay_try_a_loop(); ");
        reader.next = end;
    }
    TRY(wgsl_edit_finish(&editor, code, error));
    text_add(
        code,
        "\n@group(0) @binding(%d) var<storage, read_write> assay_report: array<atomic<u32>, 2>;"
        "fn assay_try_a_loop() { var rounds = 0u; "
        "while rounds < (atomicLoad(&assay_report[1]) & 3u) { rounds++; } "
        "if rounds != 3u { atomicStore(&assay_report[0], 0u); } }\n",
        report->binding);
    return code->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
