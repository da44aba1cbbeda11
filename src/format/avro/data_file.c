/* An Avro file has no index, so its row groups are equal shares of its rows, and may start within
 * a block. A reader finds its group by stepping over blocks from the nearest start that is known,
 * and notes the starts that it passes for the other readers. */
#include "lakemount/format/avro/data_file.h"

#include <inttypes.h>

#include "format/avro/container.h"
#include "format/avro/fields.h"
#include "format/avro/row_decoder.h"
#include "lakemount/base/thread.h"

enum {
    GROUP_BYTES = 4 << 20, /* stored */
    USUAL_BLOCK_BYTES = 64 << 10,
    LONGEST_FRAME = 20,
    MOST_GROUPS = 1 << 20,
    /* The most that a file may hold for each stored byte. Nulls under zstd reach a tenth of it. */
    MOST_ROWS_PER_BYTE = 100000,
};

/* The start of a block, or the end of the file. */
struct place {
    uint64_t offset;
    uint64_t row;
};

struct avro_file {
    struct lm_data_file base;
    struct lm_byte_source source;
    uint64_t size;
    struct lm_avro_container container;
    pthread_mutex_t lock;
    struct place *starts; /* under lock: the block with each group's first row */
    size_t known_starts;  /* under lock */
};

/* Steps through the blocks of a file. */
struct walk {
    struct avro_file *file;
    struct place next;
    uint64_t expected_end; /* of what has been announced to the source */
};

struct group_reader {
    struct lm_batch_reader base;
    struct walk walk;
    size_t group;
    const struct lm_field *wanted;
    struct lm_avro_row_decoder *decoder;
    struct lm_decompressor *decompressor;
    GByteArray *stored;
    struct lm_avro_cursor block;
    uint64_t left_in_block;
    uint64_t left_in_group;
    size_t batch_rows; /* to make room for */
};

/* Reads up to size bytes. */
static enum lm_code read_at(const struct avro_file *file, uint64_t offset, uint8_t *into,
                            size_t size, struct lm_avro_cursor *cursor, struct lm_error *err)
{
    size = MIN(size, file->size - offset);
    *cursor = (struct lm_avro_cursor){into, into + size, NULL};
    return lm_source_read_exactly(file->source, offset, into, size, err);
}

static void expect_until(struct walk *walk, uint64_t end)
{
    if (end <= walk->expected_end)
        return;
    uint64_t start = MAX(walk->next.offset, walk->expected_end);
    walk->expected_end = MIN(MAX(end, start + GROUP_BYTES), walk->file->size);
    lm_source_expect(walk->file->source, start, walk->expected_end - start);
}

/* Moves past the next block, whose marker is checked. Gives where its bytes are. */
static enum lm_code pass_block(struct walk *walk, struct lm_avro_frame *frame, uint64_t *offset,
                               struct lm_error *err)
{
    const struct avro_file *file = walk->file;
    uint8_t bytes[MAX((int)LONGEST_FRAME, (int)LM_AVRO_MARKER_BYTES)];
    struct lm_avro_cursor cursor;
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted while reading it");
    expect_until(walk, walk->next.offset + 1);
    LM_TRY(read_at(file, walk->next.offset, bytes, LONGEST_FRAME, &cursor, err));
    LM_TRY(lm_avro_read_frame(&file->container, &cursor, frame, err));
    *offset = walk->next.offset + (uint64_t)(cursor.at - bytes);
    if (frame->length > file->size - *offset)
        return lm_avro_damaged(err, "a block runs past the end of the file");
    if (frame->length > LM_AVRO_MAX_BLOCK)
        return lm_fail(err, LM_CORRUPT, "an Avro block is past the limit of %d MiB",
                       LM_AVRO_MAX_BLOCK >> 20);
    if (frame->records / MOST_ROWS_PER_BYTE > frame->length)
        return lm_fail(err, LM_CORRUPT, "an Avro block is past the limit of %d rows a byte",
                       MOST_ROWS_PER_BYTE);
    uint64_t end = *offset + frame->length;
    expect_until(walk, MIN(end + LM_AVRO_MARKER_BYTES, file->size));
    LM_TRY(read_at(file, end, bytes, LM_AVRO_MARKER_BYTES, &cursor, err));
    LM_TRY(lm_avro_read_marker(&file->container, &cursor, err));
    walk->next = (struct place){end + LM_AVRO_MARKER_BYTES, walk->next.row + frame->records};
    return LM_OK;
}

