/* catalog_call SOURCE ENDPOINT drop NAME | rename NAME NEW_NAME: one call of the catalog interface.
 * Prints the name of the errno that a failure stands for, and its message. */
#include <stdio.h>
#include <string.h>

#include "lakemount/catalog/catalog.h"

static enum lm_code call(struct lm_catalog *catalog, char **words, struct lm_error *err)
{
    if (strcmp(words[0], "rename") == 0)
        return lm_catalog_rename(catalog, words[1], words[2], err);
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_catalog_load(catalog, words[1], NULL, &table, err));
    return lm_catalog_drop(catalog, words[1], table, err);
}

static enum lm_code run(struct lm_catalog_options *options, char **words, struct lm_error *err)
{
    LM_TRY(lm_http_new(options->properties, options->timeout_ms, &options->http, err));
    LM_TRY(lm_store_new(options->http, options->properties, &options->store, err));
    struct lm_catalog *catalog = NULL;
    LM_TRY(lm_catalog_open(options, &catalog, err));
    enum lm_code code = call(catalog, words, err);
    lm_catalog_free(catalog);
    return code;
}

int main(int count, char **words)
{
    if (count < 5)
        return 2;
    g_autoptr(GHashTable) properties = lm_properties_new();
    lm_properties_set(properties, "s3.endpoint", words[2]);
    struct lm_catalog_options options = {
        .source = words[1], .properties = properties, .timeout_ms = 30000};
    struct lm_error err;
    enum lm_code code = run(&options, words + 3, &err);
    if (code != LM_OK)
        printf("%s: %s\n", strerrorname_np(lm_code_errno(code)), err.text);
    lm_unref(options.store);
    lm_http_free(options.http);
    return code != LM_OK;
}
