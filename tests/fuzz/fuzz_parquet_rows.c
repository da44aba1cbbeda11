/* The input is a Parquet data file. If it is small and reads without an error, it is written again,
 * and must then read back as the same values. */
#include "data_file.h"
#include "lakemount/format/parquet/reader.h"
#include "lakemount/format/parquet/writer.h"

static enum lm_code append_bytes(void *context, const void *bytes, size_t size,
                                 struct lm_error *err G_GNUC_UNUSED)
{
    g_string_append_len(context, bytes, (gssize)size);
    return LM_OK;
}

static enum lm_code copy_batches(struct lm_batch_reader *reader, struct lm_parquet_writer *writer,
                                 GString *keys, struct lm_error *err)
{
    for (;;) {
        LM_SCOPED struct lm_vector *batch = NULL;
        LM_TRY(reader->next(reader, &batch, err));
        if (!batch)
            return LM_OK;
        for (size_t row = 0; row < batch->length; row++)
            lm_vector_append_key(batch, row, keys);
        if (keys->len > FUZZ_MOST_MEMORY)
            return lm_fail(err, LM_INVALID, "too large to copy");
        LM_TRY(lm_parquet_writer_add(writer, batch, err));
    }
}

/* Appends the file's values to keys, and a new file of them to out. */
static enum lm_code copy(struct lm_bytes bytes, GString *keys, GString *out, struct lm_error *err)
{
    LM_SCOPED struct lm_data_file *file = NULL;
    LM_TRY(lm_parquet_open(lm_memory_source(&bytes), bytes.length, &file, err));
    if (file->rows > FUZZ_MOST_BATCHES * LM_BATCH_ROWS)
        return lm_fail(err, LM_INVALID, "too long to copy");
    g_autoptr(lm_parquet_writer) writer = NULL;
    struct lm_parquet_options options = {.columns = file->root, .row_group_bytes = bytes.length};
    LM_TRY(lm_parquet_writer_new(&options, (struct lm_byte_sink){append_bytes, out}, &writer, err));
    for (size_t group = 0; group < file->group_count; group++) {
        struct lm_batch_reader *reader = NULL;
        LM_TRY(file->read_group(file, group, file->root, &reader, err));
        enum lm_code code = copy_batches(reader, writer, keys, err);
        reader->free(reader);
        LM_TRY(code);
    }
    return lm_parquet_writer_finish(writer, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_data_file(lm_parquet_open, data, size);
    g_autoptr(GString) before = g_string_new(NULL);
    g_autoptr(GString) after = g_string_new(NULL);
    g_autoptr(GString) first = g_string_new(NULL);
    g_autoptr(GString) second = g_string_new(NULL);
    struct lm_error err;
    if (copy((struct lm_bytes){data, size}, before, first, &err) == LM_OK &&
        (copy((struct lm_bytes){first->str, first->len}, after, second, &err) != LM_OK ||
         !g_string_equal(before, after)))
        abort();
    return 0;
}
