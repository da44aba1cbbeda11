#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/interruption.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

/* SQLite's application id, "LkMt", as the header of each export has it. */
#define APPLICATION_ID "0x4c6b4d74"
#define APPLICATION_BYTES "LkMt"
enum {
    APPLICATION_ID_OFFSET = 68,
    REQUESTS_AT_ONCE = 16,
    DATASETS_IN_A_BATCH = 64,
};

static const char schema[] =
    "PRAGMA application_id = " APPLICATION_ID "; PRAGMA user_version = 1;"
    "PRAGMA journal_mode = MEMORY; BEGIN;"
    "CREATE TABLE lake_export (source TEXT, exported_at TEXT, lakemount TEXT);"
    "CREATE TABLE lake_versions (dataset TEXT NOT NULL, version TEXT NOT NULL,"
    " status TEXT NOT NULL, parent TEXT, committed_at TEXT, operation TEXT, files INTEGER,"
    " rows INTEGER, bytes INTEGER, contract INTEGER, author TEXT, message TEXT, code TEXT,"
    " refs TEXT, inputs TEXT, notes TEXT, PRIMARY KEY (dataset, version));"
    "CREATE TABLE lake_snapshot_files (dataset TEXT NOT NULL, version TEXT NOT NULL,"
    " path TEXT NOT NULL, size INTEGER, rows INTEGER, content TEXT, format TEXT, partition TEXT,"
    " has_deletes INTEGER, sha256 TEXT, location TEXT, PRIMARY KEY (dataset, version, path),"
    " FOREIGN KEY (dataset, version) REFERENCES lake_versions) WITHOUT ROWID;"
    "CREATE TABLE lake_errors (dataset TEXT NOT NULL, version TEXT, error TEXT NOT NULL);";

/* A parameter takes the value of the JSON key of its name. */
enum statement {
    INSERT_EXPORT,
    INSERT_VERSION,
    INSERT_FILE,
    INSERT_ERROR,
    DELETE_FILES,
    STATEMENT_COUNT
};

static const char *const statement_texts[STATEMENT_COUNT] = {
    [INSERT_EXPORT] = "INSERT INTO lake_export VALUES (:source, :time, '" LM_VERSION "')",
    [INSERT_VERSION] = "INSERT INTO lake_versions VALUES (:dataset, :id, :status, :parent, :time,"
                       " :operation, :files, :rows, :bytes, :contract, :author, :message, :code,"
                       " :refs, :inputs, :notes)",
    [INSERT_FILE] = "INSERT INTO lake_snapshot_files VALUES (:dataset, :snapshot, :path, :size,"
                    " :rows, :content, :format, :partition, :has_deletes, :sha256, :location)",
    [INSERT_ERROR] = "INSERT INTO lake_errors VALUES (:dataset, :snapshot, :error)",
    [DELETE_FILES] = "DELETE FROM lake_snapshot_files WHERE dataset = :dataset"
                     " AND version = :snapshot",
};

struct export
{
    const char *mountpoint;
    const char *file;
    bool published_only;
    pthread_mutex_t lock; /* guards the statements and files, while versions are listed at once */
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENT_COUNT];
    int64_t datasets;
    int64_t versions;
    int64_t files;
    cJSON *errors;
};

static void export_close(struct export *export)
{
    for (int i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(g_steal_pointer(&export->statements[i]));
    sqlite3_close(g_steal_pointer(&export->db));
}

static enum lm_code check_sqlite(const struct export *export, int result, struct lm_error *err)
{
    if (result == SQLITE_OK || result == SQLITE_DONE)
        return LM_OK;
    return lm_fail(err, LM_IO, "%s: %s", export->file, sqlite3_errmsg(export->db));
}

static int bind_json(sqlite3_stmt *statement, int index, const cJSON *value)
{
    int64_t number = 0;
    if (!value)
        return sqlite3_bind_null(statement, index);
    if (cJSON_IsBool(value))
        return sqlite3_bind_int(statement, index, cJSON_IsTrue(value));
    if (!cJSON_IsString(value) && lm_json_as_int(value, &number))
        return sqlite3_bind_int64(statement, index, number);
    g_autofree char *printed = cJSON_IsString(value) ? NULL : lm_json_print(value, false);
    return sqlite3_bind_text(statement, index,
                             g_utf8_make_valid(printed ? printed : value->valuestring, -1), -1,
                             g_free);
}

/* Keys that row lacks come from outer. */
static enum lm_code execute(struct export *export, enum statement which, const cJSON *row,
                            const cJSON *outer, struct lm_error *err)
{
    sqlite3_stmt *statement = export->statements[which];
    sqlite3_reset(statement);
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        const char *key = sqlite3_bind_parameter_name(statement, i) + 1;
        const cJSON *value = lm_json_get(row, key);
        LM_TRY(check_sqlite(export,
                            bind_json(statement, i, value ? value : lm_json_get(outer, key)), err));
    }
    return check_sqlite(export, sqlite3_step(statement), err);
}

