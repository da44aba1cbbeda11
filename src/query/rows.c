/* The request behind "lakemount cat". Each answer's body is the next part of the text. */
#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"
#include "lakemount/lake/version.h"
#include "lakemount/query/request.h"
#include "lakemount/rows/text.h"

enum {
    PAGE_BYTES = 256 << 10, /* an answer goes out once it has this much */
    PAGE_MS = 50,           /* or has taken this long */
};

struct text_cursor {
    struct lm_shared shared;
    struct lm_scan *scan;
    struct lm_text_options text;
    struct lm_row_stream *stream; /* NULL for the header alone */
    int64_t pages;
};

static void destroy_cursor(void *object)
{
    struct text_cursor *cursor = object;
    lm_row_stream_free(cursor->stream);
    lm_unref(cursor->scan);
    g_free(cursor);
}

static enum lm_code refuse_column(const struct lm_field *root, const char *name,
                                  struct lm_error *err)
{
    g_autofree const char **names = g_new0(const char *, root->children->len + 1);
    for (size_t i = 0; i < root->children->len; i++)
        names[i] = lm_field_at(root, i)->name;
    const char *meant = lm_text_suggest(name, names);
    if (meant)
        return lm_fail(err, LM_INVALID, "this version has no column \"%s\"; did you mean %s?", name,
                       meant);
    g_autofree char *all = g_strjoinv(", ", (char **)names);
    return lm_fail(err, LM_INVALID, "this version has no column \"%s\"; it has %s", name, all);
}

/* The longest run of words that names a column wins, so that a name may hold commas. */
static const struct lm_field *take_column(const struct lm_field *root, const char **list)
{
    const struct lm_field *found = NULL;
    const char *start = *list;
    for (size_t i = 0; i < root->children->len; i++) {
        const struct lm_field *column = lm_field_at(root, i);
        size_t length = strlen(column->name);
        if (strncmp(start, column->name, length) == 0 && strchr(",", start[length]) &&
            start + length >= *list) {
            found = column;
            *list = start + length;
        }
    }
    return found;
}

static enum lm_code choose_columns(const struct lm_field *root, const char *list,
                                   struct lm_field **columns, struct lm_error *err)
{
    *columns = list ? lm_field_new(root->id, root->name, true, root->type) : lm_field_copy(root);
    for (; list; list = *list ? list + 1 + strspn(list + 1, " ") : NULL) {
        const struct lm_field *column = take_column(root, &list);
        if (!column) {
            g_autofree char *name = g_strndup(list, strcspn(list, ","));
            return refuse_column(root, name, err);
        }
        if (lm_field_child(*columns, column->name))
            return lm_fail(err, LM_INVALID, "the column %s is named twice", column->name);
        g_ptr_array_add((*columns)->children, lm_field_copy(column));
    }
    return LM_OK;
}

static enum lm_code start_stream(struct lm_query_request *request, const struct lm_tree *tree,
                                 struct text_cursor *cursor, struct lm_error *err)
{
    g_autoptr(GPtrArray) entries = NULL;
    LM_TRY(
        lm_tree_data_files_at(tree, lm_json_string(request->arguments, "within"), &entries, err));
    int64_t limit = lm_json_int(request->arguments, "limit", -1);
    if (limit == 0)
        return LM_OK;
    struct lm_row_stream_options options = {.scan = cursor->scan,
                                            .entries = (const struct lm_entry **)entries->pdata,
                                            .count = entries->len,
                                            .limit = MAX(limit, 0),
                                            .mapper = lm_text_mapper(&cursor->text)};
    return lm_row_stream_new(&options, &cursor->stream, err);
}

static enum lm_code start(struct lm_query_request *request, struct text_cursor *cursor,
                          struct lm_error *err)
{
    const char *format = lm_json_string(request->arguments, "format");
    if (!lm_text_format_parse(format ? format : "csv", &cursor->text.format))
        return lm_fail(err, LM_INVALID,
                       "\"%s\" is not a format of text; give csv, tsv, jsonl or excel", format);
    LM_SCOPED_VERSION struct lm_version version = {0};
    LM_TRY(lm_query_version(request, request->arguments, &version, err));
    if (!version.table)
        return lm_fail(err, LM_NOT_FOUND, "%s has no columns yet, since nothing has been published",
                       lm_dataset_name(version.dataset));
    g_autoptr(lm_field) columns = NULL;
    LM_TRY(choose_columns(version.schema->root, lm_json_string(request->arguments, "columns"),
                          &columns, err));
    struct lm_lake *lake = request->context->lake;
    LM_SCOPED struct lm_tree *tree = NULL;
    if (version.snapshot) {
        LM_TRY(lm_tree_get(lake, version.table, version.snapshot, &tree, err));
        LM_TRY(lm_tree_scan(lake, version.table, tree, columns, &cursor->scan, err));
    }
    cursor->text.columns = tree ? lm_scan_columns(cursor->scan) : columns;
    if (!cJSON_IsFalse(lm_json_get(request->arguments, "header"))) {
        g_queue_push_tail(&request->body, g_string_new(NULL));
        lm_text_append_header(&cursor->text, g_queue_peek_tail(&request->body));
    }
    return tree ? start_stream(request, tree, cursor, err) : LM_OK;
}

static enum lm_code fill_page(struct lm_query_request *request, struct text_cursor *cursor,
                              struct lm_error *err)
{
    int64_t deadline_ms = lm_monotonic_ms() + PAGE_MS;
    for (uint64_t bytes = 0;
         bytes == 0 || (bytes < PAGE_BYTES && lm_monotonic_ms() < deadline_ms);) {
        LM_SCOPED_PIECE struct lm_row_piece piece = {0};
        if (lm_row_stream_next(cursor->stream, &piece, err) != LM_OK) {
            if (bytes == 0)
                return err->code;
            break; /* The rows before a failure go out first, and the stream repeats it. */
        }
        if (piece.rows == 0)
            return LM_OK;
        bytes += piece.length;
        g_queue_push_tail(&request->body, g_steal_pointer(&piece.bytes));
    }
    lm_json_set_int(request->answer, "next", ++cursor->pages);
    return LM_OK;
}

enum lm_code lm_answer_rows(struct lm_query_request *request, struct lm_error *err)
{
    int64_t page = lm_json_int(request->arguments, "offset", 0);
    LM_SCOPED struct text_cursor *cursor = g_steal_pointer(request->kept);
    if (page == 0) {
        lm_unref(cursor);
        cursor = g_new0(struct text_cursor, 1);
        lm_shared_init(&cursor->shared, destroy_cursor);
        LM_TRY(start(request, cursor, err));
    } else if (!cursor || cursor->shared.destroy != destroy_cursor || cursor->pages != page) {
        return lm_fail(err, LM_INVALID,
                       "rows are read in order on one handle; give the last answer's \"next\" as "
                       "\"offset\", or start again");
    }
    if (cursor->stream)
        LM_TRY(fill_page(request, cursor, err));
    if (lm_json_get(request->answer, "next"))
        *request->kept = g_steal_pointer(&cursor);
    return LM_OK;
}
