#include "lakemount/value/datetime.h"

#include <glib.h>
#include <string.h>
#include <time.h>

#include "lakemount/base/clock.h"

enum {
    DAY_SECONDS = 86400,
    NANOSECONDS = 1000000000
};

/* Each take_ function moves *at past what it has read. */

static inline bool take(const char **at, char wanted)
{
    bool found = **at == wanted;
    *at += found;
    return found;
}

static bool take_word(const char **at, const char *word)
{
    bool found = g_ascii_strncasecmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static inline bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* Two digits, after the separator if that is there. */
static inline bool take_pair(const char **at, char separator, int limit, int *value)
{
    const char *digits = *at + (separator && **at == separator);
    if (!is_digit(digits[0]) || !is_digit(digits[1]))
        return false;
    int pair = (digits[0] - '0') * 10 + digits[1] - '0';
    if (pair > limit)
        return false;
    *value = pair;
    *at = digits + 2;
    return true;
}

static bool set_date(struct lm_date date, struct lm_datetime *datetime)
{
    if (date.month < 1 || date.day < 1)
        return false;
    datetime->days = lm_date_to_days(date);
    return date.day <= (date.month == 2 ? 28 : 30) ||
           lm_date_from_days(datetime->days).day == date.day;
}

static bool take_date(const char **at, struct lm_datetime *datetime)
{
    bool negative = take(at, '-');
    int most = negative || take(at, '+') ? 7 : 4;
    struct lm_date date = {0};
    int digits = 0;
    for (; digits < most && is_digit(**at); digits++)
        date.year = date.year * 10 + (*(*at)++ - '0');
    date.year = negative ? -date.year : date.year;
    return digits >= 4 && (most == 4 || **at == '-') && take_pair(at, '-', 12, &date.month) &&
           take_pair(at, '-', 31, &date.day) && set_date(date, datetime);
}

static bool take_fraction(const char **at, struct lm_datetime *datetime)
{
    static const int weights[] = {100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};
    const char *digits = *at;
    size_t count = 0;
    int nanoseconds = 0;
    for (; count < G_N_ELEMENTS(weights) && is_digit(digits[count]); count++)
        nanoseconds += weights[count] * (digits[count] - '0');
    for (; is_digit(digits[count]); count++)
        datetime->is_inexact |= digits[count] != '0';
    datetime->nanoseconds = nanoseconds;
    *at += count;
    return count > 0;
}

static bool take_time(const char **at, struct lm_datetime *datetime)
{
    int hour = 0;
    int minute = 0;
    int second = 0;
    if (is_digit(**at) && (*at)[1] == ':')
        hour = *(*at)++ - '0';
    else if (!take_pair(at, 0, 23, &hour))
        return false;
    datetime->time_parts =
        !take_pair(at, ':', 59, &minute) ? 1 : 2 + take_pair(at, ':', 60, &second);
    datetime->is_inexact = second == 60;
    if (datetime->time_parts > 1 && (take(at, '.') || take(at, ','))) {
        /* Only seconds have a fraction here; 12:30.5 is not half a second past. */
        if (!take_fraction(at, datetime) || (datetime->time_parts < 3 && datetime->nanoseconds))
            return false;
    }
    if (**at == ' ' && hour >= 1 && hour <= 12)
        hour = take_word(at, " PM") ? hour % 12 + 12 : take_word(at, " AM") ? hour % 12 : hour;
    datetime->seconds = (hour * 60 + minute) * 60 + second;
    return true;
}

static bool parse_zone(const char *at, struct lm_datetime *datetime)
{
    take(&at, ' ');
    datetime->has_zone = *at != '\0';
    bool west = take(&at, '-');
    if (!west && !take(&at, '+'))
        return !*at || ((take_word(&at, "Z") || take_word(&at, "UTC")) && !*at);
    int hours = 0;
    int minutes = 0;
    int seconds = 0; /* of the local mean times before there were zones */
    if (!take_pair(&at, 0, 23, &hours))
        return false;
    if (!take_pair(&at, ':', 59, &minutes))
        take(&at, ':');
    else if (*at == ':' && datetime->time_parts > 0)
        take_pair(&at, ':', 59, &seconds);
    datetime->offset = (west ? -1 : 1) * ((hours * 60 + minutes) * 60 + seconds);
    return !*at;
}

static bool parse_after_date(const char *at, struct lm_datetime *datetime)
{
    if (!*at)
        return true;
    if ((take(&at, 'T') || take(&at, ' ') || take(&at, 't') || take(&at, '_')) &&
        !take_time(&at, datetime))
        return false;
    return parse_zone(at, datetime);
}

bool lm_datetime_parse(const char *text, struct lm_datetime *datetime)
{
    *datetime = (struct lm_datetime){0};
    return take_date(&text, datetime) && parse_after_date(text, datetime);
}

bool lm_datetime_parse_time(const char *text, struct lm_datetime *datetime)
{
    *datetime = (struct lm_datetime){0};
    return strchr(text, ':') && take_time(&text, datetime) && datetime->time_parts > 1 &&
           parse_zone(text, datetime);
}

/* strptime, with %f. The rest is read in one call, since %p applies only to a %I in that call. */
static const char *read_fields(const char *text, const char *format, struct tm *fields,
                               struct lm_datetime *datetime)
{
    const char *fraction = strstr(format, "%f");
    if (!fraction)
        return strptime(text, format, fields);
    g_autofree char *before = g_strndup(format, (gsize)(fraction - format));
    const char *digits = strptime(text, before, &(struct tm){.tm_year = 70, .tm_mday = 1});
    const char *after = digits;
    if (!digits || !take_fraction(&after, datetime))
        return NULL;
    g_autofree char *other_text = g_strdup_printf("%.*sf%s", (int)(digits - text), text, after);
    g_autofree char *other_format = g_strconcat(before, "f", fraction + 2, NULL);
    const char *end = strptime(other_text, other_format, fields);
    return end && end > other_text + (digits - text) ? after + strlen(after) - strlen(end) : NULL;
}

static bool take_format(const char **at, const char *format, struct lm_datetime *datetime)
{
    *datetime = (struct lm_datetime){0};
    struct tm fields = {.tm_year = 70, .tm_mday = 1};
    /* strptime would take the 26 of 01.09.26 for a year of the first century. */
    if (!(*at = read_fields(*at, format, &fields, datetime)) ||
        (strstr(format, "%Y") && fields.tm_year < 100 - 1900))
        return false;
    datetime->seconds = (fields.tm_hour * 60 + fields.tm_min) * 60 + fields.tm_sec;
    datetime->offset = (int)fields.tm_gmtoff;
    datetime->is_inexact |= fields.tm_sec == 60;
    struct lm_date date = {fields.tm_year + INT64_C(1900), fields.tm_mon + 1, fields.tm_mday};
    return date.month <= 12 && date.day <= 31 && fields.tm_sec <= 60 && set_date(date, datetime);
}

bool lm_datetime_parse_format(const char *text, const char *format, struct lm_datetime *datetime)
{
    if (!take_format(&text, format, datetime))
        return false;
    datetime->time_parts = 3;
    datetime->has_zone = strstr(format, "%z") != NULL;
    return !*text;
}

/* Saves trying each format on text that can't be a date. */
static bool has_year(const char *text)
{
    for (int run = 0;; text++) {
        if (!is_digit(*text) && (run == 4 || !*text))
            return run == 4;
        run = is_digit(*text) ? run + 1 : 0;
    }
}

static const char *const spellings[][9] = {
    [LM_NO_DATE_ORDER] = {"%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%Y-%m-%d",
                          "%Y.%m.%d", "%b %d %Y"},
    [LM_DAY_FIRST] = {"%d/%m/%Y", "%d-%m-%Y"},
    [LM_MONTH_FIRST] = {"%m/%d/%Y", "%m-%d-%Y"},
};

static bool parse_spelled(const char *text, const char *const *formats, int first_year,
                          struct lm_datetime *datetime)
{
    for (const char *const *format = formats; *format; format++) {
        const char *at = text;
        if (take_format(&at, *format, datetime) &&
            lm_date_from_days(datetime->days).year >= first_year && parse_after_date(at, datetime))
            return true;
    }
    return false;
}

bool lm_datetime_parse_any(const char *text, enum lm_date_order order, struct lm_datetime *datetime)
{
    if (lm_datetime_parse(text, datetime))
        return true;
    /* A year of three digits is more likely part of a version number. */
    return has_year(text) && (parse_spelled(text, spellings[order], 1000, datetime) ||
                              (order != LM_NO_DATE_ORDER &&
                               parse_spelled(text, spellings[LM_NO_DATE_ORDER], 1000, datetime)));
}

bool lm_datetime_parse_loosely(const char *text, struct lm_datetime *datetime)
{
    return lm_datetime_parse_any(text, LM_NO_DATE_ORDER, datetime) ||
           parse_spelled(text, spellings[LM_NO_DATE_ORDER], 100, datetime) ||
           parse_spelled(text, (const char *[]){"%Y%m%d", NULL}, 100, datetime);
}

char lm_datetime_unknown_directive(const char *format)
{
    for (const char *at = strchr(format, '%'); at; at = strchr(at + 2, '%'))
        if (!at[1] || !strchr("aAbBdefFHIjmMpSTyYz%", at[1]))
            return at[1] ?: '%';
    return 0;
}

bool lm_datetime_to_integer(const struct lm_datetime *datetime, enum lm_type_kind kind,
                            int64_t *integer)
{
    bool zoned = kind == LM_TYPE_TIMESTAMPTZ || kind == LM_TYPE_TIMESTAMPTZ_NS;
    bool in_nanoseconds = kind == LM_TYPE_TIMESTAMP_NS || kind == LM_TYPE_TIMESTAMPTZ_NS;
    if (datetime->is_inexact || (datetime->has_zone && !zoned) ||
        (!in_nanoseconds && datetime->nanoseconds % 1000 != 0))
        return false;
    if (kind == LM_TYPE_DATE) {
        *integer = datetime->days;
        return *integer == (int32_t)*integer && !datetime->seconds && !datetime->nanoseconds;
    }
    __int128 seconds = datetime->days * DAY_SECONDS + datetime->seconds - datetime->offset;
    __int128 ticks = in_nanoseconds ? seconds * NANOSECONDS + datetime->nanoseconds
                                    : seconds * 1000000 + datetime->nanoseconds / 1000;
    *integer = (int64_t)ticks;
    return ticks == *integer && (kind != LM_TYPE_TIME || datetime->days == 0);
}

bool lm_time_parse(const char *text, int64_t *time_ms)
{
    struct lm_datetime parsed;
    if (!lm_datetime_parse(text, &parsed))
        return false;
    int64_t of_day = parsed.time_parts > 0 ? parsed.seconds * 1000 + parsed.nanoseconds / 1000000
                                           : DAY_SECONDS * 1000 - 1;
    *time_ms = (parsed.days * DAY_SECONDS - parsed.offset) * 1000 + of_day;
    return true;
}
