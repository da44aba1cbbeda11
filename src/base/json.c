#include "lakemount/base/json.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/base/text.h"

struct scanner {
    const char *at;
    const char *end;
    int depth;
    const char *refusal;
};

static void skip_string(struct scanner *scanner)
{
    for (scanner->at++; scanner->at < scanner->end && *scanner->at != '"'; scanner->at++) {
        if (*scanner->at != '\\')
            continue;
        /* cJSON would cut the string there without a word. */
        if (scanner->end - scanner->at >= 6 && memcmp(scanner->at, "\\u0000", 6) == 0) {
            scanner->refusal = "a string holds \\u0000";
            return;
        }
        scanner->at++;
    }
}

/* Moves past the next number token of valid JSON, and returns its start; NULL if none is left. */
static const char *next_number(struct scanner *scanner)
{
    for (; scanner->at < scanner->end && !scanner->refusal; scanner->at++) {
        char c = *scanner->at;
        if (c == '"') {
            skip_string(scanner);
        } else if (c == '[' || c == '{') {
            if (++scanner->depth > LM_JSON_MAX_DEPTH)
                scanner->refusal = "it is nested more than 512 deep";
        } else if (c == ']' || c == '}') {
            scanner->depth--;
        } else if (c == '-' || g_ascii_isdigit(c)) {
            const char *start = scanner->at;
            while (scanner->at < scanner->end && strchr("0123456789+-.eE", *scanner->at))
                scanner->at++;
            return start;
        }
    }
    return NULL;
}

static void restore_numbers(cJSON *node, struct scanner *scanner)
{
    for (; node; node = node->next) {
        if (!cJSON_IsNumber(node)) {
            restore_numbers(node->child, scanner);
            continue;
        }
        const char *token = next_number(scanner);
        if (!token)
            return;
        node->type = cJSON_Raw;
        node->valuestring = g_strndup(token, (size_t)(scanner->at - token));
    }
}

static enum lm_code refuse(const char *text, const char *at, const char *reason,
                           struct lm_error *err)
{
    size_t line = 1;
    size_t column = 1;
    for (; text < at; text++) {
        line += *text == '\n';
        column = *text == '\n' ? 1 : column + (((unsigned char)*text & 0xc0) != 0x80);
    }
    return lm_fail(err, LM_CORRUPT, "invalid JSON at line %zu, column %zu: %s", line, column,
                   reason);
}

enum lm_code lm_json_parse(const char *text, size_t length, cJSON **json, struct lm_error *err)
{
    if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        length -= 3;
    }
    if (length == 0)
        return refuse(text, text, "the text is empty", err);
    const char *end = text + length;
    const char *stop = memchr(text, '\0', length);
    if (stop)
        return refuse(text, stop, "it holds a NUL byte", err);

    g_autoptr(cJSON) parsed = cJSON_ParseWithLengthOpts(text, length, &stop, false);
    struct scanner scanner = {text, parsed ? end : stop, 0, NULL};
    restore_numbers(parsed, &scanner);
    while (next_number(&scanner))
        continue;
    if (scanner.refusal)
        return refuse(text, MIN(scanner.at, end), scanner.refusal, err);
    if (!parsed)
        return refuse(text, stop,
                      stop + 1 >= end ? "the text ends early or wrongly" : "unexpected text", err);
    while (stop < end && g_ascii_isspace(*stop))
        stop++;
    if (stop < end)
        return refuse(text, stop, "text follows the value", err);
    *json = g_steal_pointer(&parsed);
    return LM_OK;
}

char *lm_json_print(const cJSON *json, bool indented)
{
    if (!indented)
        return cJSON_PrintUnformatted(json);
    /* cJSON lays out with tabs. Those within strings are escaped, so every one here is layout. */
    g_autofree char *tabbed = cJSON_Print(json);
    GString *spaced = g_string_new(NULL);
    for (const char *at = tabbed; at && *at; at++) {
        if (*at == '\t')
            g_string_append(spaced, at[-1] == ':' ? " " : "  ");
        else
            g_string_append_c(spaced, *at);
    }
    return g_string_free(spaced, FALSE);
}

cJSON *lm_json_get(const cJSON *object, const char *key)
{
    cJSON *item = cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
    return cJSON_IsNull(item) ? NULL : item;
}

const char *lm_json_string(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(lm_json_get(object, key));
}

bool lm_json_as_int(const cJSON *node, int64_t *value)
{
    return cJSON_IsRaw(node) && lm_parse_int64(node->valuestring, value);
}

bool lm_json_as_double(const cJSON *node, double *value)
{
    if (!cJSON_IsRaw(node))
        return false;
    *value = g_ascii_strtod(node->valuestring, NULL);
    return true;
}

int64_t lm_json_int(const cJSON *object, const char *key, int64_t fallback)
{
    int64_t value = 0;
    return lm_json_as_int(lm_json_get(object, key), &value) ? value : fallback;
}

cJSON *lm_json_new_int(int64_t value)
{
    char token[24];
    g_snprintf(token, sizeof token, "%" PRId64, value);
    return cJSON_CreateRaw(token);
}

cJSON *lm_json_set(cJSON *object, const char *key, cJSON *value)
{
    if (cJSON_GetObjectItemCaseSensitive(object, key))
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, value);
    else
        cJSON_AddItemToObject(object, key, value);
    return value;
}

void lm_json_set_int(cJSON *object, const char *key, int64_t value)
{
    lm_json_set(object, key, lm_json_new_int(value));
}

void lm_json_set_string(cJSON *object, const char *key, const char *value)
{
    lm_json_set(object, key, value ? cJSON_CreateString(value) : cJSON_CreateNull());
}

void lm_json_set_int_text(cJSON *object, const char *key, int64_t value)
{
    lm_json_set(object, key, lm_json_new_int(value))->type = cJSON_String;
}

cJSON *lm_json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}
