/* Dates and times as contracts spell them. One without a zone is taken as UTC. */
#include <string.h>
#include <time.h>

#include "lakemount/base/clock.h"
#include "lakemount/contract/cell.h"

enum {
    NANOSECONDS = 1000000000
};

struct moment {
    struct tm fields;
    int nanoseconds;
};

/* Day and month can't be confused in any of these. */
static const char *const unambiguous_dates[] = {"%Y-%m-%d", "%Y/%m/%d",  "%d.%m.%Y", "%d %b %Y",
                                                "%d-%b-%Y", "%b %d, %Y", "%Y%m%d"};

struct lm_number lm_moment_number(int64_t seconds, int64_t nanoseconds)
{
    /* Shifted to be positive, so that the fraction always adds. */
    const int64_t shift = INT64_C(1000000000000000);
    int64_t carried = lm_floor_div(nanoseconds, NANOSECONDS);
    int64_t fraction = (nanoseconds % NANOSECONDS + NANOSECONDS) % NANOSECONDS;
    return lm_number_from_fixed((uint64_t)(seconds + carried + shift), (uint32_t)fraction);
}

/* These give what follows the part that they read, or NULL, which they also accept. */

static const char *read_digits(const char *at, int count, int *value)
{
    int read = 0;
    for (; at && count > 0; count--, at++) {
        if (!g_ascii_isdigit(*at))
            return NULL;
        read = read * 10 + (*at - '0');
    }
    *value = read;
    return at;
}

static const char *read_one_of(const char *at, const char *characters)
{
    return at && *at && strchr(characters, *at) ? at + 1 : NULL;
}

static const char *read_fraction(const char *at, struct moment *moment)
{
    if (!at || !g_ascii_isdigit(*at))
        return NULL;
    for (int weight = NANOSECONDS / 10; g_ascii_isdigit(*at); weight /= 10)
        moment->nanoseconds += (*at++ - '0') * weight;
    return at;
}

static const char *read_iso_date(const char *at, bool with_day, struct moment *moment)
{
    struct tm *fields = &moment->fields;
    at = read_digits(at, 4, &fields->tm_year);
    at = read_digits(read_one_of(at, "-"), 2, &fields->tm_mon);
    fields->tm_year -= 1900;
    fields->tm_mon -= 1;
    return with_day ? read_digits(read_one_of(at, "-"), 2, &fields->tm_mday) : at;
}

static const char *read_iso_time(const char *at, struct moment *moment)
{
    struct tm *fields = &moment->fields;
    at = read_digits(at, 2, &fields->tm_hour);
    at = read_digits(read_one_of(at, ":"), 2, &fields->tm_min);
    if (read_one_of(at, ":")) {
        at = read_digits(at + 1, 2, &fields->tm_sec);
        if (read_one_of(at, ".,"))
            at = read_fraction(at + 1, moment);
    }
    return read_one_of(at, "Z+-") ? strptime(at, "%z", fields) : at;
}

static const char *read_pattern(const char *at, const char *format, struct moment *moment)
{
    const char *fraction = strstr(format, "%f"); /* Python's; strptime lacks it */
    if (fraction) {
        g_autofree char *before = g_strndup(format, (gsize)(fraction - format));
        at = read_fraction(strptime(at, before, &moment->fields), moment);
    }
    at = at ? strptime(at, fraction ? fraction + 2 : format, &moment->fields) : NULL;
    /* strptime would take the 26 of 01.09.26 for a year of the first century. */
    return strstr(format, "%Y") && moment->fields.tm_year < 100 - 1900 ? NULL : at;
}

static const char *read_date(const char *text, bool any, struct moment *moment)
{
    const struct moment start = *moment;
    const char *at = read_iso_date(text, true, moment);
    for (size_t i = 0; any && !at && i < G_N_ELEMENTS(unambiguous_dates); i++) {
        *moment = start;
        at = read_pattern(text, unambiguous_dates[i], moment);
    }
    return at;
}

static const char *read_moment(enum lm_contract_type type, const char *format, const char *text,
                               struct moment *moment)
{
    bool any = format && strcmp(format, "any") == 0;
    if (format && !any)
        return read_pattern(text, format, moment);
    if (type == LM_CONTRACT_TIME)
        return read_iso_time(text, moment);
    if (type == LM_CONTRACT_YEARMONTH)
        return read_iso_date(text, false, moment);
    const char *at = read_date(text, any, moment);
    if (type == LM_CONTRACT_DATE || (any && at && !*at))
        return at;
    return read_iso_time(read_one_of(at, "T "), moment);
}

bool lm_moment_parse(enum lm_contract_type type, const char *format, const char *text,
                     struct lm_number *number)
{
    struct moment moment = {.fields = {.tm_year = 70, .tm_mday = 1}};
    const char *rest = read_moment(type, format, text, &moment);
    const struct tm *fields = &moment.fields;
    if (!rest || *rest || fields->tm_mon < 0 || fields->tm_mon > 11 || fields->tm_hour > 23 ||
        fields->tm_min > 59 || fields->tm_sec > 60)
        return false;
    struct lm_date date = {fields->tm_year + INT64_C(1900), fields->tm_mon + 1, fields->tm_mday};
    int64_t days = lm_date_to_days(date);
    if (lm_date_from_days(days).day != date.day)
        return false;
    int64_t seconds =
        (fields->tm_hour * 60 + fields->tm_min) * 60 + fields->tm_sec - fields->tm_gmtoff;
    if (type == LM_CONTRACT_DATE || type == LM_CONTRACT_YEARMONTH)
        seconds = moment.nanoseconds = 0;
    *number = lm_moment_number(days * 86400 + seconds, moment.nanoseconds);
    return true;
}

char lm_moment_unknown_directive(const char *format)
{
    for (const char *at = strchr(format, '%'); at; at = strchr(at + 2, '%'))
        if (!at[1] || !strchr("aAbBdefFHIjmMpSTyYz%", at[1]))
            return at[1] ? at[1] : '%';
    return 0;
}
