/* A metastore expires locks only if its housekeeping is on, and often it is not. So each of our
 * locks names its process and its lease, and any mount releases one whose process has died or whose
 * lease has run out. Other programs' locks are never touched. */
#include "catalog/hive/lock.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

/* With the machine, the process id, the lease in milliseconds and a random id, joined by spaces. */
#define AGENT_FORMAT "lakemount-1"

enum {
    FIRST_POLL_MS = 10,
    LONGEST_POLL_MS = 250,
    SETTLE_MS = 500,      /* for the server to finish a write whose sender has gone */
    CLOCK_TICK_MS = 1000, /* some databases keep whole seconds */
    UNLOCK_MS = 2000,     /* so that a dead server does not cost timeout= twice */
};

/* From hive_metastore.thrift. */
enum {
    EXCLUSIVE = 3,
    TABLE_LEVEL = 2,
    NO_TRANSACTION = 6,
    ACQUIRED = 1,
    SHOWN_ID = 1,
    SHOWN_HEARTBEAT = 8,
    SHOWN_USER = 10,
    SHOWN_HOST = 11,
    SHOWN_AGENT = 13,
};

static const struct lm_hive_method request_lock = {.name = "lock"};
static const struct lm_hive_method check_lock = {.name = "check_lock"};
static const struct lm_hive_method show_locks = {.name = "show_locks"};
static const struct lm_hive_method unlock = {"unlock", .exceptions = {[1] = LM_NOT_FOUND}};

/* Equal only where process ids mean the same. NULL if that can't be told. */
static char *machine_id(void)
{
    g_autofree char *boot = NULL;
    g_autofree char *namespace = g_file_read_link("/proc/self/ns/pid", NULL);
    if (!namespace || !g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL))
        return NULL;
    return g_strconcat(g_strstrip(boot), "/", namespace, NULL);
}

static enum lm_code call_with_id(lm_hive_session *session, const struct lm_hive_method *method,
                                 int64_t id, lm_wire_value **result, struct lm_error *err)
{
    lm_wire_value *request = lm_hive_argument(lm_wire_new_integer(LM_WIRE_I64, id));
    return lm_hive_call(session, method, lm_hive_argument(request), result, err);
}

static enum lm_code release(lm_hive_session *session, int64_t id, struct lm_error *err)
{
    enum lm_code code = call_with_id(session, &unlock, id, NULL, err);
    return code == LM_NOT_FOUND ? LM_OK : code;
}

/* The locks on a table, or all of them if identifier is NULL. */
static enum lm_code list_locks(lm_hive_session *session, char *const *identifier,
                               lm_wire_value **locks, struct lm_error *err)
{
    lm_wire_value *request = lm_wire_new_struct();
    for (int i = 0; identifier && i < 2; i++)
        lm_wire_set_string(request, i + 1, identifier[i]);
    g_autoptr(lm_wire_value) result = NULL;
    LM_TRY(lm_hive_call(session, &show_locks, lm_hive_argument(request), &result, err));
    *locks = lm_wire_take(lm_wire_get(result, 0, LM_WIRE_STRUCT), 1, LM_WIRE_LIST);
    return LM_OK;
}

static const lm_wire_value *find_own(const lm_wire_value *locks, const struct lm_hive_lock *lock)
{
    for (size_t i = 0; i < lm_wire_count(locks); i++)
        if (lm_text_equal(lm_wire_string(locks->items->pdata[i], SHOWN_AGENT), lock->agent))
            return locks->items->pdata[i];
    return NULL;
}

