#include "lakemount/maintain/refs.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/outcome.h"
#include "lakemount/base/text.h"
#include "lakemount/base/user.h"
#include "lakemount/commit/loop.h"
#include "lakemount/contract/history.h"
#include "lakemount/iceberg/ref_log.h"
#include "lakemount/stage/state.h"
#include "maintain/retention.h"

enum {
    /* After this long, the same command is a new request rather than a repeat. */
    REPEAT_WITHIN_MS = 60 * 60 * 1000
};

enum action {
    PROMOTE,
    ROLLBACK,
    TAG,
    DROP
};

struct ref_change {
    struct lm_transaction transaction;
    const struct lm_request *request;
    const struct lm_ref_options *options;
    enum action action;
    const char *ref;
    const char *target; /* as given; NULL for a drop */
    int64_t from;       /* where ref was before the commit */
    int64_t to;         /* LM_NO_SNAPSHOT drops it */
    bool resumed;       /* an earlier command left its outcome unknown */
};

static enum lm_code no_such_ref(const struct lm_metadata *metadata, const char *name,
                                struct lm_error *err)
{
    g_autofree const char **names = g_new0(const char *, metadata->ref_count + 1);
    for (size_t i = 0; i < metadata->ref_count; i++)
        names[i] = metadata->refs[i].name;
    const char *suggestion = lm_text_suggest(name, names);
    if (suggestion)
        return lm_fail(err, LM_NOT_FOUND, "no branch or tag \"%s\"; did you mean \"%s\"?", name,
                       suggestion);
    return lm_fail(err, LM_NOT_FOUND, "no branch or tag \"%s\"; refs/ lists them", name);
}

static enum lm_code check_retained(const struct lm_metadata *metadata, int64_t id,
                                   struct lm_error *err)
{
    if (lm_metadata_snapshot(metadata, id))
        return LM_OK;
    return lm_fail(err, LM_NOT_FOUND,
                   "no snapshot %" PRId64 ", or it has expired; snapshots/ lists those retained",
                   id);
}

/* "tag ID" would otherwise tag main, under the id of another snapshot. */
static enum lm_code check_tag_name(const struct lm_metadata *metadata, const char *name,
                                   struct lm_error *err)
{
    int64_t id = LM_NO_SNAPSHOT;
    if (lm_parse_snapshot_id(name, &id) && lm_metadata_snapshot(metadata, id))
        return lm_fail(err, LM_INVALID, "that is a snapshot, not a name; write: tag NAME %" PRId64,
                       id);
    return lm_name_check("tag", name, err);
}

/* word is a snapshot id or a ref, which means to a run what the run has read. */
static enum lm_code resolve(const struct ref_change *change, const char *word, int64_t *id,
                            struct lm_error *err)
{
    const struct lm_request *request = change->request;
    const struct lm_metadata *metadata = change->transaction.table->metadata;
    bool numeric = lm_parse_snapshot_id(word, id);
    if (numeric && lm_metadata_snapshot(metadata, *id))
        return LM_OK;
    const struct lm_snapshot_ref *ref = lm_metadata_ref(metadata, word);
    if (!ref)
        return numeric ? check_retained(metadata, *id, err) : no_such_ref(metadata, word, err);
    if (!lm_pins_seen(request->publisher->pins, request->caller, request->dataset, word, id))
        *id = ref->snapshot_id;
    return LM_OK;
}

static enum lm_code check_promotion(const struct lm_metadata *metadata, int64_t head, int64_t to,
                                    struct lm_error *err)
{
    if (head == LM_NO_SNAPSHOT || lm_metadata_is_ancestor(metadata, head, to))
        return LM_OK;
    if (lm_metadata_is_ancestor(metadata, to, head))
        return lm_fail(err, LM_INVALID,
                       "main is already past snapshot %" PRId64 "; use rollback to return to it",
                       to);
    return lm_fail(err, LM_CONFLICT,
                   "main has moved to snapshot %" PRId64 ", which snapshot %" PRId64
                   " does not follow from; publish it again on a new branch",
                   head, to);
}

