#include "lakemount/base/random.h"

#include <errno.h>
#include <glib.h>
#include <sys/random.h>

#include "lakemount/base/clock.h"

void lm_random_bytes(void *bytes, size_t length)
{
    for (char *at = bytes; length > 0;) {
        ssize_t got = getrandom(at, length, 0);
        if (got < 0 && errno == EINTR)
            continue;
        /* Ids that repeat would overwrite objects, so there is no fallback. */
        if (got < 0)
            g_error("getrandom failed with errno %d", errno);
        at += got;
        length -= (size_t)got;
    }
}

int64_t lm_random_id(void)
{
    uint64_t bits = 0;
    lm_random_bytes(&bits, sizeof bits);
    return (int64_t)(bits % INT64_MAX) + 1;
}

struct lm_uuid lm_uuid_format(const uint8_t bytes[16])
{
    struct lm_uuid uuid;
    char *at = uuid.text;
    for (int i = 0; i < 16; i++)
        at += g_snprintf(at, 4, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", bytes[i]);
    return uuid;
}

static struct lm_uuid with_version(uint8_t bytes[16], int version)
{
    bytes[6] = (uint8_t)(version << 4 | (bytes[6] & 0x0f));
    bytes[8] = 0x80 | (bytes[8] & 0x3f);
    return lm_uuid_format(bytes);
}

struct lm_uuid lm_uuid_random(void)
{
    uint8_t bytes[16];
    lm_random_bytes(bytes, sizeof bytes);
    return with_version(bytes, 4);
}

struct lm_uuid lm_uuid_ordered(void)
{
    uint8_t bytes[16];
    lm_random_bytes(bytes, sizeof bytes);
    int64_t now = lm_time_now_ms();
    for (int i = 0; i < 6; i++)
        bytes[i] = (uint8_t)(now >> (40 - 8 * i));
    return with_version(bytes, 7);
}

int64_t lm_backoff_ms(unsigned attempt, int64_t first_ms, int64_t limit_ms)
{
    int64_t ceiling = MIN(first_ms << MIN(attempt, 20), limit_ms);
    return ceiling / 2 + lm_random_id() % (ceiling / 2 + 1);
}
