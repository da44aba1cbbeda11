/* set and unset: a table's properties. */
#include <string.h>

#include "lakemount/base/outcome.h"
#include "lakemount/base/text.h"
#include "lakemount/commit/loop.h"
#include "lakemount/maintain/maintenance.h"
#include "lakemount/stage/state.h"
#include "maintain/retention.h"
#include "maintain/sweep/sweep.h"

#define NAME_MAPPING "schema.name-mapping.default"

struct property_change {
    struct lm_transaction transaction;
    GHashTable *wanted; /* a NULL value removes its key */
};

/* Iceberg derives these from the metadata's own fields, and the last two name the current file. */
static const char *const reserved[] = {"format-version",
                                       "uuid",
                                       "snapshot-count",
                                       "current-snapshot-id",
                                       "current-snapshot-summary",
                                       "current-snapshot-timestamp-ms",
                                       "current-schema",
                                       "default-partition-spec",
                                       "default-sort-order",
                                       "table_type",
                                       "metadata_location",
                                       "previous_metadata_location",
                                       NULL};

static const char *const flags[] = {"gc.enabled", "write.metadata.delete-after-commit.enabled",
                                    NULL};
static const char *const numbers[] = {LM_PROPERTY_MAX_AGE,
                                      LM_PROPERTY_MIN_KEPT,
                                      "history.expire.max-ref-age-ms",
                                      "write.metadata.previous-versions-max",
                                      "write.parquet.row-group-size-bytes",
                                      "write.target-file-size-bytes",
                                      NULL};

static enum lm_code check_key(const char *key, struct lm_error *err)
{
    if (!*key || strpbrk(key, "= \t"))
        return lm_fail(err, LM_INVALID, "\"%s\" is not the name of a property", key);
    /* Taken for a property, a misplaced or mistyped dry-run= would commit. */
    if (lm_text_suggest(key, (const char *[]){"dry-run", NULL}) || g_str_equal(key, "dry-run"))
        return lm_fail(err, LM_INVALID, "write dry-run=yes, after the properties");
    if (g_ascii_strncasecmp(key, "lakemount.", strlen("lakemount.")) == 0)
        return lm_fail(err, LM_INVALID, "%s is kept by lakemount itself, and can't be changed",
                       key);
    if (g_strv_contains(reserved, key))
        return lm_fail(err, LM_INVALID, "%s is reserved by Iceberg, and can't be changed here",
                       key);
    return LM_OK;
}

/* A mistyped one would be stored, and would keep nothing safe. */
static enum lm_code check_spelling(const char *key, struct lm_error *err)
{
    if (g_str_equal(key, "retention"))
        return lm_fail(
            err, LM_INVALID,
            "retention belongs in the contract; the table's own rule is " LM_PROPERTY_MAX_AGE);
    g_autofree char *lower = g_ascii_strdown(key, -1);
    const char *meant = lm_text_suggest(lower, flags) ?: lm_text_suggest(lower, numbers);
    if (g_strv_contains(flags, key) || g_strv_contains(numbers, key))
        return LM_OK;
    /* cdc.enabled, for one, is no slip for gc.enabled. */
    if (meant && *meant == *lower)
        return lm_fail(err, LM_INVALID, "Iceberg has no property %s; did you mean %s?", key, meant);
    if (g_str_has_prefix(lower, "history.expire."))
        return lm_fail(err, LM_INVALID,
                       "Iceberg has no property %s; use " LM_PROPERTY_MAX_AGE
                       " or " LM_PROPERTY_MIN_KEPT,
                       key);
    return LM_OK;
}

static bool is_json_array(const char *text)
{
    g_autoptr(cJSON) json = NULL;
    struct lm_error ignored;
    return lm_json_parse(text, strlen(text), &json, &ignored) == LM_OK && cJSON_IsArray(json);
}

/* Engines read anything but "true" as false, and fail on a number that does not parse. */
static enum lm_code check_value(const char *key, const char *value, struct lm_error *err)
{
    int64_t number = 0;
    if (!*value)
        return lm_fail(err, LM_INVALID, "%s= has no value; use unset to remove it", key);
    if (g_strv_contains(flags, key) && g_ascii_strcasecmp(value, "true") != 0 &&
        g_ascii_strcasecmp(value, "false") != 0)
        return lm_fail(err, LM_INVALID, "%s must be true or false", key);
    if (g_strv_contains(numbers, key) && !(lm_parse_int64(value, &number) && number > 0))
        return lm_fail(err, LM_INVALID, "%s must be a whole number above zero, with no unit", key);
    if (g_str_equal(key, NAME_MAPPING) && !is_json_array(value))
        return lm_fail(err, LM_INVALID, "%s must be a JSON array, in single quotes", key);
    return LM_OK;
}

