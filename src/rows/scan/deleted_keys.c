#include "rows/scan/deleted_keys.h"

#include <unistd.h>
#include <xxhash.h>

#include "lakemount/base/scratch.h"
#include "lakemount/base/thread.h"

enum {
    SHARD_KEYS = 1 << 18, /* so that one shard's table takes about 6 MiB while it is built */
    CHUNK_RECORDS = 512,
    PREFETCH_DISTANCE = 8,
};

struct record {
    uint64_t high;
    uint32_t low;
    uint32_t rank;
};

/* A hash table with linear probing. */
struct shard {
    size_t slots;
    uint8_t *tags;          /* 0 in an empty slot; else from the hash */
    struct record *records; /* NULL once they are in the file */
    uint64_t offset;        /* of the records in the file */
    /* Until it is built, its keys wait in the file in chunks, and the last few here. */
    GArray *chunk_offsets;
    GArray *pending;
};

struct lm_deleted_keys {
    int fd; /* -1 if there is one shard, in memory */
    uint64_t file_size;
    size_t room; /* for more keys */
    size_t shard_count;
    struct shard shards[];
};

struct lm_key_hash lm_key_hash(const GString *key)
{
    XXH128_hash_t hash = XXH3_128bits(key->str, key->len);
    return (struct lm_key_hash){hash.high64, (uint32_t)hash.low64};
}

static uint8_t tag_of(uint64_t high)
{
    return (uint8_t)high ? (uint8_t)high : 1;
}

static size_t first_slot(const struct shard *shard, uint64_t high)
{
    return (size_t)((unsigned __int128)high * shard->slots >> 64);
}

static size_t next_slot(const struct shard *shard, size_t slot)
{
    return slot + 1 == shard->slots ? 0 : slot + 1;
}

static size_t shard_index(const struct lm_deleted_keys *keys, uint32_t low)
{
    return (size_t)((uint64_t)low * keys->shard_count >> 32);
}

static size_t slots_for(size_t count)
{
    return count + count / 2 + 1;
}

static void make_table(struct shard *shard, size_t count)
{
    shard->slots = slots_for(count);
    shard->tags = g_new0(uint8_t, shard->slots);
    shard->records = g_new0(struct record, shard->slots);
}

static void insert(struct shard *shard, struct record record)
{
    size_t slot = first_slot(shard, record.high);
    while (shard->tags[slot] &&
           (shard->records[slot].high != record.high || shard->records[slot].low != record.low))
        slot = next_slot(shard, slot);
    record.rank = MAX(record.rank, shard->records[slot].rank);
    shard->tags[slot] = tag_of(record.high);
    shard->records[slot] = record;
}

enum lm_code lm_deleted_keys_new(size_t count, size_t memory, struct lm_deleted_keys **keys,
                                 struct lm_error *err)
{
    int fd = -1;
    if (slots_for(count) * (sizeof(struct record) + 1) > memory)
        LM_TRY(lm_scratch_open(&fd, err));
    size_t shard_count = fd < 0 ? 1 : count / SHARD_KEYS + 1;
    struct lm_deleted_keys *made = g_malloc0(sizeof *made + shard_count * sizeof *made->shards);
    *made = (struct lm_deleted_keys){.fd = fd, .room = count, .shard_count = shard_count};
    if (fd < 0)
        make_table(made->shards, count);
    for (size_t i = 0; fd >= 0 && i < shard_count; i++) {
        made->shards[i].chunk_offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        made->shards[i].pending = g_array_new(FALSE, FALSE, sizeof(struct record));
    }
    *keys = made;
    return LM_OK;
}

static void drop_waiting_keys(struct shard *shard)
{
    g_clear_pointer(&shard->chunk_offsets, g_array_unref);
    g_clear_pointer(&shard->pending, g_array_unref);
}

void lm_deleted_keys_free(struct lm_deleted_keys *keys)
{
    if (!keys)
        return;
    for (size_t i = 0; i < keys->shard_count; i++) {
        drop_waiting_keys(&keys->shards[i]);
        g_free(keys->shards[i].tags);
        g_free(keys->shards[i].records);
    }
    if (keys->fd >= 0)
        close(keys->fd);
    g_free(keys);
}

static enum lm_code append_to_file(struct lm_deleted_keys *keys, const void *records, size_t count,
                                   struct lm_error *err)
{
    uint64_t offset = keys->file_size;
    keys->file_size += count * sizeof(struct record);
    return lm_scratch_write(keys->fd, offset, records, count * sizeof(struct record), err);
}

