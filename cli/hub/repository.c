#include "repository.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

enum { COMMIT_DIGITS = 40, MOST_LISTING_BYTES = 64 << 20, MOST_NAME_BYTES = 512 };

bool is_hexadecimal(const char *string, size_t digits) {
    return strlen(string) == digits && strspn(string, "0123456789abcdef") == digits;
}

cache_path repository_path(const repository *self, const char *file) {
    cache_path path = {""};
    string_append(path.string, sizeof path.string, "%s/snapshots/%s%s%s", self->folder,
                  self->commit.string, *file ? "/" : "", file);
    return path;
}

static cache_path path_of_main(const repository *self) {
    cache_path path = {""};
    string_append(path.string, sizeof path.string, "%s/refs/main", self->folder);
    return path;
}

static cache_path path_of_absence(const repository *self, const char *file) {
    cache_path path = {""};
    string_append(path.string, sizeof path.string, "%s/.no_exist/%s/%s", self->folder,
                  self->commit.string, file);
    return path;
}

// If the cache cannot be written, the hub is only asked again next time.
void repository_note_absent(const repository *self, const char *file) {
    cache_path path = path_of_absence(self, file), folder = path;
    *strrchr(folder.string, '/') = '\0';
    if (file_make_folders(folder.string, NULL) == ASSAY_OK)
        file_replace(path.string, "", 0, NULL);
}

bool repository_is_noted_absent(const repository *self, const char *file) {
    return access(path_of_absence(self, file).string, F_OK) == 0;
}

// A name from the network must not lead out of the snapshot.
static assay_status add_file(repository *self, const char *name, assay_error *error) {
    bool is_plain = name && *name && *name != '/' && *name != '.' && !strstr(name, "/.") &&
                    !strstr(name, "//") && strlen(name) < MOST_NAME_BYTES;
    for (const char *next = name; is_plain && *next; next++)
        is_plain = (unsigned char)*next >= ' ';
    return is_plain && json_object_set_new_nocheck(self->files, name, json_true()) != 0
               ? FAIL_NO_MEMORY(error)
               : ASSAY_OK;
}

static assay_status forget_files(repository *self, assay_error *error) {
    json_decref(self->files);
    self->files = json_object();
    return self->files ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

// Large GGUF files have a folder for their parts.
static assay_status list_snapshot(repository *self, assay_error *error) {
    cache_path snapshot = repository_path(self, "");
    char pattern[2 * PATH_MAX + 8] = "";
    for (const char *next = snapshot.string; *next; next++)
        string_append(pattern, sizeof pattern, *next == '/' ? "%c" : "\\%c", *next);
    assay_status status = ASSAY_OK;
    for (int depth = 0; depth < 3; depth++) {
        glob_t found = {0};
        string_append(pattern, sizeof pattern, "/*");
        glob(pattern, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc && status == ASSAY_OK; i++)
            if (access(found.gl_pathv[i], R_OK) == 0) // a link may have lost its blob
                status = add_file(self, found.gl_pathv[i] + strlen(snapshot.string) + 1, error);
        globfree(&found);
    }
    return status;
}

assay_status repository_list_cached(repository *self, assay_error *error) {
    TRY(forget_files(self, error));
    FILE *file = fopen(path_of_main(self).string, "r");
    bool has_commit = file && fscanf(file, "%79s", self->commit.string) == 1 &&
                      is_hexadecimal(self->commit.string, COMMIT_DIGITS);
    if (file)
        fclose(file);
    return has_commit ? list_snapshot(self, error) : ASSAY_OK;
}

assay_status repository_set_main(const repository *self, assay_error *error) {
    cache_path path = path_of_main(self), folder = path;
    *strrchr(folder.string, '/') = '\0';
    TRY(file_make_folders(folder.string, error));
    return file_replace(path.string, self->commit.string, COMMIT_DIGITS, error);
}

assay_status repository_check_reply(const repository *self, const http_reply *reply,
                                    assay_error *error) {
    const char *endpoint = self->client.endpoint;
    const char *remedy =
        *self->client.token ? "the token in use does not give access to it" : "set HF_TOKEN";
    if (reply->status / 100 == 2)
        return ASSAY_OK;
    if (strcmp(reply->cause.string, "GatedRepo") == 0)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "access refused, since it is gated: accept its terms at %s/%s; %s", endpoint,
                    self->name, remedy);
    if (reply->status == 403)
        return FAIL(error, ASSAY_ERROR_FILE, "access refused by %s (HTTP 403); %s", endpoint,
                    remedy);
    if (reply->status == 401 || reply->status == 404)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "not found at %s (HTTP %d), and no such file is here; if it is private or "
                    "gated, %s",
                    endpoint, reply->status, remedy);
    return FAIL(error, ASSAY_ERROR_FILE, "%s answered with HTTP %d; try again later", endpoint,
                reply->status);
}

static bool take_listing(const http_reply *reply, const char *data, size_t bytes, void *user) {
    (void)reply;
    text *body = user;
    text_add_bytes(body, data, bytes);
    return !body->failed && body->length <= MOST_LISTING_BYTES;
}

static assay_status read_listing(repository *self, const json_t *listing, assay_error *error) {
    const char *commit = json_string_value(json_object_get(listing, "sha"));
    const json_t *files = json_object_get(listing, "siblings");
    if (!commit || !is_hexadecimal(commit, COMMIT_DIGITS) || !json_is_array(files))
        return FAIL(error, ASSAY_ERROR_FILE, "%s did not answer with a commit and a list of files",
                    self->client.endpoint);
    memcpy(self->commit.string, commit, COMMIT_DIGITS + 1);
    TRY(forget_files(self, error));
    for (size_t i = 0; i < json_array_size(files); i++)
        TRY(add_file(self,
                     json_string_value(json_object_get(json_array_get(files, i), "rfilename")),
                     error));
    return ASSAY_OK;
}

assay_status repository_list_remote(repository *self, const char *revision, assay_error *error) {
    char url[2048] = "";
    string_append(url, sizeof url, "%s/api/models/%s/revision/%s", self->client.endpoint,
                  self->name, revision);
    text body = {0};
    http_reply reply;
    assay_status status = http_send(
        &self->client, &(http_request){url, .receive = take_listing, .user = &body}, &reply, error);
    json_t *listing = json_loadb(text_string(&body), body.length, JSON_DECODE_INT_AS_REAL, NULL);
    text_free(&body);
    error_context(error, status, "%s%s cannot be reached",
                  strcmp(revision, "main") != 0 ? ""
                  : json_object_size(self->files) > 0
                      ? "it is not whole in the cache, and "
                      : "it is no file here, and not in the cache, and ",
                  self->client.endpoint);
    if (status == ASSAY_OK)
        status = repository_check_reply(self, &reply, error);
    if (status == ASSAY_OK)
        status = read_listing(self, listing, error);
    json_decref(listing);
    return status;
}
