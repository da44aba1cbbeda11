/* A few connections, driven without blocking so that a frozen server meets a deadline. */
#include <libpq-fe.h>
#include <poll.h>
#include <string.h>

#include "catalog/sql/database.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/thread.h"

enum {
    MAX_CONNECTIONS = 4
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGconn, PQfinish)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

struct postgres {
    struct lm_database base;
    char *url; /* without user information, which libpq's messages might quote */
    char *user;
    char *password;
    int64_t timeout_ms;
    pthread_mutex_t lock;
    pthread_cond_t released;
    GPtrArray *idle; /* lock */
    int busy;        /* lock */
};

struct call {
    struct postgres *postgres;
    int64_t deadline_ms;
    PGconn *connection; /* NULL once it is unfit for another statement */
};

static enum lm_code check_deadline(const struct call *call, struct lm_error *err)
{
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    if (lm_monotonic_ms() >= call->deadline_ms)
        return lm_fail(err, LM_IO, "no answer in %g seconds; check the server, or raise timeout=",
                       (double)call->postgres->timeout_ms / 1000);
    return LM_OK;
}

static enum lm_code wait_for(const struct call *call, short events, struct lm_error *err)
{
    struct pollfd socket = {.fd = PQsocket(call->connection), .events = events};
    do
        LM_TRY(check_deadline(call, err));
    while (poll(&socket, 1, LM_CANCEL_POLL_MS) <= 0);
    return LM_OK;
}

static enum lm_code fail_connection(const struct call *call, struct lm_error *err)
{
    const char *message = PQerrorMessage(call->connection);
    return lm_fail(err, LM_IO, "%.*s", (int)strcspn(message, "\n"), message);
}

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

static enum lm_code connect_anew(struct call *call, struct lm_error *err)
{
    const struct postgres *postgres = call->postgres;
    static const char *const keywords[] = {
        "dbname", "user", "password", "client_encoding", "fallback_application_name", NULL};
    const char *const values[] = {postgres->url, postgres->user, postgres->password,
                                  "UTF8",        "lakemount",    NULL};
    call->connection = PQconnectStartParams(keywords, values, 1);
    if (PQstatus(call->connection) == CONNECTION_BAD)
        return fail_connection(call, err);
    PQsetNoticeProcessor(call->connection, ignore_notice, NULL);
    for (PostgresPollingStatusType state = PGRES_POLLING_WRITING; state != PGRES_POLLING_OK;
         state = PQconnectPoll(call->connection)) {
        if (state == PGRES_POLLING_FAILED)
            return fail_connection(call, err);
        LM_TRY(wait_for(call, state == PGRES_POLLING_READING ? POLLIN : POLLOUT, err));
    }
    return PQsetnonblocking(call->connection, 1) == 0 ? LM_OK : fail_connection(call, err);
}

/* Keeps the last result: only the end of the exchange tells that a write was committed. */
static enum lm_code exchange(const struct call *call, const struct lm_statement *statement,
                             PGresult **result, struct lm_error *err)
{
    PGconn *connection = call->connection;
    int count = statement->values ? (int)g_strv_length((char **)statement->values) : 0;
    if (!PQsendQueryParams(connection, statement->sql, count, NULL, statement->values, NULL, NULL,
                           0))
        return fail_connection(call, err);
    for (;;) {
        int unsent = PQflush(connection);
        if (unsent < 0)
            return fail_connection(call, err);
        if (unsent || PQisBusy(connection)) {
            LM_TRY(wait_for(call, unsent ? POLLIN | POLLOUT : POLLIN, err));
            if (!PQconsumeInput(connection))
                return fail_connection(call, err);
            continue;
        }
        PGresult *next = PQgetResult(connection);
        if (!next)
            return *result && PQstatus(connection) == CONNECTION_OK ? LM_OK
                                                                    : fail_connection(call, err);
        PQclear(*result);
        *result = next;
    }
}

static enum lm_code fail_statement(const PGresult *result, const struct lm_statement *statement,
                                   struct lm_error *err)
{
    static const struct {
        const char *state;
        enum lm_code code;
    } meanings[] = {{"23505", LM_EXISTS},   {"42P01", LM_NOT_FOUND}, {"42501", LM_DENIED},
                    {"40001", LM_CONFLICT}, {"40P01", LM_CONFLICT},  {"25006", LM_READ_ONLY}};
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    /* A pooler reports with these that it lost the server, perhaps after the commit. */
    bool in_doubt = !state || g_str_has_prefix(state, "08") || g_str_has_prefix(state, "57P") ||
                    strcmp(state, "40003") == 0;
    enum lm_code code = in_doubt && statement->writes ? LM_UNKNOWN : LM_IO;
    for (size_t i = 0; state && i < G_N_ELEMENTS(meanings); i++)
        if (strcmp(state, meanings[i].state) == 0)
            code = meanings[i].code;
    return lm_fail(err, code, "%s", message ? message : "the statement failed");
}

static void copy_rows(PGresult *result, lm_sql_rows *rows)
{
    lm_sql_rows_reset(rows);
    rows->count = (size_t)PQntuples(result);
    rows->changed = g_ascii_strtoll(PQcmdTuples(result), NULL, 10);
    for (int column = 0; column < PQnfields(result); column++)
        g_ptr_array_add(rows->columns, g_strdup(PQfname(result, column)));
    for (int row = 0; row < PQntuples(result); row++)
        for (int column = 0; column < PQnfields(result); column++)
            g_ptr_array_add(rows->cells, PQgetisnull(result, row, column)
                                             ? NULL
                                             : g_strdup(PQgetvalue(result, row, column)));
}