static enum lm_code pass_the_rest(struct walk *walk, struct lm_error *err)
{
    struct lm_avro_frame frame;
    for (uint64_t offset; walk->next.offset < walk->file->size;)
        LM_TRY(pass_block(walk, &frame, &offset, err));
    return LM_OK;
}

static enum lm_code wrong_row_count(const struct walk *walk, struct lm_error *err)
{
    return lm_fail(err, LM_CORRUPT,
                   "the Avro file holds %" PRIu64 " rows, but is recorded as holding %" PRId64,
                   walk->next.row, walk->file->base.rows);
}

static void note_starts(struct avro_file *file, struct place block, uint64_t end_row)
{
    LM_LOCKED(&file->lock);
    while (file->known_starts < file->base.group_count &&
           (uint64_t)file->base.groups[file->known_starts].first_row < end_row)
        file->starts[file->known_starts++] = block;
}

static struct place nearest_start(struct avro_file *file, size_t group)
{
    LM_LOCKED(&file->lock);
    return file->starts[MIN(group, file->known_starts - 1)];
}

/* Decompresses the block that holds row, and stops before that row. */
static enum lm_code enter_block(struct group_reader *reader, uint64_t row, struct lm_error *err)
{
    struct walk *walk = &reader->walk;
    struct avro_file *file = walk->file;
    struct lm_avro_frame frame = {0};
    uint64_t offset = 0;
    do {
        struct place block = walk->next;
        if (block.offset == file->size)
            return wrong_row_count(walk, err);
        LM_TRY(pass_block(walk, &frame, &offset, err));
        note_starts(file, block, walk->next.row);
    } while (walk->next.row <= row);
    g_byte_array_set_size(reader->stored, (guint)frame.length + 1);
    LM_TRY(lm_source_read_exactly(file->source, offset, reader->stored->data, frame.length, err));
    LM_TRY(lm_avro_expand(&file->container, reader->decompressor,
                          (struct lm_bytes){reader->stored->data, frame.length}, &reader->block,
                          err));
    reader->left_in_block = walk->next.row - row;
    for (uint64_t i = reader->left_in_block; i < frame.records && !reader->block.fault; i++)
        lm_avro_skip(&reader->block, file->container.schema->root);
    return reader->block.fault ? lm_avro_damaged(err, reader->block.fault) : LM_OK;
}

static enum lm_code read_row(struct group_reader *reader, struct lm_vector *batch, size_t *memory,
                             struct lm_error *err)
{
    if (reader->left_in_block == 0) {
        const struct lm_row_group *group = &reader->walk.file->base.groups[reader->group];
        uint64_t row = (uint64_t)(group->first_row + group->rows) - reader->left_in_group;
        if (!reader->block.at)
            reader->walk.next = nearest_start(reader->walk.file, reader->group);
        LM_TRY(enter_block(reader, row, err));
    }
    LM_TRY(lm_avro_decode_row(reader->decoder, &reader->block, batch, memory, err));
    reader->left_in_group--;
    if (--reader->left_in_block == 0 && reader->block.at != reader->block.end)
        return lm_avro_damaged(err, "a block holds more than its records");
    return LM_OK;
}

static enum lm_code check_end(struct walk *walk, struct lm_error *err)
{
    LM_TRY(pass_the_rest(walk, err));
    return walk->next.row == (uint64_t)walk->file->base.rows ? LM_OK : wrong_row_count(walk, err);
}

static enum lm_code next_batch(struct lm_batch_reader *base, struct lm_vector **batch,
                               struct lm_error *err)
{
    struct group_reader *reader = (struct group_reader *)base;
    *batch = NULL;
    if (reader->left_in_group == 0)
        return LM_OK;
    LM_SCOPED struct lm_vector *rows =
        lm_vector_for_field(reader->wanted, MIN(reader->batch_rows, reader->left_in_group));
    for (size_t memory = 0;
         reader->left_in_group > 0 && rows->length < LM_BATCH_ROWS && memory < LM_BATCH_BYTES;)
        LM_TRY(read_row(reader, rows, &memory, err));
    reader->batch_rows = rows->length;
    if (reader->left_in_group == 0 && reader->group + 1 == reader->walk.file->base.group_count)
        LM_TRY(check_end(&reader->walk, err));
    *batch = g_steal_pointer(&rows);
    return LM_OK;
}

