#include "cli/client/client.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/thread.h"
#include "lakemount/query/request.h"

enum {
    READ_SIZE = 512 << 10,
    DATASETS_AT_ONCE = 8,
};

static bool means_daemon_gone(int errnum)
{
    return errnum == ENOTCONN || errnum == ECONNABORTED;
}

enum lm_code lm_client_open(const char *mountpoint, int *fd, struct lm_error *err)
{
    g_autofree char *path = g_build_filename(mountpoint, ".lakemount", "query", NULL);
    *fd = open(path, O_RDWR | O_CLOEXEC);
    if (*fd >= 0)
        return LM_OK;
    if (means_daemon_gone(errno))
        return lm_fail(err, LM_CANCELLED,
                       "%s: the mount's daemon has died; unmount it and mount again", mountpoint);
    if (errno == EROFS)
        return lm_fail(err, LM_READ_ONLY,
                       "%s is bound read-only, so commands can't reach its daemon; bind it "
                       "writable, and mount with -o ro to forbid publishing",
                       mountpoint);
    return lm_fail_errno(err, errno, "%s", path);
}

cJSON *lm_client_request(const char *operation)
{
    cJSON *request = cJSON_CreateObject();
    lm_json_set_int(request, "version", LM_QUERY_VERSION);
    lm_json_set_string(request, "op", operation);
    return request;
}

/* Reads from the start, as control needs. False with errno set. */
static bool read_to_end(int fd, GString *text)
{
    for (;;) {
        size_t length = text->len;
        g_string_set_size(text, length + READ_SIZE);
        ssize_t got = pread(fd, text->str + length, READ_SIZE, (off_t)length);
        g_string_truncate(text, length + MAX(got, 0));
        if (got == 0 || (got < 0 && errno != EINTR))
            return got == 0;
    }
}

static enum lm_code code_of_answer(int64_t errnum)
{
    for (enum lm_code code = LM_INVALID; code <= LM_CANCELLED; code++) {
        if (lm_code_errno(code) == errnum)
            return code;
    }
    return LM_IO;
}

static enum lm_code read_more(int fd, GString *text, struct lm_error *err)
{
    size_t length = text->len;
    g_string_set_size(text, length + READ_SIZE);
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, text->str + length, READ_SIZE));
    g_string_truncate(text, length + MAX(got, 0));
    return got > 0 ? LM_OK : lm_fail_errno(err, got < 0 ? errno : EIO, "the mount did not answer");
}

/* Leaves in text what was read of the body. */
static enum lm_code read_answer(int fd, GString *text, cJSON **answer, struct lm_error *err)
{
    const char *newline = NULL;
    for (size_t searched = 0; !newline; searched = text->len) {
        LM_TRY(read_more(fd, text, err));
        newline = memchr(text->str + searched, '\n', text->len - searched);
    }
    if (lm_json_parse(text->str, newline - text->str, answer, err) != LM_OK)
        return lm_error_wrap(err, "the mount's answer");
    g_string_erase(text, 0, newline + 1 - text->str);
    const char *error = lm_json_string(*answer, "error");
    return error ? lm_fail(err, code_of_answer(lm_json_int(*answer, "errno", EIO)), "%s", error)
                 : LM_OK;
}

enum lm_code lm_client_ask_body(int fd, const cJSON *request, struct lm_byte_sink sink,
                                cJSON **answer, struct lm_error *err)
{
    g_autofree char *json = lm_json_print(request, false);
    g_autofree char *line = g_strconcat(json, "\n", NULL);
    if (!lm_write_all(fd, line, strlen(line)))
        return lm_fail_errno(err, errno, "the mount did not answer");
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(cJSON) parsed = NULL;
    LM_TRY(read_answer(fd, text, &parsed, err));
    for (int64_t left = sink.write ? lm_json_int(parsed, "bytes", 0) : 0; left > 0;) {
        if (text->len == 0)
            LM_TRY(read_more(fd, text, err));
        LM_TRY(sink.write(sink.context, text->str, text->len, err));
        left -= (int64_t)text->len;
        g_string_truncate(text, 0);
    }
    *answer = g_steal_pointer(&parsed);
    return LM_OK;
}

enum lm_code lm_client_ask(int fd, const cJSON *request, cJSON **answer, struct lm_error *err)
{
    return lm_client_ask_body(fd, request, (struct lm_byte_sink){0}, answer, err);
}

enum lm_code lm_client_ask_once(const char *mountpoint, const cJSON *request, cJSON **answer,
                                struct lm_error *err)
{
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_client_open(mountpoint, &fd, err));
    return lm_client_ask(fd, request, answer, err);
}

bool lm_client_turn_page(cJSON *request, const cJSON *answer)
{
    int64_t next = lm_json_int(answer, "next", 0);
    lm_json_set_int(request, "offset", next);
    return next > 0;
}

