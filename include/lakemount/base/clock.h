/* Clocks, the calendar, and ISO 8601. All times are UTC. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lm_date {
    int64_t year;
    int month;
    int day;
};

struct lm_time_text {
    char text[48];
};

int64_t lm_time_now_ms(void);
int64_t lm_monotonic_ms(void);

static inline int64_t lm_floor_div(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

struct lm_date lm_date_from_days(int64_t days_since_epoch);
int64_t lm_date_to_days(struct lm_date date);

/* "2026-09-01T12:00:00.123Z" */
struct lm_time_text lm_time_format(int64_t time_ms);
/* "P1DT12H". A month counts as 30 days and a year as 365. */
bool lm_duration_parse(const char *text, int64_t *duration_ms);
/* The same, or a number and one of s, m, h, d and w: "90d". */
bool lm_age_parse(const char *text, int64_t *age_ms);
