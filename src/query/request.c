#include "lakemount/query/request.h"

#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/lake/version.h"
#include "lakemount/query/history.h"

void lm_version_clear(struct lm_version *version)
{
    lm_unref(g_steal_pointer(&version->table));
}

cJSON *lm_version_describe(const struct lm_version *version)
{
    cJSON *row = version->snapshot ? lm_snapshot_describe(version->table, version->snapshot)
                                   : cJSON_CreateObject();
    if (!version->snapshot)
        lm_json_set_id(row, "id", LM_NO_SNAPSHOT);
    lm_json_set_string(row, "dataset", lm_dataset_name(version->dataset));
    return row;
}

enum lm_code lm_query_dataset(const struct lm_query_request *request, const cJSON *naming,
                              struct lm_dataset **dataset, struct lm_error *err)
{
    const char *name = lm_json_string(naming, "dataset");
    if (!name)
        return lm_fail(err, LM_INVALID, "the request names no dataset");
    /* The kernel never asks for such a name, so no catalog expects one. */
    if (!*name || *name == '.' || strchr(name, '/') || strlen(name) > NAME_MAX)
        return lm_fail(err, LM_NOT_FOUND, "there is no dataset \"%s\"", name);
    return lm_lake_find(request->context->lake, name, dataset, err);
}

static enum lm_code find_snapshot(struct lm_version *version, enum lm_freshness freshness,
                                  int64_t id, struct lm_error *err)
{
    lm_version_clear(version);
    LM_TRY(lm_dataset_table(version->dataset, freshness, &version->table, err));
    version->snapshot = version->table ? lm_metadata_snapshot(version->table->metadata, id) : NULL;
    return LM_OK;
}

static enum lm_code find_version(const struct lm_query_request *request, const cJSON *naming,
                                 struct lm_version *version, struct lm_error *err)
{
    LM_TRY(lm_query_dataset(request, naming, &version->dataset, err));
    if (!lm_json_get(naming, "snapshot")) {
        LM_TRY(lm_dataset_table(version->dataset, LM_RECENT, &version->table, err));
        version->schema = version->table ? version->table->metadata->schema : NULL;
        return LM_OK;
    }
    const char *text = lm_json_string(naming, "snapshot");
    int64_t id = 0;
    if (!lm_parse_int64(text, &id))
        return lm_fail(err, LM_INVALID, "a snapshot id is a string of digits");
    LM_TRY(find_snapshot(version, LM_RECENT, id, err));
    if (!version->snapshot)
        LM_TRY(find_snapshot(version, LM_FRESH, id, err));
    if (!version->snapshot)
        return lm_fail(err, LM_NOT_FOUND, "%s has no snapshot %s; it may have expired",
                       lm_dataset_name(version->dataset), text);
    version->schema = lm_snapshot_schema(version->table->metadata, version->snapshot);
    return LM_OK;
}

enum lm_code lm_query_version(const struct lm_query_request *request, const cJSON *naming,
                              struct lm_version *version, struct lm_error *err)
{
    LM_TRY(find_version(request, naming, version, err));
    const char *uuid = lm_json_string(naming, "table_uuid");
    if (uuid && !(version->table && lm_text_equal(uuid, version->table->metadata->uuid)))
        return lm_fail(err, LM_NOT_FOUND, "%s is not the table that was recorded under that name",
                       lm_dataset_name(version->dataset));
    if (!lm_json_get(naming, "schema_id"))
        return LM_OK;
    int64_t id = lm_json_int(naming, "schema_id", -1);
    if (id < 0 || id > INT_MAX)
        return lm_fail(err, LM_INVALID, "a schema id is a whole number");
    version->schema = version->table ? lm_metadata_schema(version->table->metadata, (int)id) : NULL;
    if (!version->schema)
        return lm_fail(err, LM_NOT_FOUND, "%s has no schema %d; it may have expired",
                       lm_dataset_name(version->dataset), (int)id);
    return LM_OK;
}

size_t lm_query_offset(const struct lm_query_request *request, size_t count)
{
    int64_t offset = lm_json_int(request->arguments, "offset", 0);
    return offset < 0 ? 0 : MIN((uint64_t)offset, count);
}

void lm_query_set_next(struct lm_query_request *request, size_t end, size_t count)
{
    if (end < count)
        lm_json_set_int(request->answer, "next", (int64_t)end);
}

bool lm_path_is_within(const char *path, const char *within)
{
    size_t length = within ? strlen(within) : 0;
    return length == 0 ||
           (strncmp(path, within, length) == 0 && (path[length] == '\0' || path[length] == '/'));
}
