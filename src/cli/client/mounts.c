#include "cli/client/mounts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/client/tree_path.h"
#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"

enum {
    MOUNT_TABLE_LIMIT = 256 << 20,
    /* Fields of /proc/self/mountinfo. */
    FIELD_DEVICE = 2,
    FIELD_ROOT = 3,
    FIELD_PATH = 4,
    FIELD_OPTIONS = 5,
};

static void mount_entry_free(void *data)
{
    struct lm_mount_entry *entry = data;
    g_free(entry->path);
    g_free(entry->root);
    g_free(entry->device);
    g_free(entry);
}

enum lm_code lm_mounts_list(GPtrArray **mounts, struct lm_error *err)
{
    g_autoptr(GString) table = NULL;
    LM_TRY(lm_file_read("/proc/self/mountinfo", MOUNT_TABLE_LIMIT, &table, err));
    *mounts = g_ptr_array_new_with_free_func(mount_entry_free);
    g_auto(GStrv) lines = g_strsplit(table->str, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (!strstr(*line, " - fuse.lakemount "))
            continue;
        g_auto(GStrv) fields = g_strsplit(*line, " ", -1);
        if (g_strv_length(fields) <= FIELD_OPTIONS)
            continue;
        struct lm_mount_entry *entry = g_new(struct lm_mount_entry, 1);
        *entry = (struct lm_mount_entry){
            g_strcompress(fields[FIELD_PATH]), g_strcompress(fields[FIELD_ROOT]),
            g_strdup(fields[FIELD_DEVICE]), g_str_has_prefix(fields[FIELD_OPTIONS], "ro")};
        g_ptr_array_add(*mounts, entry);
    }
    return LM_OK;
}

/* Where the whole tree of entry's daemon is mounted, or NULL. Asking the daemon takes a write. */
static const char *whole_mount(const GPtrArray *mounts, const struct lm_mount_entry *entry)
{
    const struct lm_mount_entry *best = g_str_equal(entry->root, "/") ? entry : NULL;
    for (guint i = 0; i < mounts->len && (!best || best->read_only); i++) {
        const struct lm_mount_entry *other = mounts->pdata[i];
        if (g_str_equal(other->device, entry->device) && g_str_equal(other->root, "/"))
            best = other;
    }
    return best ? best->path : NULL;
}

static enum lm_code refuse_partial(const struct lm_mount_entry *entry, struct lm_error *err)
{
    return lm_fail(err, LM_UNSUPPORTED,
                   "%s is only a part of a lakemount mount, and commands need its .lakemount/ "
                   "directory; bind the whole mount",
                   entry->path);
}

static void add_once(GPtrArray *strings, const char *text)
{
    if (!g_ptr_array_find_with_equal_func(strings, text, g_str_equal, NULL))
        g_ptr_array_add(strings, g_strdup(text));
}

static enum lm_code choose_all(GPtrArray *mountpoints, struct lm_error *err)
{
    g_autoptr(GPtrArray) mounts = NULL;
    LM_TRY(lm_mounts_list(&mounts, err));
    for (guint i = 0; i < mounts->len; i++) {
        const struct lm_mount_entry *entry = mounts->pdata[i];
        const char *whole = whole_mount(mounts, entry);
        /* Of the parts, only a dataset has links that move. */
        if (!whole && entry->root[1] != '.' && !strchr(entry->root + 1, '/'))
            return refuse_partial(entry, err);
        if (whole)
            add_once(mountpoints, whole);
    }
    return LM_OK;
}

static enum lm_code choose_one(const char *path, GPtrArray *mountpoints, struct lm_error *err)
{
    LM_SCOPED_PLACE struct lm_place place = {0};
    LM_TRY(lm_place_find(path, &place, err));
    add_once(mountpoints, place.mountpoint);
    return LM_OK;
}

enum lm_code lm_mounts_choose(const GPtrArray *chosen, GPtrArray **mountpoints,
                              struct lm_error *err)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; chosen && i < chosen->len; i++)
        LM_TRY(choose_one(chosen->pdata[i], found, err));
    const char *variable = found->len == 0 ? g_getenv("LAKEMOUNT_MOUNTS") : NULL;
    g_auto(GStrv) paths = g_strsplit(variable ? variable : "", ":", -1);
    for (char **path = paths; *path; path++) {
        if (**path && choose_one(*path, found, err) != LM_OK)
            return lm_error_wrap(err, "LAKEMOUNT_MOUNTS");
    }
    if (found->len == 0)
        LM_TRY(choose_all(found, err));
    *mountpoints = g_steal_pointer(&found);
    return LM_OK;
}

/* Places */

void lm_place_clear(struct lm_place *place)
{
    g_free(place->mountpoint);
    g_free(place->dataset);
    g_free(place->snapshot);
    g_free(place->within);
    *place = (struct lm_place){0};
}

/* Of two on one path, the later covers the earlier. */
static const struct lm_mount_entry *mount_holding(const GPtrArray *mounts, const char *real_path)
{
    const struct lm_mount_entry *best = NULL;
    for (guint i = 0; i < mounts->len; i++) {
        const struct lm_mount_entry *entry = mounts->pdata[i];
        bool holds =
            g_str_equal(real_path, entry->path) || lm_location_below(real_path, entry->path);
        if (holds && (!best || strlen(entry->path) >= strlen(best->path)))
            best = entry;
    }
    return best;
}

