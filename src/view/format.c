#include "lakemount/view/format.h"

#include <string.h>

const char *lm_view_format_name(enum lm_view_format format)
{
    return format == LM_VIEW_PARQUET ? "parquet" : lm_text_format_name((enum lm_text_format)format);
}

const char *lm_view_format_extension(enum lm_view_format format)
{
    return format == LM_VIEW_PARQUET ? ".parquet"
                                     : lm_text_format_extension((enum lm_text_format)format);
}

bool lm_view_format_parse(const char *name, enum lm_view_format *format)
{
    for (*format = 0; *format < LM_VIEW_FORMATS; (*format)++) {
        if (g_str_equal(name, lm_view_format_name(*format)))
            return true;
    }
    return false;
}

char *lm_view_whole_file_stem(enum lm_view_format format, const char *name)
{
    const char *extension = lm_view_format_extension(format);
    if (format == LM_VIEW_PARQUET || !g_str_has_suffix(name, extension))
        return NULL;
    return g_strndup(name, strlen(name) - strlen(extension));
}
