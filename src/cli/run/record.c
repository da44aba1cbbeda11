#include "cli/run/record.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/client/client.h"
#include "cli/client/output.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/encoding.h"
#include "lakemount/base/file.h"
#include "lakemount/base/text.h"

#define RECORD_FORMAT "lakemount-run"
enum {
    RECORD_VERSION = 1,
    RECORD_LIMIT = 16 << 20,
};

/* The arguments may hold secrets, and records get shared, so only the program is named. */
cJSON *lm_run_record_new(char **command)
{
    cJSON *record = cJSON_CreateObject();
    lm_json_set_string(record, "format", RECORD_FORMAT);
    lm_json_set_int(record, "version", RECORD_VERSION);
    lm_json_set_string(record, "program", command[0]);
    lm_json_set_string(record, "started", lm_time_format(lm_time_now_ms()).text);
    lm_json_set(record, "snapshots", cJSON_CreateArray());
    return record;
}

static bool is_recorded_snapshot(const cJSON *row)
{
    const cJSON *snapshot = cJSON_GetObjectItemCaseSensitive(row, "snapshot");
    int64_t id = 0;
    return lm_json_string(row, "dataset") && lm_json_string(row, "ref") &&
           (cJSON_IsNull(snapshot) ||
            (cJSON_IsString(snapshot) && lm_parse_int64(snapshot->valuestring, &id)));
}

static enum lm_code parse_record(GString *text, cJSON **record, struct lm_error *err)
{
    LM_TRY(lm_text_decode(text, err));
    LM_TRY(lm_json_parse(text->str, text->len, record, err));
    const cJSON *snapshots = lm_json_get(*record, "snapshots");
    if (!lm_text_equal(lm_json_string(*record, "format"), RECORD_FORMAT))
        return lm_fail(err, LM_INVALID, "this is not a file that \"lakemount run --record\" wrote");
    if (lm_json_int(*record, "version", 0) != RECORD_VERSION)
        return lm_fail(err, LM_UNSUPPORTED,
                       "this lakemount replays records of version %d only; use a newer one",
                       RECORD_VERSION);
    if (!cJSON_IsArray(snapshots))
        return lm_fail(err, LM_INVALID, "\"snapshots\" is not an array");
    for (const cJSON *row = snapshots->child; row; row = row->next) {
        if (!is_recorded_snapshot(row))
            return lm_fail(err, LM_INVALID,
                           "each of \"snapshots\" needs \"dataset\", \"ref\", and \"snapshot\" "
                           "as a string of digits");
    }
    return LM_OK;
}

enum lm_code lm_run_record_read(const char *path, cJSON **record, struct lm_error *err)
{
    g_autoptr(GString) text = NULL;
    g_autoptr(cJSON) parsed = NULL;
    LM_TRY(lm_file_read(path, RECORD_LIMIT, &text, err));
    if (parse_record(text, &parsed, err) != LM_OK)
        return lm_error_wrap(err, "%s", path);
    *record = g_steal_pointer(&parsed);
    return LM_OK;
}

/* A pipe, a device or a symlink such as /dev/stdout must not be renamed over. */
static bool is_written_in_place(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 && !S_ISREG(info.st_mode);
}

enum lm_code lm_run_record_check_writable(const char *path, struct lm_error *err)
{
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return lm_fail_errno(err, EISDIR, "%s", path);
    g_autofree char *directory = g_path_get_dirname(path);
    if (access(is_written_in_place(path) ? path : directory, W_OK) != 0)
        return lm_fail_errno(err, errno, "%s", path);
    return LM_OK;
}

enum lm_code lm_run_record_write(const char *path, const cJSON *record, struct lm_error *err)
{
    g_autofree char *text = lm_json_document(record);
    if (is_written_in_place(path)) {
        bool is_stream = g_str_has_prefix(path, "/dev/");
        LM_SCOPED_FD int fd = open(path, O_WRONLY | O_CLOEXEC | (is_stream ? O_APPEND : O_TRUNC));
        if (fd < 0 || !lm_write_all(fd, text, strlen(text)))
            return lm_fail_errno(err, errno, "%s", path);
        return LM_OK;
    }
    g_autoptr(GError) error = NULL;
    if (!g_file_set_contents(path, text, -1, &error))
        return lm_fail(err, LM_IO, "%s: %s", path, error->message);
    return LM_OK;
}

static bool same_value(const cJSON *a, const cJSON *b, const char *key)
{
    return lm_text_equal(lm_json_string(a, key), lm_json_string(b, key));
}

static char *choose_tag(const cJSON *snapshots, const cJSON *row, const char *name)
{
    unsigned number = 1;
    for (const cJSON *earlier = snapshots->child; earlier != row; earlier = earlier->next) {
        if (!lm_json_string(earlier, "tag") || !same_value(earlier, row, "dataset") ||
            !same_value(earlier, row, "table_uuid"))
            continue;
        if (same_value(earlier, row, "snapshot"))
            return g_strdup(lm_json_string(earlier, "tag"));
        number++;
    }
    return number == 1 ? g_strdup(name) : g_strdup_printf("%s-%u", name, number);
}

static enum lm_code tag_snapshot(cJSON *row, const char *tag, struct lm_error *err)
{
    const char *dataset = lm_json_string(row, "dataset");
    const char *snapshot = lm_json_string(row, "snapshot");
    g_autofree char *path = g_build_filename(lm_json_string(row, "mountpoint"), dataset, NULL);
    g_autofree char *quoted = g_shell_quote(tag);
    g_autofree char *command = g_strdup_printf("tag %s %s", quoted, snapshot);
    g_autofree char *outcome = NULL;
    if (lm_client_control(path, command, &outcome, err) != LM_OK)
        return lm_error_wrap(err, "%s@%s was not tagged", dataset, snapshot);
    lm_json_set_string(row, "tag", tag);
    return LM_OK;
}

enum lm_code lm_run_record_tag(cJSON *record, const char *name, struct lm_error *err)
{
    const cJSON *snapshots = lm_json_get(record, "snapshots");
    unsigned failures = 0;
    for (cJSON *row = snapshots->child; row; row = row->next) {
        g_autofree char *tag = choose_tag(snapshots, row, name);
        if (lm_json_string(row, "snapshot") && tag_snapshot(row, tag, err) != LM_OK) {
            lm_complain("run: %s", err->text);
            failures++;
        }
    }
    if (failures > 0)
        return lm_fail(err, LM_IO, "%u of the versions read may expire, for want of a tag",
                       failures);
    return LM_OK;
}
