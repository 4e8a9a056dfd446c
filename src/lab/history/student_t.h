// Student's t distribution. The degrees of freedom need not be whole.
#pragma once

namespace stridewise {

/// The chance of a value at least as far from zero as `t`, on either side.
double two_sided_p(double t, double freedom);

/// The standard errors that a 95% interval reaches to each side.
double t_for_95_percent(double freedom);

}  // namespace stridewise
