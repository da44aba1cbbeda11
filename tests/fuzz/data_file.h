/* Reads a data file in memory, and aborts if a decoder breaks the promises of data_file.h. */
#pragma once

#include <stdlib.h>

#include "lakemount/format/data_file.h"

enum {
    FUZZ_MOST_BATCHES = 8,
    FUZZ_MOST_MEMORY = 16 << 20
};

/* Leaves out the columns that can't be read, and with sparse every other one. */
static void prune(struct lm_field *field, bool sparse)
{
    for (guint i = field->children->len; i-- > 0;) {
        struct lm_field *child = lm_field_at(field, i);
        prune(child, sparse);
        if (field->type.kind == LM_TYPE_STRUCT && field->children->len > 1 &&
            (child->type.kind == LM_TYPE_OTHER || (sparse && i % 2 == 0)))
            g_ptr_array_remove_index(field->children, i);
    }
    if (sparse && field->type.kind == LM_TYPE_TIMESTAMP_NS)
        field->type.kind = LM_TYPE_TIMESTAMP;
}

static void check_shape(const struct lm_vector *vector, const struct lm_field *field, size_t length)
{
    if (vector->length != length || vector->type.kind != field->type.kind ||
        vector->child_count != field->children->len)
        abort();
    for (size_t i = 0; i < vector->child_count; i++)
        check_shape(vector->children[i], lm_field_at(field, i),
                    vector->type.kind == LM_TYPE_STRUCT ? length : vector->offsets[length]);
}

/* Touches every value, so that the sanitizers see any that is out of bounds. */
static void check_batch(const struct lm_vector *batch, const struct lm_field *wanted)
{
    check_shape(batch, wanted, batch->length);
    g_autoptr(GString) key = g_string_new(NULL);
    for (size_t row = 0; row < batch->length; row++)
        lm_vector_append_key(batch, row, g_string_truncate(key, 0));
}

static void read_group(struct lm_data_file *file, size_t group, const struct lm_field *wanted)
{
    struct lm_batch_reader *reader = NULL;
    struct lm_error err;
    if (file->read_group(file, group, wanted, &reader, &err) != LM_OK)
        return;
    int64_t rows = 0;
    for (size_t i = 0; i < FUZZ_MOST_BATCHES; i++) {
        LM_SCOPED struct lm_vector *batch = NULL;
        if (reader->next(reader, &batch, &err) != LM_OK)
            break;
        if (!batch && rows != file->groups[group].rows)
            abort();
        if (!batch || lm_vector_memory(batch) > FUZZ_MOST_MEMORY)
            break;
        check_batch(batch, wanted);
        rows += (int64_t)batch->length;
    }
    reader->free(reader);
}

static void fuzz_data_file(lm_data_file_opener opener, const uint8_t *data, size_t size)
{
    struct lm_bytes bytes = {data, size};
    LM_SCOPED struct lm_data_file *file = NULL;
    struct lm_error err;
    if (opener(lm_memory_source(&bytes), size, &file, &err) != LM_OK)
        return;
    for (int sparse = 0; sparse < 2; sparse++) {
        g_autoptr(lm_field) wanted = lm_field_copy(file->root);
        prune(wanted, sparse);
        for (size_t group = 0; group < MIN(file->group_count, 2); group++)
            read_group(file, group, wanted);
    }
}
