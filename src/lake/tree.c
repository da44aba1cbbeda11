#include "lakemount/lake/tree.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "lake/tree_origin.h"
#include "lakemount/lake/names.h"

/* Files and directories both start with their name. */
static int compare_name(const void *name, const void *item)
{
    return strcmp(name, *(const char *const *)item);
}

const struct lm_file *lm_tree_find_file(const struct lm_tree *tree,
                                        const struct lm_directory *directory, const char *name)
{
    if (directory->file_count == 0)
        return NULL;
    return bsearch(name, tree->files + directory->first_file, directory->file_count,
                   sizeof *tree->files, compare_name);
}

const struct lm_directory *lm_tree_find_directory(const struct lm_tree *tree,
                                                  const struct lm_directory *directory,
                                                  const char *name)
{
    return bsearch(name, tree->directories + directory->first_directory, directory->directory_count,
                   sizeof *tree->directories, compare_name);
}

char *lm_tree_path(const struct lm_tree *tree, const struct lm_file *file)
{
    GString *path = g_string_new(file->name);
    for (uint32_t i = file->directory; i != 0; i = tree->directories[i].parent)
        g_string_prepend(g_string_prepend_c(path, '/'), tree->directories[i].name);
    return g_string_free(path, FALSE);
}

char *lm_tree_location(const struct lm_tree *tree, const struct lm_file *file)
{
    g_autofree char *recorded = lm_entry_path(file->entry);
    return lm_table_resolve(tree->table, recorded);
}

int64_t lm_tree_size(const struct lm_tree *tree, const struct lm_file *file)
{
    return tree->sizes ? tree->sizes[file - tree->files] : file->entry->size;
}

uint64_t lm_tree_deletes(const struct lm_tree *tree, const struct lm_file *file)
{
    return tree->deletes ? tree->deletes[file - tree->files] : 0;
}

/* The hash of the deletes that withhold the file, or 0. */
static uint64_t withholding(const struct lm_tree *tree, const struct lm_file *file)
{
    return tree->raw_deletes ? 0 : lm_tree_deletes(tree, file);
}

bool lm_tree_withholds(const struct lm_tree *tree, const struct lm_file *file)
{
    return withholding(tree, file) != 0;
}

char *lm_tree_describe_duplicates(const struct lm_tree *tree)
{
    g_autofree char *location = lm_tree_location(tree, tree->duplicates->pdata[0]);
    return g_strdup_printf("%s%s live more than once, so every reader gets those rows again",
                           location, tree->duplicates->len > 1 ? " and other files are" : " is");
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

void lm_tree_object(const struct lm_tree *tree, const struct lm_file *file,
                    struct lm_object *object)
{
    *object = lm_tree_origin_object(tree->origin, file->entry, lm_tree_size(tree, file));
}

uint64_t lm_tree_file_hash(const struct lm_tree *tree, const struct lm_file *file)
{
    uint64_t facts[] = {lm_entry_identity(tree->table_identity, file->entry),
                        withholding(tree, file), (uint64_t)lm_tree_size(tree, file)};
    return hash_text(file->entry->name,
                     hash_text(file->entry->directory, XXH3_64bits(facts, sizeof facts)));
}

int lm_commit_time_compare(const void *a, const void *b)
{
    int64_t left = ((const struct lm_commit_time *)a)->snapshot_id;
    int64_t right = ((const struct lm_commit_time *)b)->snapshot_id;
    return (left > right) - (left < right);
}

int64_t lm_tree_mtime_ms(const struct lm_tree *tree, const struct lm_entry *entry)
{
    int64_t mtime_s = 0;
    if (lm_published_key_parse(entry->directory, NULL, &mtime_s))
        return mtime_s * 1000;
    struct lm_commit_time wanted = {.snapshot_id = entry->snapshot_id};
    guint index = 0;
    return g_array_binary_search(tree->commit_times, &wanted, lm_commit_time_compare, &index)
               ? g_array_index(tree->commit_times, struct lm_commit_time, index).time_ms
               : LM_UNKNOWN_MTIME_MS;
}
