/* The type that holds every value of a profile. */
#include "input/profile.h"
#include "lakemount/base/notes.h"

static bool holds_numbers(const struct lm_profile *column, const struct lm_number_profile *numbers)
{
    bool is_typed = column->terms->type != LM_CONTRACT_ANY;
    return (is_typed || column->counts[LM_CLASS_TEXT] == 0) && !(numbers->traits & LM_UNREADABLE);
}

void lm_profile_settle_mark(struct lm_profile *root, char delimiter)
{
    int commas_over_points = 0;
    for (size_t i = 0; root->children && i < root->children->len; i++) {
        const struct lm_profile *column = root->children->pdata[i];
        /* Between commas, "1,2" is as likely a list, unless the contract says it is a number. */
        commas_over_points += holds_numbers(column, &column->with_comma) &&
                              column->with_comma.traits & LM_SHOWS_MARK &&
                              (delimiter != ',' || column->terms->type != LM_CONTRACT_ANY);
        commas_over_points -=
            holds_numbers(column, &column->with_point) && column->with_point.traits & LM_SHOWS_MARK;
    }
    bool shows_grouping = false;
    for (size_t i = 0; root->children && i < root->children->len; i++) {
        struct lm_profile *column = root->children->pdata[i];
        if (commas_over_points > 0)
            column->with_point = column->with_comma;
        shows_grouping |= holds_numbers(column, &column->with_point) &&
                          column->with_point.traits & LM_GROUPED_FRACTION;
    }
    /* With no fraction to show otherwise, 192.168.100.200 and 555 123 456 are not numbers.
     * Nor are they if the whole column is like them. */
    for (size_t i = 0; root->children && i < root->children->len; i++) {
        struct lm_number_profile *numbers = &((lm_profile *)root->children->pdata[i])->with_point;
        if (numbers->traits & LM_GROUPED && !(numbers->traits & LM_SHOWS_MARK) &&
            !(shows_grouping && numbers->traits & LM_UNLIKE_CODE))
            numbers->traits |= LM_UNREADABLE;
    }
}

/* A string if no type holds them all. Precision is left to spare, for later files. */
static struct lm_type type_of_numbers(const struct lm_profile *self)
{
    const struct lm_number_profile *numbers = &self->with_point;
    enum lm_contract_type stated = self->terms->type;
    unsigned traits = numbers->traits;
    int scale = numbers->most_decimals;
    int precision = numbers->whole_digits + scale;
    bool only_codes = traits & LM_BARE_EXPONENT && !(traits & (LM_NEEDS_DOUBLE | LM_SHOWS_MARK));
    if (stated == LM_CONTRACT_ANY &&
        (traits & LM_UNREADABLE || !(traits & LM_HAS_DIGITS) || only_codes))
        return (struct lm_type){.kind = LM_TYPE_STRING};
    if (stated == LM_CONTRACT_INTEGER)
        return traits & LM_NO_LONG ? (struct lm_type){LM_TYPE_DECIMAL, LM_MAX_PRECISION, 0}
                                   : (struct lm_type){.kind = LM_TYPE_LONG};
    /* Programs print doubles with up to 17 digits, and decimals at one scale. */
    bool prefers_double = traits & (LM_NEEDS_DOUBLE | LM_BARE_EXPONENT) ||
                          precision > LM_MAX_PRECISION ||
                          (numbers->most_digits > 15 && numbers->fewest_decimals < scale) ||
                          (stated == LM_CONTRACT_NUMBER && scale == 0);
    if (prefers_double && !(traits & LM_NO_DOUBLE))
        return (struct lm_type){.kind = LM_TYPE_DOUBLE};
    if (precision > LM_MAX_PRECISION || traits & LM_NOT_FINITE)
        return (struct lm_type){.kind =
                                    stated == LM_CONTRACT_ANY ? LM_TYPE_STRING : LM_TYPE_DOUBLE};
    if (scale == 0 && !(traits & LM_NO_LONG))
        return (struct lm_type){.kind = LM_TYPE_LONG};
    return (struct lm_type){LM_TYPE_DECIMAL,
                            precision <= LM_LONG_DIGITS - 3 ? LM_LONG_DIGITS : LM_MAX_PRECISION,
                            scale};
}

