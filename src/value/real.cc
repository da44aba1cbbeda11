/* C has no function for the shortest digits of a double, and trying each precision with printf is
 * a hundred times slower than to_chars. from_chars is several times faster than strtod. */
#include <charconv>

extern "C" char *lm_print_scientific(char *out, double value, bool single_precision)
{
    const auto form = std::chars_format::scientific;
    char *end = out + sizeof "-1.2345678901234567e-308";
    return single_precision ? std::to_chars(out, end, static_cast<float>(value), form).ptr
                            : std::to_chars(out, end, value, form).ptr;
}

extern "C" bool lm_nearest_real(const char *text, const char *end, bool single_precision,
                                double *real)
{
    float narrow = 0;
    auto result =
        single_precision ? std::from_chars(text, end, narrow) : std::from_chars(text, end, *real);
    if (single_precision)
        *real = narrow;
    return result.ec == std::errc() && result.ptr == end;
}
