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

    if (!inherits)
        LM_TRY(lm_rest_vend(rest->client, path, reply->json, &store, err));
    if (!metadata)
        LM_TRY(lm_metadata_file_parse(store, location, &metadata, NULL, err));
    *table = lm_metadata_file_table(metadata, store, location);
    (*table)->version = g_strdup(etag);
    return LM_OK;
}

enum lm_code lm_rest_table(struct lm_rest_catalog *rest, const char *path,
                           const lm_rest_reply *reply, struct lm_table *previous,
                           struct lm_table **table, struct lm_error *err)
{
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
    const cJSON *json = lm_json_get(reply->json, "metadata");
    if (!json)
        return lm_fail(err, LM_CORRUPT, "%s sent no metadata for the new table", rest->client->url);
    LM_SCOPED struct lm_metadata *metadata = NULL;
    LM_TRY(parse_inline(rest, json, NULL, &metadata, err));
    g_autofree char *home = lm_location_normalize(metadata->location);
    LM_SCOPED struct lm_store *store = lm_location_is_local(home)
                                           ? lm_catalog_confine_to_allowed(&rest->base)
                                           : lm_catalog_confine(&rest->base, home);
    LM_TRY(lm_rest_vend(rest->client, path, reply->json, &store, err));
    *draft = lm_table_new(metadata, store, NULL, NULL);
    (*draft)->draft = true;
    return LM_OK;
}
