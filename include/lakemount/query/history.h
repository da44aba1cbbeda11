/* Snapshots described for people: the rows of "lakemount log" and of info/history.tsv. */
#pragma once

#include "lakemount/iceberg/table.h"

struct lm_history;

/* Borrows table. */
struct lm_history *lm_history_new(const struct lm_table *table);
void lm_history_free(struct lm_history *history);
/* For a caller who has seen deletes in the current snapshot, which its summary may not count. */
void lm_history_note_deletes(struct lm_history *history);

/* A new JSON object; ids are strings, and what was not recorded is null. */
cJSON *lm_history_describe(const struct lm_history *history, const struct lm_snapshot *snapshot);
/* Appends the notes that "log" and "status" share: what a plain reader would miss, and a time in
 * the future. */
void lm_history_add_warnings(const struct lm_history *history, const struct lm_snapshot *snapshot,
                             cJSON *notes);
/* lm_history_describe for one snapshot alone. */
cJSON *lm_snapshot_describe(const struct lm_table *table, const struct lm_snapshot *snapshot);
/* The table's snapshots, oldest first, in an array that borrows them. */
GPtrArray *lm_snapshots_by_time(const struct lm_table *table);
/* A new JSON array of the strings that snapshot records as its inputs. */
cJSON *lm_snapshot_inputs(const struct lm_snapshot *snapshot);
/* The id in an input of the form DATASET@ID, borrowed; NULL for any other input. */
const char *lm_input_snapshot(const char *input);

/* Sets key to a count, or to null for a negative one. */
void lm_json_set_count(cJSON *object, const char *key, int64_t count);
/* Sets "files", "rows" and "bytes" as snapshot's writer recorded them. NULL is the empty version.
 */
void lm_json_set_totals(cJSON *row, const struct lm_table *table,
                        const struct lm_snapshot *snapshot);
/* A scalar as text, or an array's items joined by separator; "" for null. g_free it. */
char *lm_json_text(const cJSON *node, const char *separator);
