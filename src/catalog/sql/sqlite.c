/* Each statement opens the file afresh. That is cheap, needs no lock of ours, and follows a file
 * that was replaced. */
#include <sqlite3.h>

#include "catalog/sql/database.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/thread.h"

enum {
    BUSY_POLL_MS = 5
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

struct sqlite_file {
    struct lm_database base; /* shown is the absolute path */
    int64_t timeout_ms;
    bool create;
};

static int wait_while_busy(void *deadline_ms, int attempts)
{
    (void)attempts;
    struct lm_error ignored;
    return lm_monotonic_ms() < *(int64_t *)deadline_ms &&
           lm_sleep_ms(BUSY_POLL_MS, &ignored) == LM_OK;
}

static enum lm_code fail(const struct lm_database *database, sqlite3 *connection, bool wrote,
                         struct lm_error *err)
{
    const char *message = sqlite3_errmsg(connection);
    int extended = sqlite3_extended_errcode(connection);
    enum lm_code code = LM_IO;
    if (extended == SQLITE_CONSTRAINT_PRIMARYKEY || extended == SQLITE_CONSTRAINT_UNIQUE)
        code = LM_EXISTS;
    else if (g_str_has_prefix(message, "no such table"))
        code = LM_NOT_FOUND;
    else if ((extended & 0xff) == SQLITE_READONLY)
        code = LM_READ_ONLY;
    else if ((extended & 0xff) == SQLITE_IOERR && wrote)
        code = LM_UNKNOWN; /* it may have struck after the commit point */
    else if ((extended & 0xff) == SQLITE_BUSY && lm_cancelled())
        code = LM_CANCELLED;
    return lm_fail(err, code, "SQLite catalog %s: %s", database->shown, message);
}

static int bind_values(sqlite3_stmt *prepared, const char *const *values)
{
    int status = SQLITE_OK;
    for (int i = 0; values && values[i] && status == SQLITE_OK; i++) {
        g_autofree char *name = g_strdup_printf("$%d", i + 1);
        status = sqlite3_bind_text(prepared, sqlite3_bind_parameter_index(prepared, name),
                                   values[i], -1, SQLITE_STATIC);
    }
    return status;
}

static int collect_rows(sqlite3_stmt *prepared, lm_sql_rows *rows)
{
    int status;
    for (; (status = sqlite3_step(prepared)) == SQLITE_ROW; rows->count++)
        for (int i = 0; i < sqlite3_column_count(prepared); i++)
            g_ptr_array_add(rows->cells, g_strdup((const char *)sqlite3_column_text(prepared, i)));
    for (int i = 0; i < sqlite3_column_count(prepared); i++)
        g_ptr_array_add(rows->columns, g_ascii_strdown(sqlite3_column_name(prepared, i), -1));
    return status;
}

static enum lm_code sqlite_run(struct lm_database *database, const struct lm_statement *statement,
                               lm_sql_rows *rows, struct lm_error *err)
{
    const struct sqlite_file *file = (struct sqlite_file *)database;
    int64_t deadline_ms = lm_monotonic_ms() + file->timeout_ms;
    int flags = SQLITE_OPEN_READWRITE | (file->create ? SQLITE_OPEN_CREATE : 0);
    g_autoptr(sqlite3) connection = NULL;
    if (sqlite3_open_v2(database->shown, &connection, flags, NULL) != SQLITE_OK)
        return fail(database, connection, false, err);
    sqlite3_busy_handler(connection, wait_while_busy, &deadline_ms);
    /* The default leaves the journal's removal unsynced, so a power cut could undo a commit. */
    if (statement->writes &&
        sqlite3_exec(connection, "PRAGMA synchronous = EXTRA", NULL, NULL, NULL) != SQLITE_OK)
        return fail(database, connection, false, err);

    g_autoptr(sqlite3_stmt) prepared = NULL;
    if (sqlite3_prepare_v2(connection, statement->sql, -1, &prepared, NULL) != SQLITE_OK ||
        bind_values(prepared, statement->values) != SQLITE_OK)
        return fail(database, connection, false, err);
    lm_sql_rows_reset(rows);
    if (collect_rows(prepared, rows) != SQLITE_DONE)
        return fail(database, connection, statement->writes, err);
    rows->changed = sqlite3_changes(connection);
    return LM_OK;
}

static void sqlite_free(struct lm_database *database)
{
    g_free(database);
}

enum lm_code lm_sqlite_open(const char *path, const struct lm_database_options *options,
                            struct lm_database **database, struct lm_error *err)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    if (!options->create && !g_file_test(absolute, G_FILE_TEST_EXISTS))
        return lm_fail(err, LM_NOT_FOUND,
                       "the SQLite catalog %s does not exist; check the path (an absolute one has "
                       "four slashes: sqlite:////dir/catalog.db), or put init_catalog_tables=true "
                       "in config= to create it",
                       absolute);
    struct sqlite_file *file = g_new(struct sqlite_file, 1);
    *file = (struct sqlite_file){
        .base = {.run = sqlite_run, .free = sqlite_free, .shown = g_steal_pointer(&absolute)},
        .timeout_ms = options->timeout_ms,
        .create = options->create,
    };
    *database = &file->base;
    return LM_OK;
}
