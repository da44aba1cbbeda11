/* From a REST catalog's reply to a table. */
#include <string.h>

#include "catalog/rest/rest.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"

/* A server's word does not open a local directory: the metadata file must really be in it. */
static struct lm_store *confine(const struct lm_rest_catalog *rest, const char *location)
{
    g_autofree char *home = lm_metadata_file_home(location);
    bool believable =
        !lm_location_is_local(location) ||
        (lm_metadata_file_stem(location) && g_file_test(location, G_FILE_TEST_IS_REGULAR));
    return believable ? lm_catalog_confine(&rest->base, home)
                      : lm_catalog_confine_to_allowed(&rest->base);
}

static enum lm_code parse_inline(const struct lm_rest_catalog *rest, const cJSON *json,
                                 const struct lm_table *previous, struct lm_metadata **metadata,
                                 struct lm_error *err)
{
    g_autofree char *text = lm_json_print(json, false);
    if (previous && strcmp(text, previous->metadata->text->str) == 0)
        *metadata = lm_ref(previous->metadata);
    else if (lm_metadata_parse(text, strlen(text), metadata, err) != LM_OK)
        return lm_error_wrap(err, "the metadata from %s", rest->client->url);
    return LM_OK;
}

/* A few servers keep metadata in no file, and name none. */
static char *metadata_location(const lm_rest_reply *reply)
{
    const char *named = lm_json_string(reply->json, "metadata-location");
    if (named && *named)
        return lm_location_normalize(named);
    const char *table = lm_json_string(lm_json_get(reply->json, "metadata"), "location");
    g_autofree char *home = table ? lm_location_normalize(table) : NULL;
    return home ? lm_location_join(home, "metadata/") : NULL;
}

/* kept_store, unless NULL, serves in place of the reply's storage settings. */
static enum lm_code build_table(struct lm_rest_catalog *rest, const char *path,
                                const lm_rest_reply *reply, struct lm_table *previous,
                                struct lm_store *kept_store, struct lm_table **table,
                                struct lm_error *err)
{
    g_autofree char *location = metadata_location(reply);
    if (!location)
        return lm_fail(err, LM_CORRUPT, "%s sent neither metadata nor its location",
                       rest->client->url);
    bool inherits = kept_store && lm_location_is_s3(location);
    LM_SCOPED struct lm_store *store = inherits ? lm_ref(kept_store) : confine(rest, location);

    const cJSON *json = lm_json_get(reply->json, "metadata");
    bool same_file = previous && lm_text_equal(previous->metadata_location, location);
    LM_SCOPED struct lm_metadata *metadata = NULL;
    if (json)
        LM_TRY(parse_inline(rest, json, previous, &metadata, err));
    else if (same_file)
        metadata = lm_ref(previous->metadata);
    const char *etag = lm_properties_get(reply->response.headers, "etag");
    if (same_file && metadata == previous->metadata && lm_text_equal(etag, previous->version)) {
        *table = lm_ref(previous);
        return LM_OK;
    }

    g_autofree char *home =
        metadata ? lm_location_normalize(metadata->location) : lm_metadata_file_home(location);
    if (!inherits)
        LM_TRY(lm_rest_vend(rest->client, path, reply->json, home, &store, err));
    if (!metadata)
        LM_TRY(lm_metadata_file_parse(store, location, &metadata, NULL, err));
    LM_TRY(lm_metadata_file_table(metadata, store, location, NULL, table, err));
    (*table)->version = g_strdup(etag);
    return LM_OK;
}

/* The server then applies row filters and column masks, which the stored files would bypass. */
static enum lm_code refuse_server_planning(const struct lm_rest_catalog *rest,
                                           const lm_rest_reply *reply, struct lm_error *err)
{
    const char *mode = lm_rest_table_setting(rest->client, reply->json, "scan-planning-mode");
    if (!mode || g_ascii_strcasecmp(mode, "server") != 0)
        return LM_OK;
    return lm_fail(err, LM_UNSUPPORTED,
                   "the catalog sets scan-planning-mode=server, which forbids reading the table's "
                   "manifests; read it with an engine that lets the catalog plan its scans");
}

enum lm_code lm_rest_table(struct lm_rest_catalog *rest, const char *path,
                           const lm_rest_reply *reply, struct lm_table *previous,
                           struct lm_table **table, struct lm_error *err)
{
    LM_TRY(refuse_server_planning(rest, reply, err));
    return build_table(rest, path, reply, previous, NULL, table, err);
}

enum lm_code lm_rest_committed_table(struct lm_rest_catalog *rest, const char *path,
                                     const lm_rest_reply *reply, struct lm_table *base,
                                     struct lm_table **table, struct lm_error *err)
{
    struct lm_store *kept_store = lm_location_is_s3(base->root) ? base->store : NULL;
    return build_table(rest, path, reply, base, kept_store, table, err);
}

enum lm_code lm_rest_draft(struct lm_rest_catalog *rest, const char *path,
                           const lm_rest_reply *reply, struct lm_table **draft,
                           struct lm_error *err)
{
    LM_TRY(refuse_server_planning(rest, reply, err));
    const cJSON *json = lm_json_get(reply->json, "metadata");
    if (!json)
        return lm_fail(err, LM_CORRUPT, "%s sent no metadata for the new table", rest->client->url);
    LM_SCOPED struct lm_metadata *metadata = NULL;
    LM_TRY(parse_inline(rest, json, NULL, &metadata, err));
    g_autofree char *home = lm_location_normalize(metadata->location);
    LM_SCOPED struct lm_store *store = lm_location_is_local(home)
                                           ? lm_catalog_confine_to_allowed(&rest->base)
                                           : lm_catalog_confine(&rest->base, home);
    LM_TRY(lm_rest_vend(rest->client, path, reply->json, home, &store, err));
    *draft = lm_table_new(metadata, store, NULL, NULL);
    (*draft)->draft = true;
    return LM_OK;
}
