#include "lakemount/base/text.h"
#include "lakemount/rows/diff/report.h"
#include "lakemount/rows/text.h"

/* Escapes what has been appended since start, if it is for a terminal. */
static void make_printable(const struct lm_diff_style *style, size_t start, GString *out)
{
    if (!style->printable)
        return;
    g_autoptr(GString) raw = g_string_new_len(out->str + start, (gssize)(out->len - start));
    g_string_truncate(out, start);
    for (size_t at = 0; at <= raw->len; at += strlen(raw->str + at) + 1) {
        g_autofree char *printable = lm_text_printable(raw->str + at);
        g_string_append(g_string_append(out, at > 0 ? "\\x00" : ""), printable);
    }
}

static void append_value(const struct lm_diff_style *style, const struct lm_field *field,
                         const struct lm_vector *vector, GString *out)
{
    size_t start = out->len;
    lm_text_append_value(style->json ? LM_TEXT_JSONL : LM_TEXT_TSV, field, vector, 0, out);
    make_printable(style, start, out);
}

static void append_name(const struct lm_diff_style *style, const char *name, GString *out)
{
    size_t start = out->len;
    lm_text_append_tsv(out, name);
    make_printable(style, start, out);
}

void lm_diff_append_header(const struct lm_diff_style *style, GString *out)
{
    if (style->json)
        return;
    g_string_append_c(out, '@');
    for (guint i = 0; i < style->columns->children->len; i++)
        append_name(style, lm_field_at(style->columns, i)->name, g_string_append_c(out, '\t'));
    g_string_append_c(out, '\n');
}

static void append_text_pair(const struct lm_diff_style *style, const struct lm_row_change *change,
                             GString *out)
{
    g_string_append_c(out, '~');
    for (guint i = 0; i < style->key->len; i++) {
        const struct lm_key_column *column = &g_array_index(style->key, struct lm_key_column, i);
        append_name(style, column->name, g_string_append_c(out, '\t'));
        append_value(style, column->field, lm_key_column_vector(column, change->to),
                     g_string_append_c(out, '='));
    }
    for (guint i = 0; i < style->columns->children->len; i++) {
        const struct lm_field *field = lm_field_at(style->columns, i);
        if (!change->changed[i])
            continue;
        append_name(style, field->name, g_string_append_c(out, '\t'));
        append_value(style, field, change->from->children[i], g_string_append(out, ": "));
        append_value(style, field, change->to->children[i], g_string_append(out, " -> "));
    }
}

static void append_text_row(const struct lm_diff_style *style, const struct lm_row_change *change,
                            GString *out)
{
    const struct lm_vector *row = change->to ? change->to : change->from;
    g_string_append_c(out, change->to ? '+' : '-');
    for (guint i = 0; i < style->columns->children->len; i++)
        append_value(style, lm_field_at(style->columns, i), row->children[i],
                     g_string_append_c(out, '\t'));
}

static void append_changed_names(const struct lm_diff_style *style, const bool *changed,
                                 GString *out)
{
    g_autoptr(cJSON) names = cJSON_CreateArray();
    for (guint i = 0; i < style->columns->children->len; i++) {
        if (changed[i])
            cJSON_AddItemToArray(names, cJSON_CreateString(lm_field_at(style->columns, i)->name));
    }
    g_autofree char *text = lm_json_print(names, false);
    g_string_append(out, text);
}

static void append_json(const struct lm_diff_style *style, const struct lm_row_change *change,
                        GString *out)
{
    static const char *const starts[] = {
        [LM_ROW_REMOVED] = "{\"change\":\"removed\"",
        [LM_ROW_ADDED] = "{\"change\":\"added\"",
        [LM_ROW_CHANGED] = "{\"change\":\"changed\"",
    };
    g_string_append(out, starts[change->kind]);
    if (change->changed)
        append_changed_names(style, change->changed, g_string_append(out, ",\"columns\":"));
    if (change->from)
        append_value(style, style->columns, change->from, g_string_append(out, ",\"from\":"));
    if (change->to)
        append_value(style, style->columns, change->to, g_string_append(out, ",\"to\":"));
    g_string_append_c(out, '}');
}

void lm_diff_append_change(const struct lm_diff_style *style, const struct lm_row_change *change,
                           GString *out)
{
    if (style->json)
        append_json(style, change, out);
    else if (change->kind == LM_ROW_CHANGED)
        append_text_pair(style, change, out);
    else
        append_text_row(style, change, out);
    g_string_append_c(out, '\n');
}
