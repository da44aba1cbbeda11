#include "lakemount/query/query.h"

#include <errno.h>
#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/query/request.h"

enum {
    REQUEST_LIMIT = 4 << 20,
    UNREAD_LIMIT = 16 << 20,
};

struct lm_query {
    const struct lm_query_context *context;
    pthread_mutex_t request_lock; /* guards request and kept; taken before answers_lock */
    GString *request;
    void *kept;
    pthread_mutex_t answers_lock; /* guards the rest */
    GQueue answers;               /* of GStrings */
    size_t consumed;              /* of the first */
    size_t unread;
};

static const struct operation {
    const char *name;
    enum lm_code (*answer)(struct lm_query_request *request, struct lm_error *err);
} operations[] = {
    {"log", lm_answer_log},
    {"lineage", lm_answer_lineage},
    {"files", lm_answer_files},
    {"diff", lm_answer_diff},
    {"verify", lm_answer_verify},
    {"datasets", lm_answer_datasets},
    {"status", lm_answer_status},
    {"check-name", lm_answer_check_name},
    {"stage", lm_answer_stage},
    {"progress", lm_answer_progress},
    {"begin-run", lm_answer_begin_run},
    {"end-run", lm_answer_end_run},
    {"run-inputs", lm_answer_run_inputs},
    {"rows", lm_answer_rows},
    {"summary", lm_answer_summary},
    {"stored-path", lm_answer_stored_path},
    {"diff-rows", lm_answer_diff_rows},
};

struct lm_query *lm_query_open(const struct lm_query_context *context)
{
    struct lm_query *query = g_new0(struct lm_query, 1);
    query->context = context;
    query->request = g_string_new(NULL);
    pthread_mutex_init(&query->request_lock, NULL);
    pthread_mutex_init(&query->answers_lock, NULL);
    return query;
}

static void free_string(void *string)
{
    g_string_free(string, TRUE);
}

void lm_query_close(struct lm_query *query)
{
    if (!query)
        return;
    lm_unref(query->kept);
    g_string_free(query->request, TRUE);
    g_queue_clear_full(&query->answers, free_string);
    pthread_mutex_destroy(&query->request_lock);
    pthread_mutex_destroy(&query->answers_lock);
    g_free(query);
}

static enum lm_code dispatch(struct lm_query *query, struct lm_query_request *request,
                             struct lm_error *err)
{
    g_autoptr(cJSON) arguments = NULL;
    if (lm_json_parse(query->request->str, query->request->len, &arguments, err) != LM_OK)
        return lm_fail(err, LM_INVALID, "a request is one line of JSON: %s", err->text);
    if (lm_json_int(arguments, "version", 0) != LM_QUERY_VERSION)
        return lm_fail(err, LM_UNSUPPORTED,
                       "this mount (lakemount " LM_VERSION ") takes requests of version %d; use "
                       "the same lakemount for the mount and the command",
                       LM_QUERY_VERSION);
    const char *name = lm_json_string(arguments, "op");
    request->arguments = arguments;
    for (size_t i = 0; i < G_N_ELEMENTS(operations); i++) {
        if (lm_text_equal(name, operations[i].name))
            return operations[i].answer(request, err);
    }
    return lm_fail(err, LM_UNSUPPORTED,
                   "this mount (lakemount " LM_VERSION ") has no request \"%s\"", name ? name : "");
}

static void queue_answer(struct lm_query *query, cJSON *answer, GQueue *body)
{
    size_t bytes = 0;
    for (const GList *link = body->head; link; link = link->next)
        bytes += ((const GString *)link->data)->len;
    if (bytes > 0)
        lm_json_set_int(answer, "bytes", (int64_t)bytes);
    g_autofree char *json = lm_json_print(answer, false);
    g_queue_push_head(body, g_string_append_c(g_string_new(json), '\n'));
    LM_LOCKED(&query->answers_lock);
    query->unread += strlen(json) + 1 + bytes;
    while (body->length > 0)
        g_queue_push_tail_link(&query->answers, g_queue_pop_head_link(body));
}

static void answer_request(struct lm_query *query, const struct lm_caller *caller)
{
    g_autoptr(cJSON) answer = cJSON_CreateObject();
    struct lm_query_request request = {
        .context = query->context, .caller = caller, .answer = answer, .kept = &query->kept};
    struct lm_error err;
    if (dispatch(query, &request, &err) != LM_OK) {
        g_queue_clear_full(&request.body, free_string);
        cJSON_Delete(answer);
        answer = cJSON_CreateObject();
        lm_json_set_string(answer, "error", err.text);
        lm_json_set_int(answer, "errno", lm_code_errno(err.code));
    }
    queue_answer(query, answer, &request.body);
}

static bool has_room(struct lm_query *query)
{
    LM_LOCKED(&query->answers_lock);
    return query->unread < UNREAD_LIMIT;
}

static int take_bytes(struct lm_query *query, const struct lm_caller *caller, const char *bytes,
                      size_t length)
{
    for (const char *end = bytes + length; bytes < end;) {
        const char *newline = memchr(bytes, '\n', end - bytes);
        size_t part = (newline ? newline : end) - bytes;
        if (query->request->len + part > REQUEST_LIMIT)
            return EMSGSIZE;
        g_string_append_len(query->request, bytes, part);
        if (!newline)
            break;
        if (!has_room(query))
            return ENOBUFS;
        answer_request(query, caller);
        g_string_truncate(query->request, 0);
        bytes = newline + 1;
    }
    return 0;
}

int lm_query_write(struct lm_query *query, const struct lm_caller *caller, const char *bytes,
                   size_t length)
{
    LM_LOCKED(&query->request_lock);
    int errnum = take_bytes(query, caller, bytes, length);
    if (errnum)
        g_string_truncate(query->request, 0);
    return errnum;
}

size_t lm_query_read(struct lm_query *query, char *buffer, size_t capacity)
{
    LM_LOCKED(&query->answers_lock);
    size_t filled = 0;
    while (filled < capacity && query->answers.length > 0) {
        const GString *first = g_queue_peek_head(&query->answers);
        size_t length = MIN(capacity - filled, first->len - query->consumed);
        memcpy(buffer + filled, first->str + query->consumed, length);
        filled += length;
        query->consumed += length;
        if (query->consumed == first->len) {
            free_string(g_queue_pop_head(&query->answers));
            query->consumed = 0;
        }
    }
    query->unread -= filled;
    return filled;
}
