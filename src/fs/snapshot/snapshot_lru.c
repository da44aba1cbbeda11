#include "fs/snapshot/snapshot_lru.h"

#include <linux/fuse.h>
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/metrics.h"

enum {
    /* While memory is plentiful, this many stay, and the rest go once idle. */
    KEPT_COUNT = 64,
    IDLE_MS = 30 * 1000,
    /* When it is short, all go but those in use and the latest, which diff may be reading in turn.
     */
    IN_USE_MS = 500,
    SPARED_COUNT = 2,
    LONG_IDLE_MS = 10 * 60 * 1000,
};

struct entry {
    const struct lm_node *snapshot; /* kept alive by the directories below it */
    struct lm_tree *tree;
    uint8_t *known_files;    /* a bit for each of the tree's files that the kernel has a name for */
    GHashTable *directories; /* node, held -> its lm_directory in tree, or NULL if not entered */
    struct lm_node *whole_parent; /* held; NULL unless the version was looked up as one file */
    char *whole_name;
    int64_t used_ms;
    GList link;
};

struct lm_snapshot_lru {
    struct lm_fs *fs;
    pthread_mutex_t lock; /* guards the rest; before the node table's */
    GHashTable *by_snapshot;
    GQueue recency; /* oldest first */
    bool evicting;
};

LM_COUNTER(snapshots_evicted, "lakemount_snapshots_evicted_total",
           "Snapshots whose inodes were given up to stay within memory=.")

struct lm_snapshot_lru *lm_snapshot_lru_new(struct lm_fs *fs)
{
    struct lm_snapshot_lru *lru = g_new0(struct lm_snapshot_lru, 1);
    lru->fs = fs;
    pthread_mutex_init(&lru->lock, NULL);
    lru->by_snapshot = g_hash_table_new(NULL, NULL);
    return lru;
}

struct lm_tree *lm_snapshot_lru_tree(struct lm_snapshot_lru *lru, const struct lm_node *snapshot)
{
    LM_LOCKED(&lru->lock);
    const struct entry *entry = g_hash_table_lookup(lru->by_snapshot, snapshot);
    return entry ? lm_ref(entry->tree) : NULL;
}

static void count_evictable(struct lm_snapshot_lru *lru)
{
    lru->fs->lake_options->budget->evictable =
        MAX((int)lru->recency.length - SPARED_COUNT, 0) + lru->evicting;
}

void lm_snapshot_lru_touch(struct lm_snapshot_lru *lru, const struct lm_node *snapshot,
                           struct lm_tree *tree, struct lm_node *node,
                           const struct lm_directory *directory, const struct lm_file *file)
{
    LM_LOCKED(&lru->lock);
    struct entry *entry = g_hash_table_lookup(lru->by_snapshot, snapshot);
    if (entry) {
        g_queue_unlink(&lru->recency, &entry->link);
    } else {
        entry = g_new(struct entry, 1);
        *entry = (struct entry){snapshot, lm_ref(tree), g_malloc0(tree->file_count / 8 + 1),
                                g_hash_table_new(NULL, NULL), .link = {.data = entry}};
        g_hash_table_insert(lru->by_snapshot, (void *)snapshot, entry);
    }
    g_queue_push_tail_link(&lru->recency, &entry->link);
    entry->used_ms = lm_monotonic_ms();
    count_evictable(lru);
    if (entry->tree != tree)
        return;
    if (g_hash_table_insert(entry->directories, node, (void *)directory))
        lm_node_hold(lru->fs, node);
    if (file)
        entry->known_files[(file - tree->files) / 8] |= 1U << (file - tree->files) % 8;
}

void lm_snapshot_lru_add_directory(struct lm_snapshot_lru *lru, const struct lm_node *snapshot,
                                   struct lm_node *node)
{
    LM_LOCKED(&lru->lock);
    struct entry *entry = g_hash_table_lookup(lru->by_snapshot, snapshot);
    if (entry && !g_hash_table_contains(entry->directories, node))
        g_hash_table_insert(entry->directories, lm_node_hold(lru->fs, node), NULL);
}

