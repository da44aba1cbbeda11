#include "fs/snapshot/warnings.h"

#include <inttypes.h>

#include "lakemount/base/log.h"
#include "lakemount/lake/mismatch.h"

/* What a plain reader would get wrong in one snapshot under one schema. Making it logs the warning,
 * and the memo sees that it is made once. */
struct verdict {
    struct lm_shared shared;
    GHashTable *with_other_columns; /* the lm_tree_file_hash of each; only under schema=strict */
};

struct question {
    bool is_strict;
    struct lm_dataset *dataset;
    const struct lm_table *table;
    const struct lm_tree *tree;
    const struct lm_schema *schema;
};

char *lm_rows_remedy(const struct lm_dataset *dataset, struct lm_version_name version)
{
    g_autofree char *name = lm_version_name_format(version);
    return g_strdup_printf("read the true rows in %s/rows/csv/snapshots/%s/ (or rows/parquet/)",
                           lm_dataset_name(dataset), name);
}

static size_t count_files_with_deletes(const struct lm_tree *tree)
{
    size_t count = 0;
    for (size_t i = 0; tree->deletes && i < tree->file_count; i++)
        count += lm_tree_deletes(tree, &tree->files[i]) != 0;
    return count;
}

static void warn_of_deletes(const struct lm_dataset *dataset, const struct lm_tree *tree)
{
    size_t count = count_files_with_deletes(tree);
    if (count == 0)
        return;
    g_autofree char *remedy =
        lm_rows_remedy(dataset, (struct lm_version_name){tree->snapshot_id, LM_OWN_SCHEMA});
    lm_log(LM_WARNING,
           "%s: snapshot %" PRId64 ": row-level deletes apply to %zu of its files, which %s; %s%s",
           lm_dataset_name(dataset), tree->snapshot_id, count,
           tree->raw_deletes ? "still hold the deleted rows" : "can't be opened", remedy,
           tree->raw_deletes ? "" : ", " LM_DELETES_REMEDY);
}

void lm_warn_of_withheld_files(const struct lm_dataset *dataset, const struct lm_tree *tree)
{
    if (!tree->raw_deletes)
        warn_of_deletes(dataset, tree);
}

static void warn_of_columns(const struct question *question, size_t count, const char *example)
{
    const struct lm_tree *tree = question->tree;
    struct lm_version_name version = {tree->snapshot_id, question->schema->id};
    g_autofree char *remedy =
        lm_rows_remedy(question->dataset, lm_version_name_shorten(question->table, version));
    lm_log(LM_WARNING,
           "%s: snapshot %" PRId64
           ": %zu of its files may have other columns than the table (%s)%s; "
           "%s",
           lm_dataset_name(question->dataset), tree->snapshot_id, count, example,
           question->is_strict ? ", and can't be opened under schema=strict" : "", remedy);
}

static void destroy_verdict(void *object)
{
    g_hash_table_unref(((struct verdict *)object)->with_other_columns);
    g_free(object);
}

static void *key_of(const struct lm_tree *tree, const struct lm_file *file)
{
    return GSIZE_TO_POINTER(lm_tree_file_hash(tree, file)); // NOLINT(performance-no-int-to-ptr)
}

static enum lm_code judge(void *context, void **value, G_GNUC_UNUSED struct lm_error *err)
{
    enum {
        MEMO_OVERHEAD = 512,
        BYTES_PER_FILE = 24
    };
    const struct question *question = context;
    const struct lm_tree *tree = question->tree;
    struct verdict *verdict = g_new0(struct verdict, 1);
    lm_shared_init(&verdict->shared, destroy_verdict);
    verdict->with_other_columns = g_hash_table_new(NULL, NULL);
    g_autoptr(lm_mismatches) mismatches = lm_mismatches_new(question->table);
    const char *example = NULL;
    size_t count = 0;
    for (size_t i = 0; i < tree->file_count; i++) {
        const struct lm_entry *entry = tree->files[i].entry;
        const char *mismatch = entry->content == LM_DATA
                                   ? lm_mismatch_of_file(mismatches, entry, question->schema)
                                   : NULL;
        example = example ? example : mismatch;
        count += mismatch != NULL;
        if (mismatch && question->is_strict)
            g_hash_table_add(verdict->with_other_columns, key_of(tree, &tree->files[i]));
    }
    verdict->shared.bytes =
        MEMO_OVERHEAD + BYTES_PER_FILE * (size_t)g_hash_table_size(verdict->with_other_columns);
    if (example)
        warn_of_columns(question, count, example);
    if (tree->raw_deletes)
        warn_of_deletes(question->dataset, tree);
    *value = verdict;
    return LM_OK;
}

