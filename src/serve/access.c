#include "serve/access.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

typedef struct host_name {
    char string[256]; // empty for what is no name
} host_name;

// Without its port, the brackets of an IPv6 address, or a last dot.
static host_name name_of(const char *host) {
    host_name name = {""};
    bool has_brackets = *host == '[';
    host += has_brackets;
    size_t length = strcspn(host, has_brackets ? "]" : ":");
    bool is_closed = !has_brackets || host[length];
    const char *port = host + length + (has_brackets && is_closed);
    bool has_sound_port = !*port || (*port == ':' && !port[1 + strspn(port + 1, "0123456789")]);
    length -= length > 0 && host[length - 1] == '.';
    if (has_sound_port && is_closed && length < sizeof name.string)
        memcpy(name.string, host, length);
    return name;
}

static bool is_named(const host_name *name, const char *other) {
    return *name->string && strcasecmp(name->string, other) == 0;
}

// Only a name can be made to point here by another site. A server that is not on loopback has a
// key, and may be reached through a forwarded address that it cannot know.
static bool is_our_address(const access_rules *self, const host_name *name) {
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, name->string, &four) == 1)
        return !self->is_loopback || ntohl(four.s_addr) >> 24 == 127;
    return inet_pton(AF_INET6, name->string, &six) == 1 &&
           (!self->is_loopback || IN6_IS_ADDR_LOOPBACK(&six));
}

static bool is_our_host(const access_rules *self, const char *host) {
    host_name name = name_of(host), machine = {""};
    if (is_our_address(self, &name) || is_named(&name, "localhost") ||
        is_named(&name, self->own_host))
        return true;
    for (int i = 0; i < self->host_count; i++)
        if (is_named(&name, name_of(self->hosts[i]).string))
            return true;
    return !self->is_loopback && gethostname(machine.string, sizeof machine.string - 1) == 0 &&
           is_named(&name, machine.string);
}

// An address bar shows one with a slash at its end.
static size_t origin_length(const char *origin) {
    size_t length = strlen(origin);
    return length - (length > 0 && origin[length - 1] == '/');
}

bool access_lists_origin(const access_rules *self, const char *origin) {
    for (int i = 0; origin && i < self->origin_count; i++) {
        const char *listed = self->origins[i];
        if (strcmp(listed, "*") == 0 || (strlen(origin) == origin_length(listed) &&
                                         strncasecmp(origin, listed, strlen(origin)) == 0))
            return true;
    }
    return false;
}

// A proxy may serve pages under the same name. An image or a link has no Origin, but the browser
// still says where it was.
static bool is_from_another_site(const credentials *given) {
    if (!given->origin)
        return given->fetch_site && strcmp(given->fetch_site, "same-origin") != 0 &&
               strcmp(given->fetch_site, "none") != 0;
    const char *scheme_end = strstr(given->origin, "://");
    return !scheme_end || !given->host || strcasecmp(scheme_end + strlen("://"), given->host) != 0;
}

assay_status access_check_source(const access_rules *self, const credentials *given,
                                 api_fault *fault) {
    if (given->host && !is_our_host(self, given->host))
        return TURN_AWAY(fault, HTTP_FORBIDDEN, "host_not_allowed",
                         "the Host '%.100s' is not this server's; --allow-host adds a name",
                         given->host);
    if (is_from_another_site(given) && !access_lists_origin(self, given->origin))
        return TURN_AWAY(
            fault, HTTP_FORBIDDEN, "origin_not_allowed",
            "the request comes from another site's page, at %.100s; --allow-origin lets one in",
            given->origin ? given->origin : "an origin that it does not name");
    return ASSAY_OK;
}

// Its time does not tell how much of a guess was right.
static bool is_key(const char *key, const char *guess) {
    size_t key_length = strlen(key), length = strlen(guess);
    volatile size_t difference = key_length ^ length;
    for (size_t i = 0; i < length; i++)
        difference |= (uint8_t)(guess[i] ^ key[i % key_length]);
    return difference == 0;
}

assay_status access_check_key(const access_rules *self, const credentials *given,
                              api_fault *fault) {
    if (!self->api_key)
        return ASSAY_OK;
    const char *token = given->authorization;
    if (!token || strncasecmp(token, "Bearer ", strlen("Bearer ")) != 0)
        return TURN_AWAY(fault, HTTP_UNAUTHORIZED, "invalid_api_key",
                         "the API key is missing; send 'Authorization: Bearer KEY'");
    token += strlen("Bearer ");
    return is_key(self->api_key, token + strspn(token, " "))
               ? ASSAY_OK
               : TURN_AWAY(fault, HTTP_UNAUTHORIZED, "invalid_api_key", "the API key is wrong");
}

static assay_status check_origin_rule(const access_rules *self, const char *origin,
                                      assay_error *error) {
    if (strcmp(origin, "*") == 0)
        return self->api_key ? ASSAY_OK
                             : REFUSE(error, "--allow-origin '*' lets in every site's pages, so it "
                                             "needs an API key");
    const char *scheme_end = strstr(origin, "://"), *host = scheme_end ? scheme_end + 3 : NULL;
    if (host && *host && host + strcspn(host, "/*, ") == origin + origin_length(origin))
        return ASSAY_OK;
    return REFUSE(error, "--allow-origin takes one origin, such as http://localhost:3000, not '%s'",
                  origin);
}

assay_status access_check_rules(const access_rules *self, assay_error *error) {
    if (!self->is_loopback && !self->api_key)
        return REFUSE(error,
                      "other machines can reach %s, so it needs an API key: set ASSAY_API_KEY, or "
                      "use --api-key-file",
                      self->own_host);
    if (self->api_key && !*self->api_key)
        return REFUSE(error, "the API key is empty");
    for (const char *c = self->api_key; c && *c; c++)
        if ((uint8_t)*c <= ' ' || (uint8_t)*c > '~')
            return REFUSE(error,
                          "the API key must be one word in ASCII, since it goes in a header");
    for (int i = 0; i < self->host_count; i++)
        if (!*name_of(self->hosts[i]).string || strpbrk(self->hosts[i], "/*, "))
            return REFUSE(error, "--allow-host takes one name, such as llm.example.org, not '%s'",
                          self->hosts[i]);
    for (int i = 0; i < self->origin_count; i++)
        TRY(check_origin_rule(self, self->origins[i], error));
    return ASSAY_OK;
}
