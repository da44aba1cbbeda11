/* Reads a staged Parquet file's footer and the directories of its path. */
#include "lakemount/iceberg/datafile/parquet_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lakemount/base/file.h"

#define NULL_DIRECTORY "__HIVE_DEFAULT_PARTITION__"

static enum lm_code read_at(int fd, uint8_t *into, size_t length, uint64_t offset,
                            struct lm_error *err)
{
    struct lm_byte_source source = lm_descriptor_source(&fd);
    size_t got = 0;
    LM_TRY(source.read(source.context, offset, (char *)into, length, &got, err));
    return got == length ? LM_OK
                         : lm_fail(err, LM_IO, "it shrank while being checked; publish again");
}

static enum lm_code read_footer(int fd, uint64_t size, struct lm_parquet_file *file,
                                struct lm_error *err)
{
    uint8_t head[LM_PARQUET_MAGIC_BYTES] = {0};
    uint8_t tail[LM_PARQUET_TAIL_BYTES] = {0};
    if (size >= sizeof head + sizeof tail) {
        LM_TRY(read_at(fd, head, sizeof head, 0, err));
        LM_TRY(read_at(fd, tail, sizeof tail, size - sizeof tail, err));
    }
    size_t length = 0;
    LM_TRY(lm_parquet_locate(head, tail, size, &length, err));
    uint64_t offset = size - sizeof tail - length;
    file->footer_bytes = g_malloc(length);
    LM_TRY(read_at(fd, file->footer_bytes, length, offset, err));
    LM_TRY(lm_parquet_parse(file->footer_bytes, length, offset, &file->footer, err));
    if (file->footer->rows_unrecorded)
        return lm_parquet_damaged(err, "its row groups do not add up to its row count");
    return LM_OK;
}

enum lm_code lm_parquet_file_read(int stage_fd, const struct lm_staged_file *staged,
                                  enum lm_parquet_depth depth, struct lm_parquet_file **file,
                                  struct lm_error *err)
{
    g_autoptr(lm_parquet_file) result = g_new0(struct lm_parquet_file, 1);
    int fd = result->fd = openat(stage_fd, staged->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return lm_fail_errno(err, errno, "can't open it");
    result->size = staged->size;
    LM_TRY(read_footer(fd, staged->size, result, err));
    if (depth == LM_WITH_NANS)
        LM_TRY(lm_parquet_find_nans(result->footer, lm_descriptor_source(&fd), staged->size, err));
    LM_TRY(lm_columns_infer(result->footer, &result->root, err));
    LM_TRY(lm_directory_values(staged->path, &result->directories, err));
    *file = g_steal_pointer(&result);
    return LM_OK;
}

void lm_parquet_file_free(struct lm_parquet_file *file)
{
    if (!file)
        return;
    g_clear_pointer(&file->directories, g_ptr_array_unref);
    lm_close_variable(&file->fd);
    lm_column_free(file->root);
    lm_parquet_footer_free(file->footer);
    g_free(file->footer_bytes);
    g_free(file);
}

/* A percent sign that starts no escape stands for itself. NULL unless the result is UTF-8. */
static char *percent_decode(const char *text)
{
    g_autoptr(GString) decoded = g_string_new(NULL);
    for (const char *at = text; *at; at++) {
        if (*at == '%' && g_ascii_isxdigit(at[1]) && g_ascii_isxdigit(at[2])) {
            g_string_append_c(
                decoded, (char)(g_ascii_xdigit_value(at[1]) << 4 | g_ascii_xdigit_value(at[2])));
            at += 2;
        } else {
            g_string_append_c(decoded, *at);
        }
    }
    return g_utf8_validate_len(decoded->str, decoded->len, NULL) ? g_strdup(decoded->str) : NULL;
}

static void directory_value_free(void *pointer)
{
    struct lm_directory_value *directory = pointer;
    g_free(directory->key);
    g_free(directory->text);
    g_free(directory);
}

enum lm_code lm_directory_values(const char *path, GPtrArray **directories, struct lm_error *err)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(directory_value_free);
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    for (char **name = names; name[0] && name[1]; name++) {
        g_auto(GStrv) halves = g_strsplit(*name, "=", 2);
        if (g_strv_length(halves) != 2 || !*halves[0])
            continue;
        g_autofree char *key = percent_decode(halves[0]);
        g_autofree char *text = percent_decode(halves[1]);
        if (!key || !text)
            return lm_fail(err, LM_INVALID, "directory \"%s\" does not decode to UTF-8; rename it",
                           *name);
        if (lm_directory_value_find(found, key))
            return lm_fail(err, LM_INVALID, "two of its directories set \"%s\"; keep one", key);
        struct lm_directory_value *directory = g_new0(struct lm_directory_value, 1);
        directory->key = g_steal_pointer(&key);
        directory->text = strcmp(halves[1], NULL_DIRECTORY) == 0 ? NULL : g_steal_pointer(&text);
        g_ptr_array_add(found, directory);
    }
    *directories = g_steal_pointer(&found);
    return LM_OK;
}

const struct lm_directory_value *lm_directory_value_find(GPtrArray *directories, const char *key)
{
    for (size_t i = 0; i < directories->len; i++) {
        const struct lm_directory_value *directory = directories->pdata[i];
        if (strcmp(directory->key, key) == 0)
            return directory;
    }
    return NULL;
}
