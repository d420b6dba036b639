// Statements. Those that Jinja has beyond a few are made of the few: a macro is set like any value,
// and a filter block writes a filtered capture.
#include "base/sizes.h"
#include "model/text/jinja/parser.h"

static node *parse_body(parser *self);

static void close_tag(parser *self) {
    if (self->at->kind == LEX_SYMBOL && self->at->next->kind == LEX_CLOSE)
        parser_skip(self, ":"); // as in Python
    if (self->at->kind != LEX_CLOSE)
        parser_refuse(self, "the end of the tag");
    parser_advance(self);
}

// The body has stopped at a word that ends or divides a block, or at the end of the template.
static void end_block(parser *self, const node *block, const char *word) {
    if (self->at->kind == LEX_END) {
        self->box->line = block->line;
        sandbox_fail(self->box, "there is no %s for what opens here", word);
    }
    parser_expect(self, word);
}

// From the end of the opening tag to the closing word. Its `break` cannot reach a loop around it.
static node *parse_enclosed(parser *self, node_kind kind, const char *closer) {
    node *result = parser_node(self, kind);
    bool was_in_loop = self->is_in_loop;
    self->is_in_loop = was_in_loop && kind == NODE_SCOPE;
    close_tag(self);
    result->body = parse_body(self);
    self->is_in_loop = was_in_loop;
    end_block(self, result, closer);
    return result;
}

static node *output_of(parser *self, node *expression) {
    node *result = parser_node(self, NODE_OUTPUT);
    result->line = expression->line;
    result->operand = expression;
    return result;
}

static node *parse_if(parser *self) {
    node *first = parser_node(self, NODE_IF), *last = first;
    while (true) {
        last->condition = parse_tuple(self, parse_expression);
        close_tag(self);
        last->body = parse_body(self);
        if (!parser_skip(self, "elif"))
            break;
        last = last->otherwise = parser_node(self, NODE_IF);
    }
    if (parser_skip(self, "else")) {
        close_tag(self);
        last->otherwise = parse_body(self);
    }
    end_block(self, first, "endif");
    return first;
}

static node *parse_target(parser *self) {
    if (parser_skip(self, "(")) {
        sandbox_enter(self->box);
        node *inner = parse_tuple(self, parse_target);
        sandbox_leave(self->box);
        parser_expect(self, ")");
        return inner;
    }
    node *name = parser_named_node(self, NODE_NAME);
    if (!parser_skip(self, "."))
        return name;
    node *attribute = parser_named_node(self, NODE_ATTRIBUTE);
    attribute->subject = name;
    return attribute;
}

static node *parse_for(parser *self) {
    node *result = parser_node(self, NODE_FOR);
    result->target = parse_tuple(self, parse_target);
    parser_expect(self, "in");
    result->operand = parse_tuple(self, parse_disjunction);
    result->condition = parser_skip(self, "if") ? parse_expression(self) : NULL;
    if (parser_is_at(self, "recursive"))
        sandbox_fail(self->box, "recursive loops are not supported");
    close_tag(self);
    bool was_in_loop = self->is_in_loop;
    self->is_in_loop = true;
    result->body = parse_body(self);
    self->is_in_loop = was_in_loop;
    if (parser_skip(self, "else")) {
        close_tag(self);
        result->otherwise = parse_body(self);
    }
    end_block(self, result, "endfor");
    return result;
}

// The filters come before the text that they apply to.
static node *parse_filtered_capture(parser *self, bool has_filter, const char *closer) {
    node *capture = parser_node(self, NODE_CAPTURE), *result = capture;
    for (; has_filter; has_filter = parser_skip(self, "|"))
        result = parse_filter(self, result);
    *capture = *parse_enclosed(self, NODE_CAPTURE, closer);
    return result;
}

static node *parse_set(parser *self) {
    node *result = parser_node(self, NODE_SET);
    result->target = parse_tuple(self, parse_target);
    result->operand = parser_skip(self, "=")
                          ? parse_tuple(self, parse_expression)
                          : parse_filtered_capture(self, parser_skip(self, "|"), "endset");
    return result;
}

static node *parse_filter_block(parser *self) {
    return output_of(self, parse_filtered_capture(self, true, "endfilter"));
}

static node *parse_parameters(parser *self) {
    node *first = parse_arguments(self);
    for (const node *next = first; next; next = next->next)
        if (next->kind != NODE_NAME && next->kind != NODE_KEYWORD)
            sandbox_fail(self->box, "a parameter must be a name");
    return first;
}

