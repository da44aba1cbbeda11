/* The newest keys are in an open-addressed table of 16 bytes a slot; GHashTable would take several
 * times that. A full table is written out as a sorted run, and runs of like size are merged, so
 * there are few. A Bloom filter spares most keys a search of the runs. Among ten million keys, two
 * share a hash by chance once in 10^15 publishes, and are then refused. */
#include "contract/check/key_set.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "lakemount/base/random.h"

enum {
    WINDOW_SLOTS = 256, /* read from a run at a time */
    MAX_RUNS = 64,
    FILTER_BITS_PER_KEY = 5
};

struct slot {
    uint64_t hash;
    uint32_t more_hash;
    uint32_t place; /* 0 if empty */
};

struct run {
    FILE *file; /* slots in order of their hash */
    size_t count;
};

struct lm_key_set {
    struct slot *slots;
    size_t capacity;
    size_t count;
    struct run runs[MAX_RUNS]; /* each at most half as long as the one before */
    size_t run_count;
    uint64_t *filter; /* of the keys in runs; NULL until there is one */
    int scratch_fd;
    size_t half_memory; /* for the table, and as much for the filter */
    uint64_t seed;      /* so that no file can be made to collide */
};

struct lm_key_set *lm_key_set_new(int scratch_fd, size_t memory_bytes)
{
    struct lm_key_set *set = g_new0(struct lm_key_set, 1);
    set->scratch_fd = scratch_fd;
    set->half_memory = memory_bytes / 2;
    lm_random_bytes(&set->seed, sizeof set->seed);
    return set;
}

void lm_key_set_free(struct lm_key_set *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->run_count; i++)
        fclose(set->runs[i].file);
    g_free(set->slots);
    g_free(set->filter);
    g_free(set);
}

/* Maps hashes onto 0 to count, keeping their order. */
static size_t scale(uint64_t hash, size_t count)
{
    return (size_t)((unsigned __int128)hash * count >> 64);
}

static bool same_key(const struct slot *a, const struct slot *b)
{
    return a->hash == b->hash && a->more_hash == b->more_hash;
}

static bool comes_before(const struct slot *a, const struct slot *b)
{
    return a->hash != b->hash ? a->hash < b->hash : a->more_hash < b->more_hash;
}

static struct slot *find_slot(struct slot *slots, size_t capacity, const struct slot *wanted)
{
    size_t i = scale(wanted->hash, capacity);
    while (slots[i].place && !same_key(&slots[i], wanted))
        i = i + 1 < capacity ? i + 1 : 0;
    return &slots[i];
}

static void grow(struct lm_key_set *set)
{
    size_t capacity = MAX(256, 2 * set->capacity);
    struct slot *slots = g_new0(struct slot, capacity);
    for (size_t i = 0; i < set->capacity; i++)
        if (set->slots[i].place)
            *find_slot(slots, capacity, &set->slots[i]) = set->slots[i];
    g_free(set->slots);
    set->slots = slots;
    set->capacity = capacity;
}

static uint64_t *filter_word(const struct lm_key_set *set, const struct slot *key)
{
    return &set->filter[scale(key->hash, set->half_memory / sizeof *set->filter)];
}

static uint64_t filter_bits(const struct slot *key)
{
    uint64_t bits = 0;
    for (int i = 0; i < FILTER_BITS_PER_KEY; i++)
        bits |= UINT64_C(1) << (key->more_hash >> 6 * i & 63);
    return bits;
}

static enum lm_code refuse_room(struct lm_error *err)
{
    return lm_fail_errno(err, errno, "checking so many key values needs more room in state_dir");
}