cJSON *lm_json_first(const cJSON *object, const char *key)
{
    return cJSON_GetArrayItem(lm_json_get(object, key), 0);
}

void lm_json_move_items(cJSON *target, cJSON *source)
{
    while (source && source->child)
        cJSON_AddItemToArray(target, cJSON_DetachItemViaPointer(source, source->child));
}

enum lm_code lm_client_ask_all(const char *mountpoint, cJSON *request, const char *key,
                               cJSON **answer, struct lm_error *err)
{
    LM_SCOPED_FD int fd = -1;
    g_autoptr(cJSON) first = NULL;
    LM_TRY(lm_client_open(mountpoint, &fd, err));
    LM_TRY(lm_client_ask(fd, request, &first, err));
    cJSON *rows = lm_json_get(first, key);
    if (!cJSON_IsArray(rows))
        return lm_fail(err, LM_CORRUPT, "the mount's answer has no \"%s\"", key);
    for (bool more = lm_client_turn_page(request, first); more;) {
        g_autoptr(cJSON) page = NULL;
        LM_TRY(lm_client_ask(fd, request, &page, err));
        lm_json_move_items(rows, lm_json_get(page, key));
        more = lm_client_turn_page(request, page);
    }
    cJSON_DeleteItemFromObjectCaseSensitive(first, "next");
    *answer = g_steal_pointer(&first);
    return LM_OK;
}

struct questions {
    const char *mountpoint;
    const cJSON *request;
    const char *key;
    GPtrArray *rows; /* each dataset's name, and then its answer */
};

static enum lm_code ask_dataset(void *context, size_t index, struct lm_error *err)
{
    const struct questions *questions = context;
    g_autoptr(cJSON) name = questions->rows->pdata[index];
    g_autoptr(cJSON) request = cJSON_Duplicate(questions->request, true);
    lm_json_set_string(request, "dataset", name->valuestring);
    cJSON *answer = NULL;
    if ((questions->key
             ? lm_client_ask_all(questions->mountpoint, request, questions->key, &answer, err)
             : lm_client_ask_once(questions->mountpoint, request, &answer, err)) != LM_OK) {
        answer = cJSON_CreateObject();
        lm_json_set_string(answer, "dataset", name->valuestring);
        lm_json_set_string(answer, "error", err->text);
    }
    questions->rows->pdata[index] = answer;
    return LM_OK;
}

enum lm_code lm_client_ask_each(const char *mountpoint, const char *dataset, const cJSON *request,
                                const char *key, cJSON **answers, struct lm_error *err)
{
    g_autoptr(cJSON) listing = lm_client_request("datasets");
    lm_json_set_string(listing, "dataset", dataset);
    LM_TRY(lm_client_ask_all(mountpoint, listing, "datasets", answers, err));
    cJSON *datasets = lm_json_get(*answers, "datasets");
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    while (datasets->child)
        g_ptr_array_add(rows, cJSON_DetachItemFromArray(datasets, 0));
    struct questions questions = {mountpoint, request, key, rows};
    lm_parallel(rows->len, DATASETS_AT_ONCE, ask_dataset, &questions, err);
    for (guint i = 0; i < rows->len; i++)
        cJSON_AddItemToArray(datasets, rows->pdata[i]);
    return LM_OK;
}

static enum lm_code report_refusal(int errnum, const char *outcome, struct lm_error *err)
{
    if (means_daemon_gone(errnum))
        return lm_fail(err, LM_UNKNOWN, "the mount's daemon died before it answered");
    const char *cause = g_str_has_prefix(outcome, "error ") ? strstr(outcome, ": ") : NULL;
    return lm_fail(err, code_of_answer(errnum), "%s", cause ? cause + 2 : g_strerror(errnum));
}

enum lm_code lm_client_control(const char *dataset_path, const char *command, char **outcome,
                               struct lm_error *err)
{
    g_autofree char *path = g_build_filename(dataset_path, "control", NULL);
    LM_SCOPED_FD int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return lm_fail_errno(err, errno, "%s", path);
    g_autofree char *line = g_strconcat(command, "\n", NULL);
    size_t length = strlen(line);
    ssize_t written = write(fd, line, length);
    int errnum = written < 0 ? errno : EIO;
    g_autoptr(GString) text = g_string_new(NULL);
    bool has_outcome = read_to_end(fd, text) && text->len > 0;
    const char *newline = strrchr(g_strchomp(text->str), '\n');
    const char *last = newline ? newline + 1 : text->str;
    if (written != (ssize_t)length)
        return report_refusal(errnum, last, err);
    if (!has_outcome)
        return lm_fail(err, LM_UNKNOWN, "the mount took the command, but gave no outcome");
    *outcome = g_strdup(last);
    return LM_OK;
}
