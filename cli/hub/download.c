// One file into the cache. It grows as blobs/HASH.incomplete, and loses that ending only once its
// hash is right, so no interrupt or fault leaves a wrong file under a name that is read.
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/sizes.h"
#include "digest.h"
#include "repository.h"

enum { MOST_FRUITLESS_TRIES = 3, SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

typedef struct download {
    repository *source;
    const char *name;
    char url[4096];
    words hash;
    int64_t bytes;
    cache_path blob, partial;

    int descriptor; // of the partial file
    int64_t held;   // its size
    digest digest;  // of all that it holds
    bool awaits_body, is_too_long;
    int write_failure; // an errno
    double shown_us;
} download;

static assay_status fail_at(const char *verb, const char *path, assay_error *error) {
    return FAIL(error, ASSAY_ERROR_FILE, "cannot %s %s: %s", verb, path, strerror(errno));
}

static assay_status make_parent(cache_path path, assay_error *error) {
    *strrchr(path.string, '/') = '\0';
    return file_make_folders(path.string, error);
}

static void show_progress(download *self) {
    if (!isatty(STDERR_FILENO) || clock_us() - self->shown_us < 200e3)
        return;
    self->shown_us = clock_us();
    fprintf(stderr, "\r\033[K%3d%%  %s of %s",
            (int)(100.0 * (double)self->held / (double)self->bytes),
            bytes_in_words((double)self->held).string, bytes_in_words((double)self->bytes).string);
}

// ---- The partial file ----

static void start_digest(download *self) {
    bool is_git_blob = strlen(self->hash.string) == SHA1_DIGITS;
    self->digest = digest_start(is_git_blob ? DIGEST_SHA1 : DIGEST_SHA256);
    self->held = 0;
    char header[32];
    int length = snprintf(header, sizeof header, "blob %" PRId64, self->bytes);
    if (is_git_blob)
        digest_add(&self->digest, header, (size_t)length + 1);
}

static void start_over(download *self) {
    start_digest(self);
    if (ftruncate(self->descriptor, 0) != 0)
        self->write_failure = errno;
}

static void digest_what_is_held(download *self) {
    start_digest(self);
    char buffer[1 << 16];
    for (ssize_t count; (count = pread(self->descriptor, buffer, sizeof buffer, self->held)) > 0;) {
        digest_add(&self->digest, buffer, (size_t)count);
        self->held += count;
    }
    if (self->held > self->bytes)
        start_over(self);
}

static bool receive(const http_reply *reply, const char *data, size_t bytes, void *user) {
    download *self = user;
    if (self->awaits_body && reply->status != 206) // the server sends it all, whatever was asked
        start_over(self);
    self->awaits_body = false;
    self->is_too_long = (int64_t)bytes > self->bytes - self->held;
    while (bytes > 0 && !self->write_failure && !self->is_too_long) {
        ssize_t count = pwrite(self->descriptor, data, bytes, self->held);
        if (count < 0) {
            self->write_failure = errno;
            break;
        }
        digest_add(&self->digest, data, (size_t)count);
        self->held += count;
        data += count;
        bytes -= (size_t)count;
    }
    show_progress(self);
    return bytes == 0;
}

static bool may_pass(int status) {
    return status == 429 || status >= 500;
}

// Asks for the rest, again and again for as long as that gets further.
static assay_status transfer(download *self, assay_error *error) {
    int64_t furthest = self->held;
    for (unsigned fruitless = 0; self->held < self->bytes && !self->is_too_long;) {
        self->awaits_body = true;
        http_reply reply;
        http_request request = {self->url, .offset = self->held, .receive = receive, .user = self};
        assay_status status = http_send(&self->source->client, &request, &reply, error);
        if (isatty(STDERR_FILENO))
            fprintf(stderr, "\r\033[K");
        errno = self->write_failure;
        if (errno)
            return fail_at("write", self->partial.string, error);
        if (status == ASSAY_OK && !may_pass(reply.status))
            TRY(repository_check_reply(self->source, &reply, error));
        if (status == ASSAY_OK && repository_check_reply(self->source, &reply, error) == ASSAY_OK)
            error_set(error, ASSAY_ERROR_FILE, "the reply is too short");
        fruitless = self->held > furthest ? 0 : fruitless + 1;
        furthest = max_i64(furthest, self->held);
        if (fruitless == MOST_FRUITLESS_TRIES)
            return error_context(error, ASSAY_ERROR_FILE,
                                 "the download stopped at %s, and goes on if you run this again",
                                 bytes_in_words((double)self->held).string);
        sleep(fruitless / 2);
    }
    return ASSAY_OK;
}

static assay_status check_room(const download *self, assay_error *error) {
    struct statvfs disk;
    double needed = (double)(self->bytes - self->held);
    if (fstatvfs(self->descriptor, &disk) != 0 || disk.f_blocks == 0)
        return ASSAY_OK;
    double room = (double)disk.f_bavail * (double)disk.f_frsize;
    if (needed <= room)
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_FILE, "it needs %s, but %s has %s free; HF_HOME moves the cache",
                bytes_in_words(needed).string, self->source->folder, bytes_in_words(room).string);
}

