/* One data file of a scan: its stored batches, projected, and without their deleted rows. */
#include <inttypes.h>

#include "lakemount/base/metrics.h"
#include "lakemount/iceberg/published_key.h"
#include "rows/scan/equality_deletes.h"
#include "rows/scan/position_deletes.h"
#include "rows/scan/projection.h"
#include "rows/scan/stored_file.h"

LM_COUNTER(decoded_rows, "lakemount_decoded_rows_total", "Rows decoded from data files.")

struct lm_scan_file {
    struct lm_shared shared;
    struct lm_scan *scan;
    const struct lm_entry *entry;
    struct lm_stored_file stored;
    roaring_bitmap_t *deleted_positions; /* or NULL */
    GPtrArray *equality_sets;
    struct lm_projection *projection; /* to the scan's columns, and then to each set's */
};

struct group_reader {
    struct lm_batch_reader reader;
    struct lm_scan_file *file;
    struct lm_batch_reader *stored;
    int64_t position; /* of the next stored row */
};

static void destroy(void *object)
{
    struct lm_scan_file *file = object;
    lm_projection_free(file->projection);
    g_ptr_array_unref(file->equality_sets);
    if (file->deleted_positions)
        roaring_bitmap_free(file->deleted_positions);
    lm_stored_file_close(&file->stored);
    lm_unref(file->scan);
    g_free(file);
}

static enum lm_code open_part(void *context, size_t index, struct lm_error *err)
{
    struct lm_scan_file *file = context;
    const struct lm_entry *entry = file->entry;
    if (index == 0)
        return lm_stored_file_open(&file->stored, file->scan, entry, err);
    LM_TRY(lm_position_deletes_load(file->scan, entry, &file->deleted_positions, err));
    return lm_equality_deletes_load(file->scan, entry, file->equality_sets, err);
}

static enum lm_code project(struct lm_scan_file *file, struct lm_error *err)
{
    if (file->deleted_positions && file->stored.data->rows > UINT32_MAX)
        return lm_fail(err, LM_UNSUPPORTED,
                       "it has deletes, and is past their limit of %" PRIu32 " rows in a file",
                       UINT32_MAX);
    size_t count = 1 + file->equality_sets->len;
    g_autofree const struct lm_field **targets = g_new(const struct lm_field *, count);
    targets[0] = file->scan->columns;
    for (size_t i = 1; i < count; i++)
        targets[i] = lm_equality_set_columns(file->equality_sets->pdata[i - 1]);
    bool is_ours = lm_published_key_parse(file->entry->directory, NULL, NULL);
    struct lm_projection_options options = {.stored = file->stored.data->root,
                                            .mapped_names = file->scan->mapped_names,
                                            .partition = file->entry->partition,
                                            .agrees_with_partition = is_ours,
                                            .targets = targets,
                                            .target_count = count};
    return lm_projection_new(&options, &file->projection, err);
}

enum lm_code lm_scan_open_file(struct lm_scan *scan, const struct lm_entry *entry,
                               struct lm_scan_file **file, struct lm_error *err)
{
    LM_SCOPED struct lm_scan_file *made = g_new0(struct lm_scan_file, 1);
    lm_shared_init(&made->shared, destroy);
    made->scan = lm_ref(scan);
    made->entry = entry;
    made->equality_sets = g_ptr_array_new_with_free_func(lm_unref);
    /* The footer and the deletes are fetched at the same time. */
    size_t parts = lm_delete_index_match(scan->deletes, entry) ? 2 : 1;
    LM_TRY(lm_parallel(parts, parts, open_part, made, err));
    if (project(made, err) != LM_OK)
        return lm_stored_file_blame(&made->stored, err);
    *file = g_steal_pointer(&made);
    return LM_OK;
}

struct lm_data_file *lm_scan_file_stored(const struct lm_scan_file *file)
{
    return file->stored.data;
}

struct lm_byte_source lm_scan_file_source(const struct lm_scan_file *file)
{
    return file->stored.source;
}

bool lm_scan_file_has_deletes(const struct lm_scan_file *file)
{
    return file->deleted_positions || file->equality_sets->len > 0;
}

const struct lm_field *lm_scan_file_column(const struct lm_scan_file *file, int field_id)
{
    return lm_projection_source(file->projection, field_id);
}

