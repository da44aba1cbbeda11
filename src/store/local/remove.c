#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/thread.h"
#include "store/local/local.h"

enum lm_code lm_local_remove(void *fence, const char *path, struct lm_error *err)
{
    g_autofree char *parent = lm_location_parent(path);
    LM_SCOPED_FD int directory = -1;
    enum lm_code code = lm_fence_reach(fence, *parent ? parent : "/", &directory, err);
    if (code == LM_OK && unlinkat(directory, lm_location_base(path), 0) != 0)
        code = lm_fail_errno(err, errno, "cannot remove it");
    return code == LM_NOT_FOUND ? LM_OK : code;
}

/* Opens one directory at a time, so that a symlink is refused even if it has just been put there.
 */
static enum lm_code remove_below(int directory, const char *relative, struct lm_error *err)
{
    g_auto(GStrv) names = g_strsplit(relative, "/", -1);
    LM_SCOPED_FD int opened = -1;
    char **name = names;
    for (; name[1]; name++) {
        int child = openat(directory, **name ? *name : ".", O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat status;
        if (child < 0)
            return lm_fail_errno(err, errno, "cannot open the directory '%s'", *name);
        lm_close_variable(&opened);
        directory = opened = child;
        if (fstat(directory, &status) == 0 && S_ISLNK(status.st_mode))
            return lm_fail(err, LM_DENIED, "'%s' is a symlink, and nothing is deleted through one",
                           *name);
    }
    return unlinkat(directory, *name, 0) == 0 ? LM_OK
                                              : lm_fail_errno(err, errno, "cannot remove it");
}

enum lm_code lm_local_remove_batch(void *fence, struct lm_delete_batch *batch, struct lm_error *err)
{
    LM_SCOPED_FD int root = -1;
    if (lm_fence_reach(fence, batch->root, &root, err) != LM_OK && err->code != LM_NOT_FOUND)
        return err->code;
    for (size_t i = 0; i < batch->count; i++) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        const char *relative = lm_location_below(batch->locations[i], batch->root);
        batch->gone[i] =
            root < 0 || remove_below(root, relative, err) == LM_OK || err->code == LM_NOT_FOUND;
        if (!batch->gone[i])
            batch->refusals[i] = g_memdup2(err, sizeof *err);
    }
    return LM_OK;
}
