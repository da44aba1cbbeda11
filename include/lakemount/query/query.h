/* What the mount says about itself: the text files, and the requests that commands make through
 * .lakemount/query so that they need no credentials. */
#pragma once

#include "lakemount/stage/publisher.h"

struct lm_query_context {
    struct lm_lake *lake;
    struct lm_pins *pins;
    struct lm_publisher *publisher;
    const char *source; /* redacted */
    const char *mountpoint;
    int64_t started_ms;
};

/* The files of info/. table is NULL before a first publish. They make no request. */
void lm_info_append_history(const struct lm_table *table, GString *out);
void lm_info_append_schema(const struct lm_table *table, GString *out);
void lm_info_append_contract(const struct lm_table *table, GString *out);
void lm_info_append_metadata(const struct lm_table *table, GString *out);

/* .lakemount/status and .lakemount/metrics. They make no request, and show what is known. */
void lm_query_append_status(const struct lm_query_context *context, GString *out);
void lm_query_append_metrics(const struct lm_query_context *context, GString *out);

struct lm_query; /* one open handle of .lakemount/query */

struct lm_query *lm_query_open(const struct lm_query_context *context);
void lm_query_close(struct lm_query *query);
/* Takes request bytes, and answers each request that they complete; may block. Gives 0 or errno. */
int lm_query_write(struct lm_query *query, const struct lm_caller *caller, const char *bytes,
                   size_t length);
/* Moves up to capacity bytes of the answers into buffer, as from a pipe; 0 when none are left. */
size_t lm_query_read(struct lm_query *query, char *buffer, size_t capacity);
