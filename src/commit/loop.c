#include "lakemount/commit/loop.h"

#include "lakemount/base/clock.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/random.h"
#include "lakemount/stage/state.h"

enum {
    FIRST_BACKOFF_MS = 10,
    LONGEST_BACKOFF_MS = 500,
    LEAST_PATIENCE_MS = 60 * 1000, /* with other writers, who show that the catalog works */
    MOST_UNANSWERED = 3,
};

LM_COUNTER(commits, "lakemount_commits_total", "Commits that the catalog accepted.")
LM_COUNTER(conflicts, "lakemount_commit_conflicts_total", "Commits that lost to another writer's.")
LM_COUNTER(unanswered, "lakemount_commits_unanswered_total",
           "Commits whose outcome had to be looked up afterwards.")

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

enum lm_code lm_transaction_reload(struct lm_transaction *transaction, struct lm_error *err)
{
    struct lm_table *table = NULL;
    LM_TRY(lm_request_load(transaction->request, &table, err));
    lm_unref(transaction->table);
    transaction->table = table;
    return LM_OK;
}

/* Writers of one mount take turns, since all but one would lose a race. */
static enum lm_code take_turn(const struct lm_request *request, struct lm_error *err)
{
    struct lm_publisher *publisher = request->publisher;
    LM_LOCKED(&publisher->lock);
    struct lm_activity *activity = lm_publisher_activity(publisher, request->dataset);
    while (activity->committing) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        lm_cond_wait_ms(&publisher->changed, &publisher->lock, LM_CANCEL_POLL_MS);
    }
    activity->committing = true;
    return LM_OK;
}

static void end_turn(const struct lm_request *request)
{
    LM_LOCKED(&request->publisher->lock);
    lm_publisher_activity(request->publisher, request->dataset)->committing = false;
    pthread_cond_broadcast(&request->publisher->changed);
}

static enum lm_code send_commit(struct lm_transaction *transaction, const struct lm_commit *commit,
                                struct lm_error *err)
{
    const struct lm_request *request = transaction->request;
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    struct lm_table *committed = NULL;
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    enum lm_code code =
        lm_catalog_commit(lm_request_lake(request)->catalog, lm_dataset_name(request->dataset),
                          transaction->table, commit, &committed, err);
    /* Once a commit may have landed, the writer is owed its outcome. */
    if (code != LM_OK && code != LM_UNKNOWN)
        lm_cancel_swap(cancel);
    if (code != LM_OK)
        return code == LM_UNKNOWN || code == LM_CONFLICT ? code : lm_as_io_error(code, err);
    lm_unref(transaction->table);
    transaction->table = committed;
    lm_dataset_adopt(request->dataset, committed);
    lm_metric_add(&commits, 1);
    return LM_OK;
}

/* retry is set if the catalog's answer, rather than a check, is what failed, and may change. */
static enum lm_code attempt(struct lm_transaction *transaction, bool *retry, struct lm_error *err)
{
    struct lm_commit *commit = NULL;
    enum lm_code code =
        lm_publisher_check_writable(transaction->request->publisher, transaction->table, err);
    if (code == LM_OK)
        code = transaction->steps->build(transaction, &commit, err);
    if (code == LM_OK && commit) {
        code = send_commit(transaction, commit, err);
        *retry = code == LM_CONFLICT || code == LM_UNKNOWN;
    }
    if (commit)
        lm_commit_free(commit);
    if (code == LM_UNKNOWN)
        transaction->in_doubt = true;
    else if (code != LM_OK && !*retry && transaction->steps->undo)
        transaction->steps->undo(transaction);
    return code;
}

struct effort {
    int64_t began_ms;
    unsigned conflicts;
    unsigned unanswered;
    struct lm_error last; /* the catalog's answer */
};

static enum lm_code check_patience(const struct lm_transaction *transaction,
                                   const struct effort *effort, struct lm_error *err)
{
    int64_t timeout_ms = transaction->request->publisher->timeout_ms;
    int64_t spent_ms = lm_monotonic_ms() - effort->began_ms;
    if (effort->last.code == LM_UNKNOWN &&
        (effort->unanswered >= MOST_UNANSWERED || spent_ms > timeout_ms))
        return lm_fail(err, LM_IO, "%s", effort->last.text);
    if (effort->last.code == LM_CONFLICT && spent_ms > MAX(LEAST_PATIENCE_MS, 2 * timeout_ms))
        return lm_fail(err, LM_IO, "other writers got in first %u times (%s); try again",
                       effort->conflicts, effort->last.text);
    return LM_OK;
}

