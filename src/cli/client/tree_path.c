#include "cli/client/tree_path.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/client/client.h"
#include "lakemount/base/location.h"
#include "lakemount/lake/version_name.h"
#include "lakemount/view/format.h"

enum {
    MOST_LINKS = 40 /* as the kernel follows */
};

static void set_schema(struct lm_place *place, struct lm_version_name version)
{
    place->has_schema = version.schema_id != LM_OWN_SCHEMA;
    place->schema_id = version.schema_id;
}

/* path is below a dataset's directory, or below that of a view. */
static void read_version(const char *path, struct lm_place *place)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", 3);
    if (g_strv_length(parts) < 2 || !g_str_equal(parts[0], "snapshots"))
        return;
    /* A version's name has no dot, so one starts the extension of its whole file. */
    g_autofree char *stem = g_strndup(parts[1], strcspn(parts[1], "."));
    struct lm_version_name version;
    if (!lm_version_name_parse(stem, &version))
        return;
    place->is_version = true;
    if (version.snapshot_id != LM_NO_SNAPSHOT)
        place->snapshot = g_strdup_printf("%" PRId64, version.snapshot_id);
    place->within = g_strdup(parts[2]);
    set_schema(place, version);
}

void lm_tree_path_read(const char *tree_path, struct lm_place *place)
{
    g_auto(GStrv) top = g_strsplit(tree_path + strspn(tree_path, "/"), "/", 2);
    if (!top[0] || top[0][0] == '.')
        return;
    place->dataset = g_strdup(top[0]);
    if (!top[1])
        return;
    g_auto(GStrv) rows = g_strsplit(top[1], "/", 3);
    enum lm_view_format format = 0;
    if (g_strv_length(rows) < 2 || !g_str_equal(rows[0], LM_ROWS_DIRECTORY) ||
        !lm_view_format_parse(rows[1], &format)) {
        read_version(top[1], place);
        return;
    }
    place->format = lm_view_format_name(format);
    read_version(rows[2] ? rows[2] : "", place);
}

/* The last symlink to a snapshot that the walk of path follows, or NULL. g_free it. */
static char *find_version_link(const char *path, int *links_left)
{
    char *found = NULL;
    for (size_t end = 0; path[end];) {
        end += strspn(path + end, "/");
        end += strcspn(path + end, "/");
        g_autofree char *prefix = g_strndup(path, end);
        g_autofree char *target =
            g_str_has_suffix(prefix, "/") ? NULL : g_file_read_link(prefix, NULL);
        if (!target || (*links_left)-- <= 0)
            continue;
        g_autofree char *directory = g_path_get_dirname(prefix);
        g_autofree char *next =
            target[0] == '/' ? g_strdup(target) : g_build_filename(directory, target, NULL);
        bool is_version_link =
            g_str_has_prefix(target, "snapshots/") || g_str_has_prefix(target, "../snapshots/");
        char *link =
            is_version_link ? g_steal_pointer(&prefix) : find_version_link(next, links_left);
        if (link) {
            g_free(found);
            found = link;
        }
    }
    return found;
}

/* What the link of the same name in a view of rows leads to, or NULL. g_free it. */
static char *read_twin_link(const char *link, const struct lm_place *place)
{
    const char *name = lm_location_base(link);
    g_autofree char *directory = g_path_get_dirname(link);
    char real[PATH_MAX];
    if (!realpath(directory, real))
        return NULL;
    g_autofree char *own_target = g_file_read_link(link, NULL);
    bool is_current = own_target && own_target[0] != '.';
    g_autofree char *twin = g_build_filename(place->mountpoint, place->dataset, LM_ROWS_DIRECTORY,
                                             lm_view_format_name(LM_VIEW_CSV),
                                             is_current ? "" : lm_location_base(real), name, NULL);
    return g_file_read_link(twin, NULL);
}

bool lm_tree_path_find_schema(const char *path, struct lm_place *place)
{
    int links_left = MOST_LINKS;
    g_autofree char *link = find_version_link(path, &links_left);
    g_autofree char *target = link ? read_twin_link(link, place) : NULL;
    struct lm_version_name version;
    if (!target || !lm_version_name_parse(lm_location_base(target), &version))
        return true;
    g_autofree char *snapshot = g_strdup_printf("%" PRId64, version.snapshot_id);
    if (place->snapshot ? !g_str_equal(snapshot, place->snapshot)
                        : version.snapshot_id != LM_NO_SNAPSHOT)
        return false;
    set_schema(place, version);
    return true;
}

enum lm_code lm_tree_path_to_stored(struct lm_place *place, struct lm_error *err)
{
    g_autoptr(cJSON) request = lm_place_name(place, lm_client_request("stored-path"));
    lm_json_set_string(request, "view", place->format);
    lm_json_set_string(request, "path", place->within);
    g_autoptr(cJSON) answer = NULL;
    LM_TRY(lm_client_ask_once(place->mountpoint, request, &answer, err));
    const char *path = lm_json_string(answer, "path");
    g_free(place->within);
    place->within = path && *path ? g_strdup(path) : NULL;
    return LM_OK;
}
