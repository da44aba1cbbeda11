#include "run/process.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/text.h"

enum {
    PROC_TEXT_LIMIT = 1024,
    /* Fields of /proc/PID/stat, counted from the state, which follows the command's name. */
    FIELD_PARENT = 1,
    FIELD_START_TIME = 19,
    MAX_DEPTH = 65536,
    MAX_WALKS = 100,
};

struct process_stat {
    struct lm_process process;
    pid_t parent;
    bool exited;
};

static bool read_proc(pid_t id, const char *name, char text[PROC_TEXT_LIMIT])
{
    char path[64];
    g_snprintf(path, sizeof path, "/proc/%d/%s", id, name);
    LM_SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, PROC_TEXT_LIMIT - 1);
    if (length <= 0)
        return false;
    text[length] = '\0';
    return true;
}

static bool read_stat(pid_t id, struct process_stat *stat)
{
    char text[PROC_TEXT_LIMIT];
    if (!read_proc(id, "stat", text))
        return false;
    /* The command's name may hold spaces and parentheses of its own. */
    const char *field = strrchr(text, ')');
    for (int index = 0; field && (field = strchr(field, ' ')); index++) {
        field++;
        if (index == 0)
            stat->exited = *field == 'Z' || *field == 'X';
        if (index == FIELD_PARENT)
            stat->parent = (pid_t)g_ascii_strtoll(field, NULL, 10);
        if (index == FIELD_START_TIME) {
            stat->process = (struct lm_process){id, g_ascii_strtoull(field, NULL, 10)};
            return true;
        }
    }
    return false;
}

/* FUSE numbers callers as our pid namespace does; /proc may have been mounted for another. */
static bool proc_is_ours(void)
{
    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    int64_t id = 0;
    return lm_parse_int64(self, &id) && id == getpid();
}

enum lm_code lm_process_identify(pid_t thread, struct lm_process *process, struct lm_error *err)
{
    if (thread == 0)
        return lm_fail(err, LM_UNSUPPORTED,
                       "the caller is outside the mount's pid namespace, so it can't be "
                       "identified; run the command where the mount's daemon runs");
    if (!proc_is_ours())
        return lm_fail(err, LM_UNSUPPORTED,
                       "the mount's /proc is not that of its pid namespace, so callers can't be "
                       "identified; mount /proc there");
    char status[PROC_TEXT_LIMIT];
    const char *line = read_proc(thread, "status", status) ? strstr(status, "\nTgid:") : NULL;
    struct process_stat stat;
    if (!line || !read_stat((pid_t)g_ascii_strtoll(line + strlen("\nTgid:"), NULL, 10), &stat))
        return lm_fail(err, LM_UNSUPPORTED,
                       "/proc hides the caller from the mount, so it can't be identified; use a "
                       "mount of your own, or one that root made");
    *process = stat.process;
    return LM_OK;
}

bool lm_process_is_alive(struct lm_process process)
{
    struct process_stat stat;
    return read_stat(process.id, &stat) && !stat.exited && lm_process_equal(stat.process, process);
}

bool lm_process_equal(struct lm_process a, struct lm_process b)
{
    return a.id == b.id && a.started == b.started;
}

static bool still_has_parent(const struct process_stat *child)
{
    struct process_stat again;
    return read_stat(child->process.id, &again) &&
           lm_process_equal(again.process, child->process) && again.parent == child->parent;
}

/* False if an ancestor ended meanwhile, so that its children now have another parent. */
static bool walk_up(struct process_stat child, uint64_t since, GArray *ancestors)
{
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        if (child.process.started < since)
            return true;
        struct process_stat parent;
        if (child.parent == 0 || !read_stat(child.parent, &parent) ||
            parent.process.started > child.process.started)
            return still_has_parent(&child);
        if (parent.process.started >= since)
            g_array_append_val(ancestors, parent.process);
        child = parent;
    }
    return false;
}

enum lm_code lm_process_ancestors(pid_t thread, uint64_t since, GArray *ancestors,
                                  struct lm_error *err)
{
    guint before = ancestors->len;
    struct process_stat stat;
    for (int walk = 0; walk < MAX_WALKS && read_stat(thread, &stat); walk++) {
        if (walk_up(stat, since, ancestors))
            return LM_OK;
        g_array_set_size(ancestors, before);
    }
    return lm_fail(err, LM_IO, "can't tell from /proc whether process %d belongs to a run", thread);
}
