#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/client/commands.h"
#include "cli/client/output.h"
#include "lakemount/base/text.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"mount", lm_command_mount, "Show a warehouse, a catalog or one table as directories"},
    {"unmount", lm_command_unmount, "End a mount"},
    {"publish", lm_command_publish, "Publish a directory as a dataset's next version"},
    {"restore", lm_command_restore, "Bring back files of an old version, and keep the rest"},
    {"ls", lm_command_ls, "List the datasets, with their owners and sizes"},
    {"log", lm_command_log, "List the versions of a dataset, or of all"},
    {"cat", lm_command_cat, "Print a version's rows as CSV, TSV or JSON Lines"},
    {"diff", lm_command_diff, "Show what differs between two versions"},
    {"verify", lm_command_verify, "Check that a version's files are all in the store"},
    {"run", lm_command_run, "Run a program on versions that hold still, or replay them"},
    {"lineage", lm_command_lineage, "Trace a version back to its sources"},
    {"status", lm_command_status, "Show which datasets are stale or broken"},
    {"export", lm_command_export, "Write the versions and their files to a SQLite file"},
    {"expire", lm_command_expire, "Remove old versions, and delete what only they used"},
    {"gc", lm_command_gc, "Delete the objects that no version uses"},
    {"compact", lm_command_compact, "Rewrite small files, and files with deleted rows"},
    {"drop", lm_command_drop, "Remove a dataset"},
    {"rename", lm_command_rename, "Rename a dataset"},
    {"set", lm_command_set, "Set a table's properties"},
    {"unset", lm_command_unset, "Remove a table's properties"},
};

static void print_help(FILE *out)
{
    fputs("Usage: lakemount [mount] SOURCE MOUNTPOINT [-f] [-o OPTION,...]\n"
          "       lakemount COMMAND [ARGUMENT...]\n"
          "\n"
          "Mount Apache Iceberg tables as versioned directories.\n"
          "\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-9s%s\n", commands[i].name, commands[i].summary);
    fputs("\n"
          "To roll back, tag or promote, write to a dataset's control file, and read it for the "
          "outcome.\n"
          "\n"
          "Examples:\n"
          "  lakemount s3://bucket/warehouse /mnt/lake\n"
          "  lakemount publish /mnt/lake/sales.orders out/ message='September recount'\n"
          "  lakemount log /mnt/lake/sales.orders\n"
          "  echo 'rollback 4721939206217843310' > /mnt/lake/sales.orders/control\n"
          "\n"
          "\"lakemount COMMAND --help\" describes a command, and \"lakemount --version\" this "
          "build.\n",
          out);
}

static const struct command *find_command(const char *name)
{
    if (g_str_equal(name, "umount"))
        name = "unmount";
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (g_str_equal(name, commands[i].name))
            return &commands[i];
    }
    return NULL;
}

static bool is_control_verb(const char *word)
{
    return g_strv_contains((const char *[]){"check", "abort", "promote", "rollback", "tag",
                                            "drop-ref", "refresh", NULL},
                           word);
}

/* The command that does what other tools call word, or NULL. */
static const char *command_known_as(const char *word)
{
    static const char *const synonyms[][2] = {
        {"history", "log"}, {"list", "ls"},   {"head", "cat"},         {"rm", "drop"},
        {"delete", "drop"}, {"mv", "rename"}, {"optimize", "compact"}, {"vacuum", "expire"}};
    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++) {
        if (g_str_equal(word, synonyms[i][0]))
            return synonyms[i][1];
    }
    return NULL;
}

static int refuse_command(const char *word)
{
    if (is_control_verb(word)) {
        lm_complain("\"%s\" goes to a dataset's control file: echo '%s ...' > DATASET/control; "
                    "\"man 5 lakemount\" has the details",
                    word, word);
        return LM_EXIT_TROUBLE;
    }
    const char *names[G_N_ELEMENTS(commands) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        names[i] = commands[i].name;
    const char *meant = command_known_as(word) ?: lm_text_suggest(word, names);
    if (meant)
        lm_complain("\"%s\" is not a command; did you mean \"%s\"?", word, meant);
    else
        lm_complain("\"%s\" is neither a command nor a source; see \"lakemount --help\"", word);
    return LM_EXIT_TROUBLE;
}

static bool is_help(const char *word)
{
    return g_str_equal(word, "--help") || g_str_equal(word, "-h") || g_str_equal(word, "help");
}

static bool is_version(const char *word)
{
    return g_str_equal(word, "--version") || g_str_equal(word, "-V") ||
           g_str_equal(word, "version");
}

static bool belongs_to_mount(const char *word)
{
    return word[0] == '-' || strpbrk(word, "/:.") || access(word, F_OK) == 0;
}

static int help_on(char *topic)
{
    const struct command *command = find_command(topic);
    char option[] = "--help";
    return command ? command->run(2, (char *[]){topic, option, NULL}) : refuse_command(topic);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return LM_EXIT_TROUBLE;
    }
    const char *word = argv[1];
    if (is_help(word) && argc > 2)
        return help_on(argv[2]);
    if (is_help(word)) {
        print_help(stdout);
        return LM_EXIT_OK;
    }
    if (is_version(word)) {
        puts("lakemount " LM_VERSION);
        return LM_EXIT_OK;
    }
    const struct command *command = find_command(word);
    if (command)
        return command->run(argc - 1, argv + 1);
    const char *meant = lm_text_suggest(word, (const char *[]){"--help", "--version", NULL});
    if (meant && g_str_has_prefix(word, "--") && argc == 2) {
        lm_complain("there is no option %s; did you mean %s?", word, meant);
        return LM_EXIT_TROUBLE;
    }
    if (!belongs_to_mount(word))
        return refuse_command(word);
    static char name[] = "mount";
    argv[0] = name;
    return lm_command_mount(argc, argv);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        lm_complain("can't write to standard output");
        return LM_EXIT_TROUBLE;
    }
    return status;
}
