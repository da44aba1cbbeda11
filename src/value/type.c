#include <glib.h>
#include <stdint.h>
#include <string.h>

#include "lakemount/value/type.h"

static const char *const names[] = {
    [LM_TYPE_BOOLEAN] = "boolean",
    [LM_TYPE_INT] = "int",
    [LM_TYPE_LONG] = "long",
    [LM_TYPE_FLOAT] = "float",
    [LM_TYPE_DOUBLE] = "double",
    [LM_TYPE_DECIMAL] = "decimal",
    [LM_TYPE_DATE] = "date",
    [LM_TYPE_TIME] = "time",
    [LM_TYPE_TIMESTAMP] = "timestamp",
    [LM_TYPE_TIMESTAMPTZ] = "timestamptz",
    [LM_TYPE_TIMESTAMP_NS] = "timestamp_ns",
    [LM_TYPE_TIMESTAMPTZ_NS] = "timestamptz_ns",
    [LM_TYPE_STRING] = "string",
    [LM_TYPE_UUID] = "uuid",
    [LM_TYPE_FIXED] = "fixed",
    [LM_TYPE_BINARY] = "binary",
    [LM_TYPE_STRUCT] = "struct",
    [LM_TYPE_LIST] = "list",
    [LM_TYPE_MAP] = "map",
    [LM_TYPE_OTHER] = "unknown",
};

char *lm_type_name(struct lm_type type)
{
    if (type.kind == LM_TYPE_DECIMAL)
        return g_strdup_printf("decimal(%d, %d)", type.precision, type.scale);
    if (type.kind == LM_TYPE_FIXED)
        return g_strdup_printf("fixed[%d]", type.precision);
    return g_strdup(names[type.kind]);
}

/* Takes a number within limit, spaces round it, and the character that must follow. */
static bool take_parameter(const char **text, int limit, char closer, int *value)
{
    char *end = NULL;
    int64_t number = g_ascii_strtoll(*text, &end, 10);
    if (end == *text || number < 0 || number > limit)
        return false;
    end += strspn(end, " ");
    *value = (int)number;
    *text = end + 1;
    return *end == closer;
}

struct lm_type lm_type_parse(const char *name)
{
    static const struct lm_type other = {.kind = LM_TYPE_OTHER};
    struct lm_type type = {0};
    if (g_ascii_strncasecmp(name, "decimal(", strlen("decimal(")) == 0) {
        name += strlen("decimal(");
        type.kind = LM_TYPE_DECIMAL;
        return take_parameter(&name, LM_MAX_PRECISION, ',', &type.precision) &&
                       take_parameter(&name, 2 * LM_MAX_PRECISION, ')', &type.scale)
                   ? type
                   : other;
    }
    if (g_ascii_strncasecmp(name, "fixed[", strlen("fixed[")) == 0) {
        name += strlen("fixed[");
        type.kind = LM_TYPE_FIXED;
        return take_parameter(&name, INT32_MAX, ']', &type.precision) ? type : other;
    }
    for (; type.kind < LM_TYPE_STRUCT; type.kind++) {
        if (type.kind != LM_TYPE_DECIMAL && type.kind != LM_TYPE_FIXED &&
            g_ascii_strcasecmp(name, names[type.kind]) == 0)
            return type;
    }
    return other;
}

bool lm_type_promotes(struct lm_type from, struct lm_type to)
{
    if (from.kind != to.kind)
        return (from.kind == LM_TYPE_INT && to.kind == LM_TYPE_LONG) ||
               (from.kind == LM_TYPE_FLOAT && to.kind == LM_TYPE_DOUBLE);
    if (from.kind == LM_TYPE_DECIMAL)
        return from.scale == to.scale && from.precision <= to.precision;
    return from.kind != LM_TYPE_FIXED || from.precision == to.precision;
}

bool lm_type_is_integral(struct lm_type type)
{
    return type.kind <= LM_TYPE_LONG ||
           (type.kind >= LM_TYPE_DATE && type.kind <= LM_TYPE_TIMESTAMPTZ_NS);
}

bool lm_type_is_real(struct lm_type type)
{
    return type.kind == LM_TYPE_FLOAT || type.kind == LM_TYPE_DOUBLE;
}
