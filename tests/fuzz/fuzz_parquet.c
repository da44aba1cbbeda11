/* The input is a Parquet footer, which goes through every check of a first publish. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "publish/check/inspect.h"

enum {
    DATA_BYTES = 1 << 16 /* a hole, for the footer's offsets to point into */
};

static const char contract_text[] =
    "{\"schema\": {\"fieldsMatch\": \"partial\", \"uniqueKeys\": [[\"n\"]], \"fields\": ["
    "{\"name\": \"n\", \"type\": \"number\", \"constraints\": {\"minimum\": -5}},"
    "{\"name\": \"s\", \"type\": \"string\", \"constraints\": {\"maxLength\": 9}},"
    "{\"name\": \"t\", \"type\": \"datetime\"}, {\"name\": \"d\", \"type\": \"number\"}]}}";

static char *directory;

static void remove_directory(void)
{
    struct lm_error err;
    lm_remove_recursively(directory, &err);
}

static uint64_t write_file(int stage_fd, const uint8_t *footer, size_t size)
{
    LM_SCOPED_FD int fd = openat(stage_fd, "a.parquet", O_WRONLY | O_CREAT, 0600);
    uint32_t length = GUINT32_TO_LE((uint32_t)size);
    if (!lm_write_all(fd, "PAR1", 4) || lseek(fd, DATA_BYTES, SEEK_SET) < 0 ||
        !lm_write_all(fd, footer, size) || !lm_write_all(fd, &length, 4) ||
        !lm_write_all(fd, "PAR1", 4))
        abort();
    return DATA_BYTES + size + 8;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!directory) {
        directory = g_dir_make_tmp("lakemount-fuzz-XXXXXX", NULL);
        atexit(remove_directory);
    }
    LM_SCOPED_FD int stage_fd = open(directory, O_RDONLY | O_DIRECTORY);
    char path[] = "a.parquet";
    struct lm_staged_file file = {.path = path, .size = write_file(stage_fd, data, size)};
    g_autoptr(GString) contract = g_string_new(contract_text);
    for (int round = 0; round < 3; round++) {
        struct lm_inspect_request request = {
            .stage_fd = stage_fd,
            .files = &file,
            .file_count = 1,
            .staged_contract = round > 0 ? contract : NULL,
            .head = LM_NO_SNAPSHOT,
            .partition = round == 2 ? "day(t),truncate(10,n),truncate(1,s),bucket(4,d)" : NULL,
            .to_main = true,
            .replaces_all = true,
        };
        struct lm_inspection *inspection = NULL;
        struct lm_error err;
        lm_inspector inspector = round == 1 ? lm_inspect_fileset : lm_inspect_table;
        if (lm_inspect(&request, inspector, &inspection, &err) == LM_OK)
            lm_inspection_free(inspection);
    }
    return 0;
}
