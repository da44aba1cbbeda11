/* Open files and directories of a stage, and their attributes. */
#include <dirent.h>
#include <errno.h>
#include <unistd.h>

#include "fs/staging/staged.h"
#include "lakemount/base/file.h"
#include "lakemount/base/log.h"

struct staged_handle {
    struct lm_handle handle;
    int fd;
    struct lm_staged *node;   /* held, once a file is tied */
    struct lm_stage *writing; /* a reference, if this handle holds off a publish */
    bool began_empty;
    bool truncated;     /* by its open */
    bool mappable;      /* for writing */
    DIR *stream;        /* a directory's; it owns fd */
    GPtrArray *entries; /* of dirent, as of the last read from the start */
};

mode_t lm_staged_mode(mode_t mode)
{
    return mode & 0777;
}

static int file_read(G_GNUC_UNUSED struct lm_fs_request *request, struct lm_handle *handle,
                     char *buffer, size_t *size, off_t offset)
{
    ssize_t got = pread(((struct staged_handle *)handle)->fd, buffer, *size, offset);
    *size = (size_t)got;
    return got < 0 ? errno : 0;
}

/* Passes on the errno of a change that failed, once the file is marked as incomplete. */
static int note_loss(struct lm_staged *node, int fd, int failure)
{
    int mark_failure = lm_staged_note(node, fd, LM_WRITE_LOST);
    lm_log(mark_failure ? LM_ERROR : LM_WARNING,
           "a write to a staged file failed (%s); write that file afresh, or remove it, before "
           "publishing",
           g_strerror(failure));
    return failure;
}

/* Never a short write, which the kernel would take for a whole one when it writes back a page. */
static int file_write(G_GNUC_UNUSED struct lm_fs_request *request, struct lm_handle *handle,
                      const char *bytes, size_t *size, off_t offset)
{
    struct staged_handle *opened = (struct staged_handle *)handle;
    for (size_t done = 0; done < *size;) {
        ssize_t written = pwrite(opened->fd, bytes + done, *size - done, offset + (off_t)done);
        if (written <= 0)
            return note_loss(opened->node, opened->fd, written < 0 ? errno : EIO);
        done += (size_t)written;
    }
    return 0;
}

static int file_sync(struct lm_handle *handle)
{
    struct staged_handle *opened = (struct staged_handle *)handle;
    if (fsync(opened->fd) == 0)
        return 0;
    return opened->node ? note_loss(opened->node, opened->fd, errno) : errno;
}

static int file_allocate(struct lm_handle *handle, int mode, off_t offset, off_t length)
{
    return fallocate(((struct staged_handle *)handle)->fd, mode, offset, length) != 0 ? errno : 0;
}

void lm_staged_note_link(struct lm_staged *node)
{
    LM_LOCKED(&node->open_lock);
    node->fresh = false;
}

/* The kernel caches a staged file twice: as ours, and as the state directory's. Dropping our copy
 * at the last close lets the next file reuse the memory. The drop waits for any page that is being
 * read or written, so nobody may have the file open or be able to open it. */
static void untie_file(struct lm_fs *fs, struct lm_staged *node)
{
    LM_LOCKED(&node->open_lock);
    if (--node->open_files > 0 || !node->fresh || fs->stopping)
        return;
    node->fresh = false;
    if (fuse_lowlevel_notify_inval_inode(fs->session, (uintptr_t)node, 0, 0) == 0)
        lm_log(LM_DEBUG, "dropped the cached pages of a closed staged file");
}

static void end_writing(const struct lm_fs *fs, struct staged_handle *opened)
{
    /* Some filesystems report a failed write only at a close, and the mark needs a descriptor. */
    int copy = dup(opened->fd);
    if (copy >= 0 && close(copy) != 0)
        note_loss(opened->node, opened->fd, errno);
    /* If the mount ends first, the kernel may still hold pages that were never written. */
    if (opened->mappable && !fs->stopping)
        lm_staged_note(opened->node, opened->fd, LM_MAPPABLE_CLOSED);
    lm_stage_note_change(opened->writing, opened->fd, opened->began_empty);
}

static void file_release(struct lm_fs *fs, struct lm_handle *handle)
{
    struct staged_handle *opened = (struct staged_handle *)handle;
    if (opened->writing && opened->node)
        end_writing(fs, opened);
    lm_close_variable(&opened->fd);
    if (opened->writing)
        lm_stage_end_write(opened->writing);
    lm_unref(opened->writing);
    if (opened->node) {
        untie_file(fs, opened->node);
        lm_node_release(fs, opened->node, 1);
    }
    g_free(opened);
}

int lm_staged_tie_file(struct lm_fs *fs, struct lm_staged *node, struct lm_handle *handle,
                       bool created)
{
    struct staged_handle *opened = (struct staged_handle *)handle;
    opened->node = lm_node_hold(fs, node);
    {
        LM_LOCKED(&node->open_lock);
        node->open_files++;
        node->fresh |= created && opened->began_empty;
    }
    if (opened->truncated && !created)
        lm_staged_note(node, opened->fd, LM_FILE_EMPTIED);
    int failure = opened->mappable ? lm_staged_note(node, opened->fd, LM_MAPPABLE_OPENED) : 0;
    if (failure)
        file_release(fs, handle);
    return failure;
}

