/* The input is an ORC data file. */
#include "data_file.h"
#include "lakemount/format/orc/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_data_file(lm_orc_open, data, size);
    return 0;
}
