#include "base/error_format.hpp"

#include <cmath>
#include <sstream>

namespace schatten {

std::string format_number(double value) {
  if (std::isnan(value)) return "nan";
  std::ostringstream text;
  text << value;
  return text.str();
}

}  // namespace schatten
