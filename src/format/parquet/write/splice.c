#include "lakemount/format/parquet/splice.h"

#include "format/parquet/write/chunk_writer.h"
#include "lakemount/base/thread.h"

enum {
    COPY_BYTES = 1 << 20
};

struct splicer {
    const struct lm_parquet_splice *splice;
    struct lm_parquet_output *output;
    struct lm_chunk_tools tools;
    char *buffer;
};

static enum lm_code check_cancelled(struct lm_error *err)
{
    return lm_cancelled() ? lm_fail(err, LM_CANCELLED, "interrupted") : LM_OK;
}

static enum lm_code copy_chunk(struct splicer *splicer, const struct lm_parquet_node *node,
                               struct lm_parquet_chunk *chunk, struct lm_error *err)
{
    uint64_t from = (uint64_t)chunk->offset;
    uint64_t end = from + (uint64_t)chunk->size;
    chunk->offset = splicer->output->offset;
    /* The new footer says that all bounds are in their type's order. */
    if (chunk->old_order || !node->has_type_order)
        chunk->min = chunk->max = (struct lm_thrift_bytes){0};
    for (; from < end; from += COPY_BYTES) {
        size_t length = MIN(end - from, COPY_BYTES);
        LM_TRY(check_cancelled(err));
        LM_TRY(lm_source_read_exactly(splicer->splice->source, from, splicer->buffer, length, err));
        LM_TRY(lm_parquet_output_write(splicer->output, splicer->buffer, length, err));
    }
    return LM_OK;
}

/* A batch that has only the column at the top that leaf lies in. */
static struct lm_vector *repeat_constant(const struct lm_vector *constants,
                                         const struct lm_parquet_column *leaf, size_t rows)
{
    while (leaf->parent->parent)
        leaf = leaf->parent;
    LM_SCOPED struct lm_vector *one =
        lm_vector_take(constants->children[leaf->index], (const uint32_t[]){0}, 1);
    struct lm_vector *batch = lm_vector_new(constants->type, constants->child_count, 0);
    batch->length = MIN(rows, MAX(LM_BATCH_BYTES / lm_vector_plain_size(one), 1));
    batch->children[leaf->index] = lm_vector_repeat(one, batch->length);
    return batch;
}

static enum lm_code encode_constant(struct splicer *splicer, const struct lm_parquet_column *leaf,
                                    int64_t rows, struct lm_chunk_writer *writer,
                                    struct lm_error *err)
{
    while (rows > 0) {
        LM_SCOPED struct lm_vector *batch =
            repeat_constant(splicer->splice->constants, leaf, (size_t)MIN(rows, LM_BATCH_ROWS));
        LM_TRY(check_cancelled(err));
        LM_TRY(lm_chunk_writer_add(writer, batch, &splicer->tools, err));
        rows -= (int64_t)batch->length;
    }
    lm_chunk_writer_close(writer, &splicer->tools);
    return LM_OK;
}

static enum lm_code write_group(struct splicer *splicer, const struct lm_parquet_row_group *stored,
                                struct lm_error *err)
{
    const struct lm_parquet_node *const *kept = splicer->splice->kept;
    GPtrArray *leaves = splicer->output->leaves;
    g_autofree struct lm_parquet_chunk *chunks = g_new0(struct lm_parquet_chunk, leaves->len);
    g_autoptr(GPtrArray) writers =
        g_ptr_array_new_with_free_func((GDestroyNotify)lm_chunk_writer_free);
    for (size_t i = 0; i < leaves->len; i++) {
        if (kept[i])
            chunks[i] = stored->chunks[kept[i]->leaf];
    }
    lm_parquet_expect_chunks(splicer->splice->source, chunks, leaves->len);
    for (size_t i = 0; i < leaves->len; i++) {
        if (kept[i]) {
            LM_TRY(copy_chunk(splicer, kept[i], &chunks[i], err));
            continue;
        }
        struct lm_chunk_writer *writer = lm_chunk_writer_new(leaves->pdata[i]);
        g_ptr_array_add(writers, writer);
        LM_TRY(encode_constant(splicer, leaves->pdata[i], stored->rows, writer, err));
        LM_TRY(lm_chunk_writer_send(writer, splicer->output, &chunks[i], err));
    }
    lm_parquet_output_add_group(splicer->output,
                                &(struct lm_parquet_row_group){stored->rows, chunks, leaves->len});
    return LM_OK;
}

/* Readers need the stored form of each kept column, and know some writers' bugs by their name. */
static void describe_as_stored(const struct lm_parquet_splice *splice,
                               struct lm_parquet_footer *footer)
{
    g_free(footer->created_by);
    footer->created_by = g_strdup(splice->footer->created_by);
    for (size_t i = 0; i < footer->node_count; i++) {
        struct lm_parquet_node *node = &footer->nodes[i];
        const struct lm_parquet_node *kept =
            node->physical == LM_PARQUET_GROUP ? NULL : splice->kept[node->leaf];
        if (kept) {
            node->physical = kept->physical;
            node->fixed_length = kept->fixed_length;
            node->repetition = kept->repetition;
        }
    }
}

enum lm_code lm_parquet_splice_write(const struct lm_parquet_splice *splice,
                                     struct lm_byte_sink sink, struct lm_error *err)
{
    g_auto(lm_parquet_output) output;
    LM_TRY(lm_parquet_output_start(&output, splice->columns, sink, err));
    describe_as_stored(splice, output.footer);
    g_autofree char *buffer = g_malloc(COPY_BYTES);
    struct splicer splicer = {splice, &output, lm_chunk_tools_new(LM_CODEC_ZSTD, 0), buffer};
    enum lm_code code = LM_OK;
    for (size_t i = 0; i < splice->footer->row_group_count && code == LM_OK; i++) {
        if (splice->footer->row_groups[i].rows > 0)
            code = write_group(&splicer, &splice->footer->row_groups[i], err);
    }
    lm_chunk_tools_clear(&splicer.tools);
    return code == LM_OK ? lm_parquet_output_finish(&output, err) : code;
}
