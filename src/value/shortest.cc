/* C has no function for the shortest digits of a double, and trying each precision with printf is
 * a hundred times slower than this. */
#include <charconv>

extern "C" char *lm_print_scientific(char *out, double value, bool single_precision)
{
    const auto form = std::chars_format::scientific;
    char *end = out + sizeof "-1.2345678901234567e-308";
    return single_precision ? std::to_chars(out, end, static_cast<float>(value), form).ptr
                            : std::to_chars(out, end, value, form).ptr;
}
