/* Creates a table through a REST catalog: staged where the server can, and empty where it can't. */
#include <string.h>

#include "catalog/rest/rest.h"
#include "lakemount/base/location.h"

/* table is the path of the one to be made, or NULL for a namespace. */
static enum lm_code post(const struct lm_rest_client *client, const char *table, const cJSON *body,
                         lm_rest_reply *reply, struct lm_error *err)
{
    g_autofree char *path = table ? lm_location_parent(table) : g_strdup("namespaces");
    struct lm_rest_request request = {.method = "POST", .path = path, .body = body};
    enum lm_code code = table ? lm_rest_send_load(client, table, request, reply, err)
                              : lm_rest_send(client, &request, reply, err);
    /* At worst an empty namespace or table was made; no version was. */
    return code == LM_UNKNOWN ? lm_fail(err, LM_IO, "%s", err->text) : code;
}

static enum lm_code get_namespace(const struct lm_rest_client *client, char **levels, size_t count,
                                  lm_rest_reply *reply, struct lm_error *err)
{
    g_autofree char *joined = lm_rest_namespace(client, levels, count);
    g_autofree char *path = g_strconcat("namespaces/", joined, NULL);
    return lm_rest_send(client, &(struct lm_rest_request){.method = "GET", .path = path}, reply,
                        err);
}

static enum lm_code is_namespace_missing(const struct lm_rest_client *client, char **levels,
                                         size_t count, bool *missing, struct lm_error *err)
{
    g_auto(lm_rest_reply) reply = {0};
    LM_TRY(get_namespace(client, levels, count, &reply, err));
    *missing = reply.response.status == 404;
    return LM_OK;
}

enum lm_code lm_rest_ensure_namespace(const struct lm_rest_client *client, char **levels,
                                      size_t count, struct lm_error *err)
{
    bool missing;
    LM_TRY(is_namespace_missing(client, levels, count, &missing, err));
    if (!missing)
        return LM_OK;
    if (count > 1)
        LM_TRY(lm_rest_ensure_namespace(client, levels, count - 1, err));
    g_autoptr(cJSON) body = cJSON_CreateObject();
    lm_json_set(body, "namespace",
                cJSON_CreateStringArray((const char *const *)levels, (int)count));
    lm_json_set(body, "properties", cJSON_CreateObject());
    g_auto(lm_rest_reply) reply = {0};
    LM_TRY(post(client, NULL, body, &reply, err));
    if (reply.response.status / 100 == 2)
        return LM_OK;
    /* Servers report a lost race with various statuses. */
    LM_TRY(is_namespace_missing(client, levels, count, &missing, err));
    return missing ? lm_rest_check(client, &reply, "create the namespace", err) : LM_OK;
}

static cJSON *copy_first(const cJSON *metadata, const char *key)
{
    return cJSON_Duplicate(cJSON_GetArrayItem(lm_json_get(metadata, key), 0), true);
}

static enum lm_code build_request(const char *table, const struct lm_table_definition *definition,
                                  cJSON *body, struct lm_error *err)
{
    LM_SCOPED struct lm_metadata *metadata = NULL;
    LM_TRY(lm_metadata_create(definition, "/", &metadata, err));
    g_autoptr(cJSON) json = NULL;
    LM_TRY(lm_json_parse(metadata->text->str, metadata->text->len, &json, err));
    lm_json_set_string(body, "name", table);
    lm_json_set(body, "schema", copy_first(json, "schemas"));
    lm_json_set(body, "partition-spec", copy_first(json, "partition-specs"));
    const cJSON *defined = lm_json_get(json, "properties");
    cJSON *properties = defined ? cJSON_Duplicate(defined, true) : cJSON_CreateObject();
    lm_json_set_int_text(lm_json_set(body, "properties", properties), "format-version",
                         metadata->format_version);
    return LM_OK;
}

static bool refuses_staging(long status)
{
    return status == 400 || status == 405 || status == 406 || status == 422 || status == 501;
}

static const char *location_among(const cJSON *properties)
{
    return lm_json_string(properties, "location") ?: lm_json_string(properties, "locationUri");
}

