/* Sends a commit, a drop or a rename, and sorts the reply into applied, refused and unknown. */
#include <string.h>

#include "catalog/rest/rest.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

enum {
    MAX_SENDS = 4,
    FIRST_WAIT_MS = 100,
    LONGEST_WAIT_S = 10,
};

static cJSON *identifier_of(const char *name)
{
    g_auto(GStrv) levels = lm_identifier_parse(name);
    cJSON *identifier = cJSON_CreateObject();
    lm_json_set(
        identifier, "namespace",
        cJSON_CreateStringArray((const char *const *)levels, (int)g_strv_length(levels) - 1));
    lm_json_set_string(identifier, "name", lm_identifier_table(levels));
    return identifier;
}

static cJSON *build_body(const char *name, const struct lm_commit *commit)
{
    cJSON *body = cJSON_CreateObject();
    lm_json_set(body, "identifier", identifier_of(name));
    lm_json_set(body, "requirements", cJSON_Duplicate(commit->requirements, true));
    lm_json_set(body, "updates", cJSON_Duplicate(commit->updates, true));
    return body;
}

/* For how long the server remembers an Idempotency-Key; 0 if it does not. */
static int64_t key_lifetime_ms(const struct lm_rest_client *client)
{
    const char *text = lm_json_string(client->config, "idempotency-key-lifetime");
    int64_t lifetime_ms;
    return text && lm_duration_parse(text, &lifetime_ms) ? lifetime_ms : 0;
}

static bool leaves_doubt(enum lm_code code, long status)
{
    return code == LM_UNKNOWN || (code == LM_OK && (status >= 500 || status == 408));
}

/* How long to wait before sending the same request again; -1 if that must not be done. */
static int64_t wait_before_resend(enum lm_code code, const lm_rest_reply *reply, unsigned sends,
                                  bool key_is_live)
{
    long status = code == LM_OK ? reply->response.status : 0;
    const char *after = status ? lm_properties_get(reply->response.headers, "retry-after") : NULL;
    bool invited = status == 503 && after;
    if (sends == MAX_SENDS || !(invited || (key_is_live && leaves_doubt(code, status))))
        return -1;
    int64_t seconds;
    if (after && lm_parse_int64(after, &seconds) && seconds >= 0)
        return seconds <= LONGEST_WAIT_S ? seconds * 1000 : -1;
    return lm_backoff_ms(sends - 1, FIRST_WAIT_MS, LONGEST_WAIT_S * 1000);
}

/* table is the path of one whose own token is to be used, or "".
 * in_doubt tells whether any of the sends may have been applied without our hearing so. */
static enum lm_code deliver(const struct lm_rest_client *client, const char *table,
                            struct lm_rest_request request, lm_rest_reply *reply, bool *in_doubt,
                            struct lm_error *err)
{
    int64_t lifetime_ms = key_lifetime_ms(client);
    int64_t key_usable_until_ms = lm_monotonic_ms() + lifetime_ms / 2;
    g_autofree char *key =
        lifetime_ms > 0 ? g_strconcat("Idempotency-Key: ", lm_uuid_ordered().text, NULL) : NULL;
    request.header = key;
    *in_doubt = false;
    for (unsigned sends = 1;; sends++) {
        enum lm_code code = lm_rest_send_for_table(client, table, request, reply, err);
        *in_doubt |= leaves_doubt(code, reply->response.status);
        int64_t wait_ms =
            wait_before_resend(code, reply, sends, key && lm_monotonic_ms() < key_usable_until_ms);
        if (wait_ms < 0)
            return code;
        LM_TRY(lm_sleep_ms(wait_ms, err));
    }
}

/* Java's handlers answer 400 to a stale sequence number, which a new attempt would mend. */
static bool has_moved(struct lm_catalog *catalog, const char *name, struct lm_table *base)
{
    LM_SCOPED struct lm_table *current = NULL;
    struct lm_error ignored;
    return lm_catalog_load(catalog, name, base, &current, &ignored) == LM_OK &&
           !lm_text_equal(current->metadata_location, base->metadata_location);
}

static bool is_s3_tables(const struct lm_rest_client *client)
{
    const char *warehouse = lm_properties_get(client->properties, "warehouse") ?: "";
    return lm_text_equal(lm_properties_get(client->properties, "rest.signing-name"), "s3tables") ||
           strstr(warehouse, ":s3tablescatalog/"); /* through Glue */
}

static void warn_of_stopped_expiry(const char *name, const struct lm_commit *commit,
                                   const struct lm_table *base)
{
    for (const cJSON *update = commit->updates->child; update; update = update->next) {
        const char *ref = lm_json_string(update, "ref-name");
        if (lm_text_equal(lm_json_string(update, "action"), "set-snapshot-ref") &&
            !lm_text_equal(ref, LM_MAIN_BRANCH) && !lm_metadata_ref(base->metadata, ref))
            lm_log(LM_WARNING,
                   "%s: S3 Tables expires no snapshot of a table that has a tag or a branch; drop "
                   "the ref %s when it is no longer needed",
                   name, ref);
    }
}

