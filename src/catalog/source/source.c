/* Opens the kind of catalog that a source names. */
#include <string.h>

#include "catalog/hive/hive.h"
#include "catalog/rest/rest.h"
#include "catalog/sql/sql.h"
#include "catalog/warehouse/warehouse.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"

static enum lm_code open_location(const struct lm_catalog_options *options, const char *source,
                                  struct lm_catalog **catalog, struct lm_error *err)
{
    g_autofree char *location =
        lm_location_is_local(source) ? g_canonicalize_filename(source, "/") : g_strdup(source);
    size_t length = strlen(location);
    while (length > strlen("s3://") && location[length - 1] == '/')
        location[--length] = '\0';
    if (lm_metadata_file_stem(lm_location_base(location)))
        return lm_single_file_open(options, location, catalog, err);
    return lm_warehouse_open(options, location, catalog, err);
}

static enum lm_code open_backend(const struct lm_catalog_options *options,
                                 struct lm_catalog **catalog, struct lm_error *err)
{
    g_autofree char *source = lm_location_normalize(options->source);
    if (lm_location_is_local(source) || lm_location_is_s3(source))
        return open_location(options, source, catalog, err);
    const char *scheme = g_uri_peek_scheme(source);
    if (lm_text_equal(scheme, "http") || lm_text_equal(scheme, "https"))
        return lm_rest_catalog_open(options, catalog, err);
    if (lm_text_equal(scheme, "thrift"))
        return lm_hive_catalog_open(options, catalog, err);
    if (lm_database_knows(source))
        return lm_sql_catalog_open(options, catalog, err);
    g_autofree char *shown = lm_location_redact(options->source);
    return lm_fail(err, LM_INVALID,
                   "%s is not a source that lakemount knows; give a directory, s3://BUCKET/PREFIX, "
                   "a metadata file, http(s)://HOST, thrift://HOST:PORT, sqlite:///FILE or "
                   "postgresql://HOST/DATABASE",
                   shown);
}

enum lm_code lm_catalog_open(const struct lm_catalog_options *options, struct lm_catalog **catalog,
                             struct lm_error *err)
{
    struct lm_catalog *opened = NULL;
    if (open_backend(options, &opened, err) != LM_OK) {
        lm_catalog_free(opened);
        return err->code;
    }
    *catalog = opened;
    return LM_OK;
}
