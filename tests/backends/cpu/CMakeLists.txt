add_subdirectory(allocation)
add_subdirectory(kernels)
stridewise_test(cpu stridewise_cpu)
