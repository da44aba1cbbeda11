/* The request behind "lakemount ls": what one dataset is, and whose. It reads no manifest. */
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/contract/history.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/lake/mismatch.h"
#include "lakemount/query/history.h"
#include "lakemount/query/request.h"

/* The contract's word for it, else the property that engines use. */
static void set_description(cJSON *row, const char *key, const cJSON *contract,
                            const struct lm_metadata *metadata, const char *property)
{
    const cJSON *stated = lm_json_get(contract, key);
    g_autofree char *text =
        cJSON_IsObject(stated) ? lm_json_print(stated, false) : lm_json_text(stated, ", ");
    lm_json_set_string(row, key, *text ? text : lm_properties_get(metadata->properties, property));
}

static void describe_table(const struct lm_table *table, cJSON *row)
{
    const struct lm_metadata *metadata = table->metadata;
    const char *text = lm_contract_in_force(table, metadata->current_snapshot_id, NULL);
    g_autoptr(cJSON) contract = NULL;
    struct lm_error ignored;
    if (text)
        lm_json_parse(text, strlen(text), &contract, &ignored);
    bool fileset = lm_table_is_fileset(table);
    lm_json_set_string(row, "kind", fileset ? "files" : "table");
    set_description(row, "owner", contract, metadata, "owner");
    set_description(row, "purpose", contract, metadata, "comment");
    lm_json_set_int(row, "versions", (int64_t)metadata->snapshot_count);
    lm_json_set_string(row, "changed", lm_time_format(metadata->last_updated_ms).text);
    const struct lm_snapshot *head = lm_metadata_snapshot(metadata, metadata->current_snapshot_id);
    lm_json_set_id(row, "current", metadata->current_snapshot_id);
    lm_json_set_totals(row, table, head);
    cJSON_AddBoolToObject(row, "rows_before_deletes",
                          head && !fileset && lm_snapshot_count(head, "total-delete-files") > 0);
}

enum lm_code lm_answer_summary(struct lm_query_request *request, struct lm_error *err)
{
    struct lm_dataset *dataset = NULL;
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_query_dataset(request, request->arguments, &dataset, err));
    LM_TRY(lm_dataset_table(dataset, LM_FRESH, &table, err));
    lm_json_set_string(request->answer, "dataset", lm_dataset_name(dataset));
    if (table)
        describe_table(table, request->answer);
    else
        lm_json_set_int(request->answer, "versions", 0);
    return LM_OK;
}
