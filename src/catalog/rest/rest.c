/* Opens a REST catalog, and finds and loads its tables. */
#include "catalog/rest/rest.h"

#include <string.h>

/* A 404 may also be a proxy's page, or a server that can't find the table's metadata file. */
static bool says_no_table(const lm_rest_reply *reply)
{
    if (reply->response.status != 404)
        return false;
    if (!reply->json)
        return reply->response.body->len == 0;
    return !strstr(reply->reason, ".metadata.json");
}

static enum lm_code check_loaded(const struct lm_rest_catalog *rest, const char *name,
                                 const lm_rest_reply *reply, struct lm_error *err)
{
    if (says_no_table(reply))
        return lm_catalog_no_table(name, err);
    g_autofree char *action = g_strconcat("load ", name, NULL);
    return lm_rest_check(rest->client, reply, action, err);
}

static enum lm_code rest_find(struct lm_catalog *catalog, const char *name, struct lm_error *err)
{
    const struct lm_rest_catalog *rest = (struct lm_rest_catalog *)catalog;
    g_autofree char *path = NULL;
    LM_TRY(lm_rest_table_path(rest->client, name, &path, err));
    bool has_head =
        lm_rest_advertises(rest->client, "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}");
    struct lm_rest_request request = {.method = "HEAD", .path = path};
    g_auto(lm_rest_reply) reply = {0};
    if (has_head || !lm_json_get(rest->client->config, "endpoints")) {
        LM_TRY(lm_rest_send(rest->client, &request, &reply, err));
        if (reply.response.status / 100 == 2)
            return LM_OK;
        /* From a server that has not said that it knows HEAD, a 404 may mean that it does not. */
        if (reply.response.status == 404 && has_head)
            return lm_catalog_no_table(name, err);
        /* That has been tried until the deadline already. */
        if (reply.response.status >= 500 && reply.response.status != 501)
            return check_loaded(rest, name, &reply, err);
    }
    request.method = "GET";
    LM_TRY(lm_rest_send(rest->client, &request, &reply, err));
    if (reply.response.status == 400) /* a name that this server would never allow */
        return lm_catalog_no_table(name, err);
    return check_loaded(rest, name, &reply, err);
}

static enum lm_code rest_load(struct lm_catalog *catalog, const char *name, struct lm_table *known,
                              struct lm_table **table, struct lm_error *err)
{
    struct lm_rest_catalog *rest = (struct lm_rest_catalog *)catalog;
    g_autofree char *path = NULL;
    LM_TRY(lm_rest_table_path(rest->client, name, &path, err));
    g_autofree char *condition =
        known && known->version ? g_strconcat("If-None-Match: ", known->version, NULL) : NULL;
    struct lm_rest_request request = {.method = "GET", .path = path, .header = condition};
    g_auto(lm_rest_reply) reply = {0};
    LM_TRY(lm_rest_send_load(rest->client, path, request, &reply, err));
    if (condition && reply.response.status == 304) {
        *table = lm_ref(known);
        return LM_OK;
    }
    LM_TRY(check_loaded(rest, name, &reply, err));
    return lm_rest_table(rest, path, &reply, known, table, err);
}

static enum lm_code rest_check_name(struct lm_catalog *catalog, const char *name,
                                    struct lm_error *err)
{
    const struct lm_rest_client *client = ((struct lm_rest_catalog *)catalog)->client;
    if (lm_rest_lacks(client, "POST /v1/{prefix}/namespaces/{namespace}/tables"))
        return lm_fail(err, LM_READ_ONLY, "%s does not create tables; make %s with another tool",
                       client->url, name);
    return lm_catalog_check_qualified(name, err);
}

static void rest_clear(struct lm_catalog *catalog)
{
    lm_unref(((struct lm_rest_catalog *)catalog)->client);
}

static const struct lm_catalog_ops rest_ops = {
    .list = lm_rest_list,
    .find = rest_find,
    .load = rest_load,
    .check_name = rest_check_name,
    .create = lm_rest_create,
    .commit = lm_rest_commit,
    .drop = lm_rest_drop,
    .rename = lm_rest_rename,
    .clear = rest_clear,
};

enum lm_code lm_rest_catalog_open(const struct lm_catalog_options *options,
                                  struct lm_catalog **catalog, struct lm_error *err)
{
    struct lm_rest_catalog *rest = lm_catalog_new(sizeof *rest, &rest_ops, options);
    *catalog = &rest->base;
    LM_TRY(lm_rest_client_open(options, &rest->client, err));

    /* Some servers give their configuration to anyone, so it proves neither keys nor prefix. */
    struct lm_rest_request request = {.method = "GET", .path = "namespaces"};
    g_auto(lm_rest_reply) reply = {0};
    LM_TRY(lm_rest_send(rest->client, &request, &reply, err));
    return lm_rest_check(rest->client, &reply, "list the namespaces", err);
}
