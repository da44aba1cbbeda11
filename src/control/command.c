#include "control/command.h"

#include <string.h>

#include "lakemount/base/text.h"

enum lm_code lm_choose(const char *what, const char *word, const char *const *choices, int *index,
                       struct lm_error *err)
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

/* The same for the rows of a table, each of which starts with its name. */
static enum lm_code choose_row(const char *what, const char *word, const void *rows,
                               size_t row_size, int *index, struct lm_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const char *row = rows; *(char *const *)row; row += row_size)
        g_ptr_array_add(names, *(char *const *)row);
    g_ptr_array_add(names, NULL);
    return lm_choose(what, word, (const char *const *)names->pdata, index, err);
}

static void *field_of(struct lm_command *command, const struct lm_key *key)
{
    return (char *)&command->options + key->offset;
}

/* seen has a bit for each key given so far. */
static enum lm_code parse_option(const char *word, struct lm_command *command, uint64_t *seen,
                                 struct lm_error *err)
{
    const struct lm_verb *verb = command->verb;
    const char *equals = strchr(word, '=');
    if (!verb->keys)
        return lm_fail(err, LM_INVALID, "\"%s\" is a word too many; write: %s%s", word, verb->name,
                       verb->usage);
    if (!equals || equals == word)
        return lm_fail(err, LM_INVALID,
                       "\"%s\" is not KEY=VALUE; put no space round =, and straight quotes round a "
                       "value that has spaces; a switch is written as in force=yes; write: %s%s",
                       word, verb->name, verb->usage);
    g_autofree char *name = g_strndup(word, (size_t)(equals - word));
    if (g_str_equal(verb->name, "publish") && g_str_equal(name, "dry-run"))
        return lm_fail(
            err, LM_INVALID,
            "publish has no dry-run=; use check in its place, or lakemount publish --check");
    int index = 0;
    LM_TRY(choose_row("key", name, verb->keys, sizeof *verb->keys, &index, err));
    const struct lm_key *key = &verb->keys[index];
    if ((*seen & UINT64_C(1) << index) && !key->repeats)
        return lm_fail(err, LM_INVALID, "%s= is given twice; keep one", name);
    *seen |= UINT64_C(1) << index;
    /* Most often a shell variable that was never set. */
    if (!equals[1] && !key->may_be_empty)
        return lm_fail(err, LM_INVALID, "%s= has no value; give one, or leave the key out", name);
    return key->parse(name, equals + 1, field_of(command, key), err);
}

static bool is_option(const struct lm_verb *verb, const char *word)
{
    for (const struct lm_key *key = verb->keys; key && key->name; key++) {
        if (g_str_has_prefix(word, key->name) && word[strlen(key->name)] == '=')
            return true;
    }
    return false;
}

/* An operand that may be left out is, when an option stands in its place. */
static size_t count_operands(const struct lm_verb *verb, const GPtrArray *words)
{
    size_t count = 0;
    while (count < MIN(words->len - 1, verb->most_operands) &&
           (count < verb->fewest_operands || !is_option(verb, words->pdata[count + 1])))
        count++;
    return count;
}

enum lm_code lm_command_parse(GPtrArray *words, struct lm_command *command, struct lm_error *err)
{
    memset(command, 0, sizeof *command);
    int index = 0;
    LM_TRY(choose_row("command", words->pdata[0], lm_verbs, sizeof *lm_verbs, &index, err));
    const struct lm_verb *verb = command->verb = &lm_verbs[index];
    for (const struct lm_key *key = verb->keys; key && key->name; key++) {
        if (key->repeats)
            *(GPtrArray **)field_of(command, key) = g_ptr_array_new();
    }
    command->operands = (const char *const *)words->pdata + 1;
    command->operand_count = count_operands(verb, words);
    if (command->operand_count < verb->fewest_operands)
        return lm_fail(err, LM_INVALID, "a word is missing; write: %s%s", verb->name, verb->usage);
    uint64_t seen = 0;
    for (size_t i = command->operand_count + 1; i < words->len; i++)
        LM_TRY(parse_option(words->pdata[i], command, &seen, err));
    return LM_OK;
}

void lm_command_clear(struct lm_command *command)
{
    for (const struct lm_key *key = command->verb ? command->verb->keys : NULL; key && key->name;
         key++) {
        if (key->repeats)
            g_ptr_array_unref(*(GPtrArray **)field_of(command, key));
    }
}