/* A row that records no lineage inherits it from its file, if the file has any. */
static void inherit_lineage(const struct lm_scan_file *file, int64_t position,
                            struct lm_vector *batch)
{
    const struct lm_entry *entry = file->entry;
    for (size_t i = 0; entry->first_row_id >= 0 && i < batch->child_count; i++) {
        int id = lm_field_at(file->scan->columns, i)->id;
        if (id != LM_ROW_ID_FIELD_ID && id != LM_LAST_UPDATED_FIELD_ID)
            continue;
        LM_SCOPED struct lm_vector *recorded = batch->children[i];
        batch->children[i] = lm_vector_new(recorded->type, 0, batch->length);
        for (size_t row = 0; row < batch->length; row++) {
            int64_t inherited = id == LM_ROW_ID_FIELD_ID
                                    ? (int64_t)((uint64_t)entry->first_row_id + position + row)
                                    : entry->sequence_number;
            lm_vector_append_integer(batch->children[i], lm_vector_is_null(recorded, row)
                                                             ? inherited
                                                             : lm_vector_integer(recorded, row));
        }
    }
}

static void mark_positions(const roaring_bitmap_t *positions, int64_t first, size_t count,
                           bool *deleted)
{
    roaring_uint32_iterator_t iterator;
    roaring_init_iterator(positions, &iterator);
    roaring_move_uint32_iterator_equalorlarger(&iterator, (uint32_t)first);
    for (; iterator.has_value && (size_t)(iterator.current_value - first) < count;
         roaring_advance_uint32_iterator(&iterator))
        deleted[iterator.current_value - first] = true;
}

static enum lm_code drop_deleted(const struct lm_scan_file *file, int64_t position,
                                 const struct lm_vector *stored, struct lm_vector **batch,
                                 struct lm_error *err)
{
    g_autofree bool *deleted = g_new0(bool, stored->length);
    if (file->deleted_positions)
        mark_positions(file->deleted_positions, position, stored->length, deleted);
    for (guint i = 0; i < file->equality_sets->len; i++) {
        LM_SCOPED struct lm_vector *keys = NULL;
        LM_TRY(lm_projection_apply(file->projection, i + 1, stored, &keys, err));
        LM_TRY(lm_equality_set_mark(file->equality_sets->pdata[i], file->entry->sequence_number,
                                    keys, deleted, err));
    }
    g_autofree uint32_t *kept = g_new(uint32_t, stored->length);
    size_t count = 0;
    for (size_t row = 0; row < stored->length; row++) {
        kept[count] = (uint32_t)row;
        count += !deleted[row];
    }
    if (count < stored->length) {
        LM_SCOPED struct lm_vector *whole = *batch;
        *batch = lm_vector_take(whole, kept, count);
    }
    return LM_OK;
}

static enum lm_code read_rows(struct group_reader *reader, struct lm_vector **batch,
                              struct lm_error *err)
{
    const struct lm_scan_file *file = reader->file;
    for (*batch = NULL; !*batch;) {
        LM_SCOPED struct lm_vector *stored = NULL;
        LM_SCOPED struct lm_vector *rows = NULL;
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        LM_TRY(reader->stored->next(reader->stored, &stored, err));
        if (!stored)
            break;
        lm_metric_add(&decoded_rows, (int64_t)stored->length);
        LM_TRY(lm_projection_apply(file->projection, 0, stored, &rows, err));
        inherit_lineage(file, reader->position, rows);
        if (lm_scan_file_has_deletes(file))
            LM_TRY(drop_deleted(file, reader->position, stored, &rows, err));
        reader->position += (int64_t)stored->length;
        if (rows->length > 0)
            *batch = g_steal_pointer(&rows);
    }
    return LM_OK;
}

static enum lm_code next_batch(struct lm_batch_reader *base, struct lm_vector **batch,
                               struct lm_error *err)
{
    struct group_reader *reader = (struct group_reader *)base;
    if (read_rows(reader, batch, err) != LM_OK)
        return lm_stored_file_blame(&reader->file->stored, err);
    return LM_OK;
}

static void free_reader(struct lm_batch_reader *base)
{
    struct group_reader *reader = (struct group_reader *)base;
    reader->stored->free(reader->stored);
    lm_unref(reader->file);
    g_free(reader);
}

enum lm_code lm_scan_read_group(struct lm_scan_file *file, size_t group,
                                struct lm_batch_reader **reader, struct lm_error *err)
{
    struct lm_data_file *data = file->stored.data;
    struct lm_batch_reader *stored = NULL;
    if (data->read_group(data, group, lm_projection_wanted(file->projection), &stored, err) !=
        LM_OK)
        return lm_stored_file_blame(&file->stored, err);
    struct group_reader *made = g_new(struct group_reader, 1);
    *made = (struct group_reader){
        .reader = {.next = next_batch, .free = free_reader, .memory = stored->memory},
        .file = lm_ref(file),
        .stored = stored,
        .position = data->groups[group].first_row};
    *reader = &made->reader;
    return LM_OK;
}
