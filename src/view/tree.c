#include "lakemount/view/tree.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/lake/layout.h"
#include "lakemount/lake/names.h"
#include "view/content.h"
#include "view/state.h"

enum {
    /* Estimates, for the budget. */
    SCAN_BYTES_PER_FILE = 64,
    NAMED_BYTES_PER_FILE = 160 /* where each data file has a name in the view */
};

struct order {
    struct lm_dataset *dataset;
    struct lm_table *table;
    const struct lm_snapshot *snapshot;
    const struct lm_schema *schema;
    enum lm_view_format format;
    struct lm_tree_turn *turn;
};

/* Stands for the entry of a file that is not one object. */
static const struct lm_entry no_entry = {.name = "", .directory = ""};

static void destroy_tree(void *object)
{
    struct lm_view_tree *tree = object;
    lm_unref(tree->scan);
    lm_unref(tree->stored);
    lm_unref(tree->names.table);
    g_string_chunk_free(tree->names.names);
    g_free(tree->names.directories);
    g_free(tree->names.files);
    g_free(tree->directories);
    g_free(tree->files);
    g_free(tree);
}

/* Readers of a Parquet directory take "a=b" for a column, which the files already have, and skip
 * names that start with "_" or ".". */
static void append_parquet_name(GString *path, const char *stored_name, bool is_file)
{
    g_autoptr(GString) name = g_string_new(NULL);
    if (*stored_name == '_' || *stored_name == '.')
        g_string_append_printf(name, "%%%02X", *stored_name++);
    g_string_append(name, stored_name);
    g_strdelimit(name->str, "=", '-');
    const char *extension = lm_view_format_extension(LM_VIEW_PARQUET);
    if (is_file && !g_str_has_suffix(name->str, extension))
        g_string_append(name, extension);
    lm_name_append(path, name->str, name->len);
}

/* path is that of the stored directory in this view, with its final slash. */
static void lay_out(const struct lm_view_tree *tree, uint32_t index, GString *path,
                    struct lm_layout *layout)
{
    const struct lm_tree *stored = tree->stored;
    const struct lm_directory *directory = &stored->directories[index];
    size_t length = path->len;
    for (uint32_t i = directory->first_file; i < directory->first_file + directory->file_count;
         i++) {
        if (stored->files[i].entry->content != LM_DATA)
            continue;
        if (tree->format != LM_VIEW_PARQUET) {
            g_string_append_printf(path, "data%s", lm_view_format_extension(tree->format));
            lm_layout_add(layout, path->str, &no_entry, index);
            break;
        }
        append_parquet_name(g_string_truncate(path, length), stored->files[i].name, true);
        lm_layout_add(layout, path->str, stored->files[i].entry, i);
    }
    for (uint32_t i = 0; i < directory->directory_count; i++) {
        const char *name = stored->directories[directory->first_directory + i].name;
        g_string_truncate(path, length);
        if (tree->format == LM_VIEW_PARQUET)
            append_parquet_name(path, name, false);
        else
            g_string_append(path, name);
        lay_out(tree, directory->first_directory + i, g_string_append_c(path, '/'), layout);
    }
}

static enum lm_code name_files(struct lm_view_tree *tree, struct lm_error *err)
{
    size_t most = tree->stored ? tree->stored->file_count : 0;
    struct lm_layout *layout = lm_layout_new(&tree->names, most + 1);
    g_autoptr(GString) path = g_string_new(NULL);
    if (tree->stored)
        lay_out(tree, 0, path, layout);
    if (tree->names.file_count == 0) {
        g_string_printf(path, "data%s", lm_view_format_extension(tree->format));
        lm_layout_add(layout, path->str, &no_entry, LM_NO_DATA);
    }
    tree->names.sequence.shared.bytes += most * SCAN_BYTES_PER_FILE;
    return lm_layout_finish(layout, err);
}

static enum lm_code build(void *context, void **value, struct lm_error *err)
{
    const struct order *order = context;
    LM_SCOPED struct lm_view_tree *tree = g_new(struct lm_view_tree, 1);
    *tree = (struct lm_view_tree){
        .names = {.table = lm_table_excerpt(order->table, order->snapshot),
                  .table_identity = lm_table_identity(order->table),
                  .snapshot_id = order->snapshot ? order->snapshot->id : LM_NO_SNAPSHOT,
                  .names = g_string_chunk_new(1024)},
        .format = order->format,
        .dataset = order->dataset,
        .schema = order->schema};
    lm_shared_init(&tree->names.sequence.shared, destroy_tree);
    tree->names.sequence.shared.bytes = sizeof *tree + tree->names.table->shared.bytes;
    if (order->snapshot) {
        struct lm_lake *lake = lm_dataset_lake(order->dataset);
        int64_t per_file =
            SCAN_BYTES_PER_FILE + (order->format == LM_VIEW_PARQUET ? NAMED_BYTES_PER_FILE : 0);
        LM_TRY(lm_tree_get_in_turn(lake, order->table, order->snapshot, per_file, order->turn,
                                   &tree->stored, err));
        LM_TRY(lm_tree_scan(lake, tree->names.table, tree->stored, order->schema->root, &tree->scan,
                            err));
    }
    LM_TRY(name_files(tree, err));
    lm_view_tree_describe(tree, order->table->metadata, order->snapshot);
    *value = g_steal_pointer(&tree);
    return LM_OK;
}

