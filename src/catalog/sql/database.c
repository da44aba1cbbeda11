#include "catalog/sql/database.h"

#include <string.h>

void lm_sql_rows_clear(lm_sql_rows *rows)
{
    g_clear_pointer(&rows->columns, g_ptr_array_unref);
    g_clear_pointer(&rows->cells, g_ptr_array_unref);
}

void lm_sql_rows_reset(lm_sql_rows *rows)
{
    lm_sql_rows_clear(rows);
    *rows = (lm_sql_rows){.columns = g_ptr_array_new_with_free_func(g_free),
                          .cells = g_ptr_array_new_with_free_func(g_free)};
}

bool lm_sql_rows_have(const lm_sql_rows *rows, const char *column)
{
    return g_ptr_array_find_with_equal_func(rows->columns, column, g_str_equal, NULL);
}

const char *lm_sql_rows_cell(const lm_sql_rows *rows, size_t row, const char *column)
{
    guint index;
    if (!g_ptr_array_find_with_equal_func(rows->columns, column, g_str_equal, &index))
        return NULL;
    return rows->cells->pdata[row * rows->columns->len + index];
}

/* What follows "dialect:" or "dialect+driver:", with or without "jdbc:" before it; else NULL. */
static const char *after_dialect(const char *url, const char *dialect)
{
    if (g_str_has_prefix(url, "jdbc:"))
        url += strlen("jdbc:");
    size_t length = strlen(dialect);
    if (g_ascii_strncasecmp(url, dialect, length) != 0 ||
        (url[length] != ':' && url[length] != '+'))
        return NULL;
    const char *colon = strchr(url, ':');
    return colon ? colon + 1 : NULL;
}

static const char *postgres_address(const char *url)
{
    const char *rest = after_dialect(url, "postgresql");
    if (!rest)
        rest = after_dialect(url, "postgres");
    return rest && g_str_has_prefix(rest, "//") ? rest + 2 : NULL;
}

bool lm_database_knows(const char *url)
{
    return after_dialect(url, "sqlite") || postgres_address(url);
}

enum lm_code lm_database_open(const char *url, const struct lm_database_options *options,
                              struct lm_database **database, struct lm_error *err)
{
    const char *rest = after_dialect(url, "sqlite");
    if (!rest)
        return lm_postgres_open(postgres_address(url), options, database, err);
    if (!g_str_has_prefix(url, "jdbc:"))
        rest = g_str_has_prefix(rest, "///") ? rest + 3 : "";
    g_autofree char *path = g_strndup(rest, strcspn(rest, "?"));
    if (!*path || strcmp(path, ":memory:") == 0)
        return lm_fail(err, LM_INVALID,
                       "the source names no SQLite file; write sqlite:///relative.db or "
                       "sqlite:////absolute.db");
    return lm_sqlite_open(path, options, database, err);
}

void lm_database_free(struct lm_database *database)
{
    if (!database)
        return;
    g_free(database->shown);
    database->free(database);
}
