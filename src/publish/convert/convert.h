/* Rewrites staged files as a table's Parquet files. The result is kept beside the stage, so that
 * neither a rebase nor a repeat of the command does the work again. */
#pragma once

#include "lakemount/stage/state.h"
#include "publish/convert/read.h"

struct lm_conversion_request {
    struct lm_stage *stage;
    GPtrArray *sources; /* of lm_staged_file; lm_convert sets their sha256 */
    const struct lm_schema *schema;
    const struct lm_spec *spec;
    GHashTable *properties;             /* the table's; may be NULL */
    const struct lm_contract *contract; /* may be NULL */
    struct lm_budget *budget;
    bool is_new_table;
};

struct lm_conversion {
    char *key;                /* a hash of the sources, the spec and the contract */
    struct lm_schema *schema; /* that the files were written under */
    GArray *files;            /* of lm_staged_file */
    GArray *entries;          /* of lm_new_file, one for each */
    GArray *source_rows;      /* of int64_t, one for each source */
    GPtrArray *notes;
};

/* Whether its files are what request asks for, though the table may have gained optional columns.
 */
bool lm_conversion_serves(const struct lm_conversion *conversion,
                          const struct lm_conversion_request *request);
/* Gives the stage's saved conversion if that serves, else a new one. */
enum lm_code lm_convert(const struct lm_conversion_request *request,
                        struct lm_conversion **conversion, struct lm_error *err);

struct lm_conversion *lm_conversion_new(void);
void lm_conversion_free(struct lm_conversion *conversion);
typedef struct lm_conversion lm_conversion;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_conversion, lm_conversion_free)

/* Nothing is synced. Loading gives NULL unless the record and every file are intact. */
enum lm_code lm_conversion_save(const struct lm_stage *stage, struct lm_conversion *conversion,
                                struct lm_error *err);
struct lm_conversion *lm_conversion_load(const struct lm_stage *stage, GHashTable *properties);
