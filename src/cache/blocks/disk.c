/* Files are written in place and never synced. Each checksum covers the bytes, the object, its
 * version and the block's position, so a torn, stale or misplaced block is only a miss. */
#include "cache/blocks/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/blocks/space.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/log.h"
#include "lakemount/base/metrics.h"

#define FORMAT_DIRECTORY "lakemount-cache-v1"
#define WHOLE_OBJECT UINT64_MAX /* in place of a segment's or a block's number */

enum {
    HEADER_SIZE = 4096,
    PAUSE_AFTER_FAILURE_MS = 5000,
    MAX_SEGMENTS_FORGOTTEN = 1 << 20, /* sizes come from untrusted metadata */
};

static const char MAGIC[8] = "LMCACHE1";

LM_COUNTER(hit_bytes, "lakemount_disk_cache_hit_bytes_total", "Bytes read from the disk cache.")
LM_COUNTER(written_bytes, "lakemount_disk_cache_written_bytes_total",
           "Bytes written to the disk cache.")
LM_COUNTER(corruptions, "lakemount_disk_cache_corrupt_total",
           "Blocks of the disk cache that failed their checksum.")
LM_COUNTER(write_failures, "lakemount_disk_cache_write_failures_total",
           "Writes to the disk cache that failed.")

struct lm_disk {
    char *directory;
    struct lm_space space;
    _Atomic int64_t paused_until_ms;
};

struct header {
    char magic[sizeof MAGIC];
    char version[LM_VERSION_SIZE];
    uint64_t sums[LM_SEGMENT_BLOCKS]; /* 0 for an absent block; a whole object uses the first */
    uint64_t location;                /* a hash, for erasing; release 0.1 left it 0 */
};

enum lm_code lm_disk_open(const char *directory, uint64_t limit, struct lm_disk **disk,
                          struct lm_error *err)
{
    if (access(directory, W_OK | X_OK) != 0)
        return lm_fail_errno(err, errno, "choose another cache_dir=, since %s can't be written",
                             directory);
    *disk = g_new0(struct lm_disk, 1);
    (*disk)->directory = g_build_filename(directory, FORMAT_DIRECTORY, NULL);
    lm_space_init(&(*disk)->space, (*disk)->directory, limit);
    return LM_OK;
}

void lm_disk_free(struct lm_disk *disk)
{
    if (!disk)
        return;
    lm_space_clear(&disk->space);
    g_free(disk->directory);
    g_free(disk);
}

void lm_disk_trim(struct lm_disk *disk)
{
    lm_space_claim(&disk->space, 0);
}

static char *path_of(const struct lm_disk *disk, struct lm_cache_key key, uint64_t segment)
{
    return g_strdup_printf("%s/%x/%016" PRIx64 "%016" PRIx64 ".%" PRIx64, disk->directory,
                           (unsigned)(key.words[0] >> 60), key.words[0], key.words[1], segment);
}

static uint64_t checksum(struct lm_cache_key key, const char *version, uint64_t block,
                         struct iovec bytes)
{
    const uint64_t place[] = {key.words[0], key.words[1], block,
                              XXH3_64bits(version, strlen(version)),
                              XXH3_64bits(bytes.iov_base, bytes.iov_len)};
    return XXH3_64bits(place, sizeof place) | 1;
}

static bool read_exactly(int fd, struct iovec into, uint64_t offset)
{
    return pread(fd, into.iov_base, into.iov_len, (off_t)offset) == (ssize_t)into.iov_len;
}

static bool write_at(int fd, const void *bytes, size_t length, uint64_t offset)
{
    return lseek(fd, (off_t)offset, SEEK_SET) >= 0 && lm_write_all(fd, bytes, length);
}

static bool read_header(int fd, struct header *header)
{
    return fd >= 0 && read_exactly(fd, (struct iovec){header, sizeof *header}, 0) &&
           memcmp(header->magic, MAGIC, sizeof MAGIC) == 0 &&
           header->version[LM_VERSION_SIZE - 1] == '\0';
}

static uint64_t hash_location(const char *location)
{
    return XXH3_64bits(location, strlen(location)) | 1;
}

/* Leaves the file empty but for a header. */
static bool start_file(int fd, const char *location, const char *version)
{
    struct header header = {.location = hash_location(location)};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    g_strlcpy(header.version, version, sizeof header.version);
    return ftruncate(fd, 0) == 0 && write_at(fd, &header, sizeof header, 0);
}

static bool verify(const char *path, int fd, uint64_t offset, struct iovec into, uint64_t expected,
                   struct lm_cache_key key, const char *version, uint64_t block)
{
    if (read_exactly(fd, into, HEADER_SIZE + offset) &&
        checksum(key, version, block, into) == expected) {
        lm_metric_add(&hit_bytes, (int64_t)into.iov_len);
        return true;
    }
    lm_metric_add(&corruptions, 1);
    lm_log(LM_WARNING, "cache file %s is damaged, so its bytes are fetched again", path);
    return false;
}

static bool claim(struct lm_disk *disk, uint64_t bytes)
{
    uint64_t pages = (bytes + HEADER_SIZE - 1) / HEADER_SIZE + 1;
    return lm_monotonic_ms() >= disk->paused_until_ms &&
           lm_space_claim(&disk->space, pages * HEADER_SIZE);
}

/* Directories are made on demand, so the cache may be emptied while in use. */
static int open_for_writing(const char *path)
{
    int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    int fd = open(path, flags, 0600);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    g_autofree char *parent = g_path_get_dirname(path);
    return g_mkdir_with_parents(parent, 0700) == 0 ? open(path, flags, 0600) : -1;
}

