/* The tables of output.h. */
#include <stdio.h>

#include "cli/client/output.h"
#include "lakemount/base/text.h"
#include "lakemount/query/history.h"

struct lm_grid {
    const char *const *headings;
    guint columns;
    GPtrArray *cells; /* escaped; the headings are the first row */
    bool aligned;
};

struct lm_grid *lm_grid_new(const char *const *headings)
{
    struct lm_grid *grid = g_new(struct lm_grid, 1);
    *grid = (struct lm_grid){headings, g_strv_length((char **)headings),
                             g_ptr_array_new_with_free_func(g_free), lm_output_is_terminal()};
    for (; *headings; headings++)
        lm_grid_add(grid, g_strdup(*headings + (**headings == '>')));
    return grid;
}

void lm_grid_add(struct lm_grid *grid, char *text)
{
    g_autoptr(GString) cell = g_string_new(NULL);
    lm_text_append_tsv(cell, text);
    g_ptr_array_add(grid->cells, lm_text_printable(cell->str));
    g_free(text);
}

void lm_grid_add_json(struct lm_grid *grid, const cJSON *row, const char *key)
{
    lm_grid_add(grid, lm_json_text(lm_json_get(row, key), ","));
}

static int display_width(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar c = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
    }
    return width;
}

static void print_aligned(const struct lm_grid *grid)
{
    char **cells = (char **)grid->cells->pdata;
    g_autofree int *widths = g_new0(int, grid->columns);
    for (guint i = grid->columns; i < grid->cells->len; i++) {
        guint column = i % grid->columns;
        int width = *cells[i] ? MAX(display_width(cells[i]), display_width(cells[column])) : 0;
        widths[column] = MAX(widths[column], width);
    }
    g_autoptr(GString) line = g_string_new(NULL);
    for (guint i = 0; i < grid->cells->len; i++) {
        guint column = i % grid->columns;
        if (widths[column] > 0) {
            int padding = widths[column] - display_width(cells[i]);
            int before = grid->headings[column][0] == '>' ? padding : 0;
            g_string_append_printf(line, "%*s%s%*s  ", before, "", cells[i], padding - before, "");
        }
        if (column == grid->columns - 1 && line->len > 0) {
            puts(g_strchomp(line->str));
            g_string_truncate(line, 0);
        }
    }
}

void lm_grid_finish(struct lm_grid *grid)
{
    if (grid->aligned)
        print_aligned(grid);
    for (guint i = 0; !grid->aligned && i < grid->cells->len; i++)
        printf("%s%c", (char *)grid->cells->pdata[i], (i + 1) % grid->columns ? '\t' : '\n');
    g_ptr_array_unref(grid->cells);
    g_free(grid);
}
