/* A Parquet file against a contract, from its schema and statistics. */
#include <math.h>
#include <string.h>

#include "contract/check/check_value.h"

enum {
    /* Some writers cut statistics near 64 bytes without saying so. */
    SURELY_WHOLE_BYTES = 60
};

struct subject {
    const struct lm_contract_field *field;
    const struct lm_column *column;
    const struct lm_contract_key *sole_key; /* a key that is this field alone, or NULL */
    GPtrArray *notes;
};

struct lm_type lm_directory_column_type(const struct lm_contract *contract, const char *name)
{
    const struct lm_contract_field *field = contract ? lm_contract_field(contract, name) : NULL;
    switch (field ? field->type : LM_CONTRACT_STRING) {
    case LM_CONTRACT_INTEGER:
        return (struct lm_type){.kind = LM_TYPE_LONG};
    case LM_CONTRACT_YEAR:
        return (struct lm_type){.kind = LM_TYPE_INT};
    case LM_CONTRACT_NUMBER:
        return (struct lm_type){.kind = LM_TYPE_DOUBLE};
    case LM_CONTRACT_BOOLEAN:
        return (struct lm_type){.kind = LM_TYPE_BOOLEAN};
    case LM_CONTRACT_DATE:
        return (struct lm_type){.kind = LM_TYPE_DATE};
    case LM_CONTRACT_DATETIME:
        return (struct lm_type){.kind = LM_TYPE_TIMESTAMP};
    default:
        return (struct lm_type){.kind = LM_TYPE_STRING};
    }
}

/* A bound is a value that some row really has. */
static enum lm_code check_bound(const struct subject *subject, const struct lm_value *bound,
                                struct lm_error *err)
{
    return lm_check_value(subject->field, subject->column->type, bound, err);
}

static bool has_limits(const struct lm_contract_field *field)
{
    for (enum lm_limit_kind kind = 0; kind < LM_LIMIT_KINDS; kind++)
        if (field->limits[kind].text)
            return true;
    return false;
}

/* The first rule that the two bounds can break but not prove, or NULL. */
static const char *rule_between_bounds(const struct subject *subject)
{
    const struct lm_contract_field *field = subject->field;
    if (field->allowed)
        return "the allowed values";
    if (field->pattern)
        return "the pattern";
    if (field->min_length >= 0 || field->max_length >= 0)
        return "the length";
    if (subject->column->type.kind == LM_TYPE_STRING &&
        (field->format || field->type > LM_CONTRACT_STRING))
        return "the format";
    return NULL;
}

static void note_unproven(const struct subject *subject, const char *rule, const char *reason)
{
    lm_note(subject->notes, "not checked: %s of \"%s\" (%s)", rule, subject->field->name, reason);
}

/* More rows than there are values between the bounds means that two rows share one. */
static enum lm_code check_room_for_keys(const struct subject *subject,
                                        const struct lm_statistics *statistics,
                                        struct lm_error *err)
{
    struct lm_type type = subject->column->type;
    uint64_t span = (uint64_t)statistics->upper.integer - (uint64_t)statistics->lower.integer;
    bool countable = type.kind == LM_TYPE_INT || type.kind == LM_TYPE_LONG ||
                     type.kind == LM_TYPE_DATE ||
                     (type.kind == LM_TYPE_STRING &&
                      lm_value_compare(type, &statistics->lower, &statistics->upper) == 0);
    int64_t rows = statistics->values - statistics->nulls;
    if (!subject->sole_key || !countable || statistics->nulls < 0 || span >= (uint64_t)rows - 1)
        return LM_OK;
    g_autofree char *lower = lm_value_text(type, &statistics->lower);
    g_autofree char *upper = lm_value_text(type, &statistics->upper);
    return lm_fail(err, LM_INVALID,
                   "column \"%s\": %" G_GINT64_FORMAT " rows have values from %.80s to %.80s, so "
                   "%s repeats; remove the duplicates",
                   subject->field->name, rows, lower, upper, subject->sole_key->label);
}

static bool bounds_are_values(const struct lm_column *column,
                              const struct lm_statistics *statistics)
{
    enum lm_type_kind kind = column->type.kind;
    return statistics->lower.present && !statistics->inexact && kind != LM_TYPE_BINARY &&
           kind != LM_TYPE_FIXED &&
           (statistics->exact ||
            MAX(statistics->lower.length, statistics->upper.length) < SURELY_WHOLE_BYTES);
}

