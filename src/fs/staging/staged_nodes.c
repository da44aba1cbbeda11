/* The nodes of a stage and their names. All hard links of a file share one node, so that the kernel
 * keeps one size and one page cache for it. */
#include <string.h>

#include "fs/staging/staged.h"
#include "lakemount/base/file.h"

struct lm_staged_name {
    struct lm_staged *parent; /* held */
    char text[];
};

static struct lm_staged_name *name_new(struct lm_staged *parent, const char *text)
{
    struct lm_staged_name *name = g_malloc(sizeof *name + strlen(text) + 1);
    name->parent = parent;
    g_stpcpy(name->text, text);
    return name;
}

static int compare_names(const void *a, const void *b)
{
    const struct lm_staged_name *left = a;
    const struct lm_staged_name *right = b;
    return left->parent != right->parent || !g_str_equal(left->text, right->text);
}

char *lm_staged_path(const struct lm_staged *node, const char *child)
{
    g_autoptr(GString) path = g_string_new(child ? child : "");
    for (; !node->is_top; node = node->name->parent) {
        if (!node->name)
            return NULL;
        g_string_prepend(path->len > 0 ? g_string_prepend_c(path, '/') : path, node->name->text);
    }
    return g_build_filename(lm_stage_files(node->stage), path->str, NULL);
}

char *lm_staged_own_path(const struct lm_staged *node)
{
    char *path = lm_staged_path(node, NULL);
    return path ? path : g_strdup_printf("/proc/self/fd/%d", node->removed_fd);
}

static struct lm_staged model_of(struct lm_stage *stage, ino_t inode)
{
    return (struct lm_staged){
        .node = {.ops = &lm_staged_ops, .hash = lm_node_hash((uintptr_t)stage ^ inode, "")},
        .stage = stage,
        .inode = inode,
        .removed_fd = -1};
}

struct lm_node *lm_stage_directory_new(struct lm_fs *fs, struct lm_stage *stage)
{
    struct lm_staged model = model_of(stage, 0);
    model.is_top = true;
    return lm_node_intern(fs, &model);
}

struct lm_staged *lm_staged_child(struct lm_fs *fs, struct lm_staged *parent, const char *name,
                                  ino_t inode)
{
    struct lm_staged model = model_of(parent->stage, inode);
    g_autofree struct lm_staged_name *met = model.name = name_new(parent, name);
    struct lm_staged *node = lm_node_intern(fs, &model);
    if (node->name && compare_names(node->name, met) == 0)
        return node;
    LM_LOCKED(&node->mode_lock);
    if (!g_slist_find_custom(node->other_names, met, compare_names))
        lm_staged_add_name(fs, node, parent, name);
    return node;
}

struct lm_staged *lm_staged_find(struct lm_fs *fs, struct lm_stage *stage, const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return NULL;
    struct lm_staged model = model_of(stage, status.st_ino);
    return lm_node_find(fs, &model);
}

static void name_free(struct lm_fs *fs, struct lm_staged_name *name)
{
    if (name)
        lm_node_release(fs, name->parent, 1);
    g_free(name);
}

void lm_staged_add_name(struct lm_fs *fs, struct lm_staged *node, struct lm_staged *parent,
                        const char *name)
{
    if (node)
        node->other_names =
            g_slist_prepend(node->other_names, name_new(lm_node_hold(fs, parent), name));
}

void lm_staged_drop_name(struct lm_fs *fs, struct lm_staged *node, struct lm_staged *parent,
                         const char *name, int *kept_fd)
{
    if (!node)
        return;
    g_autofree struct lm_staged_name *dropped = name_new(parent, name);
    GSList *other = g_slist_find_custom(node->other_names, dropped, compare_names);
    if (other) {
        name_free(fs, other->data);
        node->other_names = g_slist_delete_link(node->other_names, other);
    } else if (node->name && compare_names(node->name, dropped) == 0) {
        name_free(fs, g_steal_pointer(&node->name));
    }
    if (!node->name && node->other_names) {
        node->name = node->other_names->data;
        node->other_names = g_slist_delete_link(node->other_names, node->other_names);
    }
    if (node->name || node->removed_fd >= 0)
        return;
    node->removed_fd = *kept_fd;
    *kept_fd = -1;
    /* Without a descriptor, the inode's number may be given to another file. */
    if (node->removed_fd < 0)
        node->inode = 0;
}

bool lm_staged_same(const struct lm_node *a, const struct lm_node *b)
{
    const struct lm_staged *first = (const struct lm_staged *)a;
    const struct lm_staged *second = (const struct lm_staged *)b;
    if (first->stage != second->stage || first->is_top != second->is_top)
        return false;
    return first->is_top || first->inode == second->inode;
}

void lm_staged_adopt(struct lm_node *node)
{
    struct lm_staged *staged = (struct lm_staged *)node;
    lm_ref(staged->stage);
    pthread_mutex_init(&staged->open_lock, NULL);
    pthread_mutex_init(&staged->mode_lock, NULL);
    if (!staged->name)
        return;
    staged->name = name_new(staged->name->parent, staged->name->text);
    staged->name->parent->node.references++;
}

void lm_staged_destroy(struct lm_fs *fs, struct lm_node *node)
{
    struct lm_staged *staged = (struct lm_staged *)node;
    lm_close_variable(&staged->removed_fd);
    pthread_mutex_destroy(&staged->open_lock);
    pthread_mutex_destroy(&staged->mode_lock);
    name_free(fs, staged->name);
    for (GSList *other = staged->other_names; other; other = other->next)
        name_free(fs, other->data);
    g_slist_free(staged->other_names);
    lm_unref(staged->stage);
}
