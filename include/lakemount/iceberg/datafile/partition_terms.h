/* Partitioning as people type it. */
#pragma once

#include "lakemount/iceberg/partition.h"

struct lm_partition_term {
    char *column;
    char *transform; /* "bucket[16]" */
    char *name;      /* of the partition field */
};

/* Parses "day(ts),bucket(16,id),region" into an array that owns its lm_partition_terms. */
enum lm_code lm_partition_terms_parse(const char *text, GPtrArray **terms, struct lm_error *err);
/* An identity term for each of directories. */
GPtrArray *lm_partition_terms_of(GPtrArray *directories);
enum lm_code lm_partition_terms_bind(GPtrArray *terms, const struct lm_schema *schema,
                                     struct lm_spec **spec, struct lm_error *err);

/* "day(ts),region", without void fields. g_free it. */
char *lm_spec_describe(const struct lm_spec *spec, const struct lm_schema *schema);
