/* The exclusive table lock that Iceberg's clients hold while they swap a pointer. */
#pragma once

#include "catalog/hive/session.h"

struct lm_hive_lock {
    char *agent; /* names this lock and its owner on the server; NULL if none was asked for */
    int64_t id;  /* 0 until the server has told it */
};

/* lock starts zeroed, and must be released even after a failure. The lock is good until the
 * session's deadline, which this sets. */
enum lm_code lm_hive_lock(lm_hive_session *session, char *const *identifier,
                          struct lm_hive_lock *lock, struct lm_error *err);
/* in_doubt: a write made under the lock may still be running. A failure is only logged. */
void lm_hive_unlock(lm_hive_session *session, struct lm_hive_lock *lock, bool in_doubt);
/* Releases the locks of lakemount processes on this machine that have died. */
void lm_hive_release_orphans(lm_hive_session *session);
