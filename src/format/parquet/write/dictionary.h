/* The distinct values of a column chunk, in the order in which they came. */
#pragma once

#include "format/parquet/write/plain.h"

struct lm_dictionary {
    size_t width;      /* of a value; 0 for byte arrays */
    GString *plain;    /* the body of the dictionary page */
    uint32_t *offsets; /* of each entry in it, and of their end */
    size_t count;
    uint32_t *slots; /* a hash table of entries' indexes plus one */
    size_t slot_count;
};

struct lm_dictionary *lm_dictionary_new(size_t width);
void lm_dictionary_free(struct lm_dictionary *dictionary);
/* Gives the index of each of count plain values, adding those that are new. */
void lm_dictionary_encode(struct lm_dictionary *dictionary, const char *plain, size_t count,
                          uint32_t *indexes);
/* The reverse: appends the plain values. */
void lm_dictionary_decode(const struct lm_dictionary *dictionary, const uint32_t *indexes,
                          size_t count, GString *plain);
size_t lm_dictionary_memory(const struct lm_dictionary *dictionary);
