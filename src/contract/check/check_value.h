/* What the checks of rows, of statistics and of directories share. */
#pragma once

#include "lakemount/contract/check/check.h"

enum lm_code lm_check_type(const struct lm_contract_field *field, struct lm_type type,
                           struct lm_error *err);
/* One value of a primitive type, which may be null. */
enum lm_code lm_check_value(const struct lm_contract_field *field, struct lm_type type,
                            const struct lm_value *value, struct lm_error *err);
