"""What compiles kernels: numba's options and cache, packed arguments, and SIMD."""
