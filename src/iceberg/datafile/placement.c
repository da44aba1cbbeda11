/* Finds the one partition that all of a file's rows belong to. Engines skip and delete whole files
 * by it, so it comes from proof, never from trust. */
#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/format/avro/schema.h"
#include "lakemount/format/parquet/reader.h"
#include "lakemount/iceberg/datafile/placement.h"

#define ONE_FILE_EACH "write one file per partition"

static char *shown(struct lm_type type, const struct lm_value *value)
{
    char *text = lm_value_text(type, value);
    return text ? text : g_strdup("null");
}

static enum lm_code refuse_unproven(const struct lm_partition_field *field,
                                    const struct lm_column *column, struct lm_error *err)
{
    return lm_fail(
        err, LM_INVALID,
        "column \"%s\" has no statistics that can prove partition \"%s\"; write the file "
        "with statistics%s",
        column->path, field->name,
        field->transform == LM_IDENTITY
            ? ", or leave the column out and name its value in a key=value directory"
            : " and with timestamps as INT64");
}

static enum lm_code refuse_spread(const struct lm_partition_field *field,
                                  const struct lm_column *column,
                                  const struct lm_statistics *statistics, struct lm_error *err)
{
    g_autofree char *lower = shown(column->type, &statistics->lower);
    g_autofree char *upper = shown(column->type, &statistics->upper);
    return lm_fail(err, LM_INVALID, "column \"%s\" runs from %.80s to %.80s, which %s \"%s\"; %s",
                   column->path, lower, upper,
                   field->transform == LM_BUCKET ? "can't prove a single bucket of partition"
                                                 : "spans more than one partition of",
                   field->name,
                   field->transform == LM_BUCKET ? "write one value per file, or use an engine"
                                                 : ONE_FILE_EACH);
}

/* Cuts parent down to the one child that leads to path. False if there is none. */
static bool keep_only(struct lm_field *parent, const char *path)
{
    for (guint i = parent->children->len; i-- > 0;) {
        struct lm_field *child = lm_field_at(parent, i);
        size_t length = strlen(child->name);
        bool leads = child->type.kind == LM_TYPE_STRUCT
                         ? g_str_has_prefix(path, child->name) && path[length] == '.' &&
                               keep_only(child, path + length + 1)
                         : g_str_equal(path, child->name);
        if (!leads)
            g_ptr_array_remove_index(parent->children, i);
    }
    return parent->children->len == 1;
}

static enum lm_code transform_rows(const struct lm_partition_field *field,
                                   const struct lm_vector *vector, struct lm_value *value,
                                   bool *single, struct lm_error *err)
{
    while (vector->child_count > 0)
        vector = vector->children[0];
    for (size_t row = 0; row < vector->length && *single; row++) {
        struct lm_value source = lm_vector_value(vector, row);
        struct lm_value bucket = {0};
        enum lm_code code = lm_transform_apply(field, &source, &bucket, err);
        lm_value_clear(&source);
        LM_TRY(code);
        *single = bucket.present && (!value->present || value->integer == bucket.integer);
        *value = bucket;
    }
    return LM_OK;
}

/* Bounds say nothing of a hash, so the column of an engine's file is read. */
static enum lm_code from_values(const struct lm_parquet_file *file,
                                const struct lm_partition_field *field,
                                const struct lm_column *column, struct lm_value *value,
                                bool *single, struct lm_error *err)
{
    int fd = file->fd;
    LM_SCOPED struct lm_data_file *data = NULL;
    LM_TRY(lm_parquet_open(lm_descriptor_source(&fd), file->size, &data, err));
    g_autoptr(lm_field) wanted = lm_field_copy(data->root);
    *single = keep_only(wanted, column->path);
    enum lm_code code = LM_OK;
    for (size_t group = 0; group < data->group_count && *single && code == LM_OK; group++) {
        struct lm_batch_reader *reader = NULL;
        LM_TRY(data->read_group(data, group, wanted, &reader, err));
        for (bool more = true; more && *single && code == LM_OK;) {
            LM_SCOPED struct lm_vector *batch = NULL;
            code = reader->next(reader, &batch, err);
            more = batch != NULL;
            if (code == LM_OK && more)
                code = transform_rows(field, batch, value, single, err);
        }
        reader->free(reader);
    }
    return code;
}

