/* A batch as text, in two passes: each column's cells in a tight loop, then the lines from those
 * cells. A dictionary's cells are made once, and serve every batch that shares it. */
#include "lakemount/value/print.h"
#include "rows/text_value.h"

enum {
    COPY_BYTES = LM_VECTOR_PADDING,
    /* A dictionary is formatted whole once it has served one row for this many of its entries. */
    ENTRIES_PER_ROW = 4
};

/* The text of each row of a vector, and after those the text of null. */
struct cells {
    GString *text;
    uint32_t *offsets;
    size_t capacity;
    size_t count; /* of rows, and so the index of null */
};

struct column {
    GString *lead;
    struct cells cells;
    struct lm_vector *dictionary; /* the last one seen; a reference, so that it stays unique */
    size_t dictionary_uses;
    bool cells_are_dictionary;
    const uint32_t *indexes; /* into cells, for this batch; NULL if they are its own rows */
    const bool *nulls;
};

struct formatter {
    struct lm_text_options options;
    size_t count;
    struct column columns[];
};

/* Most cells are short, and a copy of a fixed size needs no call. Both sides are padded. */
static inline char *copy_cell(char *out, const char *cell, size_t length)
{
    if (G_LIKELY(length <= COPY_BYTES))
        memcpy(out, cell, COPY_BYTES);
    else
        memcpy(out, cell, length);
    return out + length;
}

static void format_scalars(const struct lm_vector *vector, struct cells *cells)
{
    GString *text = cells->text;
    for (size_t row = 0; row < vector->length; row++) {
        char *end = lm_print_row(lm_string_reserve(text, LM_PRINT_ROOM), vector, row);
        cells->offsets[row + 1] = text->len = (size_t)(end - text->str);
    }
}

/* One search through all the bytes finds the few strings that need more than a copy. */
static void format_strings(const struct lm_text_options *options, size_t index,
                           const struct lm_vector *vector, struct cells *cells)
{
    const char *last = vector->bytes + vector->offsets[vector->length];
    const char *special = lm_text_find_special(options->format, vector->bytes, last);
    bool quoted = options->format == LM_TEXT_JSONL;
    GString *text = cells->text;
    for (size_t row = 0; row < vector->length; row++) {
        const char *start = vector->bytes + vector->offsets[row];
        size_t length = vector->offsets[row + 1] - vector->offsets[row];
        if (length == 0 || start + length > special || *start == '\\') {
            lm_text_append_cell(options, index, vector, row, text);
            if (start + length > special)
                special = lm_text_find_special(options->format, start + length, last);
        } else {
            char *out = lm_string_reserve(text, length + COPY_BYTES + 2);
            *out = '"';
            out = copy_cell(out + quoted, start, length);
            *out = '"';
            text->len = (size_t)(out + quoted - text->str);
        }
        cells->offsets[row + 1] = (uint32_t)text->len;
    }
}

/* Whether the format writes such values with nothing round them. */
static bool prints_bare(enum lm_text_format format, enum lm_type_kind kind)
{
    return kind <= LM_TYPE_LONG ||
           (kind < LM_TYPE_STRING && (format == LM_TEXT_CSV || format == LM_TEXT_TSV));
}

/* vector has no dictionary. False if the text is over the limit. */
static bool format_cells(const struct lm_text_options *options, size_t index,
                         const struct lm_vector *vector, struct cells *cells)
{
    if (vector->length + 2 > cells->capacity) {
        cells->capacity = vector->length + 2;
        cells->offsets = g_renew(uint32_t, cells->offsets, cells->capacity);
    }
    GString *text = g_string_truncate(cells->text, 0);
    cells->count = vector->length;
    cells->offsets[0] = 0;
    if (prints_bare(options->format, vector->type.kind)) {
        format_scalars(vector, cells);
    } else if (vector->type.kind == LM_TYPE_STRING && options->format != LM_TEXT_EXCEL) {
        format_strings(options, index, vector, cells);
    } else {
        for (size_t row = 0; row < vector->length && text->len <= LM_TEXT_MAX_BYTES; row++) {
            lm_text_append_cell(options, index, vector, row, text);
            cells->offsets[row + 1] = (uint32_t)text->len;
        }
    }
    g_string_append(text, lm_text_null(options->format));
    cells->offsets[cells->count + 1] = (uint32_t)text->len;
    lm_string_reserve(text, COPY_BYTES);
    return text->len <= LM_TEXT_MAX_BYTES;
}

static bool format_with_dictionary(struct formatter *self, size_t index,
                                   const struct lm_vector *vector)
{
    struct column *column = &self->columns[index];
    const struct lm_vector *dictionary = vector->dictionary;
    column->dictionary_uses += vector->length;
    if (column->dictionary_uses * ENTRIES_PER_ROW >= dictionary->length) {
        column->indexes = vector->indexes;
        if (!column->cells_are_dictionary)
            column->cells_are_dictionary =
                format_cells(&self->options, index, dictionary, &column->cells);
        return column->cells_are_dictionary;
    }
    LM_SCOPED struct lm_vector *used = lm_vector_take(dictionary, vector->indexes, vector->length);
    return format_cells(&self->options, index, used, &column->cells);
}

