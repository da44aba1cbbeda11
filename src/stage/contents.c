#include "lakemount/stage/contents.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/base/walk.h"
#include "lakemount/stage/record.h"
#include "lakemount/stage/stage.h"
#include "lakemount/stage/state.h"

#define CONTRACT_NAME "_contract.json"

enum {
    MOST_FILES = 1000 * 1000,
    LONGEST_PATH = 1024, /* S3's limit on a whole key; it bounds the depth too */
    CONTRACT_LIMIT = 16 << 20,
    HASH_BUFFER = 256 << 10,
};

const char *const lm_kind_names[] = {"table", "files", NULL};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

static enum lm_code read_failure(const char *path, int errnum, struct lm_error *err)
{
    if (errnum == EACCES)
        return lm_fail(err, LM_INVALID, "the staged %s is not readable; chmod u+rX it", path);
    return lm_state_failure(lm_fail_errno(err, errnum, "cannot read the staged %s", path), err);
}

enum lm_code lm_staged_open(int stage_fd, const struct lm_staged_file *file, int *fd,
                            struct lm_error *err)
{
    *fd = openat(stage_fd, file->local_path ?: file->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return *fd < 0 ? read_failure(file->path, errno, err) : LM_OK;
}

enum lm_code lm_staged_hash(int stage_fd, struct lm_staged_file *file, struct lm_error *err)
{
    if (file->sha256)
        return LM_OK;
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_staged_open(stage_fd, file, &fd, err));
    g_autofree char *buffer = g_malloc(HASH_BUFFER);
    g_autoptr(EVP_MD_CTX) hash = EVP_MD_CTX_new();
    bool working = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    for (ssize_t got; working && (got = read(fd, buffer, HASH_BUFFER)) != 0;) {
        if (got < 0)
            return read_failure(file->path, errno, err);
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        working = EVP_DigestUpdate(hash, buffer, (size_t)got);
    }
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    if (!working || !EVP_DigestFinal_ex(hash, digest, &length))
        return lm_fail(err, LM_IO, "libcrypto cannot compute the SHA-256 of %s", file->path);
    file->sha256 = lm_text_hex(digest, length);
    return LM_OK;
}

struct hashing {
    int stage_fd;
    GPtrArray *files;
};

static enum lm_code hash_one(void *context, size_t index, struct lm_error *err)
{
    const struct hashing *hashing = context;
    return lm_staged_hash(hashing->stage_fd, hashing->files->pdata[index], err);
}

enum lm_code lm_staged_hash_each(int stage_fd, GPtrArray *files, struct lm_error *err)
{
    struct hashing hashing = {stage_fd, files};
    return lm_parallel(files->len, g_get_num_processors(), hash_one, &hashing, err);
}

enum lm_code lm_staged_hash_all(int stage_fd, struct lm_staged_file *files, size_t count,
                                struct lm_error *err)
{
    g_autoptr(GPtrArray) each = g_ptr_array_sized_new((guint)count);
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(each, &files[i]);
    return lm_staged_hash_each(stage_fd, each, err);
}

void lm_staged_file_clear(struct lm_staged_file *file)
{
    g_free(file->path);
    g_free(file->local_path);
    g_free(file->sha256);
}

static enum lm_code visit(void *context, const FTSENT *entry, const char *path,
                          struct lm_error *err)
{
    GArray *files = context;
    if (g_str_equal(entry->fts_name, "_temporary"))
        return lm_fail(
            err, LM_INVALID,
            "the stage holds %s, so its job has not finished; wait for it or run it again", path);
    if (strlen(path) > LONGEST_PATH)
        return lm_fail(err, LM_INVALID, "%s is longer than the limit of %d bytes; shorten it", path,
                       LONGEST_PATH);
    if (entry->fts_errno)
        return read_failure(*path ? path : ".", entry->fts_errno, err);
    if (entry->fts_info == FTS_D)
        return LM_OK;
    if (files->len == MOST_FILES)
        return lm_fail(err, LM_INVALID,
                       "the stage has more than the limit of %d files; publish it in parts",
                       MOST_FILES);
    struct lm_staged_file file = {.path = g_strdup(path)};
    g_array_append_val(files, file);
    return LM_OK;
}

