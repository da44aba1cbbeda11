/* One state of a table, with the way to its files. Immutable once it is shared. */
#pragma once

#include "lakemount/iceberg/metadata.h"
#include "lakemount/store/store.h"

struct lm_table {
    struct lm_shared shared;
    struct lm_metadata *metadata;
    struct lm_store *store;  /* confined to what this table may reach */
    char *metadata_location; /* normalized; NULL while the table is a draft */
    char *root;              /* normalized: where the table really is */
    char **former_roots;     /* recorded locations that now mean root; NULL unless it has moved */

    /* Set by the catalog, and freed with the table. */
    char *version;   /* tells cheaply whether a reload changed anything: an ETag */
    char *read_only; /* why it can't be published to, with the remedy; or NULL */
    char *caveat;    /* why this state may not be the true one; or NULL */
    bool draft;      /* made by lm_catalog_create, and not yet registered */
};

/* Takes its own references. found_at is the directory where a warehouse found the table, or NULL
 * to trust the recorded location. A table that has moved gets read_only set. */
struct lm_table *lm_table_new(struct lm_metadata *metadata, struct lm_store *store,
                              const char *metadata_location, const char *found_at);

/* The table with lm_metadata_excerpt's metadata, for what outlives this state. It is only for
 * reading that snapshot's files. */
struct lm_table *lm_table_excerpt(const struct lm_table *table, const struct lm_snapshot *snapshot);

/* Tells a table from another, and from one recreated in its place. */
uint64_t lm_table_identity(const struct lm_table *table);

/* These return strings to g_free. */

/* The normalized location that a path recorded in metadata or a manifest means today. */
char *lm_table_resolve(const struct lm_table *table, const char *recorded);
/* Where new files go, honouring write.data.path and write.metadata.path. They are spelled as the
 * table's location is, for recording: resolve them before using the store. */
char *lm_table_data_directory(const struct lm_table *table);
char *lm_table_metadata_directory(const struct lm_table *table);
