/* Objects that a stage has uploaded and that no commit has come to use. */
#include <string.h>

#include "lakemount/base/file.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/stage/journal.h"
#include "lakemount/stage/record.h"

#define NOTE_PREFIX "upload-"

/* The names of an upload's notes start with this. */
static char *note_stem(const char *upload)
{
    return g_strdup_printf(NOTE_PREFIX "%.*s.", (int)strcspn(upload, "/"), upload);
}

enum lm_code lm_uploads_note(struct lm_stage *stage, const char *upload, size_t part,
                             GPtrArray *locations, struct lm_error *err)
{
    g_autofree char *stem = note_stem(upload);
    g_autofree char *name = g_strdup_printf("%s%zu.json", stem, part);
    g_autoptr(cJSON) record = lm_record_new();
    lm_json_set(record, "objects",
                cJSON_CreateStringArray((const char **)locations->pdata, (int)locations->len));
    /* Losing it to a power cut only leaves unused objects behind. */
    return lm_record_write_unsynced(stage->directory, name, record, err);
}

static enum lm_code list_notes(const struct lm_stage *stage, GPtrArray **notes,
                               struct lm_error *err)
{
    LM_TRY(lm_state_failure(lm_directory_list(stage->directory, notes, err), err));
    for (guint i = (*notes)->len; i-- > 0;) {
        if (!g_str_has_prefix((*notes)->pdata[i], NOTE_PREFIX))
            g_ptr_array_remove_index(*notes, i);
    }
    return LM_OK;
}

bool lm_uploads_exist(const struct lm_stage *stage)
{
    struct lm_error err;
    g_autoptr(GPtrArray) notes = NULL;
    return list_notes(stage, &notes, &err) != LM_OK || notes->len > 0;
}

bool lm_uploads_names(const struct lm_stage *stage, GHashTable *names)
{
    struct lm_error err;
    g_autoptr(GPtrArray) notes = NULL;
    if (list_notes(stage, &notes, &err) != LM_OK)
        return false;
    for (guint i = 0; i < notes->len; i++) {
        const char *name = (const char *)notes->pdata[i] + strlen(NOTE_PREFIX);
        g_hash_table_add(names, g_strndup(name, strcspn(name, ".")));
    }
    return notes->len > 0;
}

static enum lm_code delete_noted(struct lm_stage *stage, struct lm_store *store, const char *note,
                                 struct lm_error *err)
{
    g_autoptr(cJSON) record = NULL;
    enum lm_code code = lm_record_read(stage->directory, note, &record, err);
    if (code != LM_OK && code != LM_CORRUPT)
        return lm_state_failure(code, err);
    g_autoptr(GPtrArray) locations = g_ptr_array_new();
    const cJSON *objects = lm_json_get(record, "objects");
    for (const cJSON *item = objects ? objects->child : NULL; item; item = item->next) {
        if (cJSON_IsString(item))
            g_ptr_array_add(locations, item->valuestring);
    }
    LM_TRY(lm_objects_delete(store, locations, err));
    return lm_record_remove(stage->directory, note, err);
}

enum lm_code lm_uploads_delete(struct lm_stage *stage, struct lm_store *store, const char *spared,
                               struct lm_error *err)
{
    g_autofree char *spared_stem = spared ? note_stem(spared) : NULL;
    g_autoptr(GPtrArray) notes = NULL;
    LM_TRY(list_notes(stage, &notes, err));
    for (guint i = 0; i < notes->len; i++) {
        if (!spared_stem || !g_str_has_prefix(notes->pdata[i], spared_stem))
            LM_TRY(delete_noted(stage, store, notes->pdata[i], err));
    }
    return LM_OK;
}

/* Before a first publish, only a draft leads to the place where the objects went. */
static enum lm_code any_draft(struct lm_dataset *dataset, struct lm_table **draft,
                              struct lm_error *err)
{
    struct lm_schema *schema = lm_fileset_schema();
    struct lm_spec *spec = lm_spec_new(0);
    enum lm_code code = lm_catalog_create(
        lm_dataset_options(dataset)->catalog, lm_dataset_name(dataset),
        &(struct lm_table_definition){.schema = schema, .spec = spec}, draft, err);
    lm_spec_free(spec);
    lm_schema_free(schema);
    return code;
}

enum lm_code lm_uploads_abandon(struct lm_stage *stage, struct lm_dataset *dataset,
                                struct lm_error *err)
{
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_as_io_error(lm_dataset_table(dataset, LM_RECENT, &table, err), err));
    if (!table)
        LM_TRY(lm_as_io_error(any_draft(dataset, &table, err), err));
    return lm_uploads_delete(stage, table->store, NULL, err);
}

enum lm_code lm_uploads_forget(struct lm_stage *stage, struct lm_error *err)
{
    g_autoptr(GPtrArray) notes = NULL;
    LM_TRY(list_notes(stage, &notes, err));
    for (guint i = 0; i < notes->len; i++)
        LM_TRY(lm_record_remove(stage->directory, notes->pdata[i], err));
    return LM_OK;
}