static FILE *open_run(const struct lm_key_set *set)
{
    int fd = openat(set->scratch_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return fd < 0 ? NULL : fdopen(fd, "w+");
}

static bool read_slot(FILE *file, struct slot *slot)
{
    return fread_unlocked(slot, sizeof *slot, 1, file) == 1;
}

static enum lm_code merge_last_runs(struct lm_key_set *set, struct lm_error *err)
{
    FILE *merged = open_run(set);
    if (!merged)
        return refuse_room(err);
    struct run *pair = &set->runs[set->run_count - 2];
    struct slot next[2];
    bool has_next[2];
    for (int i = 0; i < 2; i++)
        has_next[i] = fseek(pair[i].file, 0, SEEK_SET) == 0 && read_slot(pair[i].file, &next[i]);
    size_t written = 0;
    while (has_next[0] || has_next[1]) {
        int i = !has_next[0] || (has_next[1] && comes_before(&next[1], &next[0]));
        written += fwrite_unlocked(&next[i], sizeof *next, 1, merged);
        has_next[i] = read_slot(pair[i].file, &next[i]);
    }
    bool is_whole = fflush(merged) == 0 && written == pair[0].count + pair[1].count;
    enum lm_code code = is_whole ? LM_OK : refuse_room(err);
    fclose(pair[0].file);
    fclose(pair[1].file);
    pair[0] = (struct run){merged, written};
    set->run_count--;
    return code;
}

/* The table is nearly in order already, so an insertion sort is quick. */
static void sort_table(struct lm_key_set *set)
{
    for (size_t i = 0, sorted = 0; i < set->capacity; i++) {
        struct slot slot = set->slots[i];
        if (!slot.place)
            continue;
        size_t at = sorted++;
        for (; at > 0 && comes_before(&slot, &set->slots[at - 1]); at--)
            set->slots[at] = set->slots[at - 1];
        set->slots[at] = slot;
    }
}

/* Takes file. */
static enum lm_code spill(struct lm_key_set *set, FILE *file, struct lm_error *err)
{
    set->runs[set->run_count++] = (struct run){file, set->count};
    set->filter = set->filter ?: g_malloc0(set->half_memory);
    sort_table(set);
    for (size_t i = 0; i < set->count; i++)
        *filter_word(set, &set->slots[i]) |= filter_bits(&set->slots[i]);
    if (fwrite(set->slots, sizeof *set->slots, set->count, file) != set->count || fflush(file) != 0)
        return refuse_room(err);
    memset(set->slots, 0, set->capacity * sizeof *set->slots);
    set->count = 0;
    while (set->run_count > 1 &&
           2 * set->runs[set->run_count - 1].count > set->runs[set->run_count - 2].count)
        LM_TRY(merge_last_runs(set, err));
    return LM_OK;
}

/* Hashes are spread evenly, so the distance to a hash tells about how far away its slot is. */
static enum lm_code search_run(const struct run *run, const struct slot *wanted, uint32_t *place,
                               struct lm_error *err)
{
    struct slot window[WINDOW_SLOTS];
    int64_t guess = (int64_t)scale(wanted->hash, run->count);
    for (int64_t low = 0, high = (int64_t)run->count; low < high;) {
        int64_t count = MIN(WINDOW_SLOTS, high - low);
        int64_t start = CLAMP(guess - count / 2, low, high - count);
        ssize_t bytes = count * (ssize_t)sizeof *window;
        if (pread(fileno(run->file), window, (size_t)bytes, start * (off_t)sizeof *window) != bytes)
            return lm_fail_errno(err, errno, "can't read the key values back from state_dir");
        for (int64_t i = 0; i < count; i++)
            *place = same_key(&window[i], wanted) ? window[i].place : *place;
        high = comes_before(wanted, &window[count - 1]) ? start : high;
        low = comes_before(wanted, &window[0]) ? low : start + count;
        guess = start + (int64_t)scale(wanted->hash, run->count) -
                (int64_t)scale(window[0].hash, run->count);
    }
    return LM_OK;
}

static enum lm_code make_room(struct lm_key_set *set, struct lm_error *err)
{
    /* A filesystem with no unnamed files leaves only memory. */
    FILE *file = set->capacity * sizeof *set->slots >= set->half_memory ? open_run(set) : NULL;
    if (file)
        return spill(set, file, err);
    grow(set);
    return LM_OK;
}

enum lm_code lm_key_set_add(struct lm_key_set *set, const GString *key, uint32_t place,
                            uint32_t *earlier, struct lm_error *err)
{
    if (set->count >= set->capacity / 4 * 3)
        LM_TRY(make_room(set, err));
    XXH128_hash_t hash = XXH3_128bits_withSeed(key->str, key->len, set->seed);
    struct slot added = {hash.low64, (uint32_t)hash.high64, place};
    bool may_be_in_runs = set->filter && !(filter_bits(&added) & ~*filter_word(set, &added));
    struct slot *slot = find_slot(set->slots, set->capacity, &added);
    *earlier = slot->place;
    for (size_t i = 0; may_be_in_runs && !*earlier && i < set->run_count; i++)
        LM_TRY(search_run(&set->runs[i], &added, earlier, err));
    if (!*earlier) {
        *slot = added;
        set->count++;
    }
    return LM_OK;
}
