#include "lakemount/format/json/members.h"

#include <string.h>

#include "lakemount/base/text.h"

enum {
    SHOWN_BYTES = 30
};

struct scanner {
    char *at;
    const char *expected; /* set on failure */
    /* The last value read. It is added only once what follows it has been seen, since its NUL may
     * take that byte's place. */
    char *start;
    char *end;
    enum lm_token_kind kind;
};

static bool fail(struct scanner *self, const char *expected)
{
    self->expected = expected;
    return false;
}

static char next_character(struct scanner *self)
{
    while (*self->at == ' ' || *self->at == '\t' || *self->at == '\n' || *self->at == '\r')
        self->at++;
    return *self->at;
}

/* The code unit of the \uXXXX at at, or -1. */
static int code_unit(const char *at)
{
    int unit = at[0] == '\\' && at[1] == 'u' ? 0 : -1;
    for (int i = 2; unit >= 0 && i < 6; i++)
        unit = g_ascii_isxdigit(at[i]) ? unit << 4 | g_ascii_xdigit_value(at[i]) : -1;
    return unit;
}

static bool read_escape(struct scanner *self)
{
    static const char letters[] = "\"\\/bfnrt";
    const char *letter = memchr(letters, self->at[1], sizeof letters - 1);
    if (letter) {
        *self->end++ = "\"\\/\b\f\n\r\t"[letter - letters];
        self->at += 2;
        return true;
    }
    int unit = code_unit(self->at);
    int low = unit >> 10 == 0xd800 >> 10 ? code_unit(self->at + 6) : -1;
    bool is_pair = low >> 10 == 0xdc00 >> 10;
    if (unit < 0 || (!is_pair && !g_unichar_validate((gunichar)unit)))
        return fail(self, "an escape that stands for a character");
    self->end += g_unichar_to_utf8(
        (gunichar)(is_pair ? 0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff)) : unit), self->end);
    self->at += is_pair ? 12 : 6;
    return true;
}

static bool read_string(struct scanner *self)
{
    self->kind = LM_TOKEN_JSON_STRING;
    self->start = self->end = ++self->at;
    for (;;) {
        char *stop = self->at;
        while (*stop != '"' && *stop != '\\' && (unsigned char)*stop >= ' ')
            stop++;
        if (self->end != self->at)
            memmove(self->end, self->at, (size_t)(stop - self->at));
        self->end += stop - self->at;
        self->at = stop + (*stop == '"');
        if (*stop != '\\')
            return *stop == '"' || fail(self, "a closing quote");
        if (!read_escape(self))
            return false;
    }
}

static bool skip_nested(struct scanner *self)
{
    self->kind = LM_TOKEN_JSON_NESTED;
    bool in_string = false;
    int depth = 0;
    do {
        char found = *self->at;
        if (!found)
            return fail(self, "a closing bracket");
        self->at += in_string && found == '\\' && self->at[1] ? 2 : 1;
        in_string ^= found == '"';
        if (!in_string)
            depth += (found == '{' || found == '[') - (found == '}' || found == ']');
        if (depth >= LM_JSON_MAX_NESTING)
            return fail(self, "at most 64 levels of nesting");
    } while (depth > 0);
    self->end = self->at;
    return true;
}

static bool skip_digits(char **at)
{
    const char *start = *at;
    while (**at >= '0' && **at <= '9')
        ++*at;
    return *at > start;
}

static bool read_literal(struct scanner *self)
{
    static const char *const words[] = {"null", "true", "false", "NaN", "Infinity", "-Infinity"};
    self->kind = *self->at == 'n' ? LM_TOKEN_NULL : LM_TOKEN_JSON_LITERAL;
    char *at = self->at + (*self->at == '-');
    bool valid = skip_digits(&at) && (*at != '.' || (at++, skip_digits(&at)));
    if (valid && (*at == 'e' || *at == 'E')) {
        at += at[1] == '-' || at[1] == '+' ? 2 : 1;
        valid = skip_digits(&at);
    }
    for (size_t i = 0; !valid && i < G_N_ELEMENTS(words); i++) {
        valid = strncmp(self->at, words[i], strlen(words[i])) == 0;
        at = valid ? self->at + strlen(words[i]) : at;
    }
    if (!valid)
        return fail(self, "a value");
    self->at = self->end = at;
    return true;
}

static bool read_value(struct scanner *self)
{
    char first = next_character(self);
    self->start = self->at;
    if (first == '"')
        return read_string(self);
    return first == '{' || first == '[' ? skip_nested(self) : read_literal(self);
}

static bool read_key(struct scanner *self, struct lm_text_tokens *members)
{
    if (next_character(self) != '"')
        return fail(self, "a key in double quotes");
    if (!read_string(self))
        return false;
    if (next_character(self) != ':')
        return fail(self, "a colon");
    self->at++;
    lm_text_tokens_add(members, self->kind, self->start, self->end);
    return true;
}

static bool read_members(struct scanner *self, struct lm_text_tokens *members)
{
    char opener = next_character(self);
    if (opener != '{' && opener != '[')
        return fail(self, "an object or array");
    char closer = opener == '{' ? '}' : ']';
    self->at++;
    if (next_character(self) == closer) {
        self->at++;
        return true;
    }
    for (char after = ','; after == ','; self->at++) {
        if ((opener == '{' && !read_key(self, members)) || !read_value(self))
            return false;
        after = next_character(self);
        if (after != ',' && after != closer)
            return fail(self, "a comma or a closing bracket");
        lm_text_tokens_add(members, self->kind, self->start, self->end);
    }
    return true;
}

enum lm_code lm_json_split(char *text, const char *end, struct lm_text_tokens *members,
                           struct lm_error *err)
{
    struct scanner self = {.at = text};
    members->count = 0;
    if (read_members(&self, members) && (next_character(&self) || self.at != end))
        fail(&self, "nothing more");
    if (!self.expected)
        return LM_OK;
    if (!*self.at)
        return lm_fail(err, LM_INVALID, "the JSON %s where %s is expected",
                       self.at == end ? "ends" : "has a NUL byte", self.expected);
    return lm_fail(err, LM_INVALID, "the JSON has \"%.*s\" where %s is expected",
                   (int)lm_utf8_prefix(self.at, SHOWN_BYTES), self.at, self.expected);
}
