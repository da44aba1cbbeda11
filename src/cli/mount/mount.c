/* lakemount mount: puts the layers together, serves, and takes them apart. */
#include <stdio.h>
#include <string.h>

#include "cli/client/commands.h"
#include "cli/mount/daemon.h"
#include "cli/mount/directories.h"
#include "cli/mount/mountpoint.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/fs/fs.h"

static const char help[] =
    "Usage: lakemount [mount] SOURCE MOUNTPOINT [-f] [-o OPTION,...]\n"
    "Show the versions of Iceberg tables as directories.\n"
    "\n"
    "SOURCE:\n"
    "  /dir, s3://bucket/prefix            a warehouse, or one table\n"
    "  .../NAME.metadata.json              one table at exactly that state\n"
    "  http(s)://...                       a REST catalog\n"
    "  thrift://HOST:PORT                  a Hive Metastore\n"
    "  sqlite:///FILE, postgresql://...    a SQL catalog\n"
    "\n"
    "  -f, --foreground    stay in the foreground, and log to stderr\n"
    "\n"
    "Options after -o:\n"
    "  endpoint=URL, region=NAME, profile=NAME, anonymous    how to reach S3\n"
    "  catalog=NAME        which catalog of a SQL database\n"
    "  warehouse=WHERE     where a catalog puts new tables\n"
    "  config=FILE         Iceberg properties; the place for secrets\n"
    "  datasets=GLOB       show only these datasets (may repeat)\n"
    "  ro                  refuse to stage and publish\n"
    "  refresh=SECONDS     how soon others' commits show (2)\n"
    "  timeout=SECONDS     how long a request may make no progress (30)\n"
    "  memory=SIZE         for data and metadata together (512M)\n"
    "  state_dir=DIR       where stages live (under XDG_STATE_HOME)\n"
    "  cache_dir=DIR       turn the disk cache on\n"
    "  cache_size=SIZE     its limit (10G)\n"
    "  deletes=raw         serve files that have row-level deletes as stored\n"
    "  schema=strict       withhold stored files whose columns are not the table's\n"
    "  rows_max=SIZE       the most stored bytes behind one file of rows/ (4G)\n"
    "  size=object         ask the store for sizes, not the manifests\n"
    "  allow_path=DIR      let tables name local files under DIR (may repeat)\n"
    "  hide_snapshots      list nothing in snapshots/; ids still resolve\n"
    "  allow_other         let other users read\n"
    "  writers=GROUP       who else may stage and publish\n"
    "  uid=, gid=, umask=  the owner and mode that files show (you, 022)\n"
    "  log=WHERE           stderr, syslog or a file\n"
    "  log_level=LEVEL     error, warning, info or debug (info)\n"
    "\n"
    "Examples:\n"
    "  lakemount ./warehouse ./lake\n"
    "  lakemount s3://lake/wh /mnt/lake -o endpoint=http://127.0.0.1:9000\n"
    "  lakemount https://catalog.example.com /mnt/lake -o ro,config=/etc/lake.properties\n";

struct mount {
    struct lm_mount_options options;
    char *shown_source;
    int state_lock;
    struct lm_budget budget;
    struct lm_http *http;
    struct lm_store *store;
    struct lm_catalog *catalog;
    struct lm_loader loader;
    struct lm_lake *lake;
    struct lm_pins *pins;
    struct lm_publisher *publisher;
    struct lm_fs *fs;
};

static enum lm_code open_source(struct mount *mount, struct lm_error *err)
{
    const struct lm_mount_options *options = &mount->options;
    LM_TRY(lm_http_new(options->properties, options->timeout_ms, &mount->http, err));
    LM_TRY(lm_store_new(mount->http, options->properties, &mount->store, err));
    struct lm_catalog_options catalog = {
        .source = options->source,
        .properties = options->properties,
        .allowed_paths = (const char *const *)options->allowed_paths->pdata,
        .timeout_ms = options->timeout_ms,
        .http = mount->http,
        .store = mount->store,
    };
    return lm_catalog_open(&catalog, &mount->catalog, err);
}

static enum lm_code open_lake(struct mount *mount, struct lm_error *err)
{
    const struct lm_mount_options *options = &mount->options;
    mount->budget.limit = (int64_t)options->memory;
    struct lm_cache_options cache = {.budget = &mount->budget,
                                     .disk_directory = options->cache_directory,
                                     .disk_limit = options->cache_size};
    LM_TRY(lm_cache_new(&cache, &mount->loader.cache, err));
    mount->loader.memo = lm_memo_new(&mount->budget);
    mount->loader.budget = &mount->budget;
    mount->lake = lm_lake_new(&(struct lm_lake_options){
        .catalog = mount->catalog,
        .loader = mount->loader,
        .budget = &mount->budget,
        .dataset_globs = (const char *const *)options->dataset_globs->pdata,
        .refresh_ms = options->refresh_ms,
        .timeout_ms = options->timeout_ms,
        .raw_deletes = options->raw_deletes,
        .object_sizes = options->object_sizes,
    });
    mount->pins = lm_pins_new();
    struct lm_publisher_options publisher = {
        .lake = mount->lake, .pins = mount->pins, .state_directory = options->state_directory};
    return lm_publisher_new(&publisher, &mount->publisher, err);
}

