#include "lakemount/store/checksum.h"

#include <errno.h>
#include <glib.h>
#include <openssl/evp.h>
#include <unistd.h>

enum {
    PART_BYTES = 8 << 20,
    SINGLE_PUT_BYTES = 2 * PART_BYTES,
    MAX_PARTS = 10000,
    BUFFER_BYTES = 128 << 10,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD, EVP_MD_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

/* MD5 is the one checksum that every S3 look-alike verifies. It guards against accidents only, so
 * it may come from outside a FIPS provider. */
static enum lm_code begin(EVP_MD_CTX *digest, struct lm_error *err)
{
    g_autoptr(EVP_MD) md5 = EVP_MD_fetch(NULL, "MD5", "-fips");
    if (md5 && digest && EVP_DigestInit_ex(digest, md5, NULL))
        return LM_OK;
    return lm_fail(err, LM_IO, "OpenSSL has no MD5 for Content-MD5; enable its default provider");
}

static void end(EVP_MD_CTX *digest, struct lm_checksum *checksum)
{
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    EVP_DigestFinal_ex(digest, sum, &length);
    g_autofree char *encoded = g_base64_encode(sum, length);
    g_strlcpy(checksum->text, encoded, sizeof checksum->text);
}

enum lm_code lm_checksum_bytes(const void *bytes, size_t length, struct lm_checksum *checksum,
                               struct lm_error *err)
{
    g_autoptr(EVP_MD_CTX) digest = EVP_MD_CTX_new();
    LM_TRY(begin(digest, err));
    EVP_DigestUpdate(digest, bytes, length);
    end(digest, checksum);
    return LM_OK;
}

uint64_t lm_part_size(uint64_t size)
{
    return size <= SINGLE_PUT_BYTES ? SINGLE_PUT_BYTES : MAX(PART_BYTES, size / MAX_PARTS + 1);
}

size_t lm_part_count(uint64_t size)
{
    return size == 0 ? 1 : (size - 1) / lm_part_size(size) + 1;
}

uint64_t lm_part_length(uint64_t size, size_t index)
{
    return MIN(lm_part_size(size), size - index * lm_part_size(size));
}

enum lm_code lm_checksum_part(int fd, uint64_t size, size_t index, struct lm_checksum *checksum,
                              struct lm_error *err)
{
    g_autoptr(EVP_MD_CTX) digest = EVP_MD_CTX_new();
    LM_TRY(begin(digest, err));
    g_autofree char *buffer = g_malloc(BUFFER_BYTES);
    uint64_t offset = index * lm_part_size(size);
    for (uint64_t stop = offset + lm_part_length(size, index); offset < stop;) {
        ssize_t got = pread(fd, buffer, MIN(stop - offset, BUFFER_BYTES), (off_t)offset);
        if (got <= 0)
            return lm_fail(err, LM_IO, "cannot read the file to upload: %s",
                           got ? g_strerror(errno) : "it has become shorter");
        EVP_DigestUpdate(digest, buffer, (size_t)got);
        offset += (uint64_t)got;
    }
    end(digest, checksum);
    return LM_OK;
}
