#include "lakemount/lake/names.h"

#include <limits.h>
#include <string.h>
#include <xxhash.h>

#include "lakemount/base/location.h"
#include "lakemount/base/text.h"

enum {
    HASH_LENGTH = 9,
    LONGEST_EXTENSION = 24
};

struct lm_namer {
    const struct lm_table *table;
    GPtrArray *data_directories; /* resolved */
    bool object_storage;

    /* Neighbouring entries mostly share a directory, so the last answer is kept. */
    GString *recorded_directory;
    GString *partition_path;
    bool valid;
    char *staged_directory; /* NULL unless we published it; may end in the start of a long name */
    GString *path;
    size_t directory_length; /* of path */
};

char *lm_name_with_hash(const char *name, uint64_t hash)
{
    const char *extension = strrchr(name, '.');
    if (!extension || extension == name || strlen(extension) > LONGEST_EXTENSION)
        extension = name + strlen(name);
    size_t room = NAME_MAX - HASH_LENGTH - strlen(extension);
    size_t stem = lm_utf8_prefix(name, MIN(room, (size_t)(extension - name)));
    /* Half of a %XX would stop a reader that decodes partition values. */
    for (size_t back = 1; back <= 2 && stem >= back && name + stem < extension; back++) {
        if (name[stem - back] == '%') {
            stem -= back;
            break;
        }
    }
    return g_strdup_printf("%.*s~%08x%s", (int)stem, name, (uint32_t)hash, extension);
}

void lm_name_append(GString *out, const char *name, size_t length)
{
    if (length == 0) {
        g_string_append(out, "%2F");
    } else if (length <= 2 && name[0] == '.' && name[length - 1] == '.') {
        g_string_append(out, length == 1 ? "%2E" : "%2E%2E");
    } else if (length > NAME_MAX) {
        g_autofree char *whole = g_strndup(name, length);
        g_autofree char *shortened = lm_name_with_hash(whole, XXH3_64bits(name, length));
        g_string_append(out, shortened);
    } else {
        g_string_append_len(out, name, (gssize)length);
    }
}

/* Appends every name of path but the last, each with its slash, and returns the last. */
static const char *append_directories(GString *out, const char *path)
{
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        lm_name_append(out, path, (size_t)(slash - path));
        g_string_append_c(out, '/');
    }
    return path;
}

void lm_name_append_path(GString *out, const char *path)
{
    const char *name = append_directories(out, path);
    lm_name_append(out, name, strlen(name));
}

char *lm_shown_path(const char *partition_path, const char *staged_path)
{
    GString *path = g_string_new(NULL);
    if (*partition_path) {
        lm_name_append_path(path, partition_path);
        g_string_append_c(path, '/');
        staged_path = lm_location_base(staged_path);
    }
    lm_name_append_path(path, staged_path);
    return g_string_free(path, FALSE);
}

struct lm_namer *lm_namer_new(const struct lm_table *table)
{
    static const char *const keys[] = {"write.data.path", "write.object-storage.path",
                                       "write.folder-storage.path"};
    GHashTable *properties = table->metadata->properties;
    struct lm_namer *namer = g_new0(struct lm_namer, 1);
    namer->table = table;
    namer->object_storage = lm_properties_flag(properties, "write.object-storage.enabled", false);
    namer->data_directories = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *recorded = lm_properties_get(properties, keys[i]);
        if (recorded)
            g_ptr_array_add(namer->data_directories, lm_table_resolve(table, recorded));
    }
    g_ptr_array_add(namer->data_directories, lm_location_join(table->root, "data"));
    namer->recorded_directory = g_string_new(NULL);
    namer->partition_path = g_string_new(NULL);
    namer->path = g_string_new(NULL);
    return namer;
}

void lm_namer_free(struct lm_namer *namer)
{
    if (!namer)
        return;
    g_ptr_array_unref(namer->data_directories);
    g_string_free(namer->recorded_directory, TRUE);
    g_string_free(namer->partition_path, TRUE);
    g_string_free(namer->path, TRUE);
    g_free(namer->staged_directory);
    g_free(namer);
}

static bool skip_directory(const char **path, const char *alphabet, size_t length)
{
    if (strspn(*path, alphabet) != length || (*path)[length] != '/')
        return false;
    *path += length + 1;
    return true;
}

/* Java has spread keys as 0110/1010/0011/11101000/, as six base64 characters and as eight
 * hexadecimal ones. Only the first can't be a name that somebody chose. */
static const char *skip_hash_directories(const struct lm_namer *namer, const char *path)
{
    static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    const char *at = path;
    int levels = 0;
    while (levels < 3 && skip_directory(&at, "01", 4))
        levels++;
    if (levels == 3 && (skip_directory(&at, "01", 8) || namer->object_storage))
        return at;
    if (namer->object_storage && !skip_directory(&path, "0123456789abcdef", 8))
        skip_directory(&path, base64, 6);
    return path;
}

static void append_stored_directory(struct lm_namer *namer, const struct lm_entry *entry)
{
    g_autofree char *recorded = lm_entry_path(entry);
    g_autofree char *location = lm_table_resolve(namer->table, recorded);
    for (guint i = 0; i < namer->data_directories->len; i++) {
        const char *below = lm_location_below(location, namer->data_directories->pdata[i]);
        if (below) {
            append_directories(namer->path, skip_hash_directories(namer, below));
            return;
        }
    }
    const char *scheme_end = strstr(location, "://");
    g_string_append(namer->path, "external/");
    append_directories(namer->path, scheme_end ? scheme_end + 3 : location + (location[0] == '/'));
}

static void name_directory(struct lm_namer *namer, const struct lm_entry *entry)
{
    g_clear_pointer(&namer->staged_directory, g_free);
    lm_published_key_parse(entry->directory, &namer->staged_directory, NULL);
    g_string_truncate(namer->path, 0);
    if (*entry->partition->path) {
        lm_name_append_path(namer->path, entry->partition->path);
        g_string_append_c(namer->path, '/');
    } else if (namer->staged_directory) {
        append_directories(namer->path, namer->staged_directory);
    } else {
        append_stored_directory(namer, entry);
    }
    namer->directory_length = namer->path->len;
    g_string_assign(namer->recorded_directory, entry->directory);
    g_string_assign(namer->partition_path, entry->partition->path);
    namer->valid = true;
}

static char *staged_name(const struct lm_namer *namer, const struct lm_entry *entry)
{
    g_autofree char *unescaped = g_uri_unescape_string(entry->name, "/");
    return g_strconcat(lm_location_base(namer->staged_directory),
                       unescaped ? unescaped : entry->name, NULL);
}

const char *lm_namer_path(struct lm_namer *namer, const struct lm_entry *entry)
{
    if (entry->content != LM_DATA) {
        g_autofree char *name = g_strconcat(entry->name, ".deletes", NULL);
        lm_name_append(g_string_assign(namer->path, "_deletes/"), name, strlen(name));
        namer->valid = false;
        return namer->path->str;
    }
    if (!namer->valid || strcmp(entry->directory, namer->recorded_directory->str) != 0 ||
        strcmp(entry->partition->path, namer->partition_path->str) != 0)
        name_directory(namer, entry);
    g_autofree char *staged = namer->staged_directory ? staged_name(namer, entry) : NULL;
    const char *name = staged ? staged : entry->name;
    lm_name_append(g_string_truncate(namer->path, namer->directory_length), name, strlen(name));
    return namer->path->str;
}
