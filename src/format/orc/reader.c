#include "lakemount/format/orc/reader.h"

#include "format/orc/column.h"

enum {
    /* Streams this close together are fetched as one range, while that stays this short. */
    MOST_SKIPPED_BYTES = 64 << 10,
    MOST_JOINED_BYTES = 4 << 20,
};

struct orc_file {
    struct lm_data_file base;
    struct lm_byte_source source;
    struct lm_orc_footer footer;
};

struct stripe_reader {
    struct lm_batch_reader base;
    const struct lm_orc_footer *footer;
    const struct lm_orc_stripe *stripe;
    struct lm_orc_input *input;
    struct lm_orc_column root;
    uint64_t rows_read;
    size_t batch_rows; /* the most that the next batch may have */
};

static void list_streams(const struct lm_orc_column *column,
                         const struct lm_orc_stripe_footer *stripe, GArray *ranges)
{
    for (size_t kind = 0; kind < LM_ORC_STREAM_KINDS; kind++) {
        struct lm_orc_range range = stripe->columns[column->number].streams[kind];
        if (range.length > 0)
            g_array_append_val(ranges, range);
    }
    for (size_t i = 0; i < column->child_count; i++)
        list_streams(&column->children[i], stripe, ranges);
}

static int compare_ranges(const void *a, const void *b)
{
    const struct lm_orc_range *left = a;
    const struct lm_orc_range *right = b;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

static void expect_streams(const struct stripe_reader *reader,
                           const struct lm_orc_stripe_footer *stripe)
{
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(struct lm_orc_range));
    list_streams(&reader->root, stripe, ranges);
    g_array_sort(ranges, compare_ranges);
    struct lm_orc_range joined = {0};
    for (guint i = 0; i < ranges->len; i++) {
        struct lm_orc_range next = g_array_index(ranges, struct lm_orc_range, i);
        uint64_t length = next.offset + next.length - joined.offset;
        if (i > 0 && length <= MOST_JOINED_BYTES &&
            length - joined.length - next.length <= MOST_SKIPPED_BYTES) {
            joined.length = length;
            continue;
        }
        lm_source_expect(reader->input->source, joined.offset, joined.length);
        joined = next;
    }
    lm_source_expect(reader->input->source, joined.offset, joined.length);
}

static enum lm_code start_stripe(struct stripe_reader *reader, struct lm_error *err)
{
    __attribute__((cleanup(lm_orc_stripe_footer_clear))) struct lm_orc_stripe_footer stripe = {0};
    LM_TRY(lm_orc_stripe_footer_read(reader->input, reader->stripe, reader->footer->schema.count,
                                     &stripe, err));
    expect_streams(reader, &stripe);
    return lm_orc_column_start(&reader->root, reader->input, &stripe, reader->footer, err);
}

static enum lm_code next_batch(struct lm_batch_reader *base, struct lm_vector **batch,
                               struct lm_error *err)
{
    struct stripe_reader *reader = (struct stripe_reader *)base;
    *batch = NULL;
    uint64_t left = reader->stripe->rows - reader->rows_read;
    if (left == 0)
        return LM_OK;
    if (reader->rows_read == 0)
        LM_TRY(start_stripe(reader, err));
    LM_SCOPED struct lm_vector *rows = NULL;
    LM_TRY(lm_orc_column_read(&reader->root, MIN(left, reader->batch_rows), &rows, err));
    reader->rows_read += rows->length;
    reader->batch_rows = MIN(2 * rows->length, LM_BATCH_ROWS);
    if (rows->length == left)
        LM_TRY(lm_orc_column_finish(&reader->root, err));
    *batch = g_steal_pointer(&rows);
    return LM_OK;
}

static void free_reader(struct lm_batch_reader *base)
{
    struct stripe_reader *reader = (struct stripe_reader *)base;
    lm_orc_column_clear(&reader->root);
    lm_orc_input_free(reader->input);
    g_free(reader);
}

static size_t count_columns(const struct lm_orc_column *column)
{
    size_t count = 1;
    for (size_t i = 0; i < column->child_count; i++)
        count += count_columns(&column->children[i]);
    return count;
}

/* Only the stripe's own footer has the sizes of its streams and dictionaries, so this assumes two
 * streams a column, each holding a chunk, and a usual ratio of compression. */
static size_t estimate_memory(const struct stripe_reader *reader)
{
    enum {
        USUAL_RATIO = 8
    };
    size_t streams = 2 * count_columns(&reader->root);
    uint64_t chunks = (streams + 2) * reader->footer->chunk_size;
    uint64_t decoded = streams * MIN(reader->stripe->rows, LM_BATCH_ROWS) * sizeof(int64_t);
    return MIN(chunks, USUAL_RATIO * reader->stripe->streams.length) + MIN(decoded, LM_BATCH_BYTES);
}

static enum lm_code read_stripe(struct lm_data_file *base, size_t group,
                                const struct lm_field *wanted, struct lm_batch_reader **made,
                                struct lm_error *err)
{
    const struct orc_file *file = (struct orc_file *)base;
    struct stripe_reader *reader = g_new(struct stripe_reader, 1);
    *reader = (struct stripe_reader){
        .base = {.next = next_batch, .free = free_reader},
        .footer = &file->footer,
        .stripe = &g_array_index(file->footer.stripes, struct lm_orc_stripe, group),
        .input = lm_orc_input_new(file->source, file->footer.codec),
        .batch_rows = LM_BATCH_ROWS};
    if (lm_orc_column_init(&reader->root, &file->footer.schema, wanted, err) != LM_OK) {
        free_reader(&reader->base);
        return err->code;
    }
    reader->base.memory = estimate_memory(reader);
    *made = &reader->base;
    return LM_OK;
}

static void destroy_file(void *object)
{
    struct orc_file *file = object;
    lm_orc_footer_clear(&file->footer);
    g_free(file->base.groups);
    g_free(file);
}

enum lm_code lm_orc_open(struct lm_byte_source source, uint64_t size, struct lm_data_file **file,
                         struct lm_error *err)
{
    LM_SCOPED struct orc_file *made = g_new0(struct orc_file, 1);
    struct lm_data_file *base = &made->base;
    lm_shared_init(&base->shared, destroy_file);
    made->source = source;
    LM_TRY(lm_orc_footer_read(source, size, &made->footer, err));
    base->root = made->footer.schema.root;
    base->read_group = read_stripe;
    base->group_count = made->footer.stripes->len;
    base->groups = g_new(struct lm_row_group, base->group_count);
    for (size_t i = 0; i < base->group_count; i++) {
        int64_t rows = (int64_t)g_array_index(made->footer.stripes, struct lm_orc_stripe, i).rows;
        base->groups[i] = (struct lm_row_group){.first_row = base->rows, .rows = rows};
        base->rows += rows;
    }
    *file = lm_ref(base);
    return LM_OK;
}
