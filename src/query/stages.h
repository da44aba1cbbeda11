/* What a caller may know of a dataset's stages. */
#pragma once

#include "lakemount/query/request.h"

guint lm_query_stage_count(const struct lm_query_context *context, struct lm_dataset *dataset);
/* Sets "stages" to the caller's own, and "other_stages" to a count of the rest. */
void lm_query_describe_stages(const struct lm_query_request *request, struct lm_dataset *dataset,
                              cJSON *row);
