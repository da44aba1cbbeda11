/* The columns of a file set's list. */
#pragma once

#include "lakemount/format/avro/reader.h"
#include "lakemount/iceberg/schema.h"

enum column {
    PATH,
    SIZE,
    SHA256,
    LOCATION,
    COLUMN_COUNT
};

/* Fills columns with their names, and the ids that schema gives them. */
enum lm_code lm_fileset_columns(const struct lm_schema *schema, struct lm_avro_wanted *columns,
                                struct lm_error *err);
