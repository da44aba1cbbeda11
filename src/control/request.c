#include "lakemount/control/request.h"

#include <inttypes.h>

#include "control/lines.h"

void lm_outcome_add(GString *outcome, const char *key, const char *value)
{
    g_string_append_printf(outcome, " %s=", key);
    lm_word_append(outcome, value);
}

void lm_outcome_add_int(GString *outcome, const char *key, int64_t value)
{
    g_string_append_printf(outcome, " %s=%" PRId64, key, value);
}

void lm_outcome_note(GString *outcome, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    lm_outcome_add(outcome, "note", text);
}

enum lm_code lm_as_io_error(enum lm_code code, struct lm_error *err)
{
    if (code == LM_OK || code == LM_CANCELLED || code == LM_READ_ONLY)
        return code;
    return err->code = LM_IO;
}

const struct lm_lake_options *lm_request_lake(const struct lm_request *request)
{
    return lm_lake_options(lm_dataset_lake(request->dataset));
}

enum lm_code lm_request_load(const struct lm_request *request, struct lm_table **table,
                             struct lm_error *err)
{
    enum lm_code code = lm_dataset_table(request->dataset, LM_FRESH, table, err);
    return code == LM_NOT_FOUND ? code : lm_as_io_error(code, err);
}

struct lm_id_text lm_snapshot_phrase(int64_t snapshot_id)
{
    struct lm_id_text phrase = {"no snapshot"};
    if (snapshot_id != LM_NO_SNAPSHOT)
        g_snprintf(phrase.text, sizeof phrase.text, "snapshot %" PRId64, snapshot_id);
    return phrase;
}

enum lm_code lm_request_check_expected(const struct lm_request *request, const char *branch,
                                       int64_t head, struct lm_error *err)
{
    if (!request->command->expects || request->command->expected == head)
        return LM_OK;
    return lm_fail(err, LM_CONFLICT,
                   "%s is at %s, but expect= asks for %s; look at what changed, then try again",
                   branch, lm_snapshot_phrase(head).text,
                   lm_snapshot_phrase(request->command->expected).text);
}

enum lm_code lm_run_refresh(const struct lm_request *request, struct lm_error *err)
{
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_request_load(request, &table, err));
    if (table && table->metadata->current_snapshot_id != LM_NO_SNAPSHOT)
        lm_outcome_add_int(request->outcome, "snapshot", table->metadata->current_snapshot_id);
    return LM_OK;
}
