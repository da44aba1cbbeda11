#include "cli/client/usage.h"

#include <stdio.h>
#include <string.h>

#include "cli/client/commands.h"
#include "cli/client/output.h"
#include "lakemount/base/text.h"

static void print_option(const struct lm_option *option)
{
    g_autoptr(GString) spelling = g_string_new(NULL);
    if (option->letter)
        g_string_append_printf(spelling, "-%c, ", option->letter);
    g_string_append(spelling, option->name);
    if (option->value_name)
        g_string_append_printf(spelling, " %s", option->value_name);
    printf("  %-18s%s\n", spelling->str, option->help);
}

static void print_help(const struct lm_usage *usage)
{
    printf("Usage: lakemount %s [OPTION...] %s\n\n%s\nOptions:\n", usage->name, usage->operands,
           usage->description);
    for (const struct lm_option *option = usage->options; option->name; option++)
        print_option(option);
    print_option(&(struct lm_option){"--help", 'h', .help = "Show this help"});
    printf("\nExit status:\n%s\nExamples:\n%s", usage->exit_statuses, usage->examples);
}

/* Sets attached to a value that is part of word, as in --limit=3 or -n3. */
static const struct lm_option *find_option(const struct lm_usage *usage, const char *word,
                                           const char **attached)
{
    for (const struct lm_option *option = usage->options; option->name; option++) {
        size_t length = strlen(option->name);
        if (strncmp(word, option->name, length) == 0 && (!word[length] || word[length] == '=')) {
            *attached = word[length] ? word + length + 1 : NULL;
            return option;
        }
        if (option->letter && word[1] == option->letter && (!word[2] || !option->flag)) {
            *attached = word[2] ? word + 2 : NULL;
            return option;
        }
    }
    return NULL;
}

static enum lm_code refuse_option(const struct lm_usage *usage, const char *word,
                                  struct lm_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const struct lm_option *option = usage->options; option->name; option++)
        g_ptr_array_add(names, (char *)option->name);
    g_ptr_array_add(names, (char *)"--help");
    g_ptr_array_add(names, NULL);
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    g_autofree char *long_name = g_strconcat("--", name + strspn(name, "-"), NULL);
    const char *meant = lm_text_suggest(long_name, (const char *const *)names->pdata);
    if (meant)
        return lm_fail(err, LM_INVALID, "there is no option %s; did you mean %s?", name, meant);
    if (strstr(usage->operands, "KEY=VALUE"))
        return lm_fail(err, LM_INVALID,
                       "there is no option %s; settings take no dashes, as in mode=append; see "
                       "\"lakemount %s --help\"",
                       name, usage->name);
    return lm_fail(err, LM_INVALID, "there is no option %s; see \"lakemount %s --help\"", name,
                   usage->name);
}

/* Advances words past a value that stands by itself. */
static enum lm_code take_option(const struct lm_usage *usage, char ***words, struct lm_error *err)
{
    const char *value = NULL;
    const struct lm_option *option = find_option(usage, **words, &value);
    if (!option)
        return refuse_option(usage, **words, err);
    if (option->flag) {
        *option->flag = true;
        return value ? lm_fail(err, LM_INVALID, "%s takes no value", option->name) : LM_OK;
    }
    if (!value && (*words)[1] && !g_str_equal((*words)[1], "--"))
        value = *++*words;
    if (!value || !*value)
        return lm_fail(err, LM_INVALID, "%s needs a value: %s %s", option->name, option->name,
                       option->value_name);
    if (option->values)
        g_ptr_array_add(option->values, (char *)value);
    else
        *option->value = value;
    return LM_OK;
}

static enum lm_code take_words(const struct lm_usage *usage, char **words, char **operands,
                               bool *wants_help, struct lm_error *err)
{
    unsigned count = 0;
    for (bool options_ended = false; *words; words++) {
        const char *word = *words;
        if (options_ended || word[0] != '-' || !word[1]) {
            operands[count++] = *words;
            options_ended |= usage->options_first;
        } else if (g_str_equal(word, "--")) {
            options_ended = true;
        } else if (g_str_equal(word, "--help") || g_str_equal(word, "-h")) {
            *wants_help = true;
            return LM_OK;
        } else {
            LM_TRY(take_option(usage, &words, err));
        }
    }
    if (count >= usage->min_operands && count <= usage->max_operands)
        return LM_OK;
    return lm_fail(err, LM_INVALID, "too %s arguments; usage: lakemount %s [OPTION...] %s",
                   count < usage->min_operands ? "few" : "many", usage->name, usage->operands);
}

char **lm_usage_parse(const struct lm_usage *usage, int argc, char **argv, int *status)
{
    g_autofree char **operands = g_new0(char *, argc + 1);
    bool wants_help = false;
    struct lm_error err;
    *status = LM_EXIT_OK;
    if (take_words(usage, argv + 1, operands, &wants_help, &err) != LM_OK) {
        lm_complain("%s: %s", usage->name, err.text);
        *status = usage->misuse_status ? usage->misuse_status : LM_EXIT_TROUBLE;
        return NULL;
    }
    if (wants_help) {
        print_help(usage);
        return NULL;
    }
    return g_steal_pointer(&operands);
}
