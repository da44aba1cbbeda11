#include "lakemount/contract/contract.h"

#include <string.h>

#include "contract/parse.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/encoding.h"
#include "lakemount/base/text.h"

static enum lm_code parse_character(const cJSON *json, const char *key, char *character,
                                    struct lm_error *err)
{
    const char *text = lm_json_string(json, key);
    if (!text)
        return LM_OK;
    *character = strcmp(text, "\\t") == 0 ? '\t' : text[0];
    if ((strlen(text) == 1 && !strchr("\r\n", *text)) || strcmp(text, "\\t") == 0)
        return LM_OK;
    return lm_fail(err, LM_INVALID, "\"%s\" must be one ASCII character", key);
}

static enum lm_code parse_header_row(const cJSON *json, struct lm_contract_dialect *dialect,
                                     struct lm_error *err)
{
    const cJSON *rows = lm_json_get(json, "headerRows");
    if (!rows || (cJSON_GetArraySize(rows) == 1 &&
                  lm_json_as_int(rows->child, &dialect->header_row) && dialect->header_row >= 1))
        return LM_OK;
    return lm_fail(err, LM_INVALID, "\"headerRows\" must hold one line number, such as [3]");
}

static enum lm_code parse_dialect(struct lm_contract *contract, const cJSON *json,
                                  struct lm_error *err)
{
    struct lm_contract_dialect *dialect = &contract->dialect;
    LM_TRY(lm_contract_check_keys(contract, json, LM_LEVEL_DIALECT, err));
    LM_TRY(parse_character(json, "delimiter", &dialect->delimiter, err));
    LM_TRY(parse_character(json, "quoteChar", &dialect->quote, err));
    LM_TRY(parse_header_row(json, dialect, err));
    if (dialect->delimiter == dialect->quote)
        return lm_fail(err, LM_INVALID, "\"delimiter\" and \"quoteChar\" must differ");
    if (lm_json_get(json, "escapeChar") || cJSON_IsFalse(lm_json_get(json, "doubleQuote")))
        return lm_fail(err, LM_INVALID,
                       "\"escapeChar\" and \"doubleQuote\": false are not supported; write a quote "
                       "within a value as two quotes");
    const char *comment = lm_json_string(json, "commentChar");
    const char *null_sequence = lm_json_string(json, "nullSequence");
    if (comment && *comment)
        dialect->comment_prefix = comment;
    if (null_sequence)
        dialect->null_sequence = null_sequence;
    dialect->has_header &= !cJSON_IsFalse(lm_json_get(json, "header"));
    dialect->case_sensitive_header |= cJSON_IsTrue(lm_json_get(json, "caseSensitiveHeader"));
    dialect->skip_initial_space |= cJSON_IsTrue(lm_json_get(json, "skipInitialSpace"));
    dialect->states_quote |= lm_json_get(json, "quoteChar") != NULL;
    dialect->skip_blank_rows = lm_json_get(json, "skipBlankRows") ?: dialect->skip_blank_rows;
    /* Frictionless's own library nests the options of CSV. */
    const cJSON *nested = lm_json_get(json, "csv");
    return nested ? parse_dialect(contract, nested, err) : LM_OK;
}

static enum lm_code parse_fields(struct lm_contract *contract, const cJSON *list,
                                 struct lm_error *err)
{
    contract->fields = g_new0(struct lm_contract_field, (size_t)cJSON_GetArraySize(list));
    for (const cJSON *json = list ? list->child : NULL; json; json = json->next) {
        struct lm_contract_field *field = &contract->fields[contract->field_count++];
        if (lm_contract_field_parse(contract, json, field, err) != LM_OK)
            return field->name && *field->name
                       ? lm_error_wrap(err, "field \"%s\"", field->name)
                       : lm_error_wrap(err, "field %zu", contract->field_count);
        if (!g_hash_table_insert(contract->fields_by_name, (void *)field->name, field))
            return lm_fail(err, LM_INVALID, "field \"%s\" is listed twice; keep one", field->name);
    }
    return LM_OK;
}

static void key_free(void *pointer)
{
    struct lm_contract_key *key = pointer;
    g_free(key->label);
    g_free(key->fields);
    g_free(key);
}

/* names is one name or a list of them. */
static enum lm_code add_key(struct lm_contract *contract, const char *kind, const cJSON *names,
                            bool required, struct lm_error *err)
{
    bool is_list = cJSON_IsArray(names);
    size_t count = is_list ? (size_t)cJSON_GetArraySize(names) : 1;
    if (count == 0)
        return LM_OK;
    if (contract->keys->len == LM_CONTRACT_MAX_KEYS)
        return lm_fail(err, LM_INVALID, "it has over %d keys and unique fields; drop some",
                       LM_CONTRACT_MAX_KEYS);
    struct lm_contract_key *key = g_new0(struct lm_contract_key, 1);
    key->fields = g_new0(size_t, count);
    g_ptr_array_add(contract->keys, key);
    g_autoptr(GString) listed = g_string_new(NULL);
    for (const cJSON *name = is_list ? names->child : names; key->count < count;
         name = name->next) {
        if (!cJSON_IsString(name))
            return lm_fail(err, LM_INVALID, "%s must be a field's name, or a list of names", kind);
        struct lm_contract_field *field =
            g_hash_table_lookup(contract->fields_by_name, name->valuestring);
        if (!field)
            return lm_fail(err, LM_INVALID,
                           "%s names \"%s\", which is not in \"fields\"; add it there", kind,
                           name->valuestring);
        field->required |= required;
        key->fields[key->count++] = (size_t)(field - contract->fields);
        g_string_append_printf(listed, "%s%s", listed->len ? ", " : "", field->name);
    }
    key->label = g_strdup_printf("%s (%s)", kind, listed->str);
    return LM_OK;
}

