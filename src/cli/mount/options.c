#include "cli/mount/options.h"

#include <getopt.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "cli/mount/config_file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"

static const uint64_t least_memory = 16 << 20;
static const uint64_t least_cache_size = 1 << 20;

struct option_rule;

/* False if the value is not what the rule expects. */
typedef bool (*option_setter)(struct lm_mount_options *options, const struct option_rule *rule,
                              const char *value);

struct option_rule {
    const char *name;
    option_setter set;
    const char *expects; /* NULL if it takes no value */
    size_t field;
    const char *word; /* a property's name, or the value that turns a choice on */
    const char *default_word;
};

static void *field_of(struct lm_mount_options *options, const struct option_rule *rule)
{
    return (char *)options + rule->field;
}

static bool set_flag(struct lm_mount_options *options, const struct option_rule *rule,
                     G_GNUC_UNUSED const char *value)
{
    *(bool *)field_of(options, rule) = true;
    return true;
}

static bool set_writable(struct lm_mount_options *options,
                         G_GNUC_UNUSED const struct option_rule *rule,
                         G_GNUC_UNUSED const char *value)
{
    options->read_only = false;
    return true;
}

static bool set_choice(struct lm_mount_options *options, const struct option_rule *rule,
                       const char *value)
{
    *(bool *)field_of(options, rule) = g_str_equal(value, rule->word);
    return g_str_equal(value, rule->word) || g_str_equal(value, rule->default_word);
}

static bool set_property(struct lm_mount_options *options, const struct option_rule *rule,
                         const char *value)
{
    lm_properties_set(options->properties, rule->word, value ? value : "true");
    return true;
}

/* The shell does not expand a "~" that follows a comma. */
static char *absolute_path(const char *path)
{
    if (g_str_has_prefix(path, "~/"))
        return g_build_filename(g_get_home_dir(), path + 2, NULL);
    return g_canonicalize_filename(path, NULL);
}

static bool set_path(struct lm_mount_options *options, const struct option_rule *rule,
                     const char *value)
{
    char **path = field_of(options, rule);
    g_free(*path);
    *path = absolute_path(value);
    return true;
}

static bool set_log(struct lm_mount_options *options, const struct option_rule *rule,
                    const char *value)
{
    if (!g_str_equal(value, "stderr") && !g_str_equal(value, "syslog"))
        return set_path(options, rule, value);
    g_free(options->log);
    options->log = g_strdup(value);
    return true;
}

static bool set_log_level(struct lm_mount_options *options,
                          G_GNUC_UNUSED const struct option_rule *rule, const char *value)
{
    static const char *const names[] = {
        [LM_ERROR] = "error", [LM_WARNING] = "warning", [LM_INFO] = "info", [LM_DEBUG] = "debug"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_str_equal(value, names[i])) {
            options->log_level = (enum lm_level)i;
            return true;
        }
    }
    return false;
}

static bool add_glob(struct lm_mount_options *options, G_GNUC_UNUSED const struct option_rule *rule,
                     const char *value)
{
    g_ptr_array_add(options->dataset_globs, g_strdup(value));
    return true;
}

static bool add_allowed_path(struct lm_mount_options *options,
                             G_GNUC_UNUSED const struct option_rule *rule, const char *value)
{
    char *path = absolute_path(value);
    g_ptr_array_add(options->allowed_paths, path);
    return g_file_test(path, G_FILE_TEST_IS_DIR);
}

static bool set_seconds(struct lm_mount_options *options, const struct option_rule *rule,
                        const char *value)
{
    char *end = NULL;
    double seconds = g_ascii_strtod(value, &end);
    if (end == value || end != value + strspn(value, "0123456789.") ||
        (*end && !g_str_equal(end, "s")) || seconds > 1e9)
        return false;
    *(int64_t *)field_of(options, rule) = (int64_t)(seconds * 1000);
    return options->timeout_ms > 0;
}

static bool set_size(struct lm_mount_options *options, const struct option_rule *rule,
                     const char *value)
{
    return lm_parse_size(value, field_of(options, rule)) && options->memory >= least_memory &&
           options->cache_size >= least_cache_size;
}

