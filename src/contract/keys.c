/* The keys that a contract may have. A mistyped or misplaced one is refused, since ignoring it
 * would turn a check off. */
#include <string.h>

#include "contract/parse.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"

enum shape {
    ANYTHING,
    UNCHECKED, /* a rule that we keep but can't apply */
    TEXT,
    FLAG,
    COUNT,
    LIST,
    TEXTS,
};

enum {
    MAX_KEYS = 24
};

static const struct level {
    const char *place;
    bool closed; /* every key here would change a check */
    struct key {
        const char *name;
        enum shape shape;
    } keys[MAX_KEYS];
} levels[LM_LEVELS] = {
    [LM_LEVEL_TOP] = {"at the top of the contract",
                      false,
                      {
                          {"purpose", ANYTHING},
                          {"owner", ANYTHING},
                          {"source", ANYTHING},
                          {"schedule", ANYTHING},
                          {"grain", ANYTHING},
                          {"update_rules", ANYTHING},
                          {"access", ANYTHING},
                          {"freshness", TEXT},
                          {"encoding", TEXT},
                          {"dialect", ANYTHING},
                          {"schema", ANYTHING},
                          {"name", ANYTHING},
                          {"sources", ANYTHING},
                          {"licenses", ANYTHING},
                      }},
    [LM_LEVEL_DIALECT] = {"in \"dialect\"",
                          true,
                          {
                              {"delimiter", TEXT},
                              {"quoteChar", TEXT},
                              {"doubleQuote", FLAG},
                              {"escapeChar", TEXT},
                              {"header", FLAG},
                              {"headerRows", LIST},
                              {"commentChar", TEXT},
                              {"nullSequence", TEXT},
                              {"skipInitialSpace", FLAG},
                              {"skipBlankRows", FLAG},
                              {"caseSensitiveHeader", FLAG},
                              {"lineTerminator", TEXT},
                              {"csvddfVersion", ANYTHING},
                              {"csv", ANYTHING},
                          }},
    [LM_LEVEL_SCHEMA] = {"in \"schema\"",
                         false,
                         {
                             {"fields", LIST},
                             {"primaryKey", ANYTHING},
                             {"uniqueKeys", LIST},
                             {"missingValues", TEXTS},
                             {"fieldsMatch", TEXT},
                             {"foreignKeys", UNCHECKED},
                             {"name", ANYTHING},
                         }},
    [LM_LEVEL_FIELD] = {"in a field",
                        false,
                        {
                            {"name", TEXT},
                            {"type", TEXT},
                            {"format", TEXT},
                            {"unit", TEXT},
                            {"constraints", ANYTHING},
                            {"decimalChar", TEXT},
                            {"groupChar", TEXT},
                            {"bareNumber", FLAG},
                            {"trueValues", TEXTS},
                            {"falseValues", TEXTS},
                            {"missingValues", TEXTS},
                            {"categories", LIST},
                            {"categoriesOrdered", FLAG},
                            {"itemType", TEXT},
                            {"delimiter", TEXT},
                            {"example", ANYTHING},
                            {"rdfType", ANYTHING},
                        }},
    [LM_LEVEL_CONSTRAINTS] = {"in a field's \"constraints\"",
                              true,
                              {
                                  {"required", FLAG},
                                  {"unique", FLAG},
                                  {"minimum", ANYTHING},
                                  {"maximum", ANYTHING},
                                  {"exclusiveMinimum", ANYTHING},
                                  {"exclusiveMaximum", ANYTHING},
                                  {"minLength", COUNT},
                                  {"maxLength", COUNT},
                                  {"pattern", TEXT},
                                  {"enum", LIST},
                                  {"jsonSchema", UNCHECKED},
                              }},
};

