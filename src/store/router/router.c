/* Views, and the choice of a backend for each location. */
#include "lakemount/store/store.h"

#include <string.h>

#include "aws/key_sources.h"
#include "lakemount/base/location.h"
#include "lakemount/http/call.h"
#include "store/local/local.h"
#include "store/s3/s3.h"

struct lm_store {
    struct lm_shared shared;
    struct lm_http *http;
    struct lm_store *parent; /* NULL unless this is a view */
    struct lm_fence *fence;
    char *prefix;                /* of the locations that s3 serves */
    struct lm_s3 *s3;            /* NULL in a confined view, or if s3_problem is set */
    struct lm_error *s3_problem; /* of the root: told to whoever first needs S3 */
};

static void destroy(void *object)
{
    struct lm_store *store = object;
    lm_unref(store->s3);
    lm_unref(store->fence);
    lm_unref(store->parent);
    g_free(store->prefix);
    g_free(store->s3_problem);
    g_free(store);
}

static struct lm_store *new_store(struct lm_http *http, struct lm_store *parent)
{
    struct lm_store *store = g_new0(struct lm_store, 1);
    lm_shared_init(&store->shared, destroy);
    store->http = http;
    store->parent = lm_ref(parent);
    return store;
}

static enum lm_code connect_root(struct lm_store *store, const struct lm_aws_config *config,
                                 struct lm_error *err)
{
    g_autoptr(GHashTable) settings = NULL;
    LM_SCOPED struct lm_credentials *credentials = NULL;
    LM_TRY(lm_aws_config_resolve(config, &settings, err));
    LM_TRY(lm_credentials_new(store->http, config->properties, &credentials, err));
    return lm_s3_new(store->http, settings, credentials, NULL, &store->s3, err);
}

enum lm_code lm_store_new(struct lm_http *http, GHashTable *properties, struct lm_store **store,
                          struct lm_error *err)
{
    __attribute__((cleanup(lm_aws_config_clear))) struct lm_aws_config config;
    lm_aws_config_init(&config, properties);
    LM_SCOPED struct lm_store *made = new_store(http, NULL);
    made->prefix = g_strdup("");
    if (connect_root(made, &config, err) != LM_OK) {
        if (lm_properties_get(config.properties, "s3.endpoint") ||
            lm_properties_get(config.properties, "s3.region") ||
            lm_properties_get(config.properties, "s3.profile-name"))
            return err->code;
        /* A broken ~/.aws must not stop a mount that never uses S3. */
        made->s3_problem = g_memdup2(err, sizeof *err);
    }
    *store = g_steal_pointer(&made);
    return LM_OK;
}

struct lm_store *lm_store_confine(struct lm_store *store, const char *const *directories)
{
    struct lm_store *view = new_store(store->http, store);
    view->fence = lm_fence_new(store->fence, directories);
    return view;
}

static enum lm_code find_s3(const struct lm_store *store, const char *location, struct lm_s3 **s3,
                            struct lm_error *err)
{
    const struct lm_store *best = NULL;
    const struct lm_store *root = store;
    for (const struct lm_store *view = store; view; root = view, view = view->parent) {
        if (view->s3 && g_str_has_prefix(location, view->prefix) &&
            (!best || strlen(view->prefix) > strlen(best->prefix)))
            best = view;
    }
    if (!best) {
        *err = *root->s3_problem;
        return err->code;
    }
    *s3 = best->s3;
    return LM_OK;
}

enum lm_code lm_store_vend(struct lm_store *store, const char *prefix, GHashTable *properties,
                           struct lm_vendor vendor, struct lm_store **view, struct lm_error *err)
{
    g_autoptr(GHashTable) given = lm_aws_properties_normalize(properties);
    LM_SCOPED struct lm_store *made = new_store(store->http, store);
    made->fence = lm_ref(store->fence);
    made->prefix = lm_location_normalize(prefix ?: "");
    LM_SCOPED struct lm_aws_keys *keys = NULL;
    enum lm_code code = lm_keys_from_properties(given, "the catalog", &keys, err);
    LM_SCOPED struct lm_credentials *vended =
        keys ? lm_credentials_vended(store->http, keys, vendor) : NULL;
    if (!keys && vendor.release)
        vendor.release(vendor.context);
    LM_TRY(code);

    struct lm_s3 *base = NULL;
    LM_TRY(find_s3(store, made->prefix, &base, err));
    g_autoptr(GHashTable) settings = lm_properties_new();
    lm_properties_merge(settings, base->settings);
    /* Whom to trust is the user's choice, not the catalog's. */
    g_hash_table_remove(given, LM_AWS_CA_BUNDLE);
    lm_properties_merge(settings, given);
    LM_TRY(lm_s3_new(store->http, settings, vended ?: base->credentials, base, &made->s3, err));
    *view = g_steal_pointer(&made);
    return LM_OK;
}

/* Leaves s3 NULL for a local file. */
static enum lm_code route(const struct lm_store *store, const char *location, struct lm_s3 **s3,
                          struct lm_error *err)
{
    *s3 = NULL;
    if (lm_location_is_local(location))
        return LM_OK;
    if (lm_location_is_s3(location))
        return find_s3(store, location, s3, err);
    return lm_fail(err, LM_UNSUPPORTED,
                   "only s3:// locations and absolute local paths are supported");
}