static struct lm_type type_of_class(const struct lm_profile *self, enum lm_value_class category)
{
    static const enum lm_type_kind kinds[LM_CLASSES] = {[LM_CLASS_BOOLEAN] = LM_TYPE_BOOLEAN,
                                                        [LM_CLASS_DATE] = LM_TYPE_TIMESTAMP,
                                                        [LM_CLASS_ZONED_DATE] = LM_TYPE_TIMESTAMPTZ,
                                                        [LM_CLASS_TIME] = LM_TYPE_TIME,
                                                        [LM_CLASS_OBJECT] = LM_TYPE_STRUCT,
                                                        [LM_CLASS_ARRAY] = LM_TYPE_LIST,
                                                        [LM_CLASS_TEXT] = LM_TYPE_STRING};
    enum lm_type_kind kind = kinds[category];
    if (category == LM_CLASS_NUMBER)
        return type_of_numbers(self);
    if (kind == LM_TYPE_TIMESTAMP && !self->has_time && self->terms->type == LM_CONTRACT_ANY)
        kind = LM_TYPE_DATE;
    else if (self->has_nanoseconds && kind != LM_TYPE_STRING)
        kind = kind == LM_TYPE_TIMESTAMP ? LM_TYPE_TIMESTAMP_NS : LM_TYPE_TIMESTAMPTZ_NS;
    else if (kind == LM_TYPE_STRUCT && !self->children)
        kind = LM_TYPE_STRING; /* Parquet has no empty struct */
    return (struct lm_type){.kind = kind};
}

static struct lm_type inferred_type(const struct lm_profile *self, GPtrArray *notes)
{
    enum lm_value_class usual = LM_CLASS_TEXT;
    for (enum lm_value_class category = 0; category < LM_CLASSES; category++)
        if (self->counts[category] >= MAX(self->counts[usual], 1) && category != LM_CLASS_TEXT)
            usual = category;
    const char *odd = NULL;
    for (enum lm_value_class category = 0; category < LM_CLASSES; category++)
        if (category != usual && self->counts[category] > 0)
            odd = self->examples[category];
    struct lm_type type = type_of_class(self, odd ? LM_CLASS_TEXT : usual);
    if (type.kind == LM_TYPE_STRING && usual != LM_CLASS_TEXT)
        lm_note(notes, "column \"%s\" is a string because of %s; a contract can give it a type",
                self->name, odd ?: self->spelled_example ?: self->examples[usual]);
    return type;
}

static enum lm_type_kind fixed_kind(enum lm_contract_type type)
{
    switch (type) {
    case LM_CONTRACT_BOOLEAN:
        return LM_TYPE_BOOLEAN;
    case LM_CONTRACT_DATE:
        return LM_TYPE_DATE;
    case LM_CONTRACT_TIME:
        return LM_TYPE_TIME;
    case LM_CONTRACT_YEAR:
        return LM_TYPE_INT;
    default:
        return LM_TYPE_STRING;
    }
}

bool lm_profile_ignores_values(const struct lm_contract_field *terms)
{
    enum lm_contract_type type = terms->type;
    return type != LM_CONTRACT_ANY && type != LM_CONTRACT_INTEGER && type != LM_CONTRACT_NUMBER &&
           type != LM_CONTRACT_DATETIME && type != LM_CONTRACT_OBJECT && type != LM_CONTRACT_ARRAY;
}

static struct lm_type type_of(const struct lm_profile *self, GPtrArray *notes)
{
    switch (self->terms->type) {
    case LM_CONTRACT_ANY:
    case LM_CONTRACT_OBJECT:
    case LM_CONTRACT_ARRAY:
        return inferred_type(self, notes);
    case LM_CONTRACT_INTEGER:
    case LM_CONTRACT_NUMBER:
        return type_of_numbers(self);
    case LM_CONTRACT_DATETIME:
        return type_of_class(self, self->counts[LM_CLASS_ZONED_DATE] ? LM_CLASS_ZONED_DATE
                                                                     : LM_CLASS_DATE);
    default:
        return (struct lm_type){.kind = fixed_kind(self->terms->type)};
    }
}

struct lm_field *lm_profile_field(const struct lm_profile *profile, GPtrArray *notes)
{
    struct lm_field *field =
        lm_field_new(LM_NO_FIELD_ID, profile->name, false, type_of(profile, notes));
    if (field->type.kind == LM_TYPE_LIST)
        g_ptr_array_add(field->children, lm_profile_field(profile->element, notes));
    for (size_t i = 0; field->type.kind == LM_TYPE_STRUCT && i < profile->children->len; i++)
        g_ptr_array_add(field->children, lm_profile_field(profile->children->pdata[i], notes));
    return field;
}
