#include "query/health.h"

#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/contract/history.h"
#include "lakemount/lake/links.h"
#include "lakemount/lake/tree.h"
#include "lakemount/query/history.h"

void lm_health_clear(void *health)
{
    lm_unref(((struct lm_health *)health)->table);
    g_free(((struct lm_health *)health)->freshness);
}

static void read_freshness(struct lm_health *health)
{
    const struct lm_table *table = health->table;
    const char *text = lm_contract_in_force(table, table->metadata->current_snapshot_id, NULL);
    g_autoptr(cJSON) contract = NULL;
    struct lm_error err;
    if (!text || lm_json_parse(text, strlen(text), &contract, &err) != LM_OK)
        return;
    const char *freshness = lm_json_string(contract, "freshness");
    if (freshness && lm_duration_parse(freshness, &health->freshness_ms))
        health->freshness = g_strdup(freshness);
}

/* A snapshot that is dated in the future may be as old as its nearest ancestor that is not. */
static int64_t greatest_age_ms(const struct lm_metadata *metadata,
                               const struct lm_snapshot *snapshot)
{
    for (size_t i = 0; snapshot && i < metadata->snapshot_count; i++) {
        if (!lm_time_is_future(snapshot->timestamp_ms))
            return MAX(0, lm_time_now_ms() - MAX(0, snapshot->timestamp_ms));
        snapshot = lm_metadata_snapshot(metadata, snapshot->parent_id);
    }
    return -1;
}

void lm_health_assess(struct lm_health *health)
{
    health->freshness_ms = health->age_ms = -1;
    if (health->table) {
        const struct lm_metadata *metadata = health->table->metadata;
        health->head = lm_metadata_snapshot(metadata, metadata->current_snapshot_id);
        health->age_ms = greatest_age_ms(metadata, health->head);
        read_freshness(health);
    }
    health->stale = health->head && health->freshness &&
                    (health->age_ms < 0 || health->age_ms > health->freshness_ms);
    if (health->failure.code != LM_OK)
        health->state = "broken";
    else if (!health->head)
        health->state = "empty";
    else
        health->state = health->stale ? "stale" : "ok";
}

cJSON *lm_health_notes(const struct lm_health *health)
{
    cJSON *notes = cJSON_CreateArray();
    if (!health->head)
        return notes;
    LM_SCOPED struct lm_tree *tree =
        lm_tree_peek(lm_dataset_lake(health->dataset), health->table, health->head);
    struct lm_history *history = lm_history_new(health->table);
    if (tree && tree->deletes)
        lm_history_note_deletes(history);
    lm_history_add_warnings(history, health->head, notes);
    lm_history_free(history);
    if (tree && tree->duplicates) {
        g_autofree char *text = lm_tree_describe_duplicates(tree);
        g_autofree char *note = g_strconcat("duplicate: ", text, NULL);
        cJSON_AddItemToArray(notes, cJSON_CreateString(note));
    }
    return notes;
}
