#include "publish/check/inspect.h"

#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/check/check.h"
#include "publish/check/table.h"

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
    g_autoptr(lm_contract) contract = NULL;
    LM_TRY(lm_settle_contract(request, inspection, &contract, err));
    if (!request->staged_contract)
        note_misnamed_contract(request, inspection->notes);
    return inspector(request, contract, inspection, err);
}

enum lm_code lm_inspect(const struct lm_inspect_request *request, lm_inspector inspector,
                        struct lm_inspection **inspection, struct lm_error *err)
{
    struct lm_inspection *result = g_new0(struct lm_inspection, 1);
    result->properties = lm_properties_new();
    result->summary = lm_properties_new();
    result->notes = g_ptr_array_new_with_free_func(g_free);
    if (inspect(request, inspector, result, err) != LM_OK) {
        lm_inspection_free(result);
        return err->code;
    }
    *inspection = result;
    return LM_OK;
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
    g_free(inspection->description);
    g_free(inspection);
}
