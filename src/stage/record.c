#include "lakemount/stage/record.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lakemount/base/file.h"

enum {
    RECORD_VERSION = 1,
    RECORD_LIMIT = 1 << 30,
};

cJSON *lm_record_new(void)
{
    cJSON *record = cJSON_CreateObject();
    lm_json_set_int(record, "version", RECORD_VERSION);
    return record;
}

enum lm_code lm_state_failure(enum lm_code code, struct lm_error *err)
{
    if (code == LM_OK)
        return LM_OK;
    if (code == LM_NO_SPACE)
        return lm_fail(err, code, "%s; free some space on the disk of state_dir and try again",
                       err->text);
    return err->code = LM_IO;
}

enum lm_code lm_record_write(const char *directory, const char *name, const cJSON *record,
                             struct lm_error *err)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autofree char *text = lm_json_print(record, true);
    return lm_state_failure(lm_file_replace(path, text, strlen(text), err), err);
}

enum lm_code lm_record_write_unsynced(const char *directory, const char *name, const cJSON *record,
                                      struct lm_error *err)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autofree char *text = lm_json_print(record, true);
    LM_SCOPED_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0 && lm_write_all(fd, text, strlen(text)))
        return LM_OK;
    enum lm_code code = lm_fail_errno(err, errno, "cannot write %s", path);
    unlink(path);
    return lm_state_failure(code, err);
}

enum lm_code lm_record_read(const char *directory, const char *name, cJSON **record,
                            struct lm_error *err)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autoptr(GString) text = NULL;
    LM_TRY(lm_file_read(path, RECORD_LIMIT, &text, err));
    g_autoptr(cJSON) parsed = NULL;
    if (lm_json_parse(text->str, text->len, &parsed, err) != LM_OK)
        return lm_error_wrap(err, "%s is damaged", path);
    if (lm_json_int(parsed, "version", 0) != RECORD_VERSION)
        return lm_fail(err, LM_UNSUPPORTED,
                       "%s is not in format version %d; use the lakemount that wrote it", path,
                       RECORD_VERSION);
    *record = g_steal_pointer(&parsed);
    return LM_OK;
}

bool lm_record_exists(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    return access(path, F_OK) == 0 || errno != ENOENT;
}

enum lm_code lm_record_remove(const char *directory, const char *name, struct lm_error *err)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    if (unlink(path) == 0)
        return lm_state_failure(lm_directory_sync(directory, err), err);
    if (errno == ENOENT)
        return LM_OK;
    return lm_state_failure(lm_fail_errno(err, errno, "cannot remove %s", path), err);
}
