#include "lakemount/commit/expect.h"

#include <inttypes.h>

struct lm_id_text lm_snapshot_phrase(int64_t snapshot_id)
{
    struct lm_id_text phrase = {"no snapshot"};
    if (snapshot_id != LM_NO_SNAPSHOT)
        g_snprintf(phrase.text, sizeof phrase.text, "snapshot %" PRId64, snapshot_id);
    return phrase;
}

enum lm_code lm_expectation_check(struct lm_expectation expectation, const char *branch,
                                  int64_t head, struct lm_error *err)
{
    if (!expectation.given || expectation.snapshot_id == head)
        return LM_OK;
    return lm_fail(err, LM_CONFLICT,
                   "%s is at %s, but expect= asks for %s; look at what changed, then try again",
                   branch, lm_snapshot_phrase(head).text,
                   lm_snapshot_phrase(expectation.snapshot_id).text);
}
