#include "publish/convert/convert.h"

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/rows/write/data_writer.h"
#include "lakemount/stage/record.h"

enum {
    LONGEST_STEM = 100
};

struct lm_conversion *lm_conversion_new(void)
{
    struct lm_conversion *conversion = g_new0(struct lm_conversion, 1);
    conversion->files = g_array_new(FALSE, FALSE, sizeof(struct lm_staged_file));
    conversion->entries = g_array_new(FALSE, FALSE, sizeof(struct lm_new_file));
    conversion->source_rows = g_array_new(FALSE, TRUE, sizeof(int64_t));
    conversion->notes = g_ptr_array_new_with_free_func(g_free);
    g_array_set_clear_func(conversion->files, (GDestroyNotify)lm_staged_file_clear);
    g_array_set_clear_func(conversion->entries, (GDestroyNotify)lm_new_file_clear);
    return conversion;
}

void lm_conversion_free(struct lm_conversion *conversion)
{
    if (!conversion)
        return;
    g_free(conversion->key);
    g_clear_pointer(&conversion->schema, lm_schema_free);
    g_array_unref(conversion->files);
    g_array_unref(conversion->entries);
    g_array_unref(conversion->source_rows);
    g_ptr_array_unref(conversion->notes);
    g_free(conversion);
}

