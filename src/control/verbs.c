/* The commands of the control file, and their keys. */
#include <string.h>

#include "control/command.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/outcome.h"
#include "lakemount/base/text.h"
#include "lakemount/commit/loop.h"

enum {
    MOST_INPUTS = 1000
};

static enum lm_code parse_text(G_GNUC_UNUSED const char *key, const char *value, void *field,
                               G_GNUC_UNUSED struct lm_error *err)
{
    *(const char **)field = value;
    return LM_OK;
}

static enum lm_code parse_flag(const char *key, const char *value, void *field,
                               struct lm_error *err)
{
    int yes = g_str_equal(value, "true");
    g_autofree char *what = g_strdup_printf("value of %s=", key);
    if (!yes && !g_str_equal(value, "false"))
        LM_TRY(lm_choose(what, value, (const char *[]){"no", "yes", NULL}, &yes, err));
    *(bool *)field = yes;
    return LM_OK;
}

static enum lm_code parse_opposite(const char *key, const char *value, void *field,
                                   struct lm_error *err)
{
    LM_TRY(parse_flag(key, value, field, err));
    *(bool *)field = !*(bool *)field;
    return LM_OK;
}

static enum lm_code parse_item(G_GNUC_UNUSED const char *key, const char *value, void *field,
                               G_GNUC_UNUSED struct lm_error *err)
{
    g_ptr_array_add(*(GPtrArray **)field, (char *)value);
    return LM_OK;
}

static enum lm_code parse_mode(const char *key, const char *value, void *field,
                               struct lm_error *err)
{
    int index = 0;
    LM_TRY(lm_choose(key, value, lm_mode_names, &index, err));
    *(enum lm_mode *)field = LM_MODE_REPLACE + index;
    return LM_OK;
}

static enum lm_code parse_kind(const char *key, const char *value, void *field,
                               struct lm_error *err)
{
    int index = 0;
    LM_TRY(lm_choose(key, value, lm_kind_names, &index, err));
    *(enum lm_kind *)field = LM_KIND_TABLE + index;
    return LM_OK;
}

static enum lm_code parse_count(const char *key, const char *value, void *field,
                                struct lm_error *err)
{
    struct lm_file_count *files = field;
    files->given = true;
    if (lm_parse_int64(value, &files->count) && files->count >= 0)
        return LM_OK;
    return lm_fail(err, LM_INVALID, "%s=%s is not a count; give a whole number", key, value);
}

static enum lm_code parse_expect(const char *key, const char *value, void *field,
                                 struct lm_error *err)
{
    struct lm_expectation *expect = field;
    *expect = (struct lm_expectation){true, LM_NO_SNAPSHOT};
    if (g_str_equal(value, "none") || lm_parse_int64(value, &expect->snapshot_id))
        return LM_OK;
    return lm_fail(err, LM_INVALID, "%s=%s is not a snapshot id; give the number, or none", key,
                   value);
}

static enum lm_code parse_keep(const char *key, const char *value, void *field,
                               struct lm_error *err)
{
    if (lm_parse_int64(value, field) && *(int64_t *)field > 0)
        return LM_OK;
    return lm_fail(err, LM_INVALID, "%s=%s is not a count of snapshots; give 1 or more", key,
                   value);
}

static enum lm_code parse_age(const char *key, const char *value, void *field, struct lm_error *err)
{
    struct lm_age *age = field;
    age->given = true;
    /* Read as minutes, an age that was meant as months would delete nearly everything. */
    if (g_ascii_isdigit(*value) && g_str_has_suffix(value, "m"))
        return lm_fail(err, LM_INVALID, "%s=%s could be minutes or months; write PT%.*sM or P%.*sM",
                       key, value, (int)strlen(value) - 1, value, (int)strlen(value) - 1, value);
    if (lm_age_parse(value, &age->ms))
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "%s=%s is not an age; write 90d, 12h, 0s or an ISO 8601 duration such as P1Y",
                   key, value);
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

