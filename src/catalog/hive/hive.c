/* Opens a Hive Metastore, and lists, finds and loads its tables. */
#include "catalog/hive/hive.h"

#include <string.h>

#include "catalog/hive/lock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/thread.h"

enum {
    PARALLEL_LISTINGS = 4,
    DATABASES_TO_TRY = 4,
    TABLES_PER_CALL = 100,
    INSERT_ONLY_TABLES = 2, /* a ClientCapability */
};

static const struct lm_hive_method get_all_databases = {.name = "get_all_databases"};
static const struct lm_hive_method get_all_tables = {.name = "get_all_tables"};
static const struct lm_hive_method get_database = {"get_database",
                                                   .exceptions = {[1] = LM_NOT_FOUND}};
/* Hive 4 has dropped the forms of these two without "_req", and Hive 2.3 is the first with it. */
static const struct lm_hive_method get_table = {"get_table_req",
                                                .exceptions = {[2] = LM_NOT_FOUND}};
static const struct lm_hive_method get_tables = {"get_table_objects_by_name_req",
                                                 .exceptions = {[3] = LM_NOT_FOUND}};

/* Takes wanted, which is a table's name or a list of them. */
static lm_wire_value *tables_request(const char *database, lm_wire_value *wanted)
{
    lm_wire_value *request = lm_hive_argument(lm_wire_new_string(database));
    lm_wire_set(request, 2, wanted);
    /* Without this, one such table of Hive's own would fail the whole call. */
    lm_wire_value *capabilities = lm_wire_new_list(LM_WIRE_I32);
    lm_wire_append(capabilities, lm_wire_new_integer(LM_WIRE_I32, INSERT_ONLY_TABLES));
    lm_wire_set(request, 3, lm_hive_argument(capabilities));
    return lm_hive_argument(request);
}

enum lm_code lm_hive_get_table(lm_hive_session *session, const char *name, lm_wire_value **table,
                               struct lm_error *err)
{
    g_auto(GStrv) identifier = lm_identifier_parse(name);
    /* Hive 3 reads a database that starts with "@" as the name of a catalog. */
    if (g_strv_length(identifier) != 2 || !*identifier[0] || *identifier[0] == '@' ||
        !*identifier[1] || !g_utf8_validate(identifier[0], -1, NULL) ||
        !g_utf8_validate(identifier[1], -1, NULL))
        return LM_OK;
    g_autoptr(lm_wire_value) result = NULL;
    lm_wire_value *request = tables_request(identifier[0], lm_wire_new_string(identifier[1]));
    enum lm_code code = lm_hive_call(session, &get_table, request, &result, err);
    g_autoptr(lm_wire_value) found =
        lm_wire_take(lm_wire_get(result, 0, LM_WIRE_STRUCT), 1, LM_WIRE_STRUCT);
    /* The server ignores case, but a table must have one name. */
    if (lm_hive_table_is_named(found, identifier))
        *table = g_steal_pointer(&found);
    return code == LM_NOT_FOUND ? LM_OK : code;
}

enum lm_code lm_hive_database_location(lm_hive_session *session, const char *database,
                                       char **location, struct lm_error *err)
{
    g_autoptr(lm_wire_value) result = NULL;
    LM_TRY(lm_hive_call(session, &get_database, lm_hive_argument(lm_wire_new_string(database)),
                        &result, err));
    *location = g_strdup(lm_wire_string(lm_wire_get(result, 0, LM_WIRE_STRUCT), 3) ?: "");
    return LM_OK;
}

/* Calls a method whose answer is a list of strings. */
static enum lm_code get_names(lm_hive_session *session, const struct lm_hive_method *method,
                              lm_wire_value *arguments, lm_wire_value **names, struct lm_error *err)
{
    g_autoptr(lm_wire_value) result = NULL;
    LM_TRY(lm_hive_call(session, method, arguments, &result, err));
    *names = lm_wire_take(result, 0, LM_WIRE_LIST);
    if (!*names || (lm_wire_count(*names) > 0 && (*names)->item_type != LM_WIRE_STRING))
        return lm_fail(err, LM_CORRUPT, "the Hive Metastore's reply to %s has no names",
                       method->name);
    return LM_OK;
}

static const char *name_at(const lm_wire_value *names, size_t index)
{
    return ((const lm_wire_value *)names->items->pdata[index])->text;
}

struct listing {
    struct lm_hive_catalog *hive;
    const lm_wire_value *databases;
    pthread_mutex_t lock;
    GPtrArray *names;     /* lock */
    GPtrArray *locations; /* lock */
};

