/* One S3 request over all its attempts: addressing, signing, and what each refusal means. */
#pragma once

#include "lakemount/aws/xml.h"
#include "lakemount/http/call.h"
#include "store/s3/grant.h"

#define LM_S3_XML_NAMESPACE "http://s3.amazonaws.com/doc/2006-03-01/"

enum {
    LM_S3_MAX_HEADERS = 12,
    LM_S3_MAX_XML_BYTES = 16 << 20,
};

struct lm_s3_request {
    /* Set by the caller, and borrowed. */
    struct lm_s3 *s3;
    const char *location;
    const char *query; /* already escaped; may be NULL */
    /* The method, body and limits. A request without a response_limit expects XML or nothing. */
    struct lm_http_request http;
    const char *headers[LM_S3_MAX_HEADERS + 1];
    bool to_bucket;    /* the key is not part of the path */
    bool gives_object; /* the body is an object's content */

    /* Results. */
    struct lm_http_response response;
    char error_code[64]; /* S3's own, of the last answer */
    bool in_doubt;       /* an attempt may have been applied without our hearing so */

    char checksum_line[sizeof "Content-MD5: " + sizeof(struct lm_checksum)];
    const char *sent_headers[LM_S3_MAX_HEADERS + 2]; /* headers, after those of every request */
    char *bucket;
    const char *key;
    char *url;
    struct lm_s3_bucket known;
    /* How the latest attempt was signed. */
    bool granted;                       /* by the catalog's grant, not the mount's own keys */
    struct lm_credentials *credentials; /* borrowed */
    struct lm_aws_keys *keys;
    struct lm_signer signer;
    struct lm_remote_signature *signature;
    bool signature_used;
    unsigned corrections; /* retries with another region, other keys or the same upload */
};

void lm_s3_request_clear(struct lm_s3_request *request);
#define LM_SCOPED_S3_REQUEST __attribute__((cleanup(lm_s3_request_clear)))

/* What follows the bucket's name and its slash. Borrowed. */
const char *lm_s3_key_of(const char *location);
/* After a denial: if the catalog's grant does not reach the location, has the mount's own keys used
 * there from now on, and returns true. */
bool lm_s3_request_leave_grant(struct lm_s3_request *request);
/* Sets bucket and key. Running the request does so too. */
enum lm_code lm_s3_request_locate(struct lm_s3_request *request, struct lm_error *err);
/* line is borrowed. */
void lm_s3_request_add_header(struct lm_s3_request *request, const char *line);
void lm_s3_request_add_write_headers(struct lm_s3_request *request);
/* Blocks. LM_OK means a 2xx that carries no error; a failed condition is LM_EXISTS. */
enum lm_code lm_s3_request_run(struct lm_s3_request *request, struct lm_error *err);

/* The steps of lm_s3_request_run, for a caller with steps of its own. */
enum lm_code lm_s3_request_prepare(void *context, struct lm_http_request *http,
                                   struct lm_error *err);
enum lm_verdict lm_s3_request_judge(void *context, const struct lm_http_response *response,
                                    struct lm_error *err);
/* Judges an answer that is not a success. error is its document, and may be NULL. */
enum lm_verdict lm_s3_judge_refusal(struct lm_s3_request *request,
                                    const struct lm_http_response *response,
                                    const struct lm_xml *error, struct lm_error *err);

/* False for a 2xx whose body is a message from the server and not an object. */
bool lm_s3_describes_object(const struct lm_http_response *response);
/* Fills info from the headers. LM_IO if they give no length. */
enum lm_code lm_s3_info_from_headers(const struct lm_http_response *response,
                                     struct lm_object_info *info, struct lm_error *err);
void lm_s3_set_version(struct lm_object_info *info, const char *etag);
void lm_s3_request_add_checksum(struct lm_s3_request *request, const struct lm_checksum *checksum);
