/* Writes to a Hive Metastore. The server replaces a table's whole record, with no condition that
 * every release honours, so a change locks the table, reads the record, and sends it back. */
#include <string.h>

#include "catalog/hive/hive.h"
#include "catalog/hive/lock.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"

enum {
    NAME_LIMIT = 128
};

static const struct lm_hive_method create_database = {"create_database",
                                                      .exceptions = {[1] = LM_EXISTS}};
static const struct lm_hive_method create_table = {
    "create_table", true, {[1] = LM_EXISTS, [2] = LM_IO, [4] = LM_IO}};
static const struct lm_hive_method alter_table = {
    "alter_table_with_environment_context", true, {[1] = LM_IO}};
static const struct lm_hive_method drop_table = {"drop_table", true, {[1] = LM_NOT_FOUND}};

static enum lm_code check_spelling(const char *name, struct lm_error *err)
{
    LM_TRY(lm_catalog_check_qualified(name, err));
    g_auto(GStrv) identifier = lm_identifier_parse(name);
    bool valid = !identifier[2];
    for (int i = 0; i < 2; i++) {
        size_t length = strspn(identifier[i], G_CSET_a_2_z G_CSET_DIGITS "_");
        valid = valid && !identifier[i][length] && length <= NAME_LIMIT;
    }
    if (!valid)
        return lm_fail(err, LM_INVALID,
                       "%s is not a name for the Hive Metastore; use DATABASE.TABLE, each of at "
                       "most %d lower-case letters, digits and _",
                       name, NAME_LIMIT);
    return LM_OK;
}

/* taken is set if name is an Iceberg table already. */
static enum lm_code check_name(lm_hive_session *session, const char *name, bool *taken,
                               struct lm_error *err)
{
    LM_TRY(check_spelling(name, err));
    g_autoptr(lm_wire_value) table = NULL;
    LM_TRY(lm_hive_get_table(session, name, &table, err));
    *taken = lm_hive_table_pointer(table) != NULL;
    if (table && !*taken)
        return lm_fail(err, LM_INVALID,
                       "%s is a view or a table that is not Iceberg; choose another name", name);
    return LM_OK;
}

enum lm_code lm_hive_check_name(struct lm_catalog *catalog, const char *name, struct lm_error *err)
{
    g_auto(lm_hive_session) session = {.hive = (struct lm_hive_catalog *)catalog};
    bool taken;
    return check_name(&session, name, &taken, err);
}

/* Locations keep their spelling, since a metastore may know s3a:// and not s3://. NULL without
 * warehouse=. */
static char *directory_in_warehouse(const struct lm_hive_catalog *hive, const char *database)
{
    if (!hive->warehouse)
        return NULL;
    g_autofree char *name = g_strconcat(database, ".db", NULL);
    g_autofree char *directory = lm_location_join(hive->warehouse, name);
    return g_strconcat(*directory == '/' ? "file://" : "", directory, NULL);
}

static enum lm_code ensure_database(lm_hive_session *session, const char *name, char **location,
                                    struct lm_error *err)
{
    enum lm_code code = lm_hive_database_location(session, name, location, err);
    if (code != LM_NOT_FOUND)
        return code;
    lm_wire_value *database = lm_hive_argument(lm_wire_new_string(name));
    g_autofree char *directory = directory_in_warehouse(session->hive, name);
    if (directory)
        lm_wire_set_string(database, 3, directory);
    lm_wire_set_string(database, 6, session->hive->user);
    lm_wire_set(database, 7, lm_wire_new_integer(LM_WIRE_I32, 1)); /* the owner is a user */
    code = lm_hive_call(session, &create_database, lm_hive_argument(database), NULL, err);
    /* A lost race may be reported as any failure of the server's own database. */
    struct lm_error second;
    if (lm_hive_database_location(session, name, location, &second) == LM_OK)
        return LM_OK;
    return lm_fail(err, LM_IO, "%s", code == LM_OK ? second.text : err->text);
}