/* direct_io would be quicker, but a reader that follows the writer would then get stale pages. */
int lm_staged_open_file(struct lm_staged *node, const char *path, int flags, mode_t mode,
                        struct lm_handle **handle)
{
    static const struct lm_handle_ops ops = {
        .read = file_read,
        .write = file_write,
        .sync = file_sync,
        .allocate = file_allocate,
        .release = file_release,
    };
    bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
    int failure = writes ? lm_stage_begin_write(node->stage) : 0;
    if (failure)
        return failure;
    struct staged_handle *opened = g_new0(struct staged_handle, 1);
    opened->handle.ops = &ops;
    opened->writing = writes ? lm_ref(node->stage) : NULL;
    opened->truncated = flags & O_TRUNC;
    opened->mappable = (flags & O_ACCMODE) == O_RDWR;
    /* The kernel turns an append into an offset, and a synchronous write into an fsync. */
    flags &= O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC;
    opened->fd = open(path, flags | O_CLOEXEC, 0600);
    if (opened->fd < 0 || ((flags & O_CREAT) && fchmod(opened->fd, lm_staged_mode(mode)) != 0)) {
        failure = errno;
        file_release(NULL, &opened->handle);
        return failure;
    }
    opened->began_empty = writes && lseek(opened->fd, 0, SEEK_END) == 0;
    *handle = &opened->handle;
    return 0;
}

static int directory_rewind(G_GNUC_UNUSED struct lm_fs_request *request,
                            G_GNUC_UNUSED struct lm_node *node, struct lm_handle *handle)
{
    struct staged_handle *opened = (struct staged_handle *)handle;
    g_ptr_array_set_size(opened->entries, 0);
    rewinddir(opened->stream);
    for (const struct dirent *entry; errno = 0, (entry = readdir(opened->stream));) {
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            g_ptr_array_add(opened->entries, g_memdup2(entry, entry->d_reclen));
    }
    return errno;
}

static bool directory_child_at(G_GNUC_UNUSED struct lm_fs_request *request,
                               struct lm_handle *handle, size_t index,
                               struct lm_listed_child *listed)
{
    const GPtrArray *entries = ((struct staged_handle *)handle)->entries;
    if (index >= entries->len)
        return false;
    const struct dirent *entry = entries->pdata[index];
    *listed = (struct lm_listed_child){
        .name = entry->d_name, .type = DTTOIF(entry->d_type), .inode = entry->d_ino};
    return true;
}

static void directory_release(G_GNUC_UNUSED struct lm_fs *fs, struct lm_handle *handle)
{
    struct staged_handle *opened = (struct staged_handle *)handle;
    closedir(opened->stream);
    g_ptr_array_unref(opened->entries);
    g_free(opened);
}

int lm_staged_open_directory(const char *path, struct lm_handle **handle)
{
    static const struct lm_handle_ops ops = {
        .rewind = directory_rewind,
        .child_at = directory_child_at,
        .sync = file_sync,
        .release = directory_release,
    };
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream) {
        lm_close_variable(&fd);
        return errno;
    }
    struct staged_handle opened = {.handle.ops = &ops,
                                   .fd = fd,
                                   .stream = stream,
                                   .entries = g_ptr_array_new_with_free_func(g_free)};
    *handle = g_memdup2(&opened, sizeof opened);
    return 0;
}

static struct timespec wanted_time(struct timespec time, int fields, int given, int now)
{
    if (fields & now)
        return (struct timespec){0, UTIME_NOW};
    return fields & given ? time : (struct timespec){0, UTIME_OMIT};
}

static int set_size(struct lm_staged *node, const char *path, struct lm_handle *handle, off_t size)
{
    struct lm_stage *stage = node->stage;
    LM_SCOPED_FD int own_fd = handle ? -1 : open(path, O_WRONLY | O_CLOEXEC);
    int fd = handle ? ((struct staged_handle *)handle)->fd : own_fd;
    if (fd < 0)
        return errno;
    int failure = ftruncate(fd, size) != 0 ? note_loss(node, fd, errno) : 0;
    if (!failure && size == 0)
        lm_staged_note(node, fd, LM_FILE_EMPTIED);
    lm_stage_note_change(stage, fd, false);
    return failure;
}

/* Everything in a stage is its owner's, and its top stays private. So chown, and chmod of the top,
 * succeed and change nothing: cp -a and rsync -a ask for both. */
int lm_staged_set_attributes(struct lm_staged *node, const struct stat *wanted, int fields,
                             struct lm_handle *handle)
{
    g_autofree char *path = lm_staged_own_path(node);
    int failure = fields & FUSE_SET_ATTR_SIZE ? set_size(node, path, handle, wanted->st_size) : 0;
    if (!failure && (fields & FUSE_SET_ATTR_MODE) && !node->is_top)
        failure = lm_staged_chmod(node, path, wanted->st_mode);
    if (failure)
        return failure;
    struct timespec times[] = {
        wanted_time(wanted->st_atim, fields, FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW),
        wanted_time(wanted->st_mtim, fields, FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW),
    };
    return utimensat(AT_FDCWD, path, times, 0) != 0 ? errno : 0;
}