static const struct key *find_key(const struct level *level, const char *name)
{
    for (const struct key *key = level->keys; key->name; key++)
        if (strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

static bool is_remark(const char *name)
{
    static const char *const remarks[] = {"title", "description", "comment",
                                          "notes", "$schema",     NULL};
    return g_str_has_prefix(name, "x-") || name[0] == '_' || g_strv_contains(remarks, name);
}

/* Frictionless's tools describe a file with these, beside its "schema". */
static bool describes_resource(const cJSON *value)
{
    static const char *const keys[] = {"type",      "format",  "scheme", "path",
                                       "mediatype", "profile", NULL};
    return cJSON_IsString(value) && g_strv_contains(keys, value->string);
}

/* Contracts have always been free to say this in words, which are noted as not checked. */
static bool is_retention_rule(const cJSON *value)
{
    int64_t age_ms = 0;
    return g_str_equal(value->string, "retention") && cJSON_IsString(value) &&
           lm_duration_parse(value->valuestring, &age_ms);
}

static bool holds_texts(const cJSON *list)
{
    const cJSON *item;
    cJSON_ArrayForEach(item, list)
    {
        if (!cJSON_IsString(item) && !lm_json_string(item, "value"))
            return false;
    }
    return cJSON_IsArray(list);
}

/* What value should have been, or NULL if it is right. */
static const char *misshapen(const cJSON *value, enum shape shape)
{
    int64_t count = 0;
    switch (shape) {
    case TEXT:
        return cJSON_IsString(value) ? NULL : "text in double quotes";
    case FLAG:
        return cJSON_IsBool(value) ? NULL : "true or false, without quotes";
    case COUNT:
        return lm_json_as_int(value, &count) && count >= 0 ? NULL
                                                           : "a whole number, without quotes";
    case LIST:
        return cJSON_IsArray(value) ? NULL : "a list in square brackets";
    case TEXTS:
        return holds_texts(value) ? NULL : "a list of texts, such as [\"\", \"n/a\"]";
    default:
        return NULL;
    }
}

static const char *intended_key(const struct level *level, const char *name)
{
    const char *names[MAX_KEYS] = {0};
    for (size_t i = 0; level->keys[i].name; i++) {
        names[i] = level->keys[i].name;
        if (g_ascii_strcasecmp(names[i], name) == 0)
            return names[i];
    }
    return lm_text_suggest(name, names);
}

static enum lm_code check_unknown(const struct level *level, const char *name, struct lm_error *err)
{
    for (const struct level *other = levels + LM_LEVELS - 1; other >= levels; other--)
        if (find_key(other, name) && (other > level || other == levels + LM_LEVEL_SCHEMA ||
                                      find_key(other, name)->shape != ANYTHING))
            return lm_fail(err, LM_INVALID, "\"%s\" does nothing %s; move it %s", name,
                           level->place, other->place);
    const char *intended = intended_key(level, name);
    if (intended)
        return lm_fail(err, LM_INVALID,
                       "unknown key \"%s\"; did you mean \"%s\"? (start a key of your own with x-)",
                       name, intended);
    if (!level->closed)
        return LM_OK;
    g_autoptr(GString) known = g_string_new(NULL);
    for (const struct key *key = level->keys; key->name; key++)
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", key->name);
    return lm_fail(err, LM_INVALID, "unknown key \"%s\" %s; use one of %s", name, level->place,
                   known->str);
}

enum lm_code lm_contract_check_keys(struct lm_contract *contract, const cJSON *object,
                                    enum lm_contract_level level, struct lm_error *err)
{
    if (!cJSON_IsObject(object))
        return lm_fail(err, LM_INVALID, "expected a JSON object in curly brackets %s",
                       levels[level].place);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (const cJSON *value = object->child; value; value = value->next) {
        const char *name = value->string;
        const struct key *key = find_key(&levels[level], name);
        if (is_remark(name) || (level == LM_LEVEL_TOP && describes_resource(value)))
            continue;
        if (!g_hash_table_add(seen, (void *)name))
            return lm_fail(err, LM_INVALID, "\"%s\" is given twice %s; keep one", name,
                           levels[level].place);
        if (level == LM_LEVEL_TOP && is_retention_rule(value))
            continue;
        if (!key)
            LM_TRY(check_unknown(&levels[level], name, err));
        if (!key || key->shape == UNCHECKED)
            g_ptr_array_add(contract->unchecked, (void *)name);
        if (key && level == LM_LEVEL_CONSTRAINTS && cJSON_IsNull(value))
            return lm_fail(err, LM_INVALID, "\"%s\" is null; give it a value, or remove it", name);
        const char *wanted = key && !cJSON_IsNull(value) ? misshapen(value, key->shape) : NULL;
        if (wanted)
            return lm_fail(err, LM_INVALID, "\"%s\" must be %s", name, wanted);
    }
    return LM_OK;
}
