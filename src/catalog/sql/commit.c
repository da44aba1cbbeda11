/* Writes to the SQL catalog. Each change is one conditional statement on one row. */
#include "catalog/sql/sql.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"

#define IS_THE_ROW "catalog_name = $1 AND table_namespace = $2 AND table_name = $3"

static enum lm_code read_namespace(struct lm_sql_catalog *sql, const char *namespace,
                                   lm_sql_rows *rows, struct lm_error *err)
{
    struct lm_statement query = {.sql = "SELECT * FROM iceberg_namespace_properties "
                                        "WHERE catalog_name = $1 AND namespace = $2",
                                 .values = LM_VALUES(sql->name, namespace)};
    return lm_sql_run(sql, query, rows, err);
}

/* Where PyIceberg would put the table. */
static enum lm_code default_home(struct lm_sql_catalog *sql, const lm_sql_entry *entry, char **home,
                                 struct lm_error *err)
{
    g_auto(lm_sql_rows) rows = {0};
    LM_TRY(read_namespace(sql, entry->namespace, &rows, err));
    g_autofree char *parent = NULL;
    for (size_t i = 0; i < rows.count && !parent; i++) {
        const char *value = lm_sql_rows_cell(&rows, i, "property_value");
        if (lm_text_equal(lm_sql_rows_cell(&rows, i, "property_key"), "location") && value &&
            *value)
            parent = lm_location_normalize(value);
    }
    if (!parent && !sql->warehouse)
        return lm_fail(err, LM_INVALID,
                       "the namespace %s has no location for a new table; mount with warehouse=",
                       entry->namespace);
    if (!parent)
        parent = lm_location_join(sql->warehouse, entry->namespace);
    *home = lm_location_join(parent, entry->table);
    return LM_OK;
}

static enum lm_code place(struct lm_sql_catalog *sql, const char *name, char **home, bool *taken,
                          struct lm_error *err)
{
    LM_TRY(lm_catalog_check_qualified(name, err));
    g_auto(lm_sql_entry) entry = {0};
    LM_TRY(lm_sql_look_up(sql, name, &entry, err));
    if (entry.is_view)
        return lm_fail(err, LM_INVALID, "%s is a view; choose another name", name);
    *taken = entry.pointer != NULL;
    return default_home(sql, &entry, home, err);
}

enum lm_code lm_sql_check_name(struct lm_catalog *catalog, const char *name, struct lm_error *err)
{
    g_autofree char *home = NULL;
    bool taken;
    return place((struct lm_sql_catalog *)catalog, name, &home, &taken, err);
}

enum lm_code lm_sql_create(struct lm_catalog *catalog, const char *name,
                           const struct lm_table_definition *definition, struct lm_table **draft,
                           struct lm_error *err)
{
    struct lm_sql_catalog *sql = (struct lm_sql_catalog *)catalog;
    g_autofree char *usual = NULL;
    /* The rows come first, so that a table made meanwhile under name is not taken for another. */
    g_autoptr(GPtrArray) pointers = g_ptr_array_new_with_free_func(g_free);
    LM_TRY(lm_sql_all_pointers(sql, pointers, err));
    bool taken;
    LM_TRY(place(sql, name, &usual, &taken, err));
    if (taken)
        return lm_fail(err, LM_CONFLICT, "another writer created %s first", name);
    return lm_pointer_draft(catalog, usual, pointers, definition, draft, err);
}

static enum lm_code ensure_namespace(struct lm_sql_catalog *sql, const char *namespace,
                                     struct lm_error *err)
{
    g_auto(lm_sql_rows) rows = {0};
    LM_TRY(read_namespace(sql, namespace, &rows, err));
    if (rows.count > 0)
        return LM_OK;
    struct lm_statement insert = {
        .sql = "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, "
               "property_value) VALUES ($1, $2, 'exists', 'true')",
        .values = LM_VALUES(sql->name, namespace),
        .writes = true};
    enum lm_code code = lm_sql_run(sql, insert, NULL, err);
    if (code == LM_UNKNOWN)
        return lm_fail(err, LM_IO, "%s", err->text); /* the table is certainly not registered */
    return code == LM_EXISTS ? LM_OK : code;
}

