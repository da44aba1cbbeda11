/* A snapshot as directories and files. Immutable, built on first use, and evictable. */
#pragma once

#include "lakemount/base/weak.h"
#include "lakemount/lake/tree_turn.h"

struct lm_file {
    const char *name;
    const struct lm_entry *entry; /* in a file set, the start of an lm_fileset_row */
    uint32_t owner;               /* in the tree's owners: what keeps entry alive */
    uint32_t directory;
};

/* Its subdirectories and its files are each consecutive, and sorted bytewise. */
struct lm_directory {
    const char *name;
    uint32_t parent;
    uint32_t first_directory;
    uint32_t directory_count;
    uint32_t first_file;
    uint32_t file_count;
};

/* The little that a tree's files need of it, and can keep after it has been evicted. */
struct lm_tree_origin {
    struct lm_shared shared;
    struct lm_budget *budget; /* which counts it */
    struct lm_weak *tree;
    struct lm_table *table; /* the tree's */
    uint64_t table_identity;
    int64_t snapshot_id;
    bool is_fileset;
};

struct lm_commit_time {
    int64_t snapshot_id;
    int64_t time_ms;
};

int lm_commit_time_compare(const void *a, const void *b); /* by id */

struct lm_tree {
    struct lm_sequence sequence; /* makes this an lm_shared; indexes are those of files */
    struct lm_table *table;      /* lm_table_excerpt of a state that had the snapshot */
    int64_t snapshot_id;
    bool is_fileset;
    struct lm_directory *directories; /* the first is the root */
    size_t directory_count;
    struct lm_file *files; /* delete files too */
    size_t file_count;

    struct lm_tree_origin *origin;
    GPtrArray *owners;
    GArray *commit_times; /* of the retained snapshots that added its files, by id */
    GStringChunk *names;
    uint64_t *deletes;     /* per file, or NULL: see lm_tree_deletes */
    int64_t *sizes;        /* per file, or NULL: see lm_tree_size */
    GPtrArray *duplicates; /* data files whose object an earlier file names too; NULL if none */
    uint64_t table_identity;
    bool raw_deletes;
};

/* Gives a reference. Blocks on a miss. */
enum lm_code lm_tree_get(struct lm_lake *lake, struct lm_table *table,
                         const struct lm_snapshot *snapshot, struct lm_tree **tree,
                         struct lm_error *err);
/* The same, for a caller that goes on to build something of more_per_file bytes for each file. It
 * waits for room for both, and the caller ends turn when it has finished. */
enum lm_code lm_tree_get_in_turn(struct lm_lake *lake, struct lm_table *table,
                                 const struct lm_snapshot *snapshot, int64_t more_per_file,
                                 struct lm_tree_turn *turn, struct lm_tree **tree,
                                 struct lm_error *err);
/* A reference if the tree is already built, else NULL. Never blocks. */
struct lm_tree *lm_tree_peek(struct lm_lake *lake, const struct lm_table *table,
                             const struct lm_snapshot *snapshot);

/* Frees the trees that nothing has used for a while. They can be built again from the manifests,
 * which stay. */
void lm_trees_expire(struct lm_lake *lake);

/* The child of directory with that name, or NULL. */
const struct lm_file *lm_tree_find_file(const struct lm_tree *tree,
                                        const struct lm_directory *directory, const char *name);
const struct lm_directory *lm_tree_find_directory(const struct lm_tree *tree,
                                                  const struct lm_directory *directory,
                                                  const char *name);

char *lm_tree_path(const struct lm_tree *tree, const struct lm_file *file); /* g_free it */
char *lm_tree_location(const struct lm_tree *tree,
                       const struct lm_file *file); /* resolved; g_free it */
/* The manifest's figure, or the store's under size=object. */
int64_t lm_tree_size(const struct lm_tree *tree, const struct lm_file *file);
/* lm_delete_index_match's answer, whatever deletes= says. */
uint64_t lm_tree_deletes(const struct lm_tree *tree, const struct lm_file *file);
/* Whether deletes apply to the file and deletes=raw is off. */
bool lm_tree_withholds(const struct lm_tree *tree, const struct lm_file *file);
/* A phrase about the tree's duplicates, of which there must be some. g_free it. */
char *lm_tree_describe_duplicates(const struct lm_tree *tree);
/* Fills object, whose location the caller g_frees. */
void lm_tree_object(const struct lm_tree *tree, const struct lm_file *file,
                    struct lm_object *object);
/* Equal for files that are one object under one set of deletes. */
uint64_t lm_tree_file_hash(const struct lm_tree *tree, const struct lm_file *file);
/* When the object of one of the tree's entries was added, in milliseconds. */
int64_t lm_tree_mtime_ms(const struct lm_tree *tree, const struct lm_entry *entry);
