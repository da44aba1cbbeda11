/* Puts the layers together, and serves whole objects. */
#include "cache/blocks/disk.h"
#include "cache/layers.h"
#include "lakemount/base/location.h"

enum lm_code lm_cache_new(const struct lm_cache_options *options, struct lm_cache **cache,
                          struct lm_error *err)
{
    struct lm_cache *made = g_new0(struct lm_cache, 1);
    if (lm_block_cache_new(options, &made->blocks, err) != LM_OK ||
        lm_file_scans_new(made->blocks, &made->scans, err) != LM_OK) {
        lm_cache_free(made);
        return err->code;
    }
    *cache = made;
    return LM_OK;
}

void lm_cache_free(struct lm_cache *cache)
{
    if (!cache)
        return;
    lm_file_scans_free(cache->scans);
    lm_block_cache_free(cache->blocks);
    g_free(cache);
}

enum lm_code lm_cache_get(struct lm_cache *cache, struct lm_store *store, const char *scope,
                          const char *location, size_t limit, GString **content,
                          struct lm_error *err)
{
    struct lm_disk *disk = lm_block_cache_disk(cache->blocks);
    if (!disk || lm_location_is_local(location))
        return lm_store_get(store, location, limit, content, NULL, err);
    struct lm_cache_key key = lm_cache_key(scope, location, 0, 0);
    if ((*content = lm_disk_get(disk, key, limit)))
        return LM_OK;
    LM_TRY(lm_store_get(store, location, limit, content, NULL, err));
    lm_disk_put(disk, key, location, *content);
    return LM_OK;
}

GString *lm_cache_recall(struct lm_cache *cache, const char *scope, const char *name, size_t limit)
{
    struct lm_disk *disk = lm_block_cache_disk(cache->blocks);
    return disk ? lm_disk_get(disk, lm_cache_key(scope, name, 0, 0), limit) : NULL;
}

void lm_cache_remember(struct lm_cache *cache, const char *scope, const char *name,
                       const GString *value)
{
    struct lm_disk *disk = lm_block_cache_disk(cache->blocks);
    if (disk)
        lm_disk_put(disk, lm_cache_key(scope, name, 0, 0), name, value);
}

void lm_cache_forget(struct lm_cache *cache, const char *scope, const char *location)
{
    struct lm_disk *disk = lm_block_cache_disk(cache->blocks);
    if (disk)
        lm_disk_remove(disk, lm_cache_key(scope, location, 0, 0));
}

void lm_cache_erase(struct lm_cache *cache, const char *const *locations, size_t count)
{
    lm_block_cache_erase(cache->blocks, locations, count);
}