static bool set_number(struct lm_mount_options *options, const struct option_rule *rule,
                       const char *value)
{
    int64_t *number = field_of(options, rule);
    return lm_parse_int64(value, number) && *number >= 0 && *number < UINT32_MAX;
}

static bool set_user(struct lm_mount_options *options, const struct option_rule *rule,
                     const char *value)
{
    const struct passwd *user = getpwnam(value);
    if (user)
        *(int64_t *)field_of(options, rule) = user->pw_uid;
    return user || set_number(options, rule, value);
}

static bool set_group(struct lm_mount_options *options, const struct option_rule *rule,
                      const char *value)
{
    const struct group *group = getgrnam(value);
    if (group)
        *(int64_t *)field_of(options, rule) = group->gr_gid;
    return group || set_number(options, rule, value);
}

static bool set_umask(struct lm_mount_options *options,
                      G_GNUC_UNUSED const struct option_rule *rule, const char *value)
{
    guint64 mask = 0;
    bool valid = g_ascii_string_to_unsigned(value, 8, 0, 0777, &mask, NULL);
    options->umask = (int64_t)mask;
    return valid;
}

static bool pass_to_kernel(struct lm_mount_options *options, const struct option_rule *rule,
                           const char *value)
{
    g_autoptr(GString) escaped = g_string_new(value);
    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, ",", "\\,", 0);
    g_string_append_printf(options->kernel_options, "%s%s%s%s",
                           options->kernel_options->len ? "," : "", rule->name, value ? "=" : "",
                           escaped->str);
    return true;
}

static bool set_max_read(struct lm_mount_options *options, const struct option_rule *rule,
                         const char *value)
{
    return set_number(options, rule, value) && options->max_read >= 4096 &&
           pass_to_kernel(options, rule, value);
}

#define FIELD(name) .field = offsetof(struct lm_mount_options, name)

static const struct option_rule rules[] = {
    {"endpoint", set_property, "a URL", .word = "s3.endpoint"},
    {"region", set_property, "a region", .word = "s3.region"},
    {"profile", set_property, "a profile's name", .word = "s3.profile-name"},
    {"anonymous", set_property, .word = "s3.anonymous"},
    {"catalog", set_property, "a catalog's name", .word = "catalog-name"},
    {"warehouse", set_property, "a location or a name", .word = "warehouse"},
    {"config", set_path, "a file", FIELD(config)},
    {"datasets", add_glob, .expects = "a glob, such as sales.*"},
    {"ro", set_flag, FIELD(read_only)},
    {.name = "rw", .set = set_writable},
    {"refresh", set_seconds, "seconds, such as 2 or 0.5", FIELD(refresh_ms)},
    {"timeout", set_seconds, "seconds above 0, such as 30", FIELD(timeout_ms)},
    {"state_dir", set_path, "a directory", FIELD(state_directory)},
    {"cache_dir", set_path, "a directory", FIELD(cache_directory)},
    {"cache_size", set_size, "a size of at least 1M, such as 10G", FIELD(cache_size)},
    {"memory", set_size, "a size of at least 16M, such as 512M", FIELD(memory)},
    {"deletes", set_choice, "raw or withhold", FIELD(raw_deletes), "raw", "withhold"},
    {"schema", set_choice, "strict or warn", FIELD(strict_schema), "strict", "warn"},
    {"rows_max", set_size, "a size, such as 4G", FIELD(rows_max)},
    {"size", set_choice, "object or manifest", FIELD(object_sizes), "object", "manifest"},
    {"allow_path", add_allowed_path, .expects = "an existing directory"},
    {"hide_snapshots", set_flag, FIELD(hide_snapshots)},
    {"writers", set_group, "an existing group, or a group id", FIELD(writers)},
    {"log", set_log, "stderr, syslog or a file", FIELD(log)},
    {"log_level", set_log_level, .expects = "error, warning, info or debug"},
    {"uid", set_user, "an existing user, or a user id", FIELD(uid)},
    {"gid", set_group, "an existing group, or a group id", FIELD(gid)},
    {"umask", set_umask, .expects = "an octal mask, such as 027"},
    {"max_read", set_max_read, "at least 4096 bytes", FIELD(max_read)},
    {"fsname", pass_to_kernel, .expects = "a name"},
    {"context", pass_to_kernel, .expects = "a security context"},
    {"fscontext", pass_to_kernel, .expects = "a security context"},
    {"defcontext", pass_to_kernel, .expects = "a security context"},
    {"rootcontext", pass_to_kernel, .expects = "a security context"},
};

