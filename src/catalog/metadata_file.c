#include "catalog/metadata_file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/format/compress.h"

size_t lm_metadata_file_stem(const char *name)
{
    static const char *const suffixes[] = {".gz.metadata.json", ".gzip.metadata.json",
                                           ".metadata.json.gz", ".metadata.json"};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
        if (g_str_has_suffix(name, suffixes[i]))
            return strlen(name) - strlen(suffixes[i]);
    return 0;
}

/* Some writers name a file by a UUID alone, whose first group may be all digits. */
static bool is_uuid(const char *name, size_t length)
{
    g_autofree char *stem = g_strndup(name, length);
    return g_uuid_string_is_valid(stem);
}

bool lm_metadata_file_classify(const char *name, enum lm_naming *naming, int64_t *number)
{
    size_t stem = lm_metadata_file_stem(name);
    if (stem == 0 || name[0] == '.')
        return false;
    bool has_v = name[0] == 'v';
    size_t digits = strspn(name + has_v, "0123456789");
    bool numbered = digits > 0 && digits <= LM_VERSION_DIGITS;
    if (numbered && has_v && digits + 1 == stem)
        *naming = LM_NAMED_VERSION;
    else if (numbered && name[has_v + digits] == '-' && !is_uuid(name, stem))
        *naming = LM_NAMED_CATALOG;
    else
        *naming = LM_NAMED_OTHERWISE;
    *number = *naming == LM_NAMED_OTHERWISE ? -1 : g_ascii_strtoll(name + has_v, NULL, 10);
    return true;
}

int64_t lm_metadata_file_next_number(const struct lm_table *table, int64_t first)
{
    enum lm_naming naming;
    int64_t number = -1;
    if (!table->draft)
        lm_metadata_file_classify(lm_location_base(table->metadata_location), &naming, &number);
    return number < 0 ? first : number + 1;
}

char *lm_metadata_file_home(const char *location)
{
    g_autofree char *directory = lm_location_parent(location);
    if (strcmp(lm_location_base(directory), "metadata") == 0)
        return lm_location_parent(directory);
    return g_steal_pointer(&directory);
}

struct lm_store *lm_catalog_confine(const struct lm_catalog *catalog, const char *home)
{
    g_autoptr(GPtrArray) directories = g_ptr_array_new();
    char real[PATH_MAX];
    bool resolved = lm_location_is_local(home) && realpath(home, real);
    g_autofree char *beside = g_strconcat(resolved ? real : home, ".files", NULL);
    if (lm_location_is_local(home)) {
        g_ptr_array_add(directories, (char *)home);
        if (!g_file_test(beside, G_FILE_TEST_IS_SYMLINK))
            g_ptr_array_add(directories, beside);
        g_ptr_array_extend(directories, catalog->allowed, NULL, NULL);
    }
    g_ptr_array_add(directories, NULL);
    return lm_store_confine(catalog->store, (const char *const *)directories->pdata);
}

struct lm_store *lm_catalog_confine_to_allowed(const struct lm_catalog *catalog)
{
    g_autoptr(GPtrArray) directories = g_ptr_array_new();
    g_ptr_array_extend(directories, catalog->allowed, NULL, NULL);
    g_ptr_array_add(directories, NULL);
    return lm_store_confine(catalog->store, (const char *const *)directories->pdata);
}

/* moved is a table that has been found away from its location. A move takes the manifests along,
 * and leaves their recorded paths behind. So it has not moved if its newest manifest list is
 * recorded where the table was found, as Paimon's is, or exists only where it is recorded. */
static enum lm_code keeps_metadata_apart(const struct lm_table *moved, bool *apart,
                                         struct lm_error *err)
{
    const struct lm_metadata *metadata = moved->metadata;
    const struct lm_snapshot *newest =
        metadata->snapshot_count ? &metadata->snapshots[metadata->snapshot_count - 1] : NULL;
    const char *list = newest ? newest->manifest_list ?: newest->manifests[0] : NULL;
    g_autofree char *recorded = lm_location_normalize(list ?: "");
    g_autofree char *location = lm_location_normalize(metadata->location);
    *apart = false;
    if (!lm_location_is_local(location) && !lm_location_is_s3(location))
        return LM_OK; /* nothing could be read there */
    *apart = lm_location_below(recorded, moved->root) && !lm_location_below(recorded, location);
    if (*apart || !list)
        return LM_OK;
    g_autofree char *resolved = lm_table_resolve(moved, list);
    struct lm_object_info info;
    enum lm_code code = lm_store_stat(moved->store, resolved, &info, err);
    if (code == LM_NOT_FOUND) {
        code = lm_store_stat(moved->store, recorded, &info, err);
        *apart = code == LM_OK;
    }
    return code == LM_CANCELLED ? code : LM_OK;
}

