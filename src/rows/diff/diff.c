/* Each row becomes sortable bytes: its key, then all its columns, then the length of the key. The
 * rows of the first version are counted down in a tally, and those of the second up. What is left
 * is the difference, in which the rows of one key are neighbours. */
#include "lakemount/rows/diff/diff.h"

#include <xxhash.h>

#include "lakemount/rows/stream.h"
#include "rows/diff/encoding.h"
#include "rows/diff/tally.h"

enum {
    FROM,
    TO,
    SIDES,
    /* Two rows are a pair if the third has another key. */
    LOOKAHEAD = 3
};

/* What comes before each row's bytes in a piece. */
struct row_header {
    uint32_t length;
    uint32_t hash;
};

struct queued_row {
    GString *bytes;
    int64_t count; /* 0 after the last row */
    bool has_key_of_previous;
};

struct lm_row_diff {
    const GArray *key;
    uint64_t seed; /* random, so that no table can be made to collide */
    struct lm_tally *tally;
    struct queued_row queue[LOOKAHEAD];
    struct lm_vector *rows[SIDES];
    bool *changed;
};

/* The data files of one side that the other lacks. */
struct input {
    GPtrArray *entries;
    struct lm_row_stream *stream; /* NULL once it has ended */
    int64_t rows_read;
};

const struct lm_vector *lm_key_column_vector(const struct lm_key_column *column,
                                             const struct lm_vector *batch)
{
    for (guint i = 0; i < column->path->len; i++)
        batch = batch->children[g_array_index(column->path, guint, i)];
    return batch;
}

static void append_row(const GArray *key, const struct lm_vector *batch, size_t row, GString *out)
{
    size_t start = out->len;
    for (guint i = 0; i < key->len; i++)
        lm_sortable_append(
            lm_key_column_vector(&g_array_index(key, struct lm_key_column, i), batch), row, out);
    uint32_t key_length = (uint32_t)(out->len - start);
    for (size_t i = 0; i < batch->child_count; i++)
        lm_sortable_append(batch->children[i], row, out);
    g_string_append_len(out, (const char *)&key_length, sizeof key_length);
}

static enum lm_code encode_batch(void *context, G_GNUC_UNUSED void **state,
                                 const struct lm_vector *batch, struct lm_row_piece *piece,
                                 G_GNUC_UNUSED struct lm_error *err)
{
    const struct lm_row_diff *diff = context;
    GString *out = piece->bytes = g_string_sized_new(lm_vector_memory(batch));
    for (size_t row = 0; row < batch->length; row++) {
        size_t start = out->len + sizeof(struct row_header);
        append_row(diff->key, batch, row, g_string_set_size(out, start));
        struct row_header header = {
            (uint32_t)(out->len - start),
            (uint32_t)XXH3_64bits_withSeed(out->str + start, out->len - start, diff->seed)};
        memcpy(out->str + start - sizeof header, &header, sizeof header);
    }
    piece->length = out->len;
    return LM_OK;
}

static guint hash_fingerprint(const void *fingerprint)
{
    return (guint)((const struct lm_row_fingerprint *)fingerprint)->words[0];
}

static gboolean equal_fingerprints(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct lm_row_fingerprint)) == 0;
}

static GArray *list_fingerprints(struct lm_row_diff_side side)
{
    GArray *fingerprints = g_array_new(FALSE, FALSE, sizeof(struct lm_row_fingerprint));
    for (guint i = 0; side.entries && i < side.entries->len; i++) {
        struct lm_row_fingerprint fingerprint =
            lm_scan_fingerprint(side.scan, side.entries->pdata[i]);
        g_array_append_val(fingerprints, fingerprint);
    }
    return fingerprints;
}

/* A version may list one file twice, so each of the other side's files excuses only one. */
static GPtrArray *unshared_entries(const GPtrArray *entries, GArray *own, GArray *other)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(hash_fingerprint, equal_fingerprints);
    for (guint i = 0; i < other->len; i++) {
        void *fingerprint = &g_array_index(other, struct lm_row_fingerprint, i);
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, fingerprint));
        g_hash_table_insert(counts, fingerprint, GUINT_TO_POINTER(count + 1));
    }
    GPtrArray *unshared = g_ptr_array_new();
    for (guint i = 0; i < own->len; i++) {
        void *fingerprint = &g_array_index(own, struct lm_row_fingerprint, i);
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, fingerprint));
        if (count > 0)
            g_hash_table_insert(counts, fingerprint, GUINT_TO_POINTER(count - 1));
        else
            g_ptr_array_add(unshared, entries->pdata[i]);
    }
    return unshared;
}

