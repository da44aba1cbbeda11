#include "lakemount/publish/check/inspect.h"

#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/check/check.h"
#include "lakemount/publish/check/table.h"

enum {
    MAX_NOTES = 12,
    SHOWN_NAMES = 5,
    SHOWN_NAME_BYTES = 60
};

void lm_note(GPtrArray *notes, const char *format, ...)
{
    if (notes->len > MAX_NOTES)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *note = lm_text_printable(raw);
    if (!g_ptr_array_find_with_equal_func(notes, note, g_str_equal, NULL))
        g_ptr_array_add(notes, g_strdup(notes->len < MAX_NOTES ? note : "and more"));
}

char *lm_names_in_brief(GPtrArray *names)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < MIN(names->len, SHOWN_NAMES); i++) {
        const char *name = names->pdata[i];
        g_string_append_printf(text, "%s\"%.*s\"", i ? ", " : "",
                               (int)lm_utf8_prefix(name, SHOWN_NAME_BYTES), name);
    }
    if (names->len > SHOWN_NAMES)
        g_string_append_printf(text, " and %u more", names->len - SHOWN_NAMES);
    return g_string_free(text, false);
}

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

static enum lm_code inspect(const struct lm_inspect_request *request,
                            struct lm_inspection *inspection, struct lm_error *err)
{
    g_autoptr(lm_contract) contract = NULL;
    LM_TRY(lm_settle_contract(request, inspection, &contract, err));
    if (!request->staged_contract)
        note_misnamed_contract(request, inspection->notes);
    if (!request->is_fileset)
        return lm_inspect_table(request, contract, inspection, err);
    return contract ? lm_inspect_fileset(request, contract, inspection->notes, err) : LM_OK;
}

enum lm_code lm_inspect(const struct lm_inspect_request *request, struct lm_inspection **inspection,
                        struct lm_error *err)
{
    struct lm_inspection *result = g_new0(struct lm_inspection, 1);
    result->properties = lm_properties_new();
    result->summary = lm_properties_new();
    result->notes = g_ptr_array_new_with_free_func(g_free);
    if (inspect(request, result, err) != LM_OK) {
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
