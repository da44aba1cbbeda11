/* The Parquet view. A rewritten file can be made again only from its start, and its readers jump
 * about. So a file whose bytes were not kept is written to a scratch file while it is open. */
#include "lakemount/base/file.h"
#include "lakemount/base/scratch.h"
#include "lakemount/format/parquet/writer.h"
#include "lakemount/rows/parquet_view.h"
#include "view/converter.h"

enum {
    CHUNK_BYTES = 1 << 20
};

static enum lm_code append_bytes(void *out, const void *bytes, size_t size,
                                 G_GNUC_UNUSED struct lm_error *err)
{
    g_string_append_len(out, bytes, (gssize)size);
    return LM_OK;
}

/* A version with no data files is one file that has the columns and no rows. */
static enum lm_code write_header(const struct lm_view_tree *tree, size_t part_count, GString *out,
                                 struct lm_error *err)
{
    if (part_count > 0)
        return LM_OK;
    g_autoptr(lm_parquet_writer) writer = NULL;
    LM_TRY(lm_parquet_writer_new(&(struct lm_parquet_options){.columns = tree->schema->root},
                                 (struct lm_byte_sink){append_bytes, out}, &writer, err));
    return lm_parquet_writer_finish(writer, err);
}

/* Measuring */

struct measurer {
    struct lm_measurement *measurement;
    struct lm_view_part *part;
    GString *pending; /* the part's last bytes, which are not a chunk yet; or NULL */
};

static void keep_pending(struct measurer *measurer)
{
    uint64_t offset = measurer->part->length - measurer->pending->len;
    LM_SCOPED struct lm_view_chunk *chunk =
        lm_view_chunk_new(measurer->part->key, offset, g_steal_pointer(&measurer->pending));
    lm_measurement_keep(measurer->measurement, chunk);
}

static enum lm_code measure_bytes(void *context, const void *bytes, size_t size,
                                  G_GNUC_UNUSED struct lm_error *err)
{
    struct measurer *measurer = context;
    for (size_t taken = 0, length = 0; taken < size; taken += length) {
        if (!measurer->pending)
            measurer->pending = g_string_new(NULL);
        length = MIN(size - taken, CHUNK_BYTES - measurer->pending->len);
        g_string_append_len(measurer->pending, (const char *)bytes + taken, (gssize)length);
        measurer->part->length += length;
        if (measurer->pending->len == CHUNK_BYTES)
            keep_pending(measurer);
    }
    lm_converter_count(size, 0);
    return LM_OK;
}

static enum lm_code rewrite(struct lm_measurement *measurement, struct lm_scan_file *file,
                            struct lm_view_part *part, struct lm_error *err)
{
    struct measurer measurer = {measurement, part, NULL};
    enum lm_code code =
        lm_parquet_view_write(measurement->tree->scan, file, measurement->views->options->budget,
                              (struct lm_byte_sink){measure_bytes, &measurer}, err);
    if (code == LM_OK && measurer.pending)
        keep_pending(&measurer);
    else if (measurer.pending)
        g_string_free(measurer.pending, TRUE);
    g_array_append_vals(part->checkpoints, &(struct lm_checkpoint){0}, 1);
    return code;
}

/* A file of this view has one part. */
static enum lm_code measure(struct lm_measurement *measurement, struct lm_error *err)
{
    struct lm_scan *scan = measurement->tree->scan;
    struct lm_view_part *part = measurement->parts->pdata[0];
    LM_SCOPED struct lm_scan_file *file = NULL;
    LM_TRY(lm_scan_open_file(scan, measurement->entries->pdata[0], &file, err));
    part->is_stored = lm_parquet_view_is_stored(scan, file);
    if (!part->is_stored)
        LM_TRY(rewrite(measurement, file, part, err));
    lm_view_part_remember(&measurement->views->options->loader, part);
    return LM_OK;
}

/* Reading */

struct parquet_cursor {
    struct lm_view_cursor cursor;
    const struct lm_view_file *file;
    int scratch; /* has the whole part; -1 before the first fetch */
};

struct spill {
    int fd;
    uint64_t length;
};

static enum lm_code spill_bytes(void *context, const void *bytes, size_t size, struct lm_error *err)
{
    struct spill *spill = context;
    LM_TRY(lm_scratch_write(spill->fd, spill->length, bytes, size, err));
    spill->length += size;
    lm_converter_count(0, size);
    return LM_OK;
}

static enum lm_code fill_scratch(struct parquet_cursor *cursor, const struct lm_view_part *part,
                                 const struct lm_entry *entry, struct lm_error *err)
{
    const struct lm_lake_options *options = cursor->file->views->options;
    struct lm_scan *scan = cursor->file->tree->scan;
    LM_SCOPED struct lm_scan_file *file = NULL;
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_scan_open_file(scan, entry, &file, err));
    LM_TRY(lm_scratch_open(&fd, err));
    struct spill spill = {fd, 0};
    LM_TRY(lm_parquet_view_write(scan, file, options->budget,
                                 (struct lm_byte_sink){spill_bytes, &spill}, err));
    if (spill.length != part->length)
        return lm_view_part_contradicted(&options->loader, part, entry, err);
    cursor->scratch = g_steal_fd(&fd);
    return LM_OK;
}

static enum lm_code fetch(struct lm_view_cursor *base, size_t index, uint64_t offset,
                          struct lm_view_chunk **chunk, struct lm_error *err)
{
    struct parquet_cursor *cursor = (struct parquet_cursor *)base;
    const struct lm_view_layout *layout = cursor->file->layout;
    const struct lm_view_part *part = layout->parts->pdata[index];
    if (cursor->scratch < 0)
        LM_TRY(fill_scratch(cursor, part, layout->entries->pdata[index], err));
    uint64_t start = offset / CHUNK_BYTES * CHUNK_BYTES;
    g_autoptr(GString) bytes =
        g_string_set_size(g_string_new(NULL), MIN(part->length - start, CHUNK_BYTES));
    LM_TRY(lm_scratch_read(cursor->scratch, start, bytes->str, bytes->len, err));
    *chunk = lm_view_chunk_new(part->key, start, g_steal_pointer(&bytes));
    lm_view_chunk_cache_add(cursor->file->views->chunks, *chunk);
    return LM_OK;
}

static void pause_cursor(G_GNUC_UNUSED struct lm_view_cursor *cursor)
{
    /* It reserves memory only during a fetch. */
}

static void free_cursor(struct lm_view_cursor *cursor)
{
    lm_close_variable(&((struct parquet_cursor *)cursor)->scratch);
    g_free(cursor);
}

static struct lm_view_cursor *cursor_new(const struct lm_view_file *file)
{
    struct parquet_cursor cursor = {{fetch, pause_cursor, free_cursor}, file, -1};
    return g_memdup2(&cursor, sizeof cursor);
}

const struct lm_converter lm_parquet_converter = {write_header, measure, cursor_new};
