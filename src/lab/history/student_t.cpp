#include "lab/history/student_t.h"

#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace stridewise {
namespace {

namespace policies = boost::math::policies;
using StudentT =
    boost::math::students_t_distribution<double, policies::policy<policies::promote_double<false>>>;

}  // namespace

double two_sided_p(double t, double freedom) { return 2 * cdf(StudentT(freedom), -std::abs(t)); }

double t_for_chance(double two_sided_chance, double freedom) {
  return -quantile(StudentT(freedom), two_sided_chance / 2);
}

}  // namespace stridewise
