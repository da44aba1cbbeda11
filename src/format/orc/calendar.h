/* ORC's dates and timestamps, as Iceberg counts them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "lakemount/base/error.h"

/* How a column's timestamps were written. */
struct lm_orc_clock {
    GTimeZone *zone; /* NULL for UTC */
    int64_t epoch;   /* the instant at which 2015 began there, from which seconds are counted */
    bool is_hybrid;
    /* Before 1970, writers round the seconds up if the fraction has at least these nanoseconds. */
    int64_t least_rounded;
};

/* Sets zone and epoch. name is Java's; NULL means UTC. LM_UNSUPPORTED if this machine lacks it. */
enum lm_code lm_orc_clock_set_zone(struct lm_orc_clock *clock, const char *name,
                                   struct lm_error *err);
void lm_orc_clock_clear(struct lm_orc_clock *clock);

/* The time on the writer's wall clock, in units of which a second has per_second, rounded down.
 * False if the stored values are malformed, or if the result does not fit. */
bool lm_orc_timestamp(const struct lm_orc_clock *clock, int64_t seconds, int64_t packed_nanos,
                      int64_t per_second, int64_t *timestamp);
/* The Gregorian day that has the year, month and day of this one in the hybrid calendar. */
int64_t lm_orc_day_from_hybrid(int64_t day);
/* Whether the value is finer than a microsecond. */
bool lm_orc_has_nanoseconds(int64_t packed_nanos);