static enum lm_code check_rollback(const struct ref_change *change, int64_t head,
                                   struct lm_error *err)
{
    const struct lm_metadata *metadata = change->transaction.table->metadata;
    /* A repeat may come long after its first try, and its writer has not seen what followed. */
    if (change->resumed && head != change->from)
        return lm_fail(err, LM_CONFLICT,
                       "main moved to %s meanwhile; look at it, and roll back again to undo it too",
                       lm_snapshot_phrase(head).text);
    for (size_t i = 0; i < metadata->log_count; i++) {
        if (metadata->log[i].snapshot_id == change->to)
            return LM_OK;
    }
    if (head != LM_NO_SNAPSHOT && lm_metadata_is_ancestor(metadata, change->to, head))
        return LM_OK;
    return lm_fail(err, LM_INVALID, "main was never at snapshot %" PRId64 "; use promote for that",
                   change->to);
}

static enum lm_code move_main(struct ref_change *change, struct lm_commit **commit,
                              struct lm_error *err)
{
    const struct lm_table *table = change->transaction.table;
    int64_t head = table->metadata->current_snapshot_id;
    if (head == change->to)
        return LM_OK;
    LM_TRY(lm_expectation_check(change->options->expect, LM_MAIN_BRANCH, head, err));
    if (change->action == PROMOTE)
        LM_TRY(check_promotion(table->metadata, head, change->to, err));
    else
        LM_TRY(check_rollback(change, head, err));
    change->from = head;
    g_autoptr(GHashTable) properties = lm_properties_new();
    lm_contract_record_move(table, change->to, properties);
    *commit = lm_commit_new(table);
    lm_commit_set_ref(*commit, table, LM_MAIN_BRANCH, true, change->to);
    lm_commit_set_properties(*commit, properties);
    return LM_OK;
}

static enum lm_code add_tag(struct ref_change *change, struct lm_commit **commit,
                            struct lm_error *err)
{
    const struct lm_table *table = change->transaction.table;
    const struct lm_snapshot_ref *ref = lm_metadata_ref(table->metadata, change->ref);
    if (g_str_equal(change->ref, LM_MAIN_BRANCH) || (ref && ref->is_branch))
        return lm_fail(err, LM_INVALID, "%s is a branch; choose another name", change->ref);
    if (ref && ref->snapshot_id != change->to)
        return lm_fail(err, LM_INVALID,
                       "the tag is already on snapshot %" PRId64 "; drop-ref it first to move it",
                       ref->snapshot_id);
    if (!ref) {
        *commit = lm_commit_new(table);
        lm_commit_set_ref(*commit, table, change->ref, false, change->to);
    }
    return LM_OK;
}

static enum lm_code drop_ref(struct ref_change *change, struct lm_commit **commit,
                             struct lm_error *err)
{
    const struct lm_table *table = change->transaction.table;
    int64_t head = lm_metadata_head(table->metadata, change->ref);
    if (head == LM_NO_SNAPSHOT)
        return LM_OK;
    if (head != change->from)
        return lm_fail(err, LM_CONFLICT, "it moved to %s meanwhile; look at it, and try again",
                       lm_snapshot_phrase(head).text);
    *commit = lm_commit_new(table);
    lm_commit_remove_ref(*commit, table, change->ref);
    return LM_OK;
}

static enum lm_code check_published(const struct lm_table *table, struct lm_error *err)
{
    if (table)
        return LM_OK;
    return lm_fail(err, LM_NOT_FOUND, "the dataset has no snapshots or refs; publish first");
}

static void record_move(const struct ref_change *change, struct lm_commit *commit)
{
    static const char *const operations[] = {
        [PROMOTE] = "promote", [ROLLBACK] = "rollback", [TAG] = "tag", [DROP] = "drop-ref"};
    const struct lm_table *table = change->transaction.table;
    g_autofree char *author = lm_user_name(change->request->caller->uid);
    g_autofree char *host = lm_host_name();
    lm_ref_log_add(commit, table,
                   &(struct lm_ref_move){.operation = operations[change->action],
                                         .ref = change->ref,
                                         .from = lm_metadata_head(table->metadata, change->ref),
                                         .to = change->to,
                                         .time_ms = lm_store_now_ms(table->store),
                                         .author = author,
                                         .host = host,
                                         .message = change->options->message});
}

