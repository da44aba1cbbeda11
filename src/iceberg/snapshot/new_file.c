/* Stored metrics are the lm_file_metrics, its columns, its offsets, and the bytes of each bound.
 * Only this process reads them, so the structs are copied as they are. */
#include "lakemount/iceberg/snapshot/new_file.h"

#include "lakemount/base/shared.h"

void lm_new_file_clear(struct lm_new_file *file)
{
    for (size_t i = 0; i < file->partition_count; i++)
        lm_value_clear(&file->partition[i]);
    g_free(file->location);
    g_free(file->partition);
    lm_unref(file->metrics_buffer);
    *file = (struct lm_new_file){0};
}

static void append(GString *packed, const void *bytes, size_t size)
{
    if (size > 0)
        g_string_append_len(packed, bytes, (gssize)size);
}

static void pack_bytes(GString *packed, const struct lm_value *value)
{
    append(packed, value->bytes, value->length);
    g_string_append_c(packed, '\0');
}

enum lm_code lm_new_file_set_metrics(struct lm_new_file *file,
                                     const struct lm_file_metrics *metrics,
                                     struct lm_scratch_buffer *buffer, struct lm_error *err)
{
    g_autoptr(GString) packed = g_string_new(NULL);
    append(packed, metrics, sizeof *metrics);
    append(packed, metrics->columns, metrics->column_count * sizeof *metrics->columns);
    append(packed, metrics->split_offsets, metrics->split_count * sizeof *metrics->split_offsets);
    for (size_t i = 0; i < metrics->column_count; i++) {
        pack_bytes(packed, &metrics->columns[i].lower);
        pack_bytes(packed, &metrics->columns[i].upper);
    }
    LM_TRY(lm_scratch_buffer_append(buffer, packed->str, packed->len, &file->metrics_offset, err));
    file->metrics_buffer = lm_ref(buffer);
    file->metrics_size = packed->len;
    return LM_OK;
}

/* Returns where the next bound's bytes are. */
static uint8_t *unpack_bytes(struct lm_value *value, uint8_t *at)
{
    value->bytes = value->bytes ? at : NULL;
    return at + value->length + 1;
}

enum lm_code lm_new_file_metrics(const struct lm_new_file *file, struct lm_file_metrics **metrics,
                                 struct lm_error *err)
{
    g_autofree struct lm_file_metrics *loaded = g_malloc0(MAX(file->metrics_size, sizeof *loaded));
    if (file->metrics_buffer)
        LM_TRY(lm_scratch_buffer_read(file->metrics_buffer, file->metrics_offset, loaded,
                                      file->metrics_size, err));
    loaded->columns = (void *)(loaded + 1);
    loaded->split_offsets = (void *)(loaded->columns + loaded->column_count);
    uint8_t *at = (void *)(loaded->split_offsets + loaded->split_count);
    for (size_t i = 0; i < loaded->column_count; i++)
        at = unpack_bytes(&loaded->columns[i].upper, unpack_bytes(&loaded->columns[i].lower, at));
    *metrics = g_steal_pointer(&loaded);
    return LM_OK;
}
