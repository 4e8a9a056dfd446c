stridewise_test(base stridewise_base)