static const char *const kernel_flags[] = {
    "allow_other", "allow_root", "auto_unmount", "default_permissions",
    "debug",       "suid",       "nosuid",       "dev",
    "nodev",       "exec",       "noexec",       "atime",
    "noatime",     "sync",       "async",        "dirsync",
    NULL,
};

/* These are meant for mount(8), or ask for the default behaviour. */
static const char *const ignored_words[] = {
    "defaults",   "auto",        "noauto",   "user",       "users",    "nouser",
    "owner",      "group",       "nofail",   "_netdev",    "comment",  "relatime",
    "norelatime", "strictatime", "lazytime", "nodiratime", "nonempty", NULL,
};

/* Never repeats the value, which may be a secret in the wrong place. */
static enum lm_code refuse_unknown(const char *name, struct lm_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(0, NULL, TRUE);
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        g_ptr_array_add(names, (char *)rules[i].name);
    for (size_t i = 0; kernel_flags[i]; i++)
        g_ptr_array_add(names, (char *)kernel_flags[i]);
    const char *meant = lm_text_suggest(name, (const char *const *)names->pdata);
    if (meant)
        return lm_fail(err, LM_INVALID, "unknown option '%s'; did you mean '%s'?", name, meant);
    if (strchr(name, '.') || strstr(name, "key") || strstr(name, "token") || strstr(name, "secret"))
        return lm_fail(
            err, LM_INVALID,
            "unknown option '%s'; Iceberg properties and secrets go in a file named by config=",
            name);
    return lm_fail(err, LM_INVALID,
                   "unknown option '%s'; 'lakemount mount --help' lists the options", name);
}

static enum lm_code apply_rule(struct lm_mount_options *options, const struct option_rule *rule,
                               const char *value, struct lm_error *err)
{
    if (!rule->expects && value)
        return lm_fail(err, LM_INVALID, "option %s takes no value; write just '%s'", rule->name,
                       rule->name);
    if (rule->expects && (!value || !*value))
        return lm_fail(err, LM_INVALID, "option %s= needs a value: %s", rule->name, rule->expects);
    if (!rule->set(options, rule, value))
        return lm_fail(err, LM_INVALID, "option %s=%s is not valid; give %s", rule->name, value,
                       rule->expects);
    return LM_OK;
}

static enum lm_code apply_option(struct lm_mount_options *options, char *name, struct lm_error *err)
{
    char *value = strchr(name, '=');
    if (value)
        *value++ = '\0';
    g_strstrip(name);
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        if (g_str_equal(name, rules[i].name))
            return apply_rule(options, &rules[i], value, err);
    }
    if (g_strv_contains(kernel_flags, name))
        return apply_rule(options, &(struct option_rule){.name = name, .set = pass_to_kernel},
                          value, err);
    if (!*name || g_strv_contains(ignored_words, name) || g_ascii_strncasecmp(name, "x-", 2) == 0)
        return LM_OK;
    return refuse_unknown(name, err);
}

/* A backslash keeps a comma or a backslash in a value, as it does for libfuse. */
static enum lm_code apply_list(struct lm_mount_options *options, const char *list,
                               struct lm_error *err)
{
    g_autoptr(GString) option = g_string_new(NULL);
    for (const char *at = list;; at++) {
        if (*at == '\\' && (at[1] == ',' || at[1] == '\\')) {
            g_string_append_c(option, *++at);
        } else if (*at && *at != ',') {
            g_string_append_c(option, *at);
        } else {
            LM_TRY(apply_option(options, option->str, err));
            g_string_truncate(option, 0);
        }
        if (!*at)
            return LM_OK;
    }
}

