/* What the files that parse a contract share. */
#pragma once

#include "lakemount/contract/contract.h"

/* For matching one value with a pattern. */
enum {
    LM_PATTERN_MAX_STEPS = 10000000,
    LM_PATTERN_MAX_BYTES = 32 << 20
};

enum lm_contract_level {
    LM_LEVEL_TOP,
    LM_LEVEL_DIALECT,
    LM_LEVEL_SCHEMA,
    LM_LEVEL_FIELD,
    LM_LEVEL_CONSTRAINTS,
    LM_LEVELS
};

/* Checks that object is one, and that each key is spelled right, in its place, there once, and has
 * the right kind of value. Adds keys that nothing will check to contract's unchecked. */
enum lm_code lm_contract_check_keys(struct lm_contract *contract, const cJSON *object,
                                    enum lm_contract_level level, struct lm_error *err);
/* On failure too, the caller must clear field. */
enum lm_code lm_contract_field_parse(struct lm_contract *contract, const cJSON *json,
                                     struct lm_contract_field *field, struct lm_error *err);
void lm_contract_field_clear(struct lm_contract_field *field);