static enum lm_code attempt(struct call *call, const struct lm_statement *statement,
                            lm_sql_rows *rows, struct lm_error *err)
{
    if (!call->connection && connect_anew(call, err) != LM_OK) {
        g_clear_pointer(&call->connection, PQfinish);
        return err->code;
    }
    g_autoptr(PGresult) result = NULL;
    if (exchange(call, statement, &result, err) != LM_OK) {
        g_clear_pointer(&call->connection, PQfinish);
        return lm_fail(err, statement->writes ? LM_UNKNOWN : err->code, "%s", err->text);
    }
    if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
        return fail_statement(result, statement, err);
    copy_rows(result, rows);
    return LM_OK;
}

/* An idle connection has nothing to read, unless the server has said goodbye. */
static bool seems_alive(PGconn *connection)
{
    return poll(&(struct pollfd){.fd = PQsocket(connection), .events = POLLIN}, 1, 0) == 0;
}

static enum lm_code acquire(struct call *call, struct lm_error *err)
{
    struct postgres *postgres = call->postgres;
    LM_LOCKED(&postgres->lock);
    while (postgres->busy == MAX_CONNECTIONS) {
        LM_TRY(check_deadline(call, err));
        lm_cond_wait_ms(&postgres->released, &postgres->lock, LM_CANCEL_POLL_MS);
    }
    postgres->busy++;
    while (!call->connection && postgres->idle->len > 0) {
        g_autoptr(PGconn) idle = g_ptr_array_steal_index(postgres->idle, postgres->idle->len - 1);
        if (seems_alive(idle))
            call->connection = g_steal_pointer(&idle);
    }
    return LM_OK;
}

static void release(struct call *call)
{
    struct postgres *postgres = call->postgres;
    LM_LOCKED(&postgres->lock);
    postgres->busy--;
    if (call->connection)
        g_ptr_array_add(postgres->idle, call->connection);
    pthread_cond_signal(&postgres->released);
}

static enum lm_code postgres_run(struct lm_database *database, const struct lm_statement *statement,
                                 lm_sql_rows *rows, struct lm_error *err)
{
    struct postgres *postgres = (struct postgres *)database;
    struct call call = {postgres, lm_monotonic_ms() + postgres->timeout_ms, NULL};
    enum lm_code code = acquire(&call, err);
    if (code == LM_OK) {
        bool reused = call.connection != NULL;
        code = attempt(&call, statement, rows, err);
        if (code == LM_IO && reused && !call.connection)
            code = attempt(&call, statement, rows, err);
        release(&call);
    }
    return code == LM_OK ? LM_OK : lm_error_wrap(err, "%s", database->shown);
}

static void postgres_free(struct lm_database *database)
{
    struct postgres *postgres = (struct postgres *)database;
    for (guint i = 0; i < postgres->idle->len; i++)
        PQfinish(postgres->idle->pdata[i]);
    g_ptr_array_unref(postgres->idle);
    pthread_cond_destroy(&postgres->released);
    pthread_mutex_destroy(&postgres->lock);
    g_free(postgres->url);
    g_free(postgres->user);
    g_free(postgres->password);
    g_free(postgres);
}

/* People leave "/", "?" and "@" unescaped in passwords, so the user information ends at the last
 * "@" before any "?key=". NULL if there is none. */
static const char *end_of_user_information(const char *address)
{
    const char *query = strchr(address, '?');
    while (query && query[strcspn(query, "=@")] != '=')
        query = strchr(query + 1, '?');
    return g_strrstr_len(address, query ? query - address : -1, "@");
}

static char *unescape_leniently(const char *start, const char *end)
{
    char *plain = g_uri_unescape_segment(start, end, NULL);
    return plain ? plain : g_strndup(start, (size_t)(end - start));
}

static void take_user_information(struct postgres *postgres, const char *address, const char *at,
                                  GHashTable *properties)
{
    const char *colon = at ? memchr(address, ':', (size_t)(at - address)) : NULL;
    postgres->user = at ? unescape_leniently(address, colon ? colon : at)
                        : g_strdup(lm_properties_get(properties, "jdbc.user"));
    postgres->password = colon ? unescape_leniently(colon + 1, at)
                               : g_strdup(lm_properties_get(properties, "jdbc.password"));
}

enum lm_code lm_postgres_open(const char *address, const struct lm_database_options *options,
                              struct lm_database **database, struct lm_error *err)
{
    const char *at = end_of_user_information(address);
    g_autofree char *url = g_strconcat("postgresql://", at ? at + 1 : address, NULL);
    /* libpq's reason would quote the URL, and a password in its query. */
    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    if (!parsed)
        return lm_fail(
            err, LM_INVALID,
            "the PostgreSQL URL is not valid; write postgresql://USER@HOST:PORT/DATABASE "
            "with libpq's parameters, and special characters as %%XX");
    PQconninfoFree(parsed);

    struct postgres *postgres = g_new0(struct postgres, 1);
    postgres->base = (struct lm_database){
        .run = postgres_run, .free = postgres_free, .shown = g_strndup(url, strcspn(url, "?"))};
    postgres->url = g_steal_pointer(&url);
    take_user_information(postgres, address, at, options->properties);
    postgres->timeout_ms = options->timeout_ms;
    postgres->idle = g_ptr_array_new();
    pthread_mutex_init(&postgres->lock, NULL);
    lm_cond_init(&postgres->released);
    *database = &postgres->base;
    return LM_OK;
}
