/* Each aspect of a version is flattened to a map, and the two maps are compared. */
#include "lakemount/base/text.h"
#include "lakemount/contract/history.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/lake/mismatch.h"
#include "lakemount/lake/version.h"
#include "lakemount/query/history.h"
#include "query/diff.h"

typedef void (*flattener)(const struct lm_version *version, GHashTable *facts);

static void add_change(cJSON *changes, const char *kind, const char *name, const char *from,
                       const char *to)
{
    cJSON *change = lm_json_append_object(changes);
    lm_json_set_string(change, "kind", kind);
    lm_json_set_string(change, "name", name);
    lm_json_set_string(change, "from", from);
    lm_json_set_string(change, "to", to);
}

static void compare_facts(const char *kind, flattener flatten, const struct lm_version *from,
                          const struct lm_version *to, cJSON *changes)
{
    g_autoptr(GHashTable) before = lm_properties_new();
    g_autoptr(GHashTable) after = lm_properties_new();
    if (from->snapshot)
        flatten(from, before);
    if (to->snapshot)
        flatten(to, after);
    g_autoptr(GList) names =
        g_list_sort(g_list_concat(g_hash_table_get_keys(before), g_hash_table_get_keys(after)),
                    (GCompareFunc)strcmp);
    for (const GList *name = names; name; name = name->next) {
        const char *old_value = g_hash_table_lookup(before, name->data);
        const char *new_value = g_hash_table_lookup(after, name->data);
        bool repeated = name->prev && g_str_equal(name->prev->data, name->data);
        if (!repeated && !lm_text_equal(old_value, new_value))
            add_change(changes, kind, name->data, old_value, new_value);
    }
}

static char *child_name(const char *parent, const char *name)
{
    return parent ? g_strconcat(parent, ".", name, NULL) : g_strdup(name);
}

/* Columns */

static const struct lm_schema *schema_of(const struct lm_version *version)
{
    if (!version->snapshot || lm_table_is_fileset(version->table))
        return NULL;
    return lm_snapshot_schema(version->table->metadata, version->snapshot);
}

static char *describe_type(const struct lm_field *field)
{
    g_autofree char *type = lm_type_name(field->type);
    return g_strconcat(type, field->required ? " not null" : "", NULL);
}

static void flatten_fields(const struct lm_field *parent, const char *prefix, GHashTable *facts)
{
    for (guint i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        char *name = child_name(prefix, field->name);
        flatten_fields(field, name, facts);
        g_hash_table_replace(facts, name, describe_type(field));
    }
}

static void flatten_columns(const struct lm_version *version, GHashTable *facts)
{
    const struct lm_schema *schema = schema_of(version);
    if (schema)
        flatten_fields(schema->root, NULL, facts);
}

static const struct lm_field *child_with_id(const struct lm_field *parent, int id)
{
    for (guint i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        if (field->id == id)
            return field;
    }
    return NULL;
}

/* Within one table a column is its id, which tells a rename from a drop and an addition. */
static void compare_fields(const struct lm_field *before, const struct lm_field *after,
                           const char *prefix, cJSON *changes)
{
    for (guint i = 0; i < before->children->len; i++) {
        const struct lm_field *old_field = before->children->pdata[i];
        g_autofree char *name = child_name(prefix, old_field->name);
        g_autofree char *type = describe_type(old_field);
        if (!child_with_id(after, old_field->id))
            add_change(changes, "column", name, type, NULL);
    }
    for (guint i = 0; i < after->children->len; i++) {
        const struct lm_field *field = after->children->pdata[i];
        const struct lm_field *old_field = child_with_id(before, field->id);
        g_autofree char *name = child_name(prefix, field->name);
        g_autofree char *type = describe_type(field);
        g_autofree char *old_type = old_field ? describe_type(old_field) : NULL;
        if (old_field && !g_str_equal(old_field->name, field->name))
            add_change(changes, "rename", name, old_field->name, field->name);
        if (!lm_text_equal(old_type, type))
            add_change(changes, "column", name, old_type, type);
        if (old_field)
            compare_fields(old_field, field, name, changes);
    }
}

/* Contracts */

static bool holds_named_objects(const cJSON *node)
{
    return cJSON_IsArray(node) && lm_json_string(node->child, "name");
}

static void flatten_json(const cJSON *node, const char *name, GHashTable *facts)
{
    if (!cJSON_IsObject(node) && !holds_named_objects(node)) {
        char *text =
            cJSON_IsString(node) ? g_strdup(node->valuestring) : lm_json_print(node, false);
        g_hash_table_replace(facts, g_strdup(name ? name : ""), text);
        return;
    }
    for (const cJSON *child = node->child; child; child = child->next) {
        const char *key = child->string ? child->string : lm_json_string(child, "name");
        g_autofree char *full_name = child_name(name, key ? key : "");
        flatten_json(child, full_name, facts);
    }
}

static void flatten_contract(const struct lm_version *version, GHashTable *facts)
{
    const char *text = lm_contract_text_of(version->table, version->snapshot);
    g_autoptr(cJSON) contract = NULL;
    struct lm_error err;
    if (text && lm_json_parse(text, strlen(text), &contract, &err) == LM_OK)
        flatten_json(contract, NULL, facts);
    int number = lm_contract_version_of(version->snapshot);
    if (number > 0)
        g_hash_table_replace(facts, g_strdup("version"), g_strdup_printf("%d", number));
}

/* Code and inputs */

static void flatten_code(const struct lm_version *version, GHashTable *facts)
{
    const char *code = lm_snapshot_summary(version->snapshot, LM_SUMMARY_CODE);
    if (code)
        lm_properties_set(facts, "code", code);
}

/* Snapshots go under their dataset's name, so that a newer one shows as a change. */
static void flatten_inputs(const struct lm_version *version, GHashTable *facts)
{
    g_autoptr(cJSON) inputs = lm_snapshot_inputs(version->snapshot);
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (const cJSON *input = inputs->child; input; input = input->next)
        g_ptr_array_add(sorted, input->valuestring);
    g_ptr_array_sort(sorted, lm_text_compare_indirect);
    for (guint i = 0; i < sorted->len; i++) {
        const char *input = sorted->pdata[i];
        const char *id = lm_input_snapshot(input);
        char *name = id ? g_strndup(input, id - 1 - input) : g_strdup(input);
        const char *others = id ? g_hash_table_lookup(facts, name) : NULL;
        g_hash_table_replace(
            facts, name, others ? g_strconcat(others, ",", id, NULL) : g_strdup(id ? id : input));
    }
}

void lm_diff_provenance(const struct lm_version *from, const struct lm_version *to, cJSON *changes)
{
    const struct lm_schema *before = schema_of(from);
    const struct lm_schema *after = schema_of(to);
    if (before && after && from->dataset == to->dataset)
        compare_fields(before->root, after->root, NULL, changes);
    else
        compare_facts("column", flatten_columns, from, to, changes);
    compare_facts("contract", flatten_contract, from, to, changes);
    compare_facts("code", flatten_code, from, to, changes);
    compare_facts("input", flatten_inputs, from, to, changes);
}
