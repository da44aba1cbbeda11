/* A table's schema, and its JSON. */
#pragma once

#include "lakemount/value/field.h"
#include "lakemount/value/value.h"

enum {
    LM_SCHEMA_MAX_DEPTH = 100,
    LM_SCHEMA_MAX_FIELDS = 100000
};

struct lm_schema {
    int id;
    struct lm_field *root;       /* a struct with id 0 */
    cJSON *identifier_field_ids; /* may be NULL */
};

struct lm_schema *lm_schema_new(int id);
struct lm_schema *lm_schema_copy(const struct lm_schema *schema);
void lm_schema_free(struct lm_schema *schema);
enum lm_code lm_schema_parse(const cJSON *json, struct lm_schema **schema, struct lm_error *err);
cJSON *lm_schema_to_json(const struct lm_schema *schema);
const struct lm_field *lm_schema_find(const struct lm_schema *schema, int field_id);
int lm_schema_highest_id(const struct lm_schema *schema);