/* A request to the mount, about a dataset or one of its versions. */
struct question {
    cJSON *request; /* with "error" if it failed; the export goes on */
    cJSON *log;
};

struct batch {
    struct export *export;
    GArray *questions;
};

static void clear_question(void *question)
{
    cJSON_Delete(((struct question *)question)->request);
    cJSON_Delete(((struct question *)question)->log);
}

static GArray *questions_new(void)
{
    GArray *questions = g_array_new(FALSE, FALSE, sizeof(struct question));
    g_array_set_clear_func(questions, clear_question);
    return questions;
}

static cJSON *add_question(GArray *questions, const char *operation, const char *dataset)
{
    struct question question = {lm_client_request(operation), NULL};
    lm_json_set_string(question.request, "dataset", dataset);
    g_array_append_val(questions, question);
    return question.request;
}

static enum lm_code note_error(struct export *export, const cJSON *request, struct lm_error *err)
{
    cJSON *row = lm_json_append_object(export->errors);
    lm_json_set_string(row, "dataset", lm_json_string(request, "dataset"));
    lm_json_set_string(row, "snapshot", lm_json_string(request, "snapshot"));
    lm_json_set_string(row, "error", lm_json_string(request, "error"));
    LM_TRY(execute(export, DELETE_FILES, row, NULL, err));
    return execute(export, INSERT_ERROR, row, NULL, err);
}

static enum lm_code keep_failure(cJSON *request, const struct lm_error *failure)
{
    lm_json_set_string(request, "error", failure->text);
    return LM_OK;
}

static enum lm_code insert_files(struct export *export, const cJSON *page, const cJSON *request,
                                 int64_t *count, struct lm_error *err)
{
    LM_LOCKED(&export->lock);
    for (const cJSON *row = lm_json_first(page, "files"); row; row = row->next, (*count)++)
        LM_TRY(execute(export, INSERT_FILE, row, request, err));
    return LM_OK;
}

static enum lm_code export_files(void *context, size_t index, struct lm_error *err)
{
    const struct batch *batch = context;
    struct export *export = batch->export;
    cJSON *request = g_array_index(batch->questions, struct question, index).request;
    if (lm_json_get(request, "error"))
        return LM_OK;
    LM_SCOPED_FD int fd = -1;
    if (lm_client_open(export->mountpoint, &fd, err) != LM_OK)
        return keep_failure(request, err);
    int64_t count = 0;
    for (bool more = true; more;) {
        g_autoptr(cJSON) page = NULL;
        if (lm_client_ask(fd, request, &page, err) != LM_OK)
            return keep_failure(request, err);
        LM_TRY(insert_files(export, page, request, &count, err));
        more = lm_client_turn_page(request, page);
    }
    LM_LOCKED(&export->lock);
    export->files += count;
    return LM_OK;
}

static enum lm_code ask_for_log(void *context, size_t index, struct lm_error *err)
{
    const struct batch *batch = context;
    struct question *question = &g_array_index(batch->questions, struct question, index);
    if (lm_client_ask_all(batch->export->mountpoint, question->request, "snapshots", &question->log,
                          err) != LM_OK)
        return keep_failure(question->request, err);
    return LM_OK;
}