static inline size_t cell_of(const struct column *column, size_t row)
{
    size_t cell = column->indexes ? column->indexes[row] : row;
    return column->nulls && column->nulls[row] ? column->cells.count : cell;
}

static uint64_t measure_scalars(enum lm_text_format format, const struct lm_vector *vector)
{
    size_t null_length = strlen(lm_text_null(format));
    uint64_t length = 0;
    for (size_t row = 0; row < vector->length; row++)
        length += lm_vector_is_null(vector, row) ? null_length : lm_print_row_length(vector, row);
    return length;
}

/* Makes the column's cells, unless only their length is wanted, and gives that length. */
static uint64_t prepare_column(struct formatter *self, size_t index, const struct lm_vector *vector)
{
    struct column *column = &self->columns[index];
    if (column->dictionary != vector->dictionary) {
        lm_unref(column->dictionary);
        column->dictionary = lm_ref(vector->dictionary);
        column->dictionary_uses = 0;
        column->cells_are_dictionary = false;
    }
    column->nulls = vector->nulls;
    column->indexes = NULL;
    if (self->options.length_only && !vector->dictionary &&
        prints_bare(self->options.format, vector->type.kind))
        return measure_scalars(self->options.format, vector);
    if (!(vector->dictionary ? format_with_dictionary(self, index, vector)
                             : format_cells(&self->options, index, vector, &column->cells)))
        return LM_TEXT_MAX_BYTES + 1;
    const uint32_t *offsets = column->cells.offsets;
    if (!column->indexes && !column->nulls)
        return offsets[vector->length];
    uint64_t length = 0;
    for (size_t row = 0; row < vector->length; row++) {
        size_t cell = cell_of(column, row);
        length += offsets[cell + 1] - offsets[cell];
    }
    return length;
}

static GString *join_lines(const struct formatter *self, size_t rows, size_t length)
{
    char ending[sizeof(uint32_t)] = "";
    size_t ending_length = g_strlcpy(ending, lm_text_line_end(&self->options), sizeof ending);
    bool has_names = self->options.format == LM_TEXT_JSONL;
    char separator = self->options.format == LM_TEXT_TSV ? '\t' : ',';
    const struct column *last = self->columns + self->count;
    GString *text = g_string_sized_new(length + COPY_BYTES);
    char *out = text->str;
    for (size_t row = 0; row < rows; row++) {
        for (const struct column *column = self->columns; column < last; column++) {
            const uint32_t *bounds = column->cells.offsets + cell_of(column, row);
            if (has_names)
                out = copy_cell(out, column->lead->str, column->lead->len);
            else if (column > self->columns)
                *out++ = separator;
            out = copy_cell(out, column->cells.text->str + bounds[0], bounds[1] - bounds[0]);
        }
        out = (char *)memcpy(out, ending, sizeof ending) + ending_length;
    }
    lm_string_end_at(text, out);
    return text;
}

static struct formatter *formatter_new(const struct lm_text_options *options)
{
    size_t count = options->columns->children->len;
    struct formatter *self = g_malloc0(sizeof *self + count * sizeof *self->columns);
    self->options = *options;
    self->count = count;
    for (size_t i = 0; i < count; i++) {
        struct column *column = &self->columns[i];
        column->cells.text = g_string_new(NULL);
        column->lead = g_string_new(NULL);
        lm_text_append_lead(options, i, column->lead);
        lm_string_reserve(column->lead, COPY_BYTES);
    }
    return self;
}

static void formatter_free(void *state)
{
    struct formatter *self = state;
    for (size_t i = 0; self && i < self->count; i++) {
        g_string_free(self->columns[i].lead, true);
        g_string_free(self->columns[i].cells.text, true);
        g_free(self->columns[i].cells.offsets);
        lm_unref(self->columns[i].dictionary);
    }
    g_free(self);
}

static size_t formatter_memory(const struct formatter *self)
{
    size_t bytes = 0;
    for (size_t i = 0; i < self->count; i++) {
        const struct cells *cells = &self->columns[i].cells;
        bytes += cells->text->allocated_len + cells->capacity * sizeof *cells->offsets;
    }
    return bytes;
}

static enum lm_code format_batch(void *context, void **state, const struct lm_vector *batch,
                                 struct lm_row_piece *piece, struct lm_error *err)
{
    const struct lm_text_options *options = context;
    struct formatter *self = *state ?: (*state = formatter_new(options));
    uint64_t length = batch->length * strlen(lm_text_line_end(options));
    for (size_t i = 0; i < self->count; i++) {
        length += batch->length * self->columns[i].lead->len;
        length += prepare_column(self, i, batch->children[i]);
        if (length > LM_TEXT_MAX_BYTES)
            return lm_fail(err, LM_CORRUPT,
                           "column \"%s\": the text of %zu rows is over the limit of 1 GiB",
                           lm_field_at(options->columns, i)->name, batch->length);
    }
    piece->length = length;
    piece->state_memory = formatter_memory(self);
    piece->bytes = options->length_only ? NULL : join_lines(self, batch->length, length);
    return LM_OK;
}

struct lm_batch_mapper lm_text_mapper(const struct lm_text_options *options)
{
    return (struct lm_batch_mapper){format_batch, formatter_free, (void *)options};
}
