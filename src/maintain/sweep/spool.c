#include "maintain/sweep/spool.h"

#include <string.h>
#include <unistd.h>

#include "lakemount/base/scratch.h"

enum {
    PAGE_COUNT = 8000 /* whole batches of deletions */
};

struct lm_spool {
    GString *page; /* each candidate, then its location */
    bool page_taken;
    uint64_t count;
    int fd;
    uint64_t stored_bytes;
    GArray *lengths; /* of the pages in the file */
};

struct lm_spool *lm_spool_new(void)
{
    struct lm_spool *spool = g_new(struct lm_spool, 1);
    *spool = (struct lm_spool){
        .page = g_string_new(NULL), .fd = -1, .lengths = g_array_new(FALSE, FALSE, sizeof(size_t))};
    return spool;
}

void lm_spool_free(struct lm_spool *spool)
{
    if (!spool)
        return;
    if (spool->fd >= 0)
        close(spool->fd);
    g_string_free(spool->page, TRUE);
    g_array_unref(spool->lengths);
    g_free(spool);
}

static enum lm_code store_page(struct lm_spool *spool, struct lm_error *err)
{
    GString *page = spool->page;
    if (spool->fd < 0)
        LM_TRY(lm_scratch_open(&spool->fd, err));
    LM_TRY(lm_scratch_write(spool->fd, spool->stored_bytes, page->str, page->len, err));
    spool->stored_bytes += page->len;
    g_array_append_val(spool->lengths, page->len);
    g_string_truncate(page, 0);
    return LM_OK;
}

enum lm_code lm_spool_add(struct lm_spool *spool, const struct lm_candidate *candidate,
                          struct lm_error *err)
{
    if (spool->count > 0 && spool->count % PAGE_COUNT == 0)
        LM_TRY(store_page(spool, err));
    g_string_append_len(spool->page, (const char *)candidate, sizeof *candidate);
    g_string_append_len(spool->page, candidate->location, (gssize)strlen(candidate->location) + 1);
    spool->count++;
    return LM_OK;
}

uint64_t lm_spool_count(const struct lm_spool *spool)
{
    return spool->count;
}

static enum lm_code load_last_page(struct lm_spool *spool, struct lm_error *err)
{
    guint pages = spool->lengths->len;
    g_string_set_size(spool->page,
                      pages > 0 ? g_array_index(spool->lengths, size_t, pages - 1) : 0);
    if (pages == 0)
        return LM_OK;
    g_array_set_size(spool->lengths, pages - 1);
    spool->stored_bytes -= spool->page->len;
    return lm_scratch_read(spool->fd, spool->stored_bytes, spool->page->str, spool->page->len, err);
}

enum lm_code lm_spool_take(struct lm_spool *spool, GArray *page, struct lm_error *err)
{
    if (spool->page_taken)
        LM_TRY(load_last_page(spool, err));
    spool->page_taken = true;
    g_array_set_size(page, 0);
    for (const char *at = spool->page->str; at < spool->page->str + spool->page->len;) {
        struct lm_candidate candidate;
        memcpy(&candidate, at, sizeof candidate);
        candidate.location = at + sizeof candidate;
        at = candidate.location + strlen(candidate.location) + 1;
        g_array_append_val(page, candidate);
    }
    return LM_OK;
}
