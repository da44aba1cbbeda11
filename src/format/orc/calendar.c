#include "format/orc/calendar.h"

#include <string.h>

#include "lakemount/base/clock.h"

enum {
    START_OF_2015 = 1420070400,
    FIRST_GREGORIAN_DAY = -141427, /* 1582-10-15 */
    DAY_SECONDS = 86400,
    SECOND_NANOS = 1000000000,
};

static GTimeZone *find_zone(const char *name)
{
    /* Java's GMT+08:00 is east of Greenwich, and POSIX's is west. A bare offset is east for all. */
    if ((g_str_has_prefix(name, "GMT") || g_str_has_prefix(name, "UTC")) &&
        (name[3] == '+' || name[3] == '-'))
        name += 3;
    /* GLib would open any path that the name leads to. */
    if (*name == '\0' || *name == '/' || strpbrk(name, ".,<") || *name == ':')
        return NULL;
    return g_time_zone_new_identifier(name);
}

static int64_t offset_at(GTimeZone *zone, int64_t instant)
{
    return g_time_zone_get_offset(zone,
                                  g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, instant));
}

enum lm_code lm_orc_clock_set_zone(struct lm_orc_clock *clock, const char *name,
                                   struct lm_error *err)
{
    static const char *const utc[] = {"UTC", "GMT", "Etc/UTC", "Etc/GMT", "Z", NULL};
    clock->epoch = START_OF_2015;
    if (!name || g_strv_contains(utc, name))
        return LM_OK;
    clock->zone = find_zone(name);
    if (!clock->zone)
        return lm_fail(err, LM_UNSUPPORTED,
                       "it was written in the time zone \"%.64s\", which this machine does not "
                       "know; install or update tzdata",
                       name);
    clock->epoch -= offset_at(clock->zone, START_OF_2015 - offset_at(clock->zone, START_OF_2015));
    return LM_OK;
}

void lm_orc_clock_clear(struct lm_orc_clock *clock)
{
    g_clear_pointer(&clock->zone, g_time_zone_unref);
}

int64_t lm_orc_day_from_hybrid(int64_t day)
{
    enum {
        JULIAN_MARCH_OF_YEAR_0 = -719470,
        FOUR_YEARS = 1461
    };
    if (day >= FIRST_GREGORIAN_DAY)
        return day;
    /* Years start in March here, so that the leap day is the last. */
    int64_t days = day - JULIAN_MARCH_OF_YEAR_0;
    int64_t year = lm_floor_div(4 * days + 3, FOUR_YEARS);
    int64_t day_of_year = days - lm_floor_div(FOUR_YEARS * year, 4);
    return lm_date_to_days((struct lm_date){year, 3, 1}) + day_of_year;
}

/* The low three bits count trailing zeros. ORC's C++ writer may store negative nanoseconds. */
static bool unpack_nanos(int64_t packed, int64_t *nanos)
{
    static const int64_t factors[] = {1, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    return !__builtin_mul_overflow(packed >> 3, factors[packed & 7], nanos) &&
           *nanos > -SECOND_NANOS && *nanos < SECOND_NANOS;
}

bool lm_orc_has_nanoseconds(int64_t packed_nanos)
{
    int64_t nanos = 0;
    return unpack_nanos(packed_nanos, &nanos) && nanos % 1000 != 0;
}

bool lm_orc_timestamp(const struct lm_orc_clock *clock, int64_t seconds, int64_t packed_nanos,
                      int64_t per_second, int64_t *timestamp)
{
    const int64_t farthest = INT64_MAX / 100000; /* more than any unit holds, and safe to add to */
    int64_t nanos = 0;
    if (!unpack_nanos(packed_nanos, &nanos) || seconds < -farthest || seconds > farthest)
        return false;
    seconds += clock->epoch;
    if ((seconds < 0 && nanos >= clock->least_rounded) || nanos < 0)
        seconds--;
    if (nanos < 0)
        nanos += SECOND_NANOS;
    if (clock->zone)
        seconds += offset_at(clock->zone, seconds);
    if (clock->is_hybrid) {
        int64_t day = lm_floor_div(seconds, DAY_SECONDS);
        seconds += (lm_orc_day_from_hybrid(day) - day) * DAY_SECONDS;
    }
    __int128 units = (__int128)seconds * per_second + nanos * per_second / SECOND_NANOS;
    *timestamp = (int64_t)units;
    return units == *timestamp;
}
