#include "input/names.h"

#include <string.h>

#include "lakemount/format/token.h"

enum {
    MAX_FOLDED_BYTES = 4096
};

char *lm_name_trimmed(const char *name)
{
    struct lm_text_token trimmed =
        lm_token_trimmed((struct lm_text_token){.text = (char *)name, .length = strlen(name)});
    return g_strndup(trimmed.text, trimmed.length);
}

/* Lower case, with each run of white space as one space. */
static char *fold(const char *name)
{
    g_autofree char *composed = g_utf8_normalize(name, -1, G_NORMALIZE_ALL_COMPOSE);
    g_autofree char *trimmed = lm_name_trimmed(composed);
    char *folded = g_utf8_casefold(trimmed, -1);
    char *out = folded;
    for (const char *at = folded; *at; at++)
        if (!g_ascii_isspace(*at) || !g_ascii_isspace(at[1]))
            *out++ = g_ascii_isspace(*at) ? ' ' : *at;
    *out = '\0';
    return folded;
}

struct lm_name_index *lm_name_index_new(bool case_sensitive)
{
    struct lm_name_index *index = g_new(struct lm_name_index, 1);
    *index = (struct lm_name_index){
        g_ptr_array_new_with_free_func(g_free), g_hash_table_new(g_str_hash, g_str_equal),
        case_sensitive ? NULL : g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return index;
}

void lm_name_index_free(struct lm_name_index *index)
{
    if (!index)
        return;
    g_clear_pointer(&index->folded, g_hash_table_unref);
    g_hash_table_unref(index->exact);
    g_ptr_array_unref(index->names);
    g_free(index);
}

/* The tables hold positions plus one, so that a name that is not there gives LM_NO_COLUMN. */
static size_t look_up(GHashTable *table, const char *name)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(table, name)) - 1;
}

void lm_name_index_add(struct lm_name_index *index, const char *name)
{
    if (g_hash_table_contains(index->exact, name))
        return;
    char *copy = g_strdup(name);
    g_ptr_array_add(index->names, copy);
    void *place = GSIZE_TO_POINTER(index->names->len);
    g_hash_table_insert(index->exact, copy, place);
    if (!index->folded || strlen(name) > MAX_FOLDED_BYTES || !g_utf8_validate(name, -1, NULL))
        return;
    /* Names that differ only in case must be given exactly. */
    char *folded = fold(name);
    g_hash_table_insert(index->folded, folded,
                        g_hash_table_contains(index->folded, folded) ? NULL : place);
}

size_t lm_name_index_find_exact(const struct lm_name_index *index, const char *name, size_t guess)
{
    if (guess < index->names->len && strcmp(index->names->pdata[guess], name) == 0)
        return guess;
    return look_up(index->exact, name);
}

size_t lm_name_index_find(const struct lm_name_index *index, const char *name, size_t guess)
{
    size_t found = lm_name_index_find_exact(index, name, guess);
    if (found != LM_NO_COLUMN || strlen(name) > MAX_FOLDED_BYTES)
        return found;
    g_autofree char *trimmed = lm_name_trimmed(name);
    found = look_up(index->exact, trimmed);
    if (found != LM_NO_COLUMN || !index->folded)
        return found;
    g_autofree char *folded = fold(name);
    return look_up(index->folded, folded);
}