static enum lm_code refuse_flag(const char *flag, struct lm_error *err)
{
    static const char *const flags[] = {"--foreground", "--help", "--options", NULL};
    g_autofree char *name = g_strndup(flag, strcspn(flag, "="));
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        if (g_str_equal(name + strspn(name, "-"), rules[i].name))
            return lm_fail(err, LM_INVALID, "unknown option '%s'; write -o %s%s", name,
                           rules[i].name, rules[i].expects ? "=..." : "");
    }
    const char *meant = lm_text_suggest(name, flags);
    return lm_fail(err, LM_INVALID, "unknown option '%s'; did you mean '%s'?", name,
                   meant ? meant : "--help");
}

static enum lm_code take_operand(struct lm_mount_options *options, const char *word,
                                 struct lm_error *err)
{
    if (!*word)
        return lm_fail(err, LM_INVALID, "the %s is empty; is a shell variable unset?",
                       options->source ? "mount point" : "source");
    if (options->mountpoint)
        return lm_fail(err, LM_INVALID,
                       "too many arguments; give SOURCE and MOUNTPOINT, and options after -o, "
                       "joined by commas");
    if (options->source)
        options->mountpoint = g_strdup(word);
    else
        options->source = strstr(word, "://") || g_str_has_prefix(word, "file:") ||
                                  g_str_has_prefix(word, "jdbc:")
                              ? g_strdup(word)
                              : absolute_path(word);
    return LM_OK;
}

static enum lm_code read_arguments(int argc, char **argv, struct lm_mount_options *options,
                                   struct lm_error *err)
{
    static const struct option names[] = {{"foreground", no_argument, NULL, 'f'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"options", required_argument, NULL, 'o'},
                                          {0}};
    optind = 0;
    for (int key, word = 1; (key = getopt_long(argc, argv, "-:fho:", names, NULL)) != -1;
         word = optind) {
        if (key == '?')
            return refuse_flag(argv[word], err);
        if (key == ':')
            return lm_fail(err, LM_INVALID, "-o needs options after it, such as -o ro,refresh=10");
        options->foreground |= key == 'f';
        options->help |= key == 'h';
        if (key == 'o')
            LM_TRY(apply_list(options, optarg, err));
        else if (key == 1)
            LM_TRY(take_operand(options, optarg, err));
    }
    while (optind < argc)
        LM_TRY(take_operand(options, argv[optind++], err));
    return LM_OK;
}

enum lm_code lm_mount_options_parse(int argc, char **argv, struct lm_mount_options *options,
                                    struct lm_error *err)
{
    *options = (struct lm_mount_options){
        .properties = lm_properties_new(),
        .dataset_globs = g_ptr_array_new_null_terminated(1, g_free, TRUE),
        .allowed_paths = g_ptr_array_new_null_terminated(1, g_free, TRUE),
        .kernel_options = g_string_new(NULL),
        .refresh_ms = 2000,
        .timeout_ms = 30000,
        .memory = UINT64_C(512) << 20,
        .cache_size = UINT64_C(10) << 30,
        .rows_max = UINT64_C(4) << 30,
        .log_level = LM_INFO,
        .uid = getuid(),
        .gid = getgid(),
        .umask = 022,
        .writers = -1,
    };
    LM_TRY(read_arguments(argc, argv, options, err));
    if (options->help)
        return LM_OK;
    if (!options->mountpoint)
        return lm_fail(err, LM_INVALID,
                       "mounting needs a SOURCE and a MOUNTPOINT; see 'lakemount mount --help'");
    if (!options->log)
        options->log = g_strdup(options->foreground ? "stderr" : "syslog");
    return options->config ? lm_config_read(options->config, options->properties, err) : LM_OK;
}

void lm_mount_options_clear(struct lm_mount_options *options)
{
    g_free(options->source);
    g_free(options->mountpoint);
    g_hash_table_unref(options->properties);
    g_free(options->config);
    g_ptr_array_unref(options->dataset_globs);
    g_ptr_array_unref(options->allowed_paths);
    g_string_free(options->kernel_options, TRUE);
    g_free(options->state_directory);
    g_free(options->cache_directory);
    g_free(options->log);
}
