"""How this model's hot loops are compiled."""

import numba

kernel = numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
# Allocates nothing, so it can skip reference counts, which threads would fight over.
inner_kernel = numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy", _nrt=False)