static void free_reader(struct lm_batch_reader *base)
{
    struct group_reader *reader = (struct group_reader *)base;
    lm_avro_row_decoder_free(reader->decoder);
    lm_decompressor_free(reader->decompressor);
    g_byte_array_free(reader->stored, TRUE);
    g_free(reader);
}

static enum lm_code read_group(struct lm_data_file *base, size_t group,
                               const struct lm_field *wanted, struct lm_batch_reader **made,
                               struct lm_error *err)
{
    struct avro_file *file = (struct avro_file *)base;
    struct lm_avro_row_decoder *decoder = NULL;
    LM_TRY(
        lm_avro_row_decoder_new(file->container.schema->root, base->root, wanted, &decoder, err));
    struct group_reader *reader = g_new(struct group_reader, 1);
    *reader = (struct group_reader){
        .base = {.next = next_batch, .free = free_reader, .memory = 8 * USUAL_BLOCK_BYTES},
        .walk.file = file,
        .group = group,
        .wanted = wanted,
        .decoder = decoder,
        .decompressor = lm_decompressor_new(),
        .stored = g_byte_array_new(),
        .left_in_group = (uint64_t)base->groups[group].rows};
    *made = &reader->base;
    return LM_OK;
}

/* Also gives where the first block starts. */
static enum lm_code read_header(struct avro_file *file, uint64_t *end, struct lm_error *err)
{
    for (size_t length = USUAL_BLOCK_BYTES;; length *= 4) {
        length = MIN(length, LM_AVRO_MAX_HEADER + USUAL_BLOCK_BYTES);
        g_autofree uint8_t *bytes = g_malloc(length);
        struct lm_avro_cursor cursor;
        lm_source_expect(file->source, 0, MIN(length, file->size));
        LM_TRY(read_at(file, 0, bytes, length, &cursor, err));
        lm_avro_container_clear(&file->container);
        enum lm_code code = lm_avro_container_parse(&cursor, &file->container, err);
        *end = (uint64_t)(cursor.at - bytes);
        if (!cursor.fault || length >= file->size || length > LM_AVRO_MAX_HEADER)
            return code;
    }
}

static void share_rows(struct avro_file *file, uint64_t first_block)
{
    struct lm_data_file *base = &file->base;
    uint64_t count = MIN(MIN(1 + file->size / GROUP_BYTES, MOST_GROUPS), (uint64_t)base->rows);
    base->group_count = count;
    base->groups = g_new(struct lm_row_group, count);
    int64_t first_row = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t rows = (base->rows - first_row) / (int64_t)(count - i);
        base->groups[i] = (struct lm_row_group){first_row, rows};
        first_row += rows;
    }
    file->starts = g_new(struct place, count + 1);
    file->starts[file->known_starts++] = (struct place){.offset = first_block};
}

static void destroy_file(void *object)
{
    struct avro_file *file = object;
    lm_field_free(file->base.root);
    lm_avro_container_clear(&file->container);
    pthread_mutex_destroy(&file->lock);
    g_free(file->base.groups);
    g_free(file->starts);
    g_free(file);
}

enum lm_code lm_avro_data_open_counted(struct lm_byte_source source, uint64_t size, int64_t rows,
                                       struct lm_data_file **file, struct lm_error *err)
{
    LM_SCOPED struct avro_file *made = g_new(struct avro_file, 1);
    *made = (struct avro_file){.base = {.rows = rows, .read_group = read_group},
                               .source = source,
                               .size = size,
                               .lock = PTHREAD_MUTEX_INITIALIZER};
    lm_shared_init(&made->base.shared, destroy_file);
    uint64_t first_block = 0;
    LM_TRY(read_header(made, &first_block, err));
    /* A file said to be empty has no group whose reader would find out otherwise. */
    if (rows <= 0) {
        struct walk walk = {.file = made, .next.offset = first_block};
        LM_TRY(pass_the_rest(&walk, err));
        made->base.rows = (int64_t)walk.next.row;
    }
    made->base.root = lm_avro_columns(made->container.schema->root);
    LM_TRY(lm_field_check_names(made->base.root, err));
    share_rows(made, first_block);
    *file = lm_ref(made);
    return LM_OK;
}

enum lm_code lm_avro_data_open(struct lm_byte_source source, uint64_t size,
                               struct lm_data_file **file, struct lm_error *err)
{
    return lm_avro_data_open_counted(source, size, 0, file, err);
}
