/* Refuses valid Parquet that a common Iceberg engine fails on or misreads. Files are committed byte
 * for byte, so one such file would spoil the table for that engine. */
#include "lakemount/format/parquet/arrow_schema.h"
#include "lakemount/iceberg/datafile/parquet_file.h"

enum {
    BYTE_STREAM_SPLIT = 9
};

static enum lm_code refuse(const char *column, const char *what, const char *remedy,
                           struct lm_error *err)
{
    return lm_fail(err, LM_INVALID, "column \"%s\" %s; %s", column, what, remedy);
}

static enum lm_code refuse_untyped(const struct lm_column *column, struct lm_error *err)
{
    const char *path = column->path;
    enum lm_parquet_logical logical = column->node->logical.kind;
    if (logical == LM_LOGICAL_LIST || logical == LM_LOGICAL_MAP ||
        column->node->repetition == LM_PARQUET_REPEATED)
        return refuse(path, "is a list or map in an old Parquet layout that engines misread",
                      "rewrite the file with pyarrow or DuckDB (Spark: writeLegacyFormat=false)",
                      err);
    switch (logical) {
    case LM_LOGICAL_NULL:
        return refuse(path, "has no type, as it holds only nulls",
                      "give it one when writing (pandas: astype; pyarrow: cast)", err);
    case LM_LOGICAL_DECIMAL:
        return refuse(path, "is a decimal outside Iceberg's range",
                      "cast it to one of at most 38 digits", err);
    case LM_LOGICAL_FLOAT16:
        return refuse(path, "is a 16-bit float, which Iceberg lacks", "cast it to float32", err);
    case LM_LOGICAL_INTERVAL:
        return refuse(path, "is an interval, which Iceberg lacks",
                      "write it as a number of seconds or days", err);
    case LM_LOGICAL_VARIANT:
        return refuse(path, "is a variant, which can't be published",
                      "write it as JSON in a string", err);
    case LM_LOGICAL_GEOMETRY:
    case LM_LOGICAL_GEOGRAPHY:
        return refuse(path, "has a spatial type, which can't be published",
                      "write it as plain binary (WKB)", err);
    default:
        return refuse(path, "has a Parquet type that Iceberg lacks",
                      "cast it to a number, string, binary, date or timestamp", err);
    }
}

/* Trino takes the stored bits as signed, which is right only while the top one is clear. Iceberg's
 * Java library, and so Spark, refuses 64 unsigned bits whatever they hold. */
static enum lm_code check_unsigned(const struct lm_parquet_footer *footer,
                                   const struct lm_column *column, struct lm_error *err)
{
    if (column->node->physical == LM_PARQUET_INT64)
        return refuse(column->path, "is an unsigned 64-bit integer, which Iceberg lacks",
                      "cast it to int64 or decimal(20, 0)", err);
    g_auto(lm_statistics) statistics = lm_file_statistics(footer, column);
    if (column->type.kind == LM_TYPE_INT || statistics.nulls == statistics.values ||
        (statistics.upper.present && statistics.upper.integer <= INT32_MAX))
        return LM_OK;
    return refuse(column->path,
                  "is an unsigned 32-bit integer that may exceed 2147483647, which engines would "
                  "read as negative",
                  "cast it to int64", err);
}

static enum lm_code check_type(const struct lm_parquet_footer *footer,
                               const struct lm_column *column, struct lm_error *err)
{
    const struct lm_parquet_annotation *logical = &column->node->logical;
    if (logical->kind == LM_LOGICAL_TIME && logical->unit != LM_MICROS)
        return refuse(column->path, "is a time of day that is not in microseconds, as Iceberg's is",
                      "cast it to time64[us]", err);
    if (column->type.kind == LM_TYPE_OTHER)
        return refuse_untyped(column, err);
    if (column->type.kind == LM_TYPE_TIMESTAMPTZ && logical->unit == LM_MILLIS)
        return refuse(column->path, "has zoned timestamps in milliseconds, which Trino can't read",
                      LM_WRITE_MICROSECONDS, err);
    if (logical->kind == LM_LOGICAL_JSON)
        return refuse(column->path, "is marked as JSON, which PyIceberg can't read",
                      "cast it to a plain string", err);
    return logical->is_unsigned ? check_unsigned(footer, column, err) : LM_OK;
}

