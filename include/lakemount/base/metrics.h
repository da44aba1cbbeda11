/* Process-wide numbers, each declared in the file that moves it. */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdint.h>

struct lm_metric {
    const char *name;
    const char *type;
    const char *help;
    _Atomic int64_t value;
    struct lm_metric *next;
};

#define LM_METRIC(variable, metric_type, metric_name, metric_help)                                 \
    static struct lm_metric variable = {                                                           \
        .name = (metric_name), .type = (metric_type), .help = (metric_help)};                      \
    __attribute__((constructor)) static void register_##variable(void)                             \
    {                                                                                              \
        lm_metric_register(&(variable));                                                           \
    }
#define LM_COUNTER(variable, name, help) LM_METRIC(variable, "counter", name, help)
#define LM_GAUGE(variable, name, help) LM_METRIC(variable, "gauge", name, help)

void lm_metric_register(struct lm_metric *metric);
void lm_metric_add(struct lm_metric *metric, int64_t amount);
/* Appends every metric in Prometheus's text format, by name. */
void lm_metrics_append(GString *out);
