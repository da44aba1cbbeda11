/* ~/.aws/config and ~/.aws/credentials. */
#include <ini.h>
#include <pthread.h>
#include <string.h>

#include "lakemount/aws/config.h"
#include "lakemount/base/encoding.h"
#include "lakemount/base/file.h"

enum {
    MAX_FILE_BYTES = 16 << 20,
    MAX_LINE_BYTES = 32 << 10, /* a session token takes kilobytes */
};

struct reader {
    const char *at;
    bool is_config; /* where profiles are spelled [profile NAME] */
    bool line_too_long;
    size_t indent;
    GHashTable *sections;
    GHashTable *section;
    char *parent; /* the setting with no value that deeper lines belong to */
    size_t parent_indent;
};

static void free_section(void *section)
{
    g_hash_table_unref(section);
}

static char *section_key(const char *title, bool is_config)
{
    if (!is_config || strcmp(title, "default") == 0)
        return g_strconcat("profile ", title, NULL);
    size_t kind_length = strcspn(title, " \t");
    const char *name = title + kind_length + strspn(title + kind_length, " \t");
    g_autofree char *unquoted = g_shell_unquote(name, NULL);
    return g_strdup_printf("%.*s %s", (int)kind_length, title, unquoted ?: name);
}

static void open_section(struct reader *reader, const char *start)
{
    g_autofree char *title = g_strstrip(g_strndup(start, strcspn(start, "]\n")));
    g_autofree char *key = section_key(title, reader->is_config);
    reader->section = g_hash_table_lookup(reader->sections, key);
    if (!reader->section) {
        reader->section = lm_properties_new();
        g_hash_table_insert(reader->sections, g_steal_pointer(&key), reader->section);
    }
    g_clear_pointer(&reader->parent, g_free);
}

/* Sections and indentation are noted here: inih cuts a section's name at 49 bytes, and takes any
 * indented line for a continuation. */
static char *next_line(char *into, int size, void *context)
{
    struct reader *reader = context;
    if (!*reader->at)
        return NULL;
    reader->indent = strspn(reader->at, " \t");
    const char *line = reader->at + reader->indent;
    size_t length = strcspn(line, "\n");
    reader->at = line + length + (line[length] != '\0');
    if (length + 2 > (size_t)size) {
        reader->line_too_long = true;
        return NULL;
    }
    if (line[0] == '[')
        open_section(reader, line + 1);
    g_snprintf(into, (gulong)size, "%.*s\n", (int)length, line);
    return into;
}

static int on_setting(void *context, const char *section G_GNUC_UNUSED, const char *name,
                      const char *value)
{
    struct reader *reader = context;
    if (!reader->section)
        return 0;
    g_autofree char *key = g_ascii_strdown(name, -1);
    if (reader->parent && reader->indent > reader->parent_indent) {
        g_autofree char *nested = g_strconcat(reader->parent, ".", key, NULL);
        lm_properties_set(reader->section, nested, value);
        return 1;
    }
    lm_properties_set(reader->section, key, value);
    g_free(reader->parent);
    reader->parent = *value ? NULL : g_steal_pointer(&key);
    reader->parent_indent = reader->indent;
    return 1;
}

static void configure_inih(void)
{
    ini_max_line = MAX(ini_max_line, MAX_LINE_BYTES);
    ini_allow_inline_comments = false; /* a command may hold " ;" */
}

static enum lm_code read_file(const char *path, bool is_config, GHashTable *sections,
                              struct lm_error *err)
{
    /* A service often inherits a HOME that it can't enter; the AWS CLI sees no file there. */
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return LM_OK;
    g_autoptr(GString) text = NULL;
    LM_TRY(lm_file_read(path, MAX_FILE_BYTES, &text, err));
    if (lm_text_decode(text, err) != LM_OK)
        return lm_error_wrap(err, "%s", path);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure_inih);
    struct reader reader = {.at = text->str, .is_config = is_config, .sections = sections};
    int bad_line = ini_parse_stream(next_line, &reader, on_setting, &reader);
    g_free(reader.parent);
    if (reader.line_too_long)
        return lm_fail(err, LM_INVALID, "%s has a line longer than %d bytes", path, MAX_LINE_BYTES);
    if (bad_line)
        return lm_fail(err, LM_INVALID,
                       "%s, line %d: expected a [section], or 'name = value' below one", path,
                       bad_line);
    return LM_OK;
}

static char *config_path(const struct lm_aws_config *config)
{
    return lm_aws_config_path(config, lm_aws_variable("AWS_CONFIG_FILE") ?: "~/.aws/config");
}

static char *credentials_path(const struct lm_aws_config *config)
{
    return lm_aws_config_path(config, lm_aws_variable("AWS_SHARED_CREDENTIALS_FILE")
                                          ?: "~/.aws/credentials");
}

enum lm_code lm_aws_sections_read(const struct lm_aws_config *config, GHashTable **sections,
                                  struct lm_error *err)
{
    g_autoptr(GHashTable) found =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_section);
    g_autofree char *first = config_path(config);
    g_autofree char *second = credentials_path(config);
    if (read_file(first, true, found, err) != LM_OK ||
        read_file(second, false, found, err) != LM_OK)
        return lm_fail(err, LM_INVALID, "%s", err->text);
    *sections = g_steal_pointer(&found);
    return LM_OK;
}

GHashTable *lm_aws_section(GHashTable *sections, const char *kind, const char *name)
{
    g_autofree char *key = name ? g_strconcat(kind, " ", name, NULL) : NULL;
    return key ? g_hash_table_lookup(sections, key) : NULL;
}

enum lm_code lm_aws_profile(const struct lm_aws_config *config, GHashTable *sections,
                            GHashTable **profile, struct lm_error *err)
{
    *profile = lm_aws_section(sections, "profile", config->profile_name);
    if (*profile || !config->profile_named)
        return LM_OK;
    g_autofree char *first = config_path(config);
    g_autofree char *second = credentials_path(config);
    return lm_fail(err, LM_INVALID,
                   "there is no AWS profile '%s' in %s or %s; check profile= and AWS_PROFILE",
                   config->profile_name, first, second);
}
