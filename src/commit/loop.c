#include "lakemount/commit/loop.h"

#include <inttypes.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

enum {
    FIRST_BACKOFF_MS = 10,
    LONGEST_BACKOFF_MS = 500,
    LEAST_PATIENCE_MS = 60 * 1000, /* with other writers, who show that the catalog works */
    MOST_UNANSWERED = 3,
    MOST_REFUSALS = 5, /* a rival's commit may take a moment to show */
    MOST_OVERTAKINGS = 8,
    RELOAD_AFTER_MS = 2000, /* of preparing: a reload then costs less than the likely lost race */
};

LM_COUNTER(commits, "lakemount_commits_total", "Commits that the catalog accepted.")
LM_COUNTER(conflicts, "lakemount_commit_conflicts_total", "Commits that lost to another writer's.")
LM_COUNTER(unanswered, "lakemount_commits_unanswered_total",
           "Commits whose outcome had to be looked up afterwards.")

struct loop {
    struct lm_transaction *transaction;
    const struct lm_lake_options *lake;
    int64_t began_ms;
    unsigned conflicts;
    unsigned unanswered;
    unsigned refusals; /* conflicts in a row after which the table had not changed */
    unsigned overtakings;
    struct lm_error answer; /* the catalog's last */
    bool done;
    GPtrArray *pending;     /* the objects of refused commits, until it is certain that they lost */
    struct lm_store *store; /* which holds them; a reference */
};

void lm_commit_set_properties(struct lm_commit *commit, GHashTable *properties)
{
    if (!properties)
        return;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, properties);
    for (void *key, *value; g_hash_table_iter_next(&iterator, &key, &value);)
        lm_commit_set_property(commit, key, value);
}

enum lm_code lm_fail_in_doubt(struct lm_error *err)
{
    return lm_fail(err, LM_UNKNOWN,
                   "the outcome is unknown: %s; repeat the command to settle it, which never "
                   "commits twice",
                   err->text);
}

enum lm_code lm_load_for_commit(struct lm_dataset *dataset, struct lm_table **table,
                                struct lm_error *err)
{
    enum lm_code code = lm_dataset_table(dataset, LM_FRESH, table, err);
    return code == LM_NOT_FOUND ? code : lm_as_io_error(code, err);
}

enum lm_code lm_transaction_reload(struct lm_transaction *transaction, struct lm_error *err)
{
    struct lm_table *table = NULL;
    LM_TRY(lm_load_for_commit(transaction->dataset, &table, err));
    lm_unref(transaction->table);
    transaction->table = table;
    return LM_OK;
}

void lm_transaction_clear(struct lm_transaction *transaction)
{
    g_clear_pointer(&transaction->table, lm_unref);
}

enum lm_commit_verdict lm_transaction_verdict(const struct lm_transaction *transaction,
                                              enum lm_attempt_finding finding)
{
    if (finding == LM_FOUND_LANDED)
        return LM_LANDED;
    if (finding == LM_FOUND_NOTHING)
        return LM_PENDING;
    /* Only an unanswered request can still be on its way when a rollback makes room for it. */
    bool lost =
        finding == LM_FOUND_BEATEN || (finding == LM_FOUND_OVERTAKEN && !transaction->in_doubt);
    return lost ? LM_LOST : LM_SUPERSEDED;
}

enum lm_code lm_transaction_judge_snapshot(const struct lm_transaction *transaction,
                                           const struct lm_attempt *attempt,
                                           enum lm_commit_verdict *verdict, struct lm_error *err)
{
    const struct lm_loader *loader = &lm_dataset_options(transaction->dataset)->loader;
    enum lm_attempt_finding finding = LM_FOUND_NOTHING;
    LM_TRY(lm_attempt_find(loader, transaction->table, attempt, &finding, err));
    *verdict = lm_transaction_verdict(transaction, finding);
    if (finding == LM_FOUND_EXPIRED || (finding == LM_FOUND_OTHER_TABLE && transaction->in_doubt))
        return lm_fail(err, LM_CONFLICT,
                       "the commit of snapshot %" PRId64 " was never confirmed, and the history "
                       "that would show it has expired",
                       attempt->snapshot_id);
    return LM_OK;
}

static void delete_unused(const struct loop *loop, GPtrArray *locations)
{
    struct lm_error err;
    if (locations->len > 0 && lm_objects_delete(loop->store, locations, &err) != LM_OK)
        lm_log(LM_INFO, "unused manifests remain: %s", err.text);
    g_ptr_array_set_size(locations, 0);
}

