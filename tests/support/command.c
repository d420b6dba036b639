#include "support/command.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/text.h"

static text output, errors;
static json_t *document;

int command_setup(void **state) {
    if (!getenv("ASSAY_COMMAND")) {
        print_error("set ASSAY_COMMAND to the absolute path of assay, as ctest does\n");
        return -1;
    }
    char project[PATH_MAX];
    return !getcwd(project, sizeof project) || setenv("PROJECT", project, 0) ||
           temporary_setup(state) || chdir(*state) || setenv("ASSAY_TUNING", "tuning", 1);
}

int command_teardown(void **state) {
    text_free(&output);
    text_free(&errors);
    json_decref(document);
    document = NULL;
    const char *project = getenv("PROJECT"); // where the next group must start
    return !project || chdir(project) || temporary_teardown(state);
}

static const char *read_whole(const char *path, text *contents) {
    mapped_file file;
    assay_error error;
    ASSERT_OK(file_map(path, &file, &error), &error);
    text_free(contents);
    // A mapping has no terminator, and a sanitizer's printf looks for one whatever the precision.
    char *copy = calloc(file.bytes + 1, 1);
    REQUIRE(copy, "out of memory");
    text_add(contents, "%s", file.data ? (char *)memcpy(copy, file.data, file.bytes) : "");
    free(copy);
    file_unmap(&file);
    return text_string(contents);
}

outcome run_shell(const char *line) {
    char script[] =
        "assay() { \"$ASSAY_COMMAND\" \"$@\"; }; eval \"$1\" </dev/null >.output 2>.errors";
    char *const arguments[] = {"sh", "-c", script, "sh", (char *)line, NULL};
    pid_t child;
    int status;
    REQUIRE(posix_spawnp(&child, "sh", NULL, NULL, arguments, environ) == 0 &&
                waitpid(child, &status, 0) == child && WIFEXITED(status),
            "cannot run %s", line);
    outcome self = {WEXITSTATUS(status), read_whole(".output", &output),
                    read_whole(".errors", &errors)};
    if (strstr(self.errors, "assay: waiting") == self.errors) // for a test that runs beside this
        self.errors = strchr(self.errors, '\n') + 1;
    return self;
}

static outcome run_expecting(const char *line, int status) {
    outcome self = run_shell(line);
    if (self.status == status)
        return self;
    const char *failure = strstr(self.output, "FAIL");
    FAIL_TEST("%s: exit status %d, not %d: %.400s%.400s", line, self.status, status, self.errors,
              failure ? failure : "");
}

const char *run_passing(const char *line) {
    return run_expecting(line, 0).output;
}

void run_refused(const char *line, int status, const char *cause) {
    const char *said = run_expecting(line, status).errors;
    REQUIRE(strstr(said, "assay: ") == said && strstr(said, cause) &&
                strchr(said, '\n') == said + strlen(said) - 1,
            "%s: expected one line with \"%s\", but got: %s", line, cause, said);
}

json_t *run_for_json(const char *arguments, int status) {
    char line[1024] = "";
    string_append(line, sizeof line, "assay %s --device cpu --json -", arguments);
    json_error_t error;
    json_t *fresh = json_loads(run_expecting(line, status).output, JSON_REJECT_DUPLICATES, &error);
    REQUIRE(fresh, "%s: the output is not JSON: %s", line, error.text);
    json_decref(document);
    return document = fresh;
}

json_t *field(json_t *root, const char *path) {
    for (const char *rest = path; *rest;) {
        size_t length = strcspn(rest, ".");
        char key[64] = "";
        string_append(key, sizeof key, "%.*s", (int)length, rest);
        root = json_is_array(root) ? json_array_get(root, strtoul(key, NULL, 10))
                                   : json_object_get(root, key);
        REQUIRE(root, "there is no %s", path);
        rest += length + (rest[length] != 0);
    }
    return root;
}

double number_field(json_t *root, const char *path) {
    REQUIRE(json_is_number(field(root, path)), "%s is not a number", path);
    return json_number_value(field(root, path));
}

const char *string_field(json_t *root, const char *path) {
    REQUIRE(json_is_string(field(root, path)), "%s is not a string", path);
    return json_string_value(field(root, path));
}

void assert_contains_at(const char *file, int line, const char *string, const char *part) {
    if (!strstr(string, part))
        fail_test_at(file, line, "\"%s\" is not in: %.800s", part, string);
}
