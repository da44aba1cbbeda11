/* The text views. A data file's batches are the same in every stream, so text that was not kept can
 * be made again from the start of its row group. */
#include "view/converter.h"

enum {
    MOST_FILES_IN_A_STREAM = 1024, /* so that a seek does not cost time for each later file */
    LONGEST_SKIP = 8 << 20,        /* converting this much costs less than a new stream */
};

static struct lm_text_options text_options(const struct lm_view_tree *tree, bool length_only)
{
    return (struct lm_text_options){(enum lm_text_format)tree->format,
                                    tree->scan ? lm_scan_columns(tree->scan) : tree->schema->root,
                                    length_only};
}

static enum lm_code write_header(const struct lm_view_tree *tree, G_GNUC_UNUSED size_t part_count,
                                 GString *out, G_GNUC_UNUSED struct lm_error *err)
{
    struct lm_text_options options = text_options(tree, false);
    lm_text_append_header(&options, out);
    return LM_OK;
}

/* Measuring */

/* Writes the text while there is room to keep it, and from then on only counts it. */
struct measurer {
    struct lm_batch_mapper mappers[2]; /* indexed by length_only */
    atomic_bool length_only;
};

struct measurer_state {
    const struct measurer *measurer;
    void *states[2];
};

static enum lm_code measure_batch(void *context, void **state, const struct lm_vector *batch,
                                  struct lm_row_piece *piece, struct lm_error *err)
{
    const struct measurer *measurer = context;
    if (!*state)
        *state = g_memdup2(&(struct measurer_state){.measurer = measurer},
                           sizeof(struct measurer_state));
    bool length_only = measurer->length_only;
    const struct lm_batch_mapper *mapper = &measurer->mappers[length_only];
    return mapper->map(mapper->context, &((struct measurer_state *)*state)->states[length_only],
                       batch, piece, err);
}

static void free_measurer_state(void *object)
{
    g_autofree struct measurer_state *state = object;
    for (size_t i = 0; state && i < G_N_ELEMENTS(state->states); i++) {
        if (state->states[i] && state->measurer->mappers[i].free_state)
            state->measurer->mappers[i].free_state(state->states[i]);
    }
}

static void add_piece(struct lm_view_part *part, const struct lm_row_piece *piece)
{
    GArray *checkpoints = part->checkpoints;
    if (checkpoints->len == 0 ||
        g_array_index(checkpoints, struct lm_checkpoint, checkpoints->len - 1).group !=
            piece->group)
        g_array_append_vals(checkpoints, &(struct lm_checkpoint){piece->group, part->length}, 1);
    part->length += piece->length;
    lm_converter_count(piece->length, 0);
}

static enum lm_code take_pieces(struct lm_measurement *measurement, struct measurer *measurer,
                                struct lm_row_stream *stream, struct lm_error *err)
{
    struct lm_views *views = measurement->views;
    for (size_t finished = 0;;) {
        LM_SCOPED_PIECE struct lm_row_piece piece = {0};
        LM_TRY(lm_row_stream_next(stream, &piece, err));
        for (size_t end = piece.rows ? piece.file : measurement->parts->len; finished < end;)
            lm_view_part_remember(&views->options->loader, measurement->parts->pdata[finished++]);
        if (piece.rows == 0)
            return LM_OK;
        struct lm_view_part *part = measurement->parts->pdata[piece.file];
        if (!measurement->is_full) {
            LM_SCOPED struct lm_view_chunk *chunk =
                lm_view_chunk_new(part->key, part->length, g_steal_pointer(&piece.bytes));
            lm_measurement_keep(measurement, chunk);
            measurer->length_only = measurement->is_full;
        }
        add_piece(part, &piece);
    }
}

static enum lm_code measure(struct lm_measurement *measurement, struct lm_error *err)
{
    struct lm_text_options writing = text_options(measurement->tree, false);
    struct lm_text_options counting = text_options(measurement->tree, true);
    struct measurer measurer = {{lm_text_mapper(&writing), lm_text_mapper(&counting)}, false};
    g_autoptr(lm_row_stream) stream = NULL;
    LM_TRY(lm_row_stream_new(
        &(struct lm_row_stream_options){
            .scan = measurement->tree->scan,
            .entries = (const struct lm_entry *const *)measurement->entries->pdata,
            .count = measurement->entries->len,
            .mapper = {measure_batch, free_measurer_state, &measurer}},
        &stream, err));
    return take_pieces(measurement, &measurer, stream, err);
}

/* Reading */

struct text_cursor {
    struct lm_view_cursor cursor;
    const struct lm_view_file *file;
    const struct lm_view_layout *layout;
    struct lm_text_options options;
    struct lm_row_stream *stream; /* NULL while paused */
    size_t first_part;            /* the parts that the stream covers */
    size_t end_part;
    size_t part;       /* where its next piece belongs */
    uint64_t position; /* the same, from the start of the file */
};

