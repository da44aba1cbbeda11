/* A publish to a file set: which objects stay, and the lists that name them. */
#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/stage/record.h"
#include "publish/job.h"

enum {
    HASH_BUFFER = 256 << 10,
    STAT_WIDTH = 64,
    /* Each list costs a listing one request, so this many short ones are folded into one. */
    SHORT_LISTS_FOLDED = 16,
    SHORT_LIST_ROWS = 2000,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

enum lm_code lm_fileset_lists(const struct lm_loader *loader, const struct lm_table *table,
                              const struct lm_snapshot *snapshot, GPtrArray **lists,
                              struct lm_error *err)
{
    if (!snapshot) {
        *lists = g_ptr_array_new();
        return LM_OK;
    }
    g_autoptr(GPtrArray) manifests = NULL;
    LM_TRY(lm_as_io_error(lm_load_snapshot(loader, table, snapshot, &manifests, err), err));
    enum lm_code code = lm_fileset_load(loader, table, manifests, lists, err);
    return code == LM_CORRUPT ? code : lm_as_io_error(code, err);
}

enum lm_code lm_job_load_lists(struct lm_job *job, struct lm_error *err)
{
    struct lm_plan *plan = &job->plan;
    const struct lm_loader *loader = &lm_dataset_options(job->request->dataset)->loader;
    enum lm_code code =
        lm_fileset_lists(loader, plan->table, lm_plan_parent(plan), &plan->lists, err);
    /* A replace is the way to mend a list that an engine has spoilt. */
    if (code == LM_CORRUPT && plan->mode == LM_MODE_REPLACE)
        return lm_fileset_lists(loader, plan->table, NULL, &plan->lists, err);
    return code;
}

static enum lm_code hash_file(void *context, size_t index, struct lm_error *err)
{
    struct lm_job *job = context;
    const char *path = job->contents.files[index].path;
    if (job->digests[index])
        return LM_OK;
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_staged_open(job->stage->fd, path, &fd, err));
    g_autofree char *buffer = g_malloc(HASH_BUFFER);
    g_autoptr(EVP_MD_CTX) hash = EVP_MD_CTX_new();
    bool working = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    for (ssize_t got; working && (got = read(fd, buffer, HASH_BUFFER)) != 0;) {
        if (got < 0)
            return lm_state_failure(lm_fail_errno(err, errno, "cannot read the staged %s", path),
                                    err);
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        working = EVP_DigestUpdate(hash, buffer, (size_t)got);
    }
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    if (!working || !EVP_DigestFinal_ex(hash, digest, &length))
        return lm_fail(err, LM_IO, "libcrypto cannot compute the SHA-256 of %s", path);
    job->digests[index] = lm_text_hex(digest, length);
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

enum lm_code lm_job_match_objects(struct lm_job *job, struct lm_error *err)
{
    const struct lm_contents *contents = &job->contents;
    struct lm_plan *plan = &job->plan;
    if (!job->digests)
        job->digests = g_new0(char *, contents->count + 1);
    LM_TRY(lm_parallel(contents->count, g_get_num_processors(), hash_file, job, err));
    plan->kept = g_new0(const struct lm_fileset_row *, contents->count + 1);
    if (plan->mode == LM_MODE_APPEND || contents->count == 0)
        return LM_OK;
    for (guint i = 0; i < plan->lists->len; i++) {
        const struct lm_fileset_list *list = plan->lists->pdata[i];
        for (const struct lm_fileset_row *row = list->rows; row < list->rows + list->count; row++) {
            const struct lm_staged_file *file =
                bsearch(&row->path, contents->files, contents->count, sizeof *file,
                        lm_text_compare_indirect);
            if (file && file->size == (uint64_t)row->entry.size &&
                g_str_equal(job->digests[file - contents->files], row->sha256))
                plan->kept[file - contents->files] = row;
        }
    }
    return lm_parallel(contents->count, STAT_WIDTH, confirm_kept, job, err);
}

/* The rows to write, and the lists that they take the place of. */
struct rewrite {
    GArray *items;
    GStringChunk *locations;
    GHashTable *replaced; /* recorded paths */
    int64_t total_files;
    int64_t total_bytes;
};

static void add_row(struct rewrite *rewrite, const struct lm_fileset_row *row)
{
    g_autofree char *location = lm_entry_path(&row->entry);
    struct lm_fileset_item item = {row->path, row->entry.size, row->sha256,
                                   g_string_chunk_insert(rewrite->locations, location)};
    g_array_append_val(rewrite->items, item);
}

static void carry_list(const struct lm_plan *plan, const struct lm_fileset_list *list, bool fold,
                       struct rewrite *rewrite)
{
    bool replaced = fold && list->count < SHORT_LIST_ROWS;
    for (size_t i = 0; plan->scope && i < list->count && !replaced; i++)
        replaced = lm_scope_has(plan->scope, &list->rows[i].entry);
    if (replaced)
        g_hash_table_add(rewrite->replaced, list->recorded_path);
    for (const struct lm_fileset_row *row = list->rows; row < list->rows + list->count; row++) {
        if (replaced && plan->scope && lm_scope_has(plan->scope, &row->entry))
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
    size_t short_lists = 0;
    for (guint i = 0; i < plan->lists->len; i++)
        short_lists += ((struct lm_fileset_list *)plan->lists->pdata[i])->count < SHORT_LIST_ROWS;
    for (guint i = 0; i < plan->lists->len && plan->mode != LM_MODE_REPLACE; i++)
        carry_list(plan, plan->lists->pdata[i], short_lists >= SHORT_LISTS_FOLDED, rewrite);
    for (size_t i = 0; i < job->contents.count; i++) {
        const struct lm_staged_file *file = &job->contents.files[i];
        struct lm_fileset_item item = {file->path, (int64_t)file->size, job->digests[i],
                                       job->upload.locations->pdata[i]};
        if (plan->kept[i])
            add_row(rewrite, plan->kept[i]);
        else
            g_array_append_val(rewrite->items, item);
    }
    rewrite->total_files += (int64_t)job->contents.count;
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

static bool is_replaced(void *replaced, const struct lm_entry *entry)
{
    g_autofree char *path = lm_entry_path(entry);
    return g_hash_table_contains(replaced, path);
}

static void set_total(GHashTable *summary, const char *key, int64_t value)
{
    g_autofree char *text = g_strdup_printf("%" PRId64, value);
    lm_properties_set(summary, key, text);
}

enum lm_code lm_job_write_fileset(struct lm_job *job, struct lm_change *change,
                                  struct lm_commit *commit, struct lm_error *err)
{
    const struct lm_table *table = job->plan.table;
    if (table->metadata->spec->count > 0)
        return lm_fail(err, LM_IO,
                       "an engine has partitioned the file set's list; publish to a new dataset");
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct lm_fileset_item));
    g_autoptr(GStringChunk) locations = g_string_chunk_new(1 << 16);
    g_autoptr(GHashTable) replaced = g_hash_table_new(g_str_hash, g_str_equal);
    struct rewrite rewrite = {.items = items, .locations = locations, .replaced = replaced};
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
    change->removes = g_hash_table_size(replaced) > 0 ? is_replaced : NULL;
    change->context = replaced;
    return lm_change_write(&lm_dataset_options(job->request->dataset)->loader, table, change,
                           commit, job->transaction.written, err);
}