enum lm_code lm_metadata_file_table(struct lm_metadata *metadata, struct lm_store *store,
                                    const char *location, const char *found_at,
                                    struct lm_table **table, struct lm_error *err)
{
    g_autofree char *recorded = lm_location_normalize(metadata->location);
    g_autofree char *directory = lm_location_parent(location);
    g_autofree char *home = lm_metadata_file_home(location);
    /* Only a file in the metadata/ directory of some other place can show a move. */
    if (!found_at && !lm_location_below(location, recorded) && strcmp(directory, home) != 0 &&
        !lm_properties_get(metadata->properties, "write.metadata.path"))
        found_at = home;
    LM_SCOPED struct lm_table *found = lm_table_new(metadata, store, location, found_at);
    bool apart = false;
    if (found->former_roots)
        LM_TRY(keeps_metadata_apart(found, &apart, err));
    *table = apart ? lm_table_new(metadata, store, location, NULL) : lm_ref(found);
    if (apart)
        (*table)->read_only = g_strdup_printf(
            "the table's metadata is kept in %s, apart from its files in %s, so it is read-only; "
            "write it with the system that keeps it",
            directory, recorded);
    return LM_OK;
}

enum lm_code lm_metadata_file_parse(struct lm_store *store, const char *location,
                                    struct lm_metadata **metadata, struct lm_object_info *info,
                                    struct lm_error *err)
{
    g_autoptr(GString) bytes = NULL;
    enum lm_code code = lm_store_get(store, location, LM_METADATA_LIMIT, &bytes, info, err);
    if (code == LM_NOT_FOUND) {
        lm_fail(err, code, "the metadata file %s does not exist", location);
        return err->code = LM_CONFLICT;
    }
    LM_TRY(code);
    if (lm_metadata_parse(bytes->str, bytes->len, metadata, err) != LM_OK)
        return lm_error_wrap(err, "%s", location);
    return LM_OK;
}

enum lm_code lm_metadata_file_read(const struct lm_catalog *catalog, const char *location,
                                   const char *found_at, struct lm_table **table,
                                   struct lm_error *err)
{
    g_autofree char *home = lm_metadata_file_home(location);
    LM_SCOPED struct lm_store *store = lm_catalog_confine(catalog, home);
    LM_SCOPED struct lm_metadata *metadata = NULL;
    struct lm_object_info info;
    LM_TRY(lm_metadata_file_parse(store, location, &metadata, &info, err));
    LM_TRY(lm_metadata_file_table(metadata, store, location, found_at, table, err));
    (*table)->version = g_strdup(info.version);
    return LM_OK;
}

enum lm_code lm_metadata_file_write(struct lm_store *store, const struct lm_metadata *metadata,
                                    const char *directory, const char *stem, bool conditional,
                                    char **location, struct lm_error *err)
{
    /* Racing writers exclude each other only under one name, so choose it as Java does. */
    const char *codec = lm_properties_get(metadata->properties, "write.metadata.compression-codec");
    bool compressed = codec && g_ascii_strcasecmp(codec, "gzip") == 0;
    g_autoptr(GString) packed = g_string_new(NULL);
    if (compressed)
        lm_gzip(metadata->text->str, metadata->text->len, packed);
    const GString *bytes = compressed ? packed : metadata->text;
    g_autofree char *name = g_strconcat(stem, compressed ? ".gz" : "", ".metadata.json", NULL);
    *location = lm_location_join(directory, name);
    return conditional ? lm_store_create(store, *location, bytes->str, bytes->len, err)
                       : lm_store_put(store, *location, bytes->str, bytes->len, err);
}

/* The log is untrusted, so it can have only a metadata file beside the current one deleted. */
static bool is_older_sibling(const char *location, const struct lm_table *table)
{
    g_autofree char *directory = lm_location_parent(table->metadata_location);
    const char *name = lm_location_below(location, directory);
    return name && !strchr(name, '/') && lm_metadata_file_stem(name) &&
           strcmp(location, table->metadata_location) != 0 &&
           !lm_metadata_previous_file(table->metadata, name);
}

void lm_metadata_file_delete_old(const struct lm_table *base, const struct lm_table *next)
{
    GHashTable *properties = next->metadata->properties;
    struct lm_error err;
    bool may_delete = true;
    if (!lm_properties_flag(properties, "write.metadata.delete-after-commit.enabled", false) ||
        lm_properties_read_flag(properties, "gc.enabled", &may_delete, &err) != LM_OK ||
        !may_delete)
        return;
    /* The log loses its oldest entries, and gains one. */
    size_t dropped = base->metadata->previous_count + 1 - next->metadata->previous_count;
    for (size_t i = 0; i < MIN(dropped, base->metadata->previous_count); i++) {
        g_autofree char *location = lm_table_resolve(base, base->metadata->previous[i].location);
        if (is_older_sibling(location, next) &&
            lm_store_delete(next->store, location, &err) != LM_OK) {
            lm_log(LM_WARNING, "committed, but old metadata files remain: %s", err.text);
            return;
        }
    }
}

enum lm_code lm_catalog_draft(const struct lm_catalog *catalog, const char *home,
                              const struct lm_table_definition *definition, struct lm_table **draft,
                              struct lm_error *err)
{
    /* Without a scheme, an engine would look in its default file system. */
    g_autofree char *location =
        g_strconcat(lm_location_is_local(home) ? "file://" : "", home, NULL);
    LM_SCOPED struct lm_metadata *metadata = NULL;
    LM_TRY(lm_metadata_create(definition, location, &metadata, err));
    g_autofree char *directory = lm_location_normalize(home);
    LM_SCOPED struct lm_store *store = lm_catalog_confine(catalog, directory);
    *draft = lm_table_new(metadata, store, NULL, NULL);
    (*draft)->draft = true;
    return LM_OK;
}