static char *key_of(const struct lm_conversion_request *request)
{
    g_autoptr(cJSON) facts = cJSON_CreateArray();
    g_autoptr(cJSON) spec = lm_spec_to_json(request->spec);
    cJSON_AddItemReferenceToArray(facts, lm_json_get(spec, "fields"));
    if (request->contract)
        cJSON_AddItemReferenceToArray(facts, request->contract->json);
    for (guint i = 0; i < request->sources->len; i++) {
        const struct lm_staged_file *source = request->sources->pdata[i];
        lm_json_set_string(lm_json_append_object(facts), source->path, source->sha256 ?: "");
    }
    g_autofree char *text = lm_json_print(facts, false);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

/* Whether files written with the one's columns hold what they would with the other's. */
static bool reads_as(const struct lm_field *written, const struct lm_field *now)
{
    guint found = 0;
    for (guint i = 0; i < now->children->len; i++) {
        const struct lm_field *field = lm_field_at(now, i);
        const struct lm_field *before = lm_field_child(written, field->name);
        if (!before && (field->required || lm_json_get(field->source, "write-default") ||
                        lm_json_get(field->source, "initial-default")))
            return false;
        if (before && (before->id != field->id || field->required > before->required ||
                       !lm_type_promotes(before->type, field->type) || !reads_as(before, field)))
            return false;
        found += before != NULL;
    }
    return found == written->children->len;
}

bool lm_conversion_serves(const struct lm_conversion *conversion,
                          const struct lm_conversion_request *request)
{
    g_autofree char *key = key_of(request);
    return g_str_equal(conversion->key, key) &&
           reads_as(conversion->schema->root, request->schema->root);
}

struct run {
    const struct lm_conversion_request *request;
    struct lm_conversion *conversion;
    const char *directory;
    struct lm_scratch_buffer *metrics;
    struct lm_row_checker *checker;
    struct lm_data_writer *writer;
    int64_t *rows; /* of the source being read */
};

static enum lm_code write_batch(void *context, const struct lm_vector *batch, struct lm_error *err)
{
    struct run *run = context;
    *run->rows += (int64_t)batch->length;
    enum lm_code code = lm_data_writer_add(run->writer, batch, err);
    return code == LM_NO_SPACE ? lm_state_failure(code, err) : code;
}

/* Where the output of a source is shown: in its partitions, else in the source's directory. */
static char *output_directory(const struct run *run, guint index)
{
    const char *path = ((const struct lm_staged_file *)run->request->sources->pdata[index])->path;
    return g_strndup(path, lm_spec_is_unpartitioned(run->request->spec)
                               ? (size_t)(lm_location_base(path) - path)
                               : 0);
}

/* "ledger-3fa9c01b77de" for ledger.csv.gz. It is new each time, so appends never collide. */
static char *output_prefix(const struct lm_staged_file *source)
{
    const char *name = lm_location_base(source->path);
    uint8_t random[6];
    lm_random_bytes(random, sizeof random);
    g_autofree char *id = lm_text_hex(random, sizeof random);
    return g_strdup_printf(
        "%.*s-%s", (int)MIN(strcspn(name, "."), lm_utf8_prefix(name, LONGEST_STEM)), name, id);
}

static enum lm_code collect_files(struct run *run, const char *shown_in, struct lm_error *err)
{
    g_autoptr(GArray) entries = NULL;
    enum lm_code code = lm_data_writer_finish(run->writer, &entries, err);
    LM_TRY(code == LM_NO_SPACE ? lm_state_failure(code, err) : code);
    for (guint i = 0; i < entries->len; i++) {
        struct lm_new_file *entry = &g_array_index(entries, struct lm_new_file, i);
        struct lm_staged_file file = {
            .path = g_strconcat(shown_in, entry->location, NULL),
            .size = (uint64_t)entry->size,
            .local_path = g_strconcat("../" LM_CONVERTED_DIRECTORY "/", entry->location, NULL)};
        g_array_append_val(run->conversion->files, file);
        g_array_append_vals(run->conversion->entries, entry, 1);
        *entry = (struct lm_new_file){0};
    }
    return LM_OK;
}

/* Converts the source at *next, and those after it whose output shares its directory. */
static enum lm_code convert_group(struct run *run, guint *next, struct lm_error *err)
{
    const struct lm_conversion_request *request = run->request;
    const struct lm_field *columns = request->schema->root;
    g_autofree char *shown_in = output_directory(run, *next);
    g_autofree char *prefix = output_prefix(request->sources->pdata[*next]);
    struct lm_data_writer_options options = {columns,         request->spec,  request->properties,
                                             request->budget, run->directory, prefix,
                                             run->metrics};
    g_autoptr(lm_data_writer) writer = NULL;
    LM_TRY(lm_data_writer_new(&options, &writer, err));
    run->writer = writer;
    struct lm_row_reading reading = {.input = {request->contract, columns, request->budget,
                                               run->conversion->notes, request->is_new_table},
                                     .columns = columns,
                                     .checker = run->checker,
                                     .sink = {write_batch, run}};
    for (; *next < request->sources->len; ++*next) {
        g_autofree char *directory = output_directory(run, *next);
        if (!g_str_equal(directory, shown_in))
            break;
        run->rows = &g_array_index(run->conversion->source_rows, int64_t, *next);
        LM_TRY(
            lm_staged_read_rows(&reading, request->stage->fd, request->sources->pdata[*next], err));
    }
    return collect_files(run, shown_in, err);
}

/* One file can't be hashed on several cores, so that goes on beside the conversion. */
static enum lm_code convert_or_hash(void *context, size_t task, struct lm_error *err)
{
    struct run *run = context;
    const struct lm_conversion_request *request = run->request;
    if (task == 1)
        return lm_staged_hash_each(request->stage->fd, request->sources, err);
    for (guint next = 0; next < request->sources->len;)
        LM_TRY(convert_group(run, &next, err));
    return LM_OK;
}

static enum lm_code convert(const struct lm_conversion_request *request, const char *directory,
                            struct lm_conversion *conversion, struct lm_error *err)
{
    LM_TRY(lm_state_failure(lm_remove_recursively(directory, err), err));
    LM_TRY(lm_state_failure(lm_directory_make_private(directory, err), err));
    conversion->schema = lm_schema_copy(request->schema);
    g_array_set_size(conversion->source_rows, request->sources->len);
    g_autoptr(lm_row_checker) checker =
        request->contract ? lm_row_checker_new(request->contract, request->stage->fd) : NULL;
    LM_SCOPED struct lm_scratch_buffer *metrics = lm_scratch_buffer_new();
    struct run run = {request, conversion, directory, metrics, .checker = checker};
    LM_TRY(lm_parallel(2, 2, convert_or_hash, &run, err));
    conversion->key = key_of(request);
    return lm_conversion_save(request->stage, conversion, err);
}

enum lm_code lm_convert(const struct lm_conversion_request *request,
                        struct lm_conversion **conversion, struct lm_error *err)
{
    g_autoptr(lm_conversion) saved = lm_conversion_load(request->stage, request->properties);
    if (saved)
        LM_TRY(lm_staged_hash_each(request->stage->fd, request->sources, err));
    if (saved && lm_conversion_serves(saved, request) &&
        saved->source_rows->len == request->sources->len) {
        *conversion = g_steal_pointer(&saved);
        return LM_OK;
    }
    g_autofree char *directory =
        g_build_filename(request->stage->directory, LM_CONVERTED_DIRECTORY, NULL);
    g_autoptr(lm_conversion) made = lm_conversion_new();
    if (convert(request, directory, made, err) != LM_OK) {
        struct lm_error ignored;
        lm_remove_recursively(directory, &ignored);
        return err->code;
    }
    *conversion = g_steal_pointer(&made);
    return LM_OK;
}