static enum lm_code refuse_path(const char *path, int errnum, struct lm_error *err)
{
    if (errnum == ENOTCONN)
        return lm_fail(err, LM_IO, "%s: the mount's daemon has died; unmount it and mount again",
                       path);
    lm_fail_errno(err, errnum, "%s", path);
    if (errnum == EIO || errnum == ESTALE)
        return lm_fail(err, err->code, "%s; the mount's .lakemount/errors has the cause",
                       err->text);
    return err->code;
}

enum lm_code lm_place_find(const char *path, struct lm_place *place, struct lm_error *err)
{
    lm_place_clear(place);
    char real_path[PATH_MAX];
    if (!realpath(path, real_path))
        return refuse_path(path, errno, err);
    g_autoptr(GPtrArray) mounts = NULL;
    LM_TRY(lm_mounts_list(&mounts, err));
    const struct lm_mount_entry *entry = mount_holding(mounts, real_path);
    if (!entry)
        return lm_fail(err, LM_INVALID, "%s is not inside a lakemount mount", path);
    place->mountpoint = g_strdup(whole_mount(mounts, entry));
    if (!place->mountpoint)
        return refuse_partial(entry, err);
    g_autofree char *tree_path = g_strconcat(entry->root, real_path + strlen(entry->path), NULL);
    lm_tree_path_read(tree_path, place);
    return LM_OK;
}

/* Says where to look for a version, or names the dataset that a mistyped one probably means. */
static enum lm_code explain_missing(const char *path, struct lm_error *err)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *parent = g_path_get_dirname(absolute);
    LM_SCOPED_PLACE struct lm_place top = {0};
    g_autoptr(GPtrArray) names = NULL;
    struct lm_error ignored;
    if (lm_place_find(parent, &top, &ignored) != LM_OK || top.is_version)
        return err->code;
    if (top.dataset)
        return lm_fail(err, err->code, "%s; \"lakemount log\" lists the versions of %s", err->text,
                       top.dataset);
    if (lm_directory_list(top.mountpoint, &names, &ignored) != LM_OK)
        return err->code;
    g_ptr_array_add(names, NULL);
    const char *meant =
        lm_text_suggest(lm_location_base(absolute), (const char *const *)names->pdata);
    return meant ? lm_fail(err, err->code, "%s; did you mean %s?", err->text, meant) : err->code;
}

enum lm_code lm_place_find_dataset(const char *path, struct lm_place *place, struct lm_error *err)
{
    enum lm_code code = lm_place_find(path, place, err);
    if (code == LM_NOT_FOUND)
        return explain_missing(path, err);
    if (code == LM_OK && !place->dataset)
        return lm_fail(err, LM_INVALID, "%s is not a dataset; name one, as in %s/NAME", path,
                       place->mountpoint);
    return code;
}

/* Commands print versions as NAME@ID, so a bare name works anywhere in its mount. */
static char *dataset_path(const char *name)
{
    LM_SCOPED_PLACE struct lm_place here = {0};
    struct lm_error ignored;
    if (!*name)
        return g_strdup(".");
    if (strchr(name, '/') || name[0] == '.' || lm_place_find(".", &here, &ignored) != LM_OK)
        return g_strdup(name);
    g_autofree char *sibling = g_build_filename(here.mountpoint, name, NULL);
    return access(sibling, F_OK) == 0 ? g_steal_pointer(&sibling) : g_strdup(name);
}

static enum lm_code find_by_id(const char *path, const char *at, struct lm_place *place,
                               struct lm_error *err)
{
    g_autofree char *name = g_strndup(path, at ? at - path : 0);
    g_autofree char *dataset = dataset_path(name);
    if (lm_place_find_dataset(dataset, place, err) != LM_OK)
        return *name
                   ? err->code
                   : lm_fail(err, LM_INVALID, "%s needs its dataset here; write DATASET@ID", path);
    g_free(place->snapshot);
    place->snapshot = g_strdup(at ? at + 1 : path);
    place->is_version = true;
    place->has_schema = false;
    return LM_OK;
}

/* Finds again the version at path, as long as its link moves between the two questions. */
static enum lm_code settle_version(const char *path, struct lm_place *place, struct lm_error *err)
{
    enum {
        MOST_TRIES = 5
    };
    if (place->format)
        return place->within ? lm_tree_path_to_stored(place, err) : LM_OK;
    for (int i = 0; i < MOST_TRIES && !lm_tree_path_find_schema(path, place); i++)
        LM_TRY(lm_place_find(path, place, err));
    return LM_OK;
}

enum lm_code lm_place_find_version(const char *path, struct lm_place *place, struct lm_error *err)
{
    const char *at = strrchr(path, '@');
    int64_t id = 0;
    if (lm_parse_int64(at ? at + 1 : path, &id) && access(path, F_OK) != 0)
        return find_by_id(path, at, place, err);
    LM_TRY(lm_place_find_dataset(path, place, err));
    if (place->is_version)
        return settle_version(path, place, err);
    g_autofree char *current = g_build_filename(path, "current", NULL);
    if (lm_place_find(current, place, err) == LM_NOT_FOUND ||
        (place->mountpoint && !place->is_version))
        return lm_fail(err, LM_INVALID,
                       "%s is not a version; name a dataset, or its current, snapshots/ID, "
                       "refs/NAME or at/TIME",
                       path);
    return place->is_version ? settle_version(current, place, err) : err->code;
}

cJSON *lm_place_name(const struct lm_place *place, cJSON *object)
{
    lm_json_set_string(object, "dataset", place->dataset);
    lm_json_set_string(object, "snapshot", place->snapshot);
    if (place->has_schema)
        lm_json_set_int(object, "schema_id", place->schema_id);
    return object;
}
