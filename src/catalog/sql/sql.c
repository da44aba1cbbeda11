/* Opens and reads the SQL catalog. Queries select every column, since iceberg_type may be absent,
 * and a Java client may add it at any time. */
#include "catalog/sql/sql.h"

#include <string.h>

#include "lakemount/base/location.h"

#define INITIALISE_PROPERTY "init_catalog_tables"

void lm_sql_entry_clear(lm_sql_entry *entry)
{
    g_free(entry->namespace);
    g_free(entry->table);
    g_free(entry->pointer);
}

enum lm_code lm_sql_run(struct lm_sql_catalog *sql, struct lm_statement statement,
                        lm_sql_rows *rows, struct lm_error *err)
{
    g_auto(lm_sql_rows) unwanted = {0};
    enum lm_code code = sql->database->run(sql->database, &statement, rows ? rows : &unwanted, err);
    if (code != LM_NOT_FOUND)
        return code;
    return lm_fail(err, LM_IO,
                   "%s; check that this is the catalog's database, or start a catalog in it with "
                   "" INITIALISE_PROPERTY "=true in config=",
                   err->text);
}

static bool is_view(const lm_sql_rows *rows, size_t row)
{
    const char *type = lm_sql_rows_cell(rows, row, "iceberg_type");
    return type && strcmp(type, "TABLE") != 0;
}

/* The namespace is stored with dots between its levels, so a level can't hold one. */
static bool can_be_stored(char *const *identifier)
{
    for (char *const *level = identifier; *level; level++)
        if (!g_utf8_validate(*level, -1, NULL) || (level[1] && strchr(*level, '.')))
            return false;
    return *identifier[0] || g_strv_length((char **)identifier) != 2;
}

enum lm_code lm_sql_look_up(struct lm_sql_catalog *sql, const char *name, lm_sql_entry *entry,
                            struct lm_error *err)
{
    g_auto(GStrv) identifier = lm_identifier_parse(name);
    if (!can_be_stored(identifier))
        return lm_catalog_no_table(name, err);
    entry->namespace = lm_identifier_namespace(identifier, ".");
    entry->table = g_strdup(lm_identifier_table(identifier));
    g_auto(lm_sql_rows) rows = {0};
    struct lm_statement query = {
        .sql = "SELECT * FROM iceberg_tables "
               "WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3",
        .values = LM_VALUES(sql->name, entry->namespace, entry->table)};
    LM_TRY(lm_sql_run(sql, query, &rows, err));
    entry->has_type_column = lm_sql_rows_have(&rows, "iceberg_type");
    entry->is_view = rows.count > 0 && is_view(&rows, 0);
    if (rows.count > 0 && !entry->is_view) {
        const char *pointer = lm_sql_rows_cell(&rows, 0, "metadata_location");
        entry->pointer = g_strdup(pointer ? pointer : "");
    }
    return LM_OK;
}

static enum lm_code read_all_rows(struct lm_sql_catalog *sql, lm_sql_rows *rows,
                                  struct lm_error *err)
{
    struct lm_statement query = {.sql = "SELECT * FROM iceberg_tables WHERE catalog_name = $1",
                                 .values = LM_VALUES(sql->name)};
    return lm_sql_run(sql, query, rows, err);
}

enum lm_code lm_sql_all_pointers(struct lm_sql_catalog *sql, GPtrArray *pointers,
                                 struct lm_error *err)
{
    g_auto(lm_sql_rows) rows = {0};
    LM_TRY(read_all_rows(sql, &rows, err));
    for (size_t i = 0; i < rows.count; i++)
        g_ptr_array_add(pointers, g_strdup(lm_sql_rows_cell(&rows, i, "metadata_location") ?: ""));
    return LM_OK;
}

static enum lm_code sql_list(struct lm_catalog *catalog, GPtrArray *names, struct lm_error *err)
{
    g_auto(lm_sql_rows) rows = {0};
    LM_TRY(read_all_rows((struct lm_sql_catalog *)catalog, &rows, err));
    for (size_t i = 0; i < rows.count; i++) {
        const char *namespace = lm_sql_rows_cell(&rows, i, "table_namespace");
        const char *table = lm_sql_rows_cell(&rows, i, "table_name");
        if (!namespace || !table || is_view(&rows, i))
            continue;
        g_auto(GStrv) levels = g_strsplit(namespace, ".", -1);
        g_ptr_array_add(names, lm_identifier_name(levels, table));
    }
    return LM_OK;
}

static enum lm_code sql_find(struct lm_catalog *catalog, const char *name, struct lm_error *err)
{
    g_auto(lm_sql_entry) entry = {0};
    LM_TRY(lm_sql_look_up((struct lm_sql_catalog *)catalog, name, &entry, err));
    return entry.pointer ? LM_OK : lm_catalog_no_table(name, err);
}

