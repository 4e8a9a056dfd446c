// Student's t distribution. The degrees of freedom need not be whole.
#pragma once

namespace stridewise {

/// The chance of a value at least as far from zero as `t`, on either side.
double two_sided_p(double t, double freedom);

/// The inverse of that.
double t_for_chance(double two_sided_chance, double freedom);

}  // namespace stridewise
