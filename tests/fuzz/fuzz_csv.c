/* The input is a CSV file, checked against contracts that between them have every type. */
#include <stdlib.h>
#include <string.h>

#include "lakemount/input/input.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const texts[] = {
        "{" SCHEMA "}",
        "{'encoding': 'cp1251', 'dialect': {'commentChar': '#', 'delimiter': ';'}, " SCHEMA "}",
        "{'dialect': {'header': false}, " SCHEMA "}",
    };
    static struct lm_contract *contracts[G_N_ELEMENTS(texts)];
    struct lm_bytes bytes = {data, size};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct lm_error err;
        g_autofree char *text = g_strdelimit(g_strdup(texts[i]), "'", '"');
        if (!contracts[i] && lm_contract_parse(text, &contracts[i], &err) != LM_OK)
            abort();
        g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(lm_row_checker) checker = lm_row_checker_new(contracts[i], -1);
        struct lm_input_options options = {.contract = contracts[i], .notes = notes};
        struct lm_byte_source source = lm_memory_source(&bytes);
        if (lm_input_check_csv(&options, "a.csv", source, checker, &err) == LM_OK)
            lm_input_check_csv(&options, "b=true/b.csv", source, checker, &err);
    }
    return 0;
}
