// Formatting of values in error messages.
#pragma once

#include <string>

namespace schatten {

/// Formats `value` for an error message, with six significant digits.
std::string format_number(double value);

}  // namespace schatten