static enum lm_code parse_input(G_GNUC_UNUSED const char *key, const char *value, void *field,
                                struct lm_error *err)
{
    GPtrArray *inputs = *(GPtrArray **)field;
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
    if (inputs->len == MOST_INPUTS)
        return lm_fail(err, LM_INVALID, "more than the limit of %d inputs", MOST_INPUTS);
    g_ptr_array_add(inputs, (char *)value);
    return LM_OK;
}

#define OPTION(member) .offset = offsetof(union lm_command_options, member)

static const struct lm_key publish_keys[] = {
    {"mode", parse_mode, OPTION(publish.mode)},
    {"files", parse_count, OPTION(publish.files)},
    {"expect", parse_expect, OPTION(publish.expect)},
    {"branch", parse_text, OPTION(publish.branch)},
    {"message", parse_text, OPTION(publish.message), .may_be_empty = true},
    {"code", parse_text, OPTION(publish.code)},
    {"input", parse_input, OPTION(publish.inputs), .repeats = true},
    {"kind", parse_kind, OPTION(publish.kind)},
    {"partition", parse_text, OPTION(publish.partition)},
    {"force", parse_flag, OPTION(publish.force)},
    {"empty", parse_flag, OPTION(publish.empty)},
    {"evolve", parse_flag, OPTION(publish.evolve)},
    {"breaking", parse_flag, OPTION(publish.breaking)},
    {"convert", parse_flag, OPTION(publish.convert)},
    {"deep", parse_flag, OPTION(publish.deep)},
    {"remove", parse_item, OPTION(publish.removals), .repeats = true},
    {"if-changed", parse_flag, OPTION(publish.if_changed)},
    {"create", parse_opposite, OPTION(publish.must_exist)},
    {0},
};

static const struct lm_key restore_keys[] = {
    {"path", parse_item, OPTION(restore.paths), .repeats = true},
    {"expect", parse_expect, OPTION(restore.publish.expect)},
    {"branch", parse_text, OPTION(restore.publish.branch)},
    {"message", parse_text, OPTION(restore.publish.message), .may_be_empty = true},
    {"force", parse_flag, OPTION(restore.publish.force)},
    {0},
};

static const struct lm_key move_keys[] = {
    {"expect", parse_expect, OPTION(ref.expect)},
    {"message", parse_text, OPTION(ref.message), .may_be_empty = true},
    {0},
};

static const struct lm_key ref_keys[] = {
    {"message", parse_text, OPTION(ref.message), .may_be_empty = true},
    {0},
};

static const struct lm_key expire_keys[] = {
    {"keep", parse_keep, OPTION(maintenance.keep)},
    {"older-than", parse_age, OPTION(maintenance.older_than)},
    {"force", parse_flag, OPTION(maintenance.force)},
    {"if-rule", parse_flag, OPTION(maintenance.if_ruled)},
    {"dry-run", parse_flag, OPTION(maintenance.dry_run)},
    {0},
};

static const struct lm_key gc_keys[] = {
    {"older-than", parse_age, OPTION(maintenance.older_than)},
    {"force", parse_flag, OPTION(maintenance.force)},
    {"dry-run", parse_flag, OPTION(maintenance.dry_run)},
    {0},
};

static const struct lm_key compact_keys[] = {
    {"path", parse_text, OPTION(maintenance.path)},
    {"branch", parse_text, OPTION(maintenance.branch)},
    {"dry-run", parse_flag, OPTION(maintenance.dry_run)},
    {0},
};

static const struct lm_key drop_keys[] = {
    {"purge", parse_flag, OPTION(maintenance.purge)},
    {"dry-run", parse_flag, OPTION(maintenance.dry_run)},
    {0},
};

static const struct lm_key dry_run_keys[] = {
    {"dry-run", parse_flag, OPTION(maintenance.dry_run)},
    {0},
};

static enum lm_code publish(const struct lm_request *request, const struct lm_command *command,
                            struct lm_error *err)
{
    return lm_publish(request, command->operands[0], &command->options.publish, err);
}

