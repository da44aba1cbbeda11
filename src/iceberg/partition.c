#include "lakemount/iceberg/partition.h"

#include <inttypes.h>
#include <math.h>
#include <murmurhash.h>
#include <string.h>

#include "lakemount/base/clock.h"

#define NULL_PARTITION "__HIVE_DEFAULT_PARTITION__"

enum {
    EPOCH_YEAR = 1970
};

static int64_t microseconds(struct lm_type type, int64_t ticks)
{
    bool nanoseconds = type.kind == LM_TYPE_TIMESTAMP_NS || type.kind == LM_TYPE_TIMESTAMPTZ_NS;
    return nanoseconds ? lm_floor_div(ticks, 1000) : ticks;
}

static int64_t bucket(const struct lm_partition_field *field, const struct lm_value *source)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    if (lm_type_is_integral(field->source_type)) {
        struct lm_value wide = {.present = true,
                                .integer = microseconds(field->source_type, source->integer)};
        lm_value_serialize((struct lm_type){.kind = LM_TYPE_LONG}, &wide, bytes);
    } else {
        lm_value_serialize(field->source_type, source, bytes);
    }
    uint32_t hash = 0;
    lmmh_x86_32(bytes->str, (unsigned)bytes->len, 0, &hash);
    return (hash & INT32_MAX) % (uint32_t)field->parameter;
}

static __int128 round_down(__int128 number, int width)
{
    return number - (number % width + width) % width;
}

static struct lm_value truncated(const struct lm_partition_field *field,
                                 const struct lm_value *source)
{
    enum lm_type_kind kind = field->source_type.kind;
    if (kind == LM_TYPE_DECIMAL)
        return lm_value_of_decimal(round_down(lm_value_unscaled(source), field->parameter));
    if (kind == LM_TYPE_INT || kind == LM_TYPE_LONG) {
        /* At the bottom of the range this wraps, as it does in Java. */
        __int128 rounded = round_down(source->integer, field->parameter);
        return (struct lm_value){
            .present = true, .integer = kind == LM_TYPE_INT ? (int32_t)rounded : (int64_t)rounded};
    }
    size_t length = 0;
    for (int units = 0; length < source->length; length++) {
        bool starts_unit = kind != LM_TYPE_STRING || (source->bytes[length] & 0xc0) != 0x80;
        if (starts_unit && units++ == field->parameter)
            break;
    }
    return lm_value_of_bytes(source->bytes, length);
}

static int64_t time_ordinal(const struct lm_partition_field *field, int64_t ticks)
{
    int64_t hours =
        field->source_type.kind == LM_TYPE_DATE
            ? ticks * 24
            : lm_floor_div(microseconds(field->source_type, ticks), INT64_C(3600000000));
    if (field->transform == LM_HOUR)
        return hours;
    int64_t days = lm_floor_div(hours, 24);
    if (field->transform == LM_DAY)
        return days;
    struct lm_date date = lm_date_from_days(days);
    int64_t years = date.year - EPOCH_YEAR;
    return field->transform == LM_YEAR ? years : years * 12 + date.month - 1;
}

enum lm_code lm_transform_apply(const struct lm_partition_field *field,
                                const struct lm_value *source, struct lm_value *result,
                                struct lm_error *err)
{
    *result = (struct lm_value){0};
    if (field->transform == LM_UNKNOWN_TRANSFORM)
        return lm_fail(err, LM_UNSUPPORTED,
                       "the partition transform \"%s\" of %s is not supported; write to this table "
                       "with an engine that knows it",
                       field->transform_text, field->name);
    if (!source->present || field->transform == LM_VOID)
        return LM_OK;
    if (field->transform == LM_IDENTITY)
        *result = lm_value_copy(source);
    else if (field->transform == LM_TRUNCATE)
        *result = truncated(field, source);
    else if (field->transform == LM_BUCKET)
        *result = (struct lm_value){.present = true, .integer = bucket(field, source)};
    else
        *result =
            (struct lm_value){.present = true, .integer = time_ordinal(field, source->integer)};
    return LM_OK;
}

