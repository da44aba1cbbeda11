#include "lakemount/lake/layout.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "lakemount/base/location.h"
#include "lakemount/lake/names.h"

enum {
    MOST_RENAMING_ROUNDS = 16,
    DEEPEST_DIRECTORY = 2048
};

/* A directory before it has its place. Until then, a file's directory field is a draft's number. */
struct draft {
    const char *name;
    uint32_t number;
    uint32_t depth;
    uint32_t file_count;
    uint32_t place;
    GPtrArray *children; /* NULL if there are none */
};

struct lm_layout {
    struct lm_tree *tree;
    GPtrArray *drafts;
    GHashTable *drafts_by_name; /* keyed by "<parent's number>/<name>" */
    GString *last_path;
    struct draft *last_draft;
    bool too_deep;
    uint32_t files_placed;
};

static void free_draft(void *object)
{
    struct draft *draft = object;
    if (draft->children)
        g_ptr_array_unref(draft->children);
    g_free(draft);
}

static const char *keep_name(struct lm_tree *tree, const char *name, size_t length)
{
    tree->sequence.shared.bytes += length + 1;
    return g_string_chunk_insert_len(tree->names, name, (gssize)length);
}

static struct draft *add_draft(struct lm_layout *layout, const char *name, size_t length)
{
    struct draft *draft = g_new0(struct draft, 1);
    draft->name = keep_name(layout->tree, name, length);
    draft->number = layout->drafts->len;
    g_ptr_array_add(layout->drafts, draft);
    return draft;
}

struct lm_layout *lm_layout_new(struct lm_tree *tree, size_t capacity)
{
    struct lm_layout *layout = g_new0(struct lm_layout, 1);
    layout->tree = tree;
    layout->drafts = g_ptr_array_new_with_free_func(free_draft);
    layout->drafts_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    layout->last_path = g_string_new(NULL);
    layout->last_draft = add_draft(layout, "", 0);
    tree->files = g_new(struct lm_file, capacity);
    return layout;
}

static struct draft *child_draft(struct lm_layout *layout, struct draft *parent, const char *name,
                                 size_t length)
{
    g_autofree char *key = g_strdup_printf("%u/%.*s", parent->number, (int)length, name);
    struct draft *child = g_hash_table_lookup(layout->drafts_by_name, key);
    if (child)
        return child;
    child = add_draft(layout, name, length);
    child->depth = parent->depth + 1;
    layout->too_deep |= child->depth > DEEPEST_DIRECTORY;
    if (!parent->children)
        parent->children = g_ptr_array_new();
    g_ptr_array_add(parent->children, child);
    g_hash_table_insert(layout->drafts_by_name, g_steal_pointer(&key), child);
    return child;
}

void lm_layout_add(struct lm_layout *layout, const char *path, const struct lm_entry *entry,
                   uint32_t owner)
{
    const char *name = lm_location_base(path);
    size_t length = (size_t)(name - path);
    if (length != layout->last_path->len || memcmp(path, layout->last_path->str, length) != 0) {
        struct draft *draft = layout->drafts->pdata[0];
        for (const char *at = path, *slash; !layout->too_deep && (slash = strchr(at, '/'));
             at = slash + 1)
            draft = child_draft(layout, draft, at, (size_t)(slash - at));
        layout->last_draft = draft;
        g_string_append_len(g_string_truncate(layout->last_path, 0), path, (gssize)length);
    }
    struct lm_tree *tree = layout->tree;
    name = strcmp(name, entry->name) == 0 ? entry->name : keep_name(tree, name, strlen(name));
    tree->files[tree->file_count++] =
        (struct lm_file){name, entry, owner, layout->last_draft->number};
    layout->last_draft->file_count++;
}

static int compare_drafts(const void *a, const void *b)
{
    return strcmp((*(struct draft *const *)a)->name, (*(struct draft *const *)b)->name);
}

