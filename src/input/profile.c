#include "input/profile.h"

#include <inttypes.h>

#include "lakemount/base/text.h"
#include "lakemount/value/parse.h"

enum {
    SHOWN_VALUE_BYTES = 40,
    FEW = 16,
    CODE_DIGITS = 9
};

static void free_profile(void *profile)
{
    lm_profile_free(profile);
}

struct lm_profile *lm_profile_new(const char *name)
{
    struct lm_profile *self = g_new0(struct lm_profile, 1);
    self->name = g_strdup(name);
    self->terms = lm_input_terms(NULL, name);
    self->with_point.fewest_decimals = self->with_comma.fewest_decimals = INT_MAX;
    return self;
}

void lm_profile_free(struct lm_profile *profile)
{
    if (!profile)
        return;
    for (enum lm_value_class category = 0; category < LM_CLASSES; category++)
        g_free(profile->examples[category]);
    g_clear_pointer(&profile->children, g_ptr_array_unref);
    lm_name_index_free(profile->names);
    lm_profile_free(profile->element);
    g_free(profile->spelled_example);
    g_free(profile->name);
    g_free(profile);
}

struct lm_profile *lm_profile_child(struct lm_profile *parent, const char *name, size_t guess,
                                    bool *is_new)
{
    if (!parent->children) {
        parent->children = g_ptr_array_new_with_free_func(free_profile);
        parent->names = parent->names ?: lm_name_index_new(false);
    }
    size_t found = lm_name_index_find(parent->names, name, guess);
    *is_new = found == LM_NO_COLUMN;
    if (!*is_new)
        return parent->children->pdata[found];
    struct lm_profile *child = lm_profile_new(name);
    lm_name_index_add(parent->names, name);
    g_ptr_array_add(parent->children, child);
    return child;
}

static char *example(const struct lm_input_chunk *chunk, const char *text)
{
    return g_strdup_printf("\"%.*s\" on line %" PRId64 " of %s",
                           (int)lm_utf8_prefix(text, SHOWN_VALUE_BYTES), text, chunk->line,
                           chunk->file->request.path);
}

void lm_profile_count(struct lm_profile *profile, const struct lm_input_chunk *chunk,
                      const char *text, enum lm_value_class category)
{
    if (profile->counts[category]++ == 0)
        profile->examples[category] = example(chunk, text);
}

static inline void add_numbers(struct lm_number_profile *all, struct lm_number_profile more)
{
    all->whole_digits = MAX(all->whole_digits, more.whole_digits);
    all->fewest_decimals = MIN(all->fewest_decimals, more.fewest_decimals);
    all->most_decimals = MAX(all->most_decimals, more.most_decimals);
    all->most_digits = MAX(all->most_digits, more.most_digits);
    all->traits |= more.traits;
}

static bool fits_double(const char *text)
{
    double ignored = 0;
    return lm_parse_real_exactly(text, false, &ignored);
}

static bool fits_long(const char *text)
{
    __int128 ignored = 0;
    return lm_parse_exact(text, (struct lm_type){.kind = LM_TYPE_LONG}, &ignored);
}

static void observe_short(struct lm_profile *self, const char *text,
                          const struct lm_short_number *number)
{
    int decimals = number->decimals;
    struct lm_number_profile seen = {number->whole, decimals, decimals, 0,
                                     LM_HAS_DIGITS | LM_UNLIKE_CODE};
    if (number->digits >= lm_powers_of_ten[15]) {
        seen.most_digits = number->digits < lm_powers_of_ten[17] ? 17 : 19;
        if (!(self->with_point.traits & LM_NO_DOUBLE) && !fits_double(text))
            seen.traits |= LM_NO_DOUBLE;
        if (number->whole > LM_LONG_DIGITS && !fits_long(text))
            seen.traits |= LM_NO_LONG;
    }
    bool may_be_grouped = decimals == 3 && number->whole <= 3 && text[number->negative] != '0';
    seen.traits |= decimals > 0 && !may_be_grouped ? LM_SHOWS_MARK : 0;
    add_numbers(&self->with_point, seen);
    if (may_be_grouped)
        seen = (struct lm_number_profile){number->whole + 3, 0, 0, 0,
                                          LM_HAS_DIGITS | LM_GROUPED | LM_UNLIKE_CODE};
    if (decimals == 0 || may_be_grouped)
        add_numbers(&self->with_comma, seen);
    else
        self->with_comma.traits |= LM_UNREADABLE;
}