static enum lm_code build(struct lm_transaction *transaction, struct lm_commit **commit,
                          struct lm_error *err)
{
    struct ref_change *change = (struct ref_change *)transaction;
    LM_TRY(check_published(transaction->table, err));
    if (change->action == DROP) {
        LM_TRY(drop_ref(change, commit, err));
    } else {
        LM_TRY(check_retained(transaction->table->metadata, change->to, err));
        LM_TRY(change->action == TAG ? add_tag(change, commit, err)
                                     : move_main(change, commit, err));
    }
    if (*commit)
        record_move(change, *commit);
    return LM_OK;
}

/* Whether others have built on a move of main before we could see it. */
static bool is_built_on(const struct ref_change *change, int64_t head)
{
    const struct lm_metadata *metadata = change->transaction.table->metadata;
    if (change->action > ROLLBACK || head == change->from ||
        !lm_metadata_is_ancestor(metadata, change->to, head))
        return false;
    if (change->action == PROMOTE)
        return true;
    /* After a rollback, the history leaves the target by another child than it did before. */
    const struct lm_snapshot *child = lm_metadata_snapshot(metadata, head);
    while (child && child->parent_id != change->to)
        child = lm_metadata_snapshot(metadata, child->parent_id);
    return child && !lm_metadata_is_ancestor(metadata, child->id, change->from) &&
           !lm_metadata_is_ancestor(metadata, change->from, head);
}

static enum lm_code judge(struct lm_transaction *transaction, enum lm_commit_verdict *verdict,
                          struct lm_error *err)
{
    const struct ref_change *change = (const struct ref_change *)transaction;
    LM_TRY(check_published(transaction->table, err));
    int64_t head = lm_metadata_head(transaction->table->metadata, change->ref);
    if (head == change->to || is_built_on(change, head))
        *verdict = LM_LANDED;
    else
        *verdict = head == change->from ? LM_PENDING : LM_LOST;
    return LM_OK;
}

struct unanswered_move {
    int64_t from;
    int64_t to;
    int64_t given_up_ms;
};

static char *repeat_key(const struct ref_change *change)
{
    return g_strdup_printf("%u %d %zu %s%s", change->request->caller->uid, change->action,
                           strlen(change->ref), change->ref, change->target ?: "");
}

static gboolean is_too_old(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *context)
{
    return lm_monotonic_ms() - ((struct unanswered_move *)value)->given_up_ms > REPEAT_WITHIN_MS;
}

static bool recall(const struct ref_change *change, struct unanswered_move *move)
{
    const struct lm_request *request = change->request;
    g_autofree char *key = repeat_key(change);
    LM_LOCKED(&request->publisher->lock);
    GHashTable *moves = lm_publisher_activity(request->publisher, request->dataset)->unanswered;
    g_hash_table_foreach_remove(moves, is_too_old, NULL);
    const struct unanswered_move *found = g_hash_table_lookup(moves, key);
    if (found)
        *move = *found;
    return found != NULL;
}

static void remember(const struct ref_change *change, bool unanswered)
{
    const struct lm_request *request = change->request;
    g_autofree char *key = repeat_key(change);
    struct unanswered_move move = {change->from, change->to, lm_monotonic_ms()};
    LM_LOCKED(&request->publisher->lock);
    GHashTable *moves = lm_publisher_activity(request->publisher, request->dataset)->unanswered;
    if (unanswered)
        g_hash_table_replace(moves, g_steal_pointer(&key), g_memdup2(&move, sizeof move));
    else
        g_hash_table_remove(moves, key);
}

/* A repeat goes on with the unanswered move. Begun anew, it would undo what has followed that. */
static bool resume(struct ref_change *change)
{
    struct unanswered_move move;
    if (!recall(change, &move))
        return false;
    struct lm_error ignored;
    int64_t meant = LM_NO_SNAPSHOT;
    if (change->action <= ROLLBACK && resolve(change, change->target, &meant, &ignored) == LM_OK &&
        meant != move.to)
        return false;
    if (change->action == TAG && !lm_metadata_ref(change->transaction.table->metadata, change->ref))
        return false;
    change->from = move.from;
    change->to = move.to;
    change->resumed = change->transaction.in_doubt = true;
    return true;
}

