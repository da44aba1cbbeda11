/* Writes to the SQL catalog: a new metadata file, then a compare-and-swap of the row. */
#include <inttypes.h>

#include "catalog/warehouse/metadata_listing.h"
#include "catalog/sql/sql.h"
#include "lakemount/base/location.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"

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
    g_auto(GStrv) identifier = lm_identifier_parse(name);
    if (!identifier[1])
        return lm_fail(err, LM_INVALID, "%s has no namespace; use NAMESPACE.%s", name, name);
    LM_TRY(lm_catalog_check_levels(identifier, err));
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

static bool is_occupied(const lm_sql_rows *rows, const char *home)
{
    for (size_t i = 0; i < rows->count; i++) {
        const char *pointer = lm_sql_rows_cell(rows, i, "metadata_location");
        g_autofree char *location = lm_location_normalize(pointer ? pointer : "");
        if (lm_location_below(location, home))
            return true;
    }
    return false;
}

enum lm_code lm_sql_create(struct lm_catalog *catalog, const char *name,
                           const struct lm_table_definition *definition, struct lm_table **draft,
                           struct lm_error *err)
{
    struct lm_sql_catalog *sql = (struct lm_sql_catalog *)catalog;
    g_autofree char *usual = NULL;
    /* The rows come first, so that a table made meanwhile under name is not taken for another. */
    g_auto(lm_sql_rows) rows = {0};
    LM_TRY(lm_sql_all_rows(sql, &rows, err));
    bool taken;
    LM_TRY(place(sql, name, &usual, &taken, err));
    if (taken)
        return lm_fail(err, LM_CONFLICT, "another writer created %s first", name);
    /* A renamed table keeps its directory, and its orphan clean-up would delete our files. */
    g_autofree char *home = g_strdup(usual);
    for (size_t suffix = 2; is_occupied(&rows, home); suffix++) {
        g_free(home);
        home = g_strdup_printf("%s-%zu", usual, suffix);
    }
    return lm_catalog_draft(catalog, home, definition, draft, err);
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

static enum lm_code fail_moved(const lm_sql_entry *entry, struct lm_error *err)
{
    return lm_fail(err, LM_CONFLICT, "another writer committed to %s.%s first", entry->namespace,
                   entry->table);
}

static enum lm_code insert_row(struct lm_sql_catalog *sql, const lm_sql_entry *entry,
                               const char *pointer, struct lm_error *err)
{
    LM_TRY(ensure_namespace(sql, entry->namespace, err));
    struct lm_statement insert = {
        .sql = entry->has_type_column
                   ? "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, "
                     "metadata_location, iceberg_type) VALUES ($1, $2, $3, $4, 'TABLE')"
                   : "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, "
                     "metadata_location) VALUES ($1, $2, $3, $4)",
        .values = LM_VALUES(sql->name, entry->namespace, entry->table, pointer),
        .writes = true};
    enum lm_code code = lm_sql_run(sql, insert, NULL, err);
    return code == LM_EXISTS ? fail_moved(entry, err) : code;
}

static enum lm_code swap_pointer(struct lm_sql_catalog *sql, const lm_sql_entry *entry,
                                 const char *pointer, struct lm_error *err)
{
    struct lm_statement update = {
        .sql = "UPDATE iceberg_tables SET metadata_location = $4, "
               "previous_metadata_location = metadata_location WHERE catalog_name = $1 AND "
               "table_namespace = $2 AND table_name = $3 AND metadata_location = $5",
        .values = LM_VALUES(sql->name, entry->namespace, entry->table, pointer, entry->pointer),
        .writes = true};
    g_auto(lm_sql_rows) rows = {0};
    LM_TRY(lm_sql_run(sql, update, &rows, err));
    return rows.changed > 0 ? LM_OK : fail_moved(entry, err);
}

static char *next_stem(const struct lm_table *base)
{
    enum lm_naming naming;
    int64_t number = -1;
    if (!base->draft)
        lm_metadata_listing_classify(lm_location_base(base->metadata_location), &naming, &number);
    return g_strdup_printf("%05" PRId64 "-%s", number + 1, lm_uuid_random().text);
}

/* Gives the file's location both normalized and as the table spells its locations. */
static enum lm_code write_next(const struct lm_table *base, const struct lm_metadata *next,
                               char **location, char **pointer, struct lm_error *err)
{
    g_autofree char *recorded = lm_table_metadata_directory(base);
    g_autofree char *directory = lm_table_resolve(base, recorded);
    g_autofree char *stem = next_stem(base);
    enum lm_code code =
        lm_metadata_file_write(base->store, next, directory, stem, false, location, err);
    *pointer = lm_location_join(recorded, lm_location_base(*location));
    /* A file that no row points at is no commit. */
    return code == LM_UNKNOWN ? lm_fail(err, LM_IO, "%s", err->text) : code;
}

enum lm_code lm_sql_commit(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                           const struct lm_commit *commit, struct lm_table **table,
                           struct lm_error *err)
{
    struct lm_sql_catalog *sql = (struct lm_sql_catalog *)catalog;
    g_auto(lm_sql_entry) entry = {0};
    LM_TRY(lm_sql_look_up(sql, name, &entry, err));
    if (!entry.pointer && !base->draft)
        return lm_catalog_no_table(name, err);
    g_autofree char *current = entry.pointer ? lm_location_normalize(entry.pointer) : NULL;
    if (!lm_text_equal(current, base->metadata_location))
        return fail_moved(&entry, err);

    LM_SCOPED struct lm_metadata *next = NULL;
    LM_TRY(lm_commit_apply(commit, base, &next, err));
    g_autofree char *location = NULL;
    g_autofree char *pointer = NULL;
    LM_TRY(write_next(base, next, &location, &pointer, err));
    enum lm_code code = base->draft ? insert_row(sql, &entry, pointer, err)
                                    : swap_pointer(sql, &entry, pointer, err);
    if (code == LM_OK) {
        *table = lm_table_new(next, base->store, location, NULL);
    } else if (code != LM_UNKNOWN) {
        /* Someone who has only the directory might take the file for the current one. */
        struct lm_error ignored;
        lm_store_delete(base->store, location, &ignored);
    }
    return code;
}
