#include "lakemount/format/parquet/writer.h"

#include "format/parquet/write/chunk_writer.h"
#include "lakemount/base/thread.h"

enum {
    ROW_GROUP_BYTES = 16 << 20,
    ROW_GROUP_ROWS = 1 << 20, /* so that rows that take little room still decode side by side */
    WAITING_SHARE = 4,        /* of a row group's bytes, that batches may take until encoded */
    THREAD_BYTES = 3 << 20,
    SHORTEST_SHARED_WORK = 128 << 10,
    FIRST_GUESS_AT_COMPRESSION = 3
};

struct lm_parquet_writer {
    struct lm_parquet_output output;
    size_t row_group_bytes;
    struct lm_chunk_tools *tools; /* for each thread */
    size_t threads;
    GPtrArray *chunks;  /* of the row group under way */
    GPtrArray *waiting; /* batches, collected so that threads have enough to do */
    size_t waiting_bytes;
    int64_t group_rows;
    bool ends_group;
    atomic_size_t next_chunk;
    uint64_t bytes_added; /* as the batches take them in memory */
    uint64_t bytes_sent;
};

static size_t row_group_bytes(const struct lm_parquet_options *options)
{
    return options->row_group_bytes ? options->row_group_bytes : ROW_GROUP_BYTES;
}

/* Buffers grow by doubling, so they may take twice what they hold. */
size_t lm_parquet_writer_memory(const struct lm_parquet_options *options)
{
    return 2 * row_group_bytes(options) + MAX(options->threads, 1) * THREAD_BYTES;
}

static void start_group(struct lm_parquet_writer *writer)
{
    g_ptr_array_set_size(writer->chunks, 0);
    for (size_t i = 0; i < writer->output.leaves->len; i++)
        g_ptr_array_add(writer->chunks, lm_chunk_writer_new(writer->output.leaves->pdata[i]));
    writer->group_rows = 0;
    writer->bytes_sent = writer->bytes_added;
}

enum lm_code lm_parquet_writer_new(const struct lm_parquet_options *options,
                                   struct lm_byte_sink sink, struct lm_parquet_writer **writer,
                                   struct lm_error *err)
{
    g_autoptr(lm_parquet_writer) made = g_new0(struct lm_parquet_writer, 1);
    made->row_group_bytes = row_group_bytes(options);
    made->chunks = g_ptr_array_new_with_free_func((GDestroyNotify)lm_chunk_writer_free);
    made->waiting = g_ptr_array_new_with_free_func(lm_unref);
    LM_TRY(lm_parquet_output_start(&made->output, options->columns, sink, err));
    made->threads = CLAMP(options->threads, 1, made->output.leaves->len);
    made->tools = g_new(struct lm_chunk_tools, made->threads);
    for (size_t i = 0; i < made->threads; i++)
        made->tools[i] = lm_chunk_tools_new(options->codec, options->level);
    start_group(made);
    *writer = g_steal_pointer(&made);
    return LM_OK;
}

static enum lm_code encode_chunks(void *context, size_t thread, struct lm_error *err)
{
    struct lm_parquet_writer *writer = context;
    struct lm_chunk_tools *tools = &writer->tools[thread];
    for (size_t i = writer->next_chunk++; i < writer->chunks->len; i = writer->next_chunk++) {
        struct lm_chunk_writer *chunk = writer->chunks->pdata[i];
        for (size_t batch = 0; batch < writer->waiting->len; batch++)
            LM_TRY(lm_chunk_writer_add(chunk, writer->waiting->pdata[batch], tools, err));
        if (writer->ends_group)
            lm_chunk_writer_close(chunk, tools);
    }
    return LM_OK;
}

static enum lm_code encode_waiting(struct lm_parquet_writer *writer, bool ends_group,
                                   struct lm_error *err)
{
    bool is_short = writer->bytes_added - writer->bytes_sent < SHORTEST_SHARED_WORK;
    writer->ends_group = ends_group;
    writer->next_chunk = 0;
    LM_TRY(is_short || writer->threads == 1
               ? encode_chunks(writer, 0, err)
               : lm_parallel(writer->threads, writer->threads, encode_chunks, writer, err));
    g_ptr_array_set_size(writer->waiting, 0);
    writer->waiting_bytes = 0;
    return LM_OK;
}

static enum lm_code end_group(struct lm_parquet_writer *writer, struct lm_error *err)
{
    LM_TRY(encode_waiting(writer, true, err));
    size_t count = writer->chunks->len;
    g_autofree struct lm_parquet_chunk *chunks = g_new(struct lm_parquet_chunk, count);
    for (size_t i = 0; i < count; i++)
        LM_TRY(lm_chunk_writer_send(writer->chunks->pdata[i], &writer->output, &chunks[i], err));
    lm_parquet_output_add_group(&writer->output,
                                &(struct lm_parquet_row_group){writer->group_rows, chunks, count});
    start_group(writer);
    return LM_OK;
}

static bool group_is_full(const struct lm_parquet_writer *writer)
{
    size_t held = 0;
    for (size_t i = 0; i < writer->chunks->len; i++)
        held += lm_chunk_writer_held(writer->chunks->pdata[i]);
    return held >= writer->row_group_bytes || writer->group_rows >= ROW_GROUP_ROWS;
}

enum lm_code lm_parquet_writer_add(struct lm_parquet_writer *writer, const struct lm_vector *batch,
                                   struct lm_error *err)
{
    if (batch->length == 0)
        return LM_OK;
    size_t bytes = lm_vector_plain_size(batch);
    g_ptr_array_add(writer->waiting, lm_ref(batch));
    writer->waiting_bytes += bytes;
    writer->bytes_added += bytes;
    writer->group_rows += (int64_t)batch->length;
    /* A batch of a few rows takes more memory than its values do. */
    writer->waiting_bytes += writer->chunks->len * 2 * sizeof *batch;
    if (writer->waiting_bytes < writer->row_group_bytes / WAITING_SHARE)
        return LM_OK;
    LM_TRY(encode_waiting(writer, false, err));
    return group_is_full(writer) ? end_group(writer, err) : LM_OK;
}

uint64_t lm_parquet_writer_size(const struct lm_parquet_writer *writer)
{
    double written = (double)writer->output.offset + (double)writer->output.row_groups->len;
    if (writer->bytes_sent == 0)
        return writer->bytes_added / FIRST_GUESS_AT_COMPRESSION;
    return (uint64_t)(written * (double)writer->bytes_added / (double)writer->bytes_sent);
}

enum lm_code lm_parquet_writer_finish(struct lm_parquet_writer *writer, struct lm_error *err)
{
    if (writer->group_rows > 0)
        LM_TRY(end_group(writer, err));
    return lm_parquet_output_finish(&writer->output, err);
}

void lm_parquet_writer_free(struct lm_parquet_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; i < writer->threads; i++)
        lm_chunk_tools_clear(&writer->tools[i]);
    g_free(writer->tools);
    g_ptr_array_unref(writer->chunks);
    g_ptr_array_unref(writer->waiting);
    lm_parquet_output_clear(&writer->output);
    g_free(writer);
}