/* Runs a statement whose condition holds unless another writer has changed name's row. */
static enum lm_code change_row(struct lm_sql_catalog *sql, const char *name, const char *text,
                               const char *const *values, struct lm_error *err)
{
    g_auto(lm_sql_rows) rows = {0};
    LM_TRY(lm_sql_run(sql, (struct lm_statement){text, values, .writes = true}, &rows, err));
    return rows.changed > 0 ? LM_OK : lm_catalog_lost_race(name, err);
}

static enum lm_code insert_row(struct lm_sql_catalog *sql, const char *name, const char *pointer,
                               struct lm_error *err)
{
    g_auto(lm_sql_entry) entry = {0};
    LM_TRY(lm_sql_look_up(sql, name, &entry, err));
    LM_TRY(ensure_namespace(sql, entry.namespace, err));
    const char *insert =
        entry.has_type_column
            ? "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, "
              "metadata_location, iceberg_type) VALUES ($1, $2, $3, $4, 'TABLE')"
            : "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, "
              "metadata_location) VALUES ($1, $2, $3, $4)";
    enum lm_code code = change_row(
        sql, name, insert, LM_VALUES(sql->name, entry.namespace, entry.table, pointer), err);
    return code == LM_EXISTS ? lm_catalog_lost_race(name, err) : code;
}

static enum lm_code swap_pointer(const struct lm_pointer_swap *swap, struct lm_error *err)
{
    struct lm_sql_catalog *sql = (struct lm_sql_catalog *)swap->catalog;
    if (!swap->from)
        return insert_row(sql, swap->name, swap->to, err);
    g_auto(GStrv) identifier = lm_identifier_parse(swap->name);
    g_autofree char *namespace = lm_identifier_namespace(identifier, ".");
    return change_row(
        sql, swap->name,
        "UPDATE iceberg_tables SET metadata_location = $5, previous_metadata_location = $4 "
        "WHERE " IS_THE_ROW " AND metadata_location = $4",
        LM_VALUES(sql->name, namespace, lm_identifier_table(identifier), swap->from, swap->to),
        err);
}

enum lm_code lm_sql_commit(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                           const struct lm_commit *commit, struct lm_table **table,
                           struct lm_error *err)
{
    g_auto(lm_sql_entry) entry = {0};
    LM_TRY(lm_sql_look_up((struct lm_sql_catalog *)catalog, name, &entry, err));
    return lm_pointer_commit(catalog, name, entry.pointer, base, commit, swap_pointer, table, err);
}

enum lm_code lm_sql_drop(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                         struct lm_error *err)
{
    struct lm_sql_catalog *sql = (struct lm_sql_catalog *)catalog;
    g_auto(lm_sql_entry) entry = {0};
    LM_TRY(lm_sql_look_up(sql, name, &entry, err));
    LM_TRY(lm_pointer_check(name, entry.pointer, base, err));
    return change_row(sql, name,
                      "DELETE FROM iceberg_tables WHERE " IS_THE_ROW
                      " AND COALESCE(metadata_location, '') = $4",
                      LM_VALUES(sql->name, entry.namespace, entry.table, entry.pointer), err);
}

enum lm_code lm_sql_rename(struct lm_catalog *catalog, const char *name, const char *new_name,
                           struct lm_error *err)
{
    struct lm_sql_catalog *sql = (struct lm_sql_catalog *)catalog;
    g_auto(lm_sql_entry) from = {0}, to = {0};
    LM_TRY(lm_sql_look_up(sql, name, &from, err));
    LM_TRY(lm_sql_look_up(sql, new_name, &to, err));
    LM_TRY(ensure_namespace(sql, to.namespace, err));
    return change_row(
        sql, name,
        "UPDATE iceberg_tables SET table_namespace = $4, table_name = $5 WHERE " IS_THE_ROW,
        LM_VALUES(sql->name, from.namespace, from.table, to.namespace, to.table), err);
}