/* Every transform but bucket keeps order, so equal results at both bounds hold in between. */
static enum lm_code from_statistics(const struct lm_parquet_file *file,
                                    const struct lm_partition_field *field,
                                    const struct lm_column *column, struct lm_value *value,
                                    struct lm_error *err)
{
    g_auto(lm_statistics) statistics = lm_file_statistics(file->footer, column);
    bool is_real = column->type.kind == LM_TYPE_FLOAT || column->type.kind == LM_TYPE_DOUBLE;
    if (statistics.nulls == statistics.values)
        return LM_OK;
    if (is_real && statistics.nans != 0)
        return lm_fail(err, LM_INVALID,
                       "column \"%s\" may hold NaN, which is a partition of its own in \"%s\"; "
                       "leave the column out and name its value in a key=value directory",
                       column->path, field->name);
    if (statistics.nulls < 0 || !statistics.lower.present)
        return refuse_unproven(field, column, err);
    if (statistics.nulls > 0)
        return lm_fail(err, LM_INVALID,
                       "column \"%s\" has both nulls and values, which are different partitions of "
                       "\"%s\"; " ONE_FILE_EACH,
                       column->path, field->name);
    if (field->transform == LM_BUCKET &&
        lm_value_compare(column->type, &statistics.lower, &statistics.upper) != 0) {
        bool single = false;
        if (column->node->has_id)
            LM_TRY(from_values(file, field, column, value, &single, err));
        return single ? LM_OK : refuse_spread(field, column, &statistics, err);
    }
    struct lm_value last = {0};
    LM_TRY(lm_transform_apply(field, &statistics.lower, value, err));
    LM_TRY(lm_transform_apply(field, &statistics.upper, &last, err));
    bool same = lm_value_compare(field->result_type, value, &last) == 0;
    lm_value_clear(&last);
    return same ? LM_OK : refuse_spread(field, column, &statistics, err);
}

static enum lm_code from_directory(const struct lm_partition_field *field,
                                   const struct lm_directory_value *directory,
                                   struct lm_value *value, struct lm_error *err)
{
    if (!directory->text ||
        lm_value_parse(field->result_type, directory->text, value, err) == LM_OK)
        return LM_OK;
    err->code = LM_INVALID;
    return lm_error_wrap(err, "directory %s=%s", directory->key, directory->text);
}

/* The value as a snapshot directory would name it, decoded; NULL for null. */
static char *directory_text(const struct lm_partition_field *field, const struct lm_value *value)
{
    struct lm_partition_field copy = *field;
    struct lm_spec alone = {.count = 1, .fields = &copy};
    g_autofree char *directory = lm_partition_path(&alone, value);
    g_autofree char *path = g_strconcat(directory, "/file", NULL);
    g_autoptr(GPtrArray) decoded = NULL;
    struct lm_error ignored;
    if (lm_directory_values(path, &decoded, &ignored) != LM_OK || decoded->len != 1)
        return NULL;
    return g_strdup(((struct lm_directory_value *)decoded->pdata[0])->text);
}

/* Iceberg's Java library writes null as "null", a space as "+", bytes in base64, and times without
 * their trailing zeros. */
static bool is_engines_spelling(const struct lm_partition_field *field, const char *named,
                                const struct lm_value *proven, const char *ours)
{
    if (!named || !proven->present)
        return !proven->present && lm_text_equal(named, "null");
    struct lm_type type = field->result_type;
    if (type.kind == LM_TYPE_BINARY || type.kind == LM_TYPE_FIXED) {
        g_autofree char *base64 = g_base64_encode(proven->bytes, proven->length);
        if (g_str_equal(named, base64))
            return true;
    }
    if (type.kind == LM_TYPE_STRING) {
        g_autofree char *left = g_strdelimit(g_strdup(named), "+", ' ');
        g_autofree char *right = g_strdelimit(g_strdup(ours), "+", ' ');
        return lm_text_equal(left, right);
    }
    struct lm_value value = {0};
    struct lm_error ignored;
    bool same = lm_value_parse(type, named, &value, &ignored) == LM_OK &&
                lm_value_compare(type, proven, &value) == 0;
    lm_value_clear(&value);
    return same;
}

static enum lm_code check_agreement(const struct lm_partition_field *field,
                                    const struct lm_directory_value *directory,
                                    const struct lm_value *proven, struct lm_error *err)
{
    g_autofree char *text = directory_text(field, proven);
    bool agrees = lm_text_equal(text, directory->text) ||
                  is_engines_spelling(field, directory->text, proven, text);
    if (!agrees && field->transform == LM_IDENTITY) {
        struct lm_value named = {0};
        LM_TRY(from_directory(field, directory, &named, err));
        agrees = lm_value_compare(field->result_type, proven, &named) == 0;
        lm_value_clear(&named);
    }
    if (agrees)
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "its directory says %s=%s but its rows say %s; move it to the right directory",
                   directory->key, directory->text ? directory->text : "null",
                   text ? text : "null");
}

