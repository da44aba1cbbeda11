/* Finds columns by the names that a file gives them, whatever their case and spacing. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define LM_NO_COLUMN SIZE_MAX

typedef struct lm_name_index {
    GPtrArray *names;
    GHashTable *exact;
    GHashTable *folded; /* NULL if case matters */
} lm_name_index;

struct lm_name_index *lm_name_index_new(bool case_sensitive);
void lm_name_index_free(struct lm_name_index *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_name_index, lm_name_index_free)

/* Copies name, unless exactly that is there. */
void lm_name_index_add(struct lm_name_index *index, const char *name);
/* Its position among names, or LM_NO_COLUMN. name is UTF-8. guess is tried first. */
size_t lm_name_index_find(const struct lm_name_index *index, const char *name, size_t guess);
size_t lm_name_index_find_exact(const struct lm_name_index *index, const char *name, size_t guess);
/* name without the white space at its ends. g_free it. */
char *lm_name_trimmed(const char *name);
