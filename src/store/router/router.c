/* Views, and the choice of a backend for each location. */
#include "store/router/router.h"

#include <string.h>

#include "lakemount/aws/config.h"
#include "lakemount/base/clock.h"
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
    LM_TRY(lm_aws_properties_check(properties, err));
    __attribute__((cleanup(lm_aws_config_clear))) struct lm_aws_config config;
    lm_aws_config_init(&config, properties);
    LM_SCOPED struct lm_store *made = new_store(http, NULL);
    made->fence = lm_fence_new(NULL, NULL);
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
    LM_SCOPED struct lm_store *made = new_store(store->http, store);
    made->fence = lm_ref(store->fence);
    made->prefix = lm_location_normalize(prefix ?: "");
    struct lm_s3 *base = NULL;
    if (find_s3(store, made->prefix, &base, err) != LM_OK) {
        if (vendor.release)
            vendor.release(vendor.context);
        return err->code;
    }
    LM_TRY(lm_s3_vend(base, properties, vendor, &made->s3, err));
    *view = g_steal_pointer(&made);
    return LM_OK;
}

int64_t lm_store_clock_ahead_ms(const struct lm_store *store)
{
    return store->http ? lm_http_clock_ahead_ms(store->http) : 0;
}

int64_t lm_store_now_ms(const struct lm_store *store)
{
    return lm_time_now_ms() + lm_store_clock_ahead_ms(store);
}

enum lm_code lm_name_location(enum lm_code code, const char *location, struct lm_error *err)
{
    if (code == LM_OK)
        return LM_OK;
    /* Only a location that we could not use may hold a password. */
    g_autofree char *shown = code == LM_INVALID || code == LM_UNSUPPORTED
                                 ? lm_location_redact(location)
                                 : g_strdup(location);
    return lm_error_wrap(err, "%s", shown);
}

struct lm_backend *lm_route(const struct lm_store *store, const char *location,
                            struct lm_error *err)
{
    struct lm_s3 *s3 = NULL;
    if (lm_location_is_local(location))
        return &store->fence->backend;
    if (!lm_location_is_s3(location))
        lm_fail(err, LM_UNSUPPORTED, "only s3:// locations and absolute local paths are supported");
    else if (find_s3(store, location, &s3, err) == LM_OK)
        return &s3->backend;
    lm_name_location(err->code, location, err);
    return NULL;
}

/* The slash lets a view that is vended for "directory/" match. */
static struct lm_backend *route_directory(const struct lm_store *store, const char *directory,
                                          struct lm_error *err)
{
    g_autofree char *inside =
        lm_location_is_s3(directory) ? g_strconcat(directory, "/", NULL) : NULL;
    return lm_route(store, inside ?: directory, err);
}

enum lm_code lm_store_get(struct lm_store *store, const char *location, size_t limit,
                          GString **content, struct lm_object_info *info, struct lm_error *err)
{
    struct lm_backend *backend = lm_route(store, location, err);
    if (!backend)
        return err->code;
    return lm_name_location(backend->ops->get(backend, location, limit, content, info, err),
                            location, err);
}

enum lm_code lm_store_stat(struct lm_store *store, const char *location,
                           struct lm_object_info *info, struct lm_error *err)
{
    struct lm_backend *backend = lm_route(store, location, err);
    if (!backend)
        return err->code;
    return lm_name_location(backend->ops->stat(backend, location, info, err), location, err);
}

enum lm_code lm_store_list(struct lm_store *store, const char *directory, const char *name_prefix,
                           lm_list_visitor visit, void *context, struct lm_error *err)
{
    struct lm_backend *backend = route_directory(store, directory, err);
    if (!backend)
        return err->code;
    return lm_name_location(
        backend->ops->list(backend, directory, name_prefix ?: "", visit, context, err), directory,
        err);
}