/* Adds to listings a request for each version's files, or one that holds the dataset's error. */
static enum lm_code export_versions(struct export *export, const struct question *asked,
                                    GArray *listings, struct lm_error *err)
{
    const char *dataset = lm_json_string(asked->request, "dataset");
    if (!asked->log) {
        lm_json_set_string(add_question(listings, "files", dataset), "error",
                           lm_json_string(asked->request, "error"));
        return LM_OK;
    }
    for (const cJSON *row = lm_json_first(asked->log, "snapshots"); row; row = row->next) {
        LM_TRY(execute(export, INSERT_VERSION, row, asked->request, err));
        export->versions++;
        if (!export->published_only || lm_text_equal(lm_json_string(row, "status"), "published"))
            lm_json_set_string(add_question(listings, "files", dataset), "snapshot",
                               lm_json_string(row, "id"));
    }
    export->datasets++;
    return LM_OK;
}

/* The mount is asked several things at once, but versions and errors are written in order. */
static enum lm_code export_datasets(struct export *export, GArray *logs, struct lm_error *err)
{
    LM_TRY(
        lm_parallel(logs->len, REQUESTS_AT_ONCE, ask_for_log, &(struct batch){export, logs}, err));
    g_autoptr(GArray) listings = questions_new();
    for (guint i = 0; i < logs->len; i++)
        LM_TRY(export_versions(export, &g_array_index(logs, struct question, i), listings, err));
    LM_TRY(lm_parallel(listings->len, REQUESTS_AT_ONCE, export_files,
                       &(struct batch){export, listings}, err));
    for (guint i = 0; i < listings->len; i++) {
        const cJSON *request = g_array_index(listings, struct question, i).request;
        if (lm_json_get(request, "error"))
            LM_TRY(note_error(export, request, err));
    }
    return LM_OK;
}

static enum lm_code fill_database(struct export *export, const char *path, cJSON *listing,
                                  struct lm_error *err)
{
    LM_TRY(
        check_sqlite(export, sqlite3_open_v2(path, &export->db, SQLITE_OPEN_READWRITE, NULL), err));
    LM_TRY(check_sqlite(export, sqlite3_exec(export->db, schema, NULL, NULL, NULL), err));
    for (int i = 0; i < STATEMENT_COUNT; i++) {
        int result =
            sqlite3_prepare_v2(export->db, statement_texts[i], -1, &export->statements[i], NULL);
        LM_TRY(check_sqlite(export, result, err));
    }
    lm_json_set_string(listing, "time", lm_time_format(lm_time_now_ms()).text);
    LM_TRY(execute(export, INSERT_EXPORT, listing, NULL, err));

    __attribute__((cleanup(lm_progress_erase))) struct lm_progress progress = lm_progress_start();
    const cJSON *names = lm_json_get(listing, "datasets");
    uint64_t total = cJSON_GetArraySize(names);
    uint64_t done = 0;
    for (const cJSON *name = names->child; name;) {
        g_autoptr(GArray) logs = questions_new();
        for (; name && logs->len < DATASETS_IN_A_BATCH; name = name->next)
            add_question(logs, "log", name->valuestring);
        LM_TRY(export_datasets(export, logs, err));
        lm_progress_show(&progress, "exporting", done += logs->len, total, false);
    }
    return check_sqlite(export, sqlite3_exec(export->db, "COMMIT", NULL, NULL, NULL), err);
}

static enum lm_code check_replaceable(const char *file, struct lm_error *err)
{
    struct stat info;
    if (stat(file, &info) != 0)
        return LM_OK;
    if (S_ISREG(info.st_mode)) {
        LM_SCOPED_FD int fd = open(file, O_RDONLY | O_CLOEXEC);
        char id[sizeof APPLICATION_BYTES] = {0};
        if (info.st_size == 0 || (pread(fd, id, sizeof id - 1, APPLICATION_ID_OFFSET) > 0 &&
                                  g_str_equal(id, APPLICATION_BYTES)))
            return LM_OK;
    }
    return lm_fail(err, LM_EXISTS,
                   "%s exists and is not an earlier export; remove it, or choose another name",
                   file);
}

