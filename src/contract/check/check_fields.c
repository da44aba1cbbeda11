/* The parts of a contract's check that CSV and Parquet share. */
#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/contract/check/check.h"

enum {
    SHOWN_VALUE_BYTES = 100
};

enum lm_code lm_refuse_value(const char *column, const char *value, const char *fault,
                             struct lm_error *err)
{
    size_t shown = lm_utf8_prefix(value, SHOWN_VALUE_BYTES);
    bool padded = *value && (g_ascii_isspace(*value) || g_ascii_isspace(value[strlen(value) - 1]));
    return lm_fail(
        err, LM_INVALID, "column \"%s\": \"%.*s%s\"%s %s; correct the data or the contract", column,
        (int)shown, value, value[shown] ? "..." : "", padded ? " (with its spaces)" : "", fault);
}

static enum lm_code check_directory(const struct lm_contract_field *field, const char *text,
                                    struct lm_cell *cell, struct lm_error *err)
{
    if (!text || lm_cell_is_missing(field, text))
        return field->required ? lm_refuse_value(field->name, text ? text : "null",
                                                 "is missing, but a value is required", err)
                               : LM_OK;
    if (!lm_cell_parse_plain(field, text, cell)) {
        g_autofree char *expected = lm_cell_expectation(field);
        g_autofree char *fault = g_strconcat("is not ", expected, NULL);
        return lm_refuse_value(field->name, text, fault, err);
    }
    g_autofree char *violation = lm_cell_violation(field, cell);
    return violation ? lm_refuse_value(field->name, text, violation, err) : LM_OK;
}

enum lm_code lm_check_absent_field(const struct lm_contract *contract,
                                   const struct lm_contract_field *field, GPtrArray *directories,
                                   struct lm_cell *cell, struct lm_error *err)
{
    const struct lm_directory_value *directory = lm_directory_value_find(directories, field->name);
    cell->text = NULL;
    if (directory && check_directory(field, directory->text, cell, err) != LM_OK)
        return lm_error_wrap(err, "its directory");
    if (directory || (contract->allows_absent_columns && !field->required))
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "it has no column \"%s\", which the contract lists; add the column, or drop the "
                   "field from the contract",
                   field->name);
}

enum lm_code lm_check_other_columns(const struct lm_contract *contract, GPtrArray *names,
                                    GPtrArray *notes, struct lm_error *err)
{
    if (names->len == 0)
        return LM_OK;
    if (!contract->allows_other_columns)
        return lm_fail(err, LM_INVALID,
                       "column \"%.100s\" is not in the contract, whose fieldsMatch allows no "
                       "others; drop the column, or add it to the contract",
                       (char *)names->pdata[0]);
    g_autofree char *listed = lm_names_in_brief(names);
    if (contract->field_count > 0)
        lm_note(notes, "not checked: column%s %s, which the contract does not list",
                names->len > 1 ? "s" : "", listed);
    return LM_OK;
}
