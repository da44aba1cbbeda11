/* Dates and times from text. Each parser takes the whole of the text, or gives false. */
#pragma once

#include <stdint.h>

#include "lakemount/value/type.h"

struct lm_datetime {
    int64_t days; /* since 1970 */
    int seconds;  /* since midnight */
    int nanoseconds;
    int offset;     /* of its zone, in seconds east of UTC */
    int time_parts; /* how many of hour, minute and second were written */
    bool has_zone;
    bool is_inexact; /* a leap second, or a fraction finer than nanoseconds */
};

enum lm_date_order {
    LM_NO_DATE_ORDER,
    LM_DAY_FIRST,
    LM_MONTH_FIRST
};

/* ISO 8601: a date, then perhaps T or a space and a time, then perhaps a zone. */
bool lm_datetime_parse(const char *text, struct lm_datetime *datetime);
/* hh:mm, then perhaps seconds, a fraction and a zone. */
bool lm_datetime_parse_time(const char *text, struct lm_datetime *datetime);
/* Also with a date such as 2026/09/01, 30.09.2026 or 1 Sep 2026, and 01/02/2026 given an order. */
bool lm_datetime_parse_any(const char *text, enum lm_date_order order,
                           struct lm_datetime *datetime);
/* Also with a year of three digits, or as 202691. For checking a value that is not stored. */
bool lm_datetime_parse_loosely(const char *text, struct lm_datetime *datetime);
/* format is strptime's, with Python's %f. */
bool lm_datetime_parse_format(const char *text, const char *format, struct lm_datetime *datetime);
/* The first directive in format that can't be read, or 0. */
char lm_datetime_unknown_directive(const char *format);

/* As a date, time or timestamp in Iceberg's units; false if that would lose any of it. A time with
 * no zone is taken as UTC. */
bool lm_datetime_to_integer(const struct lm_datetime *datetime, enum lm_type_kind kind,
                            int64_t *integer);

/* ISO 8601 as milliseconds, where a bare date means the last millisecond of that day. */
bool lm_time_parse(const char *text, int64_t *time_ms);
