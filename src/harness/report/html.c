#include "harness/report/parts.h"

void html_add_text(text *out, const char *string) {
    for (; *string; string++) {
        switch (*string) {
        case '&': text_add(out, "&amp;"); break;
        case '<': text_add(out, "&lt;"); break;
        case '>': text_add(out, "&gt;"); break;
        case '"': text_add(out, "&quot;"); break;
        default: text_add(out, "%c", *string);
        }
    }
}

void html_add_element(text *out, const char *tag, const char *string) {
    text_add(out, "<%s>", tag);
    html_add_text(out, string);
    text_add(out, "</%s>", tag);
}

void html_add_tooltip(text *out, const saved_result *result) {
    text tip = {0};
    text_add(&tip, "%s/%s %s\n%s µs (%s to %s)\n%s GB/s, %s TFLOP/s, %.0f%% of the limit",
             result->op, result->variant, result->label,
             figure_in_words(result->time_us.median).string,
             figure_in_words(result->time_us.low).string,
             figure_in_words(result->time_us.high).string, figure_in_words(result->gb_per_s).string,
             figure_in_words(result->tflop_per_s).string, 100 * result->of_limit);
    html_add_element(out, "title", text_string(&tip));
    out->failed |= tip.failed;
    text_free(&tip);
}

void html_add_key(text *out, int colour, const char *name) {
    text_add(out, "<span><i class=\"colour%d\"></i>", colour % COLOURS);
    html_add_text(out, name);
    text_add(out, "</span>");
}

void html_add_charts(text *out, const char *heading, const char *explanation, text *charts,
                     int count) {
    if (count > 0) {
        text_add(out, "<h3>%s</h3>\n<p>%s", heading, explanation);
        if (count > MOST_CHARTS)
            text_add(out, " These are the first %d of %d.", MOST_CHARTS, count);
        text_add(out, "</p>\n<div class=\"charts\">\n%s</div>\n", text_string(charts));
    }
    out->failed |= charts->failed;
    text_free(charts);
}