static struct lm_number_profile profile_of(const struct lm_numeral *numeral, bool is_ambiguous)
{
    const char *plain = numeral->plain;
    if (!strpbrk(plain, G_CSET_DIGITS))
        return (struct lm_number_profile){.fewest_decimals = INT_MAX,
                                          .traits = LM_NEEDS_DOUBLE | LM_NOT_FINITE};
    const char *point = strchr(plain, '.');
    const char *exponent = strpbrk(plain, "eE");
    int digits = (int)strlen(numeral->number.digits);
    int decimals = exponent ? MAX(digits - numeral->number.exponent, 0)
                   : point  ? (int)strlen(point + 1)
                            : 0;
    unsigned traits = LM_HAS_DIGITS | (fits_double(plain) ? 0 : LM_NO_DOUBLE) |
                      (fits_long(plain) ? 0 : LM_NO_LONG) |
                      (point && !is_ambiguous ? LM_SHOWS_MARK : 0);
    if (numeral->is_grouped)
        traits |= point ? LM_GROUPED | LM_GROUPED_FRACTION : LM_GROUPED;
    if (exponent)
        traits |= point || !g_ascii_isdigit(exponent[1]) ? LM_NEEDS_DOUBLE : LM_BARE_EXPONENT;
    return (struct lm_number_profile){MAX(numeral->number.exponent, 0), decimals, decimals, digits,
                                      traits};
}

/* 00123 and +79161234567 are codes, and would not come back as they were. */
static bool is_code(const char *text)
{
    const char *digits = text + (*text == '-');
    return *text == '+' || (digits[0] == '0' && g_ascii_isdigit(digits[1])) ||
           g_str_has_suffix(text, ".") || g_str_has_suffix(text, ",");
}

static bool observe_numeral(struct lm_profile *self, const struct lm_input_chunk *chunk,
                            const struct lm_text_token *token)
{
    const struct lm_contract_field *terms = self->terms;
    bool is_cell = token->kind <= LM_TOKEN_QUOTED_CELL;
    struct lm_numeral numerals[2];
    bool valid[2];
    for (int i = 0; i < 2; i++) {
        struct lm_numeral_style style = lm_contract_numeral_style(terms, is_cell ? ".,"[i] : '.');
        if (token->kind == LM_TOKEN_JSON_LITERAL)
            style = (struct lm_numeral_style){.decimal_mark = '.', .group_mark = ""};
        valid[i] = lm_numeral_parse(token->text, &style, &numerals[i]);
    }
    if (!valid[0] && !valid[1])
        return false;
    const struct lm_number_profile unreadable = {.fewest_decimals = INT_MAX,
                                                 .traits = LM_UNREADABLE};
    for (int i = 0; i < 2; i++) {
        struct lm_number_profile seen = valid[i] ? profile_of(&numerals[i], valid[!i]) : unreadable;
        if (!is_cell && seen.traits & LM_BARE_EXPONENT)
            seen.traits |= LM_NEEDS_DOUBLE;
        if (seen.whole_digits < CODE_DIGITS || strchr(token->text, ','))
            seen.traits |= LM_UNLIKE_CODE;
        add_numbers(i ? &self->with_comma : &self->with_point, seen);
    }
    if (!self->spelled_example && (!valid[0] || numerals[0].is_grouped))
        self->spelled_example = example(chunk, token->text);
    return true;
}

static bool observe_number(struct lm_profile *self, const struct lm_input_chunk *chunk,
                           const struct lm_text_token *token)
{
    const char *text = token->text;
    bool is_typed = self->terms->type != LM_CONTRACT_ANY;
    /* The jsonl view has NaN and the infinities in quotes. Other strings of JSON are text. */
    if (!is_typed && token->kind == LM_TOKEN_JSON_STRING &&
        !g_strv_contains((const char *[]){"NaN", "Infinity", "-Infinity", NULL}, text))
        return false;
    struct lm_short_number number;
    if (self->terms->decimal_char || self->terms->group_char ||
        !lm_parse_short_number(text, &number))
        return (is_typed || !is_code(text)) && observe_numeral(self, chunk, token);
    if (!is_typed && number.whole > 1 && text[number.negative] == '0')
        return false;
    observe_short(self, text, &number);
    return true;
}

static enum lm_value_class note_datetime(struct lm_profile *self,
                                         const struct lm_datetime *datetime)
{
    self->has_time |= datetime->time_parts > 0;
    self->has_nanoseconds |= datetime->nanoseconds % 1000 != 0;
    return datetime->has_zone ? LM_CLASS_ZONED_DATE : LM_CLASS_DATE;
}

static size_t count_leading_digits(const char *text)
{
    size_t count = 0;
    while (g_ascii_isdigit(text[count]))
        count++;
    return count;
}