static char *readable(const struct lm_partition_field *field, const struct lm_value *value)
{
    int64_t ordinal = (int32_t)value->integer;
    if (field->transform == LM_YEAR)
        return g_strdup_printf("%04" PRId64, EPOCH_YEAR + ordinal);
    if (field->transform == LM_MONTH)
        return g_strdup_printf("%04" PRId64 "-%02d", EPOCH_YEAR + lm_floor_div(ordinal, 12),
                               (int)((ordinal % 12 + 12) % 12) + 1);
    if (field->transform != LM_HOUR)
        return lm_value_text(field->result_type, value);
    struct lm_value day = {.present = true, .integer = lm_floor_div(ordinal, 24)};
    g_autofree char *date = lm_value_text((struct lm_type){.kind = LM_TYPE_DATE}, &day);
    return g_strdup_printf("%s-%02d", date, (int)(ordinal - day.integer * 24));
}

static void append_escaped(GString *out, const char *text, size_t length, bool escape_first)
{
    for (const char *at = text, *end = text + length; at < end;) {
        gunichar c = g_utf8_get_char_validated(at, end - at);
        bool safe = g_unichar_validate(c) && !g_unichar_iscntrl(c) &&
                    !strchr("\"#%'*/:=?\\[]^{}", *at) && !(escape_first && at == text);
        const char *next = safe ? g_utf8_next_char(at) : at + 1;
        if (safe)
            g_string_append_len(out, at, next - at);
        else
            g_string_append_printf(out, "%%%02X", (unsigned char)*at);
        at = next;
    }
}

static void append_value(GString *out, const struct lm_partition_field *field,
                         const struct lm_value *value)
{
    if (!value->present) {
        g_string_append(out, NULL_PARTITION);
        return;
    }
    g_autofree char *text = readable(field, value);
    enum lm_type_kind kind = field->result_type.kind;
    size_t length = kind == LM_TYPE_STRING || kind == LM_TYPE_OTHER ? value->length : strlen(text);
    /* DuckDB takes these words for null before it decodes. */
    append_escaped(out, text, length,
                   g_ascii_strcasecmp(text, "null") == 0 || strcmp(text, NULL_PARTITION) == 0);
}

char *lm_partition_path(const struct lm_spec *spec, const struct lm_value *values)
{
    GString *out = g_string_new(NULL);
    for (size_t i = 0; i < spec->count; i++) {
        const struct lm_partition_field *field = &spec->fields[i];
        if (field->transform == LM_VOID)
            continue;
        if (out->len > 0)
            g_string_append_c(out, '/');
        /* Readers skip directories whose names start with these. */
        append_escaped(out, field->name, strlen(field->name),
                       field->name[0] == '_' || field->name[0] == '.');
        append_value(g_string_append_c(out, '='), field, &values[i]);
    }
    return g_string_free(out, FALSE);
}

static void append_key(GString *out, struct lm_type type, const struct lm_value *value)
{
    if (lm_type_is_integral(type)) {
        g_string_append_printf(out, "%" PRId64, value->integer);
    } else if (lm_type_is_real(type)) {
        g_string_append_printf(out, "%a", isnan(value->real) ? NAN : value->real);
    } else if (type.kind == LM_TYPE_DECIMAL) {
        g_autofree char *text = lm_value_text(type, value);
        g_string_append(out, text);
    } else if (value->length > 0) {
        append_escaped(out, (const char *)value->bytes, value->length, false);
    }
}

char *lm_partition_key(const struct lm_spec *spec, const struct lm_value *values)
{
    GString *out = g_string_new(NULL);
    g_string_printf(out, "%d", spec->id);
    for (size_t i = 0; i < spec->count; i++) {
        if (spec->fields[i].transform == LM_VOID)
            continue;
        g_string_append(out, values[i].present ? "/" : "/?");
        if (values[i].present)
            append_key(out, spec->fields[i].result_type, &values[i]);
    }
    return g_string_free(out, FALSE);
}
