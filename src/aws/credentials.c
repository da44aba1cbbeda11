/* Holds keys, and has them renewed in the background before they expire. */
#include "lakemount/aws/credentials.h"

#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/thread.h"
#include "lakemount/http/call.h"

enum {
    RENEW_AHEAD_MS = 15 * 60 * 1000,
    EXPIRY_MARGIN_MS = 10 * 1000,
    /* Keys that arrive expired suggest that our clock is wrong, so let the server judge them. */
    BENEFIT_OF_DOUBT_MS = 60 * 1000,
    RENEW_AGAIN_MS = 10 * 1000,
    REMEMBER_FAILURE_MS = 1000,
};

LM_COUNTER(fetches, "lakemount_credential_fetches_total", "Times that AWS keys were looked up.")

struct lm_credentials {
    struct lm_shared shared;
    struct lm_http *http;
    struct lm_key_source source;
    char *region;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t fetched;
    struct lm_aws_keys *keys;
    int64_t renew_ms; /* these two are wall-clock times, which go on during a suspend */
    int64_t usable_until_ms;
    bool fetching;
    int64_t failure_until_ms;
    struct lm_error failure;
};

static void destroy(void *object)
{
    struct lm_credentials *credentials = object;
    if (credentials->source.release)
        credentials->source.release(credentials->source.context);
    lm_unref(credentials->keys);
    pthread_cond_destroy(&credentials->fetched);
    pthread_mutex_destroy(&credentials->lock);
    g_free(credentials->region);
    g_free(credentials);
}

static void adopt(struct lm_credentials *credentials, const struct lm_aws_keys *keys)
{
    lm_unref(credentials->keys);
    credentials->keys = lm_ref(keys);
    credentials->renew_ms = credentials->usable_until_ms = INT64_MAX;
    if (!keys->expires_ms)
        return;
    int64_t now = lm_time_now_ms();
    int64_t life = keys->expires_ms > now ? keys->expires_ms - now : BENEFIT_OF_DOUBT_MS;
    credentials->renew_ms = now + life - MIN(life / 2, RENEW_AHEAD_MS);
    credentials->usable_until_ms = now + life - MIN(life / 10, EXPIRY_MARGIN_MS);
}

struct lm_credentials *lm_credentials_from(struct lm_http *http, struct lm_key_source source,
                                           const struct lm_aws_keys *first, const char *region)
{
    struct lm_credentials *credentials = g_new0(struct lm_credentials, 1);
    lm_shared_init(&credentials->shared, destroy);
    credentials->http = http;
    credentials->source = source;
    credentials->region = g_strdup(region);
    pthread_mutex_init(&credentials->lock, NULL);
    lm_cond_init(&credentials->fetched);
    if (first && (!first->expires_ms || first->expires_ms > lm_time_now_ms()))
        adopt(credentials, first);
    return credentials;
}

static void fetch(void *context)
{
    LM_SCOPED struct lm_credentials *credentials = context;
    LM_SCOPED struct lm_aws_keys *keys = NULL;
    struct lm_error err;
    lm_metric_add(&fetches, 1);
    enum lm_code code = credentials->source.fetch(credentials->source.context, &keys, &err);

    LM_LOCKED(&credentials->lock);
    credentials->fetching = false;
    pthread_cond_broadcast(&credentials->fetched);
    if (code == LM_OK) {
        adopt(credentials, keys);
        return;
    }
    /* A token file that is missing must not read as a missing object. */
    err.code = code == LM_CANCELLED || code == LM_IO ? code : LM_DENIED;
    credentials->failure = err;
    credentials->failure_until_ms = lm_monotonic_ms() + REMEMBER_FAILURE_MS;
    int64_t now = lm_time_now_ms();
    credentials->renew_ms = now + RENEW_AGAIN_MS;
    if (now < credentials->usable_until_ms && code != LM_CANCELLED)
        lm_log(LM_WARNING, "cannot renew the AWS keys, which are valid until %s: %s",
               lm_time_format(credentials->keys->expires_ms).text, err.text);
}

static enum lm_code start_fetch(struct lm_credentials *credentials, struct lm_error *err)
{
    if (credentials->fetching)
        return LM_OK;
    credentials->fetching =
        lm_http_spawn(credentials->http, fetch, lm_ref(credentials), err) == LM_OK;
    if (credentials->fetching)
        return LM_OK;
    lm_unref(credentials);
    return err->code;
}

static enum lm_code poll_locked(struct lm_credentials *credentials, struct lm_aws_keys **keys,
                                struct lm_error *err)
{
    *keys = NULL;
    if (!credentials->source.fetch)
        return LM_OK;
    int64_t now = lm_time_now_ms();
    if (now < credentials->usable_until_ms) {
        struct lm_error ignored;
        if (now >= credentials->renew_ms)
            start_fetch(credentials, &ignored);
        *keys = lm_ref(credentials->keys);
        return LM_OK;
    }
    if (lm_monotonic_ms() < credentials->failure_until_ms) {
        *err = credentials->failure;
        return err->code;
    }
    LM_TRY(start_fetch(credentials, err));
    return lm_fail(err, LM_BUSY, "the source of the AWS keys has not answered; check it");
}

enum lm_code lm_credentials_poll(struct lm_credentials *credentials, struct lm_aws_keys **keys,
                                 struct lm_error *err)
{
    LM_LOCKED(&credentials->lock);
    return poll_locked(credentials, keys, err);
}

enum lm_code lm_credentials_keys(struct lm_credentials *credentials, struct lm_aws_keys **keys,
                                 struct lm_error *err)
{
    int64_t deadline = lm_monotonic_ms() + lm_http_timeout_ms(credentials->http);
    for (;;) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        LM_LOCKED(&credentials->lock);
        enum lm_code code = poll_locked(credentials, keys, err);
        if (code != LM_BUSY)
            return code;
        if (lm_monotonic_ms() >= deadline)
            return lm_fail(err, LM_IO, "timed out: %s", err->text);
        lm_cond_wait_ms(&credentials->fetched, &credentials->lock, LM_CANCEL_POLL_MS);
    }
}

void lm_credentials_expire(struct lm_credentials *credentials, const struct lm_aws_keys *keys)
{
    LM_LOCKED(&credentials->lock);
    if (keys == credentials->keys)
        credentials->usable_until_ms = 0;
}

const char *lm_credentials_region(const struct lm_credentials *credentials)
{
    return credentials->region;
}
