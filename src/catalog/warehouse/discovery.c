/* Finds every table of a warehouse, a level of directories at a time. */
#include <string.h>

#include "catalog/warehouse/layout.h"
#include "catalog/warehouse/metadata_listing.h"
#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/thread.h"

enum {
    LISTING_PAGE = 1000,
    PARALLEL_LISTINGS = 32,
};

struct children {
    GPtrArray *names;
    size_t limit;
    size_t count;
};

/* Leaves out hidden directories, file sets' objects, and the partitions of Hive tables. */
static bool note_child(void *context, const struct lm_listed *listed)
{
    struct children *children = context;
    const char *name = listed->name;
    if (listed->is_directory && *name && *name != '.' && !g_str_has_suffix(name, ".files") &&
        !strchr(name, '='))
        g_ptr_array_add(children->names, g_strdup(name));
    return ++children->count != children->limit;
}

enum lm_code lm_warehouse_children(const struct lm_warehouse_layout *layout, const char *path,
                                   const char *prefix, size_t limit, GPtrArray **children,
                                   struct lm_error *err)
{
    g_autofree char *directory = *path ? lm_location_join(layout->root, path) : NULL;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    LM_TRY(lm_store_list(layout->store, directory ? directory : layout->root, prefix, note_child,
                         &(struct children){.names = names, .limit = limit}, err));
    *children = g_steal_pointer(&names);
    return LM_OK;
}

struct evidence {
    size_t limit;
    size_t count;
    bool of_table;
    bool of_manifests;
};

static bool note_evidence(void *context, const struct lm_listed *listed)
{
    struct evidence *evidence = context;
    enum lm_naming naming;
    int64_t number;
    if (!listed->is_directory) {
        evidence->of_manifests |= g_str_has_suffix(listed->name, ".avro");
        evidence->of_table = lm_metadata_file_classify(listed->name, &naming, &number) ||
                             strcmp(listed->name, LM_VERSION_HINT) == 0;
    }
    return !evidence->of_table && ++evidence->count != evidence->limit;
}

static enum lm_code examine(const struct lm_warehouse_layout *layout, const char *path,
                            struct evidence *evidence, struct lm_error *err)
{
    g_autofree char *table = lm_location_join(layout->root, path);
    g_autofree char *directory = lm_location_join(table, "metadata");
    *evidence = (struct evidence){.limit = LISTING_PAGE};
    LM_TRY(lm_store_list(layout->store, directory, "", note_evidence, evidence, err));
    if (evidence->count < LISTING_PAGE)
        return LM_OK;
    /* vN files sort after every manifest. */
    evidence->limit = 0;
    LM_TRY(lm_store_list(layout->store, directory, "v", note_evidence, evidence, err));
    if (evidence->of_table)
        return LM_OK;
    return lm_store_list(layout->store, directory, "", note_evidence, evidence, err);
}

enum lm_code lm_warehouse_is_table(const struct lm_warehouse_layout *layout, const char *path,
                                   bool *is_table, struct lm_error *err)
{
    struct evidence evidence;
    LM_TRY(examine(layout, path, &evidence, err));
    *is_table = evidence.of_table;
    return LM_OK;
}

struct discovery {
    const struct lm_warehouse_layout *layout;
    GHashTable *trusted;
    GPtrArray *level; /* the paths being visited */
    pthread_mutex_t lock;
    GPtrArray *next_level; /* lock */
    GPtrArray *tables;     /* lock */
};

/* unfinished: a first commit that failed, or a drop, left data/ and metadata/ behind. */
static enum lm_code descend(struct discovery *discovery, const char *path, bool unfinished,
                            struct lm_error *err)
{
    g_autoptr(GPtrArray) children = NULL;
    LM_TRY(lm_warehouse_children(discovery->layout, path, "", 0, &children, err));
    LM_LOCKED(&discovery->lock);
    for (guint i = 0; i < children->len; i++) {
        const char *child = children->pdata[i];
        if (!unfinished || (strcmp(child, "data") != 0 && strcmp(child, "metadata") != 0))
            g_ptr_array_add(discovery->next_level, g_build_path("/", path, child, NULL));
    }
    return LM_OK;
}

static enum lm_code visit(struct discovery *discovery, const char *path, struct lm_error *err)
{
    struct evidence evidence = {.of_table = true};
    if (!discovery->trusted || !g_hash_table_contains(discovery->trusted, path))
        LM_TRY(examine(discovery->layout, path, &evidence, err));
    if (!evidence.of_table)
        return descend(discovery, path, evidence.of_manifests, err);
    LM_LOCKED(&discovery->lock);
    g_ptr_array_add(discovery->tables, g_strdup(path));
    return LM_OK;
}

/* A directory that is closed to us hides no other. Any other failure might hide many tables. */
static enum lm_code visit_unless_denied(void *context, size_t index, struct lm_error *err)
{
    struct discovery *discovery = context;
    enum lm_code code = visit(discovery, discovery->level->pdata[index], err);
    if (code != LM_DENIED)
        return code;
    lm_log(LM_WARNING, "left out of the list of datasets: %s", err->text);
    return LM_OK;
}

enum lm_code lm_warehouse_discover(const struct lm_warehouse_layout *layout, const char *path,
                                   GHashTable *trusted, GPtrArray **tables, struct lm_error *err)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    struct discovery discovery = {.layout = layout,
                                  .trusted = trusted,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .next_level = g_ptr_array_new_with_free_func(g_free),
                                  .tables = found};
    size_t width = lm_location_is_local(layout->root) ? 1 : PARALLEL_LISTINGS;
    enum lm_code code = descend(&discovery, path, false, err);
    for (int depth = 0; code == LM_OK && depth < LM_WAREHOUSE_DEPTH; depth++) {
        g_autoptr(GPtrArray) level = discovery.level = discovery.next_level;
        discovery.next_level = g_ptr_array_new_with_free_func(g_free);
        code = lm_parallel(level->len, width, visit_unless_denied, &discovery, err);
    }
    g_ptr_array_unref(discovery.next_level);
    LM_TRY(code);
    g_ptr_array_sort(found, lm_warehouse_compare);
    *tables = g_steal_pointer(&found);
    return LM_OK;
}
