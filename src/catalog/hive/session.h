/* One connection to a Hive Metastore, which lasts for one operation of the catalog. */
#pragma once

#include "catalog/hive/thrift.h"
#include "catalog/pointer.h"

struct lm_hive_catalog {
    struct lm_catalog base;
    GPtrArray *servers;    /* of GUri; all serve the same metastore */
    atomic_uint preferred; /* the one to try first */
    int64_t timeout_ms;
    const char *host; /* this machine's name */
    char *user;
    char **groups;   /* NULL unless the user is to be announced with set_ugi */
    char *warehouse; /* as the user spelled it; may be NULL */
    bool locks;      /* for a table that does not say */
};

/* Starts as {hive}, and connects when it is first used, or again after a failure. */
typedef struct lm_hive_session {
    struct lm_hive_catalog *hive;
    int64_t deadline_ms; /* of all calls together; 0 gives each call timeout= */
    bool connected;
    int fd;
    guint server;
    size_t start, end; /* of the unread bytes in buffer */
    char buffer[8192];
} lm_hive_session;

void lm_hive_disconnect(lm_hive_session *session);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_hive_session, lm_hive_disconnect)

struct lm_hive_method {
    const char *name;
    bool writes;
    enum lm_code exceptions[5]; /* by their ids in the result, from 1; LM_OK for MetaException */
};

/* Takes arguments. result, which may be NULL, gets the struct whose field 0 is the answer. A write
 * that was sent gives LM_UNKNOWN unless the reply says for certain that it was refused. */
enum lm_code lm_hive_call(lm_hive_session *session, const struct lm_hive_method *method,
                          lm_wire_value *arguments, lm_wire_value **result, struct lm_error *err);
/* The arguments of a method that takes just one. Takes value. */
lm_wire_value *lm_hive_argument(lm_wire_value *value);