static void clear_input(struct input *input)
{
    g_clear_pointer(&input->stream, lm_row_stream_free);
    g_clear_pointer(&input->entries, g_ptr_array_unref);
}

static enum lm_code open_input(struct lm_row_diff *diff, struct lm_scan *scan, struct input *input,
                               struct lm_error *err)
{
    if (input->entries->len == 0)
        return LM_OK;
    struct lm_row_stream_options options = {
        .scan = scan,
        .entries = (const struct lm_entry *const *)input->entries->pdata,
        .count = input->entries->len,
        .never_waits = true,
        .mapper = {.map = encode_batch, .context = diff}};
    return lm_row_stream_new(&options, &input->stream, err);
}

static enum lm_code count_piece(struct lm_tally *tally, struct input *input, int64_t sign,
                                struct lm_error *err)
{
    LM_SCOPED_PIECE struct lm_row_piece piece = {0};
    LM_TRY(lm_row_stream_next(input->stream, &piece, err));
    if (piece.rows == 0)
        clear_input(input);
    input->rows_read += (int64_t)piece.rows;
    for (size_t row = 0, offset = 0; row < piece.rows; row++) {
        struct row_header header;
        memcpy(&header, piece.bytes->str + offset, sizeof header);
        struct lm_bytes bytes = {piece.bytes->str + offset + sizeof header, header.length};
        LM_TRY(lm_tally_add(tally, (struct lm_counted_row){bytes, sign}, header.hash, err));
        offset += sizeof header + header.length;
    }
    return LM_OK;
}

/* Reads the sides in step, since a rewritten file mostly keeps the order of its rows. */
static enum lm_code count_rows(struct lm_row_diff *diff, const struct lm_row_diff_options *options,
                               struct lm_error *err)
{
    g_autoptr(GArray) before = list_fingerprints(options->from);
    g_autoptr(GArray) after = list_fingerprints(options->to);
    __attribute__((cleanup(clear_input))) struct input from = {
        .entries = unshared_entries(options->from.entries, before, after)};
    __attribute__((cleanup(clear_input))) struct input to = {
        .entries = unshared_entries(options->to.entries, after, before)};
    LM_TRY(open_input(diff, options->from.scan, &from, err));
    LM_TRY(open_input(diff, options->to.scan, &to, err));
    while (from.stream || to.stream) {
        if (from.stream && (!to.stream || from.rows_read <= to.rows_read))
            LM_TRY(count_piece(diff->tally, &from, -1, err));
        else
            LM_TRY(count_piece(diff->tally, &to, 1, err));
    }
    return lm_tally_sort(diff->tally, err);
}

static struct lm_bytes key_of(struct lm_bytes row)
{
    uint32_t length;
    memcpy(&length, (const char *)row.data + row.length - sizeof length, sizeof length);
    return (struct lm_bytes){row.data, length};
}

static struct lm_bytes bytes_of(const struct queued_row *row)
{
    return (struct lm_bytes){row->bytes->str, row->bytes->len};
}

/* Drops the first row of the queue, and takes another at its end. */
static enum lm_code shift_queue(struct lm_row_diff *diff, struct lm_error *err)
{
    struct lm_counted_row row;
    LM_TRY(lm_tally_next(diff->tally, &row, err));
    struct queued_row next = {.bytes = g_string_truncate(diff->queue[0].bytes, 0),
                              .count = row.count};
    const struct queued_row *last = &diff->queue[LOOKAHEAD - 1];
    if (row.count != 0) {
        g_string_append_len(next.bytes, row.bytes.data, (gssize)row.bytes.length);
        next.has_key_of_previous =
            diff->key->len > 0 && last->count != 0 &&
            lm_sortable_compare(key_of(bytes_of(last)), key_of(row.bytes)) == 0;
    }
    memmove(diff->queue, diff->queue + 1, (LOOKAHEAD - 1) * sizeof *diff->queue);
    diff->queue[LOOKAHEAD - 1] = next;
    return LM_OK;
}

