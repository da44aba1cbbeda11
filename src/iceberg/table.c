#include "lakemount/iceberg/table.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "lakemount/base/location.h"

enum {
    MAX_FORMER_ROOTS = 16
};

static void destroy(void *object)
{
    struct lm_table *table = object;
    lm_unref(table->metadata);
    lm_unref(table->store);
    g_strfreev(table->former_roots);
    g_free(table->metadata_location);
    g_free(table->root);
    g_free(table->version);
    g_free(table->read_only);
    g_free(table->caveat);
    g_free(table);
}

static bool is_relative(const char *normalized)
{
    size_t scheme = strcspn(normalized, ":/");
    return normalized[0] != '/' && !(normalized[scheme] == ':' && normalized[scheme + 1] == '/');
}

static char *normalize(const char *recorded)
{
    while (g_str_has_prefix(recorded, "./"))
        recorded += 2;
    return lm_location_normalize(recorded);
}

static char *normalize_directory(const char *recorded)
{
    char *directory = normalize(recorded);
    for (size_t length = strlen(directory); length > 1 && directory[length - 1] == '/';)
        directory[--length] = '\0';
    return directory;
}

/* The table directory that a path of the form <table>/metadata/<file> shows, or NULL. */
static char *root_shown_by(const char *path)
{
    g_autofree char *normalized = normalize(path);
    g_autofree char *parent = lm_location_parent(normalized);
    g_autofree char *directory = normalize_directory(parent);
    if (!g_str_has_suffix(directory, "/metadata"))
        return NULL;
    g_autofree char *root = lm_location_parent(directory);
    return normalize_directory(root);
}

static bool is_same_place(const char *a, const char *b)
{
    if (strcmp(a, b) == 0)
        return true;
    if (!lm_location_is_local(a) || !lm_location_is_local(b))
        return false;
    g_autofree char *real_a = realpath(a, NULL);
    g_autofree char *real_b = realpath(b, NULL);
    return real_a && real_b && strcmp(real_a, real_b) == 0;
}

static int longest_first(const void *a, const void *b)
{
    return (int)strlen(*(char *const *)b) - (int)strlen(*(char *const *)a);
}

static char **find_former_roots(const struct lm_metadata *metadata)
{
    GPtrArray *roots = g_ptr_array_new();
    g_ptr_array_add(roots, normalize_directory(metadata->location));
    for (size_t i = metadata->snapshot_count; i-- > 0 && roots->len < MAX_FORMER_ROOTS;) {
        const struct lm_snapshot *snapshot = &metadata->snapshots[i];
        const char *path =
            snapshot->manifest_list ? snapshot->manifest_list : snapshot->manifests[0];
        g_autofree char *root = path ? root_shown_by(path) : NULL;
        if (root && *root && !g_ptr_array_find_with_equal_func(roots, root, g_str_equal, NULL))
            g_ptr_array_add(roots, g_steal_pointer(&root));
    }
    g_ptr_array_sort(roots, longest_first);
    g_ptr_array_add(roots, NULL);
    return (char **)g_ptr_array_free(roots, FALSE);
}

struct lm_table *lm_table_new(struct lm_metadata *metadata, struct lm_store *store,
                              const char *metadata_location, const char *found_at)
{
    struct lm_table *table = g_new0(struct lm_table, 1);
    lm_shared_init(&table->shared, destroy);
    table->shared.bytes = sizeof *table + metadata->shared.bytes;
    table->metadata = lm_ref(metadata);
    table->store = lm_ref(store);
    table->metadata_location = metadata_location ? lm_location_normalize(metadata_location) : NULL;
    table->root = normalize_directory(metadata->location);

    g_autofree char *place = found_at ? normalize_directory(found_at) : NULL;
    /* A relative location says nothing of where the table is. */
    if (!place && metadata_location && is_relative(table->root))
        place = root_shown_by(metadata_location);
    if (!place || is_same_place(place, table->root))
        return table;
    table->former_roots = find_former_roots(metadata);
    table->read_only = g_strdup_printf(
        "the table has moved from %s to %s, so it is read-only; mount it at its recorded "
        "location, or publish to a new dataset",
        table->root, place);
    g_free(table->root);
    table->root = g_steal_pointer(&place);
    return table;
}

struct lm_table *lm_table_excerpt(const struct lm_table *table, const struct lm_snapshot *snapshot)
{
    struct lm_table *excerpt = g_new(struct lm_table, 1);
    *excerpt = (struct lm_table){.metadata = lm_metadata_excerpt(table->metadata, snapshot),
                                 .store = lm_ref(table->store),
                                 .root = g_strdup(table->root),
                                 .former_roots = g_strdupv(table->former_roots)};
    lm_shared_init(&excerpt->shared, destroy);
    excerpt->shared.bytes = sizeof *excerpt + excerpt->metadata->shared.bytes;
    return excerpt;
}

char *lm_table_resolve(const struct lm_table *table, const char *recorded)
{
    g_autofree char *location = normalize(recorded);
    for (char **former = table->former_roots; former && *former; former++) {
        if (strcmp(location, *former) == 0)
            return g_strdup(table->root);
        const char *below = **former ? lm_location_below(location, *former) : NULL;
        if (below)
            return g_strconcat(table->root, "/", below, NULL);
        /* A file set's objects are beside its table, and move with it. */
        size_t length = strlen(*former);
        if (length > 0 && strncmp(location, *former, length) == 0 &&
            g_str_has_prefix(location + length, ".files/"))
            return g_strconcat(table->root, location + length, NULL);
    }
    return is_relative(location) ? lm_location_join(table->root, location)
                                 : g_steal_pointer(&location);
}

static char *directory_for(const struct lm_table *table, const char *const *keys, const char *name)
{
    for (; *keys; keys++) {
        const char *path = lm_properties_get(table->metadata->properties, *keys);
        if (!path)
            continue;
        size_t length = strlen(path);
        while (length > 1 && path[length - 1] == '/')
            length--;
        return g_strndup(path, length);
    }
    return lm_location_join(table->metadata->location, name);
}

char *lm_table_data_directory(const struct lm_table *table)
{
    static const char *const keys[] = {"write.data.path", "write.object-storage.path",
                                       "write.folder-storage.path", NULL};
    return directory_for(table, keys, "data");
}

char *lm_table_metadata_directory(const struct lm_table *table)
{
    static const char *const keys[] = {"write.metadata.path", NULL};
    return directory_for(table, keys, "metadata");
}

uint64_t lm_table_identity(const struct lm_table *table)
{
    const char *uuid = table->metadata->uuid ? table->metadata->uuid : "";
    return XXH3_64bits_withSeed(table->root, strlen(table->root), XXH3_64bits(uuid, strlen(uuid)));
}
