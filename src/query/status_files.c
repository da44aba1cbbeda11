/* .lakemount/status and .lakemount/metrics. */
#include <inttypes.h>
#include <unistd.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/text.h"
#include "lakemount/query/history.h"
#include "query/health.h"
#include "query/stages.h"

/* The datasets that something has loaded, or failed to. */
static GArray *known_healths(const struct lm_query_context *context)
{
    GArray *healths = g_array_new(FALSE, TRUE, sizeof(struct lm_health));
    g_array_set_clear_func(healths, lm_health_clear);
    g_autoptr(GPtrArray) datasets = lm_lake_known(context->lake);
    for (guint i = 0; i < datasets->len; i++) {
        struct lm_health health = {.dataset = datasets->pdata[i]};
        health.table = lm_dataset_peek(health.dataset, &health.failure);
        bool is_gone = health.failure.code == LM_NOT_FOUND;
        if (is_gone || (!health.table && health.failure.code == LM_OK)) {
            lm_health_clear(&health);
            continue;
        }
        if (health.failure.code == LM_OK)
            lm_lake_reading_failure(context->lake, health.table, &health.failure);
        lm_health_assess(&health);
        g_array_append_val(healths, health);
    }
    return healths;
}

/* .lakemount/status */

static void append_printable(GString *out, const char *label, const char *text)
{
    g_autofree char *printable = lm_text_printable(text);
    g_string_append_printf(out, "%s%s", label, printable);
}

static void append_dataset_status(const struct lm_query_context *context,
                                  const struct lm_health *health, GString *out)
{
    append_printable(out, "dataset: ", lm_dataset_name(health->dataset));
    g_string_append_printf(out, " state=%s", health->state);
    if (health->head)
        g_string_append_printf(out, " snapshot=%" PRId64 " time=%s", health->head->id,
                               lm_time_format(health->head->timestamp_ms).text);
    if (health->freshness)
        append_printable(out, " freshness=", health->freshness);
    g_string_append_printf(out, " stages=%u", lm_query_stage_count(context, health->dataset));
    if (health->failure.code != LM_OK)
        append_printable(out, " error: ", health->failure.text);
    else if (health->table->caveat)
        append_printable(out, " guessed: ", health->table->caveat);
    g_autoptr(cJSON) notes = lm_health_notes(health);
    for (const cJSON *note = notes->child; note; note = note->next)
        append_printable(out, " ", note->valuestring);
    g_string_append_c(out, '\n');
}

void lm_query_append_status(const struct lm_query_context *context, GString *out)
{
    g_string_append(out, "version: " LM_VERSION);
    append_printable(out, "\nsource: ", context->source);
    append_printable(out, "\nmountpoint: ", context->mountpoint);
    g_string_append_printf(out, "\npid: %d\nstarted: %s\nruns: %u\n", getpid(),
                           lm_time_format(context->started_ms).text,
                           lm_pins_run_count(context->pins));
    g_autoptr(GArray) healths = known_healths(context);
    for (guint i = 0; i < healths->len; i++)
        append_dataset_status(context, &g_array_index(healths, struct lm_health, i), out);
}

/* .lakemount/metrics */

enum dataset_gauge {
    GAUGE_BROKEN,
    GAUGE_STALE,
    GAUGE_COMMITTED,
    GAUGE_SNAPSHOTS,
    GAUGE_STAGES,
    GAUGE_COUNT,
};

static const struct {
    const char *name;
    const char *help;
} dataset_gauges[GAUGE_COUNT] = {
    [GAUGE_BROKEN] =
        {"lakemount_dataset_broken",
         "1 if the dataset or its current version could not be read at the last attempt."},
    [GAUGE_STALE] = {"lakemount_dataset_stale", "1 if it is older than its contract's freshness."},
    [GAUGE_COMMITTED] = {"lakemount_dataset_commit_time_seconds",
                         "When its current snapshot was committed."},
    [GAUGE_SNAPSHOTS] = {"lakemount_dataset_snapshots", "Its retained snapshots."},
    [GAUGE_STAGES] = {"lakemount_dataset_stages", "Its stages on this mount."},
};

/* Negative if there is no such sample. */
static int64_t gauge_value(const struct lm_query_context *context, const struct lm_health *health,
                           enum dataset_gauge gauge)
{
    switch (gauge) {
    case GAUGE_BROKEN:
        return g_str_equal(health->state, "broken");
    case GAUGE_STALE:
        return health->stale;
    case GAUGE_COMMITTED:
        return health->head ? health->head->timestamp_ms / 1000 : -1;
    case GAUGE_SNAPSHOTS:
        return health->table ? (int64_t)health->table->metadata->snapshot_count : -1;
    default:
        return lm_query_stage_count(context, health->dataset);
    }
}

static void append_gauge_header(GString *out, const char *name, const char *help)
{
    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s gauge\n", name, help, name);
}

static void append_gauge(GString *out, const char *name, const char *help, int64_t value)
{
    append_gauge_header(out, name, help);
    g_string_append_printf(out, "%s %" PRId64 "\n", name, value);
}

static void append_sample(GString *out, const char *name, const struct lm_dataset *dataset,
                          int64_t value)
{
    g_autofree char *printable = lm_text_printable(lm_dataset_name(dataset));
    g_autoptr(GString) label = g_string_new(printable);
    g_string_replace(label, "\\", "\\\\", 0);
    g_string_replace(label, "\"", "\\\"", 0);
    g_string_append_printf(out, "%s{dataset=\"%s\"} %" PRId64 "\n", name, label->str, value);
}

void lm_query_append_metrics(const struct lm_query_context *context, GString *out)
{
    lm_metrics_append(out);
    append_gauge(out, "lakemount_start_time_seconds", "When the mount was made.",
                 context->started_ms / 1000);
    append_gauge(out, "lakemount_runs", "Commands under \"lakemount run\".",
                 lm_pins_run_count(context->pins));
    g_autoptr(GArray) healths = known_healths(context);
    for (enum dataset_gauge gauge = 0; gauge < GAUGE_COUNT && healths->len > 0; gauge++) {
        append_gauge_header(out, dataset_gauges[gauge].name, dataset_gauges[gauge].help);
        for (guint i = 0; i < healths->len; i++) {
            const struct lm_health *health = &g_array_index(healths, struct lm_health, i);
            int64_t value = gauge_value(context, health, gauge);
            if (value >= 0)
                append_sample(out, dataset_gauges[gauge].name, health->dataset, value);
        }
    }
}
