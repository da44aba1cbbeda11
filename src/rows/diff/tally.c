#include "rows/diff/tally.h"

#include "rows/diff/encoding.h"

enum {
    FIRST_CAPACITY = 1 << 20,
    MOST_CAPACITY = 1 << 30,
    FIRST_SLOTS = 1024,
    /* What a row needs outside the arena: up to four slots, or a sort key and qsort's copy. */
    ROW_OVERHEAD = 32,
};

struct record {
    int64_t count;
    uint32_t hash;
    uint32_t length;
    char bytes[];
};

struct slot {
    uint32_t hash;
    uint32_t place; /* 1 + the record's offset in the arena; 0 in a free slot */
};

struct sort_key {
    uint64_t prefix;
    const struct record *record;
};

struct lm_tally {
    struct lm_budget *budget;
    size_t charged;
    size_t limit;
    size_t capacity; /* the memory at which to make room; it grows to limit */

    GString *arena; /* records, one after another */
    size_t records;
    struct slot *slots; /* a hash table with linear probing, at most half full */
    size_t slot_count;

    struct lm_spill *spill; /* NULL while all has fitted */
    struct sort_key *sorted;
    size_t given;
};

static _Atomic size_t charged_by_all;

static size_t record_size(size_t length)
{
    return sizeof(struct record) + (length + 7) / 8 * 8;
}

static struct record *record_at(const struct lm_tally *tally, size_t offset)
{
    return (struct record *)(void *)(tally->arena->str + offset);
}

static size_t memory_used(const struct lm_tally *tally)
{
    return tally->arena->len + tally->records * ROW_OVERHEAD;
}

static void set_charge(struct lm_tally *tally, size_t bytes)
{
    lm_budget_charge(tally->budget, (int64_t)bytes);
    lm_budget_release(tally->budget, (int64_t)tally->charged);
    charged_by_all += bytes - tally->charged;
    tally->charged = bytes;
}

static void rebuild_slots(struct lm_tally *tally, size_t slot_count)
{
    g_free(tally->slots);
    tally->slots = g_new0(struct slot, slot_count);
    tally->slot_count = slot_count;
    for (size_t offset = 0; offset < tally->arena->len;) {
        const struct record *record = record_at(tally, offset);
        size_t index = record->hash & (slot_count - 1);
        while (tally->slots[index].place != 0)
            index = (index + 1) & (slot_count - 1);
        tally->slots[index] = (struct slot){record->hash, (uint32_t)offset + 1};
        offset += record_size(record->length);
    }
}

struct lm_tally *lm_tally_new(struct lm_budget *budget, size_t limit)
{
    struct lm_tally *tally = g_new(struct lm_tally, 1);
    *tally = (struct lm_tally){.budget = budget,
                               .limit = MIN(limit, MOST_CAPACITY),
                               .capacity = MIN(limit, FIRST_CAPACITY),
                               .arena = g_string_new(NULL)};
    rebuild_slots(tally, FIRST_SLOTS);
    set_charge(tally, tally->capacity);
    return tally;
}

void lm_tally_free(struct lm_tally *tally)
{
    if (!tally)
        return;
    set_charge(tally, 0);
    lm_spill_free(tally->spill);
    g_string_free(tally->arena, TRUE);
    g_free(tally->slots);
    g_free(tally->sorted);
    g_free(tally);
}

/* Leaves the slots to be rebuilt. */
static void drop_cancelled_records(struct lm_tally *tally)
{
    size_t kept = 0;
    for (size_t offset = 0, size; offset < tally->arena->len; offset += size) {
        const struct record *record = record_at(tally, offset);
        size = record_size(record->length);
        if (record->count == 0) {
            tally->records--;
            continue;
        }
        if (kept < offset)
            memmove(record_at(tally, kept), record, size);
        kept += size;
    }
    g_string_truncate(tally->arena, kept);
}

static struct lm_counted_row row_of(const struct record *record)
{
    return (struct lm_counted_row){{record->bytes, record->length}, record->count};
}

