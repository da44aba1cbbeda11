/* info/ and .lakemount/: files whose text is written anew for each open. */
#include <errno.h>

#include "fs/node/listing.h"
#include "fs/node/text_handle.h"
#include "fs/nodes.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"

static void append_errors(G_GNUC_UNUSED const struct lm_query_context *context, GString *out)
{
    lm_log_append_recent(out);
}

static const struct text_file {
    const char *name;
    void (*of_table)(const struct lm_table *table, GString *out);
    void (*of_mount)(const struct lm_query_context *context, GString *out);
} text_files[] = {
    {"contract.json", lm_info_append_contract, NULL},
    {"history.tsv", lm_info_append_history, NULL},
    {"metadata.json", lm_info_append_metadata, NULL},
    {"schema.json", lm_info_append_schema, NULL},
    {"errors", NULL, append_errors},
    {"metrics", NULL, lm_query_append_metrics},
    {"status", NULL, lm_query_append_status},
};

static const char query_name[] = "query";

static int write_text(struct lm_fs *fs, const struct lm_fixed_node *fixed, GString *text,
                      int64_t *mtime_ms)
{
    const struct text_file *file = &text_files[fixed->variant];
    *mtime_ms = lm_time_now_ms();
    if (file->of_mount) {
        file->of_mount(&fs->options.context, text);
        return 0;
    }
    LM_SCOPED struct lm_table *table = NULL;
    int failure = lm_fs_request_table(fixed->dataset, LM_RECENT_OR_LATELY, &table);
    if (failure)
        return failure;
    file->of_table(table, text);
    *mtime_ms = table ? table->metadata->last_updated_ms : fs->options.context.started_ms;
    return 0;
}

/* The size is the true one, since tar and rsync read no further. */
static int text_getattr(struct lm_fs_request *request, struct lm_node *node, struct stat *status)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int64_t mtime_ms = 0;
    int failure = write_text(request->fs, (struct lm_fixed_node *)node, text, &mtime_ms);
    lm_status_set_time(status, mtime_ms);
    status->st_mode = lm_read_only_mode(request->fs, S_IFREG);
    status->st_size = (off_t)text->len;
    return failure;
}

static int text_open(struct lm_fs_request *request, struct lm_node *node,
                     struct fuse_file_info *info, struct lm_handle **handle)
{
    if (lm_opens_for_writing(info))
        return lm_refuse_change();
    g_autoptr(GString) text = g_string_new(NULL);
    int64_t mtime_ms = 0;
    int failure = write_text(request->fs, (struct lm_fixed_node *)node, text, &mtime_ms);
    if (failure)
        return failure;
    *handle = lm_text_handle_new(g_steal_pointer(&text));
    info->direct_io = 1;
    return 0;
}

static int texts_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                        struct lm_child *child)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct lm_fixed_node),
        .same = lm_fixed_same,
        .getattr = text_getattr,
        .open = text_open,
    };
    struct lm_dataset *dataset = ((struct lm_fixed_node *)node)->dataset;
    for (size_t i = 0; i < G_N_ELEMENTS(text_files); i++) {
        if (g_str_equal(name, text_files[i].name) && !dataset == !text_files[i].of_table)
            *child = (struct lm_child){lm_fixed_new(request->fs, &ops, node, name, dataset, (int)i),
                                       LM_FOREVER};
    }
    /* It is not listed, so that grep -r and cp -r pass it by. */
    if (!dataset && g_str_equal(name, query_name))
        child->node = lm_query_file_new(request->fs, node);
    return child->node ? 0 : ENOENT;
}

static int texts_open(struct lm_fs_request *request, struct lm_node *node,
                      G_GNUC_UNUSED struct fuse_file_info *info, struct lm_handle **handle)
{
    const char *names[G_N_ELEMENTS(text_files) + 1] = {NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(text_files); i++)
        names[i] = text_files[i].name;
    *handle = lm_listing_of(request, node, names);
    return 0;
}

static const struct lm_node_ops directory_ops = {
    .size = sizeof(struct lm_fixed_node),
    .attribute_seconds = 1,
    .same = lm_fixed_same,
    .getattr = lm_fixed_directory_getattr,
    .lookup = texts_lookup,
    .open = texts_open,
};

struct lm_node *lm_info_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent)
{
    return lm_fixed_new(fs, &directory_ops, &parent->node, "info", parent->dataset, 0);
}

struct lm_node *lm_about_directory_new(struct lm_fs *fs)
{
    return lm_fixed_new(fs, &directory_ops, fs->root, ".lakemount", NULL, 0);
}
