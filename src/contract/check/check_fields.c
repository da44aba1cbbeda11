/* A file's columns against a contract's fields, and the wording of refusals. */
#include <string.h>

#include "contract/check/check_value.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/values.h"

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

static const char *likely_cause(const struct lm_contract_field *field, const char *text)
{
    struct lm_number number;
    if (text[0] == '#' && strpbrk(text, "!?/"))
        return " (it looks like a spreadsheet's error)";
    if (field->type == LM_CONTRACT_INTEGER && lm_number_parse(text, &number) &&
        lm_number_is_whole(&number))
        return " (it was written as a float; pandas needs the type Int64 for integers with gaps)";
    if (!strpbrk(text, G_CSET_DIGITS))
        return " (a row of totals must go; \"missingValues\" lists what stands for no value)";
    if (field->type == LM_CONTRACT_NUMBER && field->bare_number && !field->decimal_char)
        return " (\"bareNumber\": false allows a currency or percent sign)";
    return "";
}

enum lm_code lm_refuse_type(const struct lm_contract_field *field, const char *text,
                            struct lm_error *err)
{
    g_autofree char *expected = lm_contract_expectation(field);
    g_autofree char *fault = g_strconcat("is not ", expected, likely_cause(field, text), NULL);
    return lm_refuse_value(field->name, text, fault, err);
}

static bool type_fits(const struct lm_contract_field *field, struct lm_type type)
{
    enum lm_type_kind kind = type.kind;
    switch (field->type) {
    case LM_CONTRACT_ANY:
        return true;
    case LM_CONTRACT_STRING:
        return kind == LM_TYPE_STRING || kind == LM_TYPE_UUID ||
               ((kind == LM_TYPE_BINARY || kind == LM_TYPE_FIXED) &&
                lm_text_equal(field->format, "binary"));
    case LM_CONTRACT_INTEGER:
    case LM_CONTRACT_YEAR:
        return kind == LM_TYPE_INT || kind == LM_TYPE_LONG ||
               (kind == LM_TYPE_DECIMAL && type.scale == 0);
    case LM_CONTRACT_NUMBER:
        return kind >= LM_TYPE_INT && kind <= LM_TYPE_DECIMAL;
    case LM_CONTRACT_BOOLEAN:
        return kind == LM_TYPE_BOOLEAN;
    case LM_CONTRACT_DATE:
        return kind == LM_TYPE_DATE;
    case LM_CONTRACT_TIME:
        return kind == LM_TYPE_TIME;
    case LM_CONTRACT_DATETIME:
        return kind >= LM_TYPE_TIMESTAMP && kind <= LM_TYPE_TIMESTAMPTZ_NS;
    case LM_CONTRACT_ARRAY:
    case LM_CONTRACT_LIST:
        return kind == LM_TYPE_LIST || kind == LM_TYPE_STRING;
    case LM_CONTRACT_OBJECT:
        return kind == LM_TYPE_STRUCT || kind == LM_TYPE_MAP || kind == LM_TYPE_STRING;
    default:
        return kind == LM_TYPE_STRING;
    }
}

enum lm_code lm_check_type(const struct lm_contract_field *field, struct lm_type type,
                           struct lm_error *err)
{
    if (type_fits(field, type))
        return LM_OK;
    g_autofree char *name = lm_type_name(type);
    return lm_fail(
        err, LM_INVALID,
        "column \"%s\" is %s, but the contract's type is %s; cast it, or change the contract",
        field->name, name, lm_contract_type_name(field->type));
}

enum lm_code lm_check_column_types(const struct lm_contract *contract,
                                   const struct lm_field *columns, struct lm_error *err)
{
    for (size_t i = 0; i < columns->children->len; i++) {
        const struct lm_field *column = lm_field_at(columns, i);
        const struct lm_contract_field *field = lm_contract_field(contract, column->name);
        if (field && column->type.kind != LM_TYPE_OTHER)
            LM_TRY(lm_check_type(field, column->type, err));
    }
    return LM_OK;
}

static enum lm_code check_directory(const struct lm_contract_field *field, const char *text,
                                    struct lm_error *err)
{
    struct lm_value value = {0};
    if (text && !lm_contract_is_missing(field, text))
        value =
            (struct lm_value){.present = true, .bytes = (uint8_t *)text, .length = strlen(text)};
    return lm_check_value(field, (struct lm_type){.kind = LM_TYPE_STRING}, &value, err);
}

enum lm_code lm_check_absent_field(const struct lm_contract *contract,
                                   const struct lm_contract_field *field, GPtrArray *directories,
                                   struct lm_error *err)
{
    const struct lm_directory_value *directory = lm_directory_value_find(directories, field->name);
    if (directory && check_directory(field, directory->text, err) != LM_OK)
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
