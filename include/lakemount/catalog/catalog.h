/* One interface to every source of tables. Calls block, and are safe on any thread. */
#pragma once

#include "lakemount/iceberg/commit.h"

struct lm_catalog;

struct lm_catalog_options {
    const char *source; /* as the user gave it, but a local path is absolute */
    GHashTable
        *properties; /* config=, with warehouse= as "warehouse", catalog= as "catalog-name" */
    const char *const *allowed_paths; /* allow_path=; ends with NULL */
    int64_t timeout_ms;
    struct lm_http *http;
    struct lm_store *store; /* not confined */
};

/* Proves with few requests that the source and the keys work, and loads no table. A source that is
 * one table whose state is a guess logs a warning. */
enum lm_code lm_catalog_open(const struct lm_catalog_options *options, struct lm_catalog **catalog,
                             struct lm_error *err);
void lm_catalog_free(struct lm_catalog *catalog);

/* A table's name is its directory name in the mount: namespace levels and table joined by dots,
 * escaped so that each table has exactly one, and none starts with a dot. */

/* names gets an array that owns its strings. */
enum lm_code lm_catalog_list(struct lm_catalog *catalog, GPtrArray **names, struct lm_error *err);
/* LM_OK or LM_NOT_FOUND, as cheaply as possible, without loading the table or listing the rest. */
enum lm_code lm_catalog_find(struct lm_catalog *catalog, const char *name, struct lm_error *err);
/* Gives a reference. known, which may be NULL, is the state seen last, and is given back if nothing
 * has changed. LM_NOT_FOUND means no such table, never a missing metadata file. */
enum lm_code lm_catalog_load(struct lm_catalog *catalog, const char *name, struct lm_table *known,
                             struct lm_table **table, struct lm_error *err);

/* Whether a table could be created under name: LM_INVALID or LM_READ_ONLY says why not. */
enum lm_code lm_catalog_check_name(struct lm_catalog *catalog, const char *name,
                                   struct lm_error *err);
/* Gives a draft, which nobody else sees until a commit on it registers it. A server may renumber
 * the fields and choose the location: go by the draft's metadata. Creates missing namespaces. */
enum lm_code lm_catalog_create(struct lm_catalog *catalog, const char *name,
                               const struct lm_table_definition *definition,
                               struct lm_table **draft, struct lm_error *err);
/* LM_OK: committed, and table is a state that holds the commit. LM_UNKNOWN: it may have been
 * applied, or may yet be. Anything else: certainly not applied, and LM_CONFLICT invites a retry. */
enum lm_code lm_catalog_commit(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                               const struct lm_commit *commit, struct lm_table **table,
                               struct lm_error *err);
/* Does early what the first commit to base would otherwise stop to do. */
enum lm_code lm_catalog_prepare(struct lm_catalog *catalog, const struct lm_table *base,
                                struct lm_error *err);
/* Completes a commit that did not give LM_OK, but that table, just loaded, has shown to have
 * landed. */
void lm_catalog_finish(struct lm_catalog *catalog, const struct lm_table *table);

/* Whether the source is a warehouse or one table, whose metadata files are their only record. */
bool lm_catalog_is_directory(const struct lm_catalog *catalog);
/* Unregisters the table. Deleting its files is left to the caller, except that a directory loses
 * its metadata files, the current one last. LM_CONFLICT if base is no longer the current state; a
 * REST catalog is asked that just before, and can't make it a condition. base may be NULL for a
 * table that does not load, which a directory refuses. LM_UNKNOWN: see whether it is still there.
 */
enum lm_code lm_catalog_drop(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                             struct lm_error *err);
/* The table's files stay where they are, and a missing namespace is created. LM_EXISTS: new_name is
 * taken. LM_UNSUPPORTED: this catalog can't rename. LM_UNKNOWN: see which name exists. */
enum lm_code lm_catalog_rename(struct lm_catalog *catalog, const char *name, const char *new_name,
                               struct lm_error *err);
