#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/iceberg/partition.h"

static bool parse_parameter(const char *text, const char *prefix, int *parameter)
{
    if (!g_str_has_prefix(text, prefix))
        return false;
    char *end = NULL;
    int64_t number = g_ascii_strtoll(text + strlen(prefix), &end, 10);
    if (number <= 0 || number > INT32_MAX || strcmp(end, "]") != 0)
        return false;
    *parameter = (int)number;
    return true;
}

static enum lm_transform parse_transform(const char *text, int *parameter)
{
    static const char *const names[] = {
        [LM_IDENTITY] = "identity", [LM_YEAR] = "year", [LM_MONTH] = "month",
        [LM_DAY] = "day",           [LM_HOUR] = "hour", [LM_VOID] = "void"};
    g_autofree char *lowered = g_ascii_strdown(text, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (lm_text_equal(lowered, names[i]))
            return (enum lm_transform)i;
    }
    if (parse_parameter(lowered, "bucket[", parameter))
        return LM_BUCKET;
    return parse_parameter(lowered, "truncate[", parameter) ? LM_TRUNCATE : LM_UNKNOWN_TRANSFORM;
}

static struct lm_type result_type(enum lm_transform transform, struct lm_type source)
{
    switch (transform) {
    case LM_IDENTITY:
    case LM_TRUNCATE:
    case LM_VOID:
        return source;
    case LM_DAY:
        return (struct lm_type){.kind = LM_TYPE_DATE};
    case LM_UNKNOWN_TRANSFORM:
        return (struct lm_type){.kind = LM_TYPE_OTHER};
    default:
        return (struct lm_type){.kind = LM_TYPE_INT};
    }
}

static bool fits(enum lm_transform transform, enum lm_type_kind kind)
{
    bool is_timestamp = kind >= LM_TYPE_TIMESTAMP && kind <= LM_TYPE_TIMESTAMPTZ_NS;
    switch (transform) {
    case LM_BUCKET:
        return kind < LM_TYPE_STRUCT && kind != LM_TYPE_BOOLEAN && kind != LM_TYPE_FLOAT &&
               kind != LM_TYPE_DOUBLE;
    case LM_TRUNCATE:
        return kind == LM_TYPE_INT || kind == LM_TYPE_LONG || kind == LM_TYPE_DECIMAL ||
               kind == LM_TYPE_STRING || kind == LM_TYPE_BINARY;
    case LM_YEAR:
    case LM_MONTH:
    case LM_DAY:
        return is_timestamp || kind == LM_TYPE_DATE;
    case LM_HOUR:
        return is_timestamp;
    default:
        return kind < LM_TYPE_STRUCT;
    }
}

static void append_field(struct lm_spec *spec, struct lm_partition_field field, const char *name,
                         const char *transform_text)
{
    field.name = g_strdup(name);
    field.transform_text = g_strdup(transform_text);
    field.transform = parse_transform(transform_text, &field.parameter);
    field.result_type = result_type(field.transform, field.source_type);
    spec->fields = g_renew(struct lm_partition_field, spec->fields, spec->count + 1);
    spec->fields[spec->count++] = field;
}

struct lm_spec *lm_spec_new(int id)
{
    struct lm_spec *spec = g_new0(struct lm_spec, 1);
    spec->id = id;
    return spec;
}

enum lm_code lm_spec_add(struct lm_spec *spec, const struct lm_field *source, const char *name,
                         const char *transform_text, struct lm_error *err)
{
    int parameter = 0;
    enum lm_transform transform = parse_transform(transform_text, &parameter);
    if (transform == LM_UNKNOWN_TRANSFORM)
        return lm_fail(err, LM_INVALID,
                       "\"%s\" is not a partition transform; use identity, year, month, day, hour, "
                       "bucket[N] or truncate[N]",
                       transform_text);
    g_autofree char *type = lm_type_name(source->type);
    if (!fits(transform, source->type.kind))
        return lm_fail(err, LM_INVALID,
                       "column %s is a %s, which can't be partitioned by %s; choose another "
                       "column or transform",
                       source->name, type, transform_text);
    if (spec->count == LM_SPEC_MAX_FIELDS)
        return lm_fail(err, LM_INVALID, "the limit is %d partition fields", LM_SPEC_MAX_FIELDS);
    for (size_t i = 0; i < spec->count; i++) {
        const struct lm_partition_field *other = &spec->fields[i];
        /* Java refuses to load a spec with two time transforms of one column. */
        bool both_times = transform >= LM_YEAR && transform <= LM_HOUR &&
                          other->transform >= LM_YEAR && other->transform <= LM_HOUR;
        if (strcmp(other->name, name) == 0 || (other->source_id == source->id && both_times))
            return lm_fail(err, LM_INVALID, "the partition field %s repeats %s; keep one of them",
                           name, other->name);
    }
    struct lm_partition_field field = {.field_id = LM_FIRST_PARTITION_FIELD_ID + (int)spec->count,
                                       .source_id = source->id,
                                       .source_type = source->type};
    append_field(spec, field, name, transform_text);
    return LM_OK;
}

