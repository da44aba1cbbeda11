/* One value against one field of a contract. A value of an ordered type is compared and identified
 * as an lm_number, however it was spelled; any other by its text. */
#pragma once

#include "lakemount/base/bytes.h"
#include "lakemount/contract/contract.h"
#include "lakemount/value/datetime.h"
#include "lakemount/value/numeral.h"

bool lm_contract_is_missing(const struct lm_contract_field *field, const char *text);
/* Whether the field is a number, and leaves it to each file to show its decimal mark. */
bool lm_contract_leaves_mark_open(const struct lm_contract_field *field);
/* decimal_mark applies if the field leaves it open. */
struct lm_numeral_style lm_contract_numeral_style(const struct lm_contract_field *field,
                                                  char decimal_mark);
bool lm_contract_read_boolean(const struct lm_contract_field *field, const char *text, bool *value);
/* The field's strptime format, or NULL. */
const char *lm_contract_date_format(const struct lm_contract_field *field);

/* Whether text is of the field's type, as the field spells it. Sets number for an ordered type. A
 * decimal_mark of 0 is for text that is not from a CSV file, which may also be spelled plainly. */
bool lm_contract_read(const struct lm_contract_field *field, const char *text, char decimal_mark,
                      struct lm_number *number);
/* What lm_contract_read wanted, and how to declare another spelling. g_free it. */
char *lm_contract_expectation(const struct lm_contract_field *field);
/* What minLength and maxLength count in text: characters, or the items of a list or object. */
int64_t lm_contract_length(const struct lm_contract_field *field, const char *text);

/* These give NULL if the value keeps the field's rule, or a phrase to g_free: "is below the minimum
 * 0". number is read only if the field's type is ordered. */
char *lm_contract_range_violation(const struct lm_contract_field *field,
                                  const struct lm_number *number);
char *lm_contract_length_violation(const struct lm_contract_field *field, int64_t length);
char *lm_contract_enum_violation(const struct lm_contract_field *field, const GString *key);
char *lm_contract_pattern_violation(const struct lm_contract_field *field, struct lm_bytes text);
/* Appends bytes that are equal exactly when the values are, and that tell where they end. */
void lm_contract_append_key(const struct lm_contract_field *field, struct lm_bytes text,
                            const struct lm_number *number, GString *key);
