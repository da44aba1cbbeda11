/* Keeps a staged file's LM_STAGE_LOST_WRITE bit, which blocks a publish. The bit is also set while
 * the file is open in a way that allows mapping it: its pages are then written later, with nobody
 * to hear of a failure, and are lost if the daemon dies first. */
#include <errno.h>

#include "fs/staging/staged.h"

int lm_staged_note(struct lm_staged *node, int fd, enum lm_write_event event)
{
    LM_LOCKED(&node->mode_lock);
    struct stat status = {0};
    int failure = fstat(fd, &status) != 0 ? errno : 0;
    if (node->mappable_files == 0)
        node->lost_write = status.st_mode & LM_STAGE_LOST_WRITE;
    if (event == LM_WRITE_LOST || event == LM_FILE_EMPTIED)
        node->lost_write = event == LM_WRITE_LOST;
    else
        node->mappable_files += event == LM_MAPPABLE_OPENED ? 1 : -1;
    bool marked = node->lost_write || node->mappable_files > 0;
    mode_t mode = lm_staged_mode(status.st_mode) | (marked ? LM_STAGE_LOST_WRITE : 0);
    if (!failure && mode != (status.st_mode & ALLPERMS) && fchmod(fd, mode) != 0)
        return errno;
    return failure;
}

int lm_staged_chmod(struct lm_staged *node, const char *path, mode_t mode)
{
    LM_LOCKED(&node->mode_lock);
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    mode = lm_staged_mode(mode) | (status.st_mode & LM_STAGE_LOST_WRITE);
    return chmod(path, mode) != 0 ? errno : 0;
}