static enum lm_code attach(struct mount *mount, struct lm_error *err)
{
    const struct lm_mount_options *options = &mount->options;
    struct lm_fs_options fs = {
        .context = {.lake = mount->lake,
                    .pins = mount->pins,
                    .publisher = mount->publisher,
                    .source = mount->shown_source,
                    .mountpoint = options->mountpoint,
                    .started_ms = lm_time_now_ms()},
        .state_directory = options->state_directory,
        .kernel_options = options->kernel_options->str,
        .max_read = (unsigned)options->max_read,
        .uid = (uid_t)options->uid,
        .gid = (gid_t)options->gid,
        .umask = (mode_t)options->umask,
        .has_writers = options->writers >= 0,
        .writers = (gid_t)options->writers,
        .hide_snapshots = options->hide_snapshots,
        .strict_schema = options->strict_schema,
        .rows_max = options->rows_max,
    };
    lm_daemon_hold_signals();
    return lm_fs_mount(&fs, &mount->fs, err);
}

static void announce(const struct mount *mount)
{
    bool logs_to_stderr = g_str_equal(mount->options.log, "stderr");
    if (!logs_to_stderr) {
        /* Whoever mounts should see the warnings so far, wherever the log goes. */
        g_autoptr(GString) warnings = g_string_new(NULL);
        lm_log_append_recent(warnings);
        fputs(warnings->str, stderr);
    }
    lm_log(LM_INFO, "lakemount %s serves %s on %s", LM_VERSION, mount->shown_source,
           mount->options.mountpoint);
    lm_daemon_ready(logs_to_stderr);
}

static void stop_network(void *http)
{
    lm_http_stop(http);
}

static enum lm_code run(struct mount *mount, struct lm_error *err)
{
    struct lm_mount_options *options = &mount->options;
    lm_daemon_prepare();
    LM_TRY(lm_mount_directories_plan(options, err));
    LM_TRY(lm_log_open(options->log, options->log_level, err));
    LM_TRY(lm_mountpoint_prepare(options->mountpoint, err));
    if (!options->foreground)
        LM_TRY(lm_daemon_fork(err));
    LM_TRY(open_source(mount, err));
    LM_TRY(lm_mount_directories_claim(options, &mount->state_lock, err));
    LM_TRY(open_lake(mount, err));
    LM_TRY(attach(mount, err));
    announce(mount);
    if (lm_fs_serve(mount->fs, stop_network, mount->http, err) == LM_OK) {
        lm_log(LM_INFO, "unmounted %s", options->mountpoint);
        return LM_OK;
    }
    lm_log(LM_ERROR, "%s", err->text);
    return err->code;
}

static void take_apart(struct mount *mount)
{
    if (mount->http)
        lm_http_stop(mount->http);
    lm_fs_free(mount->fs);
    g_clear_pointer(&mount->publisher, lm_publisher_free);
    lm_close_variable(&mount->state_lock);
    g_clear_pointer(&mount->pins, lm_pins_free);
    lm_lake_free(mount->lake);
    g_clear_pointer(&mount->loader.cache, lm_cache_free);
    lm_memo_free(mount->loader.memo);
    g_clear_pointer(&mount->catalog, lm_catalog_free);
    lm_unref(mount->store);
    g_clear_pointer(&mount->http, lm_http_free);
    g_free(mount->shown_source);
    lm_mount_options_clear(&mount->options);
}

/* Anyone can read a process's arguments, and a database URL may hold a password. */
static void hide_secrets(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        g_autofree char *redacted = lm_location_redact(argv[i]);
        size_t room = strlen(argv[i]);
        if (!g_str_equal(redacted, argv[i])) {
            memset(argv[i], 0, room);
            g_strlcpy(argv[i], redacted, room + 1);
        }
    }
}

int lm_command_mount(int argc, char **argv)
{
    struct mount mount = {.state_lock = -1};
    struct lm_error err;
    int status = LM_EXIT_OK;
    if (lm_mount_options_parse(argc, argv, &mount.options, &err) != LM_OK) {
        status = LM_EXIT_TROUBLE;
    } else if (mount.options.help) {
        fputs(help, stdout);
    } else {
        mount.shown_source = lm_location_redact(mount.options.source);
        hide_secrets(argc, argv);
        status = run(&mount, &err) == LM_OK ? LM_EXIT_OK : LM_EXIT_FAILURE;
    }
    if (status != LM_EXIT_OK)
        fprintf(stderr, "lakemount: %s\n", err.text);
    take_apart(&mount);
    return status;
}
