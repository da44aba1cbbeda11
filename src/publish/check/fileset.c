/* A file set against its contract: CSV by its values, and Parquet by its footer. */
#include <errno.h>
#include <fcntl.h>

#include "lakemount/base/file.h"
#include "lakemount/contract/check/check.h"
#include "lakemount/input/input.h"
#include "lakemount/stage/contents.h"
#include "publish/check/table.h"

static enum lm_code check_csv(int stage_fd, const char *path,
                              const struct lm_input_options *options,
                              struct lm_row_checker *checker, struct lm_error *err)
{
    LM_SCOPED_FD int fd = openat(stage_fd, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return lm_fail_errno(err, errno, "%s: can't open it", path);
    return lm_input_check_csv(options, path, lm_descriptor_source(&fd), checker, err);
}

static enum lm_code check_parquet(int stage_fd, const struct lm_staged_file *staged,
                                  const struct lm_contract *contract, GPtrArray *notes,
                                  struct lm_error *err)
{
    g_autoptr(lm_parquet_file) file = NULL;
    if (lm_parquet_file_read(stage_fd, staged, LM_WITH_NANS, &file, err) != LM_OK ||
        lm_check_parquet(contract, file, notes, err) != LM_OK)
        return lm_error_wrap(err, "%s", staged->path);
    return LM_OK;
}

enum lm_code lm_inspect_fileset(const struct lm_inspect_request *request,
                                const struct lm_contract *contract,
                                struct lm_inspection *inspection, struct lm_error *err)
{
    if (!contract)
        return LM_OK;
    GPtrArray *notes = inspection->notes;
    g_autoptr(lm_row_checker) checker = lm_row_checker_new(contract, request->stage_fd);
    struct lm_input_options options = {.contract = contract, .notes = notes};
    g_autoptr(GPtrArray) unproven =
        g_ptr_array_new_with_free_func(g_free); /* until the deep check */
    const char *first_other = NULL;
    size_t others = 0;
    for (size_t i = 0; i < request->file_count; i++) {
        const struct lm_staged_file *file = &request->files[i];
        if (lm_input_is_csv(file->path))
            LM_TRY(check_csv(request->stage_fd, file->path, &options, checker, err));
        else if (contract->field_count > 0 && lm_staged_is_parquet(request->stage_fd, file))
            LM_TRY(check_parquet(request->stage_fd, file, contract,
                                 request->deep ? unproven : notes, err));
        else if (others++ == 0)
            first_other = file->path;
    }
    if (others > 0 && (contract->field_count > 0 || contract->encoding))
        lm_note(notes, "not checked: %zu file%s named neither .csv, .tsv nor .parquet, such as %s",
                others, others == 1 ? "" : "s", first_other);
    if (contract->field_count == 0 && lm_json_get(contract->json, "dialect"))
        lm_note(notes, "not checked: the dialect, as the contract lists no fields");
    return LM_OK;
}