static enum lm_code find_ends(struct ref_change *change, struct lm_error *err)
{
    const struct lm_metadata *metadata = change->transaction.table->metadata;
    if (resume(change))
        return LM_OK;
    change->from = lm_metadata_head(metadata, change->ref);
    change->to = LM_NO_SNAPSHOT;
    if (change->action == TAG)
        LM_TRY(check_tag_name(metadata, change->ref, err));
    if (change->target)
        return resolve(change, change->target, &change->to, err);
    if (g_str_equal(change->ref, LM_MAIN_BRANCH))
        return lm_fail(err, LM_INVALID, "main cannot be dropped; use rollback to move it");
    return change->from == LM_NO_SNAPSHOT ? no_such_ref(metadata, change->ref, err) : LM_OK;
}

static void move_run(const struct ref_change *change)
{
    const struct lm_request *request = change->request;
    struct lm_pins *pins = request->publisher->pins;
    lm_pins_move(pins, request->caller, request->dataset, change->ref, change->to);
    struct lm_run_base base;
    if (lm_pins_base(pins, request->caller, request->dataset, change->ref, &base) &&
        base.snapshot_id == change->from)
        lm_pins_set_base(pins, request->caller, request->dataset, change->ref,
                         (struct lm_run_base){.snapshot_id = change->to, .committed = true});
}

static void note_gap(const struct ref_change *change)
{
    const struct lm_metadata *metadata = change->transaction.table->metadata;
    const struct lm_snapshot *cut_off = lm_retention_find_cut_off(metadata, NULL);
    if (cut_off && metadata->ref_count == 1)
        lm_outcome_note(change->request->outcome,
                        "expiry has cut snapshot %" PRId64
                        " off from main; remove it with lakemount's expire, "
                        "since an engine's may also delete files that main uses",
                        cut_off->id);
}

static enum lm_code change_ref(struct ref_change *change, struct lm_error *err)
{
    const struct lm_request *request = change->request;
    struct unanswered_move earlier;
    if (change->options->message && strlen(change->options->message) > LM_REF_LOG_MESSAGE_MAX)
        return lm_fail(err, LM_INVALID, "message= is past the limit of %d bytes; shorten it",
                       LM_REF_LOG_MESSAGE_MAX);
    if (lm_transaction_reload(&change->transaction, err) != LM_OK)
        return recall(change, &earlier) ? lm_fail_in_doubt(err) : err->code;
    LM_TRY(lm_publisher_check_writable(request->publisher, change->transaction.table, err));
    LM_TRY(check_published(change->transaction.table, err));
    LM_TRY(find_ends(change, err));
    enum lm_code code = lm_transaction_run(&change->transaction, err);
    remember(change, code == LM_UNKNOWN);
    LM_TRY(code);
    if (change->to != LM_NO_SNAPSHOT) {
        move_run(change);
        lm_outcome_add_int(request->outcome, "snapshot", change->to);
    }
    if (change->from != LM_NO_SNAPSHOT)
        lm_outcome_add_int(request->outcome, "previous", change->from);
    if (change->transaction.repeated)
        lm_outcome_add(request->outcome, "repeat", "yes");
    if (change->action == DROP)
        note_gap(change);
    return LM_OK;
}

static enum lm_code run(const struct lm_request *request, const struct lm_ref_options *options,
                        enum action action, const char *ref, const char *target,
                        struct lm_error *err)
{
    static const struct lm_transaction_steps steps = {.build = build, .judge = judge};
    struct ref_change change = {.transaction = {.steps = &steps, .dataset = request->dataset},
                                .request = request,
                                .options = options,
                                .action = action,
                                .ref = ref,
                                .target = target};
    enum lm_code code = change_ref(&change, err);
    lm_transaction_clear(&change.transaction);
    return code;
}

enum lm_code lm_promote(const struct lm_request *request, const char *target,
                        const struct lm_ref_options *options, struct lm_error *err)
{
    return run(request, options, PROMOTE, LM_MAIN_BRANCH, target, err);
}

enum lm_code lm_rollback(const struct lm_request *request, const char *target,
                         const struct lm_ref_options *options, struct lm_error *err)
{
    return run(request, options, ROLLBACK, LM_MAIN_BRANCH, target, err);
}

enum lm_code lm_tag(const struct lm_request *request, const char *name, const char *target,
                    const struct lm_ref_options *options, struct lm_error *err)
{
    return run(request, options, TAG, name, target, err);
}

enum lm_code lm_drop_ref(const struct lm_request *request, const char *name,
                         const struct lm_ref_options *options, struct lm_error *err)
{
    return run(request, options, DROP, name, NULL, err);
}
