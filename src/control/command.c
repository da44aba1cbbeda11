#include "lakemount/control/command.h"

#include <limits.h>
#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/iceberg/metadata.h"

static const char *const modes[] = {"replace", "append", "partitions", NULL};
static const char *const kinds[] = {"table", "files", NULL};
static const char *const answers[] = {"no", "yes", NULL};

static const char *const verbs[] = {"publish", "check",    "abort",   "promote", "rollback",
                                    "tag",     "drop-ref", "refresh", NULL};
static const char *const publish_keys[] = {"mode",  "files",  "expect",   "branch",    "message",
                                           "code",  "input",  "kind",     "partition", "force",
                                           "empty", "evolve", "breaking", NULL};
static const char *const move_keys[] = {"expect", NULL};

static const struct syntax {
    const char *usage;
    guint fewest_operands;
    guint most_operands;
    const char *const *keys; /* or NULL */
} syntaxes[] = {
    [LM_VERB_PUBLISH] = {"publish STAGE [KEY=VALUE...]", 1, 1, publish_keys},
    [LM_VERB_CHECK] = {"check STAGE [KEY=VALUE...]", 1, 1, publish_keys},
    [LM_VERB_ABORT] = {"abort STAGE", 1, 1, NULL},
    [LM_VERB_PROMOTE] = {"promote BRANCH|ID [expect=ID]", 1, 1, move_keys},
    [LM_VERB_ROLLBACK] = {"rollback ID [expect=ID]", 1, 1, move_keys},
    [LM_VERB_TAG] = {"tag NAME [ID]", 1, 2, NULL},
    [LM_VERB_DROP_REF] = {"drop-ref NAME", 1, 1, NULL},
    [LM_VERB_REFRESH] = {"refresh", 0, 0, NULL},
};

const char *lm_mode_name(enum lm_mode mode)
{
    return modes[mode - LM_MODE_REPLACE];
}

const char *lm_kind_name(enum lm_kind kind)
{
    return kinds[kind - LM_KIND_TABLE];
}

enum lm_code lm_name_check(const char *what, const char *name, struct lm_error *err)
{
    g_autofree char *printable = lm_text_printable(name);
    if (!*name || strlen(name) > NAME_MAX || strchr(name, '/') || g_str_equal(name, ".") ||
        g_str_equal(name, "..") || !g_str_equal(printable, name))
        return lm_fail(
            err, LM_INVALID,
            "\"%s\" cannot name a %s; use 1 to %d bytes of printable UTF-8 with no slash", name,
            what, NAME_MAX);
    return LM_OK;
}

static enum lm_code choose(const char *what, const char *word, const char *const *choices,
                           int *index, struct lm_error *err)
{
    for (*index = 0; choices[*index]; ++*index) {
        if (g_str_equal(word, choices[*index]))
            return LM_OK;
    }
    const char *suggestion = lm_text_suggest(word, choices);
    if (suggestion)
        return lm_fail(err, LM_INVALID, "unknown %s \"%s\"; did you mean \"%s\"?", what, word,
                       suggestion);
    g_autofree char *all = g_strjoinv(", ", (char **)choices);
    return lm_fail(err, LM_INVALID, "unknown %s \"%s\"; use one of: %s", what, word, all);
}

static enum lm_code parse_flag(const char *key, const char *value, bool *flag, struct lm_error *err)
{
    if (g_str_equal(value, "true") || g_str_equal(value, "false")) {
        *flag = g_str_equal(value, "true");
        return LM_OK;
    }
    g_autofree char *what = g_strdup_printf("value of %s=", key);
    int index = 0;
    LM_TRY(choose(what, value, answers, &index, err));
    *flag = index;
    return LM_OK;
}

static enum lm_code parse_expect(const char *value, struct lm_command *command,
                                 struct lm_error *err)
{
    command->expects = true;
    command->expected = LM_NO_SNAPSHOT;
    if (g_str_equal(value, "none") || lm_parse_int64(value, &command->expected))
        return LM_OK;
    return lm_fail(err, LM_INVALID, "expect=%s is not a snapshot id; give the number, or none",
                   value);
}

static bool has_password(const char *uri)
{
    const char *authority = strstr(uri, "://");
    if (!authority)
        return false;
    authority += 3;
    const char *at_sign = memchr(authority, '@', strcspn(authority, "/?#"));
    return at_sign && memchr(authority, ':', (size_t)(at_sign - authority));
}