enum lm_code lm_row_diff_new(const struct lm_row_diff_options *options, struct lm_row_diff **diff,
                             struct lm_error *err)
{
    g_autoptr(lm_row_diff) made = g_new(struct lm_row_diff, 1);
    /* The other half is for the streams. */
    size_t memory = (size_t)lm_budget_working_limit(options->budget) / 2;
    *made = (struct lm_row_diff){.key = options->key,
                                 .seed = g_random_int(),
                                 .tally = lm_tally_new(options->budget, memory),
                                 .rows = {lm_vector_for_field(options->columns, 1),
                                          lm_vector_for_field(options->columns, 1)},
                                 .changed = g_new0(bool, options->columns->children->len)};
    for (size_t i = 0; i < LOOKAHEAD; i++)
        made->queue[i].bytes = g_string_new(NULL);
    LM_TRY(count_rows(made, options, err));
    for (size_t i = 0; i < LOOKAHEAD; i++)
        LM_TRY(shift_queue(made, err));
    *diff = g_steal_pointer(&made);
    return LM_OK;
}

void lm_row_diff_free(struct lm_row_diff *diff)
{
    if (!diff)
        return;
    for (size_t i = 0; i < LOOKAHEAD; i++)
        g_string_free(diff->queue[i].bytes, TRUE);
    lm_tally_free(diff->tally);
    lm_unref(diff->rows[FROM]);
    lm_unref(diff->rows[TO]);
    g_free(diff->changed);
    g_free(diff);
}

static void empty_vector(struct lm_vector *vector)
{
    if (vector->nulls)
        memset(vector->nulls, 0, vector->length);
    vector->length = 0;
    for (size_t i = 0; i < vector->child_count; i++)
        empty_vector(vector->children[i]);
}

/* Makes batch ready for the row's columns, and gives where the first starts. */
static const uint8_t *begin_row(const struct queued_row *row, struct lm_vector *batch)
{
    empty_vector(batch);
    lm_vector_add_row(batch);
    return (const uint8_t *)row->bytes->str + key_of(bytes_of(row)).length;
}

static struct lm_row_change decode_single(struct lm_row_diff *diff, const struct queued_row *row)
{
    struct lm_vector *batch = diff->rows[FROM];
    const uint8_t *at = begin_row(row, batch);
    for (size_t i = 0; i < batch->child_count; i++)
        at = lm_sortable_read(at, batch->children[i]);
    if (row->count < 0)
        return (struct lm_row_change){LM_ROW_REMOVED, -row->count, .from = batch};
    return (struct lm_row_change){LM_ROW_ADDED, row->count, .to = batch};
}

static struct lm_bytes read_cell(const uint8_t **at, struct lm_vector *column)
{
    const uint8_t *start = *at;
    *at = lm_sortable_read(start, column);
    return (struct lm_bytes){start, (size_t)(*at - start)};
}

static struct lm_row_change decode_pair(struct lm_row_diff *diff, const struct queued_row *removed,
                                        const struct queued_row *added)
{
    struct lm_vector *from = diff->rows[FROM];
    struct lm_vector *to = diff->rows[TO];
    const uint8_t *before = begin_row(removed, from);
    const uint8_t *after = begin_row(added, to);
    for (size_t i = 0; i < from->child_count; i++)
        diff->changed[i] = lm_sortable_compare(read_cell(&before, from->children[i]),
                                               read_cell(&after, to->children[i])) != 0;
    return (struct lm_row_change){LM_ROW_CHANGED, 1, from, to, diff->changed};
}

static bool starts_with_pair(const struct queued_row *queue)
{
    return !queue[0].has_key_of_previous && queue[1].has_key_of_previous &&
           !queue[2].has_key_of_previous && ABS(queue[0].count) == 1 &&
           queue[1].count == -queue[0].count;
}

enum lm_code lm_row_diff_next(struct lm_row_diff *diff, struct lm_row_change *change,
                              struct lm_error *err)
{
    const struct queued_row *queue = diff->queue;
    if (queue[0].count == 0) {
        *change = (struct lm_row_change){0};
        return LM_OK;
    }
    if (starts_with_pair(queue)) {
        size_t removed = queue[0].count < 0 ? 0 : 1;
        *change = decode_pair(diff, &queue[removed], &queue[1 - removed]);
        LM_TRY(shift_queue(diff, err));
    } else {
        *change = decode_single(diff, &queue[0]);
    }
    return shift_queue(diff, err);
}
