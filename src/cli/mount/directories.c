#include "cli/mount/directories.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#include "cli/mount/mountpoint.h"
#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/thread.h"

/* A daemon that was just unmounted holds its lock a moment longer. */
enum {
    LOCK_ATTEMPTS = 150,
    LOCK_PAUSE_MS = 20
};

static const char *first_set(const char *a, const char *b)
{
    return a && *a ? a : b;
}

/* Stages are found again by this name, so what goes into it must never change. */
static char *default_state_directory(const struct lm_mount_options *options)
{
    g_autofree char *redacted = lm_location_redact(options->source);
    g_autofree char *normalized = lm_location_normalize(redacted);
    g_autofree char *source =
        lm_location_is_local(normalized) ? lm_path_resolve(normalized) : g_strdup(normalized);
    for (size_t length = strlen(source); length > 1 && source[length - 1] == '/';)
        source[--length] = '\0';

    g_autoptr(GString) identity = g_string_new(source);
    if (lm_location_is_s3(source)) {
        const char *variable =
            first_set(g_getenv("AWS_ENDPOINT_URL_S3"), g_getenv("AWS_ENDPOINT_URL"));
        const char *endpoint = first_set(lm_properties_get(options->properties, "s3.endpoint"),
                                         first_set(variable, ""));
        g_string_append_printf(identity, "\n%.*s",
                               (int)strlen(endpoint) - g_str_has_suffix(endpoint, "/"), endpoint);
    } else if (!lm_location_is_local(source)) {
        const char *key = g_str_has_prefix(source, "http") ? "warehouse" : "catalog-name";
        g_string_append_printf(identity, "\n%s",
                               first_set(lm_properties_get(options->properties, key), ""));
    }
    g_autofree char *label = g_strndup(lm_location_base(source), 40);
    g_strcanon(label, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
    g_autofree char *name = g_strdup_printf("%s-%016" PRIx64, label,
                                            (uint64_t)XXH3_64bits(identity->str, identity->len));
    return g_build_filename(g_get_user_state_dir(), "lakemount", name, NULL);
}

static bool is_within(const char *path, const char *directory)
{
    return g_str_equal(path, directory) || lm_location_below(path, directory);
}

static enum lm_code refuse_under(const char *mountpoint, const char *what, const char *path,
                                 struct lm_error *err)
{
    g_autofree char *resolved = path ? lm_path_resolve(path) : NULL;
    if (resolved && is_within(resolved, mountpoint))
        return lm_fail(err, LM_INVALID,
                       "%s %s is under the mount point %s, which would hide it; keep them apart",
                       what, path, mountpoint);
    return LM_OK;
}

static enum lm_code check_source_place(const char *what, const char *source, const char *mountpoint,
                                       struct lm_error *err)
{
    static const char sqlite_prefix[] = "sqlite:///";
    if (source && g_str_has_prefix(source, sqlite_prefix))
        return refuse_under(mountpoint, "the catalog", source + strlen(sqlite_prefix), err);
    g_autofree char *location = source ? lm_location_normalize(source) : NULL;
    if (!location || !lm_location_is_local(location))
        return LM_OK;
    LM_TRY(refuse_under(mountpoint, what, location, err));
    g_autofree char *resolved = lm_path_resolve(location);
    if (is_within(mountpoint, resolved))
        return lm_fail(err, LM_INVALID, "the mount point %s is inside %s %s; choose one outside it",
                       mountpoint, what, location);
    return LM_OK;
}

enum lm_code lm_mount_directories_plan(struct lm_mount_options *options, struct lm_error *err)
{
    g_autofree char *given = options->mountpoint;
    options->mountpoint = lm_path_resolve(given);
    if (options->read_only)
        g_clear_pointer(&options->state_directory, g_free);
    else if (!options->state_directory)
        options->state_directory = default_state_directory(options);

    LM_TRY(check_source_place("the source", options->source, options->mountpoint, err));
    LM_TRY(refuse_under(options->mountpoint, "state_dir", options->state_directory, err));
    LM_TRY(refuse_under(options->mountpoint, "cache_dir", options->cache_directory, err));
    const char *warehouse = lm_properties_get(options->properties, "warehouse");
    g_autofree char *location = warehouse ? lm_location_normalize(warehouse) : NULL;
    return location && lm_location_is_local(location)
               ? refuse_under(options->mountpoint, "warehouse", location, err)
               : LM_OK;
}

static enum lm_code lock_state_directory(const char *directory, int *lock_fd, struct lm_error *err)
{
    LM_SCOPED_FD int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return lm_fail_errno(err, errno, "cannot open state_dir %s", directory);
    for (int attempt = 0; flock(fd, LOCK_EX | LOCK_NB) != 0; attempt++) {
        if (errno != EWOULDBLOCK)
            return lm_fail_errno(err, errno, "cannot lock state_dir %s", directory);
        if (attempt == LOCK_ATTEMPTS)
            return lm_fail(err, LM_BUSY,
                           "state_dir %s is in use by another lakemount; unmount that one, or give "
                           "this one its own state_dir=, or -o ro",
                           directory);
        LM_TRY(lm_sleep_ms(LOCK_PAUSE_MS, err));
    }
    *lock_fd = fd;
    fd = -1;
    return LM_OK;
}

enum lm_code lm_mount_directories_claim(const struct lm_mount_options *options, int *lock_fd,
                                        struct lm_error *err)
{
    if (options->cache_directory &&
        lm_directory_make_private(options->cache_directory, err) != LM_OK)
        return lm_error_wrap(err, "cache_dir= needs a directory that this user can write");
    if (!options->state_directory)
        return LM_OK;
    if (lm_directory_make_private(options->state_directory, err) != LM_OK)
        return lm_error_wrap(err, "stages need a writable state_dir= (or mount with -o ro)");
    return lock_state_directory(options->state_directory, lock_fd, err);
}
