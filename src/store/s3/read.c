/* Ranged reads that stream, and resume where they broke. Each answer's length and ETag are checked
 * before any of its bytes are passed on. */
#include <inttypes.h>
#include <string.h>

#include "store/s3/request.h"

struct reading {
    struct lm_range_read *read;
    struct lm_s3_request request;
    uint64_t delivered;
    char range[64];
    struct lm_error refusal; /* LM_OK unless the read can't go on */

    /* Of the current answer. */
    bool checked;
    uint64_t position; /* in the object, of its next byte */
    uint64_t end;
};

static uint64_t next_wanted(const struct reading *reading)
{
    return reading->read->offset + reading->delivered;
}

static enum lm_code prepare(void *context, struct lm_http_request *http, struct lm_error *err)
{
    struct reading *reading = context;
    const struct lm_range_read *read = reading->read;
    if (reading->refusal.code != LM_OK) {
        *err = reading->refusal;
        return err->code;
    }
    reading->checked = false;
    /* If the connection broke after the last byte, that byte is asked for again and dropped. */
    uint64_t last = read->offset + read->length - 1;
    g_snprintf(reading->range, sizeof reading->range, "Range: bytes=%" PRIu64 "-%" PRIu64,
               MIN(next_wanted(reading), last), last);
    reading->request.headers[0] = read->length ? reading->range : NULL;
    return lm_s3_request_prepare(&reading->request, http, err);
}

static bool take_number(const char **text, char terminator, uint64_t *value)
{
    char *end = NULL;
    if (!g_ascii_isdigit(**text))
        return false;
    *value = g_ascii_strtoull(*text, &end, 10);
    *text = end + 1;
    return *end == terminator;
}

static enum lm_code locate_answer(struct reading *reading, const struct lm_http_response *response,
                                  struct lm_object_info *info, struct lm_error *err)
{
    enum lm_code code = lm_s3_info_from_headers(response, info, err);
    if (response->status != 206) {
        /* The store ignored the range, and is sending the whole object. */
        reading->position = 0;
        reading->end = info->size;
        return code;
    }
    const char *range = lm_http_header(response, "content-range") ?: "";
    const char *at = g_str_has_prefix(range, "bytes ") ? range + strlen("bytes ") : "";
    uint64_t last = 0;
    if (!take_number(&at, '-', &reading->position) || !take_number(&at, '/', &last) ||
        !take_number(&at, '\0', &info->size) || reading->position > last || last >= info->size ||
        reading->position > next_wanted(reading))
        return lm_fail(err, LM_IO, "the store answered '%s' with the range '%s'", reading->range,
                       range);
    reading->end = last + 1;
    return LM_OK;
}

static enum lm_code check_answer(struct reading *reading, const struct lm_http_response *response,
                                 struct lm_error *err)
{
    struct lm_range_read *read = reading->read;
    struct lm_object_info info;
    struct lm_error problem;
    reading->checked = true;
    if (locate_answer(reading, response, &info, &problem) != LM_OK)
        return lm_fail(err, LM_IO, "%s", problem.text);
    if (read->version[0] && strcmp(read->version, info.version) != 0)
        return lm_fail(err, LM_CORRUPT,
                       "the object changed while it was being read (ETag %s, then %s); a table's "
                       "files must never be overwritten",
                       read->version, info.version);
    if (info.size != read->object_size)
        return lm_fail(err, LM_CORRUPT,
                       "the object has %" PRIu64 " bytes where %" PRIu64
                       " were expected; if the manifest is wrong, mount with size=object",
                       info.size, read->object_size);
    if (!read->version[0])
        g_strlcpy(read->version, info.version, sizeof read->version);
    return LM_OK;
}

static enum lm_intake receive(void *context, const struct lm_http_response *response,
                              const void *bytes, size_t length)
{
    struct reading *reading = context;
    struct lm_range_read *read = reading->read;
    if (!reading->checked && !lm_s3_describes_object(response))
        return LM_INTAKE_BUFFER;
    if (!reading->checked && check_answer(reading, response, &reading->refusal) != LM_OK)
        return LM_INTAKE_STOP;
    uint64_t start = reading->position;
    uint64_t from = next_wanted(reading);
    uint64_t limit = MIN(read->offset + read->length, reading->end);
    reading->position += length;
    uint64_t to = MIN(reading->position, limit);
    if (to > from) {
        reading->delivered += to - from;
        read->data(read, (const char *)bytes + (from - start), to - from);
    }
    if (reading->position > limit)
        return LM_INTAKE_STOP;
    return to > from ? LM_INTAKE_KEPT : LM_INTAKE_SKIPPED;
}

static enum lm_verdict judge(void *context, const struct lm_http_response *response,
                             struct lm_error *err)
{
    struct reading *reading = context;
    if (response->status == 416) {
        lm_fail(err, LM_CORRUPT,
                "the object is shorter than the %" PRIu64
                " bytes expected; if the manifest is wrong, mount with size=object",
                reading->read->object_size);
        return LM_VERDICT_FINISH;
    }
    enum lm_verdict verdict = lm_s3_request_judge(&reading->request, response, err);
    if (err->code != LM_OK)
        return verdict;
    if (!reading->checked)
        check_answer(reading, response, &reading->refusal);
    if (reading->refusal.code != LM_OK) {
        *err = reading->refusal;
        return LM_VERDICT_FINISH;
    }
    if (reading->delivered == reading->read->length)
        return LM_VERDICT_FINISH;
    lm_fail(err, LM_IO, "the store sends less than was asked for");
    return LM_VERDICT_RETRY;
}

static void done(void *context, struct lm_http_outcome *outcome)
{
    struct reading *reading = context;
    struct lm_range_read *read = reading->read;
    bool failed = outcome->error.code != LM_OK;
    if (failed)
        lm_error_wrap(&outcome->error, "%s", read->location);
    lm_s3_request_clear(&reading->request);
    lm_unref(reading->request.s3);
    g_free(reading);
    read->done(read, failed ? &outcome->error : NULL);
}

void lm_s3_read_start(struct lm_http *http, struct lm_s3 *s3, const struct lm_error *refusal,
                      struct lm_range_read *read)
{
    static const struct lm_http_steps steps = {prepare, receive, judge, done};
    struct reading *reading = g_new0(struct reading, 1);
    reading->read = read;
    reading->request = (struct lm_s3_request){
        .s3 = lm_ref(s3), .location = read->location, .http.method = "GET", .gives_object = true};
    if (!s3)
        reading->refusal = *refusal;
    else if (read->offset > read->object_size || read->length > read->object_size - read->offset)
        lm_fail(&reading->refusal, LM_INVALID, "the range to read ends after the object does");
    lm_http_start(http, &steps, reading, read->urgent, &read->ticket);
}
