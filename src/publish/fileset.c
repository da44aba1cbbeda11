/* A publish to a file set: which objects stay, and the lists that name them. */
#include <inttypes.h>

#include "lakemount/base/location.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/lake/names.h"
#include "publish/job.h"

enum {
    STAT_WIDTH = 64,
    /* Each list costs a listing one request, so this many short ones are folded into one. */
    SHORT_LISTS_FOLDED = 16,
    SHORT_LIST_ROWS = 2000,
};

static enum lm_code create(struct lm_job *job, struct lm_error *err)
{
    struct lm_dataset *dataset = job->request->dataset;
    struct lm_schema *schema = lm_fileset_schema();
    struct lm_spec *spec = lm_spec_new(0);
    g_autoptr(GHashTable) properties = lm_properties_new();
    lm_properties_set(properties, LM_PROPERTY_FILESET, "1");
    enum lm_code code = lm_catalog_create(
        lm_dataset_options(dataset)->catalog, lm_dataset_name(dataset),
        &(struct lm_table_definition){schema, spec, properties}, &job->plan.table, err);
    lm_spec_free(spec);
    lm_schema_free(schema);
    return code;
}

static enum lm_code load_lists(struct lm_job *job, struct lm_error *err)
{
    struct lm_plan *plan = &job->plan;
    const struct lm_snapshot *parent = lm_plan_parent(plan);
    if (parent) {
        g_autoptr(GPtrArray) manifests = NULL;
        LM_TRY(lm_as_io_error(lm_load_snapshot(job->loader, plan->table, parent, &manifests, err),
                              err));
        enum lm_code code = lm_fileset_load(job->loader, plan->table, manifests, &plan->lists, err);
        if (code != LM_CORRUPT)
            return lm_as_io_error(code, err);
        /* A replace is the way to mend a list that an engine has spoilt. */
        if (plan->mode != LM_MODE_REPLACE)
            return code;
    }
    plan->lists = g_ptr_array_new();
    return LM_OK;
}

/* Publishing a file again must bring back an object that has been lost. */
static enum lm_code confirm_kept(void *context, size_t index, struct lm_error *err)
{
    struct lm_plan *plan = &((struct lm_job *)context)->plan;
    const struct lm_fileset_row *row = plan->kept[index];
    if (!row)
        return LM_OK;
    g_autofree char *recorded = lm_entry_path(&row->entry);
    g_autofree char *location = lm_table_resolve(plan->table, recorded);
    struct lm_object_info info;
    enum lm_code code = lm_store_stat(plan->table->store, location, &info, err);
    if (code != LM_OK && code != LM_NOT_FOUND && code != LM_DENIED)
        return lm_as_io_error(code, err);
    if (code != LM_OK || info.size != (uint64_t)row->entry.size)
        plan->kept[index] = NULL;
    return LM_OK;
}

static enum lm_code place(struct lm_job *job, struct lm_error *err)
{
    struct lm_plan *plan = &job->plan;
    for (size_t i = 0; i < job->file_count; i++)
        g_ptr_array_add(plan->paths, lm_shown_path("", job->files[i].path));
    LM_TRY(load_lists(job, err));
    LM_TRY(lm_staged_hash_all(job->stage ? job->stage->fd : -1, job->files, job->file_count, err));
    plan->kept = g_new0(const struct lm_fileset_row *, job->file_count + 1);
    if (job->file_count == 0 || (plan->mode == LM_MODE_APPEND && job->options.removals->len == 0))
        return LM_OK;
    for (guint i = 0; i < plan->lists->len; i++) {
        const struct lm_fileset_list *list = plan->lists->pdata[i];
        for (const struct lm_fileset_row *row = list->rows; row < list->rows + list->count; row++) {
            const struct lm_staged_file *file = bsearch(&row->path, job->files, job->file_count,
                                                        sizeof *file, lm_text_compare_indirect);
            if (file && file->size == (uint64_t)row->entry.size &&
                g_str_equal(file->sha256, row->sha256))
                plan->kept[file - job->files] = row;
        }
    }
    return lm_parallel(job->file_count, STAT_WIDTH, confirm_kept, job, err);
}

static size_t count_kept(const struct lm_job *job)
{
    size_t count = 0;
    for (size_t i = 0; i < job->file_count; i++)
        count += job->plan.kept[i] != NULL;
    return count;
}

static enum lm_code compare(struct lm_job *job, bool *same, G_GNUC_UNUSED struct lm_error *err)
{
    size_t listed = 0;
    for (guint i = 0; i < job->plan.lists->len; i++)
        listed += ((const struct lm_fileset_list *)job->plan.lists->pdata[i])->count;
    /* The summary's count is stale if an engine has changed the list. */
    *same = count_kept(job) == job->file_count && (job->plan.removed || listed == job->file_count);
    return LM_OK;
}

/* The rows to write, and the lists that they take the place of. */
struct rewrite {
    GArray *items;
    GStringChunk *locations;
    GHashTable *removed;  /* the paths of rows */
    GHashTable *replaced; /* the recorded paths of lists */
    int64_t total_files;
    int64_t total_bytes;
};

static const struct lm_fileset_row *row_of(const struct lm_file *file)
{
    return (const struct lm_fileset_row *)file->entry;
}

static void add_row(struct rewrite *rewrite, const struct lm_fileset_row *row)
{
    g_autofree char *location = lm_entry_path(&row->entry);
    struct lm_fileset_item item = {row->path, row->entry.size, row->sha256,
                                   g_string_chunk_insert(rewrite->locations, location)};
    g_array_append_val(rewrite->items, item);
}