static enum lm_code sql_load(struct lm_catalog *catalog, const char *name, struct lm_table *known,
                             struct lm_table **table, struct lm_error *err)
{
    g_auto(lm_sql_entry) entry = {0};
    LM_TRY(lm_sql_look_up((struct lm_sql_catalog *)catalog, name, &entry, err));
    return lm_pointer_load(catalog, name, entry.pointer, known, table, err);
}

static void sql_clear(struct lm_catalog *catalog)
{
    struct lm_sql_catalog *sql = (struct lm_sql_catalog *)catalog;
    lm_database_free(sql->database);
    g_free(sql->name);
    g_free(sql->warehouse);
}

static const struct lm_catalog_ops sql_ops = {
    .list = sql_list,
    .find = sql_find,
    .load = sql_load,
    .check_name = lm_sql_check_name,
    .create = lm_sql_create,
    .commit = lm_sql_commit,
    .drop = lm_sql_drop,
    .rename = lm_sql_rename,
    .clear = sql_clear,
};

static enum lm_code create_sql_tables(struct lm_sql_catalog *sql, struct lm_error *err)
{
    static const char *const definitions[] = {
        "CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL, "
        "table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, "
        "metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), "
        "PRIMARY KEY (catalog_name, table_namespace, table_name))",
        "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties ("
        "catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL, "
        "property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000), "
        "PRIMARY KEY (catalog_name, namespace, property_key))",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(definitions); i++)
        LM_TRY(lm_sql_run(sql, (struct lm_statement){.sql = definitions[i], .writes = true}, NULL,
                          err));
    return LM_OK;
}

static enum lm_code read_catalog_names(struct lm_sql_catalog *sql, lm_sql_rows *rows,
                                       struct lm_error *err)
{
    struct lm_statement both = {.sql = "SELECT catalog_name FROM iceberg_tables UNION SELECT "
                                       "catalog_name FROM iceberg_namespace_properties ORDER BY 1"};
    enum lm_code code = sql->database->run(sql->database, &both, rows, err);
    if (code != LM_NOT_FOUND && code != LM_DENIED)
        return code;
    /* Reading needs only iceberg_tables. */
    struct lm_statement one = {.sql =
                                   "SELECT DISTINCT catalog_name FROM iceberg_tables ORDER BY 1"};
    return lm_sql_run(sql, one, rows, err);
}

static enum lm_code choose_catalog(struct lm_sql_catalog *sql, const char *wanted, bool may_be_new,
                                   struct lm_error *err)
{
    g_auto(lm_sql_rows) rows = {0};
    LM_TRY(read_catalog_names(sql, &rows, err));
    g_ptr_array_add(rows.cells, NULL);
    const char *const *names = (const char *const *)rows.cells->pdata;
    g_autofree char *choices = g_strjoinv(", ", (char **)names);
    if (!wanted && rows.count > 1)
        return lm_fail(err, LM_INVALID, "%s holds several catalogs; choose one with catalog=: %s",
                       sql->database->shown, choices);
    if (wanted && names[0] && !may_be_new && !g_strv_contains(names, wanted))
        return lm_fail(err, LM_INVALID, "%s has no catalog named %s; choose one with catalog=: %s",
                       sql->database->shown, wanted, choices);
    sql->name = g_strdup(wanted ? wanted : names[0] ? names[0] : "default");
    return LM_OK;
}

enum lm_code lm_sql_catalog_open(const struct lm_catalog_options *options,
                                 struct lm_catalog **catalog, struct lm_error *err)
{
    struct lm_sql_catalog *sql = lm_catalog_new(sizeof *sql, &sql_ops, options);
    *catalog = &sql->base;
    bool initialise = false;
    LM_TRY(lm_properties_read_flag(options->properties, INITIALISE_PROPERTY, &initialise, err));
    struct lm_database_options settings = {options->properties, options->timeout_ms, initialise};
    LM_TRY(lm_database_open(options->source, &settings, &sql->database, err));
    if (initialise)
        LM_TRY(create_sql_tables(sql, err));
    LM_TRY(choose_catalog(sql, lm_properties_get(options->properties, "catalog-name"), initialise,
                          err));

    const char *warehouse = lm_properties_get(options->properties, "warehouse");
    if (warehouse) {
        sql->warehouse = lm_location_normalize(warehouse);
        return lm_pointer_check_warehouse(*catalog, warehouse, err);
    }
    g_autoptr(GPtrArray) pointers = g_ptr_array_new_with_free_func(g_free);
    LM_TRY(lm_sql_all_pointers(sql, pointers, err));
    return lm_pointer_check_keys(*catalog, pointers, err);
}
