"""dataforge's hot loops: arrays in, arrays out. Numba for the CPU, CUDA C through CuPy for the GPU."""
