#include "lakemount/stage/contents.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/stage/record.h"
#include "lakemount/stage/stage.h"

#define CONTRACT_NAME "_contract.json"

enum {
    MOST_FILES = 1000 * 1000,
    LONGEST_PATH = 1024, /* S3's limit on a whole key; it bounds the depth too */
    CONTRACT_LIMIT = 16 << 20,
};

const char *const lm_kind_names[] = {"table", "files", NULL};

static enum lm_code disk_failure(const char *path, struct lm_error *err)
{
    return lm_state_failure(lm_fail_errno(err, errno, "cannot read the staged %s", path), err);
}

enum lm_code lm_staged_open(int stage_fd, const char *path, int *fd, struct lm_error *err)
{
    *fd = openat(stage_fd, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (*fd < 0 && errno == EACCES)
        return lm_fail(err, LM_INVALID, "the staged %s is not readable; chmod u+rX it", path);
    return *fd < 0 ? disk_failure(path, err) : LM_OK;
}

static enum lm_code walk(int stage_fd, const char *directory, GArray *files, struct lm_error *err);

/* type is readdir's, which some filesystems leave unknown. */
static enum lm_code visit(int stage_fd, const char *path, unsigned char type, GArray *files,
                          struct lm_error *err)
{
    if (g_str_equal(lm_location_base(path), "_temporary"))
        return lm_fail(
            err, LM_INVALID,
            "the stage holds %s, so its job has not finished; wait for it or run it again", path);
    if (strlen(path) > LONGEST_PATH)
        return lm_fail(err, LM_INVALID, "%s is longer than the limit of %d bytes; shorten it", path,
                       LONGEST_PATH);
    struct stat status = {.st_mode = DTTOIF(type)};
    if (type == DT_UNKNOWN && fstatat(stage_fd, path, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return disk_failure(path, err);
    if (S_ISDIR(status.st_mode))
        return walk(stage_fd, path, files, err);
    if (!S_ISREG(status.st_mode))
        return lm_fail(err, LM_INVALID, "%s is not a regular file; remove it", path);
    if (files->len == MOST_FILES)
        return lm_fail(err, LM_INVALID,
                       "the stage has more than the limit of %d files; publish it in parts",
                       MOST_FILES);
    struct lm_staged_file file = {.path = g_strdup(path)};
    g_array_append_val(files, file);
    return LM_OK;
}

static enum lm_code visit_children(int stage_fd, const char *directory, DIR *listing, GArray *files,
                                   struct lm_error *err)
{
    g_autoptr(GString) path = g_string_new(directory);
    size_t length = (*directory ? g_string_append_c(path, '/') : path)->len;
    for (struct dirent *entry; errno = 0, (entry = readdir(listing));) {
        if (g_str_equal(entry->d_name, ".") || g_str_equal(entry->d_name, ".."))
            continue;
        g_string_append(g_string_truncate(path, length), entry->d_name);
        LM_TRY(visit(stage_fd, path->str, entry->d_type, files, err));
    }
    return errno ? disk_failure(*directory ? directory : ".", err) : LM_OK;
}

static enum lm_code walk(int stage_fd, const char *directory, GArray *files, struct lm_error *err)
{
    int fd = -1;
    const char *shown = *directory ? directory : ".";
    LM_TRY(lm_staged_open(stage_fd, shown, &fd, err));
    DIR *listing = fdopendir(fd);
    if (!listing) {
        lm_close_variable(&fd);
        return disk_failure(shown, err);
    }
    enum lm_code code = visit_children(stage_fd, directory, listing, files, err);
    closedir(listing);
    return code;
}

/* Sizes come last, so that a stage with too many files is refused from its names alone. */
static enum lm_code find_files(int stage_fd, GArray *files, struct lm_error *err)
{
    LM_TRY(walk(stage_fd, "", files, err));
    for (guint i = 0; i < files->len; i++) {
        struct lm_staged_file *file = &g_array_index(files, struct lm_staged_file, i);
        struct stat status;
        if (fstatat(stage_fd, file->path, &status, AT_SYMLINK_NOFOLLOW) != 0)
            return disk_failure(file->path, err);
        if (status.st_mode & LM_STAGE_LOST_WRITE)
            return lm_fail(err, LM_IO,
                           "%s is incomplete: a write to it failed, or the mount ended while it "
                           "was open; write it afresh, or remove it",
                           file->path);
        file->size = (uint64_t)status.st_size;
    }
    return LM_OK;
}

/* Hadoop's rule, by which engines tell data from bookkeeping. "_kind=a/" is a partition. */
static bool is_hidden(const char *path)
{
    for (const char *name = path;; name += strcspn(name, "/") + 1) {
        size_t length = strcspn(name, "/");
        bool is_partition = name[length] && memchr(name, '=', length);
        if (*name == '.' || (*name == '_' && !is_partition))
            return true;
        if (!name[length])
            return g_str_has_suffix(name, ".crc");
    }
}

/* A file set keeps __init__.py and .gitattributes, and drops only what jobs leave behind. */
static bool is_job_marker(const char *path)
{
    const char *name = lm_location_base(path);
    return g_str_equal(name, "_SUCCESS") || g_str_has_prefix(name, "_started_") ||
           g_str_has_prefix(name, "_committed_") ||
           (*name == '.' && g_str_has_suffix(name, ".crc"));
}

/* The name counts as well as the bytes, so that a truncated file is refused rather than kept. */
static enum lm_code is_parquet(int stage_fd, const struct lm_staged_file *file, bool *answer,
                               struct lm_error *err)
{
    const char *extension = strrchr(lm_location_base(file->path), '.');
    *answer = extension && (g_ascii_strcasecmp(extension, ".parquet") == 0 ||
                            g_ascii_strcasecmp(extension, ".parq") == 0);
    if (*answer)
        return LM_OK;
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_staged_open(stage_fd, file->path, &fd, err));
    char start[5];
    /* A page header or a footer follows the magic, and neither starts as text does. */
    *answer = read(fd, start, sizeof start) == sizeof start && memcmp(start, "PAR1\x15", 5) == 0;
    return LM_OK;
}

static enum lm_code decide_kind(int stage_fd, struct lm_contents *contents, struct lm_error *err)
{
    const char *parquet = NULL;
    const char *other = NULL;
    for (size_t i = 0; i < contents->count; i++) {
        bool answer = false;
        if (is_hidden(contents->files[i].path))
            continue;
        LM_TRY(is_parquet(stage_fd, &contents->files[i], &answer, err));
        *(answer ? &parquet : &other) = contents->files[i].path;
        if (parquet && other)
            return lm_fail(err, LM_INVALID,
                           "the stage mixes Parquet (%s) with other files (%s); add kind=files to "
                           "keep them all as a file set, or remove the others to make a table",
                           parquet, other);
    }
    contents->kind = parquet ? LM_KIND_TABLE : LM_KIND_FILES;
    return LM_OK;
}

static enum lm_code read_contract(int stage_fd, uint64_t size, struct lm_contents *contents,
                                  struct lm_error *err)
{
    if (size > CONTRACT_LIMIT)
        return lm_fail(err, LM_INVALID, CONTRACT_NAME " is longer than the limit of %d bytes",
                       CONTRACT_LIMIT);
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_staged_open(stage_fd, CONTRACT_NAME, &fd, err));
    contents->contract = g_string_set_size(g_string_new(NULL), size);
    if (read(fd, contents->contract->str, size) != (ssize_t)size)
        return disk_failure(CONTRACT_NAME, err);
    return LM_OK;
}

static void set_aside_skipped(struct lm_contents *contents)
{
    size_t kept = 0;
    for (size_t i = 0; i < contents->count; i++) {
        struct lm_staged_file file = contents->files[i];
        if (g_str_equal(file.path, CONTRACT_NAME))
            g_free(file.path);
        else if (contents->kind == LM_KIND_FILES ? is_job_marker(file.path) : is_hidden(file.path))
            g_ptr_array_add(contents->skipped, file.path);
        else
            contents->files[kept++] = file;
    }
    contents->count = kept;
}

enum lm_code lm_contents_scan(int stage_fd, enum lm_kind kind, struct lm_contents *contents,
                              struct lm_error *err)
{
    GArray *files = g_array_new(FALSE, FALSE, sizeof(struct lm_staged_file));
    enum lm_code code = find_files(stage_fd, files, err);
    g_array_sort(files, lm_text_compare_indirect); /* a file starts with its path */
    *contents = (struct lm_contents){
        .count = files->len, .kind = kind, .skipped = g_ptr_array_new_with_free_func(g_free)};
    contents->files = (struct lm_staged_file *)g_array_free(files, FALSE);
    LM_TRY(code);

    for (size_t i = 0; i < contents->count; i++) {
        if (g_str_equal(contents->files[i].path, CONTRACT_NAME))
            LM_TRY(read_contract(stage_fd, contents->files[i].size, contents, err));
    }
    if (kind == LM_KIND_UNSTATED)
        LM_TRY(decide_kind(stage_fd, contents, err));
    set_aside_skipped(contents);
    for (size_t i = 0; i < contents->count; i++) {
        if (!g_utf8_validate(contents->files[i].path, -1, NULL))
            return lm_fail(err, LM_INVALID, "the name %s is not UTF-8; rename it",
                           contents->files[i].path);
        contents->bytes += contents->files[i].size;
    }
    return LM_OK;
}

void lm_contents_clear(struct lm_contents *contents)
{
    for (size_t i = 0; i < contents->count; i++)
        g_free(contents->files[i].path);
    g_free(contents->files);
    if (contents->skipped)
        g_ptr_array_unref(contents->skipped);
    if (contents->contract)
        g_string_free(contents->contract, TRUE);
    *contents = (struct lm_contents){0};
}
