/* On disk a part is little-endian 64-bit words: the record's version, is_stored, the length, and
 * then a group and an offset for each checkpoint. The disk cache adds a checksum. */
#include "view/part.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#include "view/state.h"

enum {
    RECORD_VERSION = 1,
    FIXED_WORDS = 3,
    RECORD_LIMIT = 64 << 20,
};

static const char disk_scope[] = "row sizes";

struct lm_row_fingerprint lm_view_part_key(const struct lm_view_tree *tree,
                                           const struct lm_entry *entry)
{
    struct lm_row_fingerprint rows = lm_scan_fingerprint(tree->scan, entry);
    /* Text is the same in every release. Parquet's bytes depend on its writer and compressor. */
    bool is_parquet = tree->format == LM_VIEW_PARQUET;
    g_autofree char *facts =
        g_strdup_printf("%" PRIx64 " %" PRIx64 " %s %s %u", rows.words[0], rows.words[1],
                        lm_view_format_name(tree->format), is_parquet ? LM_VERSION : "",
                        is_parquet ? ZSTD_versionNumber() : 0);
    XXH128_hash_t hash = XXH3_128bits(facts, strlen(facts));
    return (struct lm_row_fingerprint){{hash.low64, hash.high64}};
}

static void destroy_part(void *object)
{
    struct lm_view_part *part = object;
    g_array_unref(part->checkpoints);
    g_free(part);
}

struct lm_view_part *lm_view_part_new(struct lm_row_fingerprint key)
{
    struct lm_view_part *part = g_new0(struct lm_view_part, 1);
    lm_shared_init(&part->shared, destroy_part);
    part->key = key;
    part->checkpoints = g_array_new(FALSE, FALSE, sizeof(struct lm_checkpoint));
    return part;
}

static const struct lm_checkpoint *checkpoint_at(const struct lm_view_part *part, size_t index)
{
    return &g_array_index(part->checkpoints, struct lm_checkpoint, index);
}

size_t lm_view_part_checkpoint(const struct lm_view_part *part, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = part->checkpoints->len; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(checkpoint_at(part, middle)->offset <= offset ? &low : &high) = middle;
    }
    return low;
}

static void append_word(GString *record, uint64_t word)
{
    word = GUINT64_TO_LE(word);
    g_string_append_len(record, (const char *)&word, sizeof word);
}

static uint64_t word_at(const GString *record, size_t index)
{
    uint64_t word = 0;
    memcpy(&word, record->str + index * sizeof word, sizeof word);
    return GUINT64_FROM_LE(word);
}

GString *lm_view_part_encode(const struct lm_view_part *part)
{
    GString *record = g_string_new(NULL);
    append_word(record, RECORD_VERSION);
    append_word(record, part->is_stored);
    append_word(record, part->length);
    for (size_t i = 0; i < part->checkpoints->len; i++) {
        append_word(record, checkpoint_at(part, i)->group);
        append_word(record, checkpoint_at(part, i)->offset);
    }
    return record;
}

struct lm_view_part *lm_view_part_decode(struct lm_row_fingerprint key, const GString *record)
{
    size_t words = record->len / sizeof(uint64_t);
    if (record->len % sizeof(uint64_t) != 0 || words < FIXED_WORDS ||
        (words - FIXED_WORDS) % 2 != 0 || word_at(record, 0) != RECORD_VERSION ||
        word_at(record, 1) > 1 || word_at(record, 2) > INT64_MAX)
        return NULL;
    LM_SCOPED struct lm_view_part *part = lm_view_part_new(key);
    part->is_stored = word_at(record, 1);
    part->length = word_at(record, 2);
    struct lm_checkpoint last = {0};
    for (size_t i = FIXED_WORDS; i < words; i += 2) {
        struct lm_checkpoint next = {word_at(record, i), word_at(record, i + 1)};
        bool in_order = i == FIXED_WORDS ? next.offset == 0
                                         : next.group > last.group && next.offset > last.offset;
        if (!in_order || next.offset >= part->length)
            return NULL;
        g_array_append_val(part->checkpoints, next);
        last = next;
    }
    return part->length > 0 && words == FIXED_WORDS ? NULL : g_steal_pointer(&part);
}

static char *name_of(struct lm_row_fingerprint key)
{
    return g_strdup_printf(LM_VIEW_PART_KEY "%" PRIx64 " %" PRIx64, key.words[0], key.words[1]);
}

static enum lm_code share_part(void *context, void **value, G_GNUC_UNUSED struct lm_error *err)
{
    enum {
        MEMO_OVERHEAD = 256
    };
    struct lm_view_part *part = context;
    part->shared.bytes =
        sizeof *part + MEMO_OVERHEAD + part->checkpoints->len * sizeof(struct lm_checkpoint);
    *value = lm_ref(part);
    return LM_OK;
}

static void keep_in_memory(struct lm_memo *memo, const char *name, struct lm_view_part *part)
{
    LM_SCOPED void *kept = NULL;
    struct lm_error ignored;
    lm_memo_get(memo, name, share_part, part, &kept, &ignored);
}

struct lm_view_part *lm_view_part_recall(const struct lm_loader *loader,
                                         struct lm_row_fingerprint key)
{
    g_autofree char *name = name_of(key);
    struct lm_view_part *part = lm_memo_peek(loader->memo, name);
    if (part)
        return part;
    g_autoptr(GString) record = lm_cache_recall(loader->cache, disk_scope, name, RECORD_LIMIT);
    part = record ? lm_view_part_decode(key, record) : NULL;
    if (part)
        keep_in_memory(loader->memo, name, part);
    return part;
}

void lm_view_part_remember(const struct lm_loader *loader, struct lm_view_part *part)
{
    g_autofree char *name = name_of(part->key);
    g_autoptr(GString) record = lm_view_part_encode(part);
    keep_in_memory(loader->memo, name, part);
    lm_cache_remember(loader->cache, disk_scope, name, record);
}

enum lm_code lm_view_part_contradicted(const struct lm_loader *loader,
                                       const struct lm_view_part *part,
                                       const struct lm_entry *entry, struct lm_error *err)
{
    g_autofree char *name = name_of(part->key);
    lm_cache_forget(loader->cache, disk_scope, name);
    return lm_fail(err, LM_CORRUPT,
                   "%s%s gives other rows than when it was measured, so it was probably "
                   "overwritten; mount again to measure it anew",
                   entry->directory, entry->name);
}
