/* Lists a REST catalog, a level of namespaces at a time. */
#include <string.h>

#include "catalog/rest/rest.h"
#include "lakemount/base/log.h"
#include "lakemount/base/thread.h"
#include "lakemount/http/pages.h"

enum {
    PARALLEL_LISTINGS = 16,
    MAX_DEPTH = 16,
    MAX_NAMES = 1000000, /* of tables and namespaces together */
};

struct listing {
    const struct lm_rest_client *client;
    GPtrArray *level; /* the namespaces being visited, as string vectors */
    pthread_mutex_t lock;
    GPtrArray *next_level; /* lock */
    GHashTable *seen;      /* lock; a set of namespaces */
    GHashTable *tables;    /* lock; a set of names */
};

typedef void (*item_visitor)(struct listing *listing, char **namespace, const cJSON *item);

static GPtrArray *namespaces_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
}

/* Takes only what lies below parent, since some servers ignore the parameter. */
static void note_namespace(struct listing *listing, char **parent, const cJSON *item)
{
    g_autoptr(GPtrArray) levels = g_ptr_array_new();
    size_t depth = g_strv_length(parent);
    const cJSON *level;
    cJSON_ArrayForEach(level, item)
    {
        char *text = cJSON_GetStringValue(level);
        if (!text || (levels->len < depth && strcmp(text, parent[levels->len]) != 0))
            return;
        g_ptr_array_add(levels, text);
    }
    if (levels->len <= depth)
        return;
    g_ptr_array_add(levels, NULL);
    char **namespace = (char **)levels->pdata;
    if (g_hash_table_add(listing->seen, lm_identifier_name(namespace, "")))
        g_ptr_array_add(listing->next_level, g_strdupv(namespace));
}

static void note_table(struct listing *listing, char **namespace, const cJSON *item)
{
    const char *table = lm_json_string(item, "name");
    if (table)
        g_hash_table_add(listing->tables, lm_identifier_name(namespace, table));
}

static char *page_path(const struct lm_rest_client *client, const char *path, const char *token)
{
    const char *size = lm_properties_get(client->properties, "rest-page-size");
    GString *paged = g_string_new(path);
    if (token || size) {
        g_string_append(paged, strchr(path, '?') ? "&pageToken=" : "?pageToken=");
        g_string_append_uri_escaped(paged, token ? token : "", NULL, FALSE);
    }
    if (size)
        g_string_append_uri_escaped(g_string_append(paged, "&pageSize="), size, NULL, FALSE);
    return g_string_free(paged, FALSE);
}

/* Whether a refusal to list below the top means only that there is nothing for us there: the
 * namespace is gone, closed to us, or on a server without nesting. */
static bool may_skip(long status, item_visitor visit)
{
    bool no_nesting = status == 400 || status == 405 || status == 406 || status == 501;
    return status == 403 || status == 404 || (visit == note_namespace && no_nesting);
}

static size_t count_names(const struct listing *listing)
{
    return (size_t)g_hash_table_size(listing->seen) + g_hash_table_size(listing->tables);
}

/* fruitful is set if the page names anything that is new. */
static enum lm_code visit_page(struct listing *listing, char **namespace, const cJSON *page,
                               item_visitor visit, bool *fruitful, struct lm_error *err)
{
    const cJSON *items = lm_json_get(page, visit == note_table ? "identifiers" : "namespaces");
    LM_LOCKED(&listing->lock);
    size_t before = count_names(listing);
    for (const cJSON *item = items ? items->child : NULL; item; item = item->next) {
        visit(listing, namespace, item);
        if (count_names(listing) > MAX_NAMES)
            return lm_fail(err, LM_IO,
                           "it has more than the limit of %d tables and namespaces; open tables by "
                           "name, or mount a smaller warehouse",
                           MAX_NAMES);
    }
    *fruitful = count_names(listing) > before;
    return LM_OK;
}

static enum lm_code visit_pages(struct listing *listing, char **namespace, const char *path,
                                item_visitor visit, struct lm_error *err)
{
    const struct lm_rest_client *client = listing->client;
    g_autofree char *action = g_strconcat("list ", path, NULL);
    g_auto(lm_pages) pages = {0};
    for (;;) {
        g_autofree char *paged = page_path(client, path, pages.token);
        g_auto(lm_rest_reply) reply = {0};
        LM_TRY(lm_rest_send(client, &(struct lm_rest_request){.method = "GET", .path = paged},
                            &reply, err));
        if (lm_rest_check(client, &reply, action, err) != LM_OK) {
            if (pages.token || !namespace[0] || !may_skip(reply.response.status, visit))
                return err->code;
            lm_log(err->code == LM_DENIED ? LM_WARNING : LM_DEBUG, "%s", err->text);
            return LM_OK;
        }
        bool fruitful = false;
        if (visit_page(listing, namespace, reply.json, visit, &fruitful, err) != LM_OK)
            break;
        const char *next = lm_json_string(reply.json, "next-page-token");
        if (!next || !*next)
            return LM_OK;
        if (lm_pages_turn(&pages, next, fruitful, err) != LM_OK)
            break;
    }
    return lm_error_wrap(err, "could not %s of %s", action, client->url);
}

/* Two tasks for each namespace: its tables, and the namespaces in it. */
static enum lm_code visit_namespace(void *context, size_t index, struct lm_error *err)
{
    struct listing *listing = context;
    char **namespace = listing->level->pdata[index / 2];
    bool tables = index % 2 == 1;
    if (!namespace[0])
        return tables ? LM_OK : visit_pages(listing, namespace, "namespaces", note_namespace, err);
    g_autofree char *joined =
        lm_rest_namespace(listing->client, namespace, g_strv_length(namespace));
    g_autofree char *path = tables ? g_strconcat("namespaces/", joined, "/tables", NULL)
                                   : g_strconcat("namespaces?parent=", joined, NULL);
    return visit_pages(listing, namespace, path, tables ? note_table : note_namespace, err);
}

enum lm_code lm_rest_list(struct lm_catalog *catalog, GPtrArray *names, struct lm_error *err)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct listing listing = {.client = ((struct lm_rest_catalog *)catalog)->client,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .next_level = namespaces_new(),
                              .seen = seen,
                              .tables = tables};
    g_ptr_array_add(listing.next_level, g_new0(char *, 1));
    enum lm_code code = LM_OK;
    for (int depth = 0; code == LM_OK && depth <= MAX_DEPTH; depth++) {
        g_autoptr(GPtrArray) level = listing.level = listing.next_level;
        listing.next_level = namespaces_new();
        code = lm_parallel(2 * level->len, PARALLEL_LISTINGS, visit_namespace, &listing, err);
    }
    g_ptr_array_unref(listing.next_level);
    GHashTableIter all;
    g_hash_table_iter_init(&all, tables);
    for (void *name; g_hash_table_iter_next(&all, &name, NULL);)
        g_ptr_array_add(names, g_strdup(name));
    return code;
}
