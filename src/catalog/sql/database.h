/* SQLite and PostgreSQL, as far as the SQL catalog needs them. Safe on any thread. */
#pragma once

#include "lakemount/base/properties.h"

typedef struct lm_sql_rows {
    GPtrArray *columns; /* their names */
    GPtrArray *cells;   /* row after row; NULL for a null */
    size_t count;
    int64_t changed; /* by a write */
} lm_sql_rows;

void lm_sql_rows_clear(lm_sql_rows *rows);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_sql_rows, lm_sql_rows_clear)
void lm_sql_rows_reset(lm_sql_rows *rows);
bool lm_sql_rows_have(const lm_sql_rows *rows, const char *column);
/* NULL for a null, or if there is no such column. */
const char *lm_sql_rows_cell(const lm_sql_rows *rows, size_t row, const char *column);

struct lm_statement {
    const char *sql;           /* with $1, $2 and so on */
    const char *const *values; /* ends with NULL */
    bool writes;
};

#define LM_VALUES(...) ((const char *const[]){__VA_ARGS__, NULL})

struct lm_database {
    /* Each statement is its own transaction. LM_EXISTS: a key is taken. LM_NOT_FOUND: the SQL table
     * is missing. LM_UNKNOWN: a write was sent, and no reply came. rows starts zeroed. */
    enum lm_code (*run)(struct lm_database *database, const struct lm_statement *statement,
                        lm_sql_rows *rows, struct lm_error *err);
    void (*free)(struct lm_database *database);
    char *shown; /* names it in messages; holds no password */
};

struct lm_database_options {
    GHashTable *properties;
    int64_t timeout_ms;
    bool create; /* a SQLite file that is missing */
};

/* Whether url is one of SQLAlchemy's or JDBC's spellings for either database. */
bool lm_database_knows(const char *url);
/* Does not connect yet. */
enum lm_code lm_database_open(const char *url, const struct lm_database_options *options,
                              struct lm_database **database, struct lm_error *err);
void lm_database_free(struct lm_database *database);

enum lm_code lm_sqlite_open(const char *path, const struct lm_database_options *options,
                            struct lm_database **database, struct lm_error *err);
/* address is what follows "://". */
enum lm_code lm_postgres_open(const char *address, const struct lm_database_options *options,
                              struct lm_database **database, struct lm_error *err);