static enum lm_code check(const struct lm_request *request, const struct lm_command *command,
                          struct lm_error *err)
{
    return lm_publish_check(request, command->operands[0], &command->options.publish, err);
}

static enum lm_code abort_stage(const struct lm_request *request, const struct lm_command *command,
                                struct lm_error *err)
{
    return lm_abort(request, command->operands[0], err);
}

static enum lm_code restore(const struct lm_request *request, const struct lm_command *command,
                            struct lm_error *err)
{
    return lm_restore(request, command->operands[0], &command->options.restore, err);
}

static enum lm_code promote(const struct lm_request *request, const struct lm_command *command,
                            struct lm_error *err)
{
    return lm_promote(request, command->operands[0], &command->options.ref, err);
}

static enum lm_code rollback(const struct lm_request *request, const struct lm_command *command,
                             struct lm_error *err)
{
    return lm_rollback(request, command->operands[0], &command->options.ref, err);
}

static enum lm_code tag(const struct lm_request *request, const struct lm_command *command,
                        struct lm_error *err)
{
    const char *target = command->operand_count > 1 ? command->operands[1] : LM_MAIN_BRANCH;
    return lm_tag(request, command->operands[0], target, &command->options.ref, err);
}

static enum lm_code drop_ref(const struct lm_request *request, const struct lm_command *command,
                             struct lm_error *err)
{
    return lm_drop_ref(request, command->operands[0], &command->options.ref, err);
}

static enum lm_code refresh(const struct lm_request *request,
                            G_GNUC_UNUSED const struct lm_command *command, struct lm_error *err)
{
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_load_for_commit(request->dataset, &table, err));
    if (table && table->metadata->current_snapshot_id != LM_NO_SNAPSHOT)
        lm_outcome_add_int(request->outcome, "snapshot", table->metadata->current_snapshot_id);
    return LM_OK;
}

static enum lm_code maintain(const struct lm_request *request, const struct lm_command *command,
                             struct lm_error *err)
{
    struct lm_maintenance_options options = command->options.maintenance;
    options.operands = command->operands;
    options.operand_count = command->operand_count;
    if (options.dry_run)
        lm_outcome_add(request->outcome, "dry-run", "yes");
    return command->verb->maintain(request, &options, err);
}

const struct lm_verb lm_verbs[] = {
    {"publish", " STAGE [KEY=VALUE...]", 1, 1, .run = publish, .keys = publish_keys},
    {"check", " STAGE [KEY=VALUE...]", 1, 1, .run = check, .keys = publish_keys},
    {"abort", " STAGE", 1, 1, .run = abort_stage},
    {"restore", " ID path=PATH... [KEY=VALUE...]", 1, 1, .run = restore, .keys = restore_keys},
    {"promote", " BRANCH|ID [expect=ID] [message=TEXT]", 1, 1, .run = promote, .keys = move_keys},
    {"rollback", " ID [expect=ID] [message=TEXT]", 1, 1, .run = rollback, .keys = move_keys},
    {"tag", " NAME [ID] [message=TEXT]", 1, 2, .run = tag, .keys = ref_keys},
    {"drop-ref", " NAME [message=TEXT]", 1, 1, .run = drop_ref, .keys = ref_keys},
    {"expire", " [keep=N] [older-than=AGE]", 0, 0, maintain, expire_keys, .maintain = lm_expire},
    {"gc", " [older-than=AGE]", 0, 0, maintain, gc_keys, .maintain = lm_gc},
    {"compact", " [path=DIR]", 0, 0, maintain, compact_keys, .maintain = lm_compact},
    {"drop", " [purge=yes]", 0, 0, maintain, drop_keys, .maintain = lm_drop},
    {"rename", " NAME", 1, 1, maintain, dry_run_keys, .maintain = lm_rename},
    {"set", " KEY=VALUE...", 1, SIZE_MAX, maintain, dry_run_keys, .maintain = lm_set},
    {"unset", " KEY...", 1, SIZE_MAX, maintain, dry_run_keys, .maintain = lm_unset},
    {"refresh", "", 0, 0, .run = refresh, .only_reads = true},
    {0},
};
