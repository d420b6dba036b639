#include "model/text/jinja/interpreter.h"

static frame *frame_of(frame *outer, json_t *variables, text_origin origin,
                       const jinja_input *input) {
    frame *scope = frame_within(outer);
    if (json_is_object(variables))
        scope->names = *object_from_json(outer->box, variables, origin, input).dict;
    return scope;
}

// False after a failure.
static bool render(sandbox *box, const jinja_input *input, jinja_output *output) {
    if (setjmp(box->escape))
        return false;
    frame *own = frame_of(&(frame){.box = box}, input->own, FROM_TEMPLATE, input);
    frame *given = frame_of(own, input->given, FROM_CALLER, input);
    traced written = jinja_execute(frame_within(given), jinja_parse(box, input->source));
    text_add_span(&output->text, traced_span(written));
    text_add_bytes(&output->origins, written.origins, written.length);
    return true;
}

assay_status jinja_render(const jinja_input *input, jinja_output *output, assay_error *error) {
    sandbox box = {.line = 1};
    bool is_rendered = render(&box, input, output);
    sandbox_free(&box);
    if (!is_rendered)
        return FAIL(error, box.error.status, "%s", box.error.message);
    return output->text.failed || output->origins.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

void jinja_output_free(jinja_output *self) {
    text_free(&self->text);
    text_free(&self->origins);
}
