#include "lakemount/commit/expect.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/base/text.h"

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

bool lm_parse_snapshot_id(const char *word, int64_t *id)
{
    bool is_target =
        g_str_has_prefix(word, "snapshots/") || g_str_has_prefix(word, "../snapshots/");
    return lm_parse_int64(is_target ? strrchr(word, '/') + 1 : word, id);
}
