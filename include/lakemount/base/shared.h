/* Reference counts for objects that threads share. Such a struct starts with an lm_shared. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

struct lm_shared {
    atomic_uint references;
    size_t bytes; /* its own memory, for a memo's budget */
    void (*destroy)(void *object);
};

/* Starts the count at one. destroy releases the object's fields and the object. */
void lm_shared_init(struct lm_shared *shared, void (*destroy)(void *object));
/* These accept NULL. */
void *lm_ref(const void *object);
void lm_unref(void *object);
void lm_unref_variable(void *address_of_pointer);

/* LM_SCOPED struct lm_table *table = NULL; drops the reference when the block ends. */
#define LM_SCOPED __attribute__((cleanup(lm_unref_variable), unused))