static enum lm_code prepare(struct lm_transaction *transaction, struct lm_error *err)
{
    if (transaction->table && transaction->table->read_only)
        return lm_fail(err, LM_READ_ONLY, "%s", transaction->table->read_only);
    return transaction->steps->prepare ? transaction->steps->prepare(transaction, err) : LM_OK;
}

static enum lm_code send_commit(struct loop *loop, const struct lm_commit *commit,
                                struct lm_error *err)
{
    struct lm_transaction *transaction = loop->transaction;
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    struct lm_table *committed = NULL;
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    enum lm_code code =
        lm_catalog_commit(loop->lake->catalog, lm_dataset_name(transaction->dataset),
                          transaction->table, commit, &committed, err);
    /* Once a commit may have landed, the writer is owed its outcome. */
    if (code != LM_OK && code != LM_UNKNOWN)
        lm_cancel_swap(cancel);
    if (code != LM_OK)
        return code == LM_UNKNOWN || code == LM_CONFLICT ? code : lm_as_io_error(code, err);
    lm_unref(transaction->table);
    transaction->table = committed;
    /* An unanswered commit may still be on its way, so what it names stays. */
    if (transaction->in_doubt)
        g_ptr_array_set_size(loop->pending, 0);
    transaction->in_doubt = false;
    lm_dataset_adopt(transaction->dataset, committed);
    lm_metric_add(&commits, 1);
    return LM_OK;
}

/* LM_OK without loop->done: the commit was sent, and loop->answer says why it must be looked for.
 */
static enum lm_code attempt(struct loop *loop, struct lm_error *err)
{
    struct lm_transaction *transaction = loop->transaction;
    LM_TRY(prepare(transaction, err));
    if (transaction->table) {
        lm_unref(loop->store);
        loop->store = lm_ref(transaction->table->store);
    }
    struct lm_commit *commit = NULL;
    enum lm_code code = transaction->steps->build(transaction, &commit, err);
    bool sent = code == LM_OK && commit;
    if (sent)
        code = send_commit(loop, commit, err);
    g_clear_pointer(&commit, lm_commit_free);
    loop->done = code == LM_OK;
    if (!sent || (code != LM_OK && code != LM_CONFLICT && code != LM_UNKNOWN)) {
        delete_unused(loop, transaction->written);
        return code;
    }
    if (loop->done)
        return LM_OK;
    while (transaction->written->len > 0)
        g_ptr_array_add(loop->pending, g_ptr_array_steal_index_fast(transaction->written, 0));
    transaction->in_doubt |= code == LM_UNKNOWN;
    /* Nothing that an unanswered commit names is deleted, whatever follows. */
    if (transaction->in_doubt)
        g_ptr_array_set_size(loop->pending, 0);
    loop->answer = *err;
    return LM_OK;
}

static enum lm_code judge(struct loop *loop, struct lm_error *err)
{
    struct lm_transaction *transaction = loop->transaction;
    enum lm_commit_verdict verdict = LM_PENDING;
    enum lm_code code = transaction->steps->judge(transaction, &verdict, err);
    transaction->undecidable = code == LM_CONFLICT;
    LM_TRY(code);
    if (verdict == LM_PENDING)
        return LM_OK;
    transaction->in_doubt = false;
    if (verdict == LM_LOST)
        delete_unused(loop, loop->pending);
    g_ptr_array_set_size(loop->pending, 0);
    loop->done = verdict == LM_LANDED;
    if (loop->done)
        lm_catalog_finish(loop->lake->catalog, transaction->table);
    return LM_OK;
}

static bool is_same_state(const struct lm_table *a, const struct lm_table *b)
{
    bool a_exists = a && !a->draft, b_exists = b && !b->draft;
    if (!a_exists || !b_exists)
        return a_exists == b_exists;
    return lm_text_equal(a->metadata_location, b->metadata_location) &&
           a->metadata->last_updated_ms == b->metadata->last_updated_ms;
}

static enum lm_code wait_and_judge(struct loop *loop, struct lm_error *err)
{
    bool refused = loop->answer.code == LM_CONFLICT;
    lm_metric_add(refused ? &conflicts : &unanswered, 1);
    unsigned before = refused ? loop->conflicts++ : loop->unanswered++;
    LM_TRY(lm_sleep_ms(lm_backoff_ms(before, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS), err));
    LM_SCOPED struct lm_table *base = lm_ref(loop->transaction->table);
    LM_TRY(lm_transaction_reload(loop->transaction, err));
    bool unchanged = refused && is_same_state(base, loop->transaction->table);
    loop->refusals = unchanged ? loop->refusals + 1 : 0;
    return judge(loop, err);
}

/* A conflict is looked into like a lost answer. A gateway that sends a commit twice passes on the
 * conflict of the second try, although the first has landed. */
