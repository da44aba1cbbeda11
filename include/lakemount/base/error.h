/* Errors as values: a code is returned, and the cause and remedy go into the caller's lm_error. */
#pragma once

enum lm_code {
    LM_OK,
    LM_INVALID,     /* bad input from the user, or a failed check */
    LM_NOT_FOUND,   /* no such object, table, stage, snapshot or ref */
    LM_EXISTS,      /* a conditional create found the name taken */
    LM_DENIED,      /* the caller or our credentials are not permitted */
    LM_READ_ONLY,   /* the dataset can't be written through this source */
    LM_BUSY,        /* in use; try again later */
    LM_CONFLICT,    /* the state that a change was built on has moved */
    LM_UNKNOWN,     /* a write may or may not have been applied */
    LM_IO,          /* a store, catalog or disk failed, and nothing was applied */
    LM_CORRUPT,     /* stored bytes are not what they claim to be, or exceed a limit */
    LM_UNSUPPORTED, /* valid, but uses a feature that we refuse by name */
    LM_NO_SPACE,    /* a local disk is full */
    LM_CANCELLED,   /* the caller went away */
};

struct lm_error {
    enum lm_code code;
    char text[1536];    /* one line */
    enum lm_code cause; /* the code that came with the text, before any caller changed it */
};

#define LM_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))

/* Returns from the calling function unless the call gives LM_OK. */
#define LM_TRY(call)                                                                               \
    do {                                                                                           \
        enum lm_code lm_try_code = (call);                                                         \
        if (lm_try_code != LM_OK)                                                                  \
            return lm_try_code;                                                                    \
    } while (0)

/* Fills err, which is never NULL, and returns code. Arguments may point into err. */
enum lm_code lm_fail(struct lm_error *err, enum lm_code code, const char *format, ...) LM_PRINTF(3);
/* The same, with the code taken from errnum and its description appended. */
enum lm_code lm_fail_errno(struct lm_error *err, int errnum, const char *format, ...) LM_PRINTF(3);
/* Puts "context: " before the text, and returns the code unchanged. */
enum lm_code lm_error_wrap(struct lm_error *err, const char *format, ...) LM_PRINTF(2);
int lm_code_errno(enum lm_code code);
/* Passes on the result of a store or catalog call. Their refusals become LM_IO, since ENOENT,
 * EACCES, EINVAL and ESTALE would tell a writer that its command was at fault. */
enum lm_code lm_as_io_error(enum lm_code code, struct lm_error *err);
