/* control. The kernel locks an inode for the length of a write, and a publish runs inside one, so
 * every lookup gets a node of its own. */
#include <errno.h>

#include "fs/node/text_handle.h"
#include "fs/nodes.h"
#include "lakemount/control/control.h"

struct control_handle {
    struct lm_handle handle;
    struct lm_control *control;
    struct lm_dataset *dataset;
    pthread_mutex_t lock; /* guards the two below */
    GString *outcomes;    /* NULL until the first read, and after a write */
    off_t
        outcomes_offset; /* writes move the file position, so the text starts where reading does */
};

static void forget_outcomes(struct control_handle *opened)
{
    if (opened->outcomes)
        g_string_free(g_steal_pointer(&opened->outcomes), TRUE);
}

static int control_read(G_GNUC_UNUSED struct lm_fs_request *request, struct lm_handle *handle,
                        char *buffer, size_t *size, off_t offset)
{
    struct control_handle *opened = (struct control_handle *)handle;
    LM_LOCKED(&opened->lock);
    if (offset == 0 || offset < opened->outcomes_offset)
        forget_outcomes(opened);
    if (!opened->outcomes) {
        opened->outcomes = g_string_new(NULL);
        opened->outcomes_offset = offset;
        lm_control_append_outcomes(opened->control, opened->outcomes);
    }
    lm_text_read(opened->outcomes, buffer, size, offset - opened->outcomes_offset);
    return 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is the table's
static int control_write(struct lm_fs_request *request, struct lm_handle *handle, const char *bytes,
                         size_t *size, G_GNUC_UNUSED off_t offset)
{
    struct control_handle *opened = (struct control_handle *)handle;
    uint64_t maintained = lm_control_maintained(opened->control);
    struct lm_error ignored;
    LM_SCOPED struct lm_table *before = lm_dataset_peek(opened->dataset, &ignored);
    int failure = lm_control_write(opened->control, &request->caller, bytes, *size);
    if (lm_control_maintained(opened->control) != maintained)
        lm_fs_forget_expired(request->fs, opened->dataset, before);
    LM_LOCKED(&opened->lock);
    forget_outcomes(opened);
    return failure;
}

static void control_release(G_GNUC_UNUSED struct lm_fs *fs, struct lm_handle *handle)
{
    struct control_handle *opened = (struct control_handle *)handle;
    lm_control_close(opened->control);
    forget_outcomes(opened);
    pthread_mutex_destroy(&opened->lock);
    g_free(opened);
}

static int control_open(struct lm_fs_request *request, struct lm_node *node,
                        struct fuse_file_info *info, struct lm_handle **handle)
{
    static const struct lm_handle_ops ops = {
        .read = control_read, .write = control_write, .release = control_release};
    struct control_handle *opened = g_new0(struct control_handle, 1);
    opened->handle.ops = &ops;
    opened->dataset = ((struct lm_fixed_node *)node)->dataset;
    opened->control = lm_control_open(request->fs->options.context.publisher, opened->dataset);
    pthread_mutex_init(&opened->lock, NULL);
    info->direct_io = 1;
    *handle = &opened->handle;
    return 0;
}

static int control_getattr(struct lm_fs_request *request, G_GNUC_UNUSED struct lm_node *node,
                           struct stat *status)
{
    lm_status_set_writers(request->fs, status);
    status->st_mode = S_IFREG | (request->fs->options.has_writers ? 0660 : 0600);
    return 0;
}

struct lm_node *lm_control_file_new(struct lm_fs *fs, const struct lm_fixed_node *parent)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct lm_fixed_node),
        .getattr = control_getattr,
        .setattr = lm_ignore_truncation,
        .open = control_open,
    };
    return lm_fixed_new(fs, &ops, &parent->node, "control", parent->dataset, 0);
}