enum lm_code lm_store_list_all(struct lm_store *store, const char *directory, lm_list_visitor visit,
                               void *context, struct lm_error *err)
{
    struct lm_backend *backend = route_directory(store, directory, err);
    if (!backend)
        return err->code;
    return lm_name_location(backend->ops->list_all(backend, directory, visit, context, err),
                            directory, err);
}

enum lm_code lm_store_put(struct lm_store *store, const char *location, const void *bytes,
                          size_t length, struct lm_error *err)
{
    struct lm_backend *backend = lm_route(store, location, err);
    if (!backend)
        return err->code;
    return lm_name_location(backend->ops->put(backend, location, bytes, length, err), location,
                            err);
}

enum lm_code lm_store_create(struct lm_store *store, const char *location, const void *bytes,
                             size_t length, struct lm_error *err)
{
    struct lm_backend *backend = lm_route(store, location, err);
    if (!backend)
        return err->code;
    return lm_name_location(backend->ops->create(backend, location, bytes, length, err), location,
                            err);
}

enum lm_code lm_store_prove_create(struct lm_store *store, const char *directory,
                                   struct lm_error *err)
{
    struct lm_backend *backend = route_directory(store, directory, err);
    if (!backend)
        return err->code;
    if (!backend->ops->prove_create)
        return LM_OK;
    return lm_name_location(backend->ops->prove_create(backend, directory, err), directory, err);
}

enum lm_code lm_store_upload(struct lm_store *store, const char *location,
                             const struct lm_upload_source *source, struct lm_error *err)
{
    struct lm_backend *backend = lm_route(store, location, err);
    if (!backend)
        return err->code;
    return lm_name_location(backend->ops->upload(backend, location, source, err), location, err);
}

enum lm_code lm_store_delete(struct lm_store *store, const char *location, struct lm_error *err)
{
    struct lm_backend *backend = lm_route(store, location, err);
    if (!backend)
        return err->code;
    return lm_name_location(backend->ops->remove(backend, location, err), location, err);
}

enum lm_code lm_store_remove_empty_directories(struct lm_store *store, const char *directory,
                                               int64_t before_ms, struct lm_error *err)
{
    struct lm_backend *backend = route_directory(store, directory, err);
    if (!backend)
        return err->code;
    if (!backend->ops->remove_empty_directories)
        return LM_OK;
    return lm_name_location(
        backend->ops->remove_empty_directories(backend, directory, before_ms, err), directory, err);
}

enum lm_code lm_store_list_uploads(struct lm_store *store, const char *directory,
                                   lm_upload_visitor visit, void *context, struct lm_error *err)
{
    struct lm_backend *backend = route_directory(store, directory, err);
    if (!backend)
        return err->code;
    if (!backend->ops->list_uploads)
        return LM_OK;
    return lm_name_location(backend->ops->list_uploads(backend, directory, visit, context, err),
                            directory, err);
}

enum lm_code lm_store_abort_upload(struct lm_store *store,
                                   const struct lm_unfinished_upload *upload, struct lm_error *err)
{
    struct lm_backend *backend = lm_route(store, upload->location, err);
    if (!backend)
        return err->code;
    if (!backend->ops->abort_upload)
        return LM_OK;
    return lm_name_location(backend->ops->abort_upload(backend, upload, err), upload->location,
                            err);
}

enum lm_code lm_store_open_local(struct lm_store *store, const char *location, int *fd,
                                 struct lm_error *err)
{
    enum lm_code code = lm_location_is_local(location)
                            ? lm_local_open_file(store->fence, location, fd, NULL, err)
                            : lm_fail(err, LM_UNSUPPORTED, "it is not a local file");
    return lm_name_location(code, location, err);
}

void lm_store_read_start(struct lm_store *store, struct lm_range_read *read)
{
    struct lm_s3 *s3 = NULL;
    struct lm_error refusal;
    if (lm_location_is_s3(read->location))
        find_s3(store, read->location, &s3, &refusal);
    else
        lm_fail(&refusal, LM_UNSUPPORTED,
                "only s3:// locations and absolute local paths are supported");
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
