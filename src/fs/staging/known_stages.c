#include "fs/staging/known_stages.h"

#include <string.h>

struct lm_known_stages {
    struct lm_fs *fs;
    pthread_mutex_t lock;    /* guards directories; before the node table's */
    GHashTable *directories; /* stage, a reference -> its staging directory, held */
};

struct lm_known_stages *lm_known_stages_new(struct lm_fs *fs)
{
    struct lm_known_stages *known = g_new0(struct lm_known_stages, 1);
    known->fs = fs;
    pthread_mutex_init(&known->lock, NULL);
    known->directories = g_hash_table_new_full(NULL, NULL, lm_unref, NULL);
    return known;
}

/* The held nodes go with the node table. */
void lm_known_stages_free(struct lm_known_stages *known)
{
    g_hash_table_destroy(known->directories);
    pthread_mutex_destroy(&known->lock);
    g_free(known);
}

void lm_known_stages_add(struct lm_known_stages *known, struct lm_fixed_node *staging,
                         struct lm_stage *stage)
{
    LM_LOCKED(&known->lock);
    if (!g_hash_table_contains(known->directories, stage))
        g_hash_table_insert(known->directories, lm_ref(stage), lm_node_hold(known->fs, staging));
}

/* Borrowed: only the one sweeping thread removes any. */
static GHashTable *copy_directories(struct lm_known_stages *known)
{
    GHashTable *copy = g_hash_table_new(NULL, NULL);
    GHashTableIter iterator;
    LM_LOCKED(&known->lock);
    g_hash_table_iter_init(&iterator, known->directories);
    for (void *stage = NULL, *staging = NULL; g_hash_table_iter_next(&iterator, &stage, &staging);)
        g_hash_table_insert(copy, stage, staging);
    return copy;
}

static void forget_if_gone(void *stage, void *directory, void *context)
{
    struct lm_known_stages *known = context;
    struct lm_fs *fs = known->fs;
    struct lm_fixed_node *staging = directory;
    if (!lm_stage_is_gone(stage))
        return;
    g_autofree char *name = lm_stage_name(stage);
    /* If a new stage has the name, the entry is the new one's, and may be a working directory. */
    LM_SCOPED struct lm_stage *successor =
        lm_stage_find(fs->options.context.publisher, staging->dataset, name);
    if (!successor)
        fuse_lowlevel_notify_inval_entry(fs->session, (uintptr_t)staging, name, strlen(name));
    lm_node_release(fs, staging, 1);
    LM_LOCKED(&known->lock);
    g_hash_table_remove(known->directories, stage);
}

void lm_known_stages_sweep(struct lm_known_stages *known)
{
    g_autoptr(GHashTable) directories = copy_directories(known);
    g_hash_table_foreach(directories, forget_if_gone, known);
}
