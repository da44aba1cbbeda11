/* The help and the summaries of expire, gc, compact, drop, rename, set and unset. */
#include <inttypes.h>

#include "cli/client/commands.h"
#include "cli/commands/maintain.h"
#include "lakemount/base/text.h"

#define DRY_RUN_HELP "  dry-run=yes     Say what would happen, and change nothing\n"

/* Appends "3 objects". */
static void append_count(GString *text, const cJSON *facts, const char *key, const char *noun)
{
    int64_t count = lm_json_int(facts, key, 0);
    g_string_append_printf(text, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

static void append_size(GString *text, const cJSON *facts, const char *key)
{
    g_autofree char *size = lm_format_size((uint64_t)lm_json_int(facts, key, 0));
    g_string_append_printf(text, " (%s)", size);
}

static GString *append_deletion(GString *text, const cJSON *facts, bool dry_run)
{
    g_string_append(text, dry_run ? "would delete " : "deleted ");
    append_count(text, facts, "objects", "object");
    append_size(text, facts, "bytes");
    if (lm_json_int(facts, "uploads", 0) > 0)
        append_count(g_string_append(text, " and "), facts, "uploads", "unfinished upload");
    return text;
}

static char *summarize_expire(const cJSON *facts, bool dry_run)
{
    GString *text = g_string_new(dry_run ? "would expire " : "expired ");
    append_count(text, facts, "snapshots", "snapshot");
    g_string_append_printf(text, ", leaving %" PRId64 "; ", lm_json_int(facts, "retained", 0));
    return g_string_free(append_deletion(text, facts, dry_run), FALSE);
}

static char *summarize_gc(const cJSON *facts, bool dry_run)
{
    GString *text = append_deletion(g_string_new(NULL), facts, dry_run);
    if (lm_json_int(facts, "recent", 0) > 0) {
        append_count(g_string_append(text, "; kept "), facts, "recent", "unused object");
        g_string_append(text, " too recent to delete");
    }
    return g_string_free(text, FALSE);
}

static char *summarize_compact(const cJSON *facts, bool dry_run)
{
    if (lm_json_get(facts, "unchanged"))
        return g_strdup("nothing to compact");
    GString *text = g_string_new(dry_run ? "would rewrite " : "rewrote ");
    append_count(text, facts, "removed", "file");
    append_size(text, facts, "removed-bytes");
    if (!dry_run) {
        append_count(g_string_append(text, " as "), facts, "files", "file");
        append_size(text, facts, "bytes");
        g_string_append_printf(text, " in snapshot %s", lm_json_string(facts, "snapshot"));
    }
    return g_string_free(text, FALSE);
}

static char *summarize_drop(const cJSON *facts, bool dry_run)
{
    GString *text = g_string_new(dry_run ? "would be dropped" : "dropped");
    if (lm_json_get(facts, "objects"))
        append_deletion(g_string_append(text, "; "), facts, dry_run);
    return g_string_free(text, FALSE);
}

static char *summarize_rename(const cJSON *facts, bool dry_run)
{
    return g_strdup_printf("%srenamed to %s", dry_run ? "would be " : "",
                           lm_json_string(facts, "name"));
}

static char *summarize_properties(const cJSON *facts, bool dry_run)
{
    int64_t count = lm_json_int(facts, "changed", 0);
    return g_strdup_printf("%s %" PRId64 " %s", dry_run ? "would change" : "changed", count,
                           count == 1 ? "property" : "properties");
}

int lm_command_expire(int argc, char **argv)
{
    static const struct lm_maintenance_command command = {
        {.name = "expire",
         .operands = "DATASET|MOUNTPOINT [KEY=VALUE...]",
         .description =
             "Remove old snapshots, and delete the objects that only they used. Branch heads, "
             "tags\n"
             "and what a run on this mount has pinned always stay. With neither keep= nor\n"
             "older-than=, the contract's retention applies, else the table's history.expire.*.\n"
             "Given a mount point, it expires every dataset that has such a rule.\n"
             "\n"
             "Settings:\n"
             "  keep=N          Keep the newest N snapshots of each branch\n"
             "  older-than=AGE  Keep those younger than AGE: 90d, 12h, 0s or P1Y\n"
             "  force=yes       Also expire the newest snapshot under an old contract "
             "version\n" DRY_RUN_HELP,
         .examples = "  lakemount expire /mnt/lake/sales.orders keep=30 dry-run=yes\n"
                     "  lakemount expire /mnt/lake\n",
         .min_operands = 1},
        summarize_expire,
        .takes_mount = true};
    return lm_maintenance_main(&command, argc, argv);
}

int lm_command_gc(int argc, char **argv)
{
    static const struct lm_maintenance_command command = {
        {.name = "gc",
         .operands = "DATASET [KEY=VALUE...]",
         .description =
             "Delete the objects in the dataset's location that no snapshot uses, and abort its\n"
             "abandoned uploads.\n"
             "\n"
             "Settings:\n"
             "  older-than=AGE  Keep objects younger than AGE; 3d by default\n"
             "  force=yes       Allow an age under a day, when nothing else is "
             "writing\n" DRY_RUN_HELP,
         .examples = "  lakemount gc /mnt/lake/sales.orders dry-run=yes\n",
         .min_operands = 1},
        .summarize = summarize_gc};
    return lm_maintenance_main(&command, argc, argv);
}

int lm_command_compact(int argc, char **argv)
{
    static const struct lm_maintenance_command command = {
        {.name = "compact",
         .operands = "DATASET [KEY=VALUE...]",
         .description =
             "Rewrite a table's small files, and those with row-level deletes or an old schema, "
             "as\n"
             "one new version with the same rows. The old files stay until their versions expire.\n"
             "\n"
             "Settings:\n"
             "  path=DIR        Only the files in this directory of the version, or below it\n"
             "  branch=NAME     Compact a branch other than main\n" DRY_RUN_HELP,
         .examples = "  lakemount compact /mnt/lake/sales.orders\n"
                     "  lakemount compact /mnt/lake/sales.orders path=region=EU\n",
         .min_operands = 1},
        .summarize = summarize_compact};
    return lm_maintenance_main(&command, argc, argv);
}

int lm_command_drop(int argc, char **argv)
{
    static const struct lm_maintenance_command command = {
        {.name = "drop",
         .operands = "DATASET [KEY=VALUE...]",
         .description =
             "Remove a dataset from its catalog. It asks for the dataset's name first.\n"
             "\n"
             "Settings:\n"
             "  purge=yes       Also delete its data; a warehouse needs this\n" DRY_RUN_HELP,
         .examples = "  lakemount drop /mnt/lake/sales.odrers purge=yes\n",
         .min_operands = 1},
        summarize_drop,
        .asks = true};
    return lm_maintenance_main(&command, argc, argv);
}

int lm_command_rename(int argc, char **argv)
{
    static const struct lm_maintenance_command command = {
        {.name = "rename",
         .operands = "DATASET NAME [dry-run=yes]",
         .description =
             "Give a dataset another name in its catalog. Its files stay where they are.\n"
             "A warehouse can't rename.\n",
         .examples = "  lakemount rename /mnt/lake/sales.odrers sales.orders\n",
         .min_operands = 2},
        .summarize = summarize_rename};
    return lm_maintenance_main(&command, argc, argv);
}

int lm_command_set(int argc, char **argv)
{
    static const struct lm_maintenance_command command = {
        {.name = "set",
         .operands = "DATASET KEY=VALUE... [dry-run=yes]",
         .description = "Set table properties, in one commit.\n",
         .examples = "  lakemount set /mnt/lake/sales.orders comment='Orders by day' "
                     "history.expire.min-snapshots-to-keep=30\n",
         .min_operands = 2},
        .summarize = summarize_properties};
    return lm_maintenance_main(&command, argc, argv);
}

int lm_command_unset(int argc, char **argv)
{
    static const struct lm_maintenance_command command = {
        {.name = "unset",
         .operands = "DATASET KEY... [dry-run=yes]",
         .description = "Remove table properties, in one commit.\n",
         .examples = "  lakemount unset /mnt/lake/sales.orders comment\n",
         .min_operands = 2},
        .summarize = summarize_properties};
    return lm_maintenance_main(&command, argc, argv);
}