void lm_snapshot_lru_add_whole_file(struct lm_snapshot_lru *lru, const struct lm_node *snapshot,
                                    struct lm_node *parent, const char *name)
{
    LM_LOCKED(&lru->lock);
    struct entry *entry = g_hash_table_lookup(lru->by_snapshot, snapshot);
    if (entry && !entry->whole_parent) {
        entry->whole_parent = lm_node_hold(lru->fs, parent);
        entry->whole_name = g_strdup(name);
    }
}

/* Invalidating a directory would break getcwd for a process inside it. Pruning drops it only if it
 * is unused. libfuse 3.14 has no call for that, and a kernel before 6.18 refuses it harmlessly. */
static void prune_directory(struct lm_fs *fs, const struct lm_node *node)
{
    enum {
        NOTIFY_PRUNE = 9
    };
    struct {
        struct fuse_out_header header;
        uint32_t count;
        uint32_t reserved[3];
        uint64_t id;
    } notice = {{.len = sizeof notice, .error = NOTIFY_PRUNE}, 1, {0}, (uintptr_t)node};
    lm_write_all(fuse_session_fd(fs->session), &notice, sizeof notice);
}

static void evict(struct lm_snapshot_lru *lru, struct entry *entry)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, entry->directories);
    for (void *node = NULL, *value = NULL; g_hash_table_iter_next(&iterator, &node, &value);) {
        const struct lm_directory *directory = value;
        for (uint32_t i = 0; directory && i < directory->file_count && !lru->fs->stopping; i++) {
            uint32_t index = directory->first_file + i;
            if (!(entry->known_files[index / 8] >> index % 8 & 1))
                continue;
            const char *name = entry->tree->files[index].name;
            fuse_lowlevel_notify_inval_entry(lru->fs->session, (uintptr_t)node, name, strlen(name));
        }
        /* A parent that its children still hold goes with the last of them. */
        if (!lru->fs->stopping)
            prune_directory(lru->fs, node);
        lm_node_release(lru->fs, node, 1);
    }
    if (entry->whole_parent && !lru->fs->stopping)
        fuse_lowlevel_notify_inval_entry(lru->fs->session, (uintptr_t)entry->whole_parent,
                                         entry->whole_name, strlen(entry->whole_name));
    lm_node_release(lru->fs, entry->whole_parent, 1);
    g_free(entry->whole_name);
    g_free(entry->known_files);
    g_hash_table_destroy(entry->directories);
    lm_unref(entry->tree);
    g_free(entry);
}

static struct entry *take_oldest(struct lm_snapshot_lru *lru)
{
    struct entry *entry = g_queue_pop_head_link(&lru->recency)->data;
    g_hash_table_remove(lru->by_snapshot, entry->snapshot);
    return entry;
}

static bool oldest_should_go(const struct lm_snapshot_lru *lru)
{
    const struct lm_budget *budget = lru->fs->lake_options->budget;
    if (lru->recency.length == 0)
        return false;
    int64_t idle_ms = lm_monotonic_ms() - ((const struct entry *)lru->recency.head->data)->used_ms;
    if (budget->metadata <= budget->limit / 8 * 5)
        return lru->recency.length > KEPT_COUNT && idle_ms > IDLE_MS;
    return idle_ms > (lru->recency.length > SPARED_COUNT ? IN_USE_MS : LONG_IDLE_MS);
}

static struct entry *take_victim(struct lm_snapshot_lru *lru)
{
    LM_LOCKED(&lru->lock);
    lru->evicting = oldest_should_go(lru);
    struct entry *victim = lru->evicting ? take_oldest(lru) : NULL;
    count_evictable(lru);
    return victim;
}

bool lm_snapshot_lru_evict(struct lm_snapshot_lru *lru)
{
    struct entry *entry = take_victim(lru);
    if (!entry)
        return false;
    /* The kernel waits for requests under way in a directory, so no lock may be held. */
    evict(lru, entry);
    lm_metric_add(&snapshots_evicted, 1);
    return true;
}

void lm_snapshot_lru_free(struct lm_snapshot_lru *lru)
{
    while (lru->recency.head)
        evict(lru, take_oldest(lru));
    g_hash_table_destroy(lru->by_snapshot);
    pthread_mutex_destroy(&lru->lock);
    g_free(lru);
}
