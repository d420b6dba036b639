// Reading one call of a tool, a byte at a time, from just after its opening bracket.
//
// Nothing is written until the tool's name is known, so what turns out to be no call can still be
// answer. From then on the arguments are written as they come, as JSON. If the text ends early,
// that is left unclosed, so that nobody takes half a call for a whole one.
#pragma once

#include <jansson.h>

#include "model/text/reply/brackets.h"
#include "model/text/reply/parts.h"

enum { MOST_NAME_BYTES = 256 };

typedef enum call_progress {
    CALL_GOES_ON,
    CALL_ENDS,   // with this byte
    CALL_BREAKS, // before this byte, which cannot be part of it
} call_progress;

typedef struct json_call {
    size_t depth;
    bool is_in_string, is_escaped, is_in_value, is_in_arguments;
    enum { MEMBER_OTHER, MEMBER_NAME, MEMBER_ARGUMENTS } member;
    size_t string_start;
    struct held_range {
        size_t start, end;
    } name, arguments;
} json_call;

typedef struct xml_call {
    enum { XML_OPENING, XML_NAME, XML_BETWEEN, XML_KEY, XML_VALUE } place;
    const json_t *schema; // of the tool's parameters
    unsigned types;       // that the schema allows this value
    bool has_members, has_begun_value;
} xml_call;

typedef struct gemma_call {
    enum { GEMMA_NAME, GEMMA_WORD, GEMMA_STRING } place;
    bool is_key, is_in_quotes, is_escaped;
    size_t depth;
    uint64_t is_object; // a bit for each bracket that is open, the innermost lowest
} gemma_call;

typedef struct call_reader {
    parts *out;
    const json_t *tools;
    bool is_bare;      // no bracket says that it is a call, so it must name one of the tools
    const char *quote; // Gemma's, around strings
    bool is_named;
    text held;
    json_call json;
    xml_call xml;
    gemma_call gemma;
} call_reader;

typedef struct call_format {
    call_progress (*add)(call_reader *self, char byte);
    // If the text ends first, and the call is named.
    void (*finish)(call_reader *self, bool is_whole);
} call_format;

extern const call_format json_calls, xml_calls, gemma_calls;

// calls.c. The function's part of a tool's schema; or NULL.
const json_t *tools_find(const json_t *tools, span name);

// Begins the call, unless that cannot be its name.
bool call_name(call_reader *self, span name);

// Any JSON value, which the caller frees; or NULL.
json_t *call_parse(call_reader *self, span source);

// Writes a value that has no quotes: as it is if it is JSON of one of `types`, which has a bit for
// each json_type, and otherwise as a string. Python's True, False and None count as JSON.
void call_write_value(call_reader *self, span value, unsigned types);

// Adds a byte to a string that is written as it comes. At its `end`, closes it and returns true. A
// `lead` just before the end is no part of the string.
bool call_add_to_string(call_reader *self, char byte, const char *lead, const char *end);