static void pause_writing(struct lm_disk *disk, const char *path)
{
    lm_log(LM_WARNING,
           "can't write to the disk cache in %s: %m; reads go on without it. Free some space, or "
           "lower cache_size=",
           disk->directory);
    unlink(path);
    lm_metric_add(&write_failures, 1);
    disk->paused_until_ms = lm_monotonic_ms() + PAUSE_AFTER_FAILURE_MS;
}

bool lm_disk_load(struct lm_disk *disk, struct lm_disk_run *run, bool *found)
{
    memset(found, 0, run->count * sizeof *found);
    g_autofree char *path = path_of(disk, run->key, run->first / LM_SEGMENT_BLOCKS);
    LM_SCOPED_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct header header;
    if (!read_header(fd, &header))
        return false;
    memcpy(run->version, header.version, sizeof run->version);

    bool any = false;
    for (size_t i = 0; i < run->count; i++) {
        uint64_t slot = (run->first + i) % LM_SEGMENT_BLOCKS;
        found[i] = header.sums[slot] != 0 &&
                   verify(path, fd, slot * LM_BLOCK_SIZE, run->blocks[i], header.sums[slot],
                          run->key, run->version, run->first + i);
        any |= found[i];
    }
    if (any)
        futimens(fd, NULL);
    return any;
}

static bool write_run(int fd, const struct lm_disk_run *run)
{
    struct header header;
    bool reusable = read_header(fd, &header) && strcmp(header.version, run->version) == 0;
    if (!reusable && !start_file(fd, run->location, run->version))
        return false;
    uint64_t slot = run->first % LM_SEGMENT_BLOCKS;
    for (size_t i = 0; i < run->count; i++) {
        struct iovec block = run->blocks[i];
        header.sums[i] = checksum(run->key, run->version, run->first + i, block);
        if (!write_at(fd, block.iov_base, block.iov_len, HEADER_SIZE + (slot + i) * LM_BLOCK_SIZE))
            return false;
    }
    return write_at(fd, header.sums, run->count * sizeof(uint64_t),
                    offsetof(struct header, sums) + slot * sizeof(uint64_t));
}

void lm_disk_store(struct lm_disk *disk, const struct lm_disk_run *run)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < run->count; i++)
        bytes += run->blocks[i].iov_len;
    if (!claim(disk, bytes))
        return;
    g_autofree char *path = path_of(disk, run->key, run->first / LM_SEGMENT_BLOCKS);
    LM_SCOPED_FD int fd = open_for_writing(path);
    if (fd >= 0 && write_run(fd, run))
        lm_metric_add(&written_bytes, (int64_t)bytes);
    else
        pause_writing(disk, path);
}

void lm_disk_forget(struct lm_disk *disk, struct lm_cache_key key, uint64_t size)
{
    uint64_t last = MIN(size / LM_SEGMENT_SIZE, MAX_SEGMENTS_FORGOTTEN);
    for (uint64_t segment = 0; segment <= last; segment++) {
        g_autofree char *path = path_of(disk, key, segment);
        unlink(path);
    }
}

static bool is_erased(int fd, void *hashes)
{
    struct header header;
    return !read_header(fd, &header) || header.location == 0 ||
           g_hash_table_contains(hashes, &header.location);
}

void lm_disk_erase(struct lm_disk *disk, const char *const *locations, size_t count)
{
    g_autofree uint64_t *hashes = g_new(uint64_t, count);
    g_autoptr(GHashTable) set = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_location(locations[i]);
        g_hash_table_add(set, &hashes[i]);
    }
    lm_space_remove_if(&disk->space, is_erased, set);
}

GString *lm_disk_get(struct lm_disk *disk, struct lm_cache_key key, size_t limit)
{
    g_autofree char *path = path_of(disk, key, WHOLE_OBJECT);
    LM_SCOPED_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct header header;
    struct stat status;
    if (!read_header(fd, &header) || header.sums[0] == 0 || fstat(fd, &status) != 0 ||
        status.st_size < HEADER_SIZE || (uint64_t)status.st_size - HEADER_SIZE > limit)
        return NULL;

    size_t length = (size_t)status.st_size - HEADER_SIZE;
    g_autoptr(GString) content = g_string_set_size(g_string_sized_new(length), length);
    if (!verify(path, fd, 0, (struct iovec){content->str, length}, header.sums[0], key, "",
                WHOLE_OBJECT))
        return NULL;
    futimens(fd, NULL);
    return g_steal_pointer(&content);
}

void lm_disk_put(struct lm_disk *disk, struct lm_cache_key key, const char *location,
                 const GString *content)
{
    if (!claim(disk, content->len))
        return;
    uint64_t sum = checksum(key, "", WHOLE_OBJECT, (struct iovec){content->str, content->len});
    g_autofree char *path = path_of(disk, key, WHOLE_OBJECT);
    LM_SCOPED_FD int fd = open_for_writing(path);
    if (fd >= 0 && start_file(fd, location, "") &&
        write_at(fd, content->str, content->len, HEADER_SIZE) &&
        write_at(fd, &sum, sizeof sum, offsetof(struct header, sums)))
        lm_metric_add(&written_bytes, (int64_t)content->len);
    else
        pause_writing(disk, path);
}

void lm_disk_remove(struct lm_disk *disk, struct lm_cache_key key)
{
    g_autofree char *path = path_of(disk, key, WHOLE_OBJECT);
    unlink(path);
}