static char *verdict_key(const struct lm_tree *tree, int schema_id)
{
    return g_strdup_printf("verdict %" PRIx64 " %" PRId64 " %d", tree->table_identity,
                           tree->snapshot_id, schema_id);
}

/* A reference. It takes no request, so the wait for another thread's is not cancelled. */
static struct verdict *get_verdict(struct lm_fs *fs, struct question *question)
{
    g_autofree char *key = verdict_key(question->tree, question->schema->id);
    void *verdict = NULL;
    struct lm_error ignored;
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    lm_memo_get(fs->lake_options->loader.memo, key, judge, question, &verdict, &ignored);
    lm_cancel_swap(cancel);
    return verdict;
}

/* A reference to the latest state of the tree's table, whose history a verdict needs. NULL if the
 * table has been replaced, or was evicted and can't be loaded. */
static struct lm_table *latest_table(struct lm_dataset *dataset, const struct lm_tree *tree)
{
    struct lm_error ignored;
    LM_SCOPED struct lm_table *table = NULL;
    lm_dataset_table(dataset, LM_KNOWN, &table, &ignored);
    return table && lm_table_identity(table) == tree->table_identity ? g_steal_pointer(&table)
                                                                     : NULL;
}

void lm_warn_of_misreading(struct lm_fs *fs, struct lm_dataset *dataset, const struct lm_tree *tree)
{
    if (tree->is_fileset || fs->options.strict_schema)
        return;
    LM_SCOPED struct lm_table *table = latest_table(dataset, tree);
    if (!table)
        return;
    /* Whoever reads the current snapshot expects the columns that an engine would show today. */
    bool is_current = tree->snapshot_id == table->metadata->current_snapshot_id;
    struct lm_version_name name = {tree->snapshot_id,
                                   is_current ? table->metadata->schema->id : LM_OWN_SCHEMA};
    lm_unref(get_verdict(
        fs, &(struct question){false, dataset, table, tree, lm_version_name_schema(table, name)}));
}

/* A reference, or NULL if there is no telling. */
static struct verdict *strict_verdict(struct lm_fs *fs, const struct lm_shown_version *version,
                                      const struct lm_tree *tree)
{
    g_autofree char *key = verdict_key(tree, version->schema_id);
    struct verdict *known = lm_memo_peek(fs->lake_options->loader.memo, key);
    if (known)
        return known;
    LM_SCOPED struct lm_table *table = latest_table(version->dataset, tree);
    struct question question = {true, version->dataset, table, tree,
                                table ? lm_metadata_schema(table->metadata, version->schema_id)
                                      : NULL};
    return question.schema ? get_verdict(fs, &question) : NULL;
}

enum lm_columns_verdict lm_judge_columns(struct lm_fs *fs, const struct lm_shown_version *version,
                                         const struct lm_tree *tree, const struct lm_file *file)
{
    if (tree->is_fileset)
        return LM_SAME_COLUMNS;
    LM_SCOPED struct verdict *verdict = strict_verdict(fs, version, tree);
    if (!verdict)
        return LM_COLUMNS_UNKNOWN;
    return g_hash_table_contains(verdict->with_other_columns, key_of(tree, file)) ? LM_OTHER_COLUMNS
                                                                                  : LM_SAME_COLUMNS;
}