enum lm_code lm_rest_commit(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                            const struct lm_commit *commit, struct lm_table **table,
                            struct lm_error *err)
{
    struct lm_rest_catalog *rest = (struct lm_rest_catalog *)catalog;
    g_autofree char *path = NULL;
    LM_TRY(lm_rest_table_path(rest->client, name, &path, err));
    g_autoptr(cJSON) body = build_body(name, commit);
    g_auto(lm_rest_reply) reply = {0};
    bool in_doubt;
    struct lm_rest_request request = {.method = "POST", .path = path, .body = body};
    enum lm_code code = deliver(rest->client, path, request, &reply, &in_doubt, err);
    long status = code == LM_OK ? reply.response.status : 0;
    g_autofree char *action = g_strconcat("commit to ", name, NULL);
    if (code == LM_OK)
        code = lm_rest_check(rest->client, &reply, action, err);
    if (code == LM_OK)
        code = lm_rest_committed_table(rest, path, &reply, base, table, err);
    if (code == LM_OK && is_s3_tables(rest->client))
        warn_of_stopped_expiry(name, commit, base);
    if (code == LM_OK)
        return LM_OK;

    /* After a doubtful send even a 409 may be the echo of our own commit. */
    if (in_doubt || status / 100 == 2)
        return lm_fail(err, LM_UNKNOWN, "%s", err->text);
    if (status == 409 || (status == 400 && has_moved(catalog, name, base)))
        return lm_fail(err, LM_CONFLICT, "the catalog refused the commit to %s: %s", name,
                       reply.reason);
    return code;
}

/* Sends a request that has no answer but its status. verb is "drop" or "rename". */
static enum lm_code change_name(const struct lm_rest_client *client, struct lm_rest_request request,
                                const char *verb, const char *name, struct lm_error *err)
{
    g_auto(lm_rest_reply) reply = {0};
    bool in_doubt;
    enum lm_code code = deliver(client, "", request, &reply, &in_doubt, err);
    long status = code == LM_OK ? reply.response.status : 0;
    if (status / 100 == 2)
        return LM_OK;
    g_autofree char *action = g_strconcat(verb, " ", name, NULL);
    if (code == LM_OK)
        lm_rest_check(client, &reply, action, err);
    if (in_doubt)
        err->code = LM_UNKNOWN;
    else if (status == 404)
        err->code = LM_NOT_FOUND;
    else if (status == 405 || status == 406)
        err->code = LM_UNSUPPORTED;
    else if (status == 409)
        err->code = request.body ? LM_EXISTS : LM_CONFLICT;
    return err->code;
}

enum lm_code lm_rest_drop(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                          struct lm_error *err)
{
    const struct lm_rest_client *client = ((struct lm_rest_catalog *)catalog)->client;
    g_autofree char *path = NULL;
    LM_TRY(lm_rest_table_path(client, name, &path, err));
    if (base) {
        LM_SCOPED struct lm_table *current = NULL;
        LM_TRY(lm_catalog_load(catalog, name, base, &current, err));
        if (!lm_text_equal(current->metadata_location, base->metadata_location) ||
            !lm_text_equal(current->metadata->uuid, base->metadata->uuid))
            return lm_catalog_lost_race(name, err);
    }
    /* Said outright, since a server with another default would delete the data. */
    g_autofree char *target = g_strconcat(path, "?purgeRequested=false", NULL);
    struct lm_rest_request request = {.method = "DELETE", .path = target};
    return change_name(client, request, "drop", name, err);
}

enum lm_code lm_rest_rename(struct lm_catalog *catalog, const char *name, const char *new_name,
                            struct lm_error *err)
{
    const struct lm_rest_client *client = ((struct lm_rest_catalog *)catalog)->client;
    if (lm_rest_lacks(client, "POST /v1/{prefix}/tables/rename"))
        return lm_fail(err, LM_UNSUPPORTED, "%s does not rename tables", client->url);
    g_auto(GStrv) levels = lm_identifier_parse(new_name);
    LM_TRY(lm_rest_ensure_namespace(client, levels, g_strv_length(levels) - 1, err));
    g_autoptr(cJSON) body = cJSON_CreateObject();
    lm_json_set(body, "source", identifier_of(name));
    lm_json_set(body, "destination", identifier_of(new_name));
    struct lm_rest_request request = {.method = "POST", .path = "tables/rename", .body = body};
    return change_name(client, request, "rename", name, err);
}
