#include "lakemount/base/error.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "lakemount/base/text.h"

/* Users' text reaches messages, so they are made one printable line here, once. */
static enum lm_code store_text(struct lm_error *err, enum lm_code code, const char *text)
{
    g_autofree char *line = lm_text_printable(text);
    size_t length = strlen(line);
    if (length < sizeof err->text) {
        memcpy(err->text, line, length + 1);
    } else {
        /* The subject is at the start and the remedy at the end, so cut the middle. */
        size_t half = sizeof err->text / 2 - 8;
        const char *tail = g_utf8_find_next_char(line + length - half, NULL);
        g_snprintf(err->text, sizeof err->text, "%.*s ... %s", (int)lm_utf8_prefix(line, half),
                   line, tail);
    }
    err->code = err->cause = code;
    return code;
}

enum lm_code lm_fail(struct lm_error *err, enum lm_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    return store_text(err, code, text);
}

static enum lm_code code_of_errno(int errnum)
{
    switch (errnum) {
    case ENOENT:
    case ENOTDIR:
        return LM_NOT_FOUND;
    case EEXIST:
        return LM_EXISTS;
    case EACCES:
    case EPERM:
        return LM_DENIED;
    case EROFS:
        return LM_READ_ONLY;
    case ENOSPC:
    case EDQUOT:
        return LM_NO_SPACE;
    default:
        return LM_IO;
    }
}

enum lm_code lm_fail_errno(struct lm_error *err, int errnum, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    char buffer[128];
    return lm_fail(err, code_of_errno(errnum), "%s: %s", text,
                   strerror_r(errnum, buffer, sizeof buffer));
}

enum lm_code lm_error_wrap(struct lm_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *context = g_strdup_vprintf(format, args);
    va_end(args);
    enum lm_code cause = err->cause;
    lm_fail(err, err->code, "%s: %s", context, err->text);
    err->cause = cause;
    return err->code;
}

int lm_code_errno(enum lm_code code)
{
    static const int errnos[] = {
        [LM_OK] = 0,
        [LM_INVALID] = EINVAL,
        [LM_NOT_FOUND] = ENOENT,
        [LM_EXISTS] = EEXIST,
        [LM_DENIED] = EACCES,
        [LM_READ_ONLY] = EROFS,
        [LM_BUSY] = EBUSY,
        [LM_CONFLICT] = ESTALE,
        [LM_UNKNOWN] = ETIMEDOUT,
        [LM_IO] = EIO,
        [LM_CORRUPT] = EIO,
        [LM_UNSUPPORTED] = EIO,
        [LM_NO_SPACE] = ENOSPC,
        [LM_CANCELLED] = EINTR,
    };
    return errnos[code];
}

enum lm_code lm_as_io_error(enum lm_code code, struct lm_error *err)
{
    if (code == LM_OK || code == LM_CANCELLED || code == LM_READ_ONLY)
        return code;
    return err->code = LM_IO;
}
