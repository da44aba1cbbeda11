#include <stdint.h>

#include "lakemount/aws/xml.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);
    LM_SCOPED_XML struct lm_xml *root = lm_xml_parse(text);
    lm_xml_text(lm_xml_child(root, "Contents"), "Key");
    return 0;
}