static node *parse_macro(parser *self) {
    node *result = parser_node(self, NODE_SET);
    result->target = parser_named_node(self, NODE_NAME);
    parser_expect(self, "(");
    node *parameters = parse_parameters(self);
    result->operand = parse_enclosed(self, NODE_MACRO, "endmacro");
    result->operand->items = parameters;
    result->operand->name = result->target->name;
    return result;
}

// The block becomes a macro, which the call gets as `caller`.
static node *parse_call_block(parser *self) {
    node *parameters = parser_skip(self, "(") ? parse_parameters(self) : NULL;
    node *call = parse_expression(self), *caller = parser_node(self, NODE_KEYWORD);
    if (call->kind != NODE_CALL)
        sandbox_fail(self->box, "a call block needs a call");
    caller->name = span_of("caller");
    caller->value = string_object(self->box, traced_of(self->box, caller->name, FROM_TEMPLATE));
    caller->operand = parse_enclosed(self, NODE_MACRO, "endcall");
    caller->operand->items = parameters;
    caller->operand->name = caller->name;
    caller->next = call->items;
    call->items = caller;
    return output_of(self, call);
}

// All the values are computed before any name is set.
static node *parse_with(parser *self) {
    node *set = parser_node(self, NODE_SET);
    set->target = parser_node(self, NODE_TUPLE);
    set->operand = parser_node(self, NODE_TUPLE);
    node **target = &set->target->items, **value = &set->operand->items;
    for (bool has_more = self->at->kind != LEX_CLOSE; has_more; has_more = parser_skip(self, ",")) {
        *target = parse_target(self);
        parser_expect(self, "=");
        *value = parse_expression(self);
        target = &(*target)->next;
        value = &(*value)->next;
    }
    node *result = parse_enclosed(self, NODE_SCOPE, "endwith");
    set->next = result->body;
    result->body = set;
    return result;
}

// transformers' own tag, which marks the assistant's text for training.
static node *parse_generation(parser *self) {
    return parse_enclosed(self, NODE_SCOPE, "endgeneration");
}

static node *parse_loop_control(parser *self, node_kind kind) {
    if (!self->is_in_loop)
        sandbox_fail(self->box, "break and continue must be directly within a loop");
    return parser_node(self, kind);
}

static node *parse_statement(parser *self) {
    static const struct {
        const char *word;
        node_reader *read;
    } statements[] = {
        {"if", parse_if},           {"for", parse_for},
        {"set", parse_set},         {"macro", parse_macro},
        {"with", parse_with},       {"filter", parse_filter_block},
        {"call", parse_call_block}, {"generation", parse_generation},
    };
    for (int i = 0; i < COUNT_OF(statements); i++)
        if (parser_skip(self, statements[i].word))
            return statements[i].read(self);
    if (parser_skip(self, "break"))
        return parse_loop_control(self, NODE_BREAK);
    if (parser_skip(self, "continue"))
        return parse_loop_control(self, NODE_CONTINUE);
    sandbox_fail(self->box, "the tag '%.*s' is not supported", SPAN_SHOWN(self->at->spelling));
}

static bool is_at_block_end(const parser *self) {
    return parser_is_at(self, "elif") || parser_is_at(self, "else") ||
           span_starts_with(self->at->spelling, span_of("end"));
}

static node *parse_body(parser *self) {
    sandbox_enter(self->box);
    node *first = NULL;
    for (node **tail = &first; self->at->kind != LEX_END; tail = &(*tail)->next) {
        const lexeme *opener = self->at;
        parser_advance(self);
        if (opener->kind == LEX_TEXT) {
            *tail = output_of(self, parser_node(self, NODE_CONSTANT));
            (*tail)->operand->value = opener->value;
            continue;
        }
        if (opener->kind == LEX_OPEN_STATEMENT && is_at_block_end(self))
            break;
        *tail = opener->kind == LEX_OPEN_STATEMENT
                    ? parse_statement(self)
                    : output_of(self, parse_tuple(self, parse_expression));
        close_tag(self);
    }
    sandbox_leave(self->box);
    return first;
}

const node *jinja_parse(sandbox *box, span source) {
    parser self = {.box = box, .at = jinja_lex(box, source)};
    const node *first = parse_body(&self);
    if (self.at->kind != LEX_END)
        sandbox_fail(box, "'%.*s' belongs to no open block", SPAN_SHOWN(self.at->spelling));
    return first;
}
