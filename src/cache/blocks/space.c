#include "cache/blocks/space.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/metrics.h"

LM_GAUGE(disk_bytes, "lakemount_disk_cache_bytes", "Space that the disk cache takes.")
LM_COUNTER(evictions, "lakemount_disk_cache_evictions_total",
           "Files removed from the disk cache to make room.")

struct cached_file {
    int64_t used_ns;
    uint64_t bytes;
    char path[56]; /* within the cache */
};

void lm_space_init(struct lm_space *space, const char *directory, uint64_t limit)
{
    *space = (struct lm_space){.directory = directory, .limit = limit};
    pthread_mutex_init(&space->lock, NULL);
}

void lm_space_clear(struct lm_space *space)
{
    lm_metric_add(&disk_bytes, -(int64_t)space->used);
    pthread_mutex_destroy(&space->lock);
}

static void list_subdirectory(int root, const char *name, GArray *files)
{
    int fd = openat(root, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    DIR *directory = fdopendir(fd);
    if (!directory) {
        close(fd);
        return;
    }
    for (const struct dirent *child; (child = readdir(directory));) {
        struct stat status;
        if (fstatat(fd, child->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        struct cached_file file = {
            .used_ns = status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec,
            .bytes = (uint64_t)status.st_blocks * 512,
        };
        int length = g_snprintf(file.path, sizeof file.path, "%s/%s", name, child->d_name);
        if (length < (int)sizeof file.path)
            g_array_append_val(files, file);
    }
    closedir(directory);
}

static GArray *list_files(int root)
{
    GArray *files = g_array_new(false, false, sizeof(struct cached_file));
    for (const char *digit = "0123456789abcdef"; root >= 0 && *digit; digit++)
        list_subdirectory(root, (char[]){*digit, '\0'}, files);
    return files;
}

static int oldest_first(const void *a, const void *b)
{
    const struct cached_file *left = a, *right = b;
    return (left->used_ns > right->used_ns) - (left->used_ns < right->used_ns);
}

/* Returns the bytes that remain. */
static uint64_t trim(const char *directory, uint64_t target)
{
    LM_SCOPED_FD int root = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GArray) files = list_files(root);
    g_array_sort(files, oldest_first);

    uint64_t used = 0;
    for (guint i = 0; i < files->len; i++)
        used += g_array_index(files, struct cached_file, i).bytes;
    for (guint i = 0; i < files->len && used > target; i++) {
        const struct cached_file *file = &g_array_index(files, struct cached_file, i);
        if (unlinkat(root, file->path, 0) == 0) {
            used -= file->bytes;
            lm_metric_add(&evictions, 1);
        }
    }
    return used;
}

bool lm_space_claim(struct lm_space *space, uint64_t bytes)
{
    if (bytes > space->limit)
        return false;
    LM_LOCKED(&space->lock);
    uint64_t before = space->used;
    /* Measuring reads the whole directory, so it frees a tenth at a time. Doing so after each
     * tenth that we write also finds what other mounts have added. */
    uint64_t tenth = space->limit / 10;
    bool full = space->used + bytes > space->limit;
    if (full || !space->measured || space->claimed > tenth) {
        uint64_t room = full ? MAX(bytes, tenth) : bytes;
        space->used = trim(space->directory, space->limit - room);
        space->measured = true;
        space->claimed = 0;
    }
    bool fits = space->used + bytes <= space->limit;
    if (fits) {
        space->used += bytes;
        space->claimed += bytes;
    }
    lm_metric_add(&disk_bytes, (int64_t)(space->used - before));
    return fits;
}

void lm_space_remove_if(struct lm_space *space, bool (*condition)(int fd, void *context),
                        void *context)
{
    LM_SCOPED_FD int root = open(space->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GArray) files = list_files(root);
    uint64_t freed = 0;
    for (guint i = 0; i < files->len; i++) {
        const struct cached_file *file = &g_array_index(files, struct cached_file, i);
        LM_SCOPED_FD int fd = openat(root, file->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (condition(fd, context) && unlinkat(root, file->path, 0) == 0)
            freed += file->bytes;
    }
    LM_LOCKED(&space->lock);
    freed = MIN(freed, space->used);
    space->used -= freed;
    lm_metric_add(&disk_bytes, -(int64_t)freed);
}
