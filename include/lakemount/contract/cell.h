/* One value against one field of a contract. */
#pragma once

#include "lakemount/contract/contract.h"

struct lm_cell {
    const char *text;        /* borrowed */
    bool has_number;         /* numbers, booleans, dates, times and durations do */
    struct lm_number number; /* orders and identifies the value, however it was spelled */
    int64_t length;          /* of an array, object or list; -1 for the text's */
};

/* Reads text as the field says that it is spelled. A number whose field names no decimalChar is
 * read with decimal_mark. */
bool lm_cell_parse(const struct lm_contract_field *field, const char *text, char decimal_mark,
                   struct lm_cell *cell);
/* Reads the plain spelling of the field's type, or else the field's own. */
bool lm_cell_parse_plain(const struct lm_contract_field *field, const char *text,
                         struct lm_cell *cell);
/* What lm_cell_parse wanted, and how to declare another spelling. g_free it. */
char *lm_cell_expectation(const struct lm_contract_field *field);
bool lm_cell_is_missing(const struct lm_contract_field *field, const char *text);

/* NULL if cell keeps the field's constraints; else a phrase to g_free: "is below the minimum 0". */
char *lm_cell_violation(const struct lm_contract_field *field, const struct lm_cell *cell);
/* The same, for the minimum and maximum alone. */
char *lm_cell_range_violation(const struct lm_contract_field *field, const struct lm_cell *cell);
/* Appends bytes that are equal exactly when the values are, and that tell where they end. */
void lm_cell_append_key(const struct lm_cell *cell, GString *key);

/* The number of a date, a time of day or an instant, counted from 1970 or from midnight. */
struct lm_number lm_moment_number(int64_t seconds, int64_t nanoseconds);
/* For date, time, datetime and yearmonth. format is NULL for ISO 8601, "any", or strptime's. */
bool lm_moment_parse(enum lm_contract_type type, const char *format, const char *text,
                     struct lm_number *number);
/* The first directive in format that can't be read, or 0. */
char lm_moment_unknown_directive(const char *format);
