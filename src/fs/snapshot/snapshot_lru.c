#include "fs/snapshot/snapshot_lru.h"

#include <linux/fuse.h>
#include <malloc.h>
#include <string.h>

#include "fs/staging/known_stages.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/metrics.h"

enum {
    TICK_MS = 200,
    SWEEP_MS = 5000,
    /* While memory is plentiful, this many stay, and the rest go once idle. */
    COMFORTABLE_COUNT = 64,
    IDLE_MS = 30 * 1000,
    /* When it is short, all go but those in use and the latest, which diff may be reading in turn.
     */
    IN_USE_MS = 500,
    SPARED_COUNT = 2,
    LONG_IDLE_MS = 10 * 60 * 1000,
};

struct warm {
    const struct lm_node *snapshot; /* kept alive by the directories below it */
    struct lm_tree *tree;
    GHashTable *directories; /* node, held -> its lm_directory in tree, or NULL if not entered */
    int64_t used_ms;
    GList link;
};

struct lm_warm_list {
    struct lm_fs *fs;
    pthread_t thread;
    bool started;
    atomic_bool stopping;
    pthread_mutex_t lock; /* guards the rest; before the node table's */
    pthread_cond_t stop;
    GHashTable *by_snapshot;
    GQueue recency; /* oldest first */
};

LM_COUNTER(snapshots_cooled, "lakemount_snapshots_evicted_total",
           "Snapshots whose inodes were given up to stay within memory=.")

struct lm_warm_list *lm_warm_list_new(struct lm_fs *fs)
{
    struct lm_warm_list *list = g_new0(struct lm_warm_list, 1);
    list->fs = fs;
    pthread_mutex_init(&list->lock, NULL);
    lm_cond_init(&list->stop);
    list->by_snapshot = g_hash_table_new(NULL, NULL);
    return list;
}

struct lm_tree *lm_warm_tree(struct lm_warm_list *list, const struct lm_node *snapshot)
{
    LM_LOCKED(&list->lock);
    const struct warm *warm = g_hash_table_lookup(list->by_snapshot, snapshot);
    return warm ? lm_ref(warm->tree) : NULL;
}

void lm_warm_touch(struct lm_warm_list *list, const struct lm_node *snapshot, struct lm_tree *tree,
                   struct lm_node *node, const struct lm_directory *directory)
{
    LM_LOCKED(&list->lock);
    struct warm *warm = g_hash_table_lookup(list->by_snapshot, snapshot);
    if (warm) {
        g_queue_unlink(&list->recency, &warm->link);
    } else {
        warm = g_new(struct warm, 1);
        *warm =
            (struct warm){snapshot, lm_ref(tree), g_hash_table_new(NULL, NULL), 0, {.data = warm}};
        g_hash_table_insert(list->by_snapshot, (void *)snapshot, warm);
    }
    g_queue_push_tail_link(&list->recency, &warm->link);
    warm->used_ms = lm_monotonic_ms();
    if (warm->tree == tree && g_hash_table_insert(warm->directories, node, (void *)directory))
        lm_node_hold(list->fs, node);
}

void lm_warm_mention(struct lm_warm_list *list, const struct lm_node *snapshot,
                     struct lm_node *node)
{
    LM_LOCKED(&list->lock);
    struct warm *warm = g_hash_table_lookup(list->by_snapshot, snapshot);
    if (warm && !g_hash_table_contains(warm->directories, node))
        g_hash_table_insert(warm->directories, lm_node_hold(list->fs, node), NULL);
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

static void cool(struct lm_warm_list *list, struct warm *warm)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, warm->directories);
    for (void *node = NULL, *value = NULL; g_hash_table_iter_next(&iterator, &node, &value);) {
        const struct lm_directory *directory = value;
        for (uint32_t i = 0; directory && i < directory->file_count && !list->stopping; i++) {
            const char *name = warm->tree->files[directory->first_file + i].name;
            fuse_lowlevel_notify_inval_entry(list->fs->session, (uintptr_t)node, name,
                                             strlen(name));
        }
        /* A parent that its children still hold goes with the last of them. */
        if (!list->stopping)
            prune_directory(list->fs, node);
        lm_node_release(list->fs, node, 1);
    }
    g_hash_table_destroy(warm->directories);
    lm_unref(warm->tree);
    g_free(warm);
}

static struct warm *take_oldest(struct lm_warm_list *list)
{
    struct warm *warm = g_queue_pop_head_link(&list->recency)->data;
    g_hash_table_remove(list->by_snapshot, warm->snapshot);
    return warm;
}

static bool oldest_should_go(const struct lm_warm_list *list)
{
    const struct lm_budget *budget = list->fs->lake_options->budget;
    if (list->recency.length == 0)
        return false;
    int64_t idle_ms = lm_monotonic_ms() - ((const struct warm *)list->recency.head->data)->used_ms;
    if (budget->metadata <= budget->limit / 8 * 5)
        return list->recency.length > COMFORTABLE_COUNT && idle_ms > IDLE_MS;
    return idle_ms > (list->recency.length > SPARED_COUNT ? IN_USE_MS : LONG_IDLE_MS);
}

static void *run(void *argument)
{
    struct lm_warm_list *list = argument;
    bool cooled = false;
    int64_t swept_ms = lm_monotonic_ms();
    LM_LOCKED(&list->lock);
    while (!list->stopping) {
        struct warm *warm = oldest_should_go(list) ? take_oldest(list) : NULL;
        if (!warm)
            lm_cond_wait_ms(&list->stop, &list->lock, TICK_MS);
        /* The kernel waits for requests under way in a directory, so no lock may be held. */
        pthread_mutex_unlock(&list->lock);
        if (warm) {
            cool(list, warm);
            lm_metric_add(&snapshots_cooled, 1);
        }
        lm_known_stages_sweep(list->fs->known_stages);
        if (lm_monotonic_ms() - swept_ms > SWEEP_MS) {
            lm_trees_expire(list->fs->options.context.lake);
            swept_ms = lm_monotonic_ms();
        }
        lm_memo_trim(list->fs->lake_options->loader.memo);
        if (cooled && !warm)
            malloc_trim(0);
        cooled = warm != NULL;
        pthread_mutex_lock(&list->lock);
    }
    return NULL;
}

enum lm_code lm_warm_list_start(struct lm_warm_list *list, struct lm_error *err)
{
    LM_TRY(lm_thread_start(&list->thread, "lm-warm", run, list, err));
    list->started = true;
    return LM_OK;
}

void lm_warm_list_stop(struct lm_warm_list *list)
{
    {
        LM_LOCKED(&list->lock);
        list->stopping = true;
        pthread_cond_signal(&list->stop);
    }
    if (list->started)
        pthread_join(list->thread, NULL);
    list->started = false;
}

void lm_warm_list_free(struct lm_warm_list *list)
{
    lm_warm_list_stop(list);
    while (list->recency.head)
        cool(list, take_oldest(list));
    g_hash_table_destroy(list->by_snapshot);
    pthread_cond_destroy(&list->stop);
    pthread_mutex_destroy(&list->lock);
    g_free(list);
}
