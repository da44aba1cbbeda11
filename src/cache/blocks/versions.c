#include "cache/blocks/versions.h"

#include <string.h>
#include <xxhash.h>

#include "lakemount/base/thread.h"

enum {
    WAYS = 8
};

struct record {
    uint64_t object;
    uint64_t version;
};

struct set {
    struct record recent_first[WAYS];
};

struct lm_versions {
    pthread_mutex_t lock;
    size_t count;
    struct set *sets;
};

struct lm_cache_key lm_cache_key(const char *scope, const char *location, uint64_t size,
                                 uint64_t identity)
{
    const uint64_t numbers[] = {GUINT64_TO_LE(size), GUINT64_TO_LE(identity)};
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(sum, (const guchar *)numbers, sizeof numbers);
    g_checksum_update(sum, (const guchar *)scope, (gssize)strlen(scope) + 1);
    g_checksum_update(sum, (const guchar *)location, -1);

    guint8 digest[32];
    gsize length = sizeof digest;
    g_checksum_get_digest(sum, digest, &length);
    struct lm_cache_key key;
    memcpy(&key, digest, sizeof key);
    return key;
}

struct lm_versions *lm_versions_new(size_t bytes)
{
    struct lm_versions *versions = g_new0(struct lm_versions, 1);
    pthread_mutex_init(&versions->lock, NULL);
    versions->count = MAX(bytes / sizeof(struct set), 1);
    versions->sets = g_new0(struct set, versions->count);
    return versions;
}

void lm_versions_free(struct lm_versions *versions)
{
    if (!versions)
        return;
    pthread_mutex_destroy(&versions->lock);
    g_free(versions->sets);
    g_free(versions);
}

bool lm_versions_agree(struct lm_versions *versions, struct lm_cache_key key, const char *version)
{
    struct record now = {key.words[1] | 1, XXH3_64bits(version, strlen(version))};
    LM_LOCKED(&versions->lock);
    struct record *seen = versions->sets[key.words[0] % versions->count].recent_first;
    size_t way = 0;
    while (way < WAYS - 1 && seen[way].object != now.object)
        way++;
    struct record first = seen[way].object == now.object ? seen[way] : now;
    memmove(seen + 1, seen, way * sizeof *seen);
    seen[0] = first;
    return first.version == now.version;
}