/* Counts the properties that are not yet as wanted, and adds them to commit unless that is NULL. */
static int64_t differences(const struct property_change *change, struct lm_commit *commit)
{
    GHashTable *properties = change->transaction.table->metadata->properties;
    int64_t count = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, change->wanted);
    for (void *key, *value; g_hash_table_iter_next(&iterator, &key, &value);) {
        if (lm_text_equal(g_hash_table_lookup(properties, key), value))
            continue;
        count++;
        if (commit && value)
            lm_commit_set_property(commit, key, value);
        else if (commit)
            lm_commit_remove_property(commit, key);
    }
    return count;
}

static enum lm_code check_published(const struct lm_table *table, struct lm_error *err)
{
    return table ? LM_OK : lm_fail(err, LM_NOT_FOUND, "the dataset has no table; publish first");
}

static enum lm_code build(struct lm_transaction *transaction, struct lm_commit **commit,
                          struct lm_error *err)
{
    const struct property_change *change = (const struct property_change *)transaction;
    LM_TRY(check_published(transaction->table, err));
    if (differences(change, NULL) == 0)
        return LM_OK;
    *commit = lm_commit_new(transaction->table);
    differences(change, *commit);
    return LM_OK;
}

static enum lm_code judge(struct lm_transaction *transaction, enum lm_commit_verdict *verdict,
                          struct lm_error *err)
{
    LM_TRY(check_published(transaction->table, err));
    bool landed = differences((const struct property_change *)transaction, NULL) == 0;
    *verdict = landed ? LM_LANDED : LM_PENDING;
    return LM_OK;
}

static enum lm_code run(const struct lm_request *request, struct property_change *change,
                        bool dry_run, struct lm_error *err)
{
    LM_TRY(lm_transaction_reload(&change->transaction, err));
    LM_TRY(check_published(change->transaction.table, err));
    LM_TRY(lm_publisher_check_writable(request->publisher, change->transaction.table, err));
    lm_outcome_add_int(request->outcome, "changed", differences(change, NULL));
    return dry_run ? LM_OK : lm_transaction_run(&change->transaction, err);
}

static enum lm_code change_properties(const struct lm_request *request, GHashTable *wanted,
                                      bool dry_run, struct lm_error *err)
{
    static const struct lm_transaction_steps steps = {.build = build, .judge = judge};
    struct property_change change = {{.steps = &steps, .dataset = request->dataset}, wanted};
    enum lm_code code = run(request, &change, dry_run, err);
    lm_transaction_clear(&change.transaction);
    return code;
}

enum lm_code lm_set(const struct lm_request *request, const struct lm_maintenance_options *options,
                    struct lm_error *err)
{
    const char *const *words = options->operands;
    g_autoptr(GHashTable) wanted = lm_properties_new();
    for (size_t i = 0; i < options->operand_count; i++) {
        const char *equals = strchr(words[i], '=');
        if (!equals)
            return lm_fail(err, LM_INVALID,
                           "\"%s\" is not KEY=VALUE; put no space round =, and straight quotes "
                           "round a value that has spaces",
                           words[i]);
        g_autofree char *key = g_strndup(words[i], (size_t)(equals - words[i]));
        LM_TRY(check_key(key, err));
        LM_TRY(check_spelling(key, err));
        LM_TRY(check_value(key, equals + 1, err));
        if (g_hash_table_contains(wanted, key))
            return lm_fail(err, LM_INVALID, "%s= is given twice; keep one", key);
        lm_properties_set(wanted, key, equals + 1);
    }
    int64_t age_ms = 0;
    if (lm_parse_int64(lm_properties_get(wanted, LM_PROPERTY_MAX_AGE), &age_ms) &&
        age_ms < LM_DAY_MS)
        lm_outcome_note(request->outcome,
                        "that age is in milliseconds, so expire will remove versions that are "
                        "under a day old; a day is 86400000");
    return change_properties(request, wanted, options->dry_run, err);
}

enum lm_code lm_unset(const struct lm_request *request,
                      const struct lm_maintenance_options *options, struct lm_error *err)
{
    const char *const *words = options->operands;
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < options->operand_count; i++) {
        LM_TRY(check_key(words[i], err));
        if (g_str_equal(words[i], NAME_MAPPING))
            return lm_fail(err, LM_INVALID,
                           "files without field ids can't be read without %s; set it to another "
                           "mapping instead",
                           words[i]);
        g_hash_table_insert(wanted, (void *)words[i], NULL);
    }
    return change_properties(request, wanted, options->dry_run, err);
}
