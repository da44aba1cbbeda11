#include "catalog/rest/headers.h"

#include <string.h>

void lm_rest_headers_add(GPtrArray *headers, const char *name, const char *value)
{
    size_t length = strlen(name);
    for (guint i = 0; i < headers->len; i++) {
        const char *header = headers->pdata[i];
        if (g_ascii_strncasecmp(header, name, length) == 0 && header[length] == ':')
            return;
    }
    g_ptr_array_add(headers, g_strdup_printf("%s: %s", name, value));
}

void lm_rest_headers_add_configured(GPtrArray *headers, GHashTable *properties)
{
    GHashTableIter all;
    g_hash_table_iter_init(&all, properties);
    for (void *key, *value; g_hash_table_iter_next(&all, &key, &value);)
        if (g_str_has_prefix(key, "header.") && *(char *)value)
            lm_rest_headers_add(headers, (char *)key + strlen("header."), value);
}

enum lm_code lm_rest_headers_check(const GPtrArray *headers, struct lm_error *err)
{
    for (guint i = 0; i < headers->len; i++) {
        const char *header = headers->pdata[i];
        if (strpbrk(header, "\r\n"))
            return lm_fail(err, LM_INVALID, "the HTTP header %.*s has a line break in it",
                           (int)strcspn(header, ":\r\n"), header);
    }
    return LM_OK;
}
