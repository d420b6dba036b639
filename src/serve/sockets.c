#include "serve/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    OTHER_FILES = 256, // for drivers, the compile cache and so on
    DRAIN_MS = 5000,
    DRAIN_SILENCE_MS = 1000,
};

static bool is_loopback(const struct addrinfo *found) {
    if (found->ai_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr) >> 24 == 127;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)found->ai_addr)->sin6_addr);
}

assay_status listener_resolve(const char *host, int port, listener *self, assay_error *error) {
    char name[NI_MAXHOST], service[16];
    size_t length = strlen(host);
    bool has_brackets = length > 1 && host[0] == '[' && host[length - 1] == ']';
    snprintf(name, sizeof name, "%.*s", (int)length - 2 * has_brackets, host + has_brackets);
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo *list;
    int failure = getaddrinfo(name, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    if (failure)
        return REFUSE(error, "--host '%s' is no address or known name%s: %s", host,
                      strchr(host, ':') ? " (a port goes in --port)" : "", gai_strerror(failure));
    const struct addrinfo *chosen = list; // IPv4 if it has both, since every client tries that
    for (const struct addrinfo *next = list->ai_next; next; next = next->ai_next)
        if (next->ai_family == AF_INET && chosen->ai_family != AF_INET)
            chosen = next;
    *self = (listener){
        .address_bytes = chosen->ai_addrlen, .is_loopback = is_loopback(chosen), .descriptor = -1};
    memcpy(&self->address, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(list);
    return ASSAY_OK;
}

words listener_name(const listener *self) {
    char host[64] = "?", port[8] = "?";
    getnameinfo((const struct sockaddr *)&self->address, self->address_bytes, host, sizeof host,
                port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    words name = {""};
    string_append(name.string, sizeof name.string,
                  self->address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    return name;
}

static assay_status fail_to_listen(const listener *self, assay_error *error) {
    int cause = errno;
    return REFUSE(error, "cannot listen on %s: %s%s", listener_name(self).string, strerror(cause),
                  cause == EADDRINUSE ? "; --port chooses another" : "");
}

assay_status listener_bind(listener *self, assay_error *error) {
    struct sockaddr *address = (struct sockaddr *)&self->address;
    self->descriptor = socket(address->sa_family, SOCK_STREAM, 0);
    // Reuse lets a new server start while the last one's connections linger.
    if (self->descriptor < 0 || fcntl(self->descriptor, F_SETFD, FD_CLOEXEC) != 0 ||
        fcntl(self->descriptor, F_SETFL, O_NONBLOCK) != 0 ||
        setsockopt(self->descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(self->descriptor, address, self->address_bytes) != 0 ||
        getsockname(self->descriptor, address, &self->address_bytes) != 0)
        return fail_to_listen(self, error);
    return ASSAY_OK;
}

assay_status listener_listen(listener *self, assay_error *error) {
    return listen(self->descriptor, SOMAXCONN) == 0 ? ASSAY_OK : fail_to_listen(self, error);
}

assay_status sockets_reserve(int count, assay_error *error) {
    struct rlimit files = {0};
    rlim_t needed = (rlim_t)count + OTHER_FILES;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur >= needed)
        return ASSAY_OK;
    files.rlim_cur = needed;
    if (setrlimit(RLIMIT_NOFILE, &files) == 0)
        return ASSAY_OK;
    return REFUSE(error,
                  "the connections need %llu open files, but the system allows %llu; lower "
                  "--connections, or raise `ulimit -Hn`",
                  (unsigned long long)needed, (unsigned long long)files.rlim_max);
}

bool socket_has_hung_up(int descriptor) {
#ifdef POLLRDHUP // which sees past bytes that are unread
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLRDHUP}, 1, 0) > 0;
#else
    ssize_t bytes = recv(descriptor, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
    return bytes == 0 || (bytes < 0 && errno != EAGAIN && errno != EINTR);
#endif
}

void socket_drain(int descriptor) {
    char dropped[16384];
    double end_us = clock_us() + DRAIN_MS * 1e3;
    while (clock_us() < end_us &&
           poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, DRAIN_SILENCE_MS) > 0 &&
           recv(descriptor, dropped, sizeof dropped, MSG_DONTWAIT) > 0)
        continue;
}
