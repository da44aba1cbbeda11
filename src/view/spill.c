#include "view/spill.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/scratch.h"

enum {
    /* The kernel makes writers wait for the disk at about a fifth of the machine's memory, and
     * converting again is then the quicker way. */
    MEMORY_SHARE = 6,
    MOST_SPILLS = 64,
    IN_USE_MS = 1000,
};

/* Where a chunk's bytes are. */
struct extent {
    struct lm_view_chunk chunk; /* first, and without its bytes */
    struct lm_view_spill *spill;
    uint64_t position;
};

struct lm_view_spill {
    struct lm_shared shared;
    int fd;
    /* Under the lock of the spills. */
    uint64_t length;
    int64_t used_ms;
    GPtrArray *extents; /* NULL once it has been dropped */
    GList link;
};

struct lm_view_spills {
    uint64_t limit;
    pthread_mutex_t lock; /* guards the rest */
    uint64_t length;
    GTree *extents; /* by part and offset */
    GQueue recency; /* holds a reference to each; oldest first */
};

LM_GAUGE(spilled_bytes, "lakemount_rows_spilled_bytes", "Converted rows in scratch files.")

struct lm_view_spills *lm_view_spills_new(void)
{
    struct lm_view_spills *spills = g_new0(struct lm_view_spills, 1);
    spills->limit =
        (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / MEMORY_SHARE;
    spills->extents = g_tree_new(lm_view_chunk_compare);
    pthread_mutex_init(&spills->lock, NULL);
    return spills;
}

static void destroy_spill(void *object)
{
    close(((struct lm_view_spill *)object)->fd);
    g_free(object);
}

/* Gives a reference to the oldest if it has been idle for that long, and forgets its extents.
 * Closing a large file takes a while, so the caller does that without the lock. */
static struct lm_view_spill *take_idle(struct lm_view_spills *spills, int64_t idle_ms)
{
    LM_LOCKED(&spills->lock);
    struct lm_view_spill *spill = g_queue_peek_head(&spills->recency);
    if (!spill || lm_monotonic_ms() - spill->used_ms < idle_ms)
        return NULL;
    g_queue_unlink(&spills->recency, &spill->link);
    for (guint i = 0; i < spill->extents->len; i++)
        g_tree_remove(spills->extents, spill->extents->pdata[i]);
    g_ptr_array_unref(g_steal_pointer(&spill->extents));
    spills->length -= spill->length;
    lm_metric_add(&spilled_bytes, -(int64_t)spill->length);
    return spill;
}

static bool drop_one(struct lm_view_spills *spills, int64_t idle_ms)
{
    LM_SCOPED struct lm_view_spill *spill = take_idle(spills, idle_ms);
    return spill != NULL;
}

void lm_view_spills_expire(struct lm_view_spills *spills, int64_t idle_ms)
{
    while (drop_one(spills, idle_ms))
        continue;
}

void lm_view_spills_free(struct lm_view_spills *spills)
{
    lm_view_spills_expire(spills, 0);
    g_tree_unref(spills->extents);
    pthread_mutex_destroy(&spills->lock);
    g_free(spills);
}

static void touch(struct lm_view_spills *spills, struct lm_view_spill *spill)
{
    spill->used_ms = lm_monotonic_ms();
    g_queue_unlink(&spills->recency, &spill->link);
    g_queue_push_tail_link(&spills->recency, &spill->link);
}

static struct lm_view_spill *open_spill(struct lm_view_spills *spills)
{
    int fd = -1;
    struct lm_error err;
    if (lm_scratch_open(&fd, &err) != LM_OK) {
        lm_log(LM_DEBUG, "%s", err.text);
        return NULL;
    }
    struct lm_view_spill *spill = g_new(struct lm_view_spill, 1);
    *spill = (struct lm_view_spill){.fd = fd,
                                    .used_ms = lm_monotonic_ms(),
                                    .extents = g_ptr_array_new_with_free_func(g_free),
                                    .link = {.data = spill}};
    lm_shared_init(&spill->shared, destroy_spill);
    LM_LOCKED(&spills->lock);
    g_queue_push_tail_link(&spills->recency, &spill->link);
    return lm_ref(spill);
}

/* Spills never take more of a disk than they leave free. */
static bool has_room(struct lm_view_spills *spills, const struct lm_view_spill *spill,
                     size_t length)
{
    struct statvfs disk = {0};
    bool has_disk = !spill || fstatvfs(spill->fd, &disk) == 0;
    LM_LOCKED(&spills->lock);
    if (!spill)
        return spills->recency.length < MOST_SPILLS && spills->length + length <= spills->limit;
    return has_disk && spills->length + length <= MIN(spills->limit, disk.f_bavail * disk.f_frsize);
}

static bool make_room(struct lm_view_spills *spills, const struct lm_view_spill *spill,
                      size_t length)
{
    while (!has_room(spills, spill, length)) {
        if (!drop_one(spills, IN_USE_MS))
            return false;
    }
    return true;
}

/* False if the spill was dropped meanwhile. */
static bool add_extent(struct lm_view_spills *spills, struct lm_view_spill *spill,
                       const struct lm_view_chunk *chunk)
{
    LM_LOCKED(&spills->lock);
    if (!spill->extents)
        return false;
    if (!g_tree_lookup(spills->extents, chunk)) {
        struct extent *extent = g_new(struct extent, 1);
        *extent =
            (struct extent){{.part = chunk->part, .offset = chunk->offset, .length = chunk->length},
                            spill,
                            spill->length};
        g_ptr_array_add(spill->extents, extent);
        g_tree_insert(spills->extents, extent, extent);
    }
    spill->length += chunk->length;
    spills->length += chunk->length;
    lm_metric_add(&spilled_bytes, (int64_t)chunk->length);
    touch(spills, spill);
    return true;
}

bool lm_view_spills_add(struct lm_view_spills *spills, struct lm_view_spill **spill,
                        const struct lm_view_chunk *chunk)
{
    if (!*spill && make_room(spills, NULL, chunk->length))
        *spill = open_spill(spills);
    struct lm_error ignored;
    /* Only this thread changes the spill's length. */
    return *spill && make_room(spills, *spill, chunk->length) &&
           lm_scratch_write((*spill)->fd, (*spill)->length, chunk->bytes, chunk->length,
                            &ignored) == LM_OK &&
           add_extent(spills, *spill, chunk);
}

/* A copy, with a reference to its spill; or all zeros. */
static struct extent find_extent(struct lm_view_spills *spills, struct lm_row_fingerprint part,
                                 uint64_t offset)
{
    LM_LOCKED(&spills->lock);
    const struct extent *extent = (void *)lm_view_chunk_search(spills->extents, part, offset);
    if (!extent)
        return (struct extent){0};
    touch(spills, lm_ref(extent->spill));
    return *extent;
}

struct lm_view_chunk *lm_view_spills_read(struct lm_view_spills *spills,
                                          struct lm_row_fingerprint part, uint64_t offset,
                                          size_t limit)
{
    struct extent extent = find_extent(spills, part, offset);
    LM_SCOPED struct lm_view_spill *spill = extent.spill;
    if (!spill)
        return NULL;
    uint64_t skipped = offset - extent.chunk.offset;
    g_autoptr(GString) bytes =
        g_string_set_size(g_string_new(NULL), MIN(limit, extent.chunk.length - skipped));
    struct lm_error ignored;
    if (lm_scratch_read(spill->fd, extent.position + skipped, bytes->str, bytes->len, &ignored) !=
        LM_OK)
        return NULL;
    return lm_view_chunk_new(part, offset, g_steal_pointer(&bytes));
}
