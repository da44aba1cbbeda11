#include "rows/scan/constant.h"

#include "lakemount/value/cast.h"
#include "lakemount/value/parse.h"

static const cJSON *initial_default(const struct lm_field *field)
{
    return lm_json_get(field->source, "initial-default");
}

static enum lm_code append_json(struct lm_vector *vector, const struct lm_field *field,
                                const cJSON *json, struct lm_error *err);

static enum lm_code append_hex(struct lm_vector *vector, const char *text, struct lm_error *err)
{
    g_autofree char *bytes = g_strdup(text);
    size_t length = strlen(bytes);
    if (!lm_parse_hex(bytes, &length) ||
        (vector->type.kind == LM_TYPE_FIXED && length != (size_t)vector->type.precision))
        return lm_fail(err, LM_CORRUPT, "it is not hexadecimal of the column's length");
    lm_vector_append_bytes(vector, bytes, length);
    return LM_OK;
}

static enum lm_code append_primitive(struct lm_vector *vector, const cJSON *json,
                                     struct lm_error *err)
{
    const char *truth = cJSON_IsTrue(json) ? "true" : "false";
    const char *text = cJSON_IsBool(json) ? truth : json->valuestring;
    if (!text || vector->type.kind == LM_TYPE_OTHER)
        return lm_fail(err, LM_CORRUPT, "it is not a value of the column's type");
    if (vector->type.kind == LM_TYPE_BINARY || vector->type.kind == LM_TYPE_FIXED)
        return append_hex(vector, text, err);
    struct lm_value value = {0};
    LM_TRY(lm_value_parse(vector->type, text, &value, err));
    lm_vector_append_value(vector, &value);
    lm_value_clear(&value);
    return LM_OK;
}

/* A struct's members are named by their ids, and one that is left out has its own default. */
static enum lm_code append_members(struct lm_vector *vector, const struct lm_field *field,
                                   const cJSON *json, struct lm_error *err)
{
    if (!cJSON_IsObject(json))
        return lm_fail(err, LM_CORRUPT, "it is not a JSON object");
    for (size_t i = 0; i < vector->child_count; i++) {
        const struct lm_field *child = lm_field_at(field, i);
        g_autofree char *key = g_strdup_printf("%d", child->id);
        const cJSON *member = cJSON_GetObjectItemCaseSensitive(json, key);
        LM_TRY(
            append_json(vector->children[i], child, member ? member : initial_default(child), err));
    }
    return LM_OK;
}

static enum lm_code append_items(struct lm_vector *vector, const struct lm_field *field,
                                 const cJSON *json, struct lm_error *err)
{
    if (!cJSON_IsArray(json))
        return lm_fail(err, LM_CORRUPT, "it lacks a JSON array");
    for (const cJSON *item = json->child; item; item = item->next)
        LM_TRY(append_json(vector, field, item, err));
    return LM_OK;
}

static enum lm_code append_pairs(struct lm_vector *vector, const struct lm_field *field,
                                 const cJSON *json, struct lm_error *err)
{
    struct lm_vector **sides = vector->children;
    LM_TRY(append_items(sides[0], lm_field_at(field, 0), lm_json_get(json, "keys"), err));
    LM_TRY(append_items(sides[1], lm_field_at(field, 1), lm_json_get(json, "values"), err));
    if (sides[0]->length != sides[1]->length)
        return lm_fail(err, LM_CORRUPT, "its keys and values differ in number");
    return LM_OK;
}

/* Reads the specification's "JSON single-value serialization". */
static enum lm_code append_json(struct lm_vector *vector, const struct lm_field *field,
                                const cJSON *json, struct lm_error *err)
{
    if (!json || cJSON_IsNull(json)) {
        lm_vector_append_null(vector);
        return LM_OK;
    }
    if (field->type.kind == LM_TYPE_STRUCT)
        LM_TRY(append_members(vector, field, json, err));
    else if (field->type.kind == LM_TYPE_LIST)
        LM_TRY(append_items(vector->children[0], lm_field_at(field, 0), json, err));
    else if (field->type.kind == LM_TYPE_MAP)
        LM_TRY(append_pairs(vector, field, json, err));
    else
        return append_primitive(vector, json, err);
    lm_vector_append_nested(vector);
    return LM_OK;
}

static enum lm_code append_identity(struct lm_vector *vector,
                                    const struct lm_identity_value *identity, struct lm_error *err)
{
    if (!lm_type_casts(identity->type, vector->type))
        return lm_fail(err, LM_CORRUPT, "its partition value is of another type");
    LM_SCOPED struct lm_vector *recorded = lm_vector_new(identity->type, 0, 1);
    LM_SCOPED struct lm_vector *cast = NULL;
    size_t row = 0;
    lm_vector_append_value(recorded, &identity->value);
    LM_TRY(lm_vector_cast(recorded, vector->type, &cast, &row, err));
    lm_vector_append_rows(vector, cast, &(uint32_t){0}, 1);
    return LM_OK;
}

const struct lm_identity_value *lm_identity_value_of(const struct lm_field *field,
                                                     const struct lm_partition *partition)
{
    for (size_t i = 0; partition && i < partition->identity_count; i++) {
        if (partition->identities[i].source_id == field->id)
            return &partition->identities[i];
    }
    return NULL;
}

enum lm_code lm_append_absent_value(struct lm_vector *vector, const struct lm_field *field,
                                    const struct lm_partition *partition, struct lm_error *err)
{
    const struct lm_identity_value *identity = lm_identity_value_of(field, partition);
    if (identity)
        return append_identity(vector, identity, err);
    if (append_json(vector, field, initial_default(field), err) != LM_OK)
        return lm_fail(err, LM_CORRUPT, "its initial-default: %s", err->text);
    return LM_OK;
}
