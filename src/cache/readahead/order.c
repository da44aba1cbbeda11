#include "cache/readahead/order.h"

#include <stdlib.h>
#include <string.h>

struct lm_order {
    size_t first;
    size_t count;
    size_t total; /* in the sequence */
    /* Both count from first. */
    uint16_t by_rank[2 * LM_ORDER_RADIUS];
    uint16_t ranks[2 * LM_ORDER_RADIUS];
};

struct keyed {
    char *key;
    uint16_t position;
};

/* The reader's locale is unknown, and may not be installed here. These keys follow what the
 * common ones agree on, and a near miss is still inside the files fetched ahead. */
static char *collation_key(const char *path, bool with_punctuation)
{
    g_autofree char *decomposed =
        g_str_is_ascii(path) ? NULL : g_utf8_normalize(path, -1, G_NORMALIZE_NFKD);
    if (!decomposed && !g_str_is_ascii(path))
        return g_strdup(path);
    GString *key = g_string_sized_new(strlen(path));
    for (const char *at = decomposed ? decomposed : path; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (g_unichar_isalnum(character)) {
            g_string_append_unichar(key, g_unichar_tolower(character));
        } else if (with_punctuation && !g_unichar_ismark(character)) {
            static const char ascending[] = " _-,;:!?.";
            const char *known = character < 128 ? strchr(ascending, (int)character) : NULL;
            g_string_append_c(key, (char)(1 + (known ? known - ascending : 16)));
        }
    }
    return g_string_free(key, false);
}

/* Each number is preceded by its length. */
static char *numeric_key(const char *path)
{
    GString *key = g_string_sized_new(strlen(path) + 8);
    for (const char *at = path; *at;) {
        if (!g_ascii_isdigit(*at)) {
            g_string_append_c(key, *at++);
            continue;
        }
        at += strspn(at, "0");
        size_t digits = strspn(at, "0123456789");
        g_string_append_c(key, '0');
        g_string_append_c(key, (char)(1 + MIN(digits, 126)));
        g_string_append_len(key, at, (gssize)digits);
        at += digits;
    }
    return g_string_free(key, false);
}

static char *key_of(const struct lm_sequence *sequence, enum lm_order_kind kind, size_t index)
{
    g_autofree char *path = sequence->path_at(sequence, index);
    if (kind == LM_ORDER_PATH)
        return g_steal_pointer(&path);
    if (kind == LM_ORDER_NUMERIC)
        return numeric_key(path);
    return collation_key(path, kind == LM_ORDER_FOLDED);
}

static int compare_keyed(const void *a, const void *b)
{
    const struct keyed *left = a, *right = b;
    int difference = strcmp(left->key, right->key);
    return difference != 0 ? difference : left->position - right->position;
}

struct lm_order *lm_order_new(const struct lm_sequence *sequence, enum lm_order_kind kind,
                              size_t centre)
{
    struct lm_order *order = g_new(struct lm_order, 1);
    order->total = sequence->count;
    order->count = MIN(order->total, 2 * (size_t)LM_ORDER_RADIUS);
    order->first = MIN(centre - MIN(centre, LM_ORDER_RADIUS), order->total - order->count);

    g_autofree struct keyed *files = g_new(struct keyed, order->count);
    bool sorted = kind != LM_ORDER_LISTED;
    for (size_t i = 0; i < order->count; i++)
        files[i] = (struct keyed){sorted ? key_of(sequence, kind, order->first + i) : NULL, i};
    if (sorted)
        qsort(files, order->count, sizeof *files, compare_keyed);
    for (size_t rank = 0; rank < order->count; rank++) {
        order->by_rank[rank] = files[rank].position;
        order->ranks[files[rank].position] = rank;
        g_free(files[rank].key);
    }
    return order;
}

void lm_order_free(struct lm_order *order)
{
    g_free(order);
}

bool lm_order_suits(const struct lm_order *order, size_t index)
{
    size_t margin = LM_ORDER_RADIUS / 4;
    size_t end = order->first + order->count;
    return (order->first == 0 || index >= order->first + margin) &&
           (end == order->total || index + margin < end);
}

bool lm_order_rank(const struct lm_order *order, size_t index, size_t *rank)
{
    if (index < order->first || index - order->first >= order->count)
        return false;
    *rank = order->ranks[index - order->first];
    return true;
}

bool lm_order_at(const struct lm_order *order, size_t rank, size_t *index)
{
    if (rank >= order->count)
        return false;
    *index = order->first + order->by_rank[rank];
    return true;
}
