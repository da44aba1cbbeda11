/* A Hive Metastore's reply: whatever is read must be written back byte for byte. */
#include <stdlib.h>
#include <string.h>

#include "catalog/hive/table.h"
#include "lakemount/base/bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum lm_code take(void *context, void *bytes, size_t length, struct lm_error *err)
{
    struct lm_bytes *rest = context;
    if (length > rest->length)
        return lm_fail(err, LM_IO, "the end");
    memcpy(bytes, rest->data, length);
    *rest = (struct lm_bytes){(const char *)rest->data + length, rest->length - length};
    return LM_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char header[] = "\x80\1\0\2\0\0\0\1m\0\0\0"; /* a reply to m, with its NUL */
    g_autoptr(GString) reply = g_string_new_len(header, sizeof header);
    g_string_append_len(reply, (const char *)data, (gssize)size);
    struct lm_bytes rest = {reply->str, reply->len};
    g_autoptr(lm_wire_value) table = NULL;
    bool rejected;
    struct lm_error err;
    if (lm_wire_read_reply(take, &rest, "m", &table, &rejected, &err) != LM_OK)
        return 0;
    lm_hive_table_pointer(table);
    lm_hive_table_location(table);
    g_autoptr(GString) call = g_string_new(NULL);
    lm_wire_write_call(call, "m", table);
    if (call->len != reply->len - rest.length ||
        memcmp(call->str + 4, reply->str + 4, call->len - 4) != 0)
        abort();
    return 0;
}
