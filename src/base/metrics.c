#include "lakemount/base/metrics.h"

#include <inttypes.h>
#include <string.h>

static struct lm_metric *metrics; /* complete before main starts */

void lm_metric_register(struct lm_metric *metric)
{
    struct lm_metric **place = &metrics;
    while (*place && strcmp((*place)->name, metric->name) < 0)
        place = &(*place)->next;
    metric->next = *place;
    *place = metric;
}

void lm_metric_add(struct lm_metric *metric, int64_t amount)
{
    atomic_fetch_add_explicit(&metric->value, amount, memory_order_relaxed);
}

void lm_metrics_append(GString *out)
{
    for (struct lm_metric *metric = metrics; metric; metric = metric->next) {
        g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n%s %" PRId64 "\n", metric->name,
                               metric->help, metric->name, metric->type, metric->name,
                               atomic_load(&metric->value));
    }
}