static void carry_list(const struct lm_fileset_list *list, bool fold, struct rewrite *rewrite)
{
    bool replaced = fold && list->count < SHORT_LIST_ROWS;
    for (size_t i = 0; i < list->count && !replaced; i++)
        replaced = g_hash_table_contains(rewrite->removed, list->rows[i].path);
    if (replaced)
        g_hash_table_add(rewrite->replaced, list->recorded_path);
    for (const struct lm_fileset_row *row = list->rows; row < list->rows + list->count; row++) {
        if (replaced && g_hash_table_contains(rewrite->removed, row->path))
            continue;
        if (replaced)
            add_row(rewrite, row);
        rewrite->total_files++;
        rewrite->total_bytes += row->entry.size;
    }
}

static void gather_rows(const struct lm_job *job, struct rewrite *rewrite)
{
    const struct lm_plan *plan = &job->plan;
    g_autoptr(GList) removed = plan->removed ? g_hash_table_get_keys(plan->removed) : NULL;
    for (const GList *link = removed; link; link = link->next)
        g_hash_table_add(rewrite->removed, (char *)row_of(link->data)->path);
    size_t short_lists = 0;
    for (guint i = 0; i < plan->lists->len; i++)
        short_lists += ((struct lm_fileset_list *)plan->lists->pdata[i])->count < SHORT_LIST_ROWS;
    for (guint i = 0; i < plan->lists->len && plan->mode != LM_MODE_REPLACE; i++)
        carry_list(plan->lists->pdata[i], short_lists >= SHORT_LISTS_FOLDED, rewrite);
    for (guint i = 0; plan->restored && i < plan->restored->len; i++) {
        add_row(rewrite, row_of(plan->restored->pdata[i]));
        rewrite->total_files++;
        rewrite->total_bytes += row_of(plan->restored->pdata[i])->entry.size;
    }
    for (size_t i = 0; i < job->file_count; i++) {
        const struct lm_staged_file *file = &job->files[i];
        struct lm_fileset_item item = {file->path, (int64_t)file->size, file->sha256,
                                       job->upload.locations->pdata[i]};
        if (plan->kept[i])
            add_row(rewrite, plan->kept[i]);
        else
            g_array_append_val(rewrite->items, item);
    }
    rewrite->total_files += (int64_t)job->file_count;
    rewrite->total_bytes += (int64_t)job->contents.bytes;
    g_array_sort(rewrite->items, lm_text_compare_indirect); /* an item starts with its path */
}

static enum lm_code write_list(struct lm_job *job, const struct lm_fileset_item *items,
                               size_t count, GArray *added, struct lm_error *err)
{
    const struct lm_table *table = job->plan.table;
    g_autoptr(GString) bytes = NULL;
    LM_TRY(lm_fileset_encode(table->metadata->schema, items, count, &bytes, err));
    g_autofree char *directory = lm_table_data_directory(table);
    g_autofree char *name = g_strdup_printf("list-%s.avro", lm_uuid_random().text);
    struct lm_new_file file = {.location = lm_location_join(directory, name),
                               .format = LM_FORMAT_AVRO,
                               .size = (int64_t)bytes->len,
                               .records = (int64_t)count};
    g_array_append_val(added, file);
    char *location = lm_table_resolve(table, file.location);
    g_ptr_array_add(job->transaction.written, location);
    return lm_store_put(table->store, location, bytes->str, bytes->len, err);
}

static void set_total(GHashTable *summary, const char *key, int64_t value)
{
    g_autofree char *text = g_strdup_printf("%" PRId64, value);
    lm_properties_set(summary, key, text);
}

static enum lm_code write_change(struct lm_job *job, struct lm_change *change,
                                 struct lm_commit *commit, struct lm_error *err)
{
    const struct lm_table *table = job->plan.table;
    if (table->metadata->spec->count > 0)
        return lm_fail(err, LM_IO,
                       "an engine has partitioned the file set's list; publish to a new dataset");
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct lm_fileset_item));
    g_autoptr(GStringChunk) locations = g_string_chunk_new(1 << 16);
    g_autoptr(GHashTable) replaced = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) removed = g_hash_table_new(g_str_hash, g_str_equal);
    struct rewrite rewrite = {
        .items = items, .locations = locations, .removed = removed, .replaced = replaced};
    gather_rows(job, &rewrite);

    g_autoptr(GArray) added = g_array_new(FALSE, FALSE, sizeof(struct lm_new_file));
    g_array_set_clear_func(added, (GDestroyNotify)lm_new_file_clear);
    for (size_t first = 0; first < items->len; first += LM_FILESET_LIST_ROWS)
        LM_TRY(write_list(job, &g_array_index(items, struct lm_fileset_item, first),
                          MIN(items->len - first, LM_FILESET_LIST_ROWS), added, err));
    set_total(change->summary, LM_SUMMARY_FILES, rewrite.total_files);
    set_total(change->summary, LM_SUMMARY_BYTES, rewrite.total_bytes);
    change->added = (const struct lm_new_file *)added->data;
    change->added_count = added->len;
    change->removed = replaced;
    return lm_change_write(job->loader, table, change, commit, job->transaction.written, err);
}

const struct lm_kind_ops lm_fileset_ops = {
    .file_count_key = LM_SUMMARY_FILES,
    .inspect = lm_inspect_fileset,
    .create = create,
    .place = place,
    .check_append = lm_claims_check_lists,
    .load_keys = lm_fileset_load_keys,
    .compare = compare,
    .upload_directory = lm_fileset_directory,
    .write = write_change,
};