static enum lm_code set_aside(struct lm_deleted_keys *keys, struct record record,
                              struct lm_error *err)
{
    struct shard *shard = &keys->shards[shard_index(keys, record.low)];
    g_array_append_val(shard->pending, record);
    if (shard->pending->len < CHUNK_RECORDS)
        return LM_OK;
    g_array_append_val(shard->chunk_offsets, keys->file_size);
    LM_TRY(append_to_file(keys, shard->pending->data, CHUNK_RECORDS, err));
    g_array_set_size(shard->pending, 0);
    return LM_OK;
}

static void prefetch(const struct lm_deleted_keys *keys, struct lm_key_hash hash)
{
    const struct shard *shard = &keys->shards[shard_index(keys, hash.low)];
    size_t slot = first_slot(shard, hash.high);
    if (shard->tags)
        __builtin_prefetch(&shard->tags[slot]);
    if (shard->records)
        __builtin_prefetch(&shard->records[slot]);
}

enum lm_code lm_deleted_keys_add(struct lm_deleted_keys *keys, const struct lm_key_hash *hashes,
                                 size_t count, uint32_t rank, struct lm_error *err)
{
    if (count > keys->room)
        return lm_fail(err, LM_CORRUPT, "it holds more rows than its manifest says");
    keys->room -= count;
    for (size_t i = 0; i < count; i++) {
        struct record record = {hashes[i].high, hashes[i].low, rank};
        if (i + PREFETCH_DISTANCE < count)
            prefetch(keys, hashes[i + PREFETCH_DISTANCE]);
        if (keys->fd < 0)
            insert(keys->shards, record);
        else
            LM_TRY(set_aside(keys, record, err));
    }
    return LM_OK;
}

static enum lm_code build_in_file(struct lm_deleted_keys *keys, struct shard *shard,
                                  struct lm_error *err)
{
    make_table(shard, (size_t)shard->chunk_offsets->len * CHUNK_RECORDS + shard->pending->len);
    for (guint i = 0; i < shard->chunk_offsets->len; i++) {
        struct record chunk[CHUNK_RECORDS];
        LM_TRY(lm_scratch_read(keys->fd, g_array_index(shard->chunk_offsets, uint64_t, i), chunk,
                               sizeof chunk, err));
        for (size_t j = 0; j < CHUNK_RECORDS; j++)
            insert(shard, chunk[j]);
    }
    for (guint i = 0; i < shard->pending->len; i++)
        insert(shard, g_array_index(shard->pending, struct record, i));
    drop_waiting_keys(shard);
    shard->offset = keys->file_size;
    g_autofree struct record *records = g_steal_pointer(&shard->records);
    return append_to_file(keys, records, shard->slots, err);
}

enum lm_code lm_deleted_keys_finish(struct lm_deleted_keys *keys, struct lm_error *err)
{
    for (size_t i = 0; keys->fd >= 0 && i < keys->shard_count; i++) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        LM_TRY(build_in_file(keys, &keys->shards[i], err));
    }
    return LM_OK;
}

size_t lm_deleted_keys_memory(const struct lm_deleted_keys *keys)
{
    size_t bytes = sizeof *keys;
    for (size_t i = 0; i < keys->shard_count; i++) {
        const struct shard *shard = &keys->shards[i];
        bytes += sizeof *shard + shard->slots * (shard->records ? sizeof(struct record) + 1 : 1);
    }
    return bytes;
}

static enum lm_code find(const struct lm_deleted_keys *keys, struct lm_key_hash hash,
                         uint32_t *rank, struct lm_error *err)
{
    const struct shard *shard = &keys->shards[shard_index(keys, hash.low)];
    *rank = 0;
    for (size_t slot = first_slot(shard, hash.high); shard->tags[slot];
         slot = next_slot(shard, slot)) {
        if (shard->tags[slot] != tag_of(hash.high))
            continue;
        struct record record;
        if (shard->records)
            record = shard->records[slot];
        else
            LM_TRY(lm_scratch_read(keys->fd, shard->offset + slot * sizeof record, &record,
                                   sizeof record, err));
        if (record.high == hash.high && record.low == hash.low) {
            *rank = record.rank;
            break;
        }
    }
    return LM_OK;
}

enum lm_code lm_deleted_keys_find(const struct lm_deleted_keys *keys,
                                  const struct lm_key_hash *hashes, size_t count, uint32_t *ranks,
                                  struct lm_error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            prefetch(keys, hashes[i + PREFETCH_DISTANCE]);
        LM_TRY(find(keys, hashes[i], &ranks[i], err));
    }
    return LM_OK;
}
