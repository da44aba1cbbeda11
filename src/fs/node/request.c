#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "fs/node/session.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/log.h"

enum {
    MOST_GROUPS = 65536,
    STATUS_LIMIT = 1 << 20,
    SLOW_MS = 500
};

static uint64_t signal_mask(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? g_ascii_strtoull(line + strlen(label), NULL, 16) : 0;
}

/* Programs don't expect EINTR from a disk, so a timer or a child's exit must not cause one. */
static bool is_being_ended(pid_t thread)
{
    static const int ending[] = {SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM};
    g_autofree char *path = g_strdup_printf("/proc/%d/status", thread);
    g_autoptr(GString) status = NULL;
    struct lm_error err;
    if (lm_file_read(path, STATUS_LIMIT, &status, &err) != LM_OK)
        return true;
    uint64_t pending =
        signal_mask(status->str, "\nSigPnd:") | signal_mask(status->str, "\nShdPnd:");
    pending &= ~signal_mask(status->str, "\nSigBlk:");
    for (size_t i = 0; i < G_N_ELEMENTS(ending); i++) {
        if (pending >> (ending[i] - 1) & 1)
            return true;
    }
    return false;
}

bool lm_fs_request_abandoned(struct lm_fs_request *request)
{
    return request->fs->stopping ||
           (fuse_req_interrupted(request->fuse) && is_being_ended(request->caller.process));
}

bool lm_fs_request_may_write(struct lm_fs_request *request)
{
    const struct lm_fs_options *options = &request->fs->options;
    if (request->caller.uid == 0 || request->caller.uid == getuid())
        return true;
    if (!options->has_writers)
        return false;
    g_autofree gid_t *groups = g_new(gid_t, MOST_GROUPS);
    int count = fuse_req_getgroups(request->fuse, MOST_GROUPS, groups);
    for (int i = 0; i < MIN(count, MOST_GROUPS); i++) {
        if (groups[i] == options->writers)
            return true;
    }
    return request->caller.gid == options->writers;
}

int lm_read_failure(const struct lm_error *err)
{
    if (err->code == LM_CANCELLED)
        return EINTR;
    lm_log(LM_ERROR, "%s", err->text);
    return EIO;
}

int lm_write_failure(const struct lm_error *err)
{
    if (err->code != LM_CANCELLED && err->code != LM_EXISTS)
        lm_log(LM_ERROR, "%s", err->text);
    return lm_code_errno(err->code);
}

int lm_refuse_change(void)
{
    lm_log(LM_WARNING, "a change outside a stage was refused, since versions never change; make "
                       "DATASET/staging/NAME with mkdir, put the files there, and publish it");
    return EROFS;
}

int lm_fs_request_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                         struct lm_child *child)
{
    if (!node->ops->lookup)
        return ENOENT;
    uint64_t hash = lm_node_hash((uintptr_t)node, name);
    struct lm_slow_failure *recent = &request->fs->slow_failures[hash % LM_SLOW_FAILURES];
    int64_t began_ms = lm_monotonic_ms();
    if (recent->name_hash == hash && began_ms < recent->until_ms)
        return EIO;
    int failure = node->ops->lookup(request, node, name, child);
    if (failure == EIO && lm_monotonic_ms() - began_ms >= SLOW_MS) {
        recent->name_hash = hash;
        recent->until_ms = lm_monotonic_ms() + SLOW_MS;
    }
    return failure;
}

int lm_fs_request_table(struct lm_dataset *dataset, enum lm_freshness freshness,
                        struct lm_table **table)
{
    struct lm_error err;
    enum lm_code code = lm_dataset_table(dataset, freshness, table, &err);
    if (code == LM_OK)
        return 0;
    return code == LM_NOT_FOUND ? ENOENT : lm_read_failure(&err);
}

void lm_status_set_time(struct stat *status, int64_t time_ms)
{
    struct timespec time = {lm_floor_div(time_ms, 1000), (time_ms % 1000 + 1000) % 1000 * 1000000};
    status->st_atim = time;
    status->st_mtim = time;
    status->st_ctim = time;
}

mode_t lm_read_only_mode(const struct lm_fs *fs, mode_t type)
{
    return type | ((type == S_IFDIR ? 0555 : 0444) & ~fs->options.umask);
}

void lm_status_set_writers(const struct lm_fs *fs, struct stat *status)
{
    status->st_uid = getuid();
    status->st_gid = fs->options.has_writers ? fs->options.writers : getgid();
}