static enum lm_code usual_home(lm_hive_session *session, char *const *identifier, char **home,
                               struct lm_error *err)
{
    g_autofree char *recorded = NULL;
    LM_TRY(ensure_database(session, identifier[0], &recorded, err));
    g_autofree char *location = lm_location_normalize(recorded);
    g_autofree char *own = directory_in_warehouse(session->hive, identifier[0]);
    /* A file: location is usually on the server's own disk, so it does not open one of ours. */
    if (!lm_location_is_s3(location) && !own)
        return lm_fail(err, LM_INVALID,
                       "the database %s is at %.200s, which is not on S3; mount with warehouse= to "
                       "say where new tables go",
                       identifier[0], recorded);
    *home = lm_location_join(lm_location_is_s3(location) ? recorded : own, identifier[1]);
    return LM_OK;
}

static bool note_entry(void *found, const struct lm_listed *listed)
{
    (void)listed;
    *(bool *)found = true;
    return false;
}

enum lm_code lm_hive_create(struct lm_catalog *catalog, const char *name,
                            const struct lm_table_definition *definition, struct lm_table **draft,
                            struct lm_error *err)
{
    g_auto(lm_hive_session) session = {.hive = (struct lm_hive_catalog *)catalog};
    LM_TRY(check_spelling(name, err));
    g_auto(GStrv) identifier = lm_identifier_parse(name);
    g_autofree char *home = NULL;
    LM_TRY(usual_home(&session, identifier, &home, err));
    /* Listing the metastore is slow, and needless if the directory is empty. It comes before the
     * look at name, so that a table made meanwhile under name is not taken for another. */
    g_autofree char *directory = lm_location_normalize(home);
    bool used = false, taken;
    LM_TRY(lm_store_list(catalog->store, directory, "", note_entry, &used, err));
    g_autoptr(GPtrArray) locations = g_ptr_array_new_with_free_func(g_free);
    if (used)
        LM_TRY(lm_hive_list(session.hive, NULL, locations, err));
    LM_TRY(check_name(&session, name, &taken, err));
    if (taken)
        return lm_fail(err, LM_CONFLICT, "another writer created %s first", name);
    return lm_pointer_draft(catalog, home, locations, definition, draft, err);
}

/* A change to one table's record, which is read again once the table is locked. */
typedef struct change {
    lm_hive_session session;
    const char *name;
    char **identifier;
    struct lm_hive_lock lock;
    lm_wire_value *table;
    bool in_doubt;
} change;