static enum lm_code parse_input(const char *value, struct lm_command *command, struct lm_error *err)
{
    const char *at_sign = strrchr(value, '@');
    g_autofree char *scheme = g_uri_parse_scheme(value);
    int64_t id = 0;
    if (has_password(value))
        return lm_fail(err, LM_INVALID,
                       "an input= holds a password, which every reader of the table would see; "
                       "leave it out");
    if (!scheme && *value != '/' &&
        !(at_sign && at_sign != value && lm_parse_int64(at_sign + 1, &id)))
        return lm_fail(err, LM_INVALID,
                       "input=%s is neither DATASET@ID nor a URI such as s3://bucket/key", value);
    if (command->inputs->len == LM_INPUT_LIMIT)
        return lm_fail(err, LM_INVALID, "more than the limit of %d inputs", LM_INPUT_LIMIT);
    g_ptr_array_add(command->inputs, (char *)value);
    return LM_OK;
}

static enum lm_code parse_value(const char *key, const char *value, struct lm_command *command,
                                struct lm_error *err)
{
    int index = 0;
    if (g_str_equal(key, "mode")) {
        LM_TRY(choose("mode", value, modes, &index, err));
        command->mode = LM_MODE_REPLACE + index;
    } else if (g_str_equal(key, "kind")) {
        LM_TRY(choose("kind", value, kinds, &index, err));
        command->kind = LM_KIND_TABLE + index;
    } else if (g_str_equal(key, "files")) {
        if (!lm_parse_int64(value, &command->files) || command->files < 0)
            return lm_fail(err, LM_INVALID, "files=%s is not a count; give a whole number", value);
    } else if (g_str_equal(key, "expect")) {
        return parse_expect(value, command, err);
    } else if (g_str_equal(key, "input")) {
        return parse_input(value, command, err);
    } else if (g_str_equal(key, "branch")) {
        command->branch = value;
    } else if (g_str_equal(key, "message")) {
        command->message = value;
    } else if (g_str_equal(key, "code")) {
        command->code = value;
    } else if (g_str_equal(key, "partition")) {
        command->partition = value;
    } else if (g_str_equal(key, "force")) {
        return parse_flag(key, value, &command->force, err);
    } else if (g_str_equal(key, "empty")) {
        return parse_flag(key, value, &command->empty, err);
    } else if (g_str_equal(key, "evolve")) {
        return parse_flag(key, value, &command->evolve, err);
    } else {
        return parse_flag(key, value, &command->breaking, err);
    }
    return LM_OK;
}

/* seen has a bit for each key given so far. */
static enum lm_code parse_option(const char *word, struct lm_command *command, unsigned *seen,
                                 struct lm_error *err)
{
    const struct syntax *syntax = &syntaxes[command->verb];
    const char *equals = strchr(word, '=');
    if (!syntax->keys)
        return lm_fail(err, LM_INVALID, "\"%s\" is a word too many; write: %s", word,
                       syntax->usage);
    if (!equals || equals == word)
        return lm_fail(err, LM_INVALID,
                       "\"%s\" is not KEY=VALUE; put no space round =, and straight quotes round a "
                       "value that has spaces",
                       word);
    g_autofree char *key = g_strndup(word, (size_t)(equals - word));
    int index = 0;
    LM_TRY(choose("key", key, syntax->keys, &index, err));
    if ((*seen & 1U << index) && !g_str_equal(key, "input"))
        return lm_fail(err, LM_INVALID, "%s= is given twice; keep one", key);
    *seen |= 1U << index;
    /* Most often a shell variable that was never set. */
    if (!equals[1] && !g_str_equal(key, "message"))
        return lm_fail(err, LM_INVALID, "%s= has no value; give one, or leave the key out", key);
    return parse_value(key, equals + 1, command, err);
}

enum lm_code lm_command_parse(GPtrArray *words, struct lm_command *command, struct lm_error *err)
{
    *command =
        (struct lm_command){.files = -1, .branch = LM_MAIN_BRANCH, .inputs = g_ptr_array_new()};
    int verb = 0;
    LM_TRY(choose("command", words->pdata[0], verbs, &verb, err));
    command->verb = verb;
    const struct syntax *syntax = &syntaxes[verb];
    guint operands = MIN(words->len - 1, syntax->most_operands);
    if (operands < syntax->fewest_operands)
        return lm_fail(err, LM_INVALID, "a word is missing; write: %s", syntax->usage);
    command->subject = operands > 0 ? words->pdata[1] : NULL;
    command->target = operands > 1 ? words->pdata[2] : NULL;
    unsigned seen = 0;
    for (guint i = operands + 1; i < words->len; i++)
        LM_TRY(parse_option(words->pdata[i], command, &seen, err));
    return LM_OK;
}

void lm_command_clear(struct lm_command *command)
{
    g_clear_pointer(&command->inputs, g_ptr_array_unref);
}
