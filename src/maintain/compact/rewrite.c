/* Streams the chosen files' true rows into local Parquet files, and uploads those. */
#include "maintain/compact/rewrite.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/iceberg/published_key.h"
#include "lakemount/lake/version.h"
#include "lakemount/rows/stream.h"
#include "lakemount/rows/write/data_writer.h"

enum {
    UPLOAD_WIDTH = 16
};

struct pass {
    struct lm_rewrite *rewrite;
    struct lm_scan *scan;
    const char *id;
    const char *directory; /* local */
    GPtrArray *entries;
    GArray *files; /* of lm_new_file, named as in directory */
    guint first;   /* where they start in rewrite->written */
};

/* In format v3 a row keeps its id, and the sequence number of its last change. */
static struct lm_field *columns_of(const struct lm_metadata *metadata)
{
    struct lm_field *columns = lm_field_copy(metadata->schema->root);
    struct lm_type type = {.kind = LM_TYPE_LONG};
    if (metadata->format_version < 3)
        return columns;
    g_ptr_array_add(columns->children, lm_field_new(LM_ROW_ID_FIELD_ID, "_row_id", false, type));
    g_ptr_array_add(columns->children, lm_field_new(LM_LAST_UPDATED_FIELD_ID,
                                                    "_last_updated_sequence_number", false, type));
    return columns;
}

/* Deletes can only take rows away, and a file that has none must give exactly what is recorded. */
static enum lm_code check_rows(const struct pass *pass, struct lm_error *err)
{
    int64_t least = 0;
    int64_t most = 0;
    int64_t written = 0;
    for (guint i = 0; i < pass->entries->len; i++) {
        const struct lm_entry *entry = pass->entries->pdata[i];
        g_autofree char *path = lm_entry_path(entry);
        const struct lm_file *file = g_hash_table_lookup(pass->rewrite->sources, path);
        least += lm_tree_deletes(pass->rewrite->tree, file) ? 0 : entry->records;
        most += entry->records;
    }
    for (guint i = 0; i < pass->files->len; i++)
        written += g_array_index(pass->files, struct lm_new_file, i).records;
    if (written >= least && written <= most)
        return LM_OK;
    return lm_fail(err, LM_CORRUPT,
                   "files that the manifests say hold %" PRId64 " rows gave %" PRId64
                   "; \"lakemount verify\" may say which is damaged",
                   most, written);
}

static enum lm_code write_files(struct pass *pass, const char *prefix, struct lm_error *err)
{
    struct lm_rewrite *rewrite = pass->rewrite;
    const struct lm_metadata *metadata = rewrite->table->metadata;
    struct lm_data_writer_options output = {lm_scan_columns(pass->scan),
                                            metadata->spec,
                                            metadata->properties,
                                            lm_dataset_options(rewrite->dataset)->budget,
                                            pass->directory,
                                            .prefix = prefix};
    g_autoptr(lm_data_writer) writer = NULL;
    LM_TRY(lm_data_writer_new(&output, &writer, err));
    struct lm_row_stream_options input = {.scan = pass->scan,
                                          .entries = (const struct lm_entry **)pass->entries->pdata,
                                          .count = pass->entries->len,
                                          .never_waits = true};
    g_autoptr(lm_row_stream) stream = NULL;
    LM_TRY(lm_row_stream_new(&input, &stream, err));
    for (uint64_t done_before = rewrite->progress->done;;) {
        LM_SCOPED_PIECE struct lm_row_piece piece = {0};
        LM_TRY(lm_as_io_error(lm_row_stream_next(stream, &piece, err), err));
        rewrite->progress->done = done_before + (piece.rows ? piece.file : pass->entries->len);
        if (piece.rows == 0)
            return lm_data_writer_finish(writer, &pass->files, err);
        LM_TRY(lm_data_writer_add(writer, piece.batch, err));
    }
}

static enum lm_code upload_file(void *context, size_t index, struct lm_error *err)
{
    const struct pass *pass = context;
    const struct lm_new_file *file = &g_array_index(pass->files, struct lm_new_file, index);
    g_autofree char *path = g_build_filename(pass->directory, file->location, NULL);
    LM_SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return lm_fail_errno(err, errno, "can't open %s", path);
    struct lm_upload_source source = {.fd = fd, .size = (uint64_t)file->size};
    return lm_store_upload(pass->rewrite->table->store,
                           pass->rewrite->written->pdata[pass->first + index], &source, err);
}

