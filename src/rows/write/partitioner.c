#include "rows/write/partitioner.h"

#include "lakemount/rows/write/data_writer.h"

struct lm_partitioner {
    const struct lm_spec *spec;
    GPtrArray *paths;          /* for each field, the indexes that lead to its source column */
    struct lm_vector *results; /* a row for each partition, and a child for each field */
    GHashTable *numbers;       /* from the key of a row of results */
    GString *key;
};

static bool find_path(const struct lm_field *parent, int id, GArray *path)
{
    for (guint i = 0; parent->type.kind == LM_TYPE_STRUCT && i < parent->children->len; i++) {
        const struct lm_field *child = lm_field_at(parent, i);
        if (child->id == id || find_path(child, id, path)) {
            g_array_prepend_val(path, i);
            return true;
        }
    }
    return false;
}

static void free_key(void *key)
{
    g_string_free(key, true);
}

enum lm_code lm_partitioner_new(const struct lm_field *columns, const struct lm_spec *spec,
                                struct lm_partitioner **partitioner, struct lm_error *err)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    LM_SCOPED struct lm_vector *results = lm_vector_new(columns->type, spec->count, 0);
    for (size_t i = 0; i < spec->count; i++) {
        const struct lm_partition_field *field = &spec->fields[i];
        GArray *path = g_array_new(false, false, sizeof(guint));
        g_ptr_array_add(paths, path);
        results->children[i] = lm_vector_new(field->result_type, 0, 0);
        struct lm_value null = {0};
        LM_TRY(lm_transform_apply(field, &null, &null, err));
        if (field->transform != LM_VOID && !find_path(columns, field->source_id, path))
            return lm_fail(err, LM_INVALID,
                           "the rows lack the column of the partition field \"%s\"", field->name);
    }
    *partitioner = g_new(struct lm_partitioner, 1);
    **partitioner = (struct lm_partitioner){
        spec, g_steal_pointer(&paths), g_steal_pointer(&results),
        g_hash_table_new_full((GHashFunc)g_string_hash, (GEqualFunc)g_string_equal, free_key, NULL),
        g_string_new(NULL)};
    return LM_OK;
}

void lm_partitioner_free(struct lm_partitioner *partitioner)
{
    if (!partitioner)
        return;
    g_ptr_array_unref(partitioner->paths);
    lm_unref(partitioner->results);
    g_hash_table_unref(partitioner->numbers);
    g_string_free(partitioner->key, true);
    g_free(partitioner);
}

/* Sets *result to a reference to the field's value for each row. */
static enum lm_code transform(const struct lm_partition_field *field, const GArray *path,
                              const struct lm_vector *source, struct lm_vector **result,
                              struct lm_error *err)
{
    for (size_t i = 0; i < path->len; i++)
        source = source->children[g_array_index(path, guint, i)];
    if (field->transform == LM_IDENTITY) {
        *result = lm_ref(source);
        return LM_OK;
    }
    *result = lm_vector_new(field->result_type, 0, source->length);
    for (size_t row = 0; row < source->length; row++) {
        struct lm_value value = path->len > 0 ? lm_vector_value(source, row) : (struct lm_value){0};
        struct lm_value transformed;
        enum lm_code code = lm_transform_apply(field, &value, &transformed, err);
        lm_vector_append_value(*result, &transformed);
        lm_value_clear(&transformed);
        lm_value_clear(&value);
        LM_TRY(code);
    }
    return LM_OK;
}

static enum lm_code find_number(struct lm_partitioner *partitioner, const struct lm_vector *results,
                                uint32_t row, uint32_t *number, struct lm_error *err)
{
    GString *key = g_string_truncate(partitioner->key, 0);
    void *found = NULL;
    lm_vector_append_key(results, row, key);
    if (g_hash_table_lookup_extended(partitioner->numbers, key, NULL, &found)) {
        *number = GPOINTER_TO_UINT(found);
        return LM_OK;
    }
    *number = (uint32_t)partitioner->results->length;
    if (*number == LM_DATA_WRITER_MAX_PARTITIONS)
        return lm_fail(err, LM_INVALID,
                       "the rows fall into over %d partitions; publish fewer at a time, or "
                       "partition more coarsely",
                       LM_DATA_WRITER_MAX_PARTITIONS);
    g_hash_table_insert(partitioner->numbers, g_string_new_len(key->str, (gssize)key->len),
                        GUINT_TO_POINTER(*number));
    lm_vector_append_rows(partitioner->results, results, &row, 1);
    return LM_OK;
}

enum lm_code lm_partitioner_assign(struct lm_partitioner *partitioner,
                                   const struct lm_vector *batch, uint32_t *numbers,
                                   struct lm_error *err)
{
    const struct lm_spec *spec = partitioner->spec;
    LM_SCOPED struct lm_vector *results = lm_vector_new(batch->type, spec->count, 0);
    results->length = batch->length;
    for (size_t i = 0; i < spec->count; i++)
        LM_TRY(transform(&spec->fields[i], partitioner->paths->pdata[i], batch,
                         &results->children[i], err));
    for (uint32_t row = 0; row < batch->length; row++) {
        numbers[row] = 0;
        if (row == 0 || spec->count > 0)
            LM_TRY(find_number(partitioner, results, row, &numbers[row], err));
    }
    return LM_OK;
}

size_t lm_partitioner_count(const struct lm_partitioner *partitioner)
{
    return partitioner->results->length;
}

struct lm_value *lm_partitioner_values(const struct lm_partitioner *partitioner, size_t number)
{
    struct lm_value *values = g_new(struct lm_value, partitioner->spec->count);
    for (size_t i = 0; i < partitioner->spec->count; i++)
        values[i] = lm_vector_value(partitioner->results->children[i], number);
    return values;
}
