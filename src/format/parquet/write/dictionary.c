#include "format/parquet/write/dictionary.h"

#include <xxhash.h>

enum {
    FIRST_SLOTS = 64,
    SLOTS_PER_ENTRY = 2
};

static inline uint64_t load_short(const char *value, size_t length)
{
    return length == sizeof(uint32_t) ? lm_load_le32(value) : lm_load_le64(value);
}

static inline bool is_short(size_t length)
{
    return length == sizeof(uint32_t) || length == sizeof(uint64_t);
}

static inline uint64_t hash(const char *value, size_t length)
{
    if (!is_short(length))
        return XXH3_64bits(value, length);
    uint64_t bits = load_short(value, length);
    return (bits ^ bits >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

/* The slot that holds the value, or the empty one where it belongs. */
static inline uint32_t *find_slot(const struct lm_dictionary *dictionary, const char *value,
                                  size_t length)
{
    for (size_t at = hash(value, length);; at++) {
        uint32_t *slot = &dictionary->slots[at & (dictionary->slot_count - 1)];
        if (*slot == 0)
            return slot;
        uint32_t start = dictionary->offsets[*slot - 1];
        const char *entry = dictionary->plain->str + start;
        if (dictionary->offsets[*slot] - start == length &&
            (is_short(length) ? load_short(entry, length) == load_short(value, length)
                              : memcmp(entry, value, length) == 0))
            return slot;
    }
}

static void resize(struct lm_dictionary *dictionary, size_t slot_count)
{
    g_free(dictionary->slots);
    dictionary->slots = g_new0(uint32_t, slot_count);
    dictionary->slot_count = slot_count;
    uint32_t *offsets = g_renew(uint32_t, dictionary->offsets, slot_count / SLOTS_PER_ENTRY + 1);
    dictionary->offsets = offsets;
    offsets[0] = 0;
    for (uint32_t i = 0; i < dictionary->count; i++)
        *find_slot(dictionary, dictionary->plain->str + offsets[i], offsets[i + 1] - offsets[i]) =
            i + 1;
}

struct lm_dictionary *lm_dictionary_new(size_t width)
{
    struct lm_dictionary *dictionary = g_new(struct lm_dictionary, 1);
    *dictionary = (struct lm_dictionary){.width = width, .plain = g_string_new(NULL)};
    resize(dictionary, FIRST_SLOTS);
    return dictionary;
}

void lm_dictionary_free(struct lm_dictionary *dictionary)
{
    if (!dictionary)
        return;
    g_string_free(dictionary->plain, true);
    g_free(dictionary->offsets);
    g_free(dictionary->slots);
    g_free(dictionary);
}

void lm_dictionary_encode(struct lm_dictionary *dictionary, const char *plain, size_t count,
                          uint32_t *indexes)
{
    for (size_t i = 0; i < count; i++) {
        if (dictionary->count * SLOTS_PER_ENTRY == dictionary->slot_count)
            resize(dictionary, 2 * dictionary->slot_count);
        size_t length = lm_plain_length(plain, dictionary->width);
        uint32_t *slot = find_slot(dictionary, plain, length);
        if (*slot == 0) {
            g_string_append_len(dictionary->plain, plain, (gssize)length);
            *slot = (uint32_t)++dictionary->count;
            dictionary->offsets[*slot] = (uint32_t)dictionary->plain->len;
        }
        indexes[i] = *slot - 1;
        plain += length;
    }
}

void lm_dictionary_decode(const struct lm_dictionary *dictionary, const uint32_t *indexes,
                          size_t count, GString *plain)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t *offsets = dictionary->offsets + indexes[i];
        g_string_append_len(plain, dictionary->plain->str + offsets[0], offsets[1] - offsets[0]);
    }
}

size_t lm_dictionary_memory(const struct lm_dictionary *dictionary)
{
    return dictionary->plain->len + (dictionary->slot_count + dictionary->count) * sizeof(uint32_t);
}
