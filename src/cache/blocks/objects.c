/* The objects that the cache knows of, and the references to them. */
#include "cache/blocks/state.h"

enum {
    /* The kernel repeats a failed read-ahead as a plain read, which should fail at once. */
    FAILURE_MEMORY_US = 2 * 1000 * 1000,
};

struct lm_cache_ref lm_cache_ref_open(struct lm_block_cache *cache, struct lm_store *store,
                                      const struct lm_object *object)
{
    struct lm_cache_key key = lm_cache_key("", object->location, object->size, object->identity);
    LM_LOCKED(&cache->lock);
    struct lm_cached_object *entry = g_hash_table_lookup(cache->entries, &key);
    if (!entry) {
        entry = g_new(struct lm_cached_object, 1);
        *entry = (struct lm_cached_object){
            .cache = cache,
            .key = key,
            .location = g_strdup(object->location),
            .size = object->size,
            .blocks = g_hash_table_new(g_int64_hash, g_int64_equal),
        };
        g_hash_table_insert(cache->entries, &entry->key, entry);
    }
    entry->references++;
    return (struct lm_cache_ref){cache, entry, lm_ref(store), object->size};
}

struct lm_cache_ref lm_cache_ref_copy(struct lm_cache_ref ref)
{
    LM_LOCKED(&ref.cache->lock);
    ref.entry->references++;
    lm_ref(ref.store);
    return ref;
}

void lm_cache_ref_close(struct lm_cache_ref ref)
{
    lm_unref(ref.store);
    LM_LOCKED(&ref.cache->lock);
    lm_cached_object_release(ref.entry);
}

void lm_cache_ref_join(struct lm_cache_ref ref)
{
    LM_LOCKED(&ref.cache->lock);
    ref.entry->readers++;
}

void lm_cache_ref_leave(struct lm_cache_ref ref, bool cancel)
{
    LM_LOCKED(&ref.cache->lock);
    if (--ref.entry->readers == 0 && cancel)
        lm_fetch_abandon(ref.entry);
}

void *lm_cache_ref_attachment(struct lm_cache_ref ref, void *(*make)(void))
{
    LM_LOCKED(&ref.cache->lock);
    if (!ref.entry->attachment)
        ref.entry->attachment = make();
    return ref.entry->attachment;
}

void lm_cached_object_release(struct lm_cached_object *entry)
{
    if (--entry->references > 0)
        return;
    if (!entry->erased)
        g_hash_table_remove(entry->cache->entries, &entry->key);
    g_hash_table_destroy(entry->blocks);
    lm_unref(entry->attachment);
    g_free(entry->location);
    g_free(entry->failure);
    g_free(entry);
}

void lm_cached_object_erase(struct lm_cached_object *entry)
{
    g_hash_table_remove(entry->cache->entries, &entry->key);
    entry->erased = true;
    entry->references++;
    entry->failure = g_realloc(entry->failure, sizeof *entry->failure);
    lm_fail(entry->failure, LM_IO, "%s has been deleted; use a version that is still retained",
            entry->location);
    /* A block of an erased object is freed with its last pin. */
    g_autoptr(GList) blocks = g_hash_table_get_values(entry->blocks);
    for (GList *link = blocks; link; link = link->next) {
        lm_block_pin(link->data);
        lm_block_unpin(link->data);
    }
    lm_cached_object_release(entry);
}

bool lm_cached_object_is_failing(const struct lm_cached_object *entry, int64_t since_us)
{
    return entry->erased || (entry->failure && entry->failed_us >= since_us &&
                             g_get_monotonic_time() - entry->failed_us < FAILURE_MEMORY_US);
}
