/* Iceberg's types as a Parquet schema, by the table in Appendix A of Iceberg's specification. */
#pragma once

#include "lakemount/format/parquet/footer.h"
#include "lakemount/value/field.h"

/* Sets footer's nodes. */
enum lm_code lm_parquet_make_schema(const struct lm_field *columns,
                                    struct lm_parquet_footer *footer, struct lm_error *err);
void lm_parquet_put_schema(struct lm_thrift_writer *to, int id,
                           const struct lm_parquet_footer *footer);
