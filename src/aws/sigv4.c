#include "lakemount/aws/sigv4.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>
#include <time.h>

#include "lakemount/base/text.h"
#include "lakemount/http/http.h"
#include "lakemount/http/url.h"

struct digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
};

struct pair {
    char *name;
    char *value;
};

static void free_secret(char *secret)
{
    if (secret)
        OPENSSL_cleanse(secret, strlen(secret));
    g_free(secret);
}

static void destroy_keys(void *object)
{
    struct lm_aws_keys *keys = object;
    g_free(keys->access_key);
    free_secret(keys->secret_key);
    free_secret(keys->session_token);
    g_free(keys->origin);
    g_free(keys);
}

struct lm_aws_keys *lm_aws_keys_new(const char *access_key, const char *secret_key,
                                    const char *session_token, int64_t expires_ms,
                                    const char *origin)
{
    struct lm_aws_keys *keys = g_new0(struct lm_aws_keys, 1);
    lm_shared_init(&keys->shared, destroy_keys);
    /* Keys that came through a file or a secret store often end in a newline. */
    keys->access_key = g_strstrip(g_strdup(access_key));
    keys->secret_key = g_strstrip(g_strdup(secret_key));
    if (session_token && *session_token)
        keys->session_token = g_strstrip(g_strdup(session_token));
    keys->expires_ms = expires_ms;
    keys->origin = g_strdup(origin);
    return keys;
}

static char *sha256_hex(const void *bytes, size_t length)
{
    struct digest digest;
    SHA256(length ? bytes : "", length, digest.bytes);
    return lm_text_hex(digest.bytes, sizeof digest.bytes);
}

static struct digest hmac(const void *key, size_t key_length, const char *text)
{
    struct digest digest = {0};
    HMAC(EVP_sha256(), key, (int)key_length, (const unsigned char *)text, strlen(text),
         digest.bytes, NULL);
    return digest;
}

/* The key changes once a day, and deriving it costs more than the rest of a signature. */
static struct digest signing_key(const char *secret, const char *scope)
{
    static _Thread_local char cached_for[256];
    static _Thread_local struct digest cached;
    char wanted[sizeof cached_for];
    bool fits = g_snprintf(wanted, sizeof wanted, "%s\n%s", scope, secret) < (int)sizeof wanted;
    if (fits && strcmp(wanted, cached_for) == 0)
        return cached;

    g_auto(GStrv) parts = g_strsplit(scope, "/", -1);
    char *seed = g_strconcat("AWS4", secret, NULL);
    cached = hmac(seed, strlen(seed), parts[0]);
    free_secret(seed);
    for (char **part = parts + 1; *part; part++)
        cached = hmac(cached.bytes, sizeof cached.bytes, *part);
    g_strlcpy(cached_for, fits ? wanted : "", sizeof cached_for);
    return cached;
}

static void clear_pair(void *element)
{
    struct pair *pair = element;
    g_free(pair->name);
    g_free(pair->value);
}

static GArray *new_pairs(void)
{
    GArray *pairs = g_array_sized_new(FALSE, FALSE, sizeof(struct pair), 8);
    g_array_set_clear_func(pairs, clear_pair);
    return pairs;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct pair *)a)->name, ((const struct pair *)b)->name);
}

static int by_name_and_value(const void *a, const void *b)
{
    int order = by_name(a, b);
    return order ? order : strcmp(((const struct pair *)a)->value, ((const struct pair *)b)->value);
}

static char *escape_strictly(const char *start, const char *end)
{
    g_autofree char *plain = g_uri_unescape_segment(start, end, NULL);
    return plain ? g_uri_escape_string(plain, NULL, FALSE)
                 : g_strndup(start, (size_t)(end - start));
}

static void append_query(GString *out, const char *query)
{
    g_autoptr(GArray) pairs = new_pairs();
    while (*query) {
        const char *end = query + strcspn(query, "&");
        const char *equals = query + strcspn(query, "=&");
        struct pair pair = {escape_strictly(query, equals),
                            escape_strictly(MIN(equals + 1, end), end)};
        g_array_append_val(pairs, pair);
        query = *end ? end + 1 : end;
    }
    g_array_sort(pairs, by_name_and_value);
    for (guint i = 0; i < pairs->len; i++) {
        const struct pair *pair = &g_array_index(pairs, struct pair, i);
        g_string_append_printf(out, "%s%s=%s", i ? "&" : "", pair->name, pair->value);
    }
}

