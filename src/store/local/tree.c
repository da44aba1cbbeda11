/* Whole directory trees. They are walked by descriptor, and not with fts, which follows a symlink
 * that replaces a directory during the walk, and holds all of a directory's entries in memory. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "store/local/local.h"

enum {
    MAX_DEPTH = 256 /* each level holds a descriptor */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

struct tree_walk {
    lm_list_visitor visit; /* may be NULL */
    void *context;
    int64_t remove_before_ms; /* empty directories older than this go */
    size_t root_length;
    bool ended;
};

static enum lm_code walk_directory(struct tree_walk *walk, int parent, const char *name,
                                   const char *path, unsigned depth, struct lm_error *err);

static enum lm_code walk_entry(struct tree_walk *walk, int parent, const char *name,
                               const char *path, unsigned depth, struct lm_error *err)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return lm_fail_errno(err, errno, "cannot examine %s", path);
    struct lm_listed listed = {.name = path + walk->root_length, .location = path};
    lm_local_describe(&status, &listed.info);
    if (S_ISREG(status.st_mode) && walk->visit)
        walk->ended = !walk->visit(walk->context, &listed);
    if (!S_ISDIR(status.st_mode))
        return LM_OK;
    LM_TRY(walk_directory(walk, parent, name, path, depth + 1, err));
    if (listed.info.mtime_ms < walk->remove_before_ms)
        unlinkat(parent, name, AT_REMOVEDIR); /* fails unless it is empty */
    return LM_OK;
}

static enum lm_code walk_directory(struct tree_walk *walk, int parent, const char *name,
                                   const char *path, unsigned depth, struct lm_error *err)
{
    if (depth > MAX_DEPTH)
        return lm_fail(err, LM_CORRUPT, "its directories nest deeper than the limit of %d",
                       MAX_DEPTH);
    LM_SCOPED_FD int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    g_autoptr(DIR) stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return lm_fail_errno(err, errno, "cannot list %s", path);
    int directory = g_steal_fd(&fd);
    for (const struct dirent *entry; errno = 0, !walk->ended && (entry = readdir(stream));) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        if (lm_text_equal(entry->d_name, ".") || lm_text_equal(entry->d_name, ".."))
            continue;
        g_autofree char *child = lm_location_join(path, entry->d_name);
        if (walk_entry(walk, directory, entry->d_name, child, depth, err) != LM_OK &&
            err->code != LM_NOT_FOUND)
            return err->code;
    }
    return errno ? lm_fail_errno(err, errno, "cannot list %s", path) : LM_OK;
}

static enum lm_code walk_tree(const struct lm_fence *fence, const char *directory,
                              struct tree_walk *walk, struct lm_error *err)
{
    g_autofree char *with_slash = lm_location_join(directory, "");
    walk->root_length = strlen(with_slash);
    LM_SCOPED_FD int root = -1;
    enum lm_code code = lm_fence_reach(fence, directory, &root, err);
    if (code == LM_OK)
        code = walk_directory(walk, root, ".", directory, 0, err);
    return code == LM_NOT_FOUND ? LM_OK : code;
}

enum lm_code lm_local_list_all(void *fence, const char *directory, lm_list_visitor visit,
                               void *context, struct lm_error *err)
{
    struct tree_walk walk = {.visit = visit, .context = context, .remove_before_ms = INT64_MIN};
    return walk_tree(fence, directory, &walk, err);
}

enum lm_code lm_local_remove_empty_directories(void *fence, const char *directory,
                                               int64_t before_ms, struct lm_error *err)
{
    /* Removing what it holds changes its time. */
    struct stat status;
    struct lm_object_info info = {.mtime_ms = INT64_MAX};
    LM_SCOPED_FD int root = -1;
    if (lm_fence_reach(fence, directory, &root, err) == LM_OK && fstat(root, &status) == 0)
        lm_local_describe(&status, &info);
    LM_TRY(walk_tree(fence, directory, &(struct tree_walk){.remove_before_ms = before_ms}, err));
    if (info.mtime_ms < before_ms)
        rmdir(directory);
    return LM_OK;
}
