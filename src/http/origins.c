#include "http/origins.h"

#include "lakemount/http/url.h"

void lm_origins_init(struct lm_origins *origins)
{
    pthread_mutex_init(&origins->lock, NULL);
    origins->by_authority = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void lm_origins_clear(struct lm_origins *origins)
{
    g_hash_table_unref(origins->by_authority);
    pthread_mutex_destroy(&origins->lock);
}

struct lm_origin *lm_origin_of(struct lm_origins *origins, const char *url)
{
    g_autofree char *authority = lm_url_authority(url);
    LM_LOCKED(&origins->lock);
    struct lm_origin *origin = g_hash_table_lookup(origins->by_authority, authority);
    if (!origin) {
        origin = g_new0(struct lm_origin, 1);
        g_hash_table_insert(origins->by_authority, g_steal_pointer(&authority), origin);
    }
    return origin;
}
