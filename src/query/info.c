#include "lakemount/base/text.h"
#include "lakemount/contract/history.h"
#include "lakemount/query/history.h"
#include "lakemount/query/query.h"

/* Scripts pick these by number, so a new one goes at the end. */
static const char *const history_columns[] = {
    "id",      "time",   "operation", "files",    "rows", "bytes",  "refs",  "author",
    "message", "parent", "status",    "contract", "code", "inputs", "notes",
};

static void append_history_cell(const cJSON *row, const char *column, GString *out)
{
    bool is_prose = g_str_equal(column, "notes");
    g_autofree char *text = lm_json_text(lm_json_get(row, column), is_prose ? "; " : ",");
    g_autoptr(GString) cell = g_string_new(NULL);
    lm_text_append_tsv(cell, text);
    g_autofree char *printable = lm_text_printable(cell->str);
    g_string_append(out, printable);
}

void lm_info_append_history(const struct lm_table *table, GString *out)
{
    const size_t last = G_N_ELEMENTS(history_columns) - 1;
    for (size_t column = 0; column <= last; column++)
        g_string_append_printf(out, "%s%c", history_columns[column], column < last ? '\t' : '\n');
    if (!table)
        return;
    struct lm_history *history = lm_history_new(table);
    g_autoptr(GPtrArray) snapshots = lm_snapshots_by_time(table);
    for (guint i = 0; i < snapshots->len; i++) {
        g_autoptr(cJSON) row = lm_history_describe(history, snapshots->pdata[i]);
        for (size_t column = 0; column <= last; column++) {
            append_history_cell(row, history_columns[column], out);
            g_string_append_c(out, column < last ? '\t' : '\n');
        }
    }
    lm_history_free(history);
}

/* What is absent is an empty object, so that each file always parses. */
static void append_json_text(const char *text, GString *out)
{
    g_string_append(out, text ? text : "{}");
    if (!g_str_has_suffix(out->str, "\n"))
        g_string_append_c(out, '\n');
}

void lm_info_append_schema(const struct lm_table *table, GString *out)
{
    g_autoptr(cJSON) schema = table ? lm_schema_to_json(table->metadata->schema) : NULL;
    g_autofree char *text = schema ? lm_json_print(schema, true) : NULL;
    append_json_text(text, out);
}

void lm_info_append_contract(const struct lm_table *table, GString *out)
{
    append_json_text(table ? lm_contract_in_force(table, table->metadata->current_snapshot_id, NULL)
                           : NULL,
                     out);
}

void lm_info_append_metadata(const struct lm_table *table, GString *out)
{
    if (table)
        g_string_append_len(out, table->metadata->text->str, table->metadata->text->len);
    else
        append_json_text(NULL, out);
}
