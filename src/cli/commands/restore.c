#include <string.h>
#include <unistd.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/outcome.h"
#include "cli/client/output.h"
#include "cli/client/tree_path.h"
#include "cli/client/usage.h"
#include "lakemount/base/text.h"

enum {
    EXIT_UNKNOWN = 3
};

/* version becomes that of the first path, which the others must share. */
static enum lm_code add_path(const char *path, struct lm_place *version, GString *keys,
                             struct lm_error *err)
{
    LM_SCOPED_PLACE struct lm_place place = {0};
    LM_TRY(lm_place_find_dataset(path, &place, err));
    if (!place.snapshot)
        return lm_fail(err, LM_INVALID,
                       "%s is not in a version; name the old file, as in snapshots/ID/FILE or "
                       "at/DATE/FILE",
                       path);
    if (place.format && place.within) {
        if (!g_str_equal(place.format, "parquet") && !g_file_test(path, G_FILE_TEST_IS_DIR))
            return lm_fail(
                err, LM_INVALID,
                "%s is not a stored file; name its directory, or a file of snapshots/%s/", path,
                place.snapshot);
        LM_TRY(lm_tree_path_to_stored(&place, err));
    }
    lm_line_add(keys, "path", place.within ?: ".");
    if (!version->snapshot) {
        *version = place;
        place = (struct lm_place){0};
    } else if (!g_str_equal(version->mountpoint, place.mountpoint) ||
               !g_str_equal(version->dataset, place.dataset) ||
               !g_str_equal(version->snapshot, place.snapshot)) {
        return lm_fail(err, LM_INVALID,
                       "%s is not in %s@%s, as the paths before it are; restore from one version "
                       "at a time",
                       path, version->dataset, version->snapshot);
    }
    return LM_OK;
}

static enum lm_code read_operands(char **operands, struct lm_place *version, GString *keys,
                                  struct lm_error *err)
{
    for (char **word = operands; *word; word++) {
        g_autofree char *key = lm_setting_key(*word);
        /* region=EU is a path where there is one. */
        if (key && word != operands && access(*word, F_OK) != 0)
            lm_line_add(keys, key, *word + strlen(key) + 1);
        else
            LM_TRY(add_path(*word, version, keys, err));
    }
    return LM_OK;
}

static void report(const char *dataset, const char *outcome, bool json)
{
    g_autoptr(cJSON) facts = lm_outcome_parse(dataset, outcome);
    if (json) {
        lm_print_json(facts);
        return;
    }
    lm_outcome_print_notes(facts);
    int64_t removed = lm_json_int(facts, "removed", 0);
    if (lm_json_get(facts, "unchanged"))
        lm_complain("restore: those files are already as they were; nothing was committed");
    else if (removed > 0)
        lm_complain("restore: brought back %s, and took out %s",
                    lm_count_files(lm_json_int(facts, "files", 0)).text,
                    lm_count_files(removed).text);
    lm_say("%s", lm_json_string(facts, "snapshot"));
}

int lm_command_restore(int argc, char **argv)
{
    bool json = false;
    const struct lm_option options[] = {
        {"--json", .help = "Print JSON, with ids as strings", .flag = &json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "restore",
        .operands = "PATH... [KEY=VALUE...]",
        .description = "Make a new version in which these files or directories of an old version "
                       "are back, and\n"
                       "all else stays. A directory comes back exactly as it was. Nothing is "
                       "copied. Prints the\n"
                       "snapshot's id.\n"
                       "\n"
                       "Settings:\n"
                       "  message=TEXT   Recorded in the version\n"
                       "  branch=NAME    Commit to a branch\n"
                       "  expect=ID      Refuse unless the branch is at ID\n"
                       "  force=yes      Allow files that are older than the dataset's contract\n",
        .exit_statuses =
            "  0  restored, or already as it was\n  1  refused; nothing was committed\n"
            "  2  a bad argument or path\n"
            "  3  the outcome is unknown; repeat the command\n",
        .examples = "  lakemount restore /mnt/lake/fx.rates/at/2026-09-01/eur.csv\n"
                    "  lakemount restore refs/audited/region=EU message='Undo the recount'\n",
        .options = options,
        .min_operands = 1,
        .max_operands = UINT_MAX,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    struct lm_error err;
    LM_SCOPED_PLACE struct lm_place version = {0};
    g_autoptr(GString) keys = g_string_new(NULL);
    if (read_operands(operands, &version, keys, &err) != LM_OK)
        return lm_trouble(&err, json);
    g_autofree char *dataset = g_build_filename(version.mountpoint, version.dataset, NULL);
    g_autofree char *line = g_strconcat("restore ", version.snapshot, keys->str, NULL);
    g_autofree char *outcome = NULL;
    if (lm_client_control(dataset, line, &outcome, &err) != LM_OK) {
        lm_trouble(&err, json);
        return err.code == LM_UNKNOWN ? EXIT_UNKNOWN : LM_EXIT_FAILURE;
    }
    report(version.dataset, outcome, json);
    return LM_EXIT_OK;
}