/* Below the namespace's location, or else below table-root. */
static enum lm_code choose_location(const struct lm_rest_client *client, char **identifier,
                                    cJSON *body, struct lm_error *err)
{
    g_auto(lm_rest_reply) reply = {0};
    LM_TRY(get_namespace(client, identifier, g_strv_length(identifier) - 1, &reply, err));
    const char *parent = location_among(lm_json_get(reply.json, "properties"));
    const char *root = lm_properties_get(client->properties, "table-root");
    g_autofree char *path = g_strjoinv("/", identifier);
    g_autofree char *location = NULL;
    if (parent && *parent)
        location = lm_location_join(parent, lm_identifier_table(identifier));
    else if (root)
        location = lm_location_join(root, path);
    else
        return lm_fail(err, LM_INVALID,
                       "the namespace has no location for a new table; give it one, or set "
                       "table-root=s3://BUCKET/PREFIX in config=");
    lm_json_set_string(body, "location", location);
    return LM_OK;
}

/* Asks first for what suits most servers, and then for what this one says that it wants. Glue
 * wants a location, and no staging. staged tells how the last request was made. */
static enum lm_code post_table(const struct lm_rest_client *client, const char *path,
                               char **identifier, cJSON *body, lm_rest_reply *reply, bool *staged,
                               struct lm_error *err)
{
    for (*staged = true;;) {
        lm_json_set(body, "stage-create", cJSON_CreateBool(*staged));
        LM_TRY(post(client, path, body, reply, err));
        long status = reply->response.status;
        bool wants_location = status == 400 && strcasestr(reply->reason, "location") &&
                              !lm_json_get(body, "location");
        if (wants_location && choose_location(client, identifier, body, err) == LM_OK)
            continue;
        if (!*staged || !refuses_staging(status))
            return wants_location ? lm_error_wrap(err, "the catalog says \"%s\"", reply->reason)
                                  : LM_OK;
        *staged = false;
    }
}

/* Some servers take no notice of stage-create, and register the table at once. */
static enum lm_code was_registered(struct lm_catalog *catalog, const char *name,
                                   const lm_rest_reply *reply, bool *registered,
                                   struct lm_error *err)
{
    *registered = false;
    if (!lm_json_string(reply->json, "metadata-location"))
        return LM_OK;
    LM_SCOPED struct lm_table *table = NULL;
    enum lm_code code = lm_catalog_load(catalog, name, NULL, &table, err);
    if (code == LM_NOT_FOUND)
        return LM_OK;
    LM_TRY(code);
    const char *uuid = lm_json_string(lm_json_get(reply->json, "metadata"), "table-uuid");
    *registered = !uuid || g_strcmp0(uuid, table->metadata->uuid) == 0;
    return LM_OK;
}

enum lm_code lm_rest_create(struct lm_catalog *catalog, const char *name,
                            const struct lm_table_definition *definition, struct lm_table **draft,
                            struct lm_error *err)
{
    struct lm_rest_catalog *rest = (struct lm_rest_catalog *)catalog;
    LM_TRY(lm_catalog_check_name(catalog, name, err));
    g_auto(GStrv) identifier = lm_identifier_parse(name);
    g_autofree char *path = NULL;
    LM_TRY(lm_rest_table_path(rest->client, name, &path, err));
    g_autoptr(cJSON) body = cJSON_CreateObject();
    LM_TRY(build_request(lm_identifier_table(identifier), definition, body, err));
    LM_TRY(lm_rest_ensure_namespace(rest->client, identifier, g_strv_length(identifier) - 1, err));

    g_auto(lm_rest_reply) reply = {0};
    bool staged;
    LM_TRY(post_table(rest->client, path, identifier, body, &reply, &staged, err));
    bool registered = !staged;
    if (reply.response.status == 409)
        return lm_fail(err, LM_CONFLICT, "could not create %s: %s", name, reply.reason);
    g_autofree char *action = g_strconcat("create ", name, NULL);
    LM_TRY(lm_rest_check(rest->client, &reply, action, err));
    if (!registered)
        LM_TRY(was_registered(catalog, name, &reply, &registered, err));
    return registered ? lm_rest_table(rest, path, &reply, NULL, draft, err)
                      : lm_rest_draft(rest, path, &reply, draft, err);
}
