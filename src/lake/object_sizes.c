#include "lakemount/lake/object_sizes.h"

#include <inttypes.h>
#include <string.h>

enum {
    PARALLEL_REQUESTS = 32,
    MEMO_SLOT_BYTES = 200
};

struct size {
    struct lm_shared shared;
    uint64_t bytes;
};

struct job {
    struct lm_tree *tree;
    struct lm_memo *memo;
    int64_t *sizes;
};

struct question {
    struct lm_store *store;
    const char *location;
};

static enum lm_code ask_store(void *context, void **value, struct lm_error *err)
{
    const struct question *question = context;
    struct lm_object_info info;
    LM_TRY(lm_store_stat(question->store, question->location, &info, err));
    struct size *size = g_new(struct size, 1);
    lm_shared_init(&size->shared, g_free);
    size->shared.bytes = MEMO_SLOT_BYTES + strlen(question->location);
    size->bytes = info.size;
    *value = size;
    return LM_OK;
}

static enum lm_code measure(void *context, size_t index, struct lm_error *err)
{
    struct job *job = context;
    struct lm_object object;
    lm_tree_object(job->tree, &job->tree->files[index], &object);
    g_autofree char *location = object.location;
    g_autofree char *key = g_strdup_printf("size %" PRIx64 " %s", object.identity, location);
    struct question question = {job->tree->table->store, location};
    LM_SCOPED void *size = NULL;
    enum lm_code code = lm_memo_get(job->memo, key, ask_store, &question, &size, err);
    job->sizes[index] = (int64_t)(code == LM_OK ? ((struct size *)size)->bytes : object.size);
    return code == LM_NOT_FOUND || code == LM_DENIED || code == LM_UNSUPPORTED ? LM_OK : code;
}

enum lm_code lm_tree_measure_objects(struct lm_tree *tree, struct lm_memo *memo,
                                     struct lm_error *err)
{
    g_autofree int64_t *sizes = g_new(int64_t, tree->file_count);
    struct job job = {tree, memo, sizes};
    LM_TRY(lm_parallel(tree->file_count, PARALLEL_REQUESTS, measure, &job, err));
    tree->sizes = g_steal_pointer(&sizes);
    tree->sequence.shared.bytes += tree->file_count * sizeof *tree->sizes;
    return LM_OK;
}

static enum lm_code ask_if_empty(void *context, void **value, struct lm_error *err)
{
    const struct question *question = context;
    LM_SCOPED void *size = NULL;
    LM_TRY(ask_store(context, &size, err));
    uint64_t bytes = ((struct size *)size)->bytes;
    if (bytes != 0)
        return lm_fail(err, LM_CORRUPT,
                       "%s has %" PRIu64 " bytes where its manifest says 0; if the manifest is "
                       "wrong, mount with -o size=object",
                       question->location, bytes);
    *value = g_steal_pointer(&size);
    return LM_OK;
}

enum lm_code lm_object_confirm_empty(struct lm_store *store, const struct lm_object *object,
                                     struct lm_memo *memo, struct lm_error *err)
{
    g_autofree char *key =
        g_strdup_printf("empty %" PRIx64 " %s", object->identity, object->location);
    struct question question = {store, object->location};
    LM_SCOPED void *size = NULL;
    return lm_memo_get(memo, key, ask_if_empty, &question, &size, err);
}