/* "export" is the natural guess for saving a table's rows, which is not what it does. */
static enum lm_code check_name(const char *path, const struct lm_place *place, const char *file,
                               struct lm_error *err)
{
    if (!g_regex_match_simple("\\.(csv|tsv|jsonl?|ndjson|parquet|xlsx?)(\\.(gz|zst))?$", file,
                              G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return LM_OK;
    lm_fail(err, LM_INVALID,
            "export writes a SQLite list of versions and files, which %s is not the name for; to "
            "save rows, use \"lakemount cat %s > FILE.csv\"",
            file, place->dataset ? path : "DATASET");
    if (place->is_version)
        return err->code;
    lm_complain("%s", err->text);
    return LM_OK;
}

static char unfinished_path[PATH_MAX];

static void remove_unfinished(int number)
{
    unlink(unfinished_path);
    raise(number);
}

/* The file appears whole or not at all. */
static enum lm_code write_export(struct export *export, const char *path, struct lm_error *err)
{
    LM_SCOPED_PLACE struct lm_place place = {0};
    LM_TRY(lm_place_find(path, &place, err));
    LM_TRY(check_name(path, &place, export->file, err));
    LM_TRY(check_replaceable(export->file, err));
    export->mountpoint = place.mountpoint;
    g_autoptr(cJSON) request = lm_client_request("datasets");
    lm_json_set_string(request, "dataset", place.dataset);
    g_autoptr(cJSON) listing = NULL;
    LM_TRY(lm_client_ask_all(place.mountpoint, request, "datasets", &listing, err));

    /* "./" keeps SQLite from reading a name such as "file:x" as a URI. */
    g_autofree char *temporary =
        g_strconcat(g_path_is_absolute(export->file) ? "" : "./", export->file, ".XXXXXX", NULL);
    LM_SCOPED_FD int fd = g_mkstemp_full(temporary, O_RDWR | O_CLOEXEC, 0666);
    if (fd < 0)
        return lm_fail_errno(err, errno, "%s", export->file);
    g_strlcpy(unfinished_path, temporary, sizeof unfinished_path);
    lm_catch_interruption(remove_unfinished);
    enum lm_code code = fill_database(export, temporary, listing, err);
    export_close(export);
    if (code == LM_OK && rename(temporary, export->file) != 0)
        code = lm_fail_errno(err, errno, "%s", export->file);
    if (code != LM_OK)
        unlink(temporary);
    return code;
}

static void print_report(const struct export *export, bool json)
{
    for (const cJSON *row = export->errors->child; row; row = row->next)
        lm_complain("%s is incomplete: %s", lm_json_string(row, "dataset"),
                    lm_json_string(row, "error"));
    if (!json) {
        lm_say("%s: datasets=%" PRId64 " versions=%" PRId64 " files=%" PRId64, export->file,
               export->datasets, export->versions, export->files);
        return;
    }
    g_autoptr(cJSON) report = cJSON_CreateObject();
    lm_json_set_string(report, "file", export->file);
    lm_json_set_int(report, "datasets", export->datasets);
    lm_json_set_int(report, "versions", export->versions);
    lm_json_set_int(report, "files", export->files);
    cJSON_AddItemReferenceToObject(report, "errors", export->errors);
    lm_print_json(report);
}

int lm_command_export(int argc, char **argv)
{
    bool json = false;
    g_autoptr(cJSON) errors = cJSON_CreateArray();
    struct export export = {.lock = PTHREAD_MUTEX_INITIALIZER, .errors = errors};
    const struct lm_option options[] = {
        {"--published", .help = "List the files of each dataset's published version only",
         .flag = &export.published_only},
        {"--json", .help = "Print the summary as JSON", .flag = &json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "export",
        .operands = "MOUNTPOINT FILE",
        .description = "Write a SQLite file with the tables lake_versions and lake_snapshot_files, "
                       "for every\ndataset or for the one that the path is in. An earlier export "
                       "is replaced in one step.\n",
        .exit_statuses = "  0  exported\n"
                         "  1  exported, but for what lake_errors lists\n"
                         "  2  nothing was written\n",
        .examples = "  lakemount export /mnt/lake lake.db\n"
                    "  sqlite3 lake.db \"SELECT dataset, version FROM lake_versions WHERE status = "
                    "'published'\"\n",
        .options = options,
        .min_operands = 2,
        .max_operands = 2,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    export.file = operands[1];
    struct lm_error err;
    if (write_export(&export, operands[0], &err) != LM_OK)
        return lm_trouble(&err, json);
    print_report(&export, json);
    return errors->child ? LM_EXIT_FAILURE : LM_EXIT_OK;
}