static enum lm_code check_row_group(const struct subject *subject,
                                    const struct lm_statistics *statistics, struct lm_error *err)
{
    const struct lm_contract_field *field = subject->field;
    struct lm_type type = subject->column->type;
    const char *rule = rule_between_bounds(subject);
    if (field->required && statistics->nulls > 0)
        return lm_fail(err, LM_INVALID,
                       "column \"%s\": %" G_GINT64_FORMAT " of its values are null, but a value is "
                       "required; correct the data or the contract",
                       field->name, statistics->nulls);
    if (field->required && statistics->nulls < 0)
        note_unproven(subject, "required values", "no statistics");
    if (statistics->nulls == statistics->values)
        return LM_OK;
    if (statistics->has_nan)
        LM_TRY(check_bound(subject, &(struct lm_value){.present = true, .real = NAN}, err));
    else if (lm_type_is_real(type) && statistics->nans < 0 && has_limits(field))
        note_unproven(subject, "the range", "its pages can't be searched for NaN");
    if (!bounds_are_values(subject->column, statistics)) {
        if (has_limits(field) || rule)
            note_unproven(subject, has_limits(field) ? "the range" : rule, "no exact statistics");
        return LM_OK;
    }
    LM_TRY(check_bound(subject, &statistics->lower, err));
    LM_TRY(check_bound(subject, &statistics->upper, err));
    if (rule && lm_value_compare(type, &statistics->lower, &statistics->upper) != 0)
        note_unproven(subject, rule, "Parquet statistics show only the lowest and highest value");
    return check_room_for_keys(subject, statistics, err);
}

static enum lm_code check_column(const struct subject *subject,
                                 const struct lm_parquet_footer *footer, struct lm_error *err)
{
    const struct lm_contract_field *field = subject->field;
    const struct lm_column *column = subject->column;
    if (column->type.kind == LM_TYPE_OTHER) {
        note_unproven(subject, "the type and values", "an unusual Parquet type");
        return LM_OK;
    }
    LM_TRY(lm_check_type(field, column->type, err));
    if (column->children->len > 0) {
        if (field->required && !lm_column_has_no_nulls(footer, column))
            note_unproven(subject, "required values", "a nested column");
        if (rule_between_bounds(subject))
            note_unproven(subject, rule_between_bounds(subject), "a nested column");
        return LM_OK;
    }
    for (size_t i = 0; i < footer->row_group_count; i++) {
        g_auto(lm_statistics) statistics = lm_row_group_statistics(footer, column, i);
        if (check_row_group(subject, &statistics, err) != LM_OK)
            return lm_error_wrap(err, "row group %zu of %zu", i + 1, footer->row_group_count);
    }
    return LM_OK;
}

static const struct lm_contract_key *sole_key(const struct lm_contract *contract, size_t field)
{
    for (size_t i = 0; i < contract->keys->len; i++) {
        const struct lm_contract_key *key = contract->keys->pdata[i];
        if (key->count == 1 && key->fields[0] == field)
            return key;
    }
    return NULL;
}

enum lm_code lm_check_parquet(const struct lm_contract *contract,
                              const struct lm_parquet_file *file, GPtrArray *notes,
                              struct lm_error *err)
{
    for (size_t i = 0; i < contract->keys->len; i++)
        lm_note(notes, "not checked: %s (Parquet statistics can't show that it is unique)",
                ((struct lm_contract_key *)contract->keys->pdata[i])->label);
    for (size_t i = 0; i < contract->field_count; i++) {
        const struct lm_contract_field *field = &contract->fields[i];
        struct subject subject = {field, lm_column_child(file->root, field->name),
                                  sole_key(contract, i), notes};
        LM_TRY(subject.column ? check_column(&subject, file->footer, err)
                              : lm_check_absent_field(contract, field, file->directories, err));
    }
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    for (size_t i = 0; i < file->root->children->len; i++) {
        const struct lm_column *column = file->root->children->pdata[i];
        if (!lm_contract_field(contract, column->name))
            g_ptr_array_add(others, (void *)column->name);
    }
    return lm_check_other_columns(contract, others, notes, err);
}