static void change_end(change *ending)
{
    lm_hive_unlock(&ending->session, &ending->lock, ending->in_doubt);
    lm_hive_disconnect(&ending->session);
    g_strfreev(ending->identifier);
    lm_wire_free(ending->table);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(change, change_end)

/* Fails unless the table is still at base, which may be NULL. */
static enum lm_code change_begin(change *begun, const struct lm_table *base, struct lm_error *err)
{
    begun->identifier = lm_identifier_parse(begun->name);
    bool locks = begun->session.hive->locks;
    if (base)
        LM_TRY(lm_properties_read_flag(base->metadata->properties, LM_HIVE_LOCK_PROPERTY, &locks,
                                       err));
    if (locks)
        LM_TRY(lm_hive_lock(&begun->session, begun->identifier, &begun->lock, err));
    LM_TRY(lm_hive_get_table(&begun->session, begun->name, &begun->table, err));
    return lm_pointer_check(begun->name, lm_hive_table_pointer(begun->table), base, err);
}

static lm_wire_value *name_arguments(const change *named)
{
    lm_wire_value *arguments = lm_hive_argument(lm_wire_new_string(named->identifier[0]));
    lm_wire_set_string(arguments, 2, named->identifier[1]);
    return arguments;
}

/* Servers from 2.3.10 and 4.0 on refuse it unless the pointer is still expected. That stands in for
 * the lock where it is off, and stops a request that arrives after its lock has gone. */
static enum lm_code send_record(change *sent, const char *expected, struct lm_error *err)
{
    lm_wire_value *context = lm_wire_new_map();
    lm_wire_map_set(context, "DO_NOT_UPDATE_STATS", "true");
    lm_wire_map_set(context, "expected_parameter_key", LM_HIVE_POINTER);
    lm_wire_map_set(context, "expected_parameter_value", expected);
    lm_wire_value *arguments = name_arguments(sent);
    lm_wire_set(arguments, 3, g_steal_pointer(&sent->table));
    lm_wire_set(arguments, 4, lm_hive_argument(context));
    enum lm_code code = lm_hive_call(&sent->session, &alter_table, arguments, NULL, err);
    sent->in_doubt = !sent->session.connected;
    return code;
}

/* The server repeats a failed transaction by itself, and may then refuse the repeat of one that
 * did commit. So after any refusal the pointer has the last word. */
static enum lm_code review_refusal(lm_hive_session *session, const struct lm_pointer_swap *swap,
                                   struct lm_error *err)
{
    if (!session->connected)
        return err->code;
    g_autoptr(lm_wire_value) table = NULL;
    struct lm_error ignored;
    if (lm_hive_get_table(session, swap->name, &table, &ignored) != LM_OK)
        return err->code = LM_UNKNOWN;
    const char *pointer = lm_hive_table_pointer(table);
    if (lm_text_equal(pointer, swap->to))
        return LM_OK;
    return lm_text_equal(pointer, swap->from) ? err->code : lm_catalog_lost_race(swap->name, err);
}

static enum lm_code swap_pointer(const struct lm_pointer_swap *swap, struct lm_error *err)
{
    g_auto(change)
        swapping = {.session.hive = (struct lm_hive_catalog *)swap->catalog, .name = swap->name};
    enum lm_code code;
    if (swap->from) {
        LM_TRY(change_begin(&swapping, swap->base, err));
        lm_hive_table_update(swapping.table, swap);
        code = send_record(&swapping, swap->from, err);
    } else { /* the server lets only one writer create a name, so this needs no lock */
        g_auto(GStrv) identifier = lm_identifier_parse(swap->name);
        lm_wire_value *table = lm_hive_table_new(identifier, swapping.session.hive->user);
        lm_hive_table_update(table, swap);
        code = lm_hive_call(&swapping.session, &create_table, lm_hive_argument(table), NULL, err);
    }
    return code == LM_OK ? LM_OK : review_refusal(&swapping.session, swap, err);
}

enum lm_code lm_hive_commit(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                            const struct lm_commit *commit, struct lm_table **table,
                            struct lm_error *err)
{
    g_auto(lm_hive_session) session = {.hive = (struct lm_hive_catalog *)catalog};
    g_autoptr(lm_wire_value) record = NULL;
    LM_TRY(lm_hive_get_table(&session, name, &record, err));
    lm_hive_disconnect(&session);
    return lm_pointer_commit(catalog, name, lm_hive_table_pointer(record), base, commit,
                             swap_pointer, table, err);
}

enum lm_code lm_hive_drop(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                          struct lm_error *err)
{
    g_auto(change) dropping = {.session.hive = (struct lm_hive_catalog *)catalog, .name = name};
    LM_TRY(lm_catalog_find(catalog, name, err));
    LM_TRY(change_begin(&dropping, base, err));
    lm_wire_value *arguments = name_arguments(&dropping);
    lm_wire_set(arguments, 3, lm_wire_new_integer(LM_WIRE_BOOL, false)); /* deleteData */
    return lm_hive_call(&dropping.session, &drop_table, arguments, NULL, err);
}

enum lm_code lm_hive_rename(struct lm_catalog *catalog, const char *name, const char *new_name,
                            struct lm_error *err)
{
    g_auto(change) renaming = {.session.hive = (struct lm_hive_catalog *)catalog, .name = name};
    bool taken;
    LM_TRY(check_name(&renaming.session, new_name, &taken, err));
    if (taken)
        return LM_EXISTS;
    g_auto(GStrv) identifier = lm_identifier_parse(new_name);
    g_autofree char *location = NULL;
    LM_TRY(ensure_database(&renaming.session, identifier[0], &location, err));
    LM_TRY(change_begin(&renaming, NULL, err));
    if (!lm_hive_table_is_external(renaming.table))
        return lm_fail(err, LM_UNSUPPORTED,
                       "%s is a managed table, whose files the metastore would move away from "
                       "where its metadata names them; make it external first",
                       name);
    g_autofree char *pointer = g_strdup(lm_hive_table_pointer(renaming.table));
    lm_hive_table_set_name(renaming.table, identifier);
    return send_record(&renaming, pointer, err);
}
