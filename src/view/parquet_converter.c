/* The Parquet view. */
#include "view/converter.h"

static enum lm_code write_header(G_GNUC_UNUSED const struct lm_view_tree *tree,
                                 G_GNUC_UNUSED size_t part_count, G_GNUC_UNUSED GString *out,
                                 struct lm_error *err)
{
    return lm_fail(err, LM_UNSUPPORTED, "this build has no Parquet writer");
}

const struct lm_converter lm_parquet_converter = {.header = write_header};
