#include "lakemount/format/parquet/reader.h"

#include "format/parquet/encoding.h"
#include "format/parquet/read/group_reader.h"

enum {
    FIRST_READ = 64 << 10 /* holds most footers */
};

struct parquet_file {
    struct lm_data_file base;
    struct lm_byte_source source;
    uint8_t *footer_bytes;
    struct lm_parquet_footer *footer;
    struct lm_parquet_column *layout;
};

static void destroy(void *object)
{
    struct parquet_file *file = object;
    lm_field_free(file->base.root);
    g_free(file->base.groups);
    lm_parquet_column_free(file->layout);
    lm_parquet_footer_free(file->footer);
    g_free(file->footer_bytes);
    g_free(file);
}

static enum lm_code read_group(struct lm_data_file *base, size_t group,
                               const struct lm_field *wanted, struct lm_batch_reader **reader,
                               struct lm_error *err)
{
    struct parquet_file *file = (struct parquet_file *)base;
    return lm_parquet_read_group(file->source, file->layout, &file->footer->row_groups[group],
                                 wanted, reader, err);
}

/* The magic at the start is not checked, since it would cost a request of its own. */
static enum lm_code read_footer(struct parquet_file *file, uint64_t size, struct lm_error *err)
{
    if (size < LM_PARQUET_MAGIC_BYTES + LM_PARQUET_TAIL_BYTES)
        return lm_fail(err, LM_CORRUPT, "it is too short to be a Parquet file");
    size_t fetched = MIN(size, FIRST_READ);
    g_autofree uint8_t *end = g_malloc(fetched);
    LM_TRY(lm_source_read_exactly(file->source, size - fetched, end, fetched, err));
    fetched -= LM_PARQUET_TAIL_BYTES;
    const uint8_t *magic = end + fetched + sizeof(uint32_t);
    if (memcmp(magic, "PAR1", 4) != 0 && memcmp(magic, "PARE", 4) != 0)
        return lm_fail(err, LM_CORRUPT,
                       "it has no Parquet footer, so it is truncated or is not Parquet");
    size_t length = 0;
    LM_TRY(lm_parquet_locate(magic, end + fetched, size, &length, err));
    uint64_t offset = size - LM_PARQUET_TAIL_BYTES - length;
    size_t known = MIN(length, fetched);
    file->footer_bytes = g_malloc(length);
    file->base.shared.bytes = length;
    memcpy(file->footer_bytes + length - known, end + fetched - known, known);
    if (known < length) {
        lm_source_expect(file->source, offset, length - known);
        LM_TRY(
            lm_source_read_exactly(file->source, offset, file->footer_bytes, length - known, err));
    }
    return lm_parquet_parse(file->footer_bytes, length, offset, &file->footer, err);
}

/* Chunks that share bytes would let a small file stand for any amount of work. */
static enum lm_code list_groups(struct parquet_file *file, uint64_t size, struct lm_error *err)
{
    const struct lm_parquet_footer *footer = file->footer;
    uint64_t stored = 0;
    file->base.groups = g_new(struct lm_row_group, footer->row_group_count);
    file->base.group_count = footer->row_group_count;
    for (size_t i = 0; i < footer->row_group_count; i++) {
        const struct lm_parquet_row_group *group = &footer->row_groups[i];
        file->base.groups[i] = (struct lm_row_group){file->base.rows, group->rows};
        file->base.rows += group->rows;
        file->base.shared.bytes += group->chunk_count * sizeof *group->chunks;
        for (size_t c = 0; c < group->chunk_count; c++) {
            stored += (uint64_t)group->chunks[c].size;
            if (group->rows == 0 && group->chunks[c].values > 0)
                return lm_parquet_damaged(err, "a row group has values but no rows");
        }
    }
    return stored <= size ? LM_OK : lm_parquet_damaged(err, "its column chunks overlap");
}

enum lm_code lm_parquet_open(struct lm_byte_source source, uint64_t size,
                             struct lm_data_file **file, struct lm_error *err)
{
    LM_SCOPED struct parquet_file *made = g_new0(struct parquet_file, 1);
    lm_shared_init(&made->base.shared, destroy);
    made->base.read_group = read_group;
    made->source = source;
    if (read_footer(made, size, err) != LM_OK || list_groups(made, size, err) != LM_OK)
        return err->code = err->code == LM_INVALID ? LM_CORRUPT : err->code;
    made->layout = lm_parquet_layout(made->footer);
    made->base.root = lm_parquet_field(made->layout);
    LM_TRY(lm_field_check_names(made->base.root, err));
    *file = lm_ref(made);
    return LM_OK;
}

const struct lm_parquet_footer *lm_parquet_footer_of(const struct lm_data_file *file)
{
    return file->read_group == read_group ? ((const struct parquet_file *)file)->footer : NULL;
}
