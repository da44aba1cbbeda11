#include "cli/client/usage.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "cli/client/commands.h"
#include "cli/client/output.h"
#include "lakemount/base/text.h"

enum {
    OPERAND_KEY = 1,
    FIRST_LONG_KEY = 256
};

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

/* Adds each setting that a part of the help spells out, as "--keep" and as "keep=N". */
static void find_settings(const char *help, GPtrArray *keys, GPtrArray *spellings)
{
    g_auto(GStrv) words = g_strsplit_set(help, " \n[]", -1);
    for (char **word = words; *word; word++) {
        const char *equals = strchr(*word, '=');
        if (equals && g_ascii_islower(**word) && g_ascii_isalpha(equals[1])) {
            g_ptr_array_add(keys, g_strdup_printf("--%.*s", (int)(equals - *word), *word));
            g_ptr_array_add(spellings, g_strdup(*word));
        }
    }
}

static enum lm_code refuse_option(const struct lm_usage *usage, const char *word,
                                  struct lm_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) settings = g_ptr_array_new_with_free_func(g_free);
    if (strchr(usage->operands, '=')) {
        find_settings(usage->operands, names, settings);
        find_settings(usage->description, names, settings);
    }
    for (const struct lm_option *option = usage->options; option->name; option++)
        g_ptr_array_add(names, g_strdup(option->name));
    g_ptr_array_add(names, g_strdup("--help"));
    g_ptr_array_add(names, NULL);
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    g_autofree char *long_name = g_strconcat("--", name + strspn(name, "-"), NULL);
    if (g_str_equal(long_name, "--dry-run") &&
        g_strv_contains((const char *const *)names->pdata, "--check"))
        return lm_fail(err, LM_INVALID, "there is no option %s; did you mean --check?", name);
    const char *meant = lm_text_suggest(long_name, (const char *const *)names->pdata);
    guint index = 0;
    if (meant && g_ptr_array_find(names, meant, &index) && index < settings->len)
        return lm_fail(err, LM_INVALID, "there is no option %s; settings take no dashes: write %s",
                       name, (char *)settings->pdata[index]);
    if (meant)
        return lm_fail(err, LM_INVALID, "there is no option %s; did you mean %s?", name, meant);
    return lm_fail(err, LM_INVALID, "there is no option %s; see \"lakemount %s --help\"", name,
                   usage->name);
}

/* What getopt_long returns for the option. Those with no letter are numbered past all letters. */
static int key_of(const struct lm_usage *usage, const struct lm_option *option)
{
    return option->letter ? option->letter : FIRST_LONG_KEY + (int)(option - usage->options);
}

/* Fills letters, and gives the long options to g_free. */
static struct option *describe_to_getopt(const struct lm_usage *usage, GString *letters)
{
    GArray *names = g_array_new(TRUE, TRUE, sizeof(struct option));
    g_array_append_vals(names, &(struct option){"help", no_argument, NULL, 'h'}, 1);
    g_string_assign(letters, usage->options_first ? "+:h" : "-:h");
    for (const struct lm_option *option = usage->options; option->name; option++) {
        struct option name = {option->name + 2, !option->flag, NULL, key_of(usage, option)};
        g_array_append_val(names, name);
        if (option->letter)
            g_string_append_printf(letters, "%c%s", option->letter, option->flag ? "" : ":");
    }
    return (struct option *)(void *)g_array_free(names, FALSE);
}

/* key is getopt_long's result for word. */
static enum lm_code take_option(const struct lm_usage *usage, int key, const char *word,
                                struct lm_error *err)
{
    bool misused = key == '?' || key == ':';
    const struct lm_option *option = usage->options;
    while (option->name && key_of(usage, option) != (misused ? optopt : key))
        option++;
    if (!option->name)
        return refuse_option(usage, word, err);
    if (option->flag) {
        *option->flag = true;
        return misused ? lm_fail(err, LM_INVALID, "%s takes no value", option->name) : LM_OK;
    }
    if (misused || !*optarg || g_str_equal(optarg, "--"))
        return lm_fail(err, LM_INVALID, "%s needs a value: %s %s", option->name, option->name,
                       option->value_name);
    if (option->values)
        g_ptr_array_add(option->values, optarg);
    else
        *option->value = optarg;
    return LM_OK;
}

static enum lm_code take_words(const struct lm_usage *usage, int argc, char **argv, char **operands,
                               bool *wants_help, struct lm_error *err)
{
    g_autoptr(GString) letters = g_string_new(NULL);
    g_autofree struct option *names = describe_to_getopt(usage, letters);
    unsigned count = 0;
    optind = 0;
    for (int key, word = 1; (key = getopt_long(argc, argv, letters->str, names, NULL)) != -1;
         word = optind) {
        *wants_help = key == 'h';
        if (*wants_help)
            return LM_OK;
        if (key == OPERAND_KEY)
            operands[count++] = optarg;
        else
            LM_TRY(take_option(usage, key, argv[word], err));
    }
    while (optind < argc)
        operands[count++] = argv[optind++];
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
    if (take_words(usage, argc, argv, operands, &wants_help, &err) != LM_OK) {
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
