/* ~/.aws/config and ~/.aws/credentials. INI libraries can't read them: they cut long lines and
 * section names, and know no nested settings. */
#include <string.h>

#include "lakemount/aws/config.h"
#include "lakemount/base/encoding.h"
#include "lakemount/base/file.h"

enum {
    MAX_FILE_BYTES = 16 << 20,
    MAX_LINE_BYTES = 32 << 10, /* a session token takes kilobytes */
};

struct reader {
    bool is_config; /* where profiles are spelled [profile NAME] */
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
    g_autofree char *title = g_strstrip(g_strndup(start, strcspn(start, "]")));
    g_autofree char *key = section_key(title, reader->is_config);
    reader->section = g_hash_table_lookup(reader->sections, key);
    if (!reader->section) {
        reader->section = lm_properties_new();
        g_hash_table_insert(reader->sections, g_steal_pointer(&key), reader->section);
    }
    g_clear_pointer(&reader->parent, g_free);
}

static void add_setting(struct reader *reader, size_t indent, const char *name, const char *value)
{
    g_autofree char *key = g_ascii_strdown(name, -1);
    if (reader->parent && indent > reader->parent_indent) {
        g_autofree char *nested = g_strconcat(reader->parent, ".", key, NULL);
        lm_properties_set(reader->section, nested, value);
        return;
    }
    lm_properties_set(reader->section, key, value);
    g_free(reader->parent);
    reader->parent = *value ? NULL : g_steal_pointer(&key);
    reader->parent_indent = indent;
}

/* A comment takes a whole line, since a command may hold " ;". */
static bool read_line(struct reader *reader, char *line)
{
    size_t indent = strspn(line, " \t");
    g_strstrip(line);
    if (!*line || *line == '#' || *line == ';')
        return true;
    if (*line == '[') {
        open_section(reader, line + 1);
        return strchr(line, ']');
    }
    char *separator = strpbrk(line, "=:");
    if (!separator || !reader->section)
        return false;
    *separator = '\0';
    add_setting(reader, indent, g_strchomp(line), g_strchug(separator + 1));
    return true;
}

static enum lm_code read_lines(struct reader *reader, char *text, const char *path,
                               struct lm_error *err)
{
    for (int number = 1; text; number++) {
        char *line = strsep(&text, "\n");
        if (strlen(line) > MAX_LINE_BYTES)
            return lm_fail(err, LM_INVALID, "%s has a line longer than %d bytes", path,
                           MAX_LINE_BYTES);
        if (!read_line(reader, line))
            return lm_fail(err, LM_INVALID,
                           "%s, line %d: expected a [section], or 'name = value' below one", path,
                           number);
    }
    return LM_OK;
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
    struct reader reader = {.is_config = is_config, .sections = sections};
    enum lm_code code = read_lines(&reader, text->str, path, err);
    g_free(reader.parent);
    return code;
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