static enum lm_code parse_field(const cJSON *json, GHashTable *columns, struct lm_spec *spec,
                                struct lm_error *err)
{
    const char *name = lm_json_string(json, "name");
    const char *transform = lm_json_string(json, "transform");
    int64_t source_id = lm_json_int(json, "source-id", -1);
    const cJSON *source_ids = lm_json_get(json, "source-ids");
    if (source_id < 0 && cJSON_IsArray(source_ids))
        lm_json_as_int(source_ids->child, &source_id);
    int64_t id = lm_json_int(json, "field-id", LM_FIRST_PARTITION_FIELD_ID + (int64_t)spec->count);
    if (!name || !transform || source_id < 0 || source_id > INT32_MAX || id < 0 || id > INT32_MAX)
        return lm_fail(err, LM_CORRUPT, "a partition field lacks its name, transform or ids");
    if (spec->count == LM_SPEC_MAX_FIELDS)
        return lm_fail(err, LM_CORRUPT, "a partition spec is past the limit of %d fields",
                       LM_SPEC_MAX_FIELDS);
    struct lm_partition_field field = {.field_id = (int)id, .source_id = (int)source_id};
    const struct lm_field *source = g_hash_table_lookup(columns, &field.source_id);
    field.source_type = source && source->type.kind < LM_TYPE_STRUCT
                            ? source->type
                            : (struct lm_type){.kind = LM_TYPE_OTHER};
    append_field(spec, field, name, transform);
    return LM_OK;
}

enum lm_code lm_spec_parse(const cJSON *json, GHashTable *columns, struct lm_spec **spec,
                           struct lm_error *err)
{
    const cJSON *fields = cJSON_IsArray(json) ? json : lm_json_get(json, "fields");
    int64_t id = lm_json_int(json, "spec-id", 0);
    if (id < 0 || id > INT32_MAX || (fields && !cJSON_IsArray(fields)))
        return lm_fail(err, LM_CORRUPT, "a partition spec has a bad id or bad fields");
    struct lm_spec *made = lm_spec_new((int)id);
    for (const cJSON *item = fields ? fields->child : NULL; item; item = item->next) {
        if (parse_field(item, columns, made, err) != LM_OK) {
            lm_spec_free(made);
            return err->code;
        }
    }
    *spec = made;
    return LM_OK;
}

struct lm_spec *lm_spec_copy(const struct lm_spec *spec)
{
    struct lm_spec *copy = lm_spec_new(spec->id);
    for (size_t i = 0; i < spec->count; i++)
        append_field(copy, spec->fields[i], spec->fields[i].name, spec->fields[i].transform_text);
    return copy;
}

void lm_spec_free(struct lm_spec *spec)
{
    if (!spec)
        return;
    for (size_t i = 0; i < spec->count; i++) {
        g_free(spec->fields[i].name);
        g_free(spec->fields[i].transform_text);
    }
    g_free(spec->fields);
    g_free(spec);
}

bool lm_spec_is_unpartitioned(const struct lm_spec *spec)
{
    for (size_t i = 0; i < spec->count; i++) {
        if (spec->fields[i].transform != LM_VOID)
            return false;
    }
    return true;
}

cJSON *lm_spec_to_json(const struct lm_spec *spec)
{
    cJSON *json = cJSON_CreateObject();
    lm_json_set_int(json, "spec-id", spec->id);
    cJSON *fields = cJSON_AddArrayToObject(json, "fields");
    for (size_t i = 0; i < spec->count; i++) {
        cJSON *item = lm_json_append_object(fields);
        lm_json_set_string(item, "name", spec->fields[i].name);
        lm_json_set_string(item, "transform", spec->fields[i].transform_text);
        lm_json_set_int(item, "source-id", spec->fields[i].source_id);
        lm_json_set_int(item, "field-id", spec->fields[i].field_id);
    }
    return json;
}