static enum lm_code check_chunk(const struct lm_column *column,
                                const struct lm_parquet_chunk *chunk, struct lm_error *err)
{
    static const char *const unreadable[] = {
        [LM_PARQUET_LZO] = "LZO", [LM_PARQUET_BROTLI] = "Brotli", [LM_PARQUET_LZ4_RAW] = "LZ4_RAW"};
    const char *codec = (size_t)chunk->codec < G_N_ELEMENTS(unreadable) ? unreadable[chunk->codec]
                                                                        : "an unknown codec";
    if (codec)
        return lm_fail(err, LM_INVALID,
                       "column \"%s\" is compressed with %s, which some engines can't read; write "
                       "it with zstd, snappy or gzip",
                       column->path, codec);
    if (chunk->encodings >> BYTE_STREAM_SPLIT)
        return refuse(column->path,
                      "uses BYTE_STREAM_SPLIT or a newer encoding, which some engines can't read",
                      "write it with the default encodings (DuckDB: PARQUET_VERSION V1)", err);
    return LM_OK;
}

static enum lm_code check_column(const struct lm_parquet_footer *footer,
                                 const struct lm_column *column, struct lm_error *err)
{
    if (*column->path)
        LM_TRY(check_type(footer, column, err));
    for (size_t i = 0; i < column->children->len; i++)
        LM_TRY(check_column(footer, column->children->pdata[i], err));
    for (size_t i = 0; column->children->len == 0 && i < footer->row_group_count; i++)
        LM_TRY(check_chunk(column, &footer->row_groups[i].chunks[column->node->leaf], err));
    return LM_OK;
}

/* Types whose meaning lies only in the Arrow schema, so that a copy of the values would lose it. */
static void check_arrow_meaning(void *context, const struct lm_arrow_field *field)
{
    struct lm_error *err = context;
    if (err->code != LM_OK)
        return;
    if (field->type == LM_ARROW_DURATION)
        refuse(field->name, "is a duration, which Iceberg lacks",
               "write it as a number of seconds or days", err);
    else if (g_str_has_prefix(field->extension, "pandas."))
        refuse(field->name,
               "is a pandas period or interval, which PyIceberg can't read and others show as bare "
               "numbers",
               "convert it (dt.to_timestamp() or astype(str))", err);
}

enum lm_code lm_check_convertible(const struct lm_parquet_footer *footer, struct lm_error *err)
{
    err->code = LM_OK;
    lm_arrow_schema_visit(footer->arrow_schema.start, footer->arrow_schema.length,
                          check_arrow_meaning, err);
    return err->code;
}

static void check_arrow_field(void *context, const struct lm_arrow_field *field)
{
    static const char *const utc[] = {"", "UTC", "Etc/UTC", "+00:00", "Z", NULL};
    struct lm_error *err = context;
    check_arrow_meaning(err, field);
    if (err->code != LM_OK)
        return;
    if (field->type == LM_ARROW_RARE_DECIMAL)
        refuse(field->name,
               "is marked as a decimal of other than 128 bits, which PyIceberg can't read",
               "cast it to decimal128", err);
    else if (field->type == LM_ARROW_LIST_VIEW)
        refuse(field->name, "is marked as a list view, which PyIceberg can't read",
               "write it as a plain list", err);
    else if (!g_strv_contains(utc, field->time_zone))
        lm_fail(err, LM_INVALID,
                "column \"%s\" is marked with the time zone %s, which PyIceberg can't read; "
                "convert it to UTC (pandas: dt.tz_convert('UTC'))",
                field->name, field->time_zone);
}

/* The first column below parent that has an id, or that lacks one. */
static const struct lm_column *find_by_id_presence(const struct lm_column *parent, bool has_id)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        const struct lm_column *child = parent->children->pdata[i];
        const struct lm_column *found =
            child->node->has_id == has_id ? child : find_by_id_presence(child, has_id);
        if (found)
            return found;
    }
    return NULL;
}

enum lm_code lm_check_portable(const struct lm_parquet_file *file, struct lm_error *err)
{
    LM_TRY(check_column(file->footer, file->root, err));
    const struct lm_column *with = find_by_id_presence(file->root, true);
    const struct lm_column *without = find_by_id_presence(file->root, false);
    if (with && without)
        return lm_fail(err, LM_INVALID,
                       "column \"%s\" has a field id but \"%s\" has none, so engines would read it "
                       "as null; write ids for all columns or for none",
                       with->path, without->path);
    struct lm_thrift_bytes arrow = file->footer->arrow_schema;
    err->code = LM_OK;
    lm_arrow_schema_visit(arrow.start, arrow.length, check_arrow_field, err);
    return err->code;
}
