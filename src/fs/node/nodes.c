#include <string.h>
#include <xxhash.h>

#include "fs/node/session.h"
#include "lakemount/base/metrics.h"

enum {
    FIRST_BUCKET_COUNT = 1024,
    OVERHEAD_BYTES = 24 /* the allocator's, and a bucket */
};

LM_GAUGE(live_nodes, "lakemount_inodes", "Inodes that the kernel remembers.")

void lm_nodes_init(struct lm_fs *fs)
{
    pthread_mutex_init(&fs->nodes.lock, NULL);
    fs->nodes.bucket_count = FIRST_BUCKET_COUNT;
    fs->nodes.buckets = g_new0(struct lm_node *, FIRST_BUCKET_COUNT);
}

uint64_t lm_node_hash(uint64_t parent_hash, const char *name)
{
    return XXH3_64bits_withSeed(name, strlen(name), parent_hash);
}

static struct lm_node **bucket_of(const struct lm_node_table *table, uint64_t hash)
{
    return &table->buckets[hash & (table->bucket_count - 1)];
}

static void link_node(struct lm_node_table *table, struct lm_node *node)
{
    struct lm_node **bucket = bucket_of(table, node->hash);
    node->next = *bucket;
    *bucket = node;
}

static void unlink_node(struct lm_node_table *table, const struct lm_node *node)
{
    struct lm_node **place = bucket_of(table, node->hash);
    while (*place != node)
        place = &(*place)->next;
    *place = node->next;
}

static void grow(struct lm_node_table *table)
{
    g_autofree struct lm_node **before = table->buckets;
    size_t count_before = table->bucket_count;
    table->bucket_count *= 2;
    table->buckets = g_new0(struct lm_node *, table->bucket_count);
    for (size_t i = 0; i < count_before; i++) {
        for (struct lm_node *node = before[i], *next; node; node = next) {
            next = node->next;
            link_node(table, node);
        }
    }
}

static void account(struct lm_fs *fs, const struct lm_node *node, int64_t count)
{
    fs->lake_options->budget->metadata += count * (int64_t)(node->ops->size + OVERHEAD_BYTES);
    lm_metric_add(&live_nodes, count);
}

static struct lm_node *hold_same(const struct lm_node_table *table, const struct lm_node *model)
{
    for (struct lm_node *node = model->ops->same ? *bucket_of(table, model->hash) : NULL; node;
         node = node->next) {
        if (node->hash == model->hash && node->ops == model->ops && node->ops->same(node, model)) {
            node->references++;
            return node;
        }
    }
    return NULL;
}

void *lm_node_find(struct lm_fs *fs, const void *model)
{
    LM_LOCKED(&fs->nodes.lock);
    return hold_same(&fs->nodes, model);
}

void *lm_node_intern(struct lm_fs *fs, void *model)
{
    struct lm_node_table *table = &fs->nodes;
    const struct lm_node_ops *ops = ((struct lm_node *)model)->ops;
    LM_LOCKED(&table->lock);
    struct lm_node *node = hold_same(table, model);
    if (node) {
        if (ops->refresh)
            ops->refresh(node, model);
        return node;
    }
    node = g_memdup2(model, ops->size);
    node->references = 1;
    if (ops->adopt)
        ops->adopt(node);
    if (++table->count > table->bucket_count)
        grow(table);
    link_node(table, node);
    account(fs, node, 1);
    return node;
}

void *lm_node_hold(struct lm_fs *fs, void *node)
{
    LM_LOCKED(&fs->nodes.lock);
    ((struct lm_node *)node)->references++;
    return node;
}

GPtrArray *lm_nodes_hold_expirable(struct lm_fs *fs)
{
    GPtrArray *nodes = g_ptr_array_new();
    LM_LOCKED(&fs->nodes.lock);
    for (size_t i = 0; i < fs->nodes.bucket_count; i++) {
        for (struct lm_node *node = fs->nodes.buckets[i]; node; node = node->next) {
            if (!node->ops->forget_expired)
                continue;
            node->references++;
            g_ptr_array_add(nodes, node);
        }
    }
    return nodes;
}

static void destroy(struct lm_fs *fs, struct lm_node *node)
{
    account(fs, node, -1);
    if (node->ops->destroy)
        node->ops->destroy(fs, node);
    g_free(node);
}

void lm_node_release(struct lm_fs *fs, void *object, uint64_t references)
{
    struct lm_node *node = object;
    {
        LM_LOCKED(&fs->nodes.lock);
        if (!node || fs->nodes.closing || (node->references -= references) > 0)
            return;
        unlink_node(&fs->nodes, node);
        fs->nodes.count--;
    }
    destroy(fs, node);
}

void lm_nodes_destroy(struct lm_fs *fs)
{
    struct lm_node_table *table = &fs->nodes;
    table->closing = true;
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct lm_node *node = table->buckets[i], *next; node; node = next) {
            next = node->next;
            destroy(fs, node);
        }
    }
    g_free(table->buckets);
    pthread_mutex_destroy(&table->lock);
}
