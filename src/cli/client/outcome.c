#include "cli/client/outcome.h"

#include <inttypes.h>
#include <string.h>

#include "cli/client/output.h"
#include "lakemount/base/text.h"

char *lm_setting_key(const char *word)
{
    size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyz-_");
    return length > 0 && word[length] == '=' ? g_strndup(word, length) : NULL;
}

void lm_line_add(GString *line, const char *key, const char *value)
{
    g_autofree char *quoted = g_shell_quote(value);
    g_string_append_printf(line, " %s=%s", key, quoted);
}

static cJSON *array_at(cJSON *report, const char *key)
{
    return lm_json_get(report, key) ?: lm_json_set(report, key, cJSON_CreateArray());
}

static void add_ids(cJSON *array, const char *list)
{
    g_auto(GStrv) ids = g_strsplit(list, ",", -1);
    for (char **id = ids; *id; id++)
        cJSON_AddItemToArray(array, cJSON_CreateString(*id));
}

static void add_outcome_word(cJSON *report, char *word)
{
    static const char *const counts[] = {"files",    "rows",          "bytes",     "removed",
                                         "reused",   "skipped",       "converted", "snapshots",
                                         "retained", "objects",       "uploads",   "recent",
                                         "changed",  "removed-bytes", NULL};
    char *value = strchr(word, '=');
    if (!value)
        return;
    *value++ = '\0';
    int64_t number = 0;
    if (g_str_equal(word, "note"))
        cJSON_AddItemToArray(lm_json_get(report, "notes"), cJSON_CreateString(value));
    else if (g_str_equal(word, "object"))
        cJSON_AddItemToArray(array_at(report, "examples"), cJSON_CreateString(value));
    else if (g_str_equal(word, "ids"))
        add_ids(array_at(report, word), value);
    else if (g_strv_contains(counts, word) && lm_parse_int64(value, &number))
        lm_json_set_int(report, word, number);
    else
        lm_json_set_string(report, word, value);
}

cJSON *lm_outcome_parse(const char *dataset, const char *outcome)
{
    cJSON *report = cJSON_CreateObject();
    lm_json_set_string(report, "dataset", dataset);
    lm_json_set(report, "notes", cJSON_CreateArray());
    g_auto(GStrv) words = NULL;
    g_shell_parse_argv(outcome, NULL, &words, NULL);
    for (char **word = words; word && *word; word++)
        add_outcome_word(report, *word);
    return report;
}

void lm_outcome_print_notes(const cJSON *outcome)
{
    for (const cJSON *note = lm_json_get(outcome, "notes")->child; note; note = note->next)
        lm_complain("note: %s", note->valuestring);
}

struct lm_count_text lm_count_files(int64_t count)
{
    struct lm_count_text files;
    g_snprintf(files.text, sizeof files.text, "%" PRId64 " file%s", count, count == 1 ? "" : "s");
    return files;
}
