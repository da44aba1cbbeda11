/* Lets commands take a path in rows/, by giving the stored path that has the same rows. */
#include "lakemount/query/request.h"
#include "lakemount/view/tree.h"

enum lm_code lm_answer_stored_path(struct lm_query_request *request, struct lm_error *err)
{
    const char *view = lm_json_string(request->arguments, "view");
    const char *path = lm_json_string(request->arguments, "path");
    enum lm_view_format format = 0;
    if (!view || !path || !lm_view_format_parse(view, &format))
        return lm_fail(err, LM_INVALID, "the request needs a path, and a view such as csv");
    LM_SCOPED_VERSION struct lm_version version = {0};
    LM_TRY(lm_query_version(request, request->arguments, &version, err));
    if (!version.table)
        return lm_fail(err, LM_NOT_FOUND, "%s has no rows yet", lm_dataset_name(version.dataset));
    LM_SCOPED struct lm_view_tree *tree = NULL;
    LM_TRY(lm_view_tree_get(version.dataset, version.table, version.snapshot, version.schema,
                            format, &tree, err));
    g_autofree char *stored_path = NULL;
    LM_TRY(lm_view_tree_stored_path(tree, path, &stored_path, err));
    lm_json_set_string(request->answer, "path", stored_path);
    return LM_OK;
}
