#include "lakemount/base/walk.h"

#include <errno.h>
#include <string.h>

enum lm_code lm_walk(const char *root, int options, lm_walk_visitor visit, void *context,
                     struct lm_error *err)
{
    FTS *walk = fts_open((char *[]){(char *)root, NULL}, options | FTS_NOCHDIR, NULL);
    if (!walk)
        return lm_fail_errno(err, errno, "%s", root);
    enum lm_code code = LM_OK;
    for (const FTSENT *entry; code == LM_OK && (errno = 0, entry = fts_read(walk));) {
        const char *below = entry->fts_level > 0 ? entry->fts_path + strlen(root) : "";
        if (entry->fts_info != FTS_DP)
            code = visit(context, entry, below + (*below == '/'), err);
    }
    if (code == LM_OK && errno)
        code = lm_fail_errno(err, errno, "%s", root);
    fts_close(walk);
    return code;
}
