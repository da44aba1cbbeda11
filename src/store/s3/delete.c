/* Deleting: DeleteObjects where it works, and a DELETE for each key that it leaves in doubt. */
#include <string.h>

#include "lakemount/base/log.h"
#include "lakemount/base/thread.h"
#include "store/s3/request.h"

enum {
    PARALLEL_DELETES = 16
};

struct deletion {
    struct lm_s3 *s3;
    struct lm_delete_batch *batch;
};

enum lm_code lm_s3_delete(struct lm_s3 *s3, const char *location, struct lm_error *err)
{
    LM_SCOPED_S3_REQUEST struct lm_s3_request request = {
        .s3 = s3, .location = location, .http.method = "DELETE"};
    enum lm_code code = lm_s3_request_run(&request, err);
    return code == LM_NOT_FOUND ? LM_OK : code;
}

enum lm_code lm_s3_remove(void *s3, const char *location, struct lm_error *err)
{
    LM_TRY(lm_s3_delete(s3, location, err));
    return lm_s3_abort_uploads_to(s3, location, err);
}

/* XML has no control characters, and a parser that trims or normalises would name another key. */
static bool xml_carries(const char *key)
{
    if (!g_utf8_validate(key, -1, NULL) || key[0] == ' ' || key[0] == '/' ||
        g_str_has_suffix(key, " "))
        return false;
    for (const char *at = key; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (g_unichar_iscntrl(character) || character == 0x2028 || character == 0xfffe ||
            character == 0xffff)
            return false;
    }
    return true;
}

/* Maps each key in the document to its flag in batch->gone. */
static GString *list_keys(struct lm_delete_batch *batch, GHashTable *flags)
{
    GString *body = g_string_new("<Delete xmlns=\"" LM_S3_XML_NAMESPACE "\">");
    for (size_t i = 0; i < batch->count; i++) {
        const char *key = lm_s3_key_of(batch->locations[i]);
        if (!xml_carries(key) || !g_hash_table_insert(flags, (void *)key, &batch->gone[i]))
            continue;
        g_autofree char *escaped = g_markup_escape_text(key, -1);
        g_string_append_printf(body, "<Object><Key>%s</Key></Object>", escaped);
    }
    return g_string_append(body, "</Delete>");
}

static enum lm_code delete_together(struct lm_s3 *s3, struct lm_delete_batch *batch,
                                    struct lm_error *err)
{
    g_autoptr(GHashTable) flags = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) body = list_keys(batch, flags);
    LM_SCOPED_S3_REQUEST struct lm_s3_request request = {
        .s3 = s3,
        .location = batch->locations[0],
        .query = "delete=",
        .http = {.method = "POST", .body = body->str, .body_length = body->len, .slow = true},
        .headers = {"Content-Type: application/xml"},
        .to_bucket = true};
    LM_TRY(lm_s3_request_locate(&request, err));
    if (g_hash_table_size(flags) < 2 || lm_s3_bucket_recall(s3, request.bucket).lacks_batch_delete)
        return LM_OK;
    struct lm_checksum checksum;
    LM_TRY(lm_checksum_bytes(body->str, body->len, &checksum, err));
    lm_s3_request_add_checksum(&request, &checksum);
    enum lm_code code = lm_s3_request_run(&request, err);
    long status = request.response.status;
    if (code == LM_UNSUPPORTED || status == 400 || status == 404 || status == 405 ||
        status == 501) {
        lm_log(LM_INFO, "bucket %s: deleting objects one at a time, since %s", request.bucket,
               err->text);
        lm_s3_bucket_learn(s3, request.bucket, &(struct lm_s3_bucket){.lacks_batch_delete = true});
        return LM_OK;
    }
    if (code != LM_OK)
        return code == LM_DENIED ? LM_OK : code;
    LM_SCOPED_XML struct lm_xml *root = lm_xml_parse(request.response.body);
    for (const struct lm_xml *entry = root ? root->child : NULL; entry; entry = entry->next) {
        bool *gone = g_hash_table_lookup(flags, lm_xml_text(entry, "Key") ?: "");
        if (gone && lm_xml_is(entry, "Deleted"))
            *gone = true;
    }
    return LM_OK;
}

static enum lm_code delete_alone(void *context, size_t index, struct lm_error *err)
{
    const struct deletion *deletion = context;
    struct lm_delete_batch *batch = deletion->batch;
    if (batch->gone[index])
        return LM_OK;
    LM_SCOPED_S3_REQUEST struct lm_s3_request request = {
        .s3 = deletion->s3, .location = batch->locations[index], .http.method = "DELETE"};
    enum lm_code code = lm_s3_request_run(&request, err);
    batch->gone[index] = code == LM_OK || code == LM_NOT_FOUND;
    if (batch->gone[index])
        return LM_OK;
    batch->refusals[index] = g_memdup2(err, sizeof *err);
    long status = request.response.status;
    /* A missing bucket, or a store that is down or overloaded, would fail every other key too. */
    bool about_this_key = status / 100 == 4 && status != 404 && status != 408 && status != 429;
    return about_this_key ? LM_OK : code;
}

enum lm_code lm_s3_remove_batch(void *s3, struct lm_delete_batch *batch, struct lm_error *err)
{
    LM_TRY(delete_together(s3, batch, err));
    if (!memchr(batch->gone, false, batch->count))
        return LM_OK;
    return lm_parallel(batch->count, PARALLEL_DELETES, delete_alone, &(struct deletion){s3, batch},
                       err);
}
