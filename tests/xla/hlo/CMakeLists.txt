stridewise_test(hlo stridewise_hlo)
