#include "rows/scan/stored_file.h"

#include <inttypes.h>

#include "lakemount/cache/source.h"
#include "lakemount/format/avro/data_file.h"
#include "lakemount/format/orc/reader.h"
#include "lakemount/format/parquet/reader.h"
#include "rows/scan/projection.h"

enum {
    /* A column that is all null, in row groups of 100,000,000 rows, stays below this. */
    MOST_ROWS_PER_BYTE = 1000 * 1000
};

enum lm_code lm_stored_file_blame(const struct lm_stored_file *file, struct lm_error *err)
{
    /* The file is listed, so ENOENT, EACCES or EINVAL would blame the caller. */
    if (err->code == LM_NOT_FOUND || err->code == LM_DENIED)
        err->code = LM_IO;
    if (err->code == LM_INVALID)
        err->code = LM_CORRUPT;
    return strstr(err->text, file->location) ? err->code : lm_error_wrap(err, "%s", file->location);
}

static enum lm_code open_source(struct lm_stored_file *file, const struct lm_scan *scan,
                                struct lm_error *err)
{
    struct lm_store *store = scan->table->store;
    file->size = (uint64_t)file->entry->size;
    if (scan->object_sizes) {
        struct lm_object_info info;
        LM_TRY(lm_store_stat(store, file->location, &info, err));
        file->size = info.size;
    }
    struct lm_object object = {.location = file->location,
                               .size = file->size,
                               .identity = lm_entry_identity(scan->table_identity, file->entry)};
    return lm_cache_source_open(scan->loader.cache, store, &object, &file->source, err);
}

static enum lm_code open_data(struct lm_stored_file *file, struct lm_error *err)
{
    const struct lm_entry *entry = file->entry;
    if (entry->format == LM_FORMAT_PUFFIN && entry->content == LM_POSITION_DELETES)
        return LM_OK;
    if (entry->format == LM_FORMAT_PARQUET)
        LM_TRY(lm_parquet_open(file->source, file->size, &file->data, err));
    else if (entry->format == LM_FORMAT_ORC)
        LM_TRY(lm_orc_open(file->source, file->size, &file->data, err));
    else if (entry->format == LM_FORMAT_AVRO)
        LM_TRY(lm_avro_data_open_counted(file->source, file->size, MAX(entry->records, 0),
                                         &file->data, err));
    else
        return lm_fail(err, LM_UNSUPPORTED,
                       "its manifest calls it neither Parquet, ORC nor Avro, so its rows can't be "
                       "read");
    /* No page is read for a column that the file lacks, so nothing else would end such a lie. */
    if ((uint64_t)file->data->rows / MOST_ROWS_PER_BYTE > file->size)
        return lm_fail(err, LM_CORRUPT,
                       "it claims %" PRId64 " rows, which is past the limit of %d a byte",
                       file->data->rows, MOST_ROWS_PER_BYTE);
    /* Some of Impala's tables understate the keys of an equality delete file, and engines apply
     * them all. Too few would bring deleted rows back. */
    bool has_more_keys = entry->content == LM_EQUALITY_DELETES && file->data->rows > entry->records;
    if (entry->records >= 0 && file->data->rows != entry->records && !has_more_keys)
        return lm_fail(err, LM_CORRUPT,
                       "it holds %" PRId64 " rows but its manifest says %" PRId64
                       "; restore the file, or use another snapshot",
                       file->data->rows, entry->records);
    return LM_OK;
}

enum lm_code lm_stored_file_open(struct lm_stored_file *file, const struct lm_scan *scan,
                                 const struct lm_entry *entry, struct lm_error *err)
{
    g_autofree char *recorded = lm_entry_path(entry);
    file->entry = entry;
    file->location = lm_table_resolve(scan->table, recorded);
    if (open_source(file, scan, err) != LM_OK || open_data(file, err) != LM_OK)
        return lm_stored_file_blame(file, err);
    return LM_OK;
}

void lm_stored_file_close(struct lm_stored_file *file)
{
    lm_unref(file->data);
    lm_cache_source_close(file->source);
    g_free(file->location);
}

static enum lm_code drain(struct lm_batch_reader *reader, const struct lm_projection *projection,
                          lm_batch_taker take, void *context, struct lm_error *err)
{
    for (;;) {
        LM_SCOPED struct lm_vector *stored = NULL;
        LM_SCOPED struct lm_vector *batch = NULL;
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        LM_TRY(reader->next(reader, &stored, err));
        if (!stored)
            return LM_OK;
        LM_TRY(lm_projection_apply(projection, 0, stored, &batch, err));
        LM_TRY(take(context, batch, err));
    }
}

static enum lm_code read_groups(const struct lm_scan *scan, const struct lm_stored_file *file,
                                const struct lm_field *columns, lm_batch_taker take, void *context,
                                struct lm_error *err)
{
    g_autoptr(lm_projection) projection = NULL;
    struct lm_projection_options options = {.stored = file->data->root,
                                            .mapped_names = scan->mapped_names,
                                            .has_fixed_names =
                                                file->entry->content == LM_POSITION_DELETES,
                                            .needs_every_column = true,
                                            .targets = &columns,
                                            .target_count = 1};
    LM_TRY(lm_projection_new(&options, &projection, err));
    for (size_t group = 0; group < file->data->group_count; group++) {
        struct lm_batch_reader *reader = NULL;
        LM_TRY(file->data->read_group(file->data, group, lm_projection_wanted(projection), &reader,
                                      err));
        lm_budget_charge(scan->budget, (int64_t)reader->memory);
        enum lm_code code = drain(reader, projection, take, context, err);
        lm_budget_release(scan->budget, (int64_t)reader->memory);
        reader->free(reader);
        LM_TRY(code);
    }
    return LM_OK;
}

enum lm_code lm_read_delete_file(const struct lm_scan *scan, const struct lm_entry *entry,
                                 const struct lm_field *columns, lm_batch_taker take, void *context,
                                 struct lm_error *err)
{
    g_auto(lm_stored_file) file = {0};
    LM_TRY(lm_stored_file_open(&file, scan, entry, err));
    if (read_groups(scan, &file, columns, take, context, err) != LM_OK)
        return lm_stored_file_blame(&file, err);
    return LM_OK;
}