static void note_tables(struct listing *listing, const char *database, const lm_wire_value *tables)
{
    LM_LOCKED(&listing->lock);
    for (size_t i = 0; i < lm_wire_count(tables); i++) {
        const lm_wire_value *table = tables->items->pdata[i];
        const char *name = lm_hive_table_name(table), *location = lm_hive_table_location(table);
        if (listing->names && name && lm_hive_table_pointer(table))
            g_ptr_array_add(listing->names,
                            lm_identifier_name((char *[]){(char *)database, NULL}, name));
        if (listing->locations && location)
            g_ptr_array_add(listing->locations, g_strdup(location));
    }
}

/* Only a table's own record tells whether it is Iceberg. Filters on parameters would be cheaper,
 * but fail on some of the databases that a metastore runs on. */
static enum lm_code list_database(struct listing *listing, const char *database,
                                  struct lm_error *err)
{
    g_auto(lm_hive_session) session = {.hive = listing->hive};
    g_autoptr(lm_wire_value) names = NULL;
    LM_TRY(get_names(&session, &get_all_tables, lm_hive_argument(lm_wire_new_string(database)),
                     &names, err));
    for (size_t next = 0; next < lm_wire_count(names);) {
        lm_wire_value *wanted = lm_wire_new_list(LM_WIRE_STRING);
        while (next < lm_wire_count(names) && lm_wire_count(wanted) < TABLES_PER_CALL)
            lm_wire_append(wanted, lm_wire_new_string(name_at(names, next++)));
        g_autoptr(lm_wire_value) result = NULL;
        LM_TRY(lm_hive_call(&session, &get_tables, tables_request(database, wanted), &result, err));
        note_tables(listing, database,
                    lm_wire_get(lm_wire_get(result, 0, LM_WIRE_STRUCT), 1, LM_WIRE_LIST));
    }
    return LM_OK;
}

static enum lm_code list_unless_denied(void *context, size_t index, struct lm_error *err)
{
    struct listing *listing = context;
    enum lm_code code = list_database(listing, name_at(listing->databases, index), err);
    if (code == LM_DENIED)
        lm_log(LM_WARNING, "left out of the list of datasets: %s", err->text);
    return code == LM_DENIED || code == LM_NOT_FOUND ? LM_OK : code;
}

enum lm_code lm_hive_list(struct lm_hive_catalog *hive, GPtrArray *names, GPtrArray *locations,
                          struct lm_error *err)
{
    g_auto(lm_hive_session) session = {.hive = hive};
    g_autoptr(lm_wire_value) databases = NULL;
    LM_TRY(get_names(&session, &get_all_databases, lm_wire_new_struct(), &databases, err));
    struct listing listing = {hive, databases, PTHREAD_MUTEX_INITIALIZER, names, locations};
    return lm_parallel(lm_wire_count(databases), PARALLEL_LISTINGS, list_unless_denied, &listing,
                       err);
}

static enum lm_code hive_list(struct lm_catalog *catalog, GPtrArray *names, struct lm_error *err)
{
    return lm_hive_list((struct lm_hive_catalog *)catalog, names, NULL, err);
}

static enum lm_code read_pointer(struct lm_catalog *catalog, const char *name, char **pointer,
                                 struct lm_error *err)
{
    g_auto(lm_hive_session) session = {.hive = (struct lm_hive_catalog *)catalog};
    g_autoptr(lm_wire_value) table = NULL;
    LM_TRY(lm_hive_get_table(&session, name, &table, err));
    *pointer = g_strdup(lm_hive_table_pointer(table));
    return LM_OK;
}

static enum lm_code hive_find(struct lm_catalog *catalog, const char *name, struct lm_error *err)
{
    g_autofree char *pointer = NULL;
    LM_TRY(read_pointer(catalog, name, &pointer, err));
    return lm_pointer_check(name, pointer, NULL, err);
}

static enum lm_code hive_load(struct lm_catalog *catalog, const char *name, struct lm_table *known,
                              struct lm_table **table, struct lm_error *err)
{
    g_autofree char *pointer = NULL;
    LM_TRY(read_pointer(catalog, name, &pointer, err));
    return lm_pointer_load(catalog, name, pointer, known, table, err);
}

static void hive_clear(struct lm_catalog *catalog)
{
    struct lm_hive_catalog *hive = (struct lm_hive_catalog *)catalog;
    g_ptr_array_unref(hive->servers);
    g_free(hive->user);
    g_strfreev(hive->groups);
    g_free(hive->warehouse);
}

