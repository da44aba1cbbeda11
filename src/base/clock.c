#include "lakemount/base/clock.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

static const int64_t day_ms = 86400000;

/* The Gregorian calendar repeats every 400 years. Years are counted from March here, so that a leap
 * day comes last and the lengths of months repeat in fives. */
enum {
    CYCLE_YEARS = 400,
    CYCLE_DAYS = 146097,
    FOUR_YEAR_DAYS = 1461,
    FIVE_MONTH_DAYS = 153,
    DAYS_BEFORE_EPOCH = 719468 /* since 0000-03-01 */
};

int64_t lm_time_now_ms(void)
{
    return g_get_real_time() / 1000;
}

int64_t lm_monotonic_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

struct lm_date lm_date_from_days(int64_t days_since_epoch)
{
    int64_t cycles = lm_floor_div(days_since_epoch + DAYS_BEFORE_EPOCH, CYCLE_DAYS);
    unsigned quarters = 4 * (unsigned)(days_since_epoch + DAYS_BEFORE_EPOCH - cycles * CYCLE_DAYS);
    unsigned century = (quarters + 3) / CYCLE_DAYS;
    unsigned of_century = (quarters + 3) % CYCLE_DAYS | 3;
    unsigned of_year = of_century % FOUR_YEAR_DAYS / 4;
    unsigned month = (5 * of_year + 2) / FIVE_MONTH_DAYS;
    bool next_year = month >= 10;
    return (struct lm_date){
        cycles * CYCLE_YEARS + 100 * century + of_century / FOUR_YEAR_DAYS + next_year,
        (int)month + 3 - 12 * next_year, (int)(of_year - (FIVE_MONTH_DAYS * month + 2) / 5) + 1};
}

int64_t lm_date_to_days(struct lm_date date)
{
    int64_t year = date.year - (date.month <= 2);
    int64_t cycles = lm_floor_div(year, CYCLE_YEARS);
    unsigned of_cycle = (unsigned)(year - cycles * CYCLE_YEARS);
    unsigned month = (unsigned)(date.month + 9) % 12;
    return cycles * CYCLE_DAYS + of_cycle * FOUR_YEAR_DAYS / 4 - of_cycle / 100 +
           (FIVE_MONTH_DAYS * month + 2) / 5 + date.day - 1 - DAYS_BEFORE_EPOCH;
}

struct lm_time_text lm_time_format(int64_t time_ms)
{
    struct lm_date date = lm_date_from_days(lm_floor_div(time_ms, day_ms));
    int ms = (int)((time_ms % day_ms + day_ms) % day_ms);
    struct lm_time_text out;
    g_snprintf(out.text, sizeof out.text, "%04" PRId64 "-%02d-%02dT%02d:%02d:%02d.%03dZ", date.year,
               date.month, date.day, ms / 3600000, ms / 60000 % 60, ms / 1000 % 60, ms % 1000);
    return out;
}

static bool take_any(const char **text, const char *choices)
{
    if (!**text || !strchr(choices, **text))
        return false;
    (*text)++;
    return true;
}

bool lm_duration_parse(const char *text, int64_t *duration_ms)
{
    static const char units[] = "YMWDTHMS";
    static const double seconds[] = {31536000, 2592000, 604800, 86400, 0, 3600, 60, 1};
    const char *time_units = strchr(units, 'T');
    const char *next_unit = units;
    double total = 0;
    if (!take_any(&text, "Pp"))
        return false;
    do {
        if (next_unit <= time_units && take_any(&text, "Tt"))
            next_unit = time_units + 1;
        char *end = NULL;
        double amount = g_ascii_strtod(text, &end);
        if (!g_ascii_isdigit(*text) || end != text + strspn(text, "0123456789.") || !*end)
            return false;
        const char *unit = strchr(next_unit, g_ascii_toupper(*end));
        if (!unit || (next_unit <= time_units && unit >= time_units))
            return false;
        total += amount * seconds[unit - units];
        next_unit = unit + 1;
        text = end + 1;
    } while (*text);
    if (total > 1e12)
        return false;
    *duration_ms = (int64_t)(total * 1000);
    return true;
}

bool lm_age_parse(const char *text, int64_t *age_ms)
{
    const char *unit = text + strspn(text, "0123456789.");
    if (strlen(unit) != 1 || !strchr("smhdw", *unit))
        return lm_duration_parse(text, age_ms);
    g_autofree char *duration = g_strconcat(strchr("smh", *unit) ? "PT" : "P", text, NULL);
    return lm_duration_parse(duration, age_ms);
}
