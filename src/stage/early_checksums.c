#include "lakemount/stage/early_checksums.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/metrics.h"
#include "lakemount/base/shared.h"
#include "lakemount/base/workers.h"
#include "lakemount/store/checksum.h"

enum {
    SMALLEST_FILE = 256 << 10,
    MOST_WAITING = 64, /* each holds a descriptor */
    MOST_FILES = 16384,
};

LM_COUNTER(summed_bytes, "lakemount_early_checksum_bytes_total",
           "Bytes of staged files checksummed before their publish.")

struct lm_early_checksums {
    struct lm_workers *worker;
    pthread_mutex_t lock; /* guards the rest, and each file's parts and stopped */
    GHashTable *by_inode;
    GQueue by_age;
    size_t waiting;
};

struct file {
    struct lm_shared shared;
    GList link;
    uint64_t inode;
    uint64_t size;
    struct timespec modified;
    GArray *parts;
    bool stopped;
};

struct job {
    struct lm_work job;
    struct lm_early_checksums *checksums;
    struct file *file;
    int fd;
};

static void destroy_file(void *object)
{
    struct file *file = object;
    g_array_unref(file->parts);
    g_free(file);
}

/* The caller holds the lock. */
static void drop(struct lm_early_checksums *checksums, uint64_t inode)
{
    struct file *file = g_hash_table_lookup(checksums->by_inode, &inode);
    if (!file)
        return;
    file->stopped = true;
    g_hash_table_remove(checksums->by_inode, &inode);
    g_queue_unlink(&checksums->by_age, &file->link);
    lm_unref(file);
}

static void drop_oldest(struct lm_early_checksums *checksums, size_t kept)
{
    while (checksums->by_age.length > kept)
        drop(checksums, ((struct file *)checksums->by_age.head->data)->inode);
}

static bool is_wanted(const struct job *job)
{
    struct stat status;
    if (fstat(job->fd, &status) != 0 || status.st_nlink == 0)
        return false;
    LM_LOCKED(&job->checksums->lock);
    return !job->file->stopped;
}

static void sum_file(void *argument)
{
    g_autofree struct job *job = argument;
    LM_SCOPED struct file *file = job->file;
    for (size_t index = 0; index < lm_part_count(file->size) && is_wanted(job); index++) {
        struct lm_checksum checksum;
        struct lm_error ignored;
        if (lm_checksum_part(job->fd, file->size, index, &checksum, &ignored) != LM_OK)
            break;
        LM_LOCKED(&job->checksums->lock);
        g_array_append_val(file->parts, checksum);
        lm_metric_add(&summed_bytes, (int64_t)lm_part_length(file->size, index));
    }
    close(job->fd);
    LM_LOCKED(&job->checksums->lock);
    job->checksums->waiting--;
}

enum lm_code lm_early_checksums_new(struct lm_early_checksums **checksums, struct lm_error *err)
{
    struct lm_workers *worker = NULL;
    LM_TRY(lm_workers_new("lm-checksum", 1, &worker, err));
    struct lm_early_checksums *made = g_new0(struct lm_early_checksums, 1);
    made->worker = worker;
    pthread_mutex_init(&made->lock, NULL);
    made->by_inode = g_hash_table_new(g_int64_hash, g_int64_equal);
    *checksums = made;
    return LM_OK;
}

void lm_early_checksums_free(struct lm_early_checksums *checksums)
{
    if (!checksums)
        return;
    {
        LM_LOCKED(&checksums->lock);
        drop_oldest(checksums, 0);
    }
    lm_workers_free(checksums->worker);
    g_hash_table_destroy(checksums->by_inode);
    pthread_mutex_destroy(&checksums->lock);
    g_free(checksums);
}

void lm_early_checksums_forget(struct lm_early_checksums *checksums, int fd)
{
    struct stat status;
    bool identified = fstat(fd, &status) == 0;
    LM_LOCKED(&checksums->lock);
    if (identified)
        drop(checksums, status.st_ino);
    else
        drop_oldest(checksums, 0);
}

/* Takes fd if it gives true. */
static bool submit(struct lm_early_checksums *checksums, int fd, const struct stat *status)
{
    LM_LOCKED(&checksums->lock);
    if (checksums->waiting == MOST_WAITING)
        return false;
    drop(checksums, status->st_ino);
    drop_oldest(checksums, MOST_FILES - 1);
    struct file *file = g_new(struct file, 1);
    *file = (struct file){.link.data = file,
                          .inode = status->st_ino,
                          .size = (uint64_t)status->st_size,
                          .modified = status->st_mtim,
                          .parts = g_array_new(FALSE, FALSE, sizeof(struct lm_checksum))};
    lm_shared_init(&file->shared, destroy_file);
    g_hash_table_insert(checksums->by_inode, &file->inode, file);
    g_queue_push_tail_link(&checksums->by_age, &file->link);

    struct job *job = g_new(struct job, 1);
    *job = (struct job){.checksums = checksums, .file = lm_ref(file), .fd = fd};
    checksums->waiting++;
    lm_workers_submit(checksums->worker, &job->job, sum_file, false);
    return true;
}

void lm_early_checksums_start(struct lm_early_checksums *checksums, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_size < SMALLEST_FILE)
        return;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    int readable = open(path, O_RDONLY | O_NOATIME | O_CLOEXEC);
    if (readable >= 0 && !submit(checksums, readable, &status))
        close(readable);
}

/* A file may have been edited in the state directory, behind the mount. */
static bool is_unchanged(const struct file *file, const struct stat *status)
{
    return file->size == (uint64_t)status->st_size &&
           file->modified.tv_sec == status->st_mtim.tv_sec &&
           file->modified.tv_nsec == status->st_mtim.tv_nsec;
}

GArray *lm_early_checksums_collect(struct lm_early_checksums *checksums, int fd)
{
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct lm_checksum));
    struct stat status;
    if (fstat(fd, &status) != 0)
        return parts;
    LM_LOCKED(&checksums->lock);
    struct file *file = g_hash_table_lookup(checksums->by_inode, &(uint64_t){status.st_ino});
    if (!file)
        return parts;
    file->stopped = true;
    return is_unchanged(file, &status)
               ? g_array_append_vals(parts, file->parts->data, file->parts->len)
               : parts;
}
