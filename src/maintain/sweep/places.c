/* Where a dataset's objects are, and which of those places are another table's. */
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/notes.h"
#include "lakemount/iceberg/published_key.h"
#include "lakemount/lake/fileset.h"
#include "maintain/sweep/sweep.h"

static void free_root(void *data)
{
    struct lm_own_location *root = data;
    g_free(root->directory);
    g_free(root->canonical);
    g_free(root);
}

static bool is_top(const char *canonical)
{
    return g_str_has_suffix(canonical, "/"); /* "/" or "s3://bucket/" */
}

const struct lm_own_location *lm_sweep_root_of(const struct lm_sweep *sweep, const char *canonical)
{
    for (guint i = 0; i < sweep->roots->len; i++) {
        const struct lm_own_location *root = sweep->roots->pdata[i];
        if (lm_location_within(canonical, root->canonical))
            return root;
    }
    return NULL;
}

static bool holds_a_root(const struct lm_sweep *sweep, const char *canonical)
{
    for (guint i = 0; i < sweep->roots->len; i++) {
        const struct lm_own_location *root = sweep->roots->pdata[i];
        if (lm_location_within(root->canonical, canonical))
            return true;
    }
    return false;
}

static void add_root(struct lm_sweep *sweep, const char *recorded, bool exclusive)
{
    struct lm_own_location root = {lm_table_resolve(sweep->table, recorded), NULL, exclusive};
    root.canonical = lm_location_canonical(root.directory);
    bool is_new = !lm_sweep_root_of(sweep, root.canonical);
    /* A path that holds the table itself, or a whole bucket, is not the table's own. */
    bool is_own = exclusive || !(is_top(root.canonical) || holds_a_root(sweep, root.canonical));
    if (is_new && !exclusive && sweep->kind != LM_SWEEP_EXPIRED)
        lm_note(sweep->notes,
                "%s is outside the table's location and may be shared, so objects there that no "
                "snapshot names are kept",
                root.directory);
    struct lm_own_location *copy = g_memdup2(&root, sizeof root);
    if (is_new && is_own && (exclusive || sweep->kind != LM_SWEEP_ORPHANS))
        g_ptr_array_add(sweep->roots, copy);
    else
        free_root(copy);
}

void lm_sweep_find_roots(struct lm_sweep *sweep)
{
    const struct lm_table *table = sweep->table;
    g_autofree char *objects = lm_fileset_directory(table);
    g_autofree char *data = lm_table_data_directory(table);
    g_autofree char *metadata = lm_table_metadata_directory(table);
    sweep->roots = g_ptr_array_new_with_free_func(free_root);
    add_root(sweep, table->root, true);
    if (lm_table_is_fileset(table))
        add_root(sweep, objects, true);
    add_root(sweep, data, false);
    add_root(sweep, metadata, false);
}

void lm_sweep_exclude_table(struct lm_sweep *sweep, const char *directory)
{
    if (!g_hash_table_add(sweep->other_tables, g_strdup(directory)))
        return;
    g_hash_table_add(sweep->other_tables, g_strconcat(directory, ".files", NULL));
    if (sweep->kind != LM_SWEEP_EXPIRED)
        lm_note(sweep->notes, "%s is another table, and is left alone", directory);
}

enum lm_code lm_sweep_check_format(struct lm_sweep *sweep, const struct lm_own_location *root,
                                   const struct lm_listed *listed, struct lm_error *err)
{
    static const char *const logs[] = {"/_delta_log/", "/.hoodie/"};
    const char *slash = listed->location + strlen(listed->location) - strlen(listed->name) - 1;
    for (size_t i = 0; i < G_N_ELEMENTS(logs); i++) {
        const char *log = strstr(slash, logs[i]);
        /* A file set may hold a copy of a table, and that is only data. */
        if (!log || lm_published_key_parse(listed->name, NULL, NULL))
            continue;
        g_autofree char *home = g_strndup(listed->location, (size_t)(log - listed->location));
        if (log != slash)
            lm_sweep_exclude_table(sweep, home);
        else if (root->exclusive)
            return lm_fail(err, LM_READ_ONLY,
                           "%s%s shows that a Delta or Hudi table uses the same files; clean up "
                           "with its engine, or delete that directory if it is no longer used",
                           home, logs[i]);
    }
    return LM_OK;
}

bool lm_sweep_is_excluded(const struct lm_sweep *sweep, const char *location)
{
    if (g_hash_table_size(sweep->other_tables) == 0)
        return false;
    g_autofree char *directory = g_strdup(location);
    for (char *slash; (slash = strrchr(directory, '/'));) {
        *slash = '\0';
        if (g_hash_table_contains(sweep->other_tables, directory))
            return true;
    }
    return false;
}

/* Such as a job's _temporary/ and _checkpoints/, which Iceberg's own clean-up skips too. A
 * partition's directory may start with an underscore. */
static bool is_hidden(const char *path)
{
    for (const char *name = path; name; name = strchr(name, '/')) {
        name += *name == '/';
        bool is_partition = name[strcspn(name, "=/")] == '=';
        if ((*name == '_' || *name == '.') && !is_partition &&
            !g_str_has_prefix(name, ".lakemount-"))
            return true;
    }
    return false;
}

bool lm_sweep_owns_orphan(const struct lm_sweep *sweep, const struct lm_candidate *candidate)
{
    const struct lm_own_location *root = candidate->root;
    const char *path = lm_location_below(candidate->location, root->directory);
    if (!path || !root->exclusive || sweep->spares_orphans ||
        (sweep->kind == LM_SWEEP_ALL && sweep->is_shared))
        return false;
    if (sweep->kind != LM_SWEEP_ALL && is_hidden(path) && !lm_published_key_parse(path, NULL, NULL))
        return false;
    /* A bucket, or a directory of tables, holds much that is not this table's. */
    bool is_warehouse = is_top(root->canonical) || g_hash_table_size(sweep->other_tables) > 0;
    return !is_warehouse || root != sweep->roots->pdata[0] || g_str_has_prefix(path, "data/") ||
           g_str_has_prefix(path, "metadata/");
}
