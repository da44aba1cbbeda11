/* The input is an Avro data file. */
#include "data_file.h"
#include "lakemount/format/avro/data_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_data_file(lm_avro_data_open, data, size);
    return 0;
}
