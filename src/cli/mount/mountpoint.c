#include "cli/mount/mountpoint.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "cli/client/mounts.h"
#include "lakemount/base/log.h"

char *lm_path_resolve(const char *path)
{
    char *resolved = realpath(path, NULL);
    if (resolved)
        return resolved;
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    if (g_str_equal(absolute, "/"))
        return g_steal_pointer(&absolute);
    g_autofree char *parent = g_path_get_dirname(absolute);
    g_autofree char *resolved_parent = lm_path_resolve(parent);
    return g_build_filename(resolved_parent, strrchr(absolute, '/'), NULL);
}

bool lm_mountpoint_is_ours(const char *path)
{
    g_autoptr(GPtrArray) mounts = NULL;
    struct lm_error ignored;
    if (lm_mounts_list(&mounts, &ignored) != LM_OK)
        return false;
    for (guint i = 0; i < mounts->len; i++) {
        if (g_str_equal(((const struct lm_mount_entry *)mounts->pdata[i])->path, path))
            return true;
    }
    return false;
}

static enum lm_code refuse_busy(const char *path, struct lm_error *err)
{
    return lm_fail(err, LM_BUSY,
                   "%s is busy; close its files and leave its directories ('fuser -vm' lists who "
                   "is there), or add --lazy",
                   path);
}

static enum lm_code detach_as_user(const char *path, bool lazy, struct lm_error *err)
{
    const char *argv[] = {"fusermount3", lazy ? "-uz" : "-u", "--", path, NULL};
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LC_ALL", "C", TRUE);
    g_autofree char *complaint = NULL;
    int status = 0;
    if (!g_spawn_sync(NULL, (char **)argv, environment, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL,
                      &complaint, &status, NULL))
        return lm_fail(err, LM_IO,
                       "cannot unmount %s without fusermount3; install the fuse3 package", path);
    if (status == 0)
        return LM_OK;
    if (strstr(complaint, "busy"))
        return refuse_busy(path, err);
    return lm_fail(err, LM_DENIED,
                   "cannot unmount %s: %s; unmount as the user who mounted it, or as root", path,
                   g_strchomp(complaint));
}

enum lm_code lm_mountpoint_detach(const char *path, bool lazy, struct lm_error *err)
{
    if (umount2(path, UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0)) == 0)
        return LM_OK;
    if (errno == EPERM || errno == EACCES)
        return detach_as_user(path, lazy, err);
    return errno == EBUSY ? refuse_busy(path, err)
                          : lm_fail_errno(err, errno, "cannot unmount %s", path);
}

enum lm_code lm_mountpoint_prepare(const char *path, struct lm_error *err)
{
    if (lm_mountpoint_is_ours(path)) {
        /* The kernel may answer stat from its cache, but statfs always asks the daemon. */
        struct statfs usage;
        if (statfs(path, &usage) == 0 || (errno != ENOTCONN && errno != ECONNABORTED))
            return lm_fail(err, LM_BUSY, "%s is already mounted; run 'lakemount unmount %s' first",
                           path, path);
        LM_TRY(lm_mountpoint_detach(path, true, err));
        lm_log(LM_INFO, "cleared a dead mount from %s", path);
    }
    struct stat status;
    if (stat(path, &status) != 0) {
        if (errno == ENOENT)
            return lm_fail(err, LM_NOT_FOUND,
                           "the mount point %s does not exist; create it with mkdir", path);
        return lm_fail_errno(err, errno, "cannot use the mount point %s", path);
    }
    if (!S_ISDIR(status.st_mode))
        return lm_fail(err, LM_INVALID,
                       "the mount point %s is not a directory; name an empty directory", path);
    if (geteuid() != 0 && access(path, W_OK) != 0)
        return lm_fail(
            err, LM_DENIED,
            "the mount point %s is not writable by this user; name a directory of your own", path);
    return LM_OK;
}
