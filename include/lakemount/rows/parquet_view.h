/* A data file as Parquet in which a reader that knows nothing of Iceberg finds the true rows, under
 * the scan's columns. */
#pragma once

#include "lakemount/base/budget.h"
#include "lakemount/rows/scan/scan.h"

/* Whether the stored object is such a file already. Makes no request. */
bool lm_parquet_view_is_stored(const struct lm_scan *scan, const struct lm_scan_file *file);
/* Writes one that holds no byte of a deleted row or a dropped column. One build of the program and
 * its libraries always gives the same bytes. Waits for its memory, so the caller holds no
 * reservation. Honours lm_cancelled. */
enum lm_code lm_parquet_view_write(const struct lm_scan *scan, struct lm_scan_file *file,
                                   struct lm_budget *budget, struct lm_byte_sink sink,
                                   struct lm_error *err);
