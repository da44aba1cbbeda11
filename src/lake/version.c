#include "lakemount/lake/version.h"

#include <stdlib.h>
#include <string.h>

const struct lm_schema *lm_snapshot_schema(const struct lm_metadata *metadata,
                                           const struct lm_snapshot *snapshot)
{
    const struct lm_schema *recorded =
        snapshot ? lm_metadata_schema(metadata, snapshot->schema_id) : NULL;
    return recorded ? recorded : metadata->schema;
}

const struct lm_schema *lm_link_schema(enum lm_link_kind kind, const struct lm_table *table,
                                       const char *name, const struct lm_snapshot *snapshot)
{
    const struct lm_snapshot_ref *ref = kind == LM_LINK_REF ? lm_link_ref(table, name) : NULL;
    return ref && ref->is_branch ? table->metadata->schema
                                 : lm_snapshot_schema(table->metadata, snapshot);
}

enum lm_code lm_tree_scan(struct lm_lake *lake, struct lm_table *table, const struct lm_tree *tree,
                          const struct lm_field *columns, struct lm_scan **scan,
                          struct lm_error *err)
{
    if (tree->is_fileset)
        return lm_fail(err, LM_INVALID,
                       "a file set has no rows to show, since its files are plain; read them in "
                       "current/");
    const struct lm_lake_options *options = lm_lake_options(lake);
    return lm_scan_new(&(struct lm_scan_options){.loader = options->loader,
                                                 .budget = options->budget,
                                                 .table = table,
                                                 .manifests = tree->owners,
                                                 .columns = columns,
                                                 .object_sizes = options->object_sizes},
                       scan, err);
}

static void add_data_files(const struct lm_tree *tree, const struct lm_directory *directory,
                           GPtrArray *entries)
{
    guint first = entries->len;
    for (uint32_t i = 0; i < directory->file_count; i++) {
        const struct lm_entry *entry = tree->files[directory->first_file + i].entry;
        if (entry->content == LM_DATA)
            g_ptr_array_add(entries, (void *)entry);
    }
    if (entries->len > first)
        qsort(entries->pdata + first, entries->len - first, sizeof *entries->pdata,
              lm_scan_compare_entries);
}

GPtrArray *lm_tree_data_files(const struct lm_tree *tree, const struct lm_directory *directory)
{
    GPtrArray *entries = g_ptr_array_new();
    add_data_files(tree, directory, entries);
    return entries;
}

struct named_directory {
    char *path;
    const struct lm_directory *directory;
};

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct named_directory *)a)->path,
                  ((const struct named_directory *)b)->path);
}

GPtrArray *lm_tree_data_files_below(const struct lm_tree *tree,
                                    const struct lm_directory *directory)
{
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct named_directory));
    g_array_append_vals(found, &(struct named_directory){g_strdup(""), directory}, 1);
    for (guint i = 0; i < found->len; i++) {
        struct named_directory parent = g_array_index(found, struct named_directory, i);
        for (uint32_t j = 0; j < parent.directory->directory_count; j++) {
            const struct lm_directory *child =
                &tree->directories[parent.directory->first_directory + j];
            struct named_directory named = {g_strconcat(parent.path, "/", child->name, NULL),
                                            child};
            g_array_append_val(found, named);
        }
    }
    g_array_sort(found, compare_paths);
    GPtrArray *entries = g_ptr_array_new();
    for (guint i = 0; i < found->len; i++) {
        struct named_directory *named = &g_array_index(found, struct named_directory, i);
        add_data_files(tree, named->directory, entries);
        g_free(named->path);
    }
    return entries;
}

enum lm_code lm_tree_data_files_at(const struct lm_tree *tree, const char *path,
                                   GPtrArray **entries, struct lm_error *err)
{
    g_auto(GStrv) names = g_strsplit(path ? path : "", "/", -1);
    const struct lm_directory *directory = tree->directories;
    for (char **name = names; *name; name++) {
        const struct lm_file *file = name[1] ? NULL : lm_tree_find_file(tree, directory, *name);
        if (file && file->entry->content == LM_DATA) {
            g_ptr_array_add(*entries = g_ptr_array_new(), (void *)file->entry);
            return LM_OK;
        }
        if (!(directory = lm_tree_find_directory(tree, directory, *name)))
            return lm_fail(err, LM_NOT_FOUND, "this version has no directory or data file %s",
                           path);
    }
    *entries = lm_tree_data_files_below(tree, directory);
    return LM_OK;
}
