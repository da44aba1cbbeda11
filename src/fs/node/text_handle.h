/* Handles of files whose text is held in memory. */
#pragma once

#include "fs/node/node.h"

/* Takes text. */
struct lm_handle *lm_text_handle_new(GString *text);
/* Copies the part of text that a read at offset asks for. */
void lm_text_read(const GString *text, char *buffer, size_t *size, off_t offset);