/* 2024.10.1, where a date would be 2024.10.01. */
static bool is_version(const char *text)
{
    return count_leading_digits(text) == 4 && text[4] == '.' && strlen(text) < strlen("2024.10.01");
}

/* Takes fewer forms than reading does, since 20260901T12 or 12:30 could be many things. */
static enum lm_value_class class_of_datetime(struct lm_profile *self, const char *text,
                                             bool is_nested)
{
    struct lm_datetime read;
    const char *format = lm_contract_date_format(self->terms);
    if (format && lm_datetime_parse_format(text, format, &read))
        return note_datetime(self, &read);
    if (lm_datetime_parse_any(text, LM_NO_DATE_ORDER, &read) ||
        (!is_nested && (lm_datetime_parse_any(text, LM_DAY_FIRST, &read) ||
                        lm_datetime_parse_any(text, LM_MONTH_FIRST, &read)))) {
        bool is_clear = !read.is_inexact &&
                        (read.time_parts > 1 || (!read.time_parts && !read.has_zone)) &&
                        count_leading_digits(text) <= 4 && !is_version(text);
        return is_clear || self->terms->type == LM_CONTRACT_DATETIME ? note_datetime(self, &read)
                                                                     : LM_CLASS_TEXT;
    }
    int64_t ignored = 0;
    return lm_datetime_parse_time(text, &read) && read.time_parts == 3 &&
                   lm_datetime_to_integer(&read, LM_TYPE_TIME, &ignored)
               ? LM_CLASS_TIME
               : LM_CLASS_TEXT;
}

static enum lm_value_class class_of(struct lm_profile *self, const struct lm_input_chunk *chunk,
                                    const struct lm_text_token *token, bool is_nested)
{
    const char *text = token->text;
    bool ignored = false;
    if (token->kind != LM_TOKEN_CELL && strlen(text) != token->length)
        return LM_CLASS_TEXT;
    /* A date takes long to fail as a number. */
    bool expects_date = self->terms->type == LM_CONTRACT_DATETIME ||
                        (token->length >= strlen("2026-09-01") && text[4] == '-' && text[7] == '-');
    if (token->kind != LM_TOKEN_JSON_STRING && *text > '9' && lm_parse_boolean(text, &ignored))
        return LM_CLASS_BOOLEAN;
    if (!expects_date && observe_number(self, chunk, token))
        return LM_CLASS_NUMBER;
    return class_of_datetime(self, text, is_nested);
}

void lm_profile_observe(struct lm_profile *profile, const struct lm_input_chunk *chunk,
                        const struct lm_text_token *token, bool is_nested)
{
    enum lm_value_class category = class_of(profile, chunk, token, is_nested);
    const int64_t *counts = profile->counts;
    lm_profile_count(profile, chunk, token->text, category);
    if (category == LM_CLASS_TEXT && profile->terms->type == LM_CONTRACT_ANY)
        profile->is_mostly_text =
            counts[category] > FEW &&
            counts[category] > counts[LM_CLASS_NUMBER] + counts[LM_CLASS_DATE];
}

void lm_profile_merge(struct lm_profile *all, const struct lm_profile *more)
{
    all->terms = more->terms;
    all->is_settled = more->is_settled;
    for (enum lm_value_class category = 0; category < LM_CLASSES; category++) {
        all->counts[category] += more->counts[category];
        all->examples[category] = all->examples[category] ?: g_strdup(more->examples[category]);
    }
    all->spelled_example = all->spelled_example ?: g_strdup(more->spelled_example);
    add_numbers(&all->with_point, more->with_point);
    add_numbers(&all->with_comma, more->with_comma);
    all->has_time |= more->has_time;
    all->has_nanoseconds |= more->has_nanoseconds;
    if (more->element)
        lm_profile_merge(all->element ?: (all->element = lm_profile_new("element")), more->element);
    for (size_t i = 0; more->children && i < more->children->len; i++) {
        const struct lm_profile *child = more->children->pdata[i];
        bool ignored = false;
        lm_profile_merge(lm_profile_child(all, child->name, i, &ignored), child);
    }
}

static size_t count_columns(const struct lm_profile *profile)
{
    size_t count = profile->element ? count_columns(profile->element) : 0;
    for (size_t i = 0; profile->children && i < profile->children->len; i++)
        count += 1 + count_columns(profile->children->pdata[i]);
    return count;
}

enum lm_code lm_profile_check_size(const struct lm_profile *root, struct lm_error *err)
{
    if (count_columns(root) <= LM_MAX_COLUMNS)
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "it makes over %d columns; if an object's keys are data, give that field the "
                   "type string in a contract",
                   LM_MAX_COLUMNS);
}
