// Answering /v1/models, /health and /metrics.
#include <inttypes.h>
#include <string.h>

#include "serve/api/json_text.h"
#include "serve/exchange.h"

static void write_models(const http_server *server, bool is_list, text *out) {
    text_add(out, "%s{\"id\":", is_list ? "{\"object\":\"list\",\"data\":[" : "");
    json_text_add_string(out, server->model.name);
    text_add(out,
             ",\"object\":\"model\",\"created\":%" PRId64
             ",\"owned_by\":\"assay\",\"max_model_len\":%" PRId64 "}%s\n",
             server->start_time, server->model.context, is_list ? "]}" : "");
}

int report_answer(http_exchange *self, const char *path) {
    http_server *server = self->server;
    text body = {0};
    const char *type = JSON_TYPE;
    if (self->route == ROUTE_MODELS) {
        write_models(server, strlen(path) <= strlen("/v1/models/"), &body);
    } else if (self->route == ROUTE_HEALTH) {
        text_add(&body, "{\"status\":\"ok\"}\n");
    } else {
        assay_engine_counts counts = relay_counts(&server->relay);
        metrics_write(&server->metrics, server->model.name,
                      assay_engine_describe(server->relay.engine), &counts, &body);
        type = "text/plain; version=0.0.4; charset=utf-8";
    }
    int result = exchange_send_text(self, HTTP_OK, type, &body);
    text_free(&body);
    return result;
}
