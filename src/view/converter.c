#include "view/converter.h"

#include "lakemount/base/metrics.h"

LM_COUNTER(measured_bytes, "lakemount_rows_measured_bytes_total",
           "Bytes of rows/ that were converted to learn a size.")
LM_COUNTER(reconverted_bytes, "lakemount_rows_reconverted_bytes_total",
           "Bytes of rows/ that were converted for a read, because they had not been kept.")

const struct lm_converter *lm_converter_of(const struct lm_view_tree *tree)
{
    return tree->format == LM_VIEW_PARQUET ? &lm_parquet_converter : &lm_text_converter;
}

bool lm_measurement_has_room(const struct lm_measurement *measurement, uint64_t produced)
{
    return produced <=
           lm_chunk_cache_capacity(measurement->views->chunks) / 16 * measurement->sixteenths;
}

void lm_converter_count(uint64_t measured, uint64_t converted_again)
{
    lm_metric_add(&measured_bytes, (int64_t)measured);
    lm_metric_add(&reconverted_bytes, (int64_t)converted_again);
}