static int compare_keys(const void *a, const void *b)
{
    const struct sort_key *left = a;
    const struct sort_key *right = b;
    if (left->prefix != right->prefix)
        return left->prefix < right->prefix ? -1 : 1;
    return lm_sortable_compare(row_of(left->record).bytes, row_of(right->record).bytes);
}

static void sort_records(struct lm_tally *tally)
{
    g_clear_pointer(&tally->slots, g_free);
    tally->sorted = g_new(struct sort_key, tally->records + 1);
    for (size_t i = 0, offset = 0; i < tally->records; i++) {
        const struct record *record = record_at(tally, offset);
        uint64_t prefix = 0;
        memcpy(&prefix, record->bytes, MIN(record->length, sizeof prefix));
        tally->sorted[i] = (struct sort_key){GUINT64_FROM_BE(prefix), record};
        offset += record_size(record->length);
    }
    qsort(tally->sorted, tally->records, sizeof *tally->sorted, compare_keys);
}

static enum lm_code spill_records(struct lm_tally *tally, struct lm_error *err)
{
    if (!tally->spill)
        tally->spill = lm_spill_new();
    sort_records(tally);
    for (size_t i = 0; i < tally->records; i++)
        LM_TRY(lm_spill_append(tally->spill, row_of(tally->sorted[i].record), err));
    g_clear_pointer(&tally->sorted, g_free);
    g_string_truncate(tally->arena, 0);
    tally->records = 0;
    return lm_spill_end_run(tally->spill, err);
}

/* Grows or spills unless half of the capacity is free, so that this work is spread over many rows.
 */
static enum lm_code make_room(struct lm_tally *tally, struct lm_error *err)
{
    drop_cancelled_records(tally);
    size_t others = charged_by_all - tally->charged;
    size_t larger = MIN(2 * tally->capacity, tally->limit - MIN(others, tally->limit));
    if (memory_used(tally) > tally->capacity / 2 && larger > tally->capacity)
        tally->capacity = larger;
    else if (memory_used(tally) > tally->capacity / 2)
        LM_TRY(spill_records(tally, err));
    set_charge(tally, tally->capacity + (tally->spill ? LM_SPILL_MEMORY : 0));
    rebuild_slots(tally, tally->slot_count);
    return LM_OK;
}

enum lm_code lm_tally_add(struct lm_tally *tally, struct lm_counted_row row, uint32_t hash,
                          struct lm_error *err)
{
    size_t mask = tally->slot_count - 1;
    size_t index = hash & mask;
    for (; tally->slots[index].place != 0; index = (index + 1) & mask) {
        struct record *record = record_at(tally, tally->slots[index].place - 1);
        if (tally->slots[index].hash == hash &&
            lm_sortable_compare(row_of(record).bytes, row.bytes) == 0) {
            record->count += row.count;
            return LM_OK;
        }
    }
    size_t offset = tally->arena->len;
    g_string_set_size(tally->arena, offset + record_size(row.bytes.length));
    struct record *record = record_at(tally, offset);
    *record = (struct record){row.count, hash, (uint32_t)row.bytes.length};
    memcpy(record->bytes, row.bytes.data, row.bytes.length);
    tally->slots[index] = (struct slot){hash, (uint32_t)offset + 1};
    if (++tally->records > tally->slot_count / 2)
        rebuild_slots(tally, 2 * tally->slot_count);
    return memory_used(tally) > tally->capacity ? make_room(tally, err) : LM_OK;
}

enum lm_code lm_tally_sort(struct lm_tally *tally, struct lm_error *err)
{
    drop_cancelled_records(tally);
    if (!tally->spill) {
        sort_records(tally);
        return LM_OK;
    }
    LM_TRY(spill_records(tally, err));
    g_string_free(tally->arena, TRUE);
    tally->arena = g_string_new(NULL);
    set_charge(tally, LM_SPILL_MEMORY);
    return LM_OK;
}

enum lm_code lm_tally_next(struct lm_tally *tally, struct lm_counted_row *row, struct lm_error *err)
{
    if (tally->spill)
        return lm_spill_next(tally->spill, row, err);
    *row = tally->given < tally->records ? row_of(tally->sorted[tally->given++].record)
                                         : (struct lm_counted_row){0};
    return LM_OK;
}
