// A chart with two axes, as inline SVG.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stridewise::report {

struct Scale {
  std::string title;
  double low = 0;
  double high = 1;
  bool logarithmic = false;
  std::vector<std::pair<double, std::string>> ticks;

  /// Where a value lies, from 0 to 1.
  double share(double value) const;
};

/// Round ticks from below `least` to above `most`.
Scale linear_scale(std::string title, double least, double most);
/// Likewise, at powers of ten.
Scale log_scale(std::string title, double least, double most);

enum class Mark { other, main, chosen, barred };

class Chart {
 public:
  /// `description` is for those who cannot see it.
  Chart(Scale x, Scale y, std::string_view description);

  const Scale& x() const { return x_; }
  const Scale& y() const { return y_; }

  /// `style` is a class of the style sheet.
  void line(const std::vector<std::pair<double, double>>& corners, std::string_view style);
  /// The kinds differ in shape as well as in colour.
  void mark(double x, double y, Mark kind, std::string_view tip_text);
  /// Beside the place, where it covers no mark and no earlier label; `is_above` is tried first. It is left
  /// out if there is no such room.
  void label(double x, double y, std::string_view text, bool is_above = true);

  std::string svg() const;

 private:
  struct Box {
    double left, right, top, bottom;
  };
  struct Label {
    double x, y;
    std::string text;
    bool is_above;
  };

  double x_at(double value) const;
  double y_at(double value) const;

  Scale x_;
  Scale y_;
  std::string svg_;
  std::vector<Label> labels_;
  std::vector<Box> marks_;
};

}  // namespace stridewise::report
