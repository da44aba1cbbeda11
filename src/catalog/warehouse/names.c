/* From a warehouse's directories to dataset names, and back. */
#include <string.h>

#include "catalog/identifier.h"
#include "catalog/warehouse/layout.h"
#include "lakemount/base/location.h"

#define HIVE_SUFFIX ".db"

/* What a namespace's directory adds to a usual name, with the dot after it. */
static char *namespace_part(const char *directory_name)
{
    size_t suffix = g_str_has_suffix(directory_name, HIVE_SUFFIX) ? strlen(HIVE_SUFFIX) : 0;
    g_autofree char *plain = g_strndup(directory_name, strlen(directory_name) - suffix);
    g_autofree char *name = lm_identifier_of_directory(plain);
    return g_strconcat(name, ".", NULL);
}

char *lm_warehouse_usual_name(const char *path)
{
    g_auto(GStrv) levels = g_strsplit(path, "/", -1);
    GString *name = g_string_new(NULL);
    for (char **level = levels; *level; level++) {
        g_autofree char *part =
            level[1] ? namespace_part(*level) : lm_identifier_of_directory(*level);
        g_string_append(name, part);
    }
    return g_string_free(name, FALSE);
}

char *lm_warehouse_exact_name(const char *path)
{
    g_auto(GStrv) levels = g_strsplit(path, "/", -1);
    g_autofree char *table = g_steal_pointer(&levels[g_strv_length(levels) - 1]);
    return lm_identifier_name(levels, table);
}

/* A slash sorts first, so a path without dots, which has no other name, keeps the usual one. */
int lm_warehouse_compare(const void *address_of_a, const void *address_of_b)
{
    const unsigned char *a = *(const unsigned char *const *)address_of_a;
    const unsigned char *b = *(const unsigned char *const *)address_of_b;
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return (*a == '/' ? 1 : *a) - (*b == '/' ? 1 : *b);
}

struct search {
    const struct lm_warehouse_layout *layout;
    GPtrArray *paths;
};

/* Adds the paths below path that would give rest as the end of a name. */
static enum lm_code search_below(const struct search *search, const char *path, int depth,
                                 const char *rest, const GPtrArray *children, struct lm_error *err)
{
    g_autofree char *first_level = g_strndup(rest, strcspn(rest, "."));
    g_autofree char *first = lm_identifier_unescape(first_level);
    if (depth == LM_WAREHOUSE_DEPTH || !first || !*first || *first == '.' || strchr(first, '/'))
        return LM_OK;
    if (!strchr(rest, '.')) {
        if (!strchr(first, '.'))
            g_ptr_array_add(search->paths, g_build_path("/", path, first, NULL));
        return LM_OK;
    }
    g_autoptr(GPtrArray) listed = NULL;
    if (!children) {
        LM_TRY(lm_warehouse_children(search->layout, path, first, 0, &listed, err));
        children = listed;
    }
    for (guint i = 0; i < children->len; i++) {
        const char *child = children->pdata[i];
        if (!g_str_has_prefix(child, first))
            continue;
        g_autofree char *child_path = g_build_path("/", path, child, NULL);
        g_autofree char *as_table = lm_identifier_of_directory(child);
        g_autofree char *as_namespace = namespace_part(child);
        if (strcmp(as_table, rest) == 0)
            g_ptr_array_add(search->paths, g_strdup(child_path));
        if (g_str_has_prefix(rest, as_namespace))
            LM_TRY(search_below(search, child_path, depth + 1, rest + strlen(as_namespace), NULL,
                                err));
    }
    return LM_OK;
}

enum lm_code lm_warehouse_candidates(const struct lm_warehouse_layout *layout, const char *name,
                                     const GPtrArray *top, GPtrArray **paths, struct lm_error *err)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    LM_TRY(search_below(&(struct search){layout, found}, "", 0, name, top, err));
    g_ptr_array_sort(found, lm_warehouse_compare);
    *paths = g_steal_pointer(&found);
    return LM_OK;
}

/* Moves path into the directory of a namespace: the Hive one, if that exists. */
static enum lm_code enter_namespace(const struct lm_warehouse_layout *layout, const char *level,
                                    char **path, struct lm_error *err)
{
    g_autoptr(GPtrArray) children = NULL;
    LM_TRY(lm_warehouse_children(layout, *path, level, 0, &children, err));
    g_autofree char *hive = g_strconcat(level, HIVE_SUFFIX, NULL);
    bool has_hive = g_ptr_array_find_with_equal_func(children, hive, g_str_equal, NULL);
    bool has_plain = g_ptr_array_find_with_equal_func(children, level, g_str_equal, NULL);
    g_autofree char *parent = *path;
    *path = g_build_path("/", parent, has_hive ? hive : level, NULL);

    bool is_table = false;
    if (has_hive || has_plain)
        LM_TRY(lm_warehouse_is_table(layout, *path, &is_table, err));
    if (is_table)
        return lm_fail(err, LM_INVALID,
                       "%s/%s is a table, so it can't hold another; choose another namespace",
                       layout->root, *path);
    return LM_OK;
}

enum lm_code lm_warehouse_place(const struct lm_warehouse_layout *layout, char *const *identifier,
                                char **path, struct lm_error *err)
{
    g_autofree char *parent = g_strdup("");
    for (char *const *level = identifier; level[1]; level++)
        LM_TRY(enter_namespace(layout, *level, &parent, err));
    g_autofree char *place = g_build_path("/", parent, lm_identifier_table(identifier), NULL);

    bool is_table;
    LM_TRY(lm_warehouse_is_table(layout, place, &is_table, err));
    g_autoptr(GPtrArray) inside = NULL;
    if (!is_table)
        LM_TRY(lm_warehouse_discover(layout, place, NULL, &inside, err));
    if (inside && inside->len > 0)
        return lm_fail(err, LM_INVALID,
                       "%s/%s is a namespace with tables in it; choose another name", layout->root,
                       place);
    *path = g_steal_pointer(&place);
    return LM_OK;
}
