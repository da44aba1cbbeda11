/* Has OpenSSL read several records of a long body with one system call, where it would make two
 * calls for each record.  */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

/* Gives the handle's new connections a buffer for that. False if curl uses another library. */
bool lm_tls_reads_prepare(CURL *easy);
/* For the body's callback of a prepared handle. Returns whether OpenSSL holds bytes that it has
 * taken from the socket. curl does not know of those, so it must be made to read again. */
bool lm_tls_read_ahead(CURL *easy, bool enabled);
