/* What a table's metadata directory holds, and which file is current when no catalog says so. */
#pragma once

#include "lakemount/store/store.h"

#define LM_VERSION_HINT "version-hint.text"

enum lm_naming {
    LM_NAMED_VERSION, /* v3.metadata.json: the directory is the authority */
    LM_NAMED_CATALOG, /* 00003-<uuid>.metadata.json: some catalog is */
    LM_NAMED_ODDLY,
};

struct lm_surveyed_file {
    char *name;
    enum lm_naming naming;
    int64_t number; /* -1 if named oddly */
    struct lm_object_info info;
};

struct lm_survey {
    char *directory;   /* the table's metadata/ */
    char *hint;        /* the stem or number in the version hint; or NULL */
    GHashTable *files; /* by name; of a long vN history, only the end is sure to be here */
};

void lm_survey_free(struct lm_survey *survey);
typedef struct lm_survey lm_survey; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_survey, lm_survey_free)

/* False unless name is that of a metadata file. */
bool lm_survey_classify(const char *name, enum lm_naming *naming, int64_t *number);

/* One round trip, unless the directory has more objects than a page of a listing. */
enum lm_code lm_survey_take(struct lm_store *store, const char *table_directory,
                            struct lm_survey **survey, struct lm_error *err);
/* Looks only for vN files from number on, however long the history is. */
enum lm_code lm_survey_take_from(struct lm_store *store, const char *table_directory,
                                 int64_t number, struct lm_survey **survey, struct lm_error *err);
/* Whether the vN file at location, with that version, is still the current one. One round trip. */
enum lm_code lm_survey_is_current(struct lm_store *store, const char *location, const char *version,
                                  bool *current, struct lm_error *err);
bool lm_survey_found_table(const struct lm_survey *survey);
/* What a hint of "7" or "v7" says, else -1. */
int64_t lm_survey_hinted_number(const struct lm_survey *survey);

/* The file of that naming with the highest number, or NULL. */
const struct lm_surveyed_file *lm_survey_highest(const struct lm_survey *survey,
                                                 enum lm_naming naming);
/* The last vN that steps of one reach from the hinted one; NULL if the hint names none. */
const struct lm_surveyed_file *lm_survey_end_of_hinted_run(const struct lm_survey *survey);
/* Borrows the current file. caveat gets a string to g_free if that is in doubt, else NULL. */
enum lm_code lm_survey_choose(const struct lm_survey *survey, const struct lm_surveyed_file **file,
                              char **caveat, struct lm_error *err);