static enum lm_code review(struct loop *loop, struct lm_error *err)
{
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    enum lm_code code = wait_and_judge(loop, err);
    lm_cancel_swap(cancel);
    loop->transaction->in_doubt |= code != LM_OK;
    return code;
}

static enum lm_code check_patience(const struct loop *loop, struct lm_error *err)
{
    int64_t timeout_ms = loop->lake->timeout_ms;
    int64_t spent_ms = lm_monotonic_ms() - loop->began_ms;
    if (loop->answer.code == LM_UNKNOWN &&
        (loop->unanswered >= MOST_UNANSWERED || spent_ms > timeout_ms))
        return lm_fail(err, LM_IO, "%s", loop->answer.text);
    /* Nessie, for one, answers with a conflict to what it will never accept. */
    if (loop->refusals >= MOST_REFUSALS)
        return lm_fail(err, LM_IO, "%s (the table has not changed, so trying again will not help)",
                       loop->answer.text);
    if (loop->answer.code == LM_CONFLICT && spent_ms > MAX(LEAST_PATIENCE_MS, 2 * timeout_ms))
        return lm_fail(err, LM_IO, "other writers got in first %u times (%s); try again",
                       loop->conflicts, loop->answer.text);
    return LM_OK;
}

/* A file may be missing only because the state that we built on has been replaced and expired.
 * If so, this moves on to the present one. */
static bool was_overtaken(struct loop *loop, const struct lm_error *failure)
{
    struct lm_transaction *transaction = loop->transaction;
    if (failure->cause != LM_NOT_FOUND || failure->code == LM_NOT_FOUND || transaction->in_doubt ||
        !transaction->table || transaction->table->draft || loop->overtakings++ >= MOST_OVERTAKINGS)
        return false;
    LM_SCOPED struct lm_table *base = lm_ref(transaction->table);
    struct lm_error ignored;
    return lm_transaction_reload(transaction, &ignored) == LM_OK && transaction->table &&
           lm_table_identity(base) == lm_table_identity(transaction->table) &&
           !is_same_state(base, transaction->table);
}

static enum lm_code settle_earlier_call(struct loop *loop, struct lm_error *err)
{
    if (loop->transaction->in_doubt)
        LM_TRY(judge(loop, err));
    loop->transaction->repeated = loop->done;
    return LM_OK;
}

static enum lm_code run_attempts(struct loop *loop, struct lm_error *err)
{
    /* Building on a state that the mount has seen replaced would only lose a race. */
    LM_SCOPED struct lm_table *known = lm_dataset_peek(loop->transaction->dataset, err);
    if (known && known != loop->transaction->table)
        LM_TRY(lm_transaction_reload(loop->transaction, err));
    LM_TRY(settle_earlier_call(loop, err));
    loop->began_ms = lm_monotonic_ms();
    while (!loop->done) {
        LM_TRY(check_patience(loop, err));
        if (attempt(loop, err) != LM_OK) {
            if (!was_overtaken(loop, err))
                return err->code;
        } else if (!loop->done) {
            LM_TRY(review(loop, err));
        }
    }
    return LM_OK;
}

static enum lm_code run(struct loop *loop, struct lm_error *err)
{
    struct lm_transaction *transaction = loop->transaction;
    int64_t began_ms = lm_monotonic_ms();
    if (!transaction->table)
        LM_TRY(lm_transaction_reload(transaction, err));
    LM_TRY(settle_earlier_call(loop, err));
    if (loop->done)
        return LM_OK;
    while (prepare(transaction, err) != LM_OK) {
        if (!was_overtaken(loop, err))
            return err->code;
    }
    if (lm_monotonic_ms() - began_ms > RELOAD_AFTER_MS)
        LM_TRY(lm_transaction_reload(transaction, err));
    LM_TRY(lm_dataset_lock_commits(transaction->dataset, err));
    enum lm_code code = run_attempts(loop, err);
    lm_dataset_unlock_commits(transaction->dataset);
    return code;
}

enum lm_code lm_transaction_run(struct lm_transaction *transaction, struct lm_error *err)
{
    g_autoptr(GPtrArray) written = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);
    struct loop loop = {transaction, lm_dataset_options(transaction->dataset), .pending = pending};
    transaction->written = written;
    /* Sending a commit turns cancellation off, until here. */
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    lm_cancel_swap(cancel);
    enum lm_code code = run(&loop, err);
    if (!transaction->in_doubt)
        delete_unused(&loop, pending);
    lm_cancel_swap(cancel);
    lm_unref(loop.store);
    transaction->written = NULL;
    if (code != LM_OK && transaction->in_doubt && !transaction->undecidable)
        return lm_fail_in_doubt(err);
    return code;
}