/* now_ms is by the server's clock, or 0 if that is not known. */
static bool is_abandoned(const lm_wire_value *shown, int64_t now_ms)
{
    g_auto(GStrv) words = g_strsplit(lm_wire_string(shown, SHOWN_AGENT) ?: "", " ", -1);
    int64_t pid, lease_ms;
    if (g_strv_length(words) != 5 || !g_str_equal(words[0], AGENT_FORMAT) ||
        !lm_parse_int64(words[2], &pid) || pid <= 0 || !lm_parse_int64(words[3], &lease_ms))
        return false;
    g_autofree char *machine = machine_id();
    if (lm_text_equal(machine, words[1]) && kill((pid_t)pid, 0) != 0 && errno == ESRCH)
        return true;
    double age_ms = (double)now_ms - (double)lm_wire_integer(shown, SHOWN_HEARTBEAT, LM_WIRE_I64);
    return now_ms > 0 && age_ms > (double)lease_ms + CLOCK_TICK_MS;
}

static enum lm_code release_abandoned(lm_hive_session *session, const lm_wire_value *locks,
                                      int64_t now_ms, struct lm_error *err)
{
    for (size_t i = 0; i < lm_wire_count(locks); i++) {
        const lm_wire_value *shown = locks->items->pdata[i];
        if (!is_abandoned(shown, now_ms))
            continue;
        int64_t id = lm_wire_integer(shown, SHOWN_ID, LM_WIRE_I64);
        LM_TRY(lm_sleep_ms(SETTLE_MS, err));
        LM_TRY(release(session, id, err));
        lm_log(LM_WARNING, "released the Hive lock %" PRId64 ", which a mount had left behind", id);
    }
    return LM_OK;
}

void lm_hive_release_orphans(lm_hive_session *session)
{
    g_autoptr(lm_wire_value) locks = NULL;
    struct lm_error err;
    if (list_locks(session, NULL, &locks, &err) != LM_OK ||
        release_abandoned(session, locks, 0, &err) != LM_OK)
        lm_log(LM_DEBUG, "%s", err.text);
}

static lm_wire_value *lock_request(const struct lm_hive_catalog *hive, char *const *identifier,
                                   const char *agent)
{
    lm_wire_value *request = lm_wire_new_struct();
    lm_wire_value *components = lm_wire_set(request, 1, lm_wire_new_list(LM_WIRE_STRUCT));
    lm_wire_value *component = lm_wire_append(components, lm_wire_new_struct());
    lm_wire_set(component, 1, lm_wire_new_integer(LM_WIRE_I32, EXCLUSIVE));
    lm_wire_set(component, 2, lm_wire_new_integer(LM_WIRE_I32, TABLE_LEVEL));
    lm_wire_set_string(component, 3, identifier[0]);
    lm_wire_set_string(component, 4, identifier[1]);
    lm_wire_set(component, 6, lm_wire_new_integer(LM_WIRE_I32, NO_TRANSACTION));
    lm_wire_set_string(request, 3, hive->user);
    lm_wire_set_string(request, 4, hive->host);
    lm_wire_set_string(request, 5, agent);
    return lm_hive_argument(request);
}

/* Asks for the lock, or asks again about it. The server counts either as a heartbeat. */
static enum lm_code poll_lock(lm_hive_session *session, char *const *identifier,
                              struct lm_hive_lock *lock, bool *acquired, struct lm_error *err)
{
    int64_t lease_end_ms = lm_monotonic_ms() + session->hive->timeout_ms;
    g_autoptr(lm_wire_value) result = NULL;
    if (lock->id)
        LM_TRY(call_with_id(session, &check_lock, lock->id, &result, err));
    else
        LM_TRY(lm_hive_call(session, &request_lock,
                            lock_request(session->hive, identifier, lock->agent), &result, err));
    const lm_wire_value *response = lm_wire_get(result, 0, LM_WIRE_STRUCT);
    lock->id = lm_wire_integer(response, 1, LM_WIRE_I64);
    *acquired = lm_wire_integer(response, 2, LM_WIRE_I32) == ACQUIRED;
    session->deadline_ms = *acquired ? lease_end_ms : 0;
    return LM_OK;
}

