/* rows, the directory that it leads to, its README, and the top of each view. */
#include <errno.h>
#include <string.h>

#include "fs/node/listing.h"
#include "fs/node/text_handle.h"
#include "fs/rows/nodes.h"
#include "fs/snapshot/nodes.h"
#include "lakemount/lake/fileset.h"

static const char readme_name[] = "README";
static const char readme[] =
    "This table's rows as plain files, exactly as an engine's SELECT * gives them.\n"
    "\n"
    "  csv/current.csv              the whole table; also snapshots/ID.csv, refs/NAME.csv, "
    "at/TIME.csv\n"
    "  csv/current/DIR/data.csv     one partition; also under snapshots/, refs/, at/, contracts/\n"
    "  tsv/                         one row is always one line: for awk, cut, sort and join\n"
    "  jsonl/                       one JSON object a line\n"
    "  excel/                       CSV that a spreadsheet opens safely\n"
    "  parquet/current/             for pandas, pyarrow, polars and DuckDB\n"
    "\n"
    "Names cost nothing. The first stat or open of a file converts its rows to learn its exact "
    "size,\n"
    "so ls -l here reads data; Ctrl-C stops it. Whole-version files are not listed for that "
    "reason.\n"
    "\"lakemount cat\" starts at once and has no size limit. See lakemount(5).\n";

static int readme_getattr(struct lm_fs_request *request, G_GNUC_UNUSED struct lm_node *node,
                          struct stat *status)
{
    status->st_mode = lm_read_only_mode(request->fs, S_IFREG);
    status->st_size = (off_t)strlen(readme);
    return 0;
}

static int readme_open(G_GNUC_UNUSED struct lm_fs_request *request,
                       G_GNUC_UNUSED struct lm_node *node, struct fuse_file_info *info,
                       struct lm_handle **handle)
{
    if (lm_opens_for_writing(info))
        return lm_refuse_change();
    *handle = lm_text_handle_new(g_string_new(readme));
    return 0;
}

static const struct lm_node_ops readme_ops = {
    .size = sizeof(struct lm_fixed_node),
    .attribute_seconds = LM_FOREVER,
    .same = lm_fixed_same,
    .getattr = readme_getattr,
    .open = readme_open,
};

static int view_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                       struct lm_child *child)
{
    const struct lm_fixed_node *fixed = (struct lm_fixed_node *)node;
    struct lm_versions_node parent = {{{.hash = node->hash}, fixed->dataset, 0},
                                      lm_rows_presentation(fixed->variant)};
    *child = (struct lm_child){lm_versions_child(request->fs, &parent, name), LM_FOREVER};
    return child->node ? 0 : ENOENT;
}

static int view_open(struct lm_fs_request *request, struct lm_node *node,
                     G_GNUC_UNUSED struct fuse_file_info *info, struct lm_handle **handle)
{
    *handle = lm_listing_of(
        request, node,
        (const char *const[]){"at", "contracts", "current", "refs", "snapshots", NULL});
    return 0;
}

static const struct lm_node_ops view_ops = {
    .size = sizeof(struct lm_fixed_node),
    .attribute_seconds = 1,
    .same = lm_fixed_same,
    .getattr = lm_fixed_directory_getattr,
    .lookup = view_lookup,
    .open = view_open,
};

static int rows_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                       struct lm_child *child)
{
    struct lm_dataset *dataset = ((struct lm_fixed_node *)node)->dataset;
    enum lm_view_format format = 0;
    child->seconds = LM_FOREVER;
    if (g_str_equal(name, readme_name))
        child->node = lm_fixed_new(request->fs, &readme_ops, node, name, dataset, 0);
    else if (lm_view_format_parse(name, &format))
        child->node = lm_fixed_new(request->fs, &view_ops, node, name, dataset, (int)format);
    return child->node ? 0 : ENOENT;
}

static int rows_open(struct lm_fs_request *request, struct lm_node *node,
                     G_GNUC_UNUSED struct fuse_file_info *info, struct lm_handle **handle)
{
    const char *names[LM_VIEW_FORMATS + 2] = {readme_name};
    for (enum lm_view_format format = 0; format < LM_VIEW_FORMATS; format++)
        names[format + 1] = lm_view_format_name(format);
    *handle = lm_listing_of(request, node, names);
    return 0;
}

static const struct lm_node_ops rows_ops = {
    .size = sizeof(struct lm_fixed_node),
    .attribute_seconds = 1,
    .same = lm_fixed_same,
    .getattr = lm_fixed_directory_getattr,
    .lookup = rows_lookup,
    .open = rows_open,
};

static int link_getattr(struct lm_fs_request *request, struct lm_node *node, struct stat *status)
{
    int failure = lm_fixed_directory_getattr(request, node, status);
    status->st_mode = S_IFLNK | 0777;
    status->st_size = (off_t)strlen(LM_ROWS_DIRECTORY);
    return failure;
}

static int link_readlink(G_GNUC_UNUSED struct lm_fs_request *request,
                         G_GNUC_UNUSED struct lm_node *node, GString *target)
{
    g_string_append(target, LM_ROWS_DIRECTORY);
    return 0;
}

static const struct lm_node_ops link_ops = {
    .size = sizeof(struct lm_fixed_node),
    .attribute_seconds = 1,
    .same = lm_fixed_same,
    .getattr = link_getattr,
    .readlink = link_readlink,
};

int lm_rows_lookup(struct lm_fs_request *request, const struct lm_fixed_node *dataset,
                   const char *name, struct lm_child *child)
{
    bool is_link = g_str_equal(name, "rows");
    if (!is_link && !g_str_equal(name, LM_ROWS_DIRECTORY))
        return ENOENT;
    LM_SCOPED struct lm_table *table = NULL;
    int failure = lm_fs_request_table(dataset->dataset, LM_RECENT_OR_KNOWN, &table);
    if (failure)
        return failure;
    /* Before a first publish it is not known whether the dataset will be a table. */
    if (!table || lm_table_is_fileset(table))
        return ENOENT;
    /* The table may be dropped, and a file set made under its name. */
    *child = (struct lm_child){lm_fixed_new(request->fs, is_link ? &link_ops : &rows_ops,
                                            &dataset->node, name, dataset->dataset, 0),
                               1};
    return 0;
}