static const struct lm_directory_value *directory_for(const struct lm_placement *placement,
                                                      const struct lm_partition_field *field)
{
    GPtrArray *directories = placement->file->directories;
    /* Engines escape a name as Avro does, or as a URL. */
    g_autofree char *as_avro = lm_avro_legal_name(field->name);
    g_autofree char *as_url = g_strdelimit(g_strdup(field->name), " ", '+');
    const struct lm_directory_value *directory = lm_directory_value_find(directories, field->name) ?: lm_directory_value_find(directories, as_avro) ?: lm_directory_value_find(directories, as_url);
    if (directory || field->transform != LM_IDENTITY)
        return directory;
    const struct lm_field *source = lm_schema_find(placement->schema, field->source_id);
    return source ? lm_directory_value_find(directories, source->name) : NULL;
}

static enum lm_code prove_field(const struct lm_placement *placement,
                                const struct lm_partition_field *field, struct lm_value *value,
                                struct lm_error *err)
{
    if (field->transform == LM_VOID)
        return LM_OK;
    if (field->transform == LM_UNKNOWN_TRANSFORM)
        return lm_fail(err, LM_UNSUPPORTED,
                       "the table is partitioned by the unknown transform %s; write with an engine",
                       field->transform_text);
    const struct lm_directory_value *directory = directory_for(placement, field);
    const struct lm_column *column =
        g_hash_table_lookup(placement->columns_by_id, GINT_TO_POINTER(field->source_id));
    bool has_rows = placement->file->footer->rows > 0;
    if (column && has_rows) {
        LM_TRY(from_statistics(placement->file, field, column, value, err));
        return directory ? check_agreement(field, directory, value, err) : LM_OK;
    }
    if (directory && field->transform == LM_IDENTITY)
        return from_directory(field, directory, value, err);
    if (!has_rows)
        return lm_fail(err, LM_INVALID,
                       "it has no rows, so it is in no partition of \"%s\"; remove it",
                       field->name);
    const struct lm_field *source = lm_schema_find(placement->schema, field->source_id);
    return lm_fail(
        err, LM_INVALID, "it lacks column \"%s\", which the table is partitioned by; add it%s",
        source ? source->name : field->name,
        field->transform == LM_IDENTITY ? ", or put the file in a key=value directory" : "");
}

static bool names_a_partition(const struct lm_placement *placement,
                              const struct lm_directory_value *directory)
{
    for (size_t i = 0; i < placement->spec->count; i++)
        if (placement->spec->fields[i].transform != LM_VOID &&
            directory_for(placement, &placement->spec->fields[i]) == directory)
            return true;
    return false;
}

/* Only a partition can carry a directory's value into the table. */
static enum lm_code check_other_directories(const struct lm_placement *placement,
                                            struct lm_error *err)
{
    GPtrArray *directories = placement->file->directories;
    for (size_t i = 0; i < directories->len; i++) {
        const struct lm_directory_value *directory = directories->pdata[i];
        if (names_a_partition(placement, directory) ||
            lm_column_child(placement->file->root, directory->key))
            continue;
        if (!lm_spec_is_unpartitioned(placement->spec) ||
            lm_field_child(placement->schema->root, directory->key))
            return lm_fail(
                err, LM_INVALID,
                "the table is not partitioned by \"%s\", so the value in that directory's "
                "name would be lost; write it as a column, or rename the directory",
                directory->key);
        lm_note(placement->notes,
                "engines do not see the %s= directories, as the table is unpartitioned",
                directory->key);
    }
    return LM_OK;
}

enum lm_code lm_prove_partition(const struct lm_placement *placement, struct lm_new_file *out,
                                struct lm_error *err)
{
    const struct lm_spec *spec = placement->spec;
    out->partition = g_new0(struct lm_value, spec->count);
    out->partition_count = spec->count;
    for (size_t i = 0; i < spec->count; i++)
        LM_TRY(prove_field(placement, &spec->fields[i], &out->partition[i], err));
    return check_other_directories(placement, err);
}

const struct lm_value *lm_partition_supplies(const struct lm_spec *spec,
                                             const struct lm_new_file *file, int field_id)
{
    for (size_t i = 0; i < spec->count; i++)
        if (spec->fields[i].source_id == field_id && spec->fields[i].transform == LM_IDENTITY)
            return &file->partition[i];
    return NULL;
}
