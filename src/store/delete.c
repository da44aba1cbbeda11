#include "lakemount/store/store.h"

#include "lakemount/base/thread.h"

enum {
    DELETE_WIDTH = 32
};

struct deletion {
    struct lm_store *store;
    GPtrArray *locations;
};

static enum lm_code delete_object(void *context, size_t index, struct lm_error *err)
{
    const struct deletion *deletion = context;
    return lm_store_delete(deletion->store, deletion->locations->pdata[index], err);
}

enum lm_code lm_objects_delete(struct lm_store *store, GPtrArray *locations, struct lm_error *err)
{
    struct deletion deletion = {store, locations};
    return lm_as_io_error(lm_parallel(locations->len, DELETE_WIDTH, delete_object, &deletion, err),
                          err);
}