/* Sizes come last, so that a stage with too many files is refused from its names alone. */
static enum lm_code find_files(struct lm_stage *stage, GArray *files, struct lm_error *err)
{
    lm_close_variable(&stage->fd);
    stage->fd = open(stage->files, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (stage->fd < 0)
        return read_failure(".", errno, err);
    LM_TRY(lm_walk(stage->files, FTS_PHYSICAL | FTS_NOSTAT, visit, files, err));
    for (guint i = 0; i < files->len; i++) {
        struct lm_staged_file *file = &g_array_index(files, struct lm_staged_file, i);
        struct stat status;
        if (fstatat(stage->fd, file->path, &status, AT_SYMLINK_NOFOLLOW) != 0)
            return read_failure(file->path, errno, err);
        if (!S_ISREG(status.st_mode))
            return lm_fail(err, LM_INVALID, "%s is not a regular file; remove it", file->path);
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

bool lm_is_parquet_name(const char *path)
{
    g_autofree char *extension = g_ascii_strdown(strrchr(path, '.') ?: "", -1);
    return g_strv_contains((const char *[]){".parquet", ".parq", NULL}, extension);
}

bool lm_staged_is_parquet(int stage_fd, const struct lm_staged_file *file)
{
    /* The name counts as well as the bytes, so that a truncated file is refused rather than kept.
     */
    if (lm_is_parquet_name(file->path))
        return true;
    LM_SCOPED_FD int fd = openat(stage_fd, file->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    char start[5];
    /* A page header or a footer follows the magic, and neither starts as text does. */
    return fd >= 0 && read(fd, start, sizeof start) == sizeof start &&
           memcmp(start, "PAR1\x15", 5) == 0;
}

static enum lm_code decide_kind(int stage_fd, struct lm_contents *contents, struct lm_error *err)
{
    const char *parquet = NULL;
    const char *other = NULL;
    for (size_t i = 0; i < contents->count; i++) {
        if (is_hidden(contents->files[i].path))
            continue;
        bool answer = lm_staged_is_parquet(stage_fd, &contents->files[i]);
        *(answer ? &parquet : &other) = contents->files[i].path;
        if (parquet && other)
            return lm_fail(err, LM_INVALID,
                           "the stage mixes Parquet (%s) with other files (%s); add kind=files to "
                           "keep them all as a file set, or make a table by removing the others or "
                           "adding convert=yes",
                           parquet, other);
    }
    contents->kind = parquet ? LM_KIND_TABLE : LM_KIND_FILES;
    return LM_OK;
}

static enum lm_code read_contract(int stage_fd, const struct lm_staged_file *file,
                                  struct lm_contents *contents, struct lm_error *err)
{
    uint64_t size = file->size;
    if (size > CONTRACT_LIMIT)
        return lm_fail(err, LM_INVALID, CONTRACT_NAME " is longer than the limit of %d bytes",
                       CONTRACT_LIMIT);
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_staged_open(stage_fd, file, &fd, err));
    contents->contract = g_string_set_size(g_string_new(NULL), size);
    if (read(fd, contents->contract->str, size) != (ssize_t)size)
        return read_failure(CONTRACT_NAME, errno, err);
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

enum lm_code lm_contents_scan(struct lm_stage *stage, enum lm_kind kind,
                              struct lm_contents *contents, struct lm_error *err)
{
    GArray *files = g_array_new(FALSE, FALSE, sizeof(struct lm_staged_file));
    enum lm_code code = find_files(stage, files, err);
    g_array_sort(files, lm_text_compare_indirect); /* a file starts with its path */
    *contents = (struct lm_contents){
        .count = files->len, .kind = kind, .skipped = g_ptr_array_new_with_free_func(g_free)};
    contents->files = (struct lm_staged_file *)g_array_free(files, FALSE);
    LM_TRY(code);

    for (size_t i = 0; i < contents->count; i++) {
        if (g_str_equal(contents->files[i].path, CONTRACT_NAME))
            LM_TRY(read_contract(stage->fd, &contents->files[i], contents, err));
    }
    if (kind == LM_KIND_UNSTATED)
        LM_TRY(decide_kind(stage->fd, contents, err));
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
        lm_staged_file_clear(&contents->files[i]);
    g_free(contents->files);
    if (contents->skipped)
        g_ptr_array_unref(contents->skipped);
    if (contents->contract)
        g_string_free(contents->contract, TRUE);
    *contents = (struct lm_contents){0};
}