static const struct lm_catalog_ops hive_ops = {
    .list = hive_list,
    .find = hive_find,
    .load = hive_load,
    .check_name = lm_hive_check_name,
    .create = lm_hive_create,
    .commit = lm_hive_commit,
    .drop = lm_hive_drop,
    .rename = lm_hive_rename,
    .clear = hive_clear,
};

/* As in hive.metastore.uris: one or more, with commas between. */
static enum lm_code parse_servers(const char *source, GPtrArray *servers, struct lm_error *err)
{
    g_auto(GStrv) uris = g_strsplit(source, ",", -1);
    for (char **text = uris; *text; text++) {
        g_autoptr(GUri) uri = g_uri_parse(g_strstrip(*text), G_URI_FLAGS_NONE, NULL);
        const char *host = uri ? g_uri_get_host(uri) : NULL;
        if (!host || !*host || strcmp(g_uri_get_scheme(uri), "thrift") != 0 ||
            g_uri_get_userinfo(uri) || g_uri_get_query(uri) || strlen(g_uri_get_path(uri)) > 1)
            return lm_fail(err, LM_INVALID,
                           "a Hive Metastore's address is thrift://HOST:PORT, or several of those "
                           "with commas between; give settings with warehouse= or config=");
        g_ptr_array_add(servers, g_steal_pointer(&uri));
    }
    return LM_OK;
}

/* These are how PyIceberg, Hive and Trino ask for it. */
static enum lm_code refuse_kerberos(GHashTable *properties, struct lm_error *err)
{
    const char *type = lm_properties_get(properties, "hive.metastore.authentication.type");
    bool by_pyiceberg = false, by_hive = false;
    LM_TRY(lm_properties_read_flag(properties, "hive.kerberos-authentication", &by_pyiceberg, err));
    LM_TRY(lm_properties_read_flag(properties, "hive.metastore.sasl.enabled", &by_hive, err));
    if (by_pyiceberg || by_hive || (type && g_ascii_strcasecmp(type, "none") != 0))
        return lm_fail(err, LM_UNSUPPORTED,
                       "config= asks for Kerberos, which is not supported; reach the metastore "
                       "through a REST catalog in front of it");
    return LM_OK;
}

/* Proves that this is a metastore, and tries the S3 keys on a database's location. */
static enum lm_code check_server(struct lm_hive_catalog *hive, struct lm_error *err)
{
    g_auto(lm_hive_session) session = {.hive = hive};
    g_autoptr(lm_wire_value) databases = NULL;
    LM_TRY(get_names(&session, &get_all_databases, lm_wire_new_struct(), &databases, err));
    g_autoptr(GPtrArray) locations = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; !hive->warehouse && i < MIN(lm_wire_count(databases), DATABASES_TO_TRY);
         i++) {
        g_autofree char *location = NULL;
        enum lm_code code =
            lm_hive_database_location(&session, name_at(databases, i), &location, err);
        if (!session.connected)
            return code;
        if (code == LM_OK && g_str_has_prefix(location, "s3"))
            g_ptr_array_add(locations, g_steal_pointer(&location));
    }
    if (hive->locks)
        lm_hive_release_orphans(&session);
    return lm_pointer_check_keys(&hive->base, locations, err);
}

enum lm_code lm_hive_catalog_open(const struct lm_catalog_options *options,
                                  struct lm_catalog **catalog, struct lm_error *err)
{
    struct lm_hive_catalog *hive = lm_catalog_new(sizeof *hive, &hive_ops, options);
    *catalog = &hive->base;
    GHashTable *properties = options->properties;
    hive->servers = g_ptr_array_new_with_free_func((GDestroyNotify)g_uri_unref);
    hive->timeout_ms = options->timeout_ms;
    hive->warehouse = g_strdup(lm_properties_get(properties, "warehouse"));
    hive->locks = true;
    hive->host = g_get_host_name();
    const char *ugi = lm_properties_get(properties, "ugi");
    size_t length = ugi ? strcspn(ugi, ":") : 0;
    hive->user = ugi ? g_strndup(ugi, length) : g_strdup(g_get_user_name());
    hive->groups = ugi ? g_strsplit(ugi + length + (ugi[length] == ':'), ",", -1) : NULL;
    LM_TRY(parse_servers(options->source, hive->servers, err));
    LM_TRY(refuse_kerberos(properties, err));
    LM_TRY(lm_properties_read_flag(properties, LM_HIVE_LOCK_PROPERTY, &hive->locks, err));
    LM_TRY(check_server(hive, err));
    return lm_pointer_check_warehouse(*catalog, hive->warehouse, err);
}
