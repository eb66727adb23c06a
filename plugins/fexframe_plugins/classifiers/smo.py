"""Sequential minimal optimisation, with LIBSVM's working set selection and stopping criterion.

Fan, Chen and Lin (2005), "Working set selection using second order information for training
support vector machines". A grid search solves thousands of small problems. Here they share one
kernel matrix, and each cost is warm-started from the solution for the previous one.
"""

import numpy as np

from fexframe.data import Array
from fexframe.geometry import compile_kernel

_CONVERGENCE_TOLERANCE = 1e-3
_MAX_BIAS = 1e12
_MAX_ITERATIONS = 1_000_000


@compile_kernel
def solve_cost_path(gram: Array, signs: Array, training_mask: Array, costs: Array) -> Array:
    """Return (costs, n + 1) signed dual coefficients, then the bias, of a binary SVM per cost.

    Args:
        gram: (n, n) kernel values, with a unit diagonal.
        signs: (n,) each sample's class, as 1.0 or -1.0.
        training_mask: (n,) False for held-out samples.
        costs: The values of C, ascending.
    """
    count = len(signs)
    solutions = np.empty((len(costs), count + 1))
    alpha, gradient = np.zeros(count), signs.copy()
    lower_bound, upper_bound = np.zeros(count), np.zeros(count)
    # Infinite where `alpha` is at that bound and 0 elsewhere, which avoids a branch in the loops.
    upper_barrier, lower_barrier = np.zeros(count), np.zeros(count)
    gains = np.zeros(count)
    for cost_index in range(len(costs)):
        for k in range(count):
            bound = signs[k] * costs[cost_index] if training_mask[k] else 0.0
            lower_bound[k], upper_bound[k] = min(bound, 0.0), max(bound, 0.0)
            upper_barrier[k] = 0.0 if alpha[k] < upper_bound[k] else np.inf
            lower_barrier[k] = 0.0 if alpha[k] > lower_bound[k] else np.inf
        max_gradient, min_gradient = 0.0, 0.0
        for _ in range(_MAX_ITERATIONS):
            i, max_gradient, min_gradient = 0, -np.inf, np.inf
            for k in range(count):
                if gradient[k] - upper_barrier[k] > max_gradient:
                    i, max_gradient = k, gradient[k] - upper_barrier[k]
                if gradient[k] + lower_barrier[k] < min_gradient:
                    min_gradient = gradient[k] + lower_barrier[k]
            if not max_gradient - min_gradient >= _CONVERGENCE_TOLERANCE:
                break
            row_i = gram[i]
            for k in range(count):
                violation = max(max_gradient - gradient[k] - lower_barrier[k], 0.0)
                gains[k] = violation * violation / max(1.0 - row_i[k], 1e-12)
            j, max_gain = 0, 0.0
            for k in range(count):
                if gains[k] > max_gain:
                    j, max_gain = k, gains[k]
            row_j = gram[j]
            max_step_i, max_step_j = upper_bound[i] - alpha[i], alpha[j] - lower_bound[j]
            newton_step = (max_gradient - gradient[j]) / max(2.0 - 2.0 * row_i[j], 1e-12)
            step = min(newton_step, min(max_step_i, max_step_j))
            alpha[i] = upper_bound[i] if step == max_step_i else alpha[i] + step
            alpha[j] = lower_bound[j] if step == max_step_j else alpha[j] - step
            lower_barrier[i], upper_barrier[j] = 0.0, 0.0
            upper_barrier[i] = np.inf if step == max_step_i else 0.0
            lower_barrier[j] = np.inf if step == max_step_j else 0.0
            for k in range(count):
                gradient[k] -= step * (row_i[k] - row_j[k])
        gradient_sum, free_count = 0.0, 0
        for k in range(count):
            solutions[cost_index, k] = alpha[k]
            if lower_bound[k] < alpha[k] < upper_bound[k]:
                gradient_sum, free_count = gradient_sum + gradient[k], free_count + 1
        bias = gradient_sum / free_count if free_count else (max_gradient + min_gradient) / 2
        # The bias is infinite if one class is entirely held out; the other is then predicted.
        solutions[cost_index, count] = min(max(bias, -_MAX_BIAS), _MAX_BIAS)
    return solutions
