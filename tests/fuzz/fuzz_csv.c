/* The input is a CSV file, checked against contracts that between them have every type. */
#include <stdlib.h>
#include <string.h>

#include "lakemount/contract/check/check.h"

#define SCHEMA                                                                                     \
    "'schema': {'fieldsMatch': 'partial', 'uniqueKeys': [['id'], ['name', 'day']], 'fields': ["    \
    "{'name': 'id', 'type': 'integer'},"                                                           \
    "{'name': 'name', 'constraints': {'pattern': '[^!]*', 'maxLength': 50}},"                      \
    "{'name': 'amount', 'type': 'number', 'constraints': {'minimum': -9}},"                        \
    "{'name': 'day', 'type': 'date', 'format': 'any'}, {'name': 'a', 'type': 'datetime'},"         \
    "{'name': 'b', 'type': 'boolean'}, {'name': 'c', 'type': 'number', 'bareNumber': false},"      \
    "{'name': 'd', 'type': 'duration'}, {'name': 'e', 'type': 'geopoint'},"                        \
    "{'name': 'f', 'type': 'list', 'itemType': 'year'}, {'name': 'g', 'type': 'object'},"          \
    "{'name': 'h', 'type': 'time', 'format': '%H.%M.%S.%f'}]}"

static enum lm_code read_memory(void *context, uint64_t offset, char *into, size_t size,
                                size_t *got, struct lm_error *err G_GNUC_UNUSED)
{
    const GString *bytes = context;
    *got = MIN(size, bytes->len - offset);
    memcpy(into, bytes->str + offset, *got);
    return LM_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const texts[] = {
        "{" SCHEMA "}",
        "{'encoding': 'cp1251', 'dialect': {'commentChar': '#', 'delimiter': ';'}, " SCHEMA "}",
        "{'dialect': {'header': false}, " SCHEMA "}",
    };
    static struct lm_contract *contracts[G_N_ELEMENTS(texts)];
    g_autoptr(GString) bytes = g_string_new_len((const char *)data, (gssize)size);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct lm_error err;
        g_autofree char *text = g_strdelimit(g_strdup(texts[i]), "'", '"');
        if (!contracts[i] && lm_contract_parse(text, &contracts[i], &err) != LM_OK)
            abort();
        g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(lm_csv_check) check = lm_csv_check_new(contracts[i], -1, notes);
        struct lm_byte_source source = {read_memory, bytes};
        if (lm_csv_check_file(check, "a.csv", source, &err) == LM_OK)
            lm_csv_check_file(check, "b=true/b.csv", source, &err);
    }
    return 0;
}
