#include "fs/node/text_handle.h"

#include <string.h>

struct text_handle {
    struct lm_handle handle;
    GString *text;
};

void lm_text_read(const GString *text, char *buffer, size_t *size, off_t offset)
{
    size_t start = MIN((size_t)offset, text->len);
    *size = MIN(*size, text->len - start);
    if (*size > 0)
        memcpy(buffer, text->str + start, *size);
}

static int text_read(G_GNUC_UNUSED struct lm_fs_request *request, struct lm_handle *handle,
                     char *buffer, size_t *size, off_t offset)
{
    lm_text_read(((struct text_handle *)handle)->text, buffer, size, offset);
    return 0;
}

static void text_release(G_GNUC_UNUSED struct lm_fs *fs, struct lm_handle *handle)
{
    g_string_free(((struct text_handle *)handle)->text, TRUE);
    g_free(handle);
}

struct lm_handle *lm_text_handle_new(GString *text)
{
    static const struct lm_handle_ops ops = {.read = text_read, .release = text_release};
    struct text_handle opened = {{.ops = &ops}, text};
    return g_memdup2(&opened, sizeof opened);
}
