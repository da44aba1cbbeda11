#include "maintain/sweep/location_set.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "lakemount/base/location.h"
#include "lakemount/base/thread.h"

G_STATIC_ASSERT(sizeof(void *) == sizeof(XXH64_hash_t));

struct lm_location_set {
    bool follow_links;
    pthread_mutex_t lock;
    GHashTable *hashes;
};

/* What follows the scheme and the bucket or host. */
static const char *path_of(const char *location)
{
    const char *colon = location + strcspn(location, ":/");
    if (*colon != ':')
        return location;
    return g_str_has_prefix(colon, "://") ? strchrnul(colon + 3, '/') : colon + 1;
}

static char *clean_path(const char *location)
{
    const char *path = path_of(location);
    return g_canonicalize_filename(path + strspn(path, "/"), "/");
}

char *lm_location_canonical(const char *location)
{
    char real[PATH_MAX];
    if (lm_location_is_local(location) && realpath(location, real))
        return g_strdup(real);
    g_autofree char *path = clean_path(location);
    return g_strdup_printf("%.*s%s", (int)(path_of(location) - location), location, path);
}

bool lm_location_within(const char *location, const char *directory)
{
    return g_str_equal(location, directory) || lm_location_below(location, directory);
}

static void *hash_of(const char *location)
{
    g_autofree char *path = clean_path(location);
    return GSIZE_TO_POINTER(XXH3_64bits(path, strlen(path)));
}

struct lm_location_set *lm_location_set_new(bool follow_links)
{
    struct lm_location_set *set = g_new0(struct lm_location_set, 1);
    set->follow_links = follow_links;
    set->hashes = g_hash_table_new(NULL, NULL);
    pthread_mutex_init(&set->lock, NULL);
    return set;
}

void lm_location_set_free(struct lm_location_set *set)
{
    if (!set)
        return;
    g_hash_table_destroy(set->hashes);
    pthread_mutex_destroy(&set->lock);
    g_free(set);
}

static bool add(struct lm_location_set *set, const char *location)
{
    void *hash = hash_of(location);
    LM_LOCKED(&set->lock);
    return g_hash_table_add(set->hashes, hash);
}

static bool has(struct lm_location_set *set, const char *location)
{
    void *hash = hash_of(location);
    LM_LOCKED(&set->lock);
    return g_hash_table_contains(set->hashes, hash);
}

static bool leads_elsewhere(const struct lm_location_set *set, const char *location, char *real)
{
    return set->follow_links && lm_location_is_local(location) && realpath(location, real) &&
           !g_str_equal(location, real);
}

bool lm_location_set_add(struct lm_location_set *set, const char *location)
{
    char real[PATH_MAX];
    bool is_new = add(set, location);
    if (is_new && leads_elsewhere(set, location, real))
        add(set, real);
    return is_new;
}

bool lm_location_set_has(struct lm_location_set *set, const char *location)
{
    char real[PATH_MAX];
    return has(set, location) || (leads_elsewhere(set, location, real) && has(set, real));
}