static enum lm_code back_off(struct effort *effort, struct lm_error *err)
{
    bool lost = effort->last.code == LM_CONFLICT;
    lm_metric_add(lost ? &conflicts : &unanswered, 1);
    unsigned before = lost ? effort->conflicts++ : effort->unanswered++;
    return lm_sleep_ms(lm_backoff_ms(before, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS), err);
}

static void finish_found(const struct lm_transaction *transaction)
{
    lm_catalog_finish(lm_request_lake(transaction->request)->catalog, transaction->table);
}

enum lm_code lm_transaction_settle(struct lm_transaction *transaction, bool *landed,
                                   struct lm_error *err)
{
    *landed = false;
    if (!transaction->in_doubt)
        return LM_OK;
    enum lm_commit_verdict verdict = LM_UNDECIDED;
    enum lm_code code = transaction->steps->judge(transaction, &verdict, err);
    transaction->undecidable = code == LM_CONFLICT;
    LM_TRY(code);
    transaction->in_doubt = verdict == LM_UNDECIDED;
    *landed = verdict == LM_LANDED;
    if (*landed)
        finish_found(transaction);
    return LM_OK;
}

/* Building on a state that the mount has seen replaced would only lose a race. */
static enum lm_code catch_up(struct lm_transaction *transaction, struct lm_error *err)
{
    LM_SCOPED struct lm_table *known = lm_dataset_peek(transaction->request->dataset, err);
    return known && known != transaction->table ? lm_transaction_reload(transaction, err) : LM_OK;
}

static enum lm_code wait_and_reload(struct lm_transaction *transaction, struct effort *effort,
                                    struct lm_error *err)
{
    LM_TRY(back_off(effort, err));
    return lm_transaction_reload(transaction, err);
}

/* A gateway that sends a commit again passes on the conflict with its own first try. So nothing is
 * deleted, or called a failure, until the table has shown that the winner was another. */
static enum lm_code review_conflict(struct lm_transaction *transaction, struct effort *effort,
                                    bool *landed, struct lm_error *err)
{
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    enum lm_code code = wait_and_reload(transaction, effort, err);
    lm_cancel_swap(cancel);
    transaction->in_doubt |= code != LM_OK;
    LM_TRY(code);
    *landed = transaction->table && transaction->steps->holds(transaction);
    if (*landed)
        finish_found(transaction);
    else if (transaction->steps->undo)
        transaction->steps->undo(transaction);
    return LM_OK;
}

static enum lm_code run_attempts(struct lm_transaction *transaction, struct lm_error *err)
{
    LM_TRY(catch_up(transaction, err));
    for (struct effort effort = {.began_ms = lm_monotonic_ms()};;) {
        bool landed = false;
        LM_TRY(lm_transaction_settle(transaction, &landed, err));
        if (landed)
            return LM_OK;
        LM_TRY(check_patience(transaction, &effort, err));
        bool retry = false;
        enum lm_code code = attempt(transaction, &retry, err);
        if (!retry)
            return code;
        effort.last = *err;
        LM_TRY(code == LM_CONFLICT ? review_conflict(transaction, &effort, &landed, err)
                                   : wait_and_reload(transaction, &effort, err));
        if (landed)
            return LM_OK;
    }
}

enum lm_code lm_transaction_failure(const struct lm_transaction *transaction, struct lm_error *err)
{
    return transaction->in_doubt && !transaction->undecidable ? lm_fail_in_doubt(err) : err->code;
}

enum lm_code lm_transaction_run(struct lm_transaction *transaction, struct lm_error *err)
{
    if (take_turn(transaction->request, err) != LM_OK)
        return lm_transaction_failure(transaction, err);
    /* Sending a commit turns cancellation off, until here. */
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    lm_cancel_swap(cancel);
    enum lm_code code = run_attempts(transaction, err);
    lm_cancel_swap(cancel);
    end_turn(transaction->request);
    return code == LM_OK ? LM_OK : lm_transaction_failure(transaction, err);
}