static char *location_of(const struct lm_rewrite *rewrite, const struct lm_new_file *file)
{
    g_autofree char *data = lm_table_data_directory(rewrite->table);
    g_autofree char *key = g_strconcat(rewrite->upload, file->location, NULL);
    return lm_location_join(data, key);
}

static enum lm_code upload_files(struct pass *pass, struct lm_error *err)
{
    struct lm_rewrite *rewrite = pass->rewrite;
    struct lm_new_file *files = (struct lm_new_file *)pass->files->data;
    pass->first = rewrite->written->len;
    for (guint i = 0; i < pass->files->len; i++) {
        g_autofree char *location = location_of(rewrite, &files[i]);
        g_ptr_array_add(rewrite->written, lm_table_resolve(rewrite->table, location));
    }
    LM_TRY(
        lm_as_io_error(lm_parallel(pass->files->len, UPLOAD_WIDTH, upload_file, pass, err), err));
    for (guint i = 0; i < pass->files->len; i++) {
        char *location = location_of(rewrite, &files[i]);
        g_free(files[i].location);
        files[i].location = location;
        g_array_append_val(rewrite->added, files[i]);
        files[i] = (struct lm_new_file){0};
    }
    return LM_OK;
}

static enum lm_code run_pass(struct pass *pass, guint number, struct lm_error *err)
{
    g_autofree char *prefix = g_strdup_printf(LM_COMPACTED_PREFIX "%.8s-%04u", pass->id, number);
    LM_TRY(lm_directory_make_private(pass->directory, err));
    enum lm_code code = write_files(pass, prefix, err);
    if (code == LM_OK)
        code = check_rows(pass, err);
    if (code == LM_OK)
        code = upload_files(pass, err);
    g_clear_pointer(&pass->files, g_array_unref);
    struct lm_error failure;
    if (lm_remove_recursively(pass->directory, &failure) != LM_OK)
        lm_log(LM_WARNING, "%s", failure.text);
    return code;
}

enum lm_code lm_rewrite_run(struct lm_rewrite *rewrite, const char *work_directory,
                            struct lm_error *err)
{
    uint8_t random[12];
    lm_random_bytes(random, sizeof random);
    g_autofree char *id = lm_text_hex(random, sizeof random);
    g_autofree char *directory = g_build_filename(work_directory, id, NULL);
    rewrite->upload = lm_published_key(lm_time_now_ms() / 1000, id, "");
    g_autoptr(lm_field) columns = columns_of(rewrite->table->metadata);
    LM_SCOPED struct lm_scan *scan = NULL;
    LM_TRY(lm_tree_scan(lm_dataset_lake(rewrite->dataset), rewrite->table, rewrite->tree, columns,
                        &scan, err));
    lm_task_progress_begin(rewrite->progress, "rewriting", g_hash_table_size(rewrite->sources));
    for (guint i = 0; i < rewrite->passes->len; i++) {
        struct pass pass = {rewrite, scan, id, directory, .entries = rewrite->passes->pdata[i]};
        LM_TRY(run_pass(&pass, i, err));
    }
    return LM_OK;
}

void lm_rewrite_discard(struct lm_rewrite *rewrite)
{
    struct lm_error err;
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    if (lm_objects_delete(rewrite->table->store, rewrite->written, &err) != LM_OK)
        lm_log(LM_INFO, "unused files of a compaction remain, for gc: %s", err.text);
    lm_cancel_swap(cancel);
}

void lm_rewrite_clear(struct lm_rewrite *rewrite)
{
    if (!rewrite->table)
        return;
    g_ptr_array_unref(rewrite->passes);
    g_hash_table_destroy(rewrite->sources);
    g_array_unref(rewrite->added);
    g_ptr_array_unref(rewrite->written);
    g_free(rewrite->upload);
    lm_unref(rewrite->tree);
    lm_unref(rewrite->table);
}
