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

void lm_measurement_keep(struct lm_measurement *measurement, struct lm_view_chunk *chunk)
{
    struct lm_views *views = measurement->views;
    if (measurement->is_full)
        return;
    uint64_t share = lm_view_chunk_cache_capacity(views->chunks) / 16 * measurement->sixteenths;
    if (!measurement->spill && measurement->kept + chunk->shared.bytes <= share) {
        measurement->kept += chunk->shared.bytes;
        lm_view_chunk_cache_add(views->chunks, chunk);
    } else if (!lm_view_spills_add(views->spills, &measurement->spill, chunk)) {
        measurement->is_full = true;
    }
}

void lm_converter_count(uint64_t measured, uint64_t converted_again)
{
    lm_metric_add(&measured_bytes, (int64_t)measured);
    lm_metric_add(&reconverted_bytes, (int64_t)converted_again);
}