static enum lm_code fail_held(const lm_wire_value *locks, char *const *identifier,
                              struct lm_error *err)
{
    const lm_wire_value *first = NULL; /* locks are granted in the order of their ids */
    for (size_t i = 0; i < lm_wire_count(locks); i++) {
        const lm_wire_value *shown = locks->items->pdata[i];
        if (!first || lm_wire_integer(shown, SHOWN_ID, LM_WIRE_I64) <
                          lm_wire_integer(first, SHOWN_ID, LM_WIRE_I64))
            first = shown;
    }
    return lm_fail(err, LM_IO,
                   "%s.%s stays locked in the Hive Metastore, by %.64s on %.64s (lock %" PRId64
                   "); try again, or have the lock released if that writer has died",
                   identifier[0], identifier[1], lm_wire_string(first, SHOWN_USER) ?: "someone",
                   lm_wire_string(first, SHOWN_HOST) ?: "some host",
                   lm_wire_integer(first, SHOWN_ID, LM_WIRE_I64));
}

enum lm_code lm_hive_lock(lm_hive_session *session, char *const *identifier,
                          struct lm_hive_lock *lock, struct lm_error *err)
{
    int64_t lease_ms = session->hive->timeout_ms;
    g_autofree char *machine = machine_id();
    lock->agent = g_strdup_printf(AGENT_FORMAT " %s %d %" PRId64 " %" PRId64, machine ?: "unknown",
                                  getpid(), lease_ms, lm_random_id());
    /* Long enough to outlast the lease of a mount like this one. */
    int64_t give_up_ms = lm_monotonic_ms() + lease_ms + 2 * (int64_t)CLOCK_TICK_MS + SETTLE_MS;
    for (unsigned polls = 0;; polls++) {
        bool acquired;
        LM_TRY(poll_lock(session, identifier, lock, &acquired, err));
        if (acquired)
            return LM_OK;
        g_autoptr(lm_wire_value) locks = NULL;
        LM_TRY(list_locks(session, identifier, &locks, err));
        if (lm_monotonic_ms() > give_up_ms)
            return fail_held(locks, identifier, err);
        /* Our own heartbeat has just told the server's time. */
        int64_t now_ms = lm_wire_integer(find_own(locks, lock), SHOWN_HEARTBEAT, LM_WIRE_I64);
        LM_TRY(release_abandoned(session, locks, now_ms, err));
        LM_TRY(lm_sleep_ms(lm_backoff_ms(polls, FIRST_POLL_MS, LONGEST_POLL_MS), err));
    }
}

static enum lm_code release_own(lm_hive_session *session, struct lm_hive_lock *lock,
                                struct lm_error *err)
{
    if (!lock->id) { /* the request's reply was lost */
        g_autoptr(lm_wire_value) locks = NULL;
        LM_TRY(list_locks(session, NULL, &locks, err));
        lock->id = lm_wire_integer(find_own(locks, lock), SHOWN_ID, LM_WIRE_I64);
    }
    return lock->id ? release(session, lock->id, err) : LM_OK;
}

void lm_hive_unlock(lm_hive_session *session, struct lm_hive_lock *lock, bool in_doubt)
{
    if (!lock->agent)
        return;
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    struct lm_error err;
    if (in_doubt)
        lm_sleep_ms(SETTLE_MS, &err);
    int64_t timeout_ms = session->hive->timeout_ms;
    session->deadline_ms =
        lm_monotonic_ms() + (session->connected ? timeout_ms : MIN(timeout_ms, UNLOCK_MS));
    enum lm_code code = release_own(session, lock, &err);
    if (code != LM_OK) /* once more, on a new connection if that one broke */
        code = release_own(session, lock, &err);
    if (code != LM_OK)
        lm_log(LM_WARNING, "a Hive lock may remain until a mount next commits to its table: %s",
               err.text);
    lm_cancel_swap(cancel);
    session->deadline_ms = 0;
    g_clear_pointer(&lock->agent, g_free);
}