static bool has_right_hash(download *self) {
    return !self->is_too_long &&
           strcmp(digest_finish(&self->digest).string, self->hash.string) == 0;
}

static assay_status complete(download *self, assay_error *error) {
    digest_what_is_held(self);
    TRY(check_room(self, error));
    bool resumes = self->held > 0;
    if (self->bytes >= MIB)
        fprintf(stderr, "%s %s of %s (%s)\n", resumes ? "Resuming" : "Downloading", self->name,
                self->source->name, bytes_in_words((double)self->bytes).string);
    TRY(transfer(self, error));
    bool is_right = has_right_hash(self);
    if (!is_right && resumes) { // the fault may be in what was there before
        self->is_too_long = false;
        start_over(self);
        TRY(transfer(self, error));
        is_right = has_right_hash(self);
    }
    if (!is_right) {
        unlink(self->partial.string);
        return FAIL(error, ASSAY_ERROR_FILE,
                    "what came does not match its hash %s, and was thrown away", self->hash.string);
    }
    return fsync(self->descriptor) == 0 && rename(self->partial.string, self->blob.string) == 0
               ? ASSAY_OK
               : fail_at("write", self->blob.string, error);
}

// ---- The blob, and its name ----

static assay_status make_blob(download *self, assay_error *error) {
    if (access(self->blob.string, F_OK) == 0)
        return ASSAY_OK;
    TRY(make_parent(self->blob, error));
    self->descriptor = open(self->partial.string, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (self->descriptor < 0)
        return fail_at("create", self->partial.string, error);
    assay_status status = complete(self, error);
    close(self->descriptor);
    return status;
}

static assay_status link_blob(const download *self, assay_error *error) {
    cache_path link = repository_path(self->source, self->name), target = {"../../"};
    for (const char *slash = self->name; (slash = strchr(slash, '/')); slash++)
        string_append(target.string, sizeof target.string, "../");
    string_append(target.string, sizeof target.string, "blobs/%s", self->hash.string);
    TRY(make_parent(link, error));
    if (access(link.string, F_OK) == 0)
        return ASSAY_OK;
    unlink(link.string); // one that has lost its blob
    return symlink(target.string, link.string) == 0 ? ASSAY_OK
                                                    : fail_at("link", link.string, error);
}

// The lock is the one that huggingface_hub takes.
static assay_status fetch_under_lock(download *self, assay_error *error) {
    cache_path path = {""};
    string_append(path.string, sizeof path.string, "%s/%s.lock", self->source->locks,
                  self->hash.string);
    TRY(make_parent(path, error));
    int lock = open(path.string, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0)
        return fail_at("create", path.string, error);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        fprintf(stderr, "Waiting for another download of %s\n", self->name);
        flock(lock, LOCK_EX);
    }
    assay_status status = make_blob(self, error);
    if (status == ASSAY_OK)
        status = link_blob(self, error);
    close(lock);
    return status;
}

static assay_status describe(download *self, assay_error *error) {
    repository *source = self->source;
    string_append(self->url, sizeof self->url, "%s/%s/resolve/%s/", source->client.endpoint,
                  source->name, source->commit.string);
    for (const unsigned char *next = (const unsigned char *)self->name; *next; next++)
        string_append(self->url, sizeof self->url,
                      (*next < 0x80 && isalnum(*next)) || strchr("/-._", *next) ? "%c" : "%%%02X",
                      *next);
    http_reply reply;
    for (unsigned tries = 1;; tries++) {
        TRY(http_send(&source->client, &(http_request){self->url}, &reply, error));
        if (!may_pass(reply.status) || tries == MOST_FRUITLESS_TRIES)
            break;
        sleep(tries / 2);
    }
    if (reply.status / 100 != 3 || !reply.is_linked)
        TRY(repository_check_reply(source, &reply, error));
    if (reply.bytes < 0 || reply.bytes > SIZE_LIMIT ||
        !(is_hexadecimal(reply.hash.string, SHA1_DIGITS) ||
          is_hexadecimal(reply.hash.string, SHA256_DIGITS)))
        return FAIL(error, ASSAY_ERROR_FILE, "%s gives no size and hash to check it by",
                    source->client.endpoint);
    self->hash = reply.hash;
    self->bytes = reply.bytes;
    string_append(self->blob.string, PATH_MAX, "%s/blobs/%s", source->folder, self->hash.string);
    string_append(self->partial.string, PATH_MAX, "%s.incomplete", self->blob.string);
    return ASSAY_OK;
}

assay_status repository_download(repository *self, const char *file, assay_error *error) {
    if (access(repository_path(self, file).string, F_OK) == 0)
        return ASSAY_OK;
    download state = {.source = self, .name = file};
    assay_status status = describe(&state, error);
    if (status == ASSAY_OK)
        status = fetch_under_lock(&state, error);
    return error_context(error, status, "%s", file);
}
