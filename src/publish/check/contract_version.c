/* Which contract a publish is under, and which version of it. */
#include <string.h>

#include "lakemount/base/encoding.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/check/check.h"
#include "lakemount/contract/history.h"
#include "publish/check/table.h"

enum {
    SHOWN_BREAKS = 4
};

static enum lm_code parse_kept(const char *text, int version, struct lm_contract **contract,
                               struct lm_error *err)
{
    if (!text)
        return lm_fail(err, LM_INVALID,
                       "the text of contract version %d was removed from the table's properties; "
                       "stage a " LM_CONTRACT_FILE " and publish with breaking=yes mode=replace",
                       version);
    if (lm_contract_parse(text, contract, err) != LM_OK)
        return lm_error_wrap(err, "the table's contract version %d", version);
    return LM_OK;
}

static void collect_breaks(const char *kept_text, const struct lm_contract *staged, bool in_force,
                           GPtrArray *breaks)
{
    g_autoptr(lm_contract) kept = NULL;
    struct lm_error unreadable;
    if (!kept_text || lm_contract_parse(kept_text, &kept, &unreadable) != LM_OK) {
        if (in_force)
            g_ptr_array_add(breaks,
                            g_strdup("the table's copy of it can't be read for comparison"));
        return;
    }
    g_autoptr(GPtrArray) changes = lm_contract_diff(kept, staged);
    for (size_t i = 0; i < changes->len && breaks->len < SHOWN_BREAKS; i++) {
        const struct lm_contract_change *change = changes->pdata[i];
        if (change->breaking && (in_force || change->redefines))
            g_ptr_array_add(breaks, g_strdup(change->text));
    }
}

/* What staged breaks, or NULL. Readers of this version may also have seen a text of it that was
 * rolled back or is on another branch, so a field must keep the unit and type that it had there. */
static char *describe_breaks(GArray *kept, const char *current_text, int version,
                             const struct lm_contract *staged)
{
    g_autoptr(GPtrArray) breaks = g_ptr_array_new_with_free_func(g_free);
    collect_breaks(current_text, staged, true, breaks);
    for (size_t i = 0; i < kept->len && breaks->len == 0; i++) {
        const struct lm_kept_contract *other = &g_array_index(kept, struct lm_kept_contract, i);
        if (other->version == version && other->text != current_text)
            collect_breaks(other->text, staged, false, breaks);
    }
    if (breaks->len == 0)
        return NULL;
    g_ptr_array_add(breaks, NULL);
    return g_strjoinv(", ", (char **)breaks->pdata);
}

/* A number is never given to another contract, even if its snapshots were rolled back or expired.
 * The same text takes its number again, as when a rolled-back change is redone. */
static int next_version(GArray *kept, const char *text, int current)
{
    int highest = current;
    for (size_t i = 0; i < kept->len; i++) {
        const struct lm_kept_contract *other = &g_array_index(kept, struct lm_kept_contract, i);
        if (other->version > current && strcmp(other->text, text) == 0)
            return other->version;
        highest = MAX(highest, other->version);
    }
    return highest + 1;
}

static enum lm_code permit_break(const struct lm_inspect_request *request, int version,
                                 const char *breaks, struct lm_error *err)
{
    if (request->breaking && request->replaces_all)
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   LM_CONTRACT_FILE " is a breaking change to contract version %d: %s; %s", version,
                   breaks,
                   request->breaking ? "one snapshot never mixes contract versions, so stage all "
                                       "of the data and publish with mode=replace"
                                     : "if that is meant, stage all of the data and publish with "
                                       "breaking=yes mode=replace");
}

static enum lm_code number_staged(const struct lm_inspect_request *request, const char *text,
                                  const struct lm_contract *staged, int *version, GPtrArray *notes,
                                  struct lm_error *err)
{
    const char *current_text = lm_contract_in_force(request->table, request->head, version);
    if (lm_text_equal(current_text, text))
        return LM_OK;
    if (!request->replaces_all && request->head != LM_NO_SNAPSHOT)
        lm_note(notes, "files published earlier were not checked against the new contract");
    g_autoptr(GArray) kept = lm_contracts_kept(request->table);
    if (*version > 0) {
        g_autofree char *breaks = describe_breaks(kept, current_text, *version, staged);
        if (!breaks)
            return LM_OK;
        LM_TRY(permit_break(request, *version, breaks, err));
    }
    *version = next_version(kept, text, *version);
    return LM_OK;
}

static enum lm_code read_staged(const GString *bytes, GString *text, struct lm_contract **contract,
                                struct lm_error *err)
{
    g_string_append_len(text, bytes->str, (gssize)bytes->len);
    if (lm_text_decode(text, err) != LM_OK || lm_contract_parse(text->str, contract, err) != LM_OK)
        return lm_error_wrap(err, LM_CONTRACT_FILE);
    return LM_OK;
}

static void note_unchecked(const struct lm_inspect_request *request,
                           const struct lm_contract *contract, GPtrArray *notes)
{
    g_autofree char *unknown = lm_names_in_brief(contract->unchecked);
    if (contract->unchecked->len > 0)
        lm_note(notes, "not checked: the contract's key%s %s",
                contract->unchecked->len > 1 ? "s" : "", unknown);
    if (contract->keys->len > 0 && !request->deep && !request->replaces_all &&
        request->head != LM_NO_SNAPSHOT)
        lm_note(notes, "not checked: %s%s against files published earlier",
                ((struct lm_contract_key *)contract->keys->pdata[0])->label,
                contract->keys->len > 1 ? " and the other keys" : "");
}

enum lm_code lm_settle_contract(const struct lm_inspect_request *request,
                                struct lm_inspection *inspection, struct lm_contract **contract,
                                struct lm_error *err)
{
    g_autoptr(lm_contract) settled = NULL;
    g_autoptr(GString) staged = g_string_new(NULL);
    const char *text = NULL;
    int version = 0;
    if (request->staged_contract) {
        LM_TRY(read_staged(request->staged_contract, staged, &settled, err));
        text = staged->str;
        LM_TRY(number_staged(request, text, settled, &version, inspection->notes, err));
    } else {
        text = lm_contract_in_force(request->table, request->head, &version);
        if (version == 0)
            return LM_OK;
        LM_TRY(parse_kept(text, version, &settled, err));
    }
    lm_contract_record(request->table, text, version, request->to_main, inspection->summary,
                       inspection->properties);
    note_unchecked(request, settled, inspection->notes);
    *contract = g_steal_pointer(&settled);
    return LM_OK;
}
