#include "publish/check/inspect.h"

#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/check/check.h"
#include "publish/check/table.h"
#include "publish/convert/read.h"

/* A contract under another name is just a file, and nothing is checked against it. */
static void note_misnamed_contract(const struct lm_inspect_request *request, GPtrArray *notes)
{
    static const char *const names[] = {"contract.json", "_contract.json", "_contract.json.txt",
                                        NULL};
    for (size_t i = 0; i < request->file_count; i++) {
        const char *path = request->files[i].path;
        for (const char *const *name = names; *name; name++) {
            if (g_ascii_strcasecmp(lm_location_base(path), *name) == 0) {
                lm_note(notes,
                        "%s is not taken as a contract; that must be named _contract.json, at the "
                        "top of the stage",
                        path);
                return;
            }
        }
    }
}

static enum lm_code inspect(const struct lm_inspect_request *request, lm_inspector inspector,
                            struct lm_inspection *inspection, struct lm_error *err)
{
    LM_TRY(lm_settle_contract(request, inspection, &inspection->contract, err));
    if (!request->staged_contract)
        note_misnamed_contract(request, inspection->notes);
    return inspector(request, inspection->contract, inspection, err);
}

static bool conversion_may_cure(const struct lm_inspect_request *request)
{
    for (size_t i = 0; i < request->file_count; i++) {
        /* Choosing its types would take a pass over the whole file. */
        if (lm_staged_format(request->stage_fd, &request->files[i]) == LM_ROWS_TEXT)
            return true;
    }
    struct lm_inspect_request converting = *request;
    converting.convert = true;
    struct lm_inspection *inspection = NULL;
    struct lm_error ignored;
    enum lm_code code = lm_inspect(&converting, lm_inspect_table, &inspection, &ignored);
    lm_inspection_free(inspection);
    return code == LM_OK;
}

enum lm_code lm_inspect(const struct lm_inspect_request *request, lm_inspector inspector,
                        struct lm_inspection **inspection, struct lm_error *err)
{
    struct lm_inspection *result = g_new0(struct lm_inspection, 1);
    result->properties = lm_properties_new();
    result->summary = lm_properties_new();
    result->changes = g_ptr_array_new_with_free_func(g_free);
    result->notes = g_ptr_array_new_with_free_func(g_free);
    if (inspect(request, inspector, result, err) != LM_OK) {
        lm_inspection_free(result);
        if (err->code != LM_CANCELLED && inspector == lm_inspect_table && !request->convert &&
            conversion_may_cure(request))
            return lm_fail(err, err->code, "%s; or add convert=yes to have it rewritten",
                           err->text);
        return err->code;
    }
    *inspection = result;
    return LM_OK;
}

void lm_inspection_inherit(struct lm_inspection *inspection, struct lm_inspection *earlier)
{
    g_free(inspection->types);
    inspection->types = g_steal_pointer(&earlier->types);
    for (guint i = 0; i < earlier->notes->len; i++)
        lm_note(inspection->notes, "%s", (const char *)earlier->notes->pdata[i]);
}

void lm_inspection_free(struct lm_inspection *inspection)
{
    if (!inspection)
        return;
    for (size_t i = 0; i < inspection->file_count; i++)
        lm_new_file_clear(&inspection->files[i]);
    g_free(inspection->files);
    g_clear_pointer(&inspection->schema, lm_schema_free);
    g_clear_pointer(&inspection->spec, lm_spec_free);
    g_hash_table_unref(inspection->properties);
    g_hash_table_unref(inspection->summary);
    g_ptr_array_unref(inspection->notes);
    g_ptr_array_unref(inspection->changes);
    g_clear_pointer(&inspection->contract, lm_contract_free);
    g_free(inspection->converts);
    g_free(inspection->types);
    g_free(inspection);
}
