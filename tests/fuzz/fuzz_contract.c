/* A contract is parsed, compared with itself and another, and tried on a few values. */
#include <stdlib.h>

#include "lakemount/base/encoding.h"
#include "lakemount/contract/values.h"

static void try_values(const struct lm_contract_field *field)
{
    static const char *const values[] = {"",           "12",          "-1 234,5", "NaN",
                                         "2026-09-01", "1.9.26 7:05", "[1]",      "a@b"};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        struct lm_number number;
        if (lm_contract_is_missing(field, values[i]) ||
            !lm_contract_read(field, values[i], '.', &number))
            continue;
        g_free(lm_contract_range_violation(field, &number));
        g_free(lm_contract_length_violation(field, lm_contract_length(field, values[i])));
        if (field->pattern)
            g_free(lm_contract_pattern_violation(field,
                                                 (struct lm_bytes){values[i], strlen(values[i])}));
    }
    g_free(lm_contract_expectation(field));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);
    g_autoptr(lm_contract) contract = NULL;
    g_autoptr(lm_contract) other = NULL;
    struct lm_error err;
    if (lm_text_decode(text, &err) != LM_OK ||
        lm_contract_parse(text->str, &contract, &err) != LM_OK)
        return 0;
    g_autoptr(GPtrArray) none = lm_contract_diff(contract, contract);
    if (none->len > 0 ||
        lm_contract_parse("{\"schema\": {\"fields\": [{\"name\": \"id\", \"unit\": \"m\"}]}}",
                          &other, &err) != LM_OK)
        abort();
    g_ptr_array_unref(lm_contract_diff(contract, other));
    g_ptr_array_unref(lm_contract_diff(other, contract));
    for (size_t i = 0; i < contract->field_count; i++)
        try_values(&contract->fields[i]);
    return 0;
}
