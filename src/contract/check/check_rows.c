#include <inttypes.h>

#include "contract/check/check_value.h"
#include "contract/check/key_set.h"
#include "lakemount/base/thread.h"
#include "lakemount/contract/values.h"
#include "lakemount/rows/text.h"

enum {
    KEY_MEMORY_BYTES = 64 << 20,
    PLACE_IN_TABLE = 1,
    MATCHES_PER_POLL = 64 /* a pattern may take long, so ask lm_cancelled this often */
};

struct checked_file {
    char *path;
    const char *unit;      /* "line" or "row" */
    int64_t places_before; /* a key's place is this plus its line or row */
};

struct lm_row_checker {
    const struct lm_contract *contract;
    struct lm_key_set *keys;
    GArray *files;
    int64_t last_place;
};

/* A field, its column in one batch, and the value last read from that. */
typedef struct subject {
    const struct lm_contract_field *field;
    const struct lm_field *column;
    const struct lm_vector *vector;
    char decimal_mark;
    GString *text;
    GString *key;
    struct lm_number number;
} subject;

static void subject_clear(struct subject *self)
{
    g_string_free(self->text, true);
    g_string_free(self->key, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(subject, subject_clear)

static struct subject subject_at(const struct lm_contract_field *field,
                                 const struct lm_checked_batch *batch, size_t index)
{
    const struct lm_vector *vector = batch->rows->children[index];
    return (struct subject){
        .field = field,
        .column = lm_field_at(batch->columns, index),
        .vector = vector,
        /* A directory's value comes as a dictionary of one, and is not spelled as cells are. */
        .decimal_mark = vector->dictionary ? 0 : batch->decimal_mark,
        .text = g_string_new(NULL),
        .key = g_string_new(NULL)};
}

static struct lm_bytes read_text(const struct subject *self, size_t row)
{
    struct lm_type type = self->vector->type;
    g_string_truncate(self->text, 0);
    if (type.kind == LM_TYPE_STRING) {
        struct lm_bytes bytes = lm_vector_bytes(self->vector, row);
        g_string_append_len(self->text, bytes.data, (gssize)bytes.length);
    } else if (lm_type_is_nested(type)) {
        lm_text_append_value(LM_TEXT_JSONL, self->column, self->vector, row, self->text);
    } else if (type.kind != LM_TYPE_OTHER) {
        struct lm_value value = lm_vector_value(self->vector, row);
        g_autofree char *text = lm_value_text(type, &value);
        g_string_append(self->text, text);
        lm_value_clear(&value);
    }
    return (struct lm_bytes){self->text->str, self->text->len};
}

/* Reads the number of an ordered field, and the text of any other. */
static enum lm_code read_value(struct subject *self, size_t row, struct lm_error *err)
{
    const struct lm_contract_field *field = self->field;
    enum lm_type_kind kind = self->vector->type.kind;
    if (kind < LM_TYPE_STRING && lm_contract_type_is_ordered(field->type)) {
        self->number = lm_number_from_row(self->vector, row);
        return LM_OK;
    }
    read_text(self, row);
    if (kind != LM_TYPE_STRING ||
        lm_contract_read(field, self->text->str, self->decimal_mark, &self->number))
        return LM_OK;
    return lm_refuse_type(field, self->text->str, err);
}

static void append_key(const struct subject *self, GString *key)
{
    lm_contract_append_key(self->field, (struct lm_bytes){self->text->str, self->text->len},
                           &self->number, key);
}

static char *violation(const struct subject *self, size_t row)
{
    const struct lm_contract_field *field = self->field;
    enum lm_type_kind kind = self->vector->type.kind;
    char *fault = lm_contract_range_violation(field, &self->number);
    if (!fault && (field->min_length >= 0 || field->max_length >= 0))
        fault = lm_contract_length_violation(
            field, kind == LM_TYPE_LIST || kind == LM_TYPE_MAP
                       ? self->vector->offsets[row + 1] - self->vector->offsets[row]
                       : lm_contract_length(field, read_text(self, row).data));
    if (!fault && field->allowed_keys) {
        append_key(self, g_string_truncate(self->key, 0));
        fault = lm_contract_enum_violation(field, self->key);
    }
    if (!fault && field->pattern)
        fault = lm_contract_pattern_violation(field, read_text(self, row));
    return fault;
}

static bool must_read_values(const struct subject *self)
{
    const struct lm_contract_field *field = self->field;
    for (enum lm_limit_kind kind = 0; kind < LM_LIMIT_KINDS; kind++)
        if (field->limits[kind].text)
            return true;
    return field->allowed_keys || field->pattern || field->min_length >= 0 ||
           field->max_length >= 0 ||
           (self->vector->type.kind == LM_TYPE_STRING &&
            (field->format || field->type > LM_CONTRACT_STRING));
}

static enum lm_code check_row(struct subject *self, size_t row, bool read, struct lm_error *err)
{
    const struct lm_contract_field *field = self->field;
    if (lm_vector_is_null(self->vector, row))
        return field->required
                   ? lm_refuse_value(field->name, "", "is missing, but a value is required", err)
                   : LM_OK;
    if (!read)
        return LM_OK;
    if (field->pattern && row % MATCHES_PER_POLL == 0 && lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted while checking it");
    LM_TRY(read_value(self, row, err));
    g_autofree char *fault = violation(self, row);
    return fault ? lm_refuse_value(field->name, read_text(self, row).data, fault, err) : LM_OK;
}

enum lm_code lm_check_value(const struct lm_contract_field *field, struct lm_type type,
                            const struct lm_value *value, struct lm_error *err)
{
    LM_SCOPED struct lm_vector *one = lm_vector_new(type, 0, 1);
    lm_vector_append_value(one, value);
    g_auto(subject) self = {
        .field = field, .vector = one, .text = g_string_new(NULL), .key = g_string_new(NULL)};
    return check_row(&self, 0, true, err);
}

static int64_t position_of(const struct lm_checked_batch *batch, size_t row)
{
    return batch->lines ? batch->lines[row] : batch->first_row + (int64_t)row + 1;
}

static enum lm_code name_position(const struct lm_checked_batch *batch, size_t row,
                                  struct lm_error *err)
{
    return lm_error_wrap(err, "%s %" PRId64, batch->lines ? "line" : "row",
                         position_of(batch, row));
}

enum lm_code lm_check_values(const struct lm_row_checker *checker,
                             const struct lm_checked_batch *batch, struct lm_error *err)
{
    /* Each column is checked as far as the earliest fault so far, which is the one to report. */
    size_t end = batch->rows->length;
    for (size_t i = 0; i < batch->rows->child_count; i++) {
        const struct lm_contract_field *field =
            lm_contract_field(checker->contract, lm_field_at(batch->columns, i)->name);
        if (!field)
            continue;
        g_auto(subject) self = subject_at(field, batch, i);
        bool read = must_read_values(&self);
        for (size_t row = 0; (read || (field->required && self.vector->nulls)) && row < end; row++)
            if (check_row(&self, row, read, err) != LM_OK)
                end = row;
    }
    return end < batch->rows->length ? name_position(batch, end, err) : LM_OK;
}

static enum lm_code refuse_duplicate(const struct lm_row_checker *checker,
                                     const struct lm_contract_key *key, const GArray *parts,
                                     size_t row, int64_t earlier, struct lm_error *err)
{
    g_autoptr(GString) values = g_string_new(NULL);
    for (size_t i = 0; i < parts->len; i++)
        g_string_append_printf(
            values, "%s\"%.80s\"", i ? ", " : "",
            (const char *)read_text(&g_array_index(parts, struct subject, i), row).data);
    if (earlier == PLACE_IN_TABLE)
        return lm_fail(err, LM_INVALID,
                       "%s: %s is a duplicate of a row that the table already has; remove it",
                       key->label, values->str);
    const struct checked_file *file =
        &g_array_index(checker->files, struct checked_file, checker->files->len - 1);
    while (file->places_before >= earlier)
        file--;
    return lm_fail(err, LM_INVALID,
                   "%s: %s is a duplicate of %s %" PRId64 " of %s; remove one of the rows",
                   key->label, values->str, file->unit, earlier - file->places_before, file->path);
}

static int64_t place_of(struct lm_row_checker *checker, const struct lm_checked_batch *batch,
                        size_t row)
{
    if (!batch->path)
        return PLACE_IN_TABLE;
    const struct checked_file *file =
        &g_array_index(checker->files, struct checked_file, checker->files->len - 1);
    int64_t place = file->places_before + position_of(batch, row);
    checker->last_place = MAX(checker->last_place, place);
    return MIN(place, UINT32_MAX);
}

static enum lm_code check_key(struct lm_row_checker *checker, size_t index, const GArray *parts,
                              const struct lm_checked_batch *batch, size_t row,
                              struct lm_error *err)
{
    GString *key = g_string_truncate(g_array_index(parts, struct subject, 0).key, 0);
    g_string_append_c(key, (char)index);
    for (size_t i = 0; i < parts->len; i++) {
        struct subject *part = &g_array_index(parts, struct subject, i);
        /* As in SQL, no missing value equals another. Text of the wrong type equals none either. */
        if (lm_vector_is_null(part->vector, row) || read_value(part, row, err) != LM_OK)
            return LM_OK;
        append_key(part, key);
    }
    uint32_t earlier = 0;
    LM_TRY(
        lm_key_set_add(checker->keys, key, (uint32_t)place_of(checker, batch, row), &earlier, err));
    if (!earlier || !batch->path)
        return LM_OK;
    return refuse_duplicate(checker, checker->contract->keys->pdata[index], parts, row, earlier,
                            err);
}

/* A subject for each field of the key that the batch has. */
static GArray *parts_of(const struct lm_contract *contract, const struct lm_contract_key *key,
                        const struct lm_checked_batch *batch)
{
    GArray *parts = g_array_new(false, false, sizeof(struct subject));
    g_array_set_clear_func(parts, (GDestroyNotify)subject_clear);
    for (size_t i = 0; i < key->count; i++) {
        const struct lm_contract_field *field = &contract->fields[key->fields[i]];
        guint index = 0;
        if (g_ptr_array_find(batch->columns->children, lm_field_child(batch->columns, field->name),
                             &index)) {
            struct subject part = subject_at(field, batch, index);
            g_array_append_val(parts, part);
        }
    }
    return parts;
}

static void enter_file(struct lm_row_checker *checker, const struct lm_checked_batch *batch)
{
    GArray *files = checker->files;
    if (files->len > 0 &&
        strcmp(g_array_index(files, struct checked_file, files->len - 1).path, batch->path) == 0)
        return;
    struct checked_file file = {g_strdup(batch->path), batch->lines ? "line" : "row",
                                checker->last_place};
    g_array_append_val(files, file);
}

enum lm_code lm_check_keys(struct lm_row_checker *checker, const struct lm_checked_batch *batch,
                           struct lm_error *err)
{
    const GPtrArray *keys = checker->contract->keys;
    if (batch->path)
        enter_file(checker, batch);
    for (size_t i = 0; i < keys->len; i++) {
        const struct lm_contract_key *key = keys->pdata[i];
        g_autoptr(GArray) parts = parts_of(checker->contract, key, batch);
        for (size_t row = 0; parts->len == key->count && row < batch->rows->length; row++)
            if (check_key(checker, i, parts, batch, row, err) != LM_OK)
                return name_position(batch, row, err);
    }
    return LM_OK;
}

static void clear_file(void *file)
{
    g_free(((struct checked_file *)file)->path);
}

struct lm_row_checker *lm_row_checker_new(const struct lm_contract *contract, int scratch_fd)
{
    struct lm_row_checker *checker = g_new(struct lm_row_checker, 1);
    *checker = (struct lm_row_checker){contract, lm_key_set_new(scratch_fd, KEY_MEMORY_BYTES),
                                       g_array_new(false, false, sizeof(struct checked_file)),
                                       PLACE_IN_TABLE};
    g_array_set_clear_func(checker->files, clear_file);
    return checker;
}

void lm_row_checker_free(struct lm_row_checker *checker)
{
    if (!checker)
        return;
    lm_key_set_free(checker->keys);
    g_array_unref(checker->files);
    g_free(checker);
}
