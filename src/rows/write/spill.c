#include "rows/write/spill.h"

#include "lakemount/base/scratch.h"
#include "lakemount/format/compress.h"

/* Followed by the batch's arrays as they are in memory, compressed. */
struct header {
    struct lm_batch_link previous;
    uint64_t plain_size;
};

struct vector_header {
    uint32_t length;
    uint32_t has_nulls;
};

static void put_vector(const struct lm_vector *vector, GString *out)
{
    struct vector_header header = {(uint32_t)vector->length, vector->nulls != NULL};
    g_string_append_len(out, (const char *)&header, sizeof header);
    if (vector->nulls)
        g_string_append_len(out, (const char *)vector->nulls, (gssize)vector->length);
    g_string_append_len(out, vector->values, (gssize)lm_vector_values_size(vector));
    if (vector->bytes)
        g_string_append_len(out, vector->bytes, vector->offsets[vector->length]);
    for (size_t i = 0; i < vector->child_count; i++)
        put_vector(vector->children[i], out);
}

static void take(const char **at, void *into, size_t size)
{
    if (size > 0)
        memcpy(into, *at, size);
    *at += size;
}

static struct lm_vector *take_vector(const char **at, const struct lm_field *field)
{
    struct vector_header header;
    take(at, &header, sizeof header);
    struct lm_vector *vector = lm_vector_new(field->type, field->children->len, header.length);
    vector->length = header.length;
    if (header.has_nulls)
        take(at, lm_vector_nulls(vector), vector->length);
    take(at, vector->values, lm_vector_values_size(vector));
    if (vector->bytes) {
        lm_vector_grow_bytes(vector, vector->offsets[vector->length]);
        take(at, vector->bytes, vector->offsets[vector->length]);
    }
    for (size_t i = 0; i < vector->child_count; i++)
        vector->children[i] = take_vector(at, lm_field_at(field, i));
    return vector;
}

enum lm_code lm_batch_spill_add(struct lm_batch_spill *spill, struct lm_batch_link *chain,
                                const struct lm_vector *batch, struct lm_error *err)
{
    g_autoptr(GString) plain = g_string_sized_new(lm_vector_plain_size(batch));
    put_vector(batch, plain);
    struct header header = {*chain, plain->len};
    g_autoptr(GString) record = g_string_new_len((const char *)&header, sizeof header);
    g_autoptr(lm_compressor) compressor = lm_compressor_new(LM_CODEC_LZ4, 0);
    lm_compress(compressor, (struct lm_bytes){plain->str, plain->len}, record);
    *chain = (struct lm_batch_link){atomic_fetch_add(&spill->size, record->len), record->len};
    return lm_scratch_write(spill->fd, chain->offset, record->str, record->len, err);
}

static enum lm_code load(const struct lm_batch_spill *spill, struct lm_batch_link link,
                         const struct lm_field *columns, struct lm_vector **batch,
                         struct lm_error *err)
{
    g_autofree struct header *record = g_malloc(link.size);
    LM_TRY(lm_scratch_read(spill->fd, link.offset, record, link.size, err));
    g_autofree char *plain = g_malloc(record->plain_size);
    g_autoptr(lm_decompressor) decompressor = lm_decompressor_new();
    LM_TRY(lm_decompress_into(decompressor, LM_CODEC_LZ4,
                              (struct lm_bytes){record + 1, link.size - sizeof *record}, plain,
                              record->plain_size, err));
    const char *at = plain;
    *batch = take_vector(&at, columns);
    return LM_OK;
}

enum lm_code lm_batch_spill_replay(const struct lm_batch_spill *spill, struct lm_batch_link chain,
                                   const struct lm_field *columns, lm_batch_consumer consume,
                                   void *context, struct lm_error *err)
{
    g_autoptr(GArray) links = g_array_new(false, false, sizeof chain);
    while (chain.size > 0) {
        g_array_append_val(links, chain);
        LM_TRY(lm_scratch_read(spill->fd, chain.offset, &chain, sizeof chain, err));
    }
    for (size_t i = links->len; i-- > 0;) {
        LM_SCOPED struct lm_vector *batch = NULL;
        LM_TRY(load(spill, g_array_index(links, struct lm_batch_link, i), columns, &batch, err));
        LM_TRY(consume(context, batch, err));
    }
    return LM_OK;
}