static void append_target(GString *out, const char *target, const char *service)
{
    size_t length = strcspn(target, "?");
    g_autofree char *path = length ? g_strndup(target, length) : g_strdup("/");
    /* Every service but S3 wants the path escaped a second time. */
    if (strcmp(service, "s3") == 0)
        g_string_append(out, path);
    else
        lm_url_append_escaped(out, path, "/");
    g_string_append_c(out, '\n');
    if (target[length])
        append_query(out, target + length + 1);
    g_string_append_c(out, '\n');
}

static void add_header(GArray *pairs, const char *line)
{
    size_t name_length = strcspn(line, ":");
    char *value = g_strstrip(g_strdup(line[name_length] ? line + name_length + 1 : ""));
    char *end = value;
    for (const char *at = value; *at; at++) {
        if (!g_ascii_isspace(*at))
            *end++ = *at;
        else if (end[-1] != ' ')
            *end++ = ' ';
    }
    *end = '\0';
    struct pair pair = {g_ascii_strdown(line, (gssize)name_length), value};
    if (*value)
        g_array_append_val(pairs, pair);
    else
        clear_pair(&pair); /* curl does not send it */
}

static void append_headers(GString *out, GString *names, const char *const *given, GPtrArray *added)
{
    g_autoptr(GArray) pairs = new_pairs();
    for (; given && *given; given++)
        add_header(pairs, *given);
    for (guint i = 0; i < added->len; i++)
        add_header(pairs, added->pdata[i]);
    g_array_sort(pairs, by_name); /* stable, so repeated headers keep their order */
    for (guint i = 0; i < pairs->len; i++) {
        const struct pair *pair = &g_array_index(pairs, struct pair, i);
        if (i && by_name(pair - 1, pair) == 0) {
            out->str[out->len - 1] = ',';
        } else {
            g_string_append(g_string_append(names, i ? ";" : ""), pair->name);
            g_string_append_c(g_string_append(out, pair->name), ':');
        }
        g_string_append_c(g_string_append(out, pair->value), '\n');
    }
}

GPtrArray *lm_sigv4_sign(const struct lm_http_request *request, int64_t time_ms)
{
    const struct lm_signer *signer = request->signer;
    time_t seconds = time_ms / 1000;
    struct tm calendar;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &calendar));
    g_autofree char *payload = request->file ? g_strdup("UNSIGNED-PAYLOAD")
                                             : sha256_hex(request->body, request->body_length);
    g_autofree char *host = lm_url_authority(request->url);

    GPtrArray *added = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(added, g_strconcat("Host: ", host, NULL));
    g_ptr_array_add(added, g_strconcat("x-amz-date: ", stamp, NULL));
    if (g_str_has_prefix(signer->service, "s3"))
        g_ptr_array_add(added, g_strconcat("x-amz-content-sha256: ", payload, NULL));
    if (signer->keys->session_token)
        g_ptr_array_add(added,
                        g_strconcat("x-amz-security-token: ", signer->keys->session_token, NULL));

    g_autoptr(GString) canonical = g_string_sized_new(512);
    g_autoptr(GString) names = g_string_sized_new(100);
    g_string_append_c(g_string_append(canonical, request->method), '\n');
    append_target(canonical, lm_url_target(request->url), signer->service);
    append_headers(canonical, names, request->headers, added);
    g_string_append_printf(canonical, "\n%s\n%s", names->str, payload);

    g_autofree char *scope =
        g_strdup_printf("%.8s/%s/%s/aws4_request", stamp, signer->region, signer->service);
    g_autofree char *hash = sha256_hex(canonical->str, canonical->len);
    g_autofree char *text = g_strjoin("\n", "AWS4-HMAC-SHA256", stamp, scope, hash, NULL);
    struct digest key = signing_key(signer->keys->secret_key, scope);
    struct digest signature = hmac(key.bytes, sizeof key.bytes, text);
    g_autofree char *hex = lm_text_hex(signature.bytes, sizeof signature.bytes);
    g_ptr_array_add(
        added, g_strconcat("Authorization: AWS4-HMAC-SHA256 Credential=", signer->keys->access_key,
                           "/", scope, ", SignedHeaders=", names->str, ", Signature=", hex, NULL));
    return added;
}