static enum lm_code parse_keys(struct lm_contract *contract, const cJSON *schema,
                               struct lm_error *err)
{
    const cJSON *primary = lm_json_get(schema, "primaryKey");
    const cJSON *others = lm_json_get(schema, "uniqueKeys");
    if (primary)
        LM_TRY(add_key(contract, "primaryKey", primary, true, err));
    for (const cJSON *names = others ? others->child : NULL; names; names = names->next)
        LM_TRY(add_key(contract, "uniqueKeys", names, false, err));
    for (size_t i = 0; i < contract->field_count; i++) {
        const cJSON *json = contract->fields[i].json;
        if (cJSON_IsTrue(lm_json_get(lm_json_get(json, "constraints"), "unique")))
            LM_TRY(add_key(contract, "unique", lm_json_get(json, "name"), false, err));
    }
    return LM_OK;
}

static enum lm_code parse_fields_match(struct lm_contract *contract, const char *match,
                                       struct lm_error *err)
{
    static const char *const known[] = {"exact", "equal", "subset", "superset", "partial", NULL};
    if (!g_strv_contains(known, match))
        return lm_fail(err, LM_INVALID,
                       "\"fieldsMatch\" must be exact, equal, subset, superset or partial");
    bool partial = strcmp(match, "partial") == 0;
    contract->allows_other_columns = partial || strcmp(match, "subset") == 0;
    contract->allows_absent_columns = partial || strcmp(match, "superset") == 0;
    contract->fixes_column_order = strcmp(match, "exact") == 0;
    return LM_OK;
}

static enum lm_code parse_schema(struct lm_contract *contract, const cJSON *schema,
                                 struct lm_error *err)
{
    LM_TRY(lm_contract_check_keys(contract, schema, LM_LEVEL_SCHEMA, err));
    contract->unlisted.missing_values = lm_json_get(schema, "missingValues");
    const char *match = lm_json_string(schema, "fieldsMatch");
    LM_TRY(parse_fields_match(contract, match ? match : "subset", err));
    LM_TRY(parse_fields(contract, lm_json_get(schema, "fields"), err));
    return parse_keys(contract, schema, err);
}

static enum lm_code parse_top(struct lm_contract *contract, struct lm_error *err)
{
    const cJSON *json = contract->json;
    LM_TRY(lm_contract_check_keys(contract, json, LM_LEVEL_TOP, err));
    contract->freshness = lm_json_string(json, "freshness");
    if (contract->freshness && !lm_duration_parse(contract->freshness, &contract->freshness_ms))
        return lm_fail(
            err, LM_INVALID,
            "freshness \"%s\" is not an ISO 8601 duration; write one such as P1D or PT6H",
            contract->freshness);
    contract->encoding = lm_json_string(json, "encoding");
    if (contract->encoding && !lm_encoding_is_known(contract->encoding))
        return lm_fail(err, LM_INVALID,
                       "unknown encoding \"%s\"; name one such as utf-8, utf-16 or windows-1251",
                       contract->encoding);
    const cJSON *dialect = lm_json_get(json, "dialect");
    const cJSON *schema = lm_json_get(json, "schema");
    if (dialect)
        LM_TRY(parse_dialect(contract, dialect, err));
    return schema ? parse_schema(contract, schema, err) : LM_OK;
}

enum lm_code lm_contract_parse(const char *text, struct lm_contract **contract,
                               struct lm_error *err)
{
    size_t length = strlen(text);
    if (length > LM_CONTRACT_MAX_BYTES)
        return lm_fail(err, LM_INVALID, "it is over the limit of %d KiB; shorten it",
                       LM_CONTRACT_MAX_BYTES >> 10);
    g_autoptr(lm_contract) parsed = g_new0(struct lm_contract, 1);
    parsed->dialect = (struct lm_contract_dialect){.quote = '"', .has_header = true};
    parsed->allows_other_columns = true;
    parsed->unlisted.bare_number = true;
    parsed->fields_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    parsed->keys = g_ptr_array_new_with_free_func(key_free);
    parsed->unchecked = g_ptr_array_new();
    if (lm_json_parse(text, length, &parsed->json, err) != LM_OK)
        return lm_fail(err, LM_INVALID,
                       "%s; a contract is plain JSON, with straight double quotes, no comments and "
                       "no comma before a closing bracket",
                       err->text);
    LM_TRY(parse_top(parsed, err));
    *contract = g_steal_pointer(&parsed);
    return LM_OK;
}

void lm_contract_free(struct lm_contract *contract)
{
    if (!contract)
        return;
    for (size_t i = 0; i < contract->field_count; i++)
        lm_contract_field_clear(&contract->fields[i]);
    g_free(contract->fields);
    g_hash_table_unref(contract->fields_by_name);
    g_ptr_array_unref(contract->keys);
    g_ptr_array_unref(contract->unchecked);
    cJSON_Delete(contract->json);
    g_free(contract);
}

const struct lm_contract_field *lm_contract_field(const struct lm_contract *contract,
                                                  const char *name)
{
    return g_hash_table_lookup(contract->fields_by_name, name);
}
