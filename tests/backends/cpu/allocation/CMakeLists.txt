# A program of its own, since it replaces the global allocator.
stridewise_test(cpu_allocation stridewise_cpu)