static enum lm_code naming(enum lm_code code, const char *location, struct lm_error *err)
{
    if (code == LM_OK)
        return LM_OK;
    /* Only a location that we could not use may hold a password. */
    g_autofree char *shown = code == LM_INVALID || code == LM_UNSUPPORTED
                                 ? lm_location_redact(location)
                                 : g_strdup(location);
    return lm_error_wrap(err, "%s", shown);
}

enum lm_code lm_store_get(struct lm_store *store, const char *location, size_t limit,
                          GString **content, struct lm_object_info *info, struct lm_error *err)
{
    struct lm_s3 *s3;
    enum lm_code code = route(store, location, &s3, err);
    if (code == LM_OK)
        code = s3 ? lm_s3_get(s3, location, limit, content, info, err)
                  : lm_local_get(store->fence, location, limit, content, info, err);
    return naming(code, location, err);
}

enum lm_code lm_store_stat(struct lm_store *store, const char *location,
                           struct lm_object_info *info, struct lm_error *err)
{
    struct lm_s3 *s3;
    enum lm_code code = route(store, location, &s3, err);
    if (code == LM_OK)
        code = s3 ? lm_s3_stat(s3, location, info, err)
                  : lm_local_stat(store->fence, location, info, err);
    return naming(code, location, err);
}

enum lm_code lm_store_list(struct lm_store *store, const char *directory, const char *name_prefix,
                           lm_list_visitor visit, void *context, struct lm_error *err)
{
    name_prefix = name_prefix ?: "";
    /* The slash lets a view that is vended for "directory/" match. */
    g_autofree char *inside =
        lm_location_is_s3(directory) ? g_strconcat(directory, "/", NULL) : NULL;
    struct lm_s3 *s3;
    enum lm_code code = route(store, inside ?: directory, &s3, err);
    if (code == LM_OK)
        code = s3 ? lm_s3_list(s3, directory, name_prefix, visit, context, err)
                  : lm_local_list(store->fence, directory, name_prefix, visit, context, err);
    return naming(code, directory, err);
}

enum lm_code lm_store_put(struct lm_store *store, const char *location, const void *bytes,
                          size_t length, struct lm_error *err)
{
    struct lm_local_content content = {.bytes = bytes, .length = length};
    struct lm_s3 *s3;
    enum lm_code code = route(store, location, &s3, err);
    if (code == LM_OK)
        code = s3 ? lm_s3_put(s3, location, bytes, length, err)
                  : lm_local_write(store->fence, location, &content, false, err);
    return naming(code, location, err);
}

enum lm_code lm_store_create(struct lm_store *store, const char *location, const void *bytes,
                             size_t length, struct lm_error *err)
{
    struct lm_local_content content = {.bytes = bytes, .length = length};
    struct lm_s3 *s3;
    enum lm_code code = route(store, location, &s3, err);
    if (code == LM_OK)
        code = s3 ? lm_s3_create(s3, location, bytes, length, err)
                  : lm_local_write(store->fence, location, &content, true, err);
    return naming(code, location, err);
}

enum lm_code lm_store_prove_create(struct lm_store *store, const char *directory,
                                   struct lm_error *err)
{
    g_autofree char *inside = g_strconcat(directory, "/", NULL);
    struct lm_s3 *s3;
    enum lm_code code = route(store, inside, &s3, err);
    if (code == LM_OK && s3)
        code = lm_s3_prove_create(s3, directory, err);
    return naming(code, directory, err);
}

enum lm_code lm_store_upload(struct lm_store *store, const char *location,
                             const struct lm_upload_source *source, struct lm_error *err)
{
    struct lm_local_content content = {
        .from_file = true, .fd = source->fd, .length = source->size, .progress = source->progress};
    struct lm_s3 *s3;
    enum lm_code code = route(store, location, &s3, err);
    if (code == LM_OK)
        code = s3 ? lm_s3_upload(s3, location, source, err)
                  : lm_local_write(store->fence, location, &content, false, err);
    return naming(code, location, err);
}

enum lm_code lm_store_delete(struct lm_store *store, const char *location, struct lm_error *err)
{
    struct lm_s3 *s3;
    enum lm_code code = route(store, location, &s3, err);
    if (code == LM_OK)
        code = s3 ? lm_s3_delete(s3, location, err) : lm_local_delete(store->fence, location, err);
    if (code == LM_OK && s3)
        code = lm_s3_abort_uploads(s3, location, err);
    return naming(code, location, err);
}

enum lm_code lm_store_open_local(struct lm_store *store, const char *location, int *fd,
                                 struct lm_error *err)
{
    enum lm_code code = lm_location_is_local(location)
                            ? lm_local_open_file(store->fence, location, fd, NULL, err)
                            : lm_fail(err, LM_UNSUPPORTED, "it is not a local file");
    return naming(code, location, err);
}

void lm_store_read_start(struct lm_store *store, struct lm_range_read *read)
{
    struct lm_s3 *s3;
    struct lm_error refusal;
    if (route(store, read->location, &s3, &refusal) == LM_OK && !s3)
        lm_fail(&refusal, LM_UNSUPPORTED, "it is not an S3 object");
    lm_s3_read_start(store->http, s3, &refusal, read);
}

void lm_store_read_hurry(struct lm_store *store, uint64_t ticket)
{
    lm_http_hurry(store->http, ticket);
}

void lm_store_read_cancel(struct lm_store *store, uint64_t ticket)
{
    lm_http_cancel(store->http, ticket);
}