static void pause_cursor(struct lm_view_cursor *cursor)
{
    lm_row_stream_free(g_steal_pointer(&((struct text_cursor *)cursor)->stream));
}

static enum lm_code seek(struct text_cursor *cursor, size_t index, uint64_t offset,
                         struct lm_error *err)
{
    const struct lm_view_layout *layout = cursor->layout;
    const struct lm_view_part *part = layout->parts->pdata[index];
    const struct lm_checkpoint *checkpoint = &g_array_index(part->checkpoints, struct lm_checkpoint,
                                                            lm_view_part_checkpoint(part, offset));
    uint64_t restart = layout->offsets[index] + checkpoint->offset;
    if (cursor->stream && index < cursor->end_part &&
        cursor->position <= layout->offsets[index] + offset &&
        restart <= cursor->position + LONGEST_SKIP)
        return LM_OK;
    pause_cursor(&cursor->cursor);
    cursor->first_part = cursor->part = index;
    cursor->end_part = MIN(layout->parts->len, index + MOST_FILES_IN_A_STREAM);
    cursor->position = restart;
    return lm_row_stream_new(
        &(struct lm_row_stream_options){
            .scan = cursor->file->tree->scan,
            .entries = (const struct lm_entry *const *)layout->entries->pdata + index,
            .count = cursor->end_part - index,
            .first_group = checkpoint->group,
            .mapper = lm_text_mapper(&cursor->options)},
        &cursor->stream, err);
}

/* Whether the piece lies within the row group that the measurement found at offset. */
static bool is_as_measured(const struct lm_view_part *part, uint64_t offset,
                           const struct lm_row_piece *piece)
{
    size_t index = lm_view_part_checkpoint(part, offset);
    const struct lm_checkpoint *checkpoint =
        &g_array_index(part->checkpoints, struct lm_checkpoint, index);
    uint64_t end = index + 1 < part->checkpoints->len ? checkpoint[1].offset : part->length;
    return piece->rows > 0 && piece->group == checkpoint->group && piece->length <= end - offset;
}

static enum lm_code next_chunk(struct text_cursor *cursor, struct lm_view_chunk **chunk,
                               struct lm_error *err)
{
    const struct lm_view_layout *layout = cursor->layout;
    struct lm_views *views = cursor->file->views;
    LM_SCOPED_PIECE struct lm_row_piece piece = {0};
    LM_TRY(lm_row_stream_next(cursor->stream, &piece, err));
    while (layout->offsets[cursor->part + 1] <= cursor->position)
        cursor->part++;
    const struct lm_view_part *part = layout->parts->pdata[cursor->part];
    uint64_t offset = cursor->position - layout->offsets[cursor->part];
    if (cursor->first_part + piece.file != cursor->part || !is_as_measured(part, offset, &piece)) {
        size_t culprit =
            piece.rows ? MIN(cursor->first_part + piece.file, cursor->part) : cursor->part;
        return lm_view_part_contradicted(&views->options->loader, layout->parts->pdata[culprit],
                                         layout->entries->pdata[culprit], err);
    }
    cursor->position += piece.length;
    lm_converter_count(0, piece.length);
    *chunk = lm_view_chunk_new(part->key, offset, g_steal_pointer(&piece.bytes));
    lm_view_chunk_cache_add(views->chunks, *chunk);
    return LM_OK;
}

static enum lm_code fetch(struct lm_view_cursor *base, size_t part, uint64_t offset,
                          struct lm_view_chunk **chunk, struct lm_error *err)
{
    struct text_cursor *cursor = (struct text_cursor *)base;
    LM_TRY(seek(cursor, part, offset, err));
    for (;;) {
        LM_SCOPED struct lm_view_chunk *next = NULL;
        if (next_chunk(cursor, &next, err) != LM_OK) {
            pause_cursor(base);
            return err->code;
        }
        if (cursor->position > cursor->layout->offsets[part] + offset) {
            *chunk = g_steal_pointer(&next);
            return LM_OK;
        }
    }
}

static void free_cursor(struct lm_view_cursor *cursor)
{
    pause_cursor(cursor);
    g_free(cursor);
}

static struct lm_view_cursor *cursor_new(const struct lm_view_file *file)
{
    struct text_cursor cursor = {{fetch, pause_cursor, free_cursor},
                                 .file = file,
                                 .layout = file->layout,
                                 .options = text_options(file->tree, false)};
    return g_memdup2(&cursor, sizeof cursor);
}

const struct lm_converter lm_text_converter = {write_header, measure, cursor_new};