enum lm_code lm_view_tree_get(struct lm_dataset *dataset, struct lm_table *table,
                              const struct lm_snapshot *snapshot, const struct lm_schema *schema,
                              enum lm_view_format format, struct lm_view_tree **tree,
                              struct lm_error *err)
{
    LM_SCOPED_TURN struct lm_tree_turn turn = {0};
    struct order order = {dataset, table, snapshot, schema, format, &turn};
    g_autofree char *key = g_strdup_printf(
        LM_VIEW_TREE_KEY "%" PRIx64 " %" PRId64 " %d %d %s", lm_table_identity(table),
        snapshot ? snapshot->id : LM_NO_SNAPSHOT, schema->id, format, lm_dataset_name(dataset));
    void *value = NULL;
    LM_TRY(lm_memo_get(lm_lake_options(lm_dataset_lake(dataset))->loader.memo, key, build, &order,
                       &value, err));
    *tree = value;
    return LM_OK;
}

static char *stored_directory_path(const struct lm_tree *stored, uint32_t index)
{
    const struct lm_directory *directory = &stored->directories[index];
    struct lm_file as_file = {.name = directory->name, .directory = directory->parent};
    return index == 0 ? g_strdup("") : lm_tree_path(stored, &as_file);
}

/* The stored directory that gave its name to directory; 0 if file is not below it. */
static uint32_t stored_ancestor(const struct lm_view_tree *tree, const struct lm_file *file,
                                const struct lm_directory *directory)
{
    const struct lm_tree *stored = tree->stored;
    uint32_t index =
        tree->format == LM_VIEW_PARQUET ? stored->files[file->owner].directory : file->owner;
    for (uint32_t i = file->directory; i != 0 && &tree->names.directories[i] != directory;
         i = tree->names.directories[i].parent)
        index = stored->directories[index].parent;
    return index;
}

/* Files are numbered depth first, so those in and below a directory are consecutive. */
static enum lm_code stored_path_of_directory(const struct lm_view_tree *tree,
                                             const struct lm_directory *directory,
                                             char **stored_path, struct lm_error *err)
{
    const struct lm_file *files = tree->names.files;
    uint32_t found = stored_ancestor(tree, &files[directory->first_file], directory);
    for (size_t i = directory->first_file + 1; i < tree->names.file_count; i++) {
        uint32_t other = stored_ancestor(tree, &files[i], directory);
        if (other == 0)
            break;
        if (other != found)
            return lm_fail(
                err, LM_INVALID,
                "%s shows more than one of the version's directories; name one in current/",
                directory->name);
    }
    *stored_path = stored_directory_path(tree->stored, found);
    return LM_OK;
}

static enum lm_code stored_path_of_file(const struct lm_view_tree *tree, const struct lm_file *file,
                                        char **stored_path, struct lm_error *err)
{
    if (file->owner == LM_NO_DATA)
        *stored_path = g_strdup("");
    else if (tree->format == LM_VIEW_PARQUET)
        *stored_path = lm_tree_path(tree->stored, &tree->stored->files[file->owner]);
    else if (tree->names.directories[file->directory].directory_count == 0)
        *stored_path = stored_directory_path(tree->stored, file->owner);
    else
        return lm_fail(err, LM_INVALID,
                       "this %s has only some of the rows below its directory; name the directory, "
                       "or read the file itself",
                       file->name);
    return LM_OK;
}

enum lm_code lm_view_tree_stored_path(const struct lm_view_tree *tree, const char *path,
                                      char **stored_path, struct lm_error *err)
{
    const struct lm_tree *names = &tree->names;
    const struct lm_directory *directory = names->directories;
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    for (char **part = parts; *part; part++) {
        const struct lm_file *file = part[1] ? NULL : lm_tree_find_file(names, directory, *part);
        if (file)
            return stored_path_of_file(tree, file, stored_path, err);
        if (!(directory = lm_tree_find_directory(names, directory, *part)))
            return lm_fail(err, LM_NOT_FOUND, "the version has no %s", path);
    }
    if (directory != names->directories)
        return stored_path_of_directory(tree, directory, stored_path, err);
    *stored_path = g_strdup("");
    return LM_OK;
}
