#include "lakemount/value/cast.h"

#include <math.h>

enum {
    UUID_BYTES = 16,
    MAX_DIGITS = 38,
    SHOWN_BYTES = 80
};

/* Nanoseconds in one tick of a date or a timestamp; 0 for other types. */
static int64_t tick_of(struct lm_type type)
{
    switch (type.kind) {
    case LM_TYPE_DATE:
        return INT64_C(86400000000000);
    case LM_TYPE_TIMESTAMP:
    case LM_TYPE_TIMESTAMPTZ:
        return 1000;
    case LM_TYPE_TIMESTAMP_NS:
    case LM_TYPE_TIMESTAMPTZ_NS:
        return 1;
    default:
        return 0;
    }
}

static bool is_integer(struct lm_type type)
{
    return type.kind == LM_TYPE_INT || type.kind == LM_TYPE_LONG;
}

bool lm_type_casts(struct lm_type from, struct lm_type to)
{
    if (is_integer(from) || from.kind == LM_TYPE_DECIMAL)
        return is_integer(to) || to.kind == LM_TYPE_DECIMAL ||
               (is_integer(from) && lm_type_is_real(to));
    if (lm_type_is_real(from))
        return lm_type_is_real(to);
    if (lm_type_has_bytes(from))
        return lm_type_has_bytes(to);
    if (tick_of(from))
        return tick_of(to) != 0;
    return from.kind == to.kind && from.kind < LM_TYPE_STRUCT;
}

static __int128 power_of_ten(int exponent)
{
    __int128 power = 1;
    for (int i = 0; i < MIN(exponent, MAX_DIGITS); i++)
        power *= 10;
    return power;
}

/* Takes an integer, decimal, date or time to another unit and range. */
struct rescaling {
    __int128 multiplier;
    __int128 divisor;
    __int128 lowest;
    __int128 highest;
};

static struct rescaling plan_rescaling(struct lm_type from, struct lm_type to)
{
    struct rescaling plan = {power_of_ten(to.scale - from.scale),
                             power_of_ten(from.scale - to.scale), INT64_MIN, INT64_MAX};
    if (tick_of(from) && tick_of(to)) {
        plan.multiplier = MAX(tick_of(from) / tick_of(to), 1);
        plan.divisor = MAX(tick_of(to) / tick_of(from), 1);
    }
    if (to.kind == LM_TYPE_DECIMAL) {
        plan.highest = power_of_ten(to.precision) - 1;
        plan.lowest = -plan.highest;
    } else if (to.kind == LM_TYPE_INT || to.kind == LM_TYPE_DATE) {
        plan.lowest = INT32_MIN;
        plan.highest = INT32_MAX;
    } else if (to.kind == LM_TYPE_TIME) {
        plan.lowest = 0;
        plan.highest = INT64_C(86400000000) - 1;
    }
    return plan;
}

static bool append_rescaled(struct lm_vector *out, const struct rescaling *plan,
                            const struct lm_vector *in, size_t row)
{
    __int128 number =
        in->type.kind == LM_TYPE_DECIMAL ? lm_vector_decimal(in, row) : lm_vector_integer(in, row);
    if (plan->divisor != 1) {
        if (number % plan->divisor != 0)
            return false;
        number /= plan->divisor;
    }
    if (__builtin_mul_overflow(number, plan->multiplier, &number) || number < plan->lowest ||
        number > plan->highest)
        return false;
    if (out->type.kind == LM_TYPE_DECIMAL)
        lm_vector_append_decimal(out, number);
    else
        lm_vector_append_integer(out, (int64_t)number);
    return true;
}

static bool append_real(struct lm_vector *out, const struct lm_vector *in, size_t row)
{
    bool was_real = lm_type_is_real(in->type);
    double real = was_real ? lm_vector_real(in, row) : (double)lm_vector_integer(in, row);
    if (!was_real && (__int128)real != lm_vector_integer(in, row))
        return false;
    if (out->type.kind == LM_TYPE_FLOAT && !isnan(real) && (double)(float)real != real)
        return false;
    lm_vector_append_real(out, real);
    return true;
}

static bool append_uuid_of_text(struct lm_vector *out, struct lm_bytes bytes)
{
    g_autofree char *text = g_strndup(bytes.data, bytes.length);
    struct lm_value value = {0};
    struct lm_error ignored;
    if (strlen(text) != bytes.length || lm_value_parse(out->type, text, &value, &ignored) != LM_OK)
        return false;
    lm_vector_append_value(out, &value);
    lm_value_clear(&value);
    return true;
}

static bool append_bytes(struct lm_vector *out, const struct lm_vector *in, size_t row)
{
    struct lm_bytes bytes = lm_vector_bytes(in, row);
    enum lm_type_kind to = out->type.kind;
    if (to == LM_TYPE_UUID && (in->type.kind == LM_TYPE_STRING || bytes.length != UUID_BYTES))
        return append_uuid_of_text(out, bytes);
    if (to == LM_TYPE_FIXED && bytes.length != (size_t)out->type.precision)
        return false;
    if (to == LM_TYPE_STRING && in->type.kind == LM_TYPE_UUID) {
        struct lm_value value = lm_vector_value(in, row);
        g_autofree char *text = lm_value_text(in->type, &value);
        lm_value_clear(&value);
        lm_vector_append_bytes(out, text, strlen(text));
        return true;
    }
    lm_vector_append_bytes(out, bytes.data, bytes.length);
    return true;
}

static enum lm_code refuse(const struct lm_vector *vector, size_t row, struct lm_type to,
                           struct lm_error *err)
{
    struct lm_value value = lm_vector_value(vector, row);
    g_autofree char *text = lm_value_text(vector->type, &value);
    g_autofree char *name = lm_type_name(to);
    lm_value_clear(&value);
    return lm_fail(err, LM_INVALID, "the value %.*s does not fit the type %s", SHOWN_BYTES, text,
                   name);
}

enum lm_code lm_vector_cast(const struct lm_vector *vector, struct lm_type to,
                            struct lm_vector **cast, size_t *row, struct lm_error *err)
{
    if (lm_type_equal(vector->type, to)) {
        *cast = lm_ref(vector);
        return LM_OK;
    }
    struct rescaling plan = plan_rescaling(vector->type, to);
    bool to_real = lm_type_is_real(to);
    LM_SCOPED struct lm_vector *out = lm_vector_new(to, 0, vector->length);
    for (size_t i = 0; i < vector->length; i++) {
        bool fits = true;
        if (lm_vector_is_null(vector, i))
            lm_vector_append_null(out);
        else if (lm_type_has_bytes(to))
            fits = append_bytes(out, vector, i);
        else
            fits = to_real ? append_real(out, vector, i) : append_rescaled(out, &plan, vector, i);
        if (!fits)
            return refuse(vector, *row = i, to, err);
    }
    *cast = g_steal_pointer(&out);
    return LM_OK;
}
