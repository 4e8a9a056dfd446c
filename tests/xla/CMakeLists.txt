stridewise_test(xla stridewise_xla)