/* Files are numbered depth first, which is the order in which a recursive reader meets them. */
static void place_directory(struct lm_layout *layout, struct draft *draft, uint32_t parent)
{
    struct lm_tree *tree = layout->tree;
    uint32_t child_count = draft->children ? draft->children->len : 0;
    uint32_t first_child = (uint32_t)tree->directory_count;
    tree->directories[draft->place] = (struct lm_directory){.name = draft->name,
                                                            .parent = parent,
                                                            .first_directory = first_child,
                                                            .directory_count = child_count,
                                                            .first_file = layout->files_placed};
    tree->directory_count += child_count;
    layout->files_placed += draft->file_count;
    if (child_count > 0)
        g_ptr_array_sort(draft->children, compare_drafts);
    for (uint32_t i = 0; i < child_count; i++) {
        struct draft *child = draft->children->pdata[i];
        child->place = first_child + i;
        place_directory(layout, child, draft->place);
    }
}

static void place_files(struct lm_layout *layout)
{
    struct lm_tree *tree = layout->tree;
    g_autofree struct lm_file *unplaced = tree->files;
    tree->files = g_new(struct lm_file, tree->file_count);
    for (size_t i = 0; i < tree->file_count; i++) {
        const struct draft *draft = layout->drafts->pdata[unplaced[i].directory];
        struct lm_directory *directory = &tree->directories[draft->place];
        unplaced[i].directory = draft->place;
        tree->files[directory->first_file + directory->file_count++] = unplaced[i];
    }
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const struct lm_file *)a)->name, ((const struct lm_file *)b)->name);
}

/* ordinal tells apart the entries of a file that is live more than once. */
static void rename_file(struct lm_tree *tree, struct lm_file *file, uint64_t ordinal)
{
    g_autofree char *recorded = lm_entry_path(file->entry);
    g_autofree char *name =
        lm_name_with_hash(file->name, XXH3_64bits_withSeed(recorded, strlen(recorded), ordinal));
    file->name = keep_name(tree, name, strlen(name));
}

/* Sorts the directory's files and renames those that collide. Gives one such name, or NULL. */
static const char *rename_collisions(struct lm_tree *tree, const struct lm_directory *directory,
                                     bool by_ordinal)
{
    struct lm_file *files = tree->files + directory->first_file;
    qsort(files, directory->file_count, sizeof *files, compare_files);
    const char *collision = NULL;
    for (uint32_t first = 0, end = 0; first < directory->file_count; first = end) {
        for (end = first + 1;
             end < directory->file_count && compare_files(&files[first], &files[end]) == 0;)
            end++;
        if (end - first == 1 && !lm_tree_find_directory(tree, directory, files[first].name))
            continue;
        collision = files[first].name;
        for (uint32_t i = first; i < end; i++)
            rename_file(tree, &files[i], by_ordinal ? i - first : 0);
    }
    return collision;
}

static enum lm_code sort_directory(struct lm_tree *tree, const struct lm_directory *directory,
                                   struct lm_error *err)
{
    for (int round = 0; directory->file_count > 0; round++) {
        const char *collision = rename_collisions(tree, directory, round > 0);
        if (!collision)
            break;
        if (tree->is_fileset)
            return lm_fail(
                err, LM_CORRUPT,
                "the file set lists %s more than once; roll back, or publish with mode=replace",
                collision);
        if (round == MOST_RENAMING_ROUNDS)
            return lm_fail(err, LM_CORRUPT, "no distinct name could be found for %s", collision);
    }
    return LM_OK;
}

static enum lm_code arrange(struct lm_layout *layout, struct lm_error *err)
{
    struct lm_tree *tree = layout->tree;
    if (layout->too_deep)
        return lm_fail(err, LM_CORRUPT, "a path is nested deeper than the limit of %d directories",
                       DEEPEST_DIRECTORY);
    tree->directories = g_new(struct lm_directory, layout->drafts->len);
    tree->directory_count = 1;
    place_directory(layout, layout->drafts->pdata[0], 0);
    place_files(layout);
    tree->sequence.shared.bytes +=
        tree->file_count * sizeof *tree->files + tree->directory_count * sizeof *tree->directories;
    for (size_t i = 0; i < tree->directory_count; i++)
        LM_TRY(sort_directory(tree, &tree->directories[i], err));
    return LM_OK;
}

enum lm_code lm_layout_finish(struct lm_layout *layout, struct lm_error *err)
{
    enum lm_code code = arrange(layout, err);
    g_hash_table_destroy(layout->drafts_by_name);
    g_ptr_array_unref(layout->drafts);
    g_string_free(layout->last_path, TRUE);
    g_free(layout);
    return code;
}
